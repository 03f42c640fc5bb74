"""From store format 1 to 2: tries hold steps, each paid call is in one ledger, texts are shared.

It works on plain JSON, so that it does the same whatever becomes of llmeval's types.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from llmeval.core.jsontext import dumps
from llmeval.store.texts import Packer, save_texts

Json = dict[str, Any]

_REPLACED = "entries", "tries", "calls"
_TABLES = [
    """CREATE TABLE entries (
        variant INTEGER NOT NULL REFERENCES variants ON DELETE CASCADE,
        position INTEGER NOT NULL,
        verdict TEXT,
        request TEXT NOT NULL,
        grading TEXT NOT NULL,
        messages TEXT NOT NULL,
        UNIQUE (variant, position)
    )""",
    """CREATE TABLE tries (
        id INTEGER PRIMARY KEY,
        variant INTEGER NOT NULL REFERENCES variants ON DELETE CASCADE,
        position INTEGER NOT NULL,
        number INTEGER NOT NULL,
        status TEXT,
        input_tokens INTEGER,
        output_tokens INTEGER,
        cache_read_tokens INTEGER,
        cache_write_tokens INTEGER,
        cost REAL,
        latency REAL,
        body TEXT NOT NULL,
        UNIQUE (variant, position, number)
    )""",
    """CREATE TABLE calls (
        id INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        purpose TEXT NOT NULL,
        variant INTEGER,
        position INTEGER,
        number INTEGER,
        samples INTEGER NOT NULL DEFAULT 1,
        answered INTEGER NOT NULL,
        cost REAL,
        worst_case REAL,
        saved REAL,
        request TEXT,
        body TEXT
    )""",
    """CREATE TABLE batch_jobs (
        name TEXT PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        model TEXT NOT NULL,
        size INTEGER NOT NULL,
        state TEXT NOT NULL,
        sent REAL NOT NULL,
        remote TEXT NOT NULL
    )""",
    """CREATE TABLE batch_requests (
        job TEXT NOT NULL REFERENCES batch_jobs ON DELETE CASCADE,
        number INTEGER NOT NULL,
        key TEXT NOT NULL,
        call INTEGER NOT NULL,
        token_limit INTEGER,
        replies TEXT,
        error TEXT,
        UNIQUE (job, number)
    )""",
    "CREATE TABLE texts (key TEXT PRIMARY KEY, text TEXT NOT NULL)",
    """CREATE TABLE text_uses (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        key TEXT NOT NULL,
        PRIMARY KEY (run, key)
    ) WITHOUT ROWID""",
    """CREATE TABLE files (
        variant INTEGER NOT NULL REFERENCES variants ON DELETE CASCADE,
        reader TEXT NOT NULL,
        path TEXT NOT NULL,
        hash TEXT NOT NULL,
        PRIMARY KEY (variant, reader, path)
    ) WITHOUT ROWID""",
]
_RUN_COLUMNS = "name TEXT", "git_commit TEXT", "dirty INTEGER", "imported TEXT", "import_key TEXT"
_INDEXES = [
    "CREATE INDEX calls_by_request ON calls (request) WHERE request IS NOT NULL",
    "CREATE INDEX calls_by_run ON calls (run)",
    "CREATE INDEX batch_requests_by_key ON batch_requests (key)",
]
_CALLS = """
    INSERT INTO calls (run, purpose, answered, cost, worst_case, request, body)
    SELECT run, iif(purpose = 'assumed', 'subject', purpose), purpose != 'assumed',
        iif(purpose = 'assumed', NULL, paid), iif(purpose = 'assumed', paid, NULL),
        iif(usable, request, NULL), iif(purpose = 'assumed', NULL, body)
    FROM old_calls ORDER BY rowid"""
_CALLS_OF_TRIES = """
    INSERT INTO calls (run, purpose, variant, position, number, answered, cost)
    SELECT v.run, 'subject', t.variant, t.position, t.number, 1, t.paid
    FROM old_tries t JOIN variants v ON v.id = t.variant WHERE t.paid IS NULL OR t.paid != 0"""
_CASES = """
    SELECT c.position, c.body, e.verdict, e.messages FROM cases c
    LEFT JOIN old_entries e ON e.variant = ? AND e.position = c.position
    WHERE c.case_set = ? ORDER BY c.position"""
_TRIES = """
    SELECT id, number, status, request, grading, body FROM old_tries
    WHERE variant = ? AND position = ?"""
_TOKENS = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
_DAMAGE = ValueError, TypeError, LookupError, AttributeError


def add_steps_ledger_and_texts(db: sqlite3.Connection) -> None:
    """Rebuild the tables of entries, tries and calls. A damaged row is carried over as it is."""
    for column in _RUN_COLUMNS:
        db.execute(f"ALTER TABLE runs ADD COLUMN {column}")
    for table in _REPLACED:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    for statement in (*_TABLES, _CALLS, _CALLS_OF_TRIES):
        db.execute(statement)
    for variant in db.execute("SELECT id, run, case_set, body FROM variants").fetchall():
        _copy_variant(db, *variant)
    for case_set, run in db.execute("SELECT id, run FROM case_sets").fetchall():
        _pack_cases(db, case_set, run)
    for table in _REPLACED:
        db.execute(f"DROP TABLE old_{table}")
    for statement in (*_INDEXES, "DELETE FROM summaries"):
        db.execute(statement)


def _copy_variant(db: sqlite3.Connection, variant: int, run: int, case_set: int, body: str) -> None:
    info = _parsed(body)
    packer = Packer(info.get("template", ()), info.get("settings", {}).get("vars", {}))
    for position, case_body, verdict, messages in db.execute(_CASES, (variant, case_set)):
        case, hashes = _parsed(case_body), ["", ""]
        for row, number, status, *hashes, body in db.execute(_TRIES, (variant, position)):  # noqa: B007
            values = row, variant, position, number, status, *_try_columns(body, case, packer)
            db.execute("INSERT INTO tries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        if messages is not None or any(hashes):
            packed = _packed(packer, messages or "[]", case.get("input", {}))
            values = variant, position, verdict, *hashes, packed
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", values)
        save_texts(db, run, packer.take_new())


def _pack_cases(db: sqlite3.Connection, case_set: int, run: int) -> None:
    packer = Packer()
    rows = db.execute("SELECT rowid FROM cases WHERE case_set = ?", [case_set]).fetchall()
    for (row,) in rows:
        (body,) = db.execute("SELECT body FROM cases WHERE rowid = ?", [row]).fetchone()
        if (packed := _packed(packer, body, {})) != body:
            db.execute("UPDATE cases SET body = ? WHERE rowid = ?", (packed, row))
            save_texts(db, run, packer.take_new())


def _parsed(body: str) -> Json:
    try:
        return dict(json.loads(body))
    except _DAMAGE:
        return {}


def _packed(packer: Packer, body: str, variables: Json) -> str:
    try:
        return packer.pack_json(body, variables)
    except _DAMAGE:
        return body


def _try_columns(body: str, case: Json, packer: Packer) -> Sequence[Any]:
    """A try's four counts of tokens, its cost, its latency and its body."""
    try:
        attempt = with_steps(json.loads(body), case)
        reply = attempt.get("reply", {})
        usage = reply.pop("usage", None)
        tokens = [usage.get(name, 0) if usage else None for name in _TOKENS]
        figures = *tokens, reply.pop("cost", None), reply.pop("latency", None)
        rest = {name: value for name, value in attempt.items() if name not in ("number", "status")}
        return *figures, dumps(packer.pack_try(rest))
    except _DAMAGE:
        return *[None] * 6, body


def with_steps(attempt: Json, case: Json) -> Json:
    """A try of format 1 as format 2 has it. Format 1 kept a conversation's `earlier` replies."""
    if "reply" not in attempt:
        return attempt
    reply = dict(attempt["reply"])
    earlier = reply.pop("earlier", [])
    # Only a provider gives a finish reason. An application could report nothing but tool calls.
    if not any("finish_reason" in said or "tool_calls" in said for said in (*earlier, reply)):
        reply["unreported"] = True
    if earlier:
        reply["steps"] = list(_conversation(earlier, reply, case["turns"][-len(earlier) :]))
    return attempt | {"reply": reply}


def _conversation(earlier: list[Json], last: Json, turns: list[Json]) -> Iterator[Json]:
    for said, turn in zip(earlier, turns, strict=True):
        yield from _reply_steps(said)
        yield {"kind": "user", "text": turn["user"], "new_turn": True}
    own = dict(last)  # whose usage and cost include those of the earlier replies
    if "cost" in own:
        own["cost"] -= sum(said["cost"] for said in earlier)
    if "usage" in own:
        own["usage"] = {
            name: count - sum(said["usage"].get(name, 0) for said in earlier)
            for name, count in own["usage"].items()
        }
    yield from _reply_steps(own)


def _reply_steps(reply: Json) -> Iterator[Json]:
    kept = "text", "usage", "cost", "latency", "finish_reason", "reasoning"
    yield {"kind": "model"} | {name: reply[name] for name in kept if name in reply}
    for call in reply.get("tool_calls", ()):
        yield {"kind": "tool"} | call
