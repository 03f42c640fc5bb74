"""Metrics on the steps that a subject took."""

import contextlib
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core.errors import LlmevalError, shown
from llmeval.core.parse import about
from llmeval.core.steps import read_arguments, tool_calls_in
from llmeval.core.types import ToolCall
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.samples import Sample
from llmeval.metrics.structure import decoded, difference

NO_STEPS = (
    "the subject reported no steps, so its tool calls are not known. Return them in "
    'llmeval.Reply(text, steps=[...]), or record them under "steps"; an empty list means none.'
)


class ToolCalls(Check, frozen=True):
    """The subject called just these tools: each a name, or {name, arguments}."""

    compares_data: ClassVar[bool] = True
    reads_steps: ClassVar[bool] = True

    value: Annotated[Any, about("Default: the case's expected. [] means no call.")] = UNSET
    ordered: Annotated[bool, about("The calls must come in this order.")] = False
    any: Annotated[bool, about("One of them is enough. The default under not.")] = False
    other_calls: Annotated[bool, about("Allow further calls.")] = False
    other_arguments: Annotated[bool, about("Allow arguments that are not listed.")] = False

    def aim(self, target: Any) -> list[ToolCall]:
        target = decoded(target)
        calls = []
        for item in target if isinstance(target, list | tuple) else [target]:
            call = {"name": item} if isinstance(item, str) else item
            named = isinstance(call, dict) and call.get("name")
            if not named or call.keys() - {"name", "arguments"}:
                raise ValueError("a list of tool names, or of mappings with name and arguments")
            calls.append(ToolCall(call["name"], read_arguments(call.get("arguments"))))
        return calls

    def __call__(self, sample: Sample, target: list[ToolCall]) -> CheckResult:
        made = tool_calls_in(sample.steps or ())
        passed = (self.other_calls or len(made) == len(target)) and self._matched(target, made)
        if self.any and target:
            passed = any(self._fits(call, want) for call in made for want in target)
        # Of a subject that does not report its steps, only a call that was seen proves anything.
        if sample.reply.unreported and not (passed and target and (self.any or self.other_calls)):
            raise LlmevalError(NO_STEPS)
        reason = f"called {_listed(made)}" + ("" if passed else f", not {_listed(target)}")
        return CheckResult(passed, passed, reason)

    def _matched(self, wanted: list[ToolCall], made: tuple[ToolCall, ...]) -> bool:
        """Whether each wanted call can have a call of its own."""
        if self.ordered:
            rest = iter(made)
            return all(any(self._fits(call, want) for call in rest) for want in wanted)
        owners: dict[int, ToolCall] = {}

        def seat(want: ToolCall, tried: set[int]) -> bool:
            for index, call in enumerate(made):
                if index not in tried and self._fits(call, want):
                    tried.add(index)
                    if index not in owners or seat(owners[index], tried):
                        owners[index] = want
                        return True
            return False

        return all(seat(want, set()) for want in wanted)

    def _fits(self, call: ToolCall, want: ToolCall) -> bool:
        arguments = call.arguments
        if self.other_arguments and isinstance(arguments, dict):
            with contextlib.suppress(TypeError):
                arguments = {key: arguments[key] for key in arguments if key in want.arguments}
        unchecked = want.arguments is None and not isinstance(arguments, str)
        return call.name == want.name and (unchecked or not difference(arguments, want.arguments))


def _listed(calls: "list[ToolCall] | tuple[ToolCall, ...]") -> str:
    texts = (c.name + ("" if c.arguments is None else f"({shown(c.arguments)})") for c in calls)
    return ", ".join(texts) or "no tool"
