"""A finished run's verdict is history, and going on from a run pays only for what it lacks."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import llmeval
from tests.helpers.project import many
from tests.helpers.standin import error


def runs(project):
    return project("report", "--all", "--format", "json").json["runs"]


def verdicts(project):
    return [run["verdict"] for run in runs(project)]


def rows(*words):
    return [{"x": word, "expected": "good"} for word in words]


@pytest.fixture
def failed(project):
    project.write("d.jsonl", rows("good", "bad"))
    project.prompt(cases=[], dataset="d.jsonl")
    assert project("run").code == 1
    return project.rows()


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.write("d.jsonl", rows("good")),
        lambda project: project.settings(min_pass_rate=0.1),
        lambda project: project.prompt(metrics=[{"regex": "."}], cases=[], dataset="d.jsonl"),
        lambda project: project.write("d.jsonl", [*rows("good"), {"x": "bad", "expected": "bad"}]),
    ],
    ids=["row deleted", "threshold", "check", "expectation"],
)
def test_resuming_a_finished_run_after_an_edit_makes_a_new_one(project, server, failed, change):
    change(project)
    ran = project("run", "--resume")
    assert (ran.code, "continues run 1" in ran.text, len(server.requests)) == (0, True, 2)
    assert (verdicts(project), project.rows(1)) == (["fail", "pass"], failed)
    assert project("report", "--all").code == 1


def test_the_cases_that_it_leaves_out_are_counted(project, failed):
    project.write("d.jsonl", rows("good"))
    assert "Edited or removed since then: 1 case" in project("run", "--resume").text


def test_a_complete_run_has_nothing_to_resume(project, server, failed):
    ran = project("run", "--resume")
    assert (ran.code, "nothing to resume" in ran.err, verdicts(project)) == (1, True, ["fail"])


def test_a_stopped_run_that_had_failed_keeps_its_verdict_too(project, server):
    project.write("d.jsonl", rows("bad", "good"))
    project.prompt(cases=[], dataset="d.jsonl", concurrency=1)
    server.script = lambda asked: error(401) if asked.prompt == "SAY good" else None
    assert project("run").code == 1
    server.script = lambda asked: None
    project.write("d.jsonl", rows("good"))
    assert (project("run", "--resume").code, verdicts(project)) == (0, ["fail", "pass"])


def test_repeating_errors_leaves_the_old_run_as_it_was(project, server):
    many(project, 4)
    server.script = lambda asked: error(400) if asked.prompt == "SAY w2" else None
    project("run")
    server.script = lambda asked: None
    assert (project("run", "--resume").code, len(server.requests)) == (0, 5)
    assert (verdicts(project), project("report", "--all").code) == (["inconclusive", "pass"], 0)


def test_a_budget_covers_every_run_that_continues_another(project, server):
    project.settings(
        model="openai/a", prices={"openai/a": {"input": 0, "output": 1e6}}, max_tokens=1
    )
    many(project, 3)
    assert project("run", "budget=4").code == 0
    many(project, 9)
    assert (project("run", "--resume").code, len(server.requests)) == (3, 4)
    assert (project("run", "--resume", "1").code, len(server.requests)) == (3, 4)


def test_an_earlier_run_can_be_resumed_by_its_number(project, server):
    many(project, 10)
    server.script = lambda asked: error(401) if server.stats["samples"] >= 4 else None
    project("run", "concurrency=1", "temperature=0.5")
    server.script = lambda asked: None
    project("run", "cases=1")
    project("rescore")
    assert "llmeval run --resume 1" in project("report", "1").text
    assert "--resume 3" in project("run", "--resume").err
    assert (project("run", "--resume", "1").code, server.stats["samples"]) == (0, 11)
    assert [run["state"] for run in runs(project)] == ["finished"] * 3
    assert llmeval.run(resume=1).passed


READS = {
    "in each call": "def answer(call): return open('prompt.txt').read()",
    "on import": "TEXT = open('prompt.txt').read()\ndef answer(call): return TEXT",
}


@pytest.mark.parametrize("source", READS.values(), ids=READS)
def test_replies_from_before_and_after_an_edit_to_a_data_file_are_not_mixed(project, source):
    project.write("app.py", source)
    project.write("prompt.txt", "hi")
    project.prompt(model="python/app.py:answer")
    project("run")
    assert project("run", "--resume", "n_tries=2").code == 0
    project.write("prompt.txt", "edited")
    ran = project("run", "--resume", "n_tries=3")
    assert (ran.code, "prompt.txt" in ran.err) == (2, True)
    project("run")
    assert "The prompt and the settings are the same" not in project("compare").text


def test_scores_are_not_kept_once_a_file_that_their_metric_read_is_edited(project, server):
    project.write("metrics.py", "def allowed(s): return s.response in open('words.txt').read()")
    project.write("words.txt", "hi")
    project.prompt(metrics=[{"python": "metrics.py:allowed"}])
    project("run")
    project("export", "--format", "baseline", "-o", "baseline.json")
    project.write("words.txt", "hello")
    assert (project("run", "--resume").code, len(server.requests)) == (1, 1)
    project.write("words.txt", "hi there")
    project("run")
    gate = project("compare", "baseline.json", "--fail-on-regression")
    assert (gate.code, "allowed" in gate.text) == (3, True)


def test_a_rescore_pays_for_no_verdict_twice(project, server):
    project.settings(judge_model="openai/gpt-4o")
    many(project, 5, metrics=[{"judge": "Good?"}])
    project("run")
    assert [project("rescore", "rule=all").code for _ in range(2)] == [0, 0]
    assert len(server.requests) == 10
    many(project, 5, metrics=[{"judge": "Kind?"}])
    assert (project("rescore").code, len(server.requests)) == (0, 15)


def test_a_baseline_can_be_graded_by_todays_checks_without_its_store(project, server):
    many(project, 8)
    project.prompt(name="old")
    project("run")
    project("export", "--format", "baseline", "-o", "baseline.json")
    shutil.rmtree(project.root / ".llmeval")
    (project.root / "prompts/old.yaml").unlink()
    many(project, 9, metrics=["contains"])
    project("run")
    assert project("compare", "baseline.json", "--fail-on-regression").code == 3
    asked = len(server.requests)
    ran = project("rescore", "baseline.json")
    assert (ran.code, '"old" is left out' in ran.text, len(server.requests)) == (0, True, asked)
    project("export", "--format", "baseline", "-o", "baseline.json")
    project("run")
    assert project("compare", "baseline.json", "--fail-on-regression").code == 0


def damage(project, sql):
    with closing(sqlite3.connect(project.root / ".llmeval/results.db")) as db, db:
        db.execute("DELETE FROM summaries")
        db.execute(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE tries SET body = substr(body, 9)",
        "UPDATE tries SET body = '[]'",
        "UPDATE tries SET status = 'passed'",
        "UPDATE cases SET body = x'00ff'",
        "UPDATE variants SET body = '{}'",
    ],
)
def test_a_damaged_row_gets_a_clear_message_and_can_be_deleted(project, sql):
    project.prompt()
    project("run")
    damage(project, sql)
    for command in "report", "export", "rescore":
        ran = project(command)
        assert (ran.code, '"llmeval delete 1"' in ran.err) == (2, True), ran.err
    assert project("run", "cache=true").code == 0
    assert [project("delete", "1").code, project("report").code] == [0, 0]


FULL_DISK = """
set -e
mount -t tmpfs -o size=3m tmpfs .llmeval
cp results.db .llmeval/
cat /dev/zero > .llmeval/filler 2>/dev/null || true
"$0" -m llmeval delete 1
"$0" -m llmeval export 2
"""


def test_delete_works_on_a_full_disk(project, server):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("this system does not allow a small file system of the test's own")
    server.script = lambda asked: asked.prompt * 500
    many(project, 100)
    assert [project.process("run").code for _ in range(2)] == [1, 1]
    shutil.move(project.root / ".llmeval/results.db", project.root)
    command = ["unshare", "-rm", "sh", "-c", FULL_DISK, sys.executable]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    deleted, *exported = ran.stdout.splitlines()
    assert (deleted, len(exported)) == ("Deleted 1 run (1).", 100)
    assert json.loads(exported[-1])["output"] == "SAY w99" * 500
