"""What a race has found. None means unknown, never zero."""

from typing import Literal

from llmeval.core.types import Data


class Standing(Data, frozen=True, kw_only=True):
    """One variant's place in a race."""

    label: str
    name: str
    """What tells it apart from the other variants."""
    state: Literal["winner", "remaining", "dropped", "disqualified"]
    """A variant is disqualified if it would have won, but broke one of its `gates`."""
    cases: int
    """The cases that it was judged on: for a dropped variant, those until it was dropped."""
    pass_rate: float | None
    """Over those cases alone. It is biased, since the race chose by it when to stop."""
    unscored_tries: int
    """Its tries on those cases that neither passed nor failed."""
    dropped_by: str | None
    """The variant that was shown to be better."""


class RaceResult(Data, frozen=True, kw_only=True):
    """The outcome of `race`. It is true only if there is a `winner`, which is a variant's label.

    `standings` has every variant, the leader first. `tries` counts all that were made, and
    `full_tries` those of a run of every variant on every case. Costs are in US dollars.

    >>> import llmeval
    >>> result = llmeval.race(["prompts=math", "temperature=0,1"])
    >>> bool(result), [standing.state for standing in result.standings]
    (True, ['winner', 'remaining'])
    """

    winner: str | None
    within: float
    """In percentage points."""
    run: int
    """The stored run that has the tries."""
    tries: int
    full_tries: int
    cases: int
    """How many cases the variants share, not counting those marked `skip`."""
    cost: float | None
    """What was paid for replies and judges, by this run and those that it continues."""
    saved_cost: float | None
    """An estimate of what the cases that were left out would have cost."""
    standings: list[Standing]
    gates: list[str]
    """How each gate came out, in a sentence, for each variant whose gates were checked."""
    errors: dict[str, int]
    """How many tries had no score, by cause, among the variants that remain."""
    notices: list[str]
    """Each warning, and each reason why work was stopped, such as a budget."""

    def __bool__(self) -> bool:
        return self.winner is not None
