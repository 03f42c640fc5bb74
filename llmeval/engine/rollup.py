"""A case's verdict by a rule written in Python."""

from collections.abc import Collection
from pathlib import Path

from llmeval import usercode
from llmeval.core.errors import UserCodeError, shown
from llmeval.core.rules import status_of
from llmeval.core.types import Try, Verdict
from llmeval.core.variants import Rollup
from llmeval.metrics.python import truth

_NAMES = "num_passes", "num_fails", "num_skip_passes", "num_skip_fails"

Counts = tuple[int, int, int, tuple[int, int, int] | None]
"""Passes, fails and all tries; and by skipped metrics, passes, fails and those not known."""


class PythonRule:
    """Counts tries. `num_skip_*` count them again by their skipped metrics alone."""

    def __init__(self, rollup: Rollup, root: Path, where: str, timeout: float) -> None:
        self._snippet = usercode.Snippet(rollup.code, root, where)
        self._timeout, self._what = timeout, f'The rule "{rollup.name}"'
        self._known: dict[Counts, Verdict] = {}

    async def verdict(self, tries: Collection[Try], total: int, *, skipped: bool) -> Verdict:
        """Inconclusive if it depends on how errors and missing tries would have gone."""
        statuses = [attempt.status for attempt in tries]
        aside = [status_of(found) for t in tries if (found := [s for s in t.scores if s.skip])]
        passes, fails = statuses.count("pass"), statuses.count("fail")
        if not passes + fails:
            return "inconclusive"
        graded = aside.count("pass"), aside.count("fail")
        unknown = total - sum(graded) - aside.count("ungraded") if aside else 0
        counts = passes, fails, total, None if skipped else (*graded, unknown)
        if counts not in self._known:
            self._known[counts] = await usercode.call(
                self._decide, counts, self._timeout, self._what
            )
        return self._known[counts]

    def _decide(self, counts: Counts) -> Verdict:
        passes, fails, total, aside = counts
        results = set()
        for won in range(passes, total - fails + 1):
            skip_passes, skip_fails, unknown = aside or (won, total - won, 0)
            for more in range(unknown + 1):
                numbers = won, total - won, skip_passes + more, skip_fails + unknown - more
                names = self._snippet(dict(zip(_NAMES, numbers, strict=True)))
                if (passed := truth(result := names.get("result", "not set"))) is None:
                    raise UserCodeError(f"result is {shown(result)}, but must be True or False")
                results.add(passed)
        return "inconclusive" if len(results) > 1 else "pass" if results.pop() else "fail"
