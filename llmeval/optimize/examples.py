"""Searches sets of examples by successive halving: many on a few cases, the best on them all."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from llmeval.optimize.candidates import Candidate, Example, Trials

FIRST_CASES = 16  # fewer would drop good sets by chance
MOST_SETS = 32
_DROP = 3  # one set in this many goes on to twice as many cases
_SIZES = (4, 8, 2)
_MOST_LABELS = 24
_MOST_CHARACTERS = 24_000  # of one set, which every call then pays for
_DRAWS = 200


async def search_examples(trials: Trials, pool: Sequence[Example], share: float, seed: int) -> None:
    """Try sets from `pool` on the leader, within a share of the room that is left."""
    base, val = trials.leader().instructions, trials.val
    first, used = val[:FIRST_CASES], 0
    tried: list[Candidate] = []
    for examples in example_sets(pool, seed):
        allowed = (trials.room() + used) * share - used if tried else trials.room()
        if len(tried) == MOST_SETS or allowed < len(first) + _later_cases(len(tried) + 1, len(val)):
            break
        if not trials.accepts(candidate := Candidate(base, examples)):
            continue
        tried.append(candidate)
        used += len(first)
        is_promising = await _passes(trials, candidate, len(first)) == len(first)
        if is_promising and await _passes(trials, candidate, len(val)) == len(val):
            return
    seen = len(first)
    while tried and seen < len(val):
        passes = [await _passes(trials, candidate, seen) for candidate in tried]
        ranked = sorted(range(len(tried)), key=lambda index: -passes[index])
        tried = [tried[index] for index in ranked[: math.ceil(len(tried) / _DROP)]]
        seen = min(2 * seen, len(val))
        for candidate in tried:
            await _passes(trials, candidate, seen)


async def _passes(trials: Trials, candidate: Candidate, cases: int) -> float:
    return sum(graded.low for graded in await trials.grade(candidate, trials.val[:cases]))


def _later_cases(sets: int, val: int) -> int:
    """How many cases are graded after the first round, if that has so many sets."""
    seen, total = FIRST_CASES, 0
    while seen < val:
        sets = math.ceil(sets / _DROP)
        total += sets * (min(2 * seen, val) - seen)
        seen *= 2
    return total


def example_sets(pool: Sequence[Example], seed: int) -> Iterator[tuple[Example, ...]]:
    """Different sets of several sizes. Where answers are labels, a set has each equally often."""
    by_answer = defaultdict[str, list[Example]](list)
    for example in pool:
        by_answer[example.answer].append(example)
    groups = list(by_answer.values())
    are_labels = 1 < len(groups) <= min(_MOST_LABELS, len(pool) / 2)
    sizes = (len(groups), 2 * len(groups)) if are_labels else _SIZES
    chance, seen = random.Random(seed), set()
    for size in itertools.islice(itertools.cycle(sizes), _DRAWS if pool else 0):
        shuffled = [chance.sample(group, len(group)) for group in groups]
        chance.shuffle(shuffled)
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*shuffled)))
        drawn = _within_length(list(itertools.islice(in_turn, size)))
        chance.shuffle(drawn)
        if drawn and (key := frozenset(example.case.position for example in drawn)) not in seen:
            seen.add(key)
            yield tuple(drawn)


def _within_length(examples: list[Example]) -> list[Example]:
    lengths = itertools.accumulate(len(f"{e.values}{e.answer}") for e in examples)
    return [e for e, length in zip(examples, lengths, strict=True) if length <= _MOST_CHARACTERS]
