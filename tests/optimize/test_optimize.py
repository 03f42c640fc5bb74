"""`llmeval optimize`: its searches, its split, its answer and its stored run."""

import json
import logging
import random
import re
import sys

import pytest

import llmeval
from tests.helpers.optimizing import (
    REWRITER,
    has_examples,
    is_rewriter,
    optimize,
    prompt_files,
    rows,
    task,
)
from tests.helpers.standin import error

BETTER = "<new_message>Repeat the word in capitals.</new_message>"
REWRITE = ("--search", "instructions", "--rewriter", REWRITER)


def words(asked):
    return set(re.findall(r"w\d+w", json.dumps(asked.body).lower()))


def test_examples_are_found_tested_and_written(project, server):
    task(project, server)
    old = (project.root / "prompts/p.yaml").read_text()
    code, found = optimize(project, "prompts=p")
    assert (code, found["outcome"], found["before"], found["after"]) == (0, "better", 0, 1)
    assert (found["file"], found["test_cases"]) == ("prompts/p_optimized.yaml", 24)
    assert found["interval"][0] > 0 and found["calls"] == len(server.requests)
    assert "Only examples are searched" in found["notes"][0]
    assert (project.root / "prompts/p.yaml").read_text() == old
    assert prompt_files(project) == ["p.yaml", "p_optimized.yaml"]

    outcome = project("run", "prompts=p_optimized")
    assert (outcome.code, len(project.rows())) == (0, 60 - found["examples"])
    assert f"shows the answers in its examples: {found['examples']} cases" in outcome.text
    project("run", "prompts=p_optimized", "exclude_examples=false")
    assert len(project.rows()) == 60


@pytest.mark.parametrize("form", ["terminal", "md"])
def test_the_report_has_the_diff_the_gain_and_what_follows(project, server, form):
    task(project, server)
    for _ in range(2):
        outcome = project(
            "optimize", "prompts=p", "temperature=0", "--format", form, "-o", "out.txt"
        )
        assert outcome.code == 0
    text = " ".join((project.root / "out.txt").read_text().replace("`", "").split())
    assert "From 0% to 100% on 24 test cases: 100 points (95% interval" in text
    assert "+[assistant]" in text and "now runs both" in text
    assert "llmeval run prompts=p_optimized_2 temperature=0" in text


def test_instructions_are_rewritten_from_the_reasons_in_silence(project, server, caplog):
    caplog.set_level(logging.DEBUG, "gepa")
    task(project, server, rewrite=lambda asked: BETTER if '"reason"' in asked.prompt else "No.")
    project.settings(judge_model=REWRITER)
    outcome = project("optimize", "--search", "instructions", "--format", "json")
    assert (outcome.json["outcome"], outcome.json["examples"]) == ("better", 0)
    assert "+Repeat the word in capitals." in outcome.json["diff"]
    assert len(outcome.err.splitlines()) == 1
    assert not [record for record in caplog.records if record.name.startswith("gepa")]
    assert not {"wandb", "mlflow"} & sys.modules.keys()
    assert {p.name for p in project.root.iterdir()} == {
        *(".llmeval", "d.jsonl", "llmeval.yaml", "prompts")
    }
    assert (project("run", "prompts=p_optimized").code, len(project.rows())) == (0, 60)


@pytest.mark.parametrize(
    "text",
    ["In capitals.", "capitals <<x>> <<expected>>", "capitals <<x:json>>", "capitals \\<<x>>", ""],
)
def test_a_rewrite_keeps_every_placeholder_and_adds_none(project, server, text):
    task(project, server, rewrite=lambda asked: f"<new_message>{text}</new_message>")
    project.prompt("Repeat <<x>>", cases=[], dataset="d.jsonl")
    code, found = optimize(project, *REWRITE)
    assert (code, found["file"]) == (3, None)
    assert "lost or added a placeholder" in found["notes"][-1]
    assert all(is_rewriter(a) or a.prompt.startswith("Repeat w") for a in server.requests)


@pytest.mark.parametrize("tagged", [True, False])
def test_the_search_never_sees_a_test_case_or_a_repeat_of_one(project, server, tagged):
    cases = rows(60, tagged)
    repeats = [row | {"x": f" {row['x'].upper()}", "note": "again", "tags": []} for row in cases]
    if tagged:
        repeats = [row | {"tags": "train"} for row in repeats if row["x"] != " W1W"][2::3]
    script = task(project, server, cases + repeats, rewrite=lambda asked: BETTER)
    server.script = lambda a: "?" if re.fullmatch(r"\s*(?i:w\d*[147]w)", a.prompt) else script(a)
    _, found = optimize(project, "--rewriter", REWRITER)
    asked, size = list(server.requests), 2 * found["test_cases"]
    tested = {request.prompt.strip().lower() for request in asked[-size:]}
    assert len(tested) == found["test_cases"] == (20 if tagged else 24)
    assert any(map(is_rewriter, asked))
    assert not tested & set().union(*map(words, asked[:-size]))
    if tagged:
        assert tested <= {row["x"] for row in cases + repeats if row["tags"] == "test"} | {
            row["x"].strip().lower() for row in repeats
        }


def test_the_seed_chooses_the_split(project, server):
    task(project, server)

    def tested(seed):
        optimize(project, f"sample_seed={seed}", "prompts=p")
        return {asked.prompt for asked in list(server.requests)[-48:]}

    assert tested(1) == tested(1) != tested(2)


def test_without_expectations_replies_that_passed_are_the_examples(project, server):
    script = task(
        project, server, [{"x": row["x"]} for row in rows()], metrics=[{"regex": "^[A-Z0-9]+$"}]
    )
    server.script = lambda a: a.prompt.upper() if a.prompt[-2] in "012" else script(a)
    _, found = optimize(project)
    assert found["outcome"] == "better"
    assert {line[-2] for line in found["diff"] if line.startswith("+W")} <= set("012")


def test_a_gain_on_the_validation_cases_alone_is_called_noise(project, server):
    cases = rows(60, tagged=True)
    lucky = {row["x"] for row in cases if row["tags"] == "val"} | {"w2w", "w5w"}
    script = task(project, server, cases)
    server.script = lambda asked: script(asked) if asked.prompt in lucky else "?"
    outcome = project("optimize")
    assert (outcome.code, "NOISE No gain is shown. From 0% to 10%" in outcome.text) == (0, True)
    assert not llmeval.optimize_prompt(["prompts=p"])


def test_a_worse_prompt_is_not_written(project, server):
    cases = rows(60, tagged=True)
    val = {row["x"] for row in cases if row["tags"] == "val"}
    task(project, server, cases)
    server.script = lambda a: a.prompt.upper() if has_examples(a) == (a.prompt in val) else "?"
    code, found = optimize(project)
    assert (code, found["outcome"], prompt_files(project)) == (0, "worse", ["p.yaml"])


def test_no_test_is_paid_for_if_nothing_is_better(project, server):
    cases = rows(60, tagged=True)
    task(project, server, cases)
    server.script = lambda asked: "?"
    code, found = optimize(project)
    assert (code, found["outcome"], found["after"], found["file"]) == (0, "unchanged", None, None)
    assert not {a.prompt for a in server.requests} & {r["x"] for r in cases[2::3]}


@pytest.mark.parametrize("failing", ["old", "new"])
def test_errors_are_never_a_gain(project, server, failing):
    """On the test cases the prompts are alike, but one of them errs where both would fail."""
    cases = rows(60, tagged=True)
    test = [row["x"] for row in cases[2::3]]
    script = task(project, server, cases)

    def erring(asked):
        if asked.prompt not in test:
            return script(asked)
        if asked.prompt in test[:10]:
            return asked.prompt.upper()
        return error(400) if has_examples(asked) == (failing == "new") else "?"

    server.script = erring
    code, found = optimize(project)
    assert (code, found["outcome"], found["file"]) == (3, "inconclusive", None)
    assert found["after"] <= found["before"] and "as scripted" in found["reason"]


def test_a_gain_that_no_error_could_undo_is_still_shown(project, server):
    script = task(project, server, rows(60, tagged=True))
    server.script = lambda asked: error(400) if asked.prompt in ("w2w", "w5w") else script(asked)
    outcome = project("optimize")
    assert (outcome.code, "BETTER From 0% to 100% on 18 test cases" in outcome.text) == (0, True)
    assert "left out, in 2 test cases" in outcome.text and "as scripted" in outcome.text


def test_a_model_that_only_errs_gives_no_answer(project, server):
    task(project, server)
    server.script = lambda asked: error(401)
    code, found = optimize(project)
    assert (code, found["outcome"], "as scripted" in found["reason"]) == (3, "inconclusive", True)


def test_a_broken_rewriter_does_not_cost_the_examples(project, server):
    script = task(project, server, rewrite=lambda asked: error(401))
    server.script = lambda a: (
        "?" if random.Random(a.prompt).random() < 0.3 > is_rewriter(a) else script(a)
    )
    code, found = optimize(project, "--rewriter", REWRITER)
    assert (code, found["outcome"]) == (0, "better")
    assert "The rewriting ended" in found["notes"][-1]


def test_its_run_is_no_pass_and_does_not_count_against_the_project(project, server):
    task(project, server)
    optimize(project)
    assert (project("report").code, project("report", "--all").code) == (3, 3)
    assert project("run", "--failed").code == 2
    assert project("run", "prompts=p_optimized").code == 0
    optimize(project, "prompts=p")
    assert (project("report").code, project("report", "--all").code) == (0, 0)
    assert project("run", "prompts=p_optimized").code == 0
    compared = project("compare", "--fail-on-regression", "--format", "json")
    assert (compared.code, compared.json["before"]) == (0, "run 2")
    assert [run.verdict for run in llmeval.load_runs()] == ["inconclusive", "pass"] * 2
    for refused in ("rescore", 3), ("run", "--resume", 3), ("export", 3, "--format", "baseline"):
        assert project(*refused).code == 2
    assert "(test)" in project("report", 3, "--format", "html").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["temperature=0,1"], "Give each swept key one value"),
        (["model=recorded"], "recorded"),
        (["model=python/app.py:answer"], "is an application or a recording"),
        (["sample=10"], "too few cases"),
        (["--max-calls", "20"], "Raise it"),
        (["--search", "instructions"], '"--rewriter MODEL"'),
        (["--rewriter", "openai/unheard-of", "budget=1"], "needs a price"),
        (["batch=true"], '"batch=false"'),
        (["failed_in=1"], "for having failed"),
        (["prompts.prompt=Say <<x>>"], "would not run as they were tested"),
        (["-o", "d.jsonl", "--format", "json"], "left alone"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(project, server, arguments, message):
    task(project, server)
    project.write("app.py", "def answer(call):\n    return 'a'\n")
    outcome = project("optimize", *arguments)
    assert (outcome.code, message in outcome.text) == (2, True), outcome.text
    assert (len(server.requests), prompt_files(project)) == (0, ["p.yaml"])


def test_a_dry_run_shows_the_split_and_the_ceiling(project, server):
    task(project, server)
    outcome = project("optimize", "--dry-run", "--max-calls", 200, "budget=1")
    assert "21 train, 15 val and 24 test cases; at most 200 calls and $1" in outcome.out
    assert not server.requests
