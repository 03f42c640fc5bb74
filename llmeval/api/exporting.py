"""Writes a stored run's cases as a dataset, which the project can run as it is."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from llmeval import datasets, metrics
from llmeval.analysis.checks import own_metrics
from llmeval.analysis.pairing import Side, narrowed, run_side
from llmeval.core.errors import ConfigError, listed
from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.types import ROW_COLUMNS, Case
from llmeval.reports.records import json_lines
from llmeval.store import Store

Row = dict[str, Any]
_LISTS = "history", "turns", "metrics", "outputs", "steps"


def dataset_lines(store: Store, name: str, *, failed: bool) -> Iterator[str]:
    """JSON Lines with each case once. `name` is `RUN`, `RUN:PROMPT` or `RUN:VARIANT`.

    With `failed`, it has the gating cases that did not pass under some variant. Raises ConfigError,
    before the first line, if the file could not be run.
    """
    side = _side(store, name)
    chosen: dict[str, VariantInfo] = {}
    for info in side.variants:
        for entry in store.entries(info, messages=False):
            if not failed or (entry.verdict != "pass" and not entry.case.skip):
                _refuse_code(entry.case)
                chosen.setdefault(_content(entry.case), info)
    if not chosen:
        raise ConfigError(f"Every gating case passed in {side.name}, so there is none to write.")
    labels = {info.label for info in chosen.values()}
    sources = [info for info in side.variants if info.label in labels]
    _refuse_mixed_prompts(store, side, sources)
    names: set[str] = set()
    for info in sources:
        for case in store.cases(info):
            if chosen.get(_content(case)) is info:
                yield _line(_row(_uniquely_named(case, names), info), info)


def _side(store: Store, name: str) -> Side:
    run, _, variant = name.partition(":")
    side = run_side(store, store.run(run))
    if of_prompt := [info for info in side.variants if info.prompt == variant]:
        return replace(side, variants=of_prompt)
    return narrowed(side, variant) if variant else side


def _content(case: Case) -> str:
    return digest(replace(case, where="", position=0))


def _refuse_code(case: Case) -> None:
    """Leaving such a check out would let the case pass more easily."""
    if not all(metrics.is_allowed_in_dataset(spec) for _, spec in own_metrics(case)):
        raise ConfigError(
            f"{case.where} has a metric of its own that runs code or chooses a model, which a "
            'dataset may not. Move it to the test\'s "metrics", or use "llmeval run --failed".'
        )


def _refuse_mixed_prompts(store: Store, side: Side, sources: Sequence[VariantInfo]) -> None:
    """One prompt's cases would lack another's variables, or be graded by the wrong checks."""
    prompts = list(dict.fromkeys(info.prompt for info in sources))
    if len(prompts) < 2:
        return
    asked: dict[str, set[str]] = {prompt: set() for prompt in prompts}
    for info in sources:
        asked[info.prompt].update(map(_content, store.cases(info)))
    if any(cases != asked[prompts[0]] for cases in asked.values()):
        raise ConfigError(
            f"The prompts {listed(prompts)} have different cases, which make no one dataset. Name "
            f'one, as in "llmeval export {side.run.id}:{prompts[0]} --format cases".'
        )


def _uniquely_named(case: Case, taken: set[str]) -> Case:
    """Cases of two datasets may share a name, which those of one may not."""
    name, count = case.name, 1
    while name and name in taken:
        count += 1
        name = f"{case.name} ({count})"
    taken.add(name)
    return replace(case, name=name)


def _row(case: Case, info: VariantInfo) -> Row:
    """A flat row if that reads back as the case, with the columns that the project looks for."""
    row = _structured(case)
    flat = {key: row[key] for key in (*ROW_COLUMNS, *_LISTS) if key in row} | case.input
    if _reads_as(flat, case):
        row = flat
    variables = flat if row is flat else row["input"]
    # Where the command line gave `columns`, the next one may or may not.
    keeps_both = any(text.lstrip("+").startswith("columns") for text in info.overrides)
    moved = {}
    for target, column in info.settings.get("columns", {}).items():
        holder = row if target in row else variables
        if target in holder:
            moved[column] = holder[target] if keeps_both else holder.pop(target)
    variables.update(moved)
    return row


def _structured(case: Case) -> Row:
    outputs = () if case.outputs is UNSET else case.outputs
    optional = {
        "output": outputs[0] if len(outputs) == 1 else None,
        "outputs": outputs if len(outputs) > 1 else None,
        "tags": case.tags or None,
        "skip": case.skip or None,
        "metrics": case.metrics or None,
        "history": case.history or None,
        "turns": case.turns or None,
        "steps": None if case.unreported else case.steps,  # which would read as all of them
        "context": case.context,
    }
    row = {"id": case.name} if case.name else {}
    expected = {} if case.expected is UNSET else {"expected": case.expected}
    given = {key: value for key, value in optional.items() if value is not None}
    return dict(json.loads(json.dumps(to_builtins(row | {"input": case.input} | expected | given))))


def _reads_as(row: Row, case: Case) -> bool:
    """Whether a flat row means the case. A column such as `id` may become a variable too."""
    try:
        [read] = datasets.inline_cases([row], "", flat=True)
    except ConfigError:
        return False
    variables = {key: value for key, value in read.input.items() if key in case.input}
    is_plain = read.input.keys() - case.input.keys() <= set(ROW_COLUMNS)
    return is_plain and _content(replace(read, input=variables, key=case.key)) == _content(case)


def _line(row: Row, info: VariantInfo) -> str:
    """If the project reads its datasets in another encoding, ASCII is what both agree on."""
    return json.dumps(row) + "\n" if info.settings.get("encoding") else next(json_lines([row]))
