"""What an optimization found, and the test that decides whether it is a gain."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from llmeval.core import stats
from llmeval.core.errors import plural
from llmeval.optimize.candidates import Graded

MOST_UNSCORED = 0.1
"""With a greater share of cases unscored, finding no difference is no answer."""

Finding = Literal["better", "noise", "worse", "unchanged", "inconclusive"]


class Tried(Struct, frozen=True):
    """A prompt on the validation cases that it got. The best one's rate is biased upward."""

    label: str
    examples: int
    cases: int
    pass_rate: float


class Optimization(Struct, frozen=True, kw_only=True):
    """What `optimize_prompt` found. It is true only for a gain that is more than noise.

    Rates are shares from 0 to 1, on the test cases alone. They are None if no candidate got as
    far as the test. A try without a verdict counts as a pass `before`, and as a fail `after`.

    >>> found = Optimization(outcome="noise", before=0.5, after=0.55, interval=(-0.1, 0.2))
    >>> bool(found), found.after
    (False, 0.55)
    """

    outcome: Finding
    """`unchanged` if no candidate beat the prompt on the validation cases."""
    file: str | None = None
    """The new prompt's file, relative to the project. None unless its test rate is higher."""
    prompt: str | None = None
    """Its name, as `prompts=` takes it."""
    before: float | None = None
    after: float | None = None
    interval: stats.Interval | None = None
    """The 95% interval of `after - before`."""
    p_value: float | None = None
    test_cases: int = 0
    fixed: int = 0
    broken: int = 0
    unscored: int = 0
    """Test cases with an error or a missing try, under either prompt."""
    calls: int = 0
    """Every request, retries included, with those of the runs that this one continues."""
    max_calls: int = 0
    cost: float | None = None
    """US dollars for them; None if a model has no known price."""
    reason: str = ""
    """Why the outcome is `unchanged` or `inconclusive`, or why cases are `unscored`."""
    chosen: str | None = None
    """The label of the candidate that was tested."""
    examples: int = 0
    """How many examples it adds."""
    diff: list[str] = []
    candidates: list[Tried] = []
    notes: list[str] = []
    run: int = 0

    def __bool__(self) -> bool:
        return self.outcome == "better"


def tested(before: Sequence[Graded], after: Sequence[Graded]) -> Optimization:
    """The finding on the test cases. A difference is claimed only if no error could undo it."""
    pairs = list(zip(before, after, strict=True))
    least = stats.paired(new.low - old.high for old, new in pairs)
    most = stats.paired(new.high - old.low for old, new in pairs)
    unscored = sum(not (old.is_scored and new.is_scored) for old, new in pairs)
    found = Optimization(
        outcome="noise",
        before=fmean(old.high for old in before),
        after=fmean(new.low for new in after),
        interval=least.interval,
        p_value=least.p_value,
        test_cases=len(pairs),
        fixed=sum(new.low > old.high for old, new in pairs),
        broken=sum(new.high < old.low for old, new in pairs),
        unscored=unscored,
    )
    if _direction(least) > 0:
        return replace(found, outcome="better")
    if _direction(most) < 0:
        return replace(found, outcome="worse")
    if _direction(least) or _direction(most) or unscored > MOST_UNSCORED * len(pairs):
        reason = f"{unscored:,} of {plural(len(pairs), 'test case')} could not be scored."
        return replace(found, outcome="inconclusive", reason=reason)
    return found


def _direction(difference: stats.Difference) -> float:
    """The difference if it is more than noise, or else 0."""
    return difference.mean if difference.p_value < stats.ALPHA else 0
