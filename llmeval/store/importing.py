"""Stores a baseline file as a run: all of it or nothing, and only once."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec.structs import astuple, replace

from llmeval.core.errors import ConfigError, plural, shown
from llmeval.core.jsontext import digest
from llmeval.core.rules import status_of
from llmeval.core.runs import VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Entry, Try
from llmeval.store.baseline import Baseline
from llmeval.store.database import stored
from llmeval.store.reader import Store
from llmeval.store.rows import WRITE_TRY, try_row
from llmeval.store.texts import Packer, save_texts
from llmeval.store.writer import insert_variant

# It has no `source`, as that would be a run's number in another store.
_RUN = """
    INSERT INTO runs (
        started, finished, state, origin, overrides, notices, name, git_commit, dirty, imported,
        import_key
    ) VALUES (?, ?, 'finished', ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"""
# Without the hash of a request, no later run can take these replies for its own.
_ENTRY = "INSERT INTO entries VALUES (?, ?, ?, '', '', ?)"
_CALL = """
    INSERT INTO calls (run, variant, position, number, purpose, cost, answered)
    VALUES (?, ?, ?, ?, ?, ?, 1)"""
_LARGEST = 2**53  # of the numbers that get a column


def import_baseline(file: Path, root: Path) -> tuple[int, bool]:
    """The run's number in the project's store, and whether it is new there.

    Raises ConfigError, before anything is written, for a file that is damaged.
    """
    baseline = Baseline(file)
    key, run = _checked_key(baseline), baseline.run
    with Store(root, create=True) as store, store.db.transaction() as db:
        if row := db.execute("SELECT id FROM runs WHERE import_key = ?", [key]).fetchone():
            return row[0], False
        lists = stored(run.overrides), stored(run.notices)
        name = run.name and redact(run.name)
        values = run.started, run.finished, run.origin, *lists, name, run.commit, run.dirty
        (number,) = db.execute(_RUN, (*values, file.name, key)).fetchone()
        for info in baseline.variants:
            _import_variant(db, number, info, baseline.entries(info))
    return number, True


def _checked_key(baseline: Baseline) -> str:
    """A hash of the file's content, however it is spaced or encoded, once it is found whole."""

    def refuse(fault: str | None) -> None:
        if fault:
            raise ConfigError(
                f"{baseline.path} is damaged or was edited: {fault}. Nothing was imported. "
                "Export it again where it was made."
            )

    refuse(_run_fault(baseline))
    key = digest(replace(baseline.run, id=0, source=None, imported=None))
    for info in baseline.variants:
        key, positions = digest((key, replace(info, id=0))), set[int]()
        if not 0 < info.rule.need <= info.rule.total or not 0 <= info.min_pass_rate <= 1:
            refuse(f"{shown(info.name)} has an impossible rule")
        for entry in baseline.entries(info):
            fault = "comes twice" if entry.case.position in positions else _entry_fault(info, entry)
            refuse(fault and f"case {entry.case.label} of {shown(info.name)} {fault}")
            positions.add(entry.case.position)
            key = digest((key, entry))
        if not positions or len(positions) != info.n_cases:
            refuse(f"{shown(info.name)} has {plural(len(positions), 'case')} of {info.n_cases:,}")
    return key


def _run_fault(baseline: Baseline) -> str | None:
    labels = {info.label for info in baseline.variants}
    try:
        datetime.fromisoformat(baseline.run.started).astimezone()
    except (ValueError, OverflowError):
        return f"its run started at {shown(baseline.run.started)}, which is no time"
    if baseline.run.state != "finished":
        return "its run did not finish"
    if not labels:
        return "it has no variant"
    return "two variants have one label" if len(labels) < len(baseline.variants) else None


def _entry_fault(info: VariantInfo, entry: Entry) -> str | None:
    numbers = [attempt.number for attempt in entry.tries]
    if not entry.case.key or not 0 < entry.case.position < _LARGEST:
        return "has no key or position"
    most = min(info.rule.total, _LARGEST)
    if len(set(numbers)) < len(numbers) or not all(0 < number <= most for number in numbers):
        return "has tries that are numbered wrongly"
    for attempt in entry.tries:
        if not all(figure is None or 0 <= figure < _LARGEST for figure in _figures(attempt)):
            return "has an impossible cost, latency or count of tokens"
        if attempt.status in ("pass", "fail") and attempt.status != status_of(attempt.scores):
            return "has a try whose status does not follow from its scores"
    if info.python_rule:
        is_scored = any(attempt.status in ("pass", "fail") for attempt in entry.tries)
        follows = is_scored or entry.verdict == "inconclusive"
    else:
        follows = entry.verdict == info.verdict_so_far(entry.tries)
    return None if follows else "has a verdict that does not follow from its tries"


def _figures(attempt: Try) -> Iterator[float | None]:
    if reply := attempt.reply:
        yield from (reply.cost, reply.latency, *(astuple(reply.usage) if reply.usage else ()))
    yield from (score.cost for score in attempt.scores)


def _import_variant(
    db: sqlite3.Connection, run: int, info: VariantInfo, entries: Iterator[Entry]
) -> None:
    case_set = db.execute("INSERT INTO case_sets (run) VALUES (?)", [run]).lastrowid
    variant = insert_variant(db, run, case_set, info)
    packer = Packer(info.template, info.settings.get("vars", {}))
    for entry in entries:
        case, place = entry.case, (variant, entry.case.position)
        row = case_set, case.position, case.key, packer.pack_json(stored(case))
        db.execute("INSERT INTO cases VALUES (?, ?, ?, ?)", row)
        messages = packer.pack_json(stored(entry.messages), case.input)
        db.execute(_ENTRY, (*place, entry.verdict, messages))
        for attempt in entry.tries:
            db.execute(WRITE_TRY, (*place, *try_row(attempt, packer)))
            db.executemany(_CALL, [(run, *place, attempt.number, *c) for c in _calls(attempt)])
        save_texts(db, run, packer.take_new())


def _calls(attempt: Try) -> Iterator[tuple[str, float | None]]:
    """The purpose and the cost of what was paid for a try, as far as the try itself tells."""
    if attempt.reply and not attempt.cached and attempt.reply.cost != 0:
        yield "subject", attempt.reply.cost
    for score in attempt.scores:
        if score.cost or (score.cost is None and score.usage):
            yield "judge", score.cost
