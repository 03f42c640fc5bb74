"""Bringing a store up to date disturbs no run, and leaves no dead space."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def pragma(project):
    """Reads a pragma of the project's store, which starts in format 1."""
    path = project.root / ".llmeval" / "results.db"
    path.parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "formats" / "1" / "results.db", path)

    def read(name):
        with closing(sqlite3.connect(path)) as db:
            return db.execute(f"PRAGMA {name}").fetchone()[0]

    return read


def test_it_waits_for_the_run_of_an_older_release(project, pragma):
    with closing(sqlite3.connect(project.root / ".llmeval" / "run-1.lock")) as lock:
        lock.execute("PRAGMA journal_mode = OFF")  # as that release takes it
        lock.execute("BEGIN EXCLUSIVE")
        ran = project("runs")
    assert (ran.code, "older llmeval" in ran.text, pragma("user_version")) == (2, True, 1)
    assert (project("runs").code, pragma("user_version")) == (0, 2)


def test_the_space_of_the_old_tables_is_given_back(project, pragma):
    assert (project("runs").code, pragma("freelist_count")) == (0, 0)
