"""Checks the names in a `tool_calls` metric, since a ban on a misspelt tool would always pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from llmeval.core.errors import ConfigError, LlmevalError, shown, suggest
from llmeval.core.near_misses import is_near_miss
from llmeval.core.settings import tool_fields, tool_schema
from llmeval.core.types import Case, Score, Step, ToolCall
from llmeval.metrics.base import ToolFilter
from llmeval.metrics.checks import Builtin
from llmeval.metrics.samples import Sample
from llmeval.metrics.trajectory import ToolCalls
from llmeval.models import ModelClient

_LIST_THEM = (
    'If it is right, list all of the application\'s tools, as in "tools: [{name: a}, {name: b}]".'
)
_ALLOW_IT = 'To ban a tool that is not among them, add "unlisted: true" beside "value".'


class ToolCallsMetric(Builtin):
    """Runs `tool_calls`, and holds the names that its pass rests on against the subject's tools.

    With the setting `tools`, that is done before the run. Without it, each try's steps must do.
    """

    def __init__(
        self, check: ToolCalls, kind: str, where: str, tools: Iterable[dict[str, Any]]
    ) -> None:
        super().__init__(check, kind, where)
        self._options = check
        named = (tool for tool in map(tool_fields, tools) if isinstance(tool.get("name"), str))
        self._declared = {tool["name"]: _parameters(tool) for tool in named}

    def validate(self, case: Case) -> None:
        target = self.target(case)
        if not self._declared:
            return
        where = self._where if self._options.has_own_calls else case.where
        for name in self._unchecked_names(target):
            if not matches_any(name, self._declared):
                raise ConfigError(
                    f'{where} has {shown(name)}, which matches none of "tools". '
                    f"{suggest(name, self._declared)} {_ALLOW_IT}"
                )
        for ban in target if self._options.forbids else ():
            parameters = self._declared.get(ban.name)
            if parameters and (unknown := set(ban.arguments or ()) - set(parameters)):
                raise ConfigError(
                    f"{where} has the argument {shown(min(unknown))}, which {ban.name} does not "
                    f"take. {suggest(min(unknown), parameters)}"
                )

    def tool_filter(self, case: Case) -> ToolFilter | None:
        if not self._options.only or self._options.has_own_calls:
            return None
        expected = [call.name for call in self.target(case)]
        return ToolFilter(self._options.only, expected, f"{self._where}.only")

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        target = self.target(sample.case)
        result = self._options(sample, target)
        if result.passed != self._options.forbids:  # so the metric as a whole would pass
            steps = sample.steps or ()
            if not self._declared:
                _refuse_unknown_tools(self._unchecked_names(target), steps)
            for ban in target if self._options.forbids else ():
                if not self._declared.get(ban.name):
                    _refuse_misspelt_arguments(ban, steps)
        return self.scored(result)

    def _unchecked_names(self, target: Sequence[ToolCall]) -> list[str]:
        """The names and patterns that could be wrong without making the metric fail."""
        check = self._options
        if check.unlisted:
            return []
        # The run checks patterns against all cases at once, if the cases give the calls.
        patterns = check.only if check.only and check.has_own_calls else ()
        names = [call.name for call in target if check.forbids or not check.counts(call.name)]
        return [*patterns, *names]


def matches_any(pattern: str, names: Collection[str]) -> bool:
    """Whether a name, or a pattern with `*`, stands for one of these tools."""
    return pattern in names or any(fnmatchcase(name, pattern) for name in names)


def _parameters(tool: Mapping[str, Any]) -> list[str]:
    """The names of a tool's arguments; none if its schema leaves them open."""
    schema = tool_schema(tool)[1]
    is_closed = isinstance(schema, dict) and not schema.get("additionalProperties")
    properties = schema.get("properties") if is_closed else None
    return list(properties) if isinstance(properties, dict) else []


def _refuse_unknown_tools(names: Iterable[str], steps: Sequence[Step]) -> None:
    offered = dict.fromkeys(name for step in steps for name in step.tools or ())
    known = offered | dict.fromkeys(step.name for step in steps if step.kind == "tool")
    for name in names:
        if matches_any(name, known):
            continue
        if meant := next((other for other in known if is_near_miss(name, other)), None):
            raise LlmevalError(
                f"{shown(name)} is no tool that the steps show. Did you mean {shown(meant)}? "
                + _LIST_THEM
            )
        if offered:
            raise LlmevalError(
                f"{shown(name)} matches none of the tools that the application gave its model. "
                f"{suggest(name, known)} {_LIST_THEM}"
            )


def _refuse_misspelt_arguments(ban: ToolCall, steps: Sequence[Step]) -> None:
    calls = (step for step in steps if step.kind == "tool" and step.name == ban.name)
    given = {key for call in calls if isinstance(call.arguments, dict) for key in call.arguments}
    banned = set(ban.arguments or ())
    for key in sorted(banned - given):
        if meant := next((k for k in sorted(given - banned) if is_near_miss(key, k)), None):
            raise LlmevalError(
                f"no call to {ban.name} has the argument {shown(key)}. Did you mean "
                f'{shown(meant)}? If it is right, give that tool\'s "parameters" under "tools".'
            )
