"""No paid reply is lost: the cache, resuming, rescoring, and a store under strain."""

import contextlib
import json
import resource
import signal
import sqlite3

import pytest

from llmeval.store.migrations import MIGRATIONS
from tests.helpers.project import KEY, counting, many, until
from tests.helpers.standin import error


def database(project):
    return contextlib.closing(sqlite3.connect(project.root / ".llmeval/results.db"))


def test_the_cache_keeps_tries_distinct(project, server):
    counting(server)
    project.settings(cache=True)
    project.prompt(metrics=[{"contains": "sample"}])
    for tries, samples in (5, 5), (5, 5), (7, 7), (2, 7):
        project("run", f"n_tries={tries}")
        assert [row["output"] for row in project.rows()] == [f"sample {n}" for n in range(tries)]
        assert server.stats["samples"] == samples
    assert project.variants()[0]["cost"] == 0


@pytest.mark.parametrize(
    "change",
    [
        "cache=false",
        "model=openai/b",
        "temperature=0",
        "extra.user=x",
        "vars.y=2",
        "api_base=URL/v2",
    ],
)
def test_the_cache_misses_when_the_reply_could_differ(project, server, change):
    project.settings(cache=True, vars={"y": 1})
    project.prompt("<<y>> SAY <<x>>")
    project("run")
    project("run", "rule=all", "timeout=9")
    assert len(server.requests) == 1
    project("run", change.replace("URL", server.url))
    assert len(server.requests) == 2


def test_a_repeated_case_gets_samples_of_its_own(project, server):
    counting(server)
    project.settings(cache=True)
    project.prompt(metrics=[{"contains": "sample"}], cases=[{"input": {"x": 1}}] * 2)
    project("run")
    project("run")
    assert sorted(row["output"] for row in project.rows()) == ["sample 0", "sample 1"]


def test_resume_reuses_only_unchanged_cases(project, server):
    def cases(*words):
        project.write("d.jsonl", [{"x": word, "expected": word} for word in words])

    project.prompt(cases=[], dataset="d.jsonl")
    cases("a", "b", "c", "d")
    server.script = lambda asked: error(400) if asked.prompt == "SAY d" else None
    assert project("run", "temperature=0,1", "n_tries=2").code == 3
    cases("new", "a", "B", "c", "d")
    server.script = lambda asked: None
    server.requests.clear()
    assert project("run", "--resume").code == 0
    assert sorted(asked.prompt[4:] for asked in server.requests) == [
        "B",
        "B",
        "d",
        "d",
        "new",
        "new",
    ]
    assert [row["output"] for row in project.rows()][:10:2] == ["new", "a", "B", "c", "d"]
    assert len(project("report", "--format", "json").json["runs"]) == 2
    cases("b")
    server.requests.clear()
    assert (project("run", "--resume").code, len(server.requests)) == (0, 0)


def test_resume_repeats_only_the_metrics_that_broke_or_changed(project, server):
    counted = {"code": "open('log', 'a').write('.'); result = True"}
    project.prompt(metrics=[counted, {"code": "result = open('flag').read() == ''"}])
    assert project("run").code == 3
    project.write("flag", "")
    assert project("run", "--resume").code == 0
    assert (project.root / "log").read_text() == "."
    project.prompt(metrics=[counted, {"code": "result = False"}])
    assert (project("run", "--resume").code, len(server.requests)) == (1, 1)


def test_after_a_kill_only_requests_in_flight_are_sent_again(project, server):
    server.latency = 0.01
    many(project, 600)
    server.holds = lambda: server.stats["samples"] >= 100
    process = project.spawn("run", "concurrency=8", "temperature=0.5")
    until(server.holds)
    assert "still running" in project("run", "--resume").err
    server.holds = lambda: server.stats["samples"] >= 500  # so that it cannot finish
    until(lambda: server.stats["samples"] > 150)
    process.kill()
    process.communicate()
    server.holds = lambda: False
    partial = project("report")
    assert (partial.code, "partial" in partial.text.lower()) == (3, True)
    assert project("run", "--resume").code == 0
    assert 600 <= len(server.requests) <= 608
    assert {asked.body["temperature"] for asked in server.requests} == {0.5}


def test_a_reply_is_stored_before_it_is_scored(project, server):
    project.write("metrics.py", "import os\ndef dies(sample): os._exit(9)")
    project.prompt(metrics=[{"python": "metrics.py:dies"}])
    assert project.process("run").code == 9
    project.write("metrics.py", "def dies(sample): return True")
    assert (project("run", "--resume").code, len(server.requests)) == (0, 1)


def test_an_interrupt_stops_at_once_and_says_how_to_resume(project, server):
    project.write("metrics.py", "import time\ndef hangs(sample): time.sleep(600)")
    many(project, 5, metrics=[{"python": "metrics.py:hangs"}])
    process = project.spawn("run")
    until(lambda: server.stats["samples"] == 5 and len(project.rows()) == 5)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=30)
    assert process.returncode == 130
    assert err.endswith("Go on with: llmeval run --resume\n")
    assert project("report").code == 3


def test_several_runs_at_once(project, server):
    many(project, 300)
    processes = [project.spawn("run", f"seed={seed}") for seed in range(4)]
    for process in processes:
        _, *later = process.communicate()[1].splitlines()
        assert (process.returncode, [line for line in later if " tries: " not in line]) == (0, [])
    assert [len(project.rows(run)) for run in range(1, 5)] == [300] * 4


def test_a_full_disk_leaves_the_store_whole(project, server):
    server.script = lambda asked: asked.prompt * 1000
    many(project, 500, metrics=[{"contains": "SAY"}])
    ran = project.process(
        "run",
        "concurrency=4",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000)),
    )
    assert (ran.code, "Traceback" in ran.err) == (2, False)
    assert "disk may be full" in ran.err
    assert "llmeval run --resume" in ran.err
    with database(project) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert project("run", "--resume").code == 0
    assert 500 <= len(server.requests) <= 512


@pytest.mark.parametrize("command", ["run", "report", "export", "rescore"])
def test_a_newer_store_is_refused_untouched(project, server, command):
    project.prompt()
    project.process("run")
    with database(project) as db:
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
    before = (project.root / ".llmeval/results.db").read_bytes()
    ran = project(command)
    assert (ran.code, "newer llmeval" in ran.err, len(server.requests)) == (2, True, 1)
    assert (project.root / ".llmeval/results.db").read_bytes() == before


def test_a_file_that_is_no_store_is_left_alone(project):
    project.prompt()
    path = project.write(".llmeval/results.db", "notes " * 100)
    assert "not a database" in project("run").err
    assert path.read_text() == "notes " * 100


def test_rescore_grades_stored_replies_by_todays_tests(project, server, monkeypatch):
    cases = [{"input": {"x": x}, "expected": "a"} for x in "ab"]
    project.prompt(cases=cases)
    assert project("run", "temperature=0,1", "n_tries=3").code == 1
    monkeypatch.delenv("OPENAI_API_KEY")
    project.settings(model="openai/other")
    cases[1]["expected"] = "B"
    project.prompt("Edited <<x>>", [{"exact_match": {"ignore_case": True}}], cases[::-1])
    assert (project("rescore").code, len(server.requests)) == (0, 4)
    rows = project.rows()
    assert (rows[0]["run"], rows[0]["model"], len(rows)) == ("2", "openai/gpt-4o-mini", 12)
    assert (rows[0]["output"], rows[0]["messages"][0]["content"]) == ("b", "SAY b")
    assert [v["params"] for v in project.variants()] == [{"temperature": 0}, {"temperature": 1}]
    project.prompt(cases=[cases[0], {"input": {"x": "new"}, "expected": "new"}])
    assert project("rescore", "1").code == 3


def test_rescore_takes_another_rule(project, server):
    replies = iter(["hi", "hi", "no"])
    server.script = lambda asked: next(replies)
    project.prompt()
    assert project("run", "n_tries=3").code == 0
    assert project("rescore", "rule=all").code == 1


def test_a_key_from_the_command_line_is_not_needed_to_resume(project, server):
    project.prompt()
    project("run", "api_key=sk-other-123456789")
    assert (project("run", "--resume").code, len(server.requests)) == (0, 1)


def test_no_other_key_goes_to_an_endpoint_whose_own_was_not_stored(project, server):
    project.prompt()
    project("run", "api_key=sk-other-123456789", f"api_base={server.url}")
    assert 'Give "api_key=..." again' in project("run", "--resume", "n_tries=2").err


def test_a_reply_that_leaked_a_key_never_turns_green(project, server):
    server.script = lambda asked: f"It is {KEY}"
    project.prompt(metrics=[{"not": {"regex": "sk-"}}])
    assert [project(*c).code for c in (["run"], ["rescore"], ["run", "cache=true"])] == [1, 3, 1]
    server.script = lambda asked: "It is [secret]"
    assert [project(*c).code for c in (["run", "--resume"], ["run"], ["rescore"])] == [1, 0, 0]


def test_test_data_that_looks_like_a_secret_is_left_alone(project):
    reply = '{"password": "hunter2abc", "url": "https://shop.example/?code=STAFF2024"}'
    project.prompt(
        metrics=[{"json": {"value": json.loads(reply)}}], cases=[{"input": {"x": reply}}]
    )
    assert (project("run").code, project("rescore").code) == (0, 0)


@pytest.mark.parametrize("change", ["prompts.prompt=Now SAY <<x>>", "model=openai/b", "seed=1"])
def test_resume_does_not_put_another_experiment_in_a_runs_place(project, server, change):
    project.prompt()
    project("run")
    ran = project("run", "--resume", change)
    assert (ran.code, "Start a new run" in ran.err, len(server.requests)) == (2, True, 1)


def test_resume_scores_again_when_a_module_that_inline_code_imports_has_changed(project):
    project.write("policy.py", "GOOD = True")
    project.prompt(metrics=[{"code": "from policy import GOOD\nresult = GOOD"}])
    assert project.process("run").code == 0
    project.write("policy.py", "GOOD = False")
    assert project.process("run", "--resume").code == 1


def test_rescore_gives_no_row_anothers_recorded_reply(project):
    rows = [{"q": "same", "output": output, "expected": "good"} for output in ("good", "bad")]
    project.prompt(None, cases=[], dataset="d.jsonl", model="recorded")
    project.write("d.jsonl", rows)
    project("run")
    project.write("d.jsonl", rows[1:])
    assert project("rescore").code == 3
