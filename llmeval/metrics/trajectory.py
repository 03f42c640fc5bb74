"""Metrics on the steps that a subject took."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, LlmevalError, plural, shown
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.core.steps import read_arguments, read_reported_call, tool_step
from llmeval.core.transcript import known_steps
from llmeval.core.types import Reply, Step, ToolCall
from llmeval.metrics.base import Evidence
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.patterns import compiled, search
from llmeval.metrics.samples import Sample
from llmeval.metrics.structure import decoded, difference, items_in
from llmeval.metrics.targets import CaseText, plain_spelling

NO_STEPS = (
    "the subject reported no steps, or its trace shows only some, so what it did is not known. "
    'Return them in llmeval.Reply(text, steps=[...]), record them under "steps", check the path '
    '"steps" of an endpoint or a command, or trace its tools too. An empty list means none.'
)
_SEPARATOR = re.compile("[,;|]")
_NOT_CAPTURED = "Report them with the step, or turn on your tracing's capture of content."


class ToolCalls(Check, frozen=True):
    """The subject called just these tools: each a name, or {name, arguments}."""

    compares_data: ClassVar[bool] = True
    reads_steps: ClassVar[bool] = True
    spans_turns: ClassVar[bool] = True
    needs: ClassVar[Evidence | None] = "steps"

    value: Annotated[Any, about("Default: the case's expected. [] means no call.")] = UNSET
    ordered: Annotated[bool, about("The calls must come in this order.")] = False
    any: Annotated[bool, about("One of them is enough. The default under not.")] = False
    other_calls: Annotated[bool, about("Allow further calls.")] = False
    other_arguments: Annotated[bool, about("Allow arguments that are not listed.")] = False
    only: (
        Annotated[list[str], about("Count only these tools. * matches any text.", min_length=1)]
        | None
    ) = None
    ignore_failed: Annotated[
        bool | str,
        about("Leave out calls with an error. A pattern also leaves out results that match it."),
    ] = False
    unlisted: Annotated[bool, about("It may name tools that the subject was not given.")] = False

    @classmethod
    def short_form(cls, value: Any, where: str) -> dict[str, Any]:
        is_one_call = isinstance(value, Mapping) and "name" in value
        return {"value": value} if is_one_call else super().short_form(value, where)

    def prepare(self, where: str) -> None:
        if any(_SEPARATOR.search(pattern) for pattern in self.only or ()):
            raise ConfigError(f"{where}.only has several names in one text. Write them as [a, b].")
        if self.other_calls and self.value in ([], ()):
            raise ConfigError(f'{where} expects no call but allows "other_calls". Remove that.')
        if not isinstance(self.ignore_failed, str):
            return
        try:
            pattern = compiled(self.ignore_failed, False)
        except ValueError as error:
            problem = f"is not a pattern: {error}"
        else:
            if not search(pattern, ""):
                return
            problem = "matches empty text, and so perhaps any result. Write true, or ^Error"
        raise ConfigError(f"{where}.ignore_failed: {shown(self.ignore_failed)} {problem}.")

    def about_part(self, sample: Sample) -> Sample:
        items = items_in(sample.data)
        if not all(isinstance(item, dict) or _is_one_name(item) for item in items):
            raise ValueError(f"{shown(items)} is no list of tool names or calls")
        calls = [item if isinstance(item, dict) else {"name": item} for item in items]
        return replace(sample, reply=Reply(steps=[tool_step(read_reported_call(c)) for c in calls]))

    def aim(self, target: Any) -> list[ToolCall]:
        target = decoded(target)
        calls = []
        for item in target if isinstance(target, list | tuple) else [target]:
            call = {"name": item} if isinstance(item, str) else item
            named = isinstance(call, dict) and call.get("name")
            if not named or call.keys() - {"name", "arguments"}:
                raise ValueError("a list of tool names, or of mappings with name and arguments")
            name, arguments = as_text(call["name"]), read_arguments(call.get("arguments"))
            if not _is_one_name(name):  # a ban would match no call
                raise ValueError(
                    'a list of whole names, such as [a, b]. A pattern goes under "only", as in '
                    '"tool_calls: {only: delete_*, value: []}"'
                )
            if self.forbids and not isinstance(arguments, dict | None):
                raise ValueError('a list of calls whose "arguments" are mappings, such as {id: 7}')
            calls.append(ToolCall(name, arguments))
        if self.only:
            self._refuse_idle(calls, is_list=isinstance(target, list | tuple))
        return calls

    @property
    def has_own_calls(self) -> bool:
        """Whether the calls are written in the check, and do not come from the cases."""
        return self.value is not UNSET and "<<" not in as_text(self.value)

    def _refuse_idle(self, calls: list[ToolCall], *, is_list: bool) -> None:
        """A case's list may hold calls that `only` leaves out. Anywhere else, that is a slip.

        An expected answer, taken for a tool's name and then left out, would come to mean "no call".
        """
        counted = [self.counts(call.name) for call in calls]
        is_own = self.has_own_calls
        if not all(counted) and (is_own or not is_list or (self.any and not any(counted))):
            raise ValueError(
                'a list of tools that "only" includes. To ban those tools, write "value: []" '
                'beside "only", without "not"'
            )

    def __call__(self, sample: Sample, target: list[ToolCall]) -> CheckResult:
        steps = [s for s in sample.steps or () if s.kind == "tool" and self.counts(s.name)]
        made = [step for step in steps if not self._is_ignored(step)]
        wanted = [call for call in target if self.counts(call.name)]
        passed = self._holds(wanted, made, unknown_fits=False)
        if not passed and self._holds(wanted, made, unknown_fits=True):
            name = next(s.name for s in made for want in wanted if self._fits(s, want) is None)
            raise LlmevalError(
                f"the arguments of a call to {shown(name)} were not reported by name, so they "
                f"cannot be checked. {_NOT_CAPTURED}"
            )
        # Of a subject that does not report its steps, only a call that was seen proves anything,
        # and whether that call then failed was not seen.
        is_proven = passed and wanted and (self.any or self.other_calls) and not self.ignore_failed
        if sample.reply.unreported and not is_proven:
            raise LlmevalError(NO_STEPS)
        reason = self._reason(wanted, made, passed=passed)
        if self.only:
            reason = f"of {', '.join(self.only)}, {reason}"
        if ignored := len(steps) - len(made):
            reason += f" ({plural(ignored, 'failed call')} ignored)"
        return CheckResult(passed, passed, reason)

    def _reason(self, wanted: list[ToolCall], made: list[Step], *, passed: bool) -> str:
        """The calls, with what decided the check. A long list or argument would hide that."""
        if passed and self.forbids:
            made = [call for call in made if any(self._fits(call, want) for want in wanted)]
        if passed or self.forbids:
            return f"called {_listed(made)}" + ("" if passed else f", not {_listed(wanted)}")
        missing = [want for want in wanted if not any(self._fits(call, want) for call in made)]
        spare = [call for call in made if not any(self._fits(call, want) for want in wanted)]
        differences = (
            f": {self._misfit(call, want)}"
            for want in missing
            for call in spare
            if call.name == want.name and isinstance(call.arguments, dict)
        )
        return f"called {_listed(made)}, not {_listed(wanted)}{next(differences, '')}"

    def counts(self, name: str) -> bool:
        """Whether `only` keeps this tool's calls."""
        return not self.only or any(fnmatchcase(name, pattern) for pattern in self.only)

    def _is_ignored(self, step: Step) -> bool:
        if not self.ignore_failed or step.error:
            return bool(self.ignore_failed)
        if self.ignore_failed is True:
            return False
        if step.result is None and step.arguments is None:
            raise LlmevalError(
                f"a call to {shown(step.name)} has neither arguments nor a result, so it is not "
                f"known whether it failed. {_NOT_CAPTURED}"
            )
        pattern = compiled(self.ignore_failed, False)
        return step.result is not None and bool(search(pattern, as_text(step.result)))

    def _holds(self, wanted: list[ToolCall], made: list[Step], *, unknown_fits: bool) -> bool:
        """Whether the check passes, if arguments that are not known are taken to fit, or not to."""

        def fits(call: Step, want: ToolCall) -> bool:
            known = self._fits(call, want)
            return unknown_fits if known is None else known

        if self.any and wanted:
            return any(fits(call, want) for call in made for want in wanted)
        if not self.other_calls and len(made) != len(wanted):
            return False
        if self.ordered:
            rest = iter(made)
            return all(any(fits(call, want) for call in rest) for want in wanted)
        return _each_has_its_own(wanted, made, fits)

    def _fits(self, call: Step, want: ToolCall) -> bool | None:
        """None if that depends on arguments that are not known."""
        if call.name != want.name or want.arguments is None:
            return call.name == want.name
        arguments = call.arguments
        if arguments is None:
            return None
        if isinstance(want.arguments, dict) and not isinstance(arguments, dict):
            # A tool that ran with them may have read anything into them.
            return None if self.forbids or _has_run(call) else False
        if self.forbids:  # which neither a further key at any depth nor a respelling escapes
            pairs = (arguments, want.arguments), (_respelt(arguments), _respelt(want.arguments))
            return not all(difference(*pair, subset=self.other_arguments) for pair in pairs)
        return not self._misfit(call, want)

    def _misfit(self, call: Step, want: ToolCall) -> str | None:
        """The first place where a call's arguments are not the wanted ones."""
        arguments = call.arguments
        if self.other_arguments and isinstance(arguments, dict):
            with contextlib.suppress(TypeError):
                arguments = {key: arguments[key] for key in arguments if key in want.arguments}
        return difference(arguments, want.arguments, call.name)


class ToolCallsForbidden(ToolCalls, frozen=True):
    """`tool_calls` under `not`, which a call does not escape by having malformed arguments."""

    forbids: ClassVar[bool] = True


def _is_one_name(value: Any) -> bool:
    return isinstance(value, str) and "*" not in value and not _SEPARATOR.search(value)


def _respelt(data: Any) -> Any:
    """Data with each value as trimmed text in lower case, so that 7 is "7" and Oslo is "oslo"."""
    if isinstance(data, dict):
        return {key: _respelt(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_respelt(item) for item in data]
    return plain_spelling(CaseText(as_text(data).strip().casefold()))


def _has_run(call: Step) -> bool:
    """Whether the tool took the call. A span shows that by its length, even without a result."""
    return call.result is not None or (call.latency is not None and not call.error)


def _each_has_its_own(
    wanted: list[ToolCall], made: list[Step], fits: Callable[[Step, ToolCall], bool]
) -> bool:
    """Whether each wanted call can be paired with a call that no other one needs."""
    owners: dict[int, ToolCall] = {}

    def pair(want: ToolCall, tried: set[int]) -> bool:
        for index, call in enumerate(made):
            if index not in tried and fits(call, want):
                tried.add(index)
                if index not in owners or pair(owners[index], tried):
                    owners[index] = want
                    return True
        return False

    return all(pair(want, set()) for want in wanted)


class MaxSteps(Check, frozen=True, kw_only=True):
    """The subject took at most this many steps: model calls, tool calls and retrievals."""

    main: ClassVar[str] = "limit"
    targeted: ClassVar[bool] = False
    takes_part: ClassVar[bool] = False
    reads_steps: ClassVar[bool] = True
    spans_turns: ClassVar[bool] = True
    needs: ClassVar[Evidence | None] = "steps"

    limit: Annotated[int, about("A try exactly at the limit passes.", ge=0)]

    def __call__(self, sample: Sample, target: None) -> CheckResult:
        count = sum(step.kind != "user" for step in known_steps(sample.reply) or ())
        if sample.reply.unreported and count <= self.limit:
            raise LlmevalError(NO_STEPS)
        taken = ("at least " if sample.reply.unreported else "") + plural(count, "step")
        return CheckResult(count <= self.limit, count, f"{taken}, against a limit of {self.limit}")


def _listed(calls: Sequence[ToolCall | Step]) -> str:
    texts = (c.name + ("" if c.arguments is None else f"({shown(c.arguments)})") for c in calls)
    return ", ".join(texts) or "no tool"
