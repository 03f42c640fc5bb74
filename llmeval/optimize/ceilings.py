"""Holds a search to its ceilings on calls and dollars, with room kept for the final test."""

import math
from collections.abc import Sequence

from llmeval.core.calls import Ledger, PaidCall
from llmeval.core.errors import Stopped
from llmeval.engine import Budget
from llmeval.optimize.candidates import Graded

_SPARE_CALLS = 1.1  # for retries
_SPARE_DOLLARS = 1.5  # for test cases that are dearer than those seen


def with_retries(calls: float) -> int:
    """How many calls are kept for work that takes so many without a fault."""
    return math.ceil(calls * _SPARE_CALLS) + 2


class CallCeiling:
    """Counts each request before it is sent, and refuses it at the ceiling.

    `made` starts with those of the runs that this one continues. Each count is stored first, so
    that a kill cannot make it be forgotten.
    """

    def __init__(self, limit: int, ledger: Ledger, made: int) -> None:
        self.limit, self.made, self._ledger = limit, made, ledger
        self.kept = 0
        """Calls that are kept for later."""
        self.refused = False

    async def count(self) -> None:
        if self.made + self.kept >= self.limit:
            self.refused = True
            raise Stopped(f"not asked, as --max-calls is {self.limit:,}.")
        self.made += 1
        await self._ledger.open(PaidCall(purpose="counted"))


class Allowance:
    """Plans what a search can afford, and has the ceilings keep what the test will need.

    The plan counts a reused reply like a new one. So a search that is started again takes the
    same steps, and finds their replies stored.
    """

    def __init__(
        self, calls: CallCeiling, budget: Budget | None, calls_per_case: float, test_cases: int
    ) -> None:
        self._calls, self._budget = calls, budget
        self._calls_per_case, self._test_cases = calls_per_case, test_cases
        self._made_before = calls.made
        self._planned_calls = self._new_calls = self._planned_dollars = 0.0
        self._original_cost = self._dearest_cost = self._last_hold = 0.0

    def spend(self, found: Sequence[Graded], cost: float) -> None:
        """Take note of cases that the search has had graded."""
        new = sum(not all(attempt.cached for attempt in graded.tries) for graded in found)
        self._planned_calls += len(found) * self._calls_per_case
        self._new_calls += new * self._calls_per_case
        self._planned_dollars += cost

    def spend_on_rewriter(self, cost: float | None) -> None:
        self._planned_calls += 1
        self._new_calls += 1
        self._planned_dollars += cost or 0

    def affords_test(self, cost: float, hold: float, *, is_original: bool) -> bool:
        """Whether the budget covers testing a prompt whose cases `cost` so much each.

        If so, it is kept from now on. `hold` is what the budget sets aside for one of its calls.
        """
        if is_original:
            self._original_cost = cost
        dearest, hold = max(cost, self._dearest_cost), max(hold, self._last_hold)
        if self._budget and self._planned_dollars + self._test(dearest, hold) > self._budget.limit:
            return False
        self._dearest_cost, self._last_hold = dearest, hold
        return True

    def _test(self, cost: float, hold: float) -> float:
        return _SPARE_DOLLARS * self._test_cases * (self._original_cost + cost) + hold

    @property
    def _calls_seen_per_case(self) -> float:
        """More than planned where there are retries, or metrics that make calls of their own."""
        made = self._calls.made - self._made_before
        return self._calls_per_case * max(1, made / self._new_calls if self._new_calls else 1)

    @property
    def _test_calls(self) -> int:
        return with_retries(2 * self._test_cases * self._calls_seen_per_case)

    def room(self) -> int:
        """About how many more cases the search can have graded."""
        per_case = self._calls_seen_per_case
        used = self._planned_calls * per_case / self._calls_per_case
        room = (self._calls.limit - self._test_calls - used) / per_case
        if self._budget and self._dearest_cost:
            kept = self._test(self._dearest_cost, self._last_hold)
            left = self._budget.limit - kept - self._planned_dollars
            room = min(room, left / self._dearest_cost)
        return max(0, math.floor(room))

    def keep_for_test(self) -> None:
        """Let no call use what the test will need."""
        self._calls.kept = self._test_calls
        if self._budget:
            self._budget.kept = self._test(self._dearest_cost, self._last_hold)

    def begin_test(self) -> None:
        self._calls.kept, self._calls.refused = 0, False
        if self._budget:
            self._budget.kept = 0


def dollars(graded: Graded) -> float:
    """What a case's replies and scores are known to cost, whether or not they were reused."""
    replies = [attempt.reply for attempt in graded.tries if attempt.reply]
    scores = [score for attempt in graded.tries for score in attempt.scores]
    return sum(reply.cost or 0 for reply in replies) + sum(score.cost or 0 for score in scores)
