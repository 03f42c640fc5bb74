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
    """A prompt on its scored validation cases. The best one's rate is biased upward."""

    label: str
    examples: int
    cases: int
    pass_rate: float


class Optimization(Struct, frozen=True, kw_only=True):
    """What `optimize_prompt` found. It is true only for a gain that is more than noise.

    Rates are shares from 0 to 1, on the test cases that were scored under both prompts. They are
    None if no candidate got as far as the test.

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
    scored_cases: int = 0
    """Those of them that the rates rest on."""
    fixed: int = 0
    broken: int = 0
    broken_under_gates: list[str] = []
    """The broken test cases that a gate covers by their tags."""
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
    """The finding on the test cases.

    The figures leave errors out. But errors that strike one prompt may hide its fails or its
    passes, so a difference is claimed only if no such error could undo it.
    """
    pairs = list(zip(before, after, strict=True))
    unscored = sum(not (old.is_scored and new.is_scored) for old, new in pairs)
    shares = [(o.share, n.share) for o, n in pairs if o.share is not None and n.share is not None]
    no_answer = f"{unscored:,} of {plural(len(pairs), 'test case')} could not be scored."
    found = Optimization(
        outcome="inconclusive", test_cases=len(pairs), scored_cases=len(shares), unscored=unscored
    )
    if not shares:
        return replace(found, reason=no_answer)
    seen = stats.paired(new - old for old, new in shares)
    found = replace(
        found,
        before=fmean(old for old, _ in shares),
        after=fmean(new for _, new in shares),
        interval=seen.interval,
        p_value=seen.p_value,
        fixed=sum(new > old for old, new in shares),
        broken=sum(new < old for old, new in shares),
    )
    telling = _without_shared_errors(pairs)
    least = stats.paired(new.low - old.high for old, new in telling)
    most = stats.paired(new.high - old.low for old, new in telling)
    if _direction(least) > 0 and _direction(seen) > 0:
        return replace(found, outcome="better")
    if _direction(most) < 0 and _direction(seen) < 0:
        return replace(found, outcome="worse")
    if any(map(_direction, (least, seen, most))) or unscored > MOST_UNSCORED * len(pairs):
        return replace(found, reason=no_answer)
    return replace(found, outcome="noise")


def _without_shared_errors(pairs: list[tuple[Graded, Graded]]) -> list[tuple[Graded, Graded]]:
    """A case with no verdict under both prompts favours neither. A few such are left out."""
    kept = [(old, new) for old, new in pairs if old.share is not None or new.share is not None]
    return kept if len(pairs) - len(kept) <= MOST_UNSCORED * len(pairs) else pairs


def _direction(difference: stats.Difference) -> float:
    """The difference if it is more than noise, or else 0."""
    return difference.mean if difference.p_value < stats.ALPHA else 0
