"""Finds the two sides of a comparison, and pairs their variants."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from llmeval.analysis.case_pairing import grouped
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import digest
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry
from llmeval.store import Store
from llmeval.store.baseline import WRITE_ONE, Baseline


class Side(Struct, frozen=True):
    """Some variants of one run, from the store or from a baseline file."""

    name: str
    run: RunInfo
    variants: list[VariantInfo]
    entries: Callable[[VariantInfo], Iterator[Entry]]
    file: str | None = None
    """The baseline's path as it was typed."""


def run_side(store: Store, run: RunInfo) -> Side:
    """All the variants of a stored run."""
    return Side(f"run {run.id}", run, store.variants(run.id), store.entries)


def _names_a_run(name: str) -> bool:
    return name.isdecimal() or name == "latest"


def baseline_file(name: str, root: Path) -> Path | None:
    """The file of this name, here or in the project. None if there is none, or it names a run."""
    paths = () if _names_a_run(name) else (Path(name), root / name)
    return next((path for path in paths if path.is_file()), None)


def find_side(store: Store, name: str) -> Side:
    """A run's number, `latest` or a baseline file; after a colon, a variant's name or number."""
    splits = [(name[:at], name[at + 1 :]) for at, char in enumerate(name) if char == ":"]
    for source, variant in [*splits, (name, None)]:
        if _names_a_run(source):
            side = run_side(store, store.run(source))
        elif file := baseline_file(source, store.root or Path()):
            saved = Baseline(file)
            side = Side(file.name, saved.run, saved.variants, saved.entries, source)
        else:
            continue
        return side if variant is None else narrowed(side, variant)
    raise ConfigError(
        f'{shown(name)} is neither a run\'s number ("llmeval runs" lists them) nor a baseline '
        f"file. {WRITE_ONE}"
    )


def narrowed(side: Side, name: str) -> Side:
    """The side with one variant, given by its name, label or number, or by words only it has."""
    found = (
        [variant for variant in side.variants if name in (variant.label, variant.name)]
        or [variant for number, variant in enumerate(side.variants, 1) if str(number) == name]
        or [v for v in side.variants if set(name.split()) <= {*v.label.split(), *v.name.split()}]
    )
    if len(found) != 1:
        numbered = [f"{number} {v.name}" for number, v in enumerate(side.variants, 1)]
        raise ConfigError(
            f"{shown(name)} does not name one variant of {side.name}. Give a number from 1 to "
            f"{len(side.variants)}, or a name: {'; '.join(numbered[:30])}."
        )
    return replace(side, variants=found)


def find_sides(store: Store, before: str | None, after: str | None) -> tuple[Side, Side]:
    """`after` defaults to the latest run, and `before` to the one before that."""
    new = find_side(store, after or "latest")
    if before is None:
        earlier = [run for run in store.runs() if run.stands_for_project and run.id < new.run.id]
        if not earlier and len(store.runs()) > 1:
            raise ConfigError(
                f"No run was made here before {new.name}. Name both sides, as in "
                '"llmeval compare 1 2"; "llmeval runs" lists them.'
            )
        if not earlier:
            raise ConfigError(
                "There is only one run. Run again, name a baseline file, or compare two of its "
                f'variants: "llmeval compare {new.run.id}:1 {new.run.id}:2".'
            )
        before = str(earlier[-1].id)
    old = find_side(store, before)
    if after is None and (old.name, old.variants) == (new.name, new.variants):
        raise ConfigError(f"Run {new.run.id} is the latest. Name another run to compare it with.")
    return old, new


_LIKENESS: list[Callable[[VariantInfo], object]] = [
    lambda variant: variant.label,
    lambda variant: (variant.prompt, variant.model, variant.params, variant.dataset),
    lambda variant: (variant.prompt, variant.model),
    lambda variant: (variant.prompt, variant.params),
    lambda variant: (variant.template, variant.model, variant.params, variant.dataset),
]


def paired_variants(
    before: list[VariantInfo], after: list[VariantInfo]
) -> list[tuple[VariantInfo, VariantInfo]]:
    """Pairs by label, else by settings, else by prompt, else if each side has one variant.

    Where a side has one variant of a prompt, that is paired with each of the other side's.
    """
    if len(before) == len(after) == 1:
        return [(before[0], after[0])]
    old, new, pairs = before, after, []
    for key_of in _LIKENESS:
        olds, news = grouped(old, key_of), grouped(new, key_of)
        unique = {key for key, group in news.items() if len(group) == 1 == len(olds.get(key, ()))}
        pairs += [(olds[key][0], news[key][0]) for key in unique]
        old = [variant for key, group in olds.items() if key not in unique for variant in group]
        new = [variant for key, group in news.items() if key not in unique for variant in group]
    olds, news = (grouped(side, lambda variant: variant.prompt) for side in (before, after))
    for variant in new:
        namesakes = olds.get(key := digest(variant.prompt), [])
        if len(namesakes) == 1 or len(news[key]) == 1:
            pairs += [(other, variant) for other in namesakes]
    return sorted(pairs, key=lambda pair: (pair[1].id, pair[0].id))
