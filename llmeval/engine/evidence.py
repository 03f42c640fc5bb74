"""Checks metrics against what the subject can report, before any call is paid for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.settings import tool_fields
from llmeval.core.types import Case
from llmeval.engine.job import Job
from llmeval.metrics.base import Evidence, Metric
from llmeval.metrics.tool_names import matches_any

_WORDS: dict[Evidence, str] = {
    "context": "the documents that were retrieved",
    "steps": "the steps that were taken",
    "state": "the state at the end",
}


class EvidenceCheck:
    """Raises ConfigError for a metric that could check nothing, given each case's in turn."""

    def __init__(self, job: Job) -> None:
        self._job, self._lacking = job, _lacking(job)
        names = (tool_fields(tool).get("name") for tool in job.settings.tools)
        self._declared = {name for name in names if isinstance(name, str)}
        self._expected: set[str] = set()
        self._from_cases: dict[str, str] = {}
        """Each pattern that filters the calls which cases expect, and its place."""

    def add(self, metric: Metric, case: Case) -> None:
        """Check one metric, which has validated this case."""
        needed = metric.needs(case)
        if needed and needed in self._lacking and not (metric.skip or case.skip):
            raise ConfigError(
                f"{case.where}: {metric.name} needs {_WORDS[needed]}, but {self._lacking[needed]}"
            )
        if found := metric.tool_filter(case):
            self._expected.update(found.expected)
            for pattern in found.patterns:
                self._from_cases.setdefault(pattern, found.where)

    def refuse_unmatched_tools(self, unselected: Iterable[Case]) -> None:
        """A misspelt pattern would leave no call on either side, and so pass every case."""
        known = self._declared | self._expected
        if all(matches_any(pattern, known) for pattern in self._from_cases):
            return
        known.update(self._expected_by(unselected))
        for pattern, where in self._from_cases.items():
            if not matches_any(pattern, known):
                hint = f" {suggest(pattern, sorted(known))}" if known else ""
                raise ConfigError(
                    f"{where} has {shown(pattern)}, which matches no call that a case expects, "
                    f'and none of "tools".{hint} To ban a tool that no case expects, add a check '
                    f'such as "tool_calls: {{only: {pattern}, value: []}}".'
                )

    def _expected_by(self, cases: Iterable[Case]) -> Iterator[str]:
        for case in cases:
            with suppress(ConfigError):  # a case that is not run need not be valid
                for _, scorer, view in self._job.checks(self._job.bound(case)):
                    filters = (metric.tool_filter(view) for metric in scorer.metrics.values())
                    yield from (name for f in filters if f for name in f.expected)


def _lacking(job: Job) -> dict[Evidence, str]:
    """What the subject is known not to report, each with the reason and the fix."""
    lacking: dict[Evidence, str] = {}
    if job.subject and job.subject.info.kind == "chat":
        model = f"the model {job.subject.info.name}"
        lacking["context"] = (
            f'{model} retrieves none. Test your application, or give the metric "of" to read them '
            "from the reply."
        )
        lacking["state"] = (
            f"{model} has none. Test your application, or give it a Python tool that keeps "
            "call.state."
        )
    elif job.subject and job.service and (definition := job.settings.application):
        for name in _WORDS:
            # Documents may be among the steps.
            if not (getattr(definition, name) or (name == "context" and definition.steps)):
                lacking[name] = (
                    f'{job.service.where} has no "{name}". Add it, as a path into the response.'
                )
    if job.tools and job.tools.takes_context:
        lacking.pop("state", None)
    return lacking
