"""What a release stored opens whole in every later one. No file of a format is ever edited."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats import stored

FORMATS = sorted(path.parent for path in Path(__file__).parent.glob("*/results.db"))
QUERY = """
  SELECT v.label, t.status, json_extract(t.body, '$.reply.text')
  FROM tries t JOIN variants v ON v.id = t.variant
  WHERE v.run = 1 AND v.current ORDER BY v.id, t.position, t.number"""


@pytest.fixture(params=FORMATS, ids=lambda folder: f"format {folder.name}")
def released(request, project, server):
    """The folder of one format, whose project and store are now the working directory's."""
    shutil.copytree(request.param / "project", project.root, dirs_exist_ok=True)
    (project.root / ".llmeval").mkdir()
    shutil.copy(request.param / "results.db", project.root / ".llmeval")
    for name in "baseline.json", "sheet.csv":
        shutil.copy(request.param / name, project.root)
    os.environ.update(stored.environment(server))
    server.script = stored.script
    return request.param


def differences(old, new, path="$"):
    """Where `new` lacks or changes something of `old`. It may have further keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield f"{path}: {old!r} became {new!r}"


def parsed(name, text):
    lines = name.endswith(".jsonl")
    return [json.loads(line) for line in text.splitlines()] if lines else json.loads(text)


def subjects_prompts(server):
    return [asked.prompt for asked in server.requests if not asked.schema]


@pytest.mark.parametrize("name", stored.OUTPUTS)
def test_it_reads_back_as_its_release_printed_it(project, released, server, name):
    old = parsed(name, (released / "printed" / name).read_text("utf-8"))
    assert old
    assert list(differences(old, parsed(name, project(*stored.OUTPUTS[name]).out))) == []
    assert not server.requests


def test_the_interrupted_run_resumes_with_only_what_it_lacks(project, released, server):
    assert project("run", "--resume").code == 1  # one city is wrong
    assert [asked.prompt for asked in server.requests] == ["SAY Goodbye."] * 2
    run = project("report", "--format", "json").json["runs"][-1]
    assert (run["id"], run["state"]) == (str(stored.RUNS["interrupted"]), "finished")
    assert [row["status"] for row in project.rows()].count("pass") == 8


def test_the_cache_still_hits(project, released, server):
    assert project("run", "cache=true").code == 1
    assert subjects_prompts(server) == ["4 + 5"] * 2  # an application is never cached


def test_its_replies_can_be_graded_again(project, released, server):
    project("rescore", "1")
    assert subjects_prompts(server) == []
    old = parsed(".jsonl", (released / "printed" / "export-1.jsonl").read_text("utf-8"))
    assert [row["status"] for row in project.rows()] == [row["status"] for row in old]


def test_its_reviews_follow_their_replies_into_a_new_run(project, released):
    project("run")
    old = parsed(".jsonl", (released / "printed" / "pending.jsonl").read_text("utf-8"))
    new = parsed(".jsonl", project("review", "export", "--pending", "--format", "jsonl").out)
    assert {row["reply_id"] for row in new} == {row["reply_id"] for row in old}
    assert "Imported 0 reviews" in project("review", "import", "sheet.csv").text


def test_its_baseline_pairs_with_a_new_run(project, released):
    project("run")
    pairs = project("compare", "baseline.json", "--format", "json").json["comparisons"]
    assert [pair["shared_cases"] for pair in pairs] == [2, 4, 1, 2, 1, 1]


def test_settings_added_since_are_not_shown_as_changes(project, released):
    project("run")
    assert "(not set)" not in project("compare", "baseline.json").text


def test_the_documented_query_gives_the_same_rows(project, released):
    def rows():
        with closing(sqlite3.connect(project.root / ".llmeval" / "results.db")) as db:
            return db.execute(QUERY).fetchall()

    before = rows()
    project("report")
    assert rows() == before
    assert ("judged", "pass", "東京") in before


KILLED_IN_MIGRATION = """
import os, sys
from llmeval.cli import main
from llmeval.store import migrations

migrations.MIGRATIONS.append(lambda db: os._exit(9))  # after the others, before the commit
sys.argv[1:] = ["report"]
main()
"""


def exported(project, released):
    old = parsed(".jsonl", (released / "printed" / "export-1.jsonl").read_text("utf-8"))
    return list(differences(old, project.rows(1)))


def test_a_migration_that_is_killed_loses_nothing(project, released):
    assert subprocess.run([sys.executable, "-c", KILLED_IN_MIGRATION]).returncode == 9
    assert exported(project, released) == []


@pytest.mark.parametrize("room", [0, 40_000, 100_000])
def test_a_full_disk_lets_it_be_read_and_loses_nothing(project, released, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    ran = project.process("export", "1", preexec_fn=limit)
    assert (ran.code, len(ran.out.splitlines())) == (0, 24), ran.err
    assert exported(project, released) == []
