"""Divides cases into those that a search learns from, chooses by, and is finally tested on."""

from collections import defaultdict
from typing import NamedTuple

from llmeval.core import keys, stats
from llmeval.core.errors import ConfigError, plural
from llmeval.core.jsontext import as_text, digest
from llmeval.core.types import Case
from llmeval.engine import Job
from llmeval.engine.rendering import folded
from llmeval.store import CaseSet

SIDES = ("test", "val", "train")
"""The tags. A question with several of them goes to the first."""

FEWEST = {"test": stats.fewest_cases(), "val": 3, "train": 3}
_SHARES = {"test": 0.4, "val": 0.25, "train": 0.35}
_FEWEST_UNTAGGED = 15


class Split(NamedTuple):
    """Each side's cases, shuffled. No question is in it twice."""

    train: list[Case]
    val: list[Case]
    test: list[Case]
    test_is_tagged: bool
    notes: list[str]


def split(job: Job, cases: CaseSet) -> Split:
    """The sides by their tags. Those that no case is tagged for are drawn from the other cases.

    Repeats of a question count once: on two sides they would leak, and on one they would pass
    for independent evidence. Raises ConfigError if a side is too small.
    """
    by_question = defaultdict[str, list[Case]](list)
    for case in cases:
        if not case.skip:
            by_question[_question(job, case)].append(case)
    seed = job.settings.sample_seed
    sides = defaultdict[str | None, list[Case]](list)
    for question in sorted(by_question, key=lambda question: keys.sample_rank(seed, question)):
        repeats = by_question[question]
        tagged = ((side, case) for side in SIDES for case in repeats if side in case.tags)
        side, case = next(tagged, (None, repeats[0]))
        sides[side].append(case)

    notes = []
    if repeated := sum(map(len, by_question.values())) - len(by_question):
        notes.append(f"Left out, as each repeats another's input: {plural(repeated, 'case')}.")
    untagged = sides.pop(None, [])
    by_tag = set(sides)
    missing = [side for side in SIDES if side not in by_tag]
    if not missing and untagged:
        notes.append(f"Left out, with no tag train, val or test: {plural(len(untagged), 'case')}.")
    elif missing and len(untagged) < sum(FEWEST[side] for side in missing) and "train" in by_tag:
        sides.update(_shared_out([*sides["train"], *untagged], [*missing, "train"]))
    elif missing:
        sides.update(_shared_out(untagged, missing))
    if any(len(sides[side]) < FEWEST[side] for side in SIDES):
        found = ", ".join(f"{len(sides[side])} {side}" for side in reversed(SIDES))
        needed = ", ".join(f"{FEWEST[side]} {side}" for side in reversed(SIDES))
        fix = "Tag more cases." if by_tag else f"Add cases, to {_FEWEST_UNTAGGED} at the least."
        raise ConfigError(
            f"{job.variant.tests.where} has too few cases to optimize on. Those with different "
            f"inputs split into {found}, but it takes {needed}. {fix}"
        )
    return Split(sides["train"], sides["val"], sides["test"], "test" in by_tag, notes)


def _question(job: Job, case: Case) -> str:
    """A hash of what the subject is told of a case, whatever the prompt's wording."""
    values = job.bound(case).input
    asked = {name: folded(as_text(values.get(name))) for name in job.asked | job.user_variables}
    said = [as_text(message.get("content")) for message in case.history]
    said += [turn.user for turn in case.turns]
    return digest((asked, [*map(folded, said)]))


def _shared_out(cases: list[Case], sides: list[str]) -> dict[str | None, list[Case]]:
    whole, share, start = sum(_SHARES[side] for side in sides), 0.0, 0
    found: dict[str | None, list[Case]] = {}
    for side in sides:
        share += _SHARES[side]
        end = round(len(cases) * share / whole)
        found[side], start = cases[start:end], end
    return found
