"""Under a budget, begins no more tries than the rest of it is likely to finish.

A try with several calls, such as a conversation or a reply with its judge, is worth nothing until
the last. Without this, a tight budget would go into the first calls of many tries.
"""

from llmeval.core.types import Case
from llmeval.engine.budget import Budget
from llmeval.engine.estimate import HIGH, Estimates, estimate
from llmeval.engine.job import Job


class Admission:
    """Counts the new tries of a run as they `begin` and `end`."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._spent_before = budget, budget.spent
        self._open = self._ended = 0

    def has_room(self, tries: int, guess: float) -> bool:
        """Whether to begin so many more. Until one has ended, each is taken to cost `guess`."""
        budget = self._budget
        each = (budget.spent - self._spent_before) / self._ended if self._ended else guess
        return (self._open + tries) * each <= budget.limit - budget.spent

    def begin(self, tries: int) -> None:
        self._open += tries

    def end(self, tries: int) -> None:
        self._open -= tries
        self._ended += tries


def likely_cost(job: Job, case: Case) -> float | None:
    """A high guess at the cost of one try of a case; None if that takes just one call."""
    if not job.subject:
        return None
    found = Estimates()
    estimate(job, [case], found)
    parts, tries = (found.subject, found.users, found.judges), job.rule.total
    if sum(part.calls[HIGH] for part in parts) <= tries:
        return None
    return sum(part.cost[HIGH] for part in parts) / tries
