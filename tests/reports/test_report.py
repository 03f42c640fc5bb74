"""What a run's summary holds, and how the terminal shows it."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest

from llmeval.reports import summarize
from llmeval.store import Store
from tests.helpers.project import public_data
from tests.helpers.recorded import CHECK, case, record
from tests.helpers.standin import error


def test_the_json_of_one_case(project):
    record(project, ["++x++"], "temperature=0")
    report = project("report", "--format", "json").json
    assert (report["verdict"], report["overall"], report["runs"][0]["id"]) == ("pass", "pass", "1")
    [variant] = report["runs"][0]["variants"]
    expected = {
        "prompt": "p",
        "model": "recorded",
        "params": {"temperature": 0},
        "cases": {"pass": 1, "fail": 0, "inconclusive": 0},
        "tries": {"pass": 4, "fail": 1, "error": 0},
        "pass_rate": 0.8,
        "interval": None,
        "pass_at_k": {"1": 0.8, "2": 1, "3": 1, "4": 1, "5": 1},
        "pass_all_k": {"1": 0.8, "2": 0.6, "3": 0.4, "4": 0.2, "5": 0},
        "flaky_cases": 1,
    }
    assert {key: variant[key] for key in expected} == expected


def test_tau_airline_gives_the_published_figures(project):
    tasks = {}
    for row in sorted(public_data("tau_airline/trials.jsonl"), key=lambda row: row["trial"]):
        tasks[row["task_id"]] = tasks.get(row["task_id"], "") + "x+"[row["reward"] == 1]
    record(project, tasks.values())
    [variant] = project.variants()
    assert [round(v, 3) for v in variant["pass_all_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert [round(v, 3) for v in variant["pass_at_k"].values()] == [0.420, 0.567, 0.660, 0.720]
    assert variant["cases"] == {"pass": 14, "fail": 36, "inconclusive": 0}


def test_each_case_weighs_the_same_however_many_of_its_tries_were_scored(project):
    record(project, ["+!!!", "xxxx"])
    assert project.variants()[0]["pass_rate"] == 0.5


def test_mostly_errors_is_no_bare_hundred_percent(project):
    record(project, ["+"] * 2 + ["!"] * 8)
    for form in ("terminal", "md"):
        outcome = project("report", "--format", form)
        assert outcome.code == 3
        assert outcome.text.count("100% (2 of 10 scored)") == 1
        assert "8 tries ended in an error" in outcome.text


def test_nothing_scored_is_null_in_json(project):
    record(project, ["!", "!"])
    out = project("report", "--format", "json").out
    [variant] = json.loads(out, parse_constant=pytest.fail)["runs"][0]["variants"]
    assert (variant["pass_rate"], variant["interval"], variant["pass_at_k"]) == (None, None, {})


def test_a_repaired_prompt_does_not_look_broken(project):
    record(project, ["x"])
    record(project, ["+"])
    latest = project("report")
    assert latest.code == 0
    assert "PASS Run 2: 1 of 1 case passed." in latest.text
    assert "Overall, across 2 runs: FAIL, because of run 1, not run 2." in latest.text
    assert (project("report", "--all").code, project("report", 1).code) == (1, 1)
    assert [run["id"] for run in project("report", 1, "--format", "json").json["runs"]] == ["1"]


def test_a_failure_is_explained(project):
    cases = [
        {"name": "small", "input": {"x": 4}, "expected": "9", "outputs": [*"99", "9\n", "9", "9\n"]}
    ]
    record(project, cases, "rule=all", metrics=["exact_match"])
    text = project("report").text
    assert 'FAIL small tries ✓✓✗✓✗ 3/5 (needs 5) input x=4 expected "9"' in text
    assert 'reply ✗ 2× "9\\n" why exact_match:' in text
    assert 'reply ✓ 3× "9"' in text


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("[/end] [bold]x :smile:", "[/end] [bold]x :smile:"),
        ("<b>hi</b> a|b", "<b>hi</b> a|b"),
        ("\x1b[2Jgone\r\x9b", r"\x1b[2Jgone\r\x9b"),
        ("a\u202eb\u00a0c\u200b", r"a\u202eb\xa0c\u200b"),
        ("9\u200d", r"9\u200d"),
        ("9\\n", r"9\\n"),
        ("日本語 👩\u200d💻", "日本語 👩\u200d💻"),
    ],
)
def test_text_is_shown_literally(project, reply, shown):
    record(project, [case(1, "x", name=f"n{reply}n", outputs=[reply], tags=[f"t{reply}t"])])
    out = project("report").out
    assert f'"{shown}"' in out
    assert not set(out) & set("\x1b\r\x9b\u202e\u200b")


def test_a_console_in_cp1252(project):
    record(project, [case(1, "x+", outputs=["日本é", "yes"])])
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    outcome = project.process("report", **options)
    assert (outcome.code, outcome.err) == (1, "")
    assert "x+ 1/2" in outcome.out
    assert r"\u65e5\u672cé" in outcome.out


def test_a_large_run_stays_short_and_narrow(project):
    cases = [case(i, "x", outputs=["word " * 500]) for i in range(40)]
    record(project, cases, "vars.a_rather_long_name=range(40)", text="<<x>> <<a_rather_long_name>>")
    outcome = project("report")
    lines = outcome.out.splitlines()
    assert len(lines) < 260
    assert max(map(len, lines)) <= 80
    assert "1,590 more" in outcome.text
    assert "10 more variants" in outcome.text


@pytest.mark.parametrize("width", [30, 45, 60, 80])
def test_no_figure_is_cut_on_a_narrow_terminal(project, width):
    labels = [f"a_long_label_{i}" for i in range(10)] * 3
    record(
        project, [case(i, "", expected=e, outputs=[e if i else "?"]) for i, e in enumerate(labels)]
    )
    os.environ["COLUMNS"] = str(width)
    outcome = project("report", "--limit", 0)
    assert max(map(len, outcome.out.splitlines())) <= width
    assert all(figure in outcome.text for figure in ("29/30", "97%", "a_long_label_9: 3"))


def test_the_limit_can_show_every_case_with_failures_first(project):
    record(project, ["!"] * 25 + ["x"] * 30)
    assert project("report").text.count("FAIL case") == 10
    text = project("report", "--limit", 100).text
    assert (text.count("FAIL case"), text.count("INCONCLUSIVE case")) == (30, 25)


def test_skipped_cases_are_shown_but_do_not_count(project):
    outcome = record(project, ["+", case(2, "x", skip=True)])
    [variant] = project.variants()
    assert (outcome.code, variant["pass_rate"], variant["cases"]["fail"]) == (0, 1, 0)
    assert variant["skipped_cases"] == {"pass": 0, "fail": 1, "inconclusive": 0}
    assert "NOT GATING case 2" in outcome.text


def test_a_variant_that_does_not_gate_needs_only_a_reply(project, server):
    outcome = record(project, ["x", "+"], tests={"skip": True})
    [variant] = project.variants()
    assert (outcome.code, variant["gating"], variant["pass_rate"]) == (0, False, 0.5)
    server.script = lambda asked: error(400)
    assert project("run", "prompts=p").code == 3


@pytest.mark.parametrize(("tries", "code"), [("+++x", 0), ("++!x", 3), ("++xx", 1)])
def test_min_pass_rate(project, tries, code):
    outcome = record(project, tries, "min_pass_rate=0.75")
    assert outcome.code == code
    assert "needs 3 to pass" in outcome.text


def test_early_stopping_is_corrected_or_withheld(project):
    record(project, ["+x+++", "+++xx", "x+x+x"], "early_stop=true")
    [variant] = project.variants()
    assert variant["pass_rate"] == pytest.approx((2 / 3 + 1 + 2 / 4) / 3)
    assert list(variant["pass_all_k"]) == ["1", "2", "3"]
    assert (variant["flaky_cases"], variant["missing_tries"]) == (None, 0)
    assert variant["tries"] == {"pass": 8, "fail": 4, "error": 0}


def test_a_partial_run_is_never_a_pass(project):
    project.prompt(cases=[{"input": {"x": i}, "expected": i} for i in range(20)])
    project.settings(prices={"openai/gpt-4o-mini": {"input": 0, "output": 1000}}, max_tokens=100)
    project("run", "prompts=p", "budget=0.11", "min_pass_rate=0.05")
    [variant] = project.variants()
    assert variant["verdict"] == "pass"
    assert variant["missing_tries"] == 20 - variant["tries"]["pass"] > 0
    outcome = project("report")
    assert outcome.code == 3
    assert 'Partial results: run 1 was stopped. Go on with "llmeval run --resume".' in outcome.out
    assert outcome.text.count("does not cover another call") == 1
    assert "<error" in project("report", "--format", "junit").out
    project("run", "--resume", "budget=5")
    assert project("report").code == 0
    assert project.variants()[0]["tries"]["pass"] == 20


def test_each_cause_of_an_error_is_shown_once(project, server):
    faults = {"a": error(401, "the key is wrong"), "b": error(400, "the prompt is too long")}
    server.script = lambda asked: faults.get(asked.body["model"])
    project.prompt(cases=[{"input": {"x": i}, "expected": i} for i in range(5)])
    project("run", "prompts=p", "model=openai/a,openai/b,openai/c")
    text = project("report").text
    assert (text.count("the key is wrong"), text.count("the prompt is too long")) == (1, 1)
    assert "5 tries of b:" in text


def sweep(project, server, skill, *overrides, cases=30):
    """Each model is right on the cases below its `skill`."""
    server.script = lambda asked: "yes" if int(asked.prompt) < skill[asked.body["model"]] else "no"
    rows = [
        {"input": {"x": i}, "expected": "yes", "tags": ["low"] * (i < 10)} for i in range(cases)
    ]
    project.prompt("<<x>>", cases=rows)
    project("run", "prompts=p", "model=" + ",".join(f"openai/{name}" for name in skill), *overrides)
    return project("report", "--format", "json").json["runs"][-1]


def test_the_ranking_names_the_cheapest_of_the_best(project, server):
    prices = {"openai/dear": 100, "openai/fair": 10, "openai/poor": 1}
    project.settings(prices={name: {"input": p, "output": p} for name, p in prices.items()})
    [ranking] = sweep(project, server, {"poor": 5, "fair": 27, "dear": 29})["rankings"]
    assert [(place["label"][-4:], place["standing"]) for place in ranking["places"]] == [
        ("dear", "best"),
        ("fair", "tied"),
        ("poor", "worse"),
    ]
    assert ranking["cheapest"] == "p model=openai/fair"
    assert "not distinguishable from fair. 1 variant is" in project("report").text


def test_the_ranking_allows_for_the_number_of_comparisons(project, server):
    def last(skill):
        return sweep(project, server, skill)["rankings"][0]["places"][-1]

    assert last({"a": 30, "b": 24})["standing"] == "worse"
    assert last({"a": 30, "b": 24, "c": 30})["standing"] == "tied"
    assert last({"a": 30, "b": 24, "c": 30})["p_value"] == pytest.approx(3 * 2 / 2**6)


def test_only_variants_scored_on_the_same_cases_are_ranked(project):
    record(project, [case(i, "+" if i < 4 else "x") for i in range(10)], name="a")
    record(project, [case(i, "+") for i in reversed(range(10))], name="b")
    record(project, [case(i, "+" if i < 2 else "!") for i in range(10)], name="c")
    record(project, [case(i + 50, "+") for i in range(10)], name="d")
    project("run", "prompts=a,b,c,d", "model=recorded")
    [ranking] = project("report", "--format", "json").json["runs"][-1]["rankings"]
    assert [(p["label"], p["standing"]) for p in ranking["places"]] == [
        ("b", "best"),
        ("a", "worse"),
    ]
    assert ranking["unranked"] == ["c"]


def test_averages(project, server):
    averages = sweep(project, server, {"a": 6, "b": 30}, "temperature=0,1")["averages"]
    rates = {by: {a["name"]: round(a["pass_rate"], 6) for a in averages[by]} for by in averages}
    assert rates["model"] == {"openai/a": 0.2, "openai/b": 1}
    assert rates["params"] == {"temperature=0": 0.6, "temperature=1": 0.6}
    assert (rates["prompt"], rates["tag"]) == ({"p": 0.6}, {"low": 0.8})


@pytest.mark.parametrize("as_json", [False, True])
def test_a_confusion_matrix_for_a_few_labels(project, as_json):
    pairs = [("cat", "cat"), ("cat", "Dog."), ("dog", "dog"), ("dog", "a fish"), ("dog", "dog")]
    if as_json:
        pairs = [({"pet": a}, json.dumps({"pet": b})) for a, b in pairs]
    record(project, [case(i, "", expected=a, outputs=[b]) for i, (a, b) in enumerate(pairs)])
    matrix = project.variants()[0]["confusion"]
    assert matrix == {
        "labels": ["cat", "dog"],
        "counts": [[1, 1, 0], [0, 2, 1]],
        "precision": [1, 2 / 3],
        "recall": [1 / 2, 2 / 3],
        "f1": [2 / 3, 2 / 3],
        "macro_f1": 2 / 3,
    }
    record(project, [case(i, "x", expected=i) for i in range(5)])
    assert project.variants()[0]["confusion"] is None


def test_cost_is_what_the_run_paid_and_unknown_is_not_zero(project):
    project.prompt()
    project("run", "prompts=p", "n_tries=2")
    [fresh] = project.variants()
    project("run", "prompts=p", "n_tries=2", "cache=true")
    [cached] = project.variants()
    assert fresh["cost"] == pytest.approx(sum(row["cost"] for row in project.rows(1)))
    assert (cached["cost"], cached["cost_per_try"]) == (0, pytest.approx(fresh["cost"] / 2))
    assert fresh["cost"] > 0 < fresh["usage"]["input_tokens"]
    assert fresh["latency_p95"] >= fresh["latency_p50"] >= 0
    assert "Cost: unknown." in project("run", "prompts=p", "model=openai/unheard-of").text
    assert project.variants()[0]["cost"] is None


def test_criteria_panels_and_the_judges_cost(project, server):
    def judge(asked):
        score = {"gpt-4o": 5, "gpt-4o-mini": 4, "gpt-4.1": 1}[asked.body["model"]]
        return json.dumps({name: {"reasoning": "hm", "score": score} for name in criteria})

    server.script, criteria = judge, ["correctness", "clarity"]
    panel = ["openai/gpt-4o", "openai/gpt-4o-mini", "openai/gpt-4.1"]
    quality = {"name": "quality", "judge": {"criteria": criteria, "pass_at": 4, "models": panel}}
    record(project, ["+", "+"], metrics=[CHECK, quality])
    text = project("report").text
    run = project("report", "--format", "json").json["runs"][0]
    score = run["variants"][0]["scores"][1]
    assert (score["mean"], score["normalized"], score["split_votes"]) == (4, 0.75, 2)
    assert [(part["name"], part["mean"]) for part in score["criteria"]] == [
        (c, 4) for c in criteria
    ]
    assert [member["mean"] for member in score["panel"]] == [5, 4, 1]
    assert run["judge_cost"] > 0 == run["subject_cost"]
    assert "for judges" in text
    assert "by openai/gpt-4.1 0/2 1 (1 to 5)" in text


def test_a_judge_that_does_not_gate_is_still_heard(project, server):
    server.script = lambda asked: json.dumps({"reasoning": "Too curt.", "score": 2})
    metrics = [CHECK, {"name": "tone", "judge": {"scale": "1-5"}, "skip": True}]
    outcome = record(project, ["+"], "judge_model=openai/gpt-4o", metrics=metrics)
    assert outcome.code == 0
    text = project("report").text
    assert "tone (not gating) - 2 (1 to 5)" in text
    assert "Too curt." in text


def test_the_report_is_the_same_at_any_concurrency(project, server):
    server.latency, server.jitter = 0.002, 1
    reports = []
    for concurrency in (1, 16):
        run = sweep(project, server, {"a": 9, "b": 14}, f"concurrency={concurrency}", "n_tries=2")
        for variant in run["variants"]:
            del variant["latency_p50"], variant["latency_p95"]
        rows = [(r["variant"], r["case"], r["try"], r["output"]) for r in project.rows()]
        problems = project("report").out.partition("Cases that did not pass")[2].split(" more.")[0]
        reports.append([run["variants"], run["rankings"], run["averages"], rows, problems])
    assert reports[0] == reports[1]


def test_older_runs_are_not_read_again(project):
    record(project, ["+x+", "xx!"])
    with Store(project.root) as store:
        first = summarize(store, store.run())
    record(project, ["+"])
    before = project("report").out
    with sqlite3.connect(project.root / ".llmeval/results.db") as db:
        db.execute("UPDATE tries SET body = 'unreadable' WHERE variant = 1")
    db.close()
    assert project("report").out == before
    with Store(project.root) as store:
        assert summarize(store, store.run(1)) == first


def test_a_report_imports_nothing_heavy(project):
    record(project, ["+", "x"])
    command = [sys.executable, "-X", "importtime", "-m", "llmeval", "report"]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "llmeval.reports.terminal" in imported
    assert not imported & {"litellm", "hydra", "numpy", "scipy", "aiohttp", "xllamacpp"}


def test_runs_are_listed_and_deleted(project):
    def listed():
        return [line.split()[0] for line in project("runs").out.splitlines()[1:]]

    for tries in "x+++":
        record(project, [tries])
    for mistake in ([], [1, "--keep", 1], [1, 9], ["--keep", -1]):
        assert project("delete", *mistake).code == 2
    assert project("delete", "--keep", 9).text == "Deleted 0 runs."
    assert listed() == ["1", "2", "3", "4"]
    assert project("delete", 1, 1).text == "Deleted 1 run (1)."
    assert project("report", "--all").code == 0
    project("delete", "--keep", 1)
    assert listed() == ["4"]
    project("delete", "--keep", 0)
    assert "There are no runs yet" in project("runs").text


@pytest.mark.parametrize("command", ["report", "export", "compare", "runs"])
def test_a_folder_without_runs(project, command):
    outcome = project(command, "--path", "elsewhere")
    assert (outcome.code, outcome.out) == (2, "")
    assert "There are no runs in elsewhere" in outcome.err
