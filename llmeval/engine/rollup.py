"""A case's verdict by a rule written in Python."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from llmeval import usercode
from llmeval.core.errors import UserCodeError, shown
from llmeval.core.rules import status_of
from llmeval.core.types import Try, Verdict
from llmeval.core.variants import Rollup
from llmeval.metrics.python import truth

_NAMES = "num_passes", "num_fails", "num_skip_passes", "num_skip_fails"


class _SkippedCounts(NamedTuple):
    """A case's tries, counted by their skipped metrics alone."""

    passes: int
    fails: int
    unknown: int


class _Counts(NamedTuple):
    passes: int
    fails: int
    total: int
    by_skipped: _SkippedCounts | None
    """None if the whole case is skipped, so that both ways of counting are the same."""


class PythonRule:
    """Runs the user's `metrics_rollup` code on the counts of a case's tries.

    `num_passes` and `num_fails` count the tries by their status. `num_skip_passes` and
    `num_skip_fails` count them again, by their skipped metrics alone.
    """

    def __init__(self, rollup: Rollup, root: Path, where: str, timeout: float) -> None:
        self._snippet = usercode.Snippet(rollup.code, root, where)
        self._timeout, self._what = timeout, f'The rule "{rollup.name}"'
        self._function = usercode.UserFunction(self._decide, root, self._snippet)
        self.files = self._function.files
        self._known: dict[_Counts, Verdict] = {}

    async def verdict(self, tries: Collection[Try], total: int, *, skipped: bool) -> Verdict:
        """A case's verdict; inconclusive if errors or missing tries could have changed it."""
        statuses = [attempt.status for attempt in tries]
        passes, fails = statuses.count("pass"), statuses.count("fail")
        if not passes and not fails:
            return "inconclusive"
        counts = _Counts(passes, fails, total, None if skipped else _by_skipped(tries, total))
        if counts not in self._known:
            self._known[counts] = await self._function.call_other(
                self._decide, counts, self._timeout, self._what
            )
        return self._known[counts]

    def _decide(self, counts: _Counts) -> Verdict:
        results = set()
        for numbers in _possible_counts(counts):
            names = self._snippet(dict(zip(_NAMES, numbers, strict=True)))
            result = names.get("result", "not set")
            if (passed := truth(result)) is None:
                raise UserCodeError(f"result is {shown(result)}, but must be True or False")
            results.add(passed)
        if len(results) > 1:
            return "inconclusive"
        return "pass" if results.pop() else "fail"


def _by_skipped(tries: Collection[Try], total: int) -> _SkippedCounts:
    skipped_scores = ([score for score in attempt.scores if score.skip] for attempt in tries)
    statuses = [status_of(scores) for scores in skipped_scores if scores]
    passes, fails = statuses.count("pass"), statuses.count("fail")
    unknown = total - passes - fails - statuses.count("ungraded") if statuses else 0
    return _SkippedCounts(passes, fails, unknown)


def _possible_counts(counts: _Counts) -> Iterator[tuple[int, int, int, int]]:
    """The values of `_NAMES` for each way in which the undecided tries could have gone."""
    for passes in range(counts.passes, counts.total - counts.fails + 1):
        fails = counts.total - passes
        skipped = counts.by_skipped or _SkippedCounts(passes, fails, 0)
        for more in range(skipped.unknown + 1):
            yield passes, fails, skipped.passes + more, skipped.fails + skipped.unknown - more
