"""The tables of store format 1. Released, so never edited: later formats are made from it."""

import sqlite3

_TABLES = [
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        started TEXT NOT NULL,
        finished TEXT,
        state TEXT NOT NULL,
        origin TEXT NOT NULL,
        source INTEGER,
        overrides TEXT NOT NULL,
        notices TEXT NOT NULL DEFAULT '[]'
    )""",
    """CREATE TABLE case_sets (
        id INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE
    )""",
    """CREATE TABLE cases (
        case_set INTEGER NOT NULL REFERENCES case_sets ON DELETE CASCADE,
        position INTEGER NOT NULL,
        key TEXT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (case_set, position)
    )""",
    """CREATE TABLE variants (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        current INTEGER NOT NULL DEFAULT 1,
        case_set INTEGER NOT NULL,
        label TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX variants_by_run ON variants (run)",
    """CREATE TABLE entries (
        variant INTEGER NOT NULL REFERENCES variants ON DELETE CASCADE,
        position INTEGER NOT NULL,
        verdict TEXT,
        messages TEXT NOT NULL,
        UNIQUE (variant, position)
    )""",
    """CREATE TABLE tries (
        id INTEGER PRIMARY KEY,
        variant INTEGER NOT NULL REFERENCES variants ON DELETE CASCADE,
        position INTEGER NOT NULL,
        number INTEGER NOT NULL,
        status TEXT,
        paid REAL,
        request TEXT NOT NULL,
        grading TEXT NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (variant, position, number)
    )""",
    """CREATE TABLE calls (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        purpose TEXT NOT NULL,
        usable INTEGER NOT NULL,
        paid REAL,
        request TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX calls_by_request ON calls (request)",
    "CREATE INDEX calls_by_run ON calls (run)",
    """CREATE TABLE summaries (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        kind TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, kind)
    )""",
    # Nothing below refers to a run, so that it outlives one. docs/review.md describes it.
    """CREATE TABLE reviews (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL,
        reviewer TEXT NOT NULL,
        case_key TEXT NOT NULL,
        current INTEGER NOT NULL,
        body TEXT NOT NULL
    )""",
    "CREATE INDEX reviews_by_key ON reviews (key)",
    """CREATE TABLE drafts (
        id INTEGER PRIMARY KEY,
        reviewer TEXT NOT NULL,
        scale TEXT NOT NULL,
        judge TEXT NOT NULL,
        body TEXT NOT NULL
    )""",
    """CREATE TABLE samples (
        population TEXT PRIMARY KEY,
        seed INTEGER NOT NULL,
        size INTEGER NOT NULL
    )""",
]


def create_tables(db: sqlite3.Connection) -> None:
    """Turn an empty database into a store of format 1."""
    for statement in _TABLES:
        db.execute(statement)
