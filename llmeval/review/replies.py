"""A run's replies, read once: an index of them, and what is known of them as a whole."""

import functools
import heapq
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from llmeval.core import keys
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Score, Status
from llmeval.review.exchanges import exchanges
from llmeval.review.scales import ReviewScale
from llmeval.store import Store
from llmeval.store.items import Item, ItemIndex

Reading = Callable[[Item], float | None]
"""Gives a metric's value for a try, on the reviewers' scale if it can be put there."""


class Replies:
    """The replies of `run` as they are now, or none if there is no run.

    Building it reads the whole run, but its memory does not grow with the run. It keeps no
    connection to the store, so threads may share it.
    """

    def __init__(self, store: Store, run: RunInfo | None) -> None:
        self.run, self.variants = run, store.variants(run.id) if run else []
        self.counts = Counter[int]()
        """How many tries have a reply, by their variant's id."""
        self.statuses = Counter[tuple[int, str, Status]]()
        """How many scores there are, by variant's id, metric and status."""
        self.metrics: dict[str, Score] = {}
        """Each metric's name, and one of its scores."""
        self._extremes: dict[tuple[str, Status], tuple[Score, Score]] = {}
        self._populations: dict[int, str] = {}
        self._samples: dict[tuple[int, int, int], list[Item]] = {}
        items = (item for variant in self.variants for item in _items(store, variant))
        self.index = ItemIndex(self.variants, map(self._counted, items))

    def _counted(self, item: Item) -> Item:
        self.counts[item.variant.id] += 1
        for score in item.scores:
            self.metrics[score.name] = score
            self.statuses[item.variant.id, score.name, score.status] += 1
            if _is_bare_number(score):
                slot = score.name, score.status
                low, high = self._extremes.get(slot, (score, score))
                self._extremes[slot] = (
                    score if score.value < low.value else low,
                    score if score.value > high.value else high,
                )
        return item

    def __contains__(self, key: str) -> bool:
        return self.index.first(key) is not None

    def __getitem__(self, key: str) -> Item:
        """The first try that gave a reply."""
        if (item := self.index.first(key)) is None:
            raise ConfigError("This run has no such reply. Reload the page.")
        return item

    def reading(self, name: str, scale: ReviewScale) -> tuple[Reading, bool]:
        """How to read a metric's values, and whether all of them lie on `scale`."""
        if name not in self.metrics:
            raise ConfigError(f"The run has no metric {shown(name)}. {suggest(name, self.metrics)}")
        # Only a bare number can lie off the scale.
        extremes = (s for pair in self._extremes.values() for s in pair if s.name == name)
        values = (_value(score, scale) for score in extremes)
        fits = all(value is None or scale.min <= value <= scale.max for value in values)
        return lambda item: _value(item.score(name), scale), fits

    def population(self, variant: VariantInfo) -> str:
        """A hash of a variant's replies. A sample is kept under it, and so outlasts a rescore."""
        if variant.id not in self._populations:
            tries = self.index.keys_and_numbers(variant)
            self._populations[variant.id] = keys.population_key(tries)
        return self._populations[variant.id]

    def drawn(self, variant: VariantInfo, seed: int, size: int) -> list[Item]:
        """A random sample. It is the start of one shuffle, so a larger one contains a smaller."""
        if (slot := (variant.id, seed, size)) not in self._samples:
            rank = functools.partial(keys.sample_rank, seed)
            places = set(heapq.nsmallest(size, range(self.counts[variant.id]), key=rank))
            numbered = enumerate(self.index.of_variant(variant))
            self._samples[slot] = [item for place, item in numbered if place in places]
        return self._samples[slot]


def _items(store: Store, variant: VariantInfo) -> Iterator[Item]:
    for entry in store.entries(variant):
        case = entry.case
        for attempt, exchange in exchanges(variant, entry):
            given = [score for score in attempt.scores if score.status != "error"]
            votes = [vote.normalized for score in given for vote in score.votes or [score]]
            known = [vote for vote in votes if vote is not None] or [0]
            yield Item(
                key=exchange.key,
                variant=variant,
                position=case.position,
                case=case.label,
                case_key=case.key,
                number=attempt.number,
                split=max(known) - min(known),
                scores=tuple(replace(score, reason="", parts=(), votes=()) for score in given),
            )


def _is_bare_number(score: Score) -> bool:
    return score.normalized is None and type(score.value) in (int, float)


def _value(score: Score | None, scale: ReviewScale) -> float | None:
    """A value with a scale of its own is mapped onto `scale`. A bare number is taken as it is."""
    if score is None:
        return None
    is_bare, share = _is_bare_number(score), score.normalized
    if score.status != "ungraded" and (scale.binary or (share is None and not is_bare)):
        share = score.status == "pass"
    if share is not None:  # rounded, so that 2.5 stays a half on its way back
        return round(scale.min + share * scale.span, 12)
    return float(score.value) if is_bare else None
