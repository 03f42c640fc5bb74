"""A case's verdict by a rule written in Python."""

from collections.abc import Collection
from pathlib import Path

from llmeval import usercode
from llmeval.core.errors import UserCodeError, shown
from llmeval.core.rules import status_of
from llmeval.core.types import Try, Verdict
from llmeval.core.variants import Rollup
from llmeval.metrics.python import truth


class PythonRule:
    """Counts tries. `num_skip_*` count them again by their skipped metrics alone."""

    def __init__(self, rollup: Rollup, root: Path, where: str, timeout: float) -> None:
        self._snippet = usercode.Snippet(rollup.code, root, where)
        self._timeout = timeout
        self._known: dict[tuple[int, ...], Verdict] = {}

    async def verdict(self, tries: Collection[Try], total: int, *, skipped: bool) -> Verdict:
        """It holds only if every way that the errors and missing tries could have gone agrees."""
        statuses = [attempt.status for attempt in tries]
        aside = statuses
        if not skipped:
            aside = [status_of([s for s in attempt.scores if s.skip]) for attempt in tries]
        counts = tuple(c.count(s) for c in (statuses, aside) for s in ("pass", "fail"))
        if not counts[0] + counts[1]:
            return "inconclusive"
        if counts not in self._known:
            self._known[counts] = await usercode.call(self._decide, (*counts, total), self._timeout)
        return self._known[counts]

    def _decide(self, counts: tuple[int, ...]) -> Verdict:
        passes, fails, skip_passes, skip_fails, total = counts
        results = set()
        for possible in range(passes, total - fails + 1):
            names = {"num_passes": possible, "num_fails": total - possible}
            names = self._snippet(
                names | {"num_skip_passes": skip_passes, "num_skip_fails": skip_fails}
            )
            result = names.get("result", "not set")
            if (passed := truth(result)) is None:
                raise UserCodeError(f"result is {shown(result)}, but must be True or False")
            results.add(passed)
        return "inconclusive" if len(results) > 1 else "pass" if results.pop() else "fail"
