"""Turns rows into cases: structured ones with an `input` mapping, and flat ones of variables."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from llmeval.core import other_tools, steps
from llmeval.core.errors import ConfigError, Notify, shown, suggest
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about, inside, parse
from llmeval.core.settings import Options
from llmeval.core.types import ROLE_ALIASES, ROW_COLUMNS, Case, Message, Turn
from llmeval.core.yamltext import as_typed, as_values
from llmeval.datasets.columns import first_key, list_in_cell, remapped, renamed
from llmeval.datasets.files import loaded_rows
from llmeval.datasets.layout import Layout
from llmeval.datasets.table import Row
from llmeval.tracing.spans import is_otlp, read_otlp
from llmeval.tracing.trace import ending_in, recorded_steps

CASE_KEYS = dict.fromkeys(
    (
        "input",
        "name",
        *ROW_COLUMNS,
        "outputs",
        "skip",
        "metrics",
        "history",
        "turns",
        "steps",
        "context",
    ),
).keys()
_TAG_BREAK = re.compile("[,;]")

_LISTS: dict[str, Callable[[list[Any]], bool]] = {
    "outputs": lambda items: True,
    "metrics": lambda items: True,
    "history": lambda items: any(isinstance(item, dict) and "role" in item for item in items),
    "turns": lambda items: any(isinstance(item, str) or _has_user(item) for item in items),
}
"""The lists that mean in a flat row what they do in a structured one, and how each is known."""


class _Turn(Options, frozen=True):
    user: Annotated[str, about("What the user says.", min_length=1)]
    expected: Any = UNSET
    metrics: Any = None


class _Message(Options, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool", "human", "ai"]
    content: str | None = None
    name: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


def read_cases(
    path: Path,
    name: str,
    *,
    variables: Collection[str] = (),
    columns: Mapping[str, str] = {},
    notify: Notify = lambda text: None,
    **layout: Any,
) -> Iterator[Case]:
    """The cases in a file, one at a time, without position or key.

    `variables` are the names that the prompt uses. `columns` maps a variable, or `id`, `expected`,
    `output` or `tags`, to the column or the dotted path that holds it. `notify` is as for
    `read_rows`, and the rest are the fields of a `Layout`.
    """
    sources = [*map(first_key, columns.values()), *columns.values()]
    wanted = [*sources, *(key for key in (*variables, *ROW_COLUMNS) if key not in columns)]
    inputs = [columns.get(key, key) for key in variables]
    where = ""
    for where, row in loaded_rows(
        path, name, Layout(wanted=wanted, inputs=inputs, **layout), notify
    ):
        if not other_tools.COLUMNS.isdisjoint(row):
            other_tools.refuse_columns(row, columns, where)
        if isinstance(row.get("input"), dict):
            yield _structured(remapped(row, columns, where) if columns else row, where)
        else:
            yield _flat(
                renamed(row, columns, variables, where) if columns else row, where, variables
            )
    if not where:
        raise ConfigError(f"{name} holds no cases. Add a row, under a header if it is a table.")


def inline_cases(
    rows: Iterable[Any], where: str, *, flat: bool = False, variables: Collection[str] = ()
) -> Iterator[Case]:
    """The cases in a test's `references`, or in mappings and `Case` objects from Python.

    Each mapping is a structured row, so that a misspelt key is an error. With `flat`, one without
    an `input` mapping is a flat row, and `variables` is as for `read_cases`.
    """
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise ConfigError(f"{where} is {shown(rows)}, but must be a list of cases.")
    for index, row in enumerate(rows):
        place = inside(where, index)
        if isinstance(row, Case):
            yield replace(row, where=row.where or place, position=0, key="")
        elif not isinstance(row, Mapping):
            raise ConfigError(
                f"{place} is {shown(row)}, but must be a mapping such as "
                "{input: {question: ...}, expected: ...}."
            )
        elif flat and not isinstance(row.get("input"), Mapping):
            yield _flat({str(key): value for key, value in row.items()}, place, variables)
        else:
            yield _structured(row, place)


def _flat(row: Row, where: str, variables: Collection[str]) -> Case:
    values = as_typed(row)
    lists = {}
    if not _LISTS.keys().isdisjoint(row):
        for key, fits in _LISTS.items():
            if key not in row or key in variables:
                continue
            items = list_in_cell(row[key], inside(where, key))
            if isinstance(items, list) and fits(items):
                lists[key] = items
                del values[key]
    if "steps" in row and "steps" not in variables and _holds_steps(row["steps"]):
        lists["steps"] = row["steps"]
    if lists:
        roles = {key: row[key] for key in ROW_COLUMNS if key in row}
        return _structured({"input": values, **roles, **lists}, where)
    return Case(
        input=values,
        expected=values.get("expected", UNSET),
        name=_name(row["id"], where, "id") if "id" in row else "",
        tags=_tags(row["tags"], where) if "tags" in row else (),
        outputs=UNSET if (output := row.get("output")) is None else (_reply(output),),
        where=where,
    )


def _holds_steps(cell: Any) -> bool:
    value = steps.from_cell(cell)
    return steps.looks_like_steps(value) or is_otlp(value)


def _structured(row: Mapping[str, Any], where: str) -> Case:
    if not row.keys() <= CASE_KEYS:
        key = next(key for key in row if key not in CASE_KEYS)
        hint = other_tools.key_hint(key) or suggest(key, CASE_KEYS)
        if hint.startswith("Choose"):
            hint += ' Variables go under "input".'
        raise ConfigError(f"{where} has an unknown key {shown(key)}. {hint}")
    for one, other in ("name", "id"), ("output", "outputs"):
        if one in row and other in row:
            raise ConfigError(f'{where} has both "{one}" and "{other}". Keep one.')
    values = row.get("input")
    if type(values) is not dict:
        values = parse(values, dict[str, Any], inside(where, "input")) if values is not None else {}
    name_key = "id" if "id" in row else "name"
    case = Case(
        input=as_typed(values),
        expected=as_typed(row["expected"]) if "expected" in row else UNSET,
        name=_name(row[name_key], where, name_key) if name_key in row else "",
        tags=_tags(row["tags"], where) if "tags" in row else (),
        skip="skip" in row and parse(row["skip"], bool, inside(where, "skip")),
        metrics=_listed(row["metrics"]) if "metrics" in row else (),
        history=_history(row["history"], inside(where, "history")) if "history" in row else (),
        turns=_turns(row["turns"], inside(where, "turns")) if "turns" in row else (),
        outputs=_outputs(row, where),
        where=where,
    )
    return _with_record(case, row) if "steps" in row or "context" in row else case


def _with_record(case: Case, row: Mapping[str, Any]) -> Case:
    """The case with its recorded steps and context. Without an `output`, the steps end in one."""
    taken, context = (steps.from_cell(as_values(row.get(key))) for key in ("steps", "context"))
    is_trace, unreported = is_otlp(taken), False
    try:
        if is_trace:
            taken, unreported = recorded_steps(read_otlp(taken))
        elif taken is not None:
            taken = steps.read_steps(taken)
        context = None if context is None else steps.read_documents(context)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{case.where}: {error}.") from None
    if taken and case.outputs and len(case.outputs) > 1:
        raise ConfigError(f'{case.where} has "steps" for one try, but several "outputs".')
    if taken is not None and case.outputs is UNSET:
        while taken and taken[-1].kind == "user":  # which nothing answered
            taken = taken[:-1]
        said = [step.text for step in taken if step.kind == "model"]
        case = replace(case, outputs=(said[-1] if said else "",))
    if is_trace:
        taken = ending_in(taken, case.outputs[0] if case.outputs else "")
    return replace(case, steps=taken, context=context, unreported=unreported)


def _listed(value: Any) -> tuple[Any, ...]:
    """One item stands for a list of one."""
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(value)
    return () if value is None else (value,)


def _name(value: Any, where: str, key: str) -> str:
    if type(value) is str:
        return value.strip()
    if isinstance(value, dict | list):
        raise ConfigError(f"{inside(where, key)} is {shown(value)}, but must be text or a number.")
    if value is None:
        return ""
    return as_text(value) if isinstance(value, bool) else str(value)


def _tags(value: Any, where: str) -> tuple[str, ...]:
    if isinstance(value, str) and "[" in value:
        value = list_in_cell(value, inside(where, "tags"))
    items = _TAG_BREAK.split(value) if isinstance(value, str) else _listed(value)
    return tuple(dict.fromkeys(tag for item in items if (tag := _name(item, where, "tags"))))


def _reply(value: Any) -> str:
    """Within data, `1.10` was a number in the model's reply, and must still be one."""
    return str(value) if isinstance(value, str) else as_text(as_values(value))


def _outputs(row: Mapping[str, Any], where: str) -> tuple[str, ...] | UnsetType:
    if (outputs := row.get("outputs")) is None:
        return UNSET if (output := row.get("output")) is None else (_reply(output),)
    if not isinstance(outputs, list | tuple) or any(output is None for output in outputs):
        raise ConfigError(
            f"{inside(where, 'outputs')} is {shown(outputs)}, but must be a list with one reply "
            'for each try. For a single reply, write "output".'
        )
    return tuple(map(_reply, outputs))


def _history(value: Any, where: str) -> tuple[Message, ...]:
    messages = []
    for index, item in enumerate(_listed(list_in_cell(value, where))):
        said = parse(item, _Message, place := inside(where, index))
        if said.content is None and not said.tool_calls:
            raise ConfigError(f'{place} needs the key "content", with the text of the message.')
        message: Message = {"role": ROLE_ALIASES.get(said.role, said.role), "content": said.content}
        for key in "name", "tool_calls", "tool_call_id":
            if extra := getattr(said, key):
                message[key] = as_values(extra)
        messages.append(message)
    return tuple(messages)


def _has_user(item: Any) -> bool:
    return isinstance(item, dict) and "user" in item


def _turns(value: Any, where: str) -> tuple[Turn, ...]:
    turns = []
    for index, item in enumerate(_listed(list_in_cell(value, where))):
        if not isinstance(item, Turn):
            fields = item if isinstance(item, Mapping) else {"user": item}
            turn = parse(fields, _Turn, inside(where, index))
            item = Turn(turn.user, as_typed(turn.expected), _listed(turn.metrics))
        turns.append(item)
    return tuple(turns)
