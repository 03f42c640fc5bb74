"""`llmeval race`, and what the other commands make of the run that it stores."""

import asyncio
import signal
from collections import Counter

import pytest

import llmeval
from tests.helpers.project import until
from tests.helpers.racing import race, repeats
from tests.helpers.standin import error

CASES = 300
SWEEP = "vars.skill=20,90,50"
BEST = "p vars.skill=90"


def by_skill(asked):
    """A variant passes the share of the cases that is its skill."""
    skill, number = map(int, asked.prompt.split())
    return "yes" if number * 37 % 100 < skill else "no"


@pytest.fixture(autouse=True)
def sweep(project, server):
    project.write("d.jsonl", [{"n": n, "expected": "yes"} for n in range(CASES)])
    project.prompt("<<skill>> <<n>>", cases=[], dataset="d.jsonl")
    project.settings(vars={"skill": 100}, retries=0)
    server.script = by_skill


def test_it_finds_the_best_and_counts_every_call(project, server):
    result = race(project, SWEEP)
    assert (result["winner"], result["full_tries"]) == (BEST, 3 * CASES)
    assert result["tries"] == len(server.requests) < 150
    _, second, third = result["standings"]
    assert (third["label"], third["state"]) == ("p vars.skill=20", "dropped")
    assert third["cases"] < second["cases"]
    full_cost = result["cost"] / result["tries"] * result["full_tries"]
    assert result["cost"] + result["saved_cost"] == pytest.approx(full_cost, rel=0.05)


def test_each_format_can_replace_its_own_file_and_no_other(project, server):
    for name in ("race.md", "race.json", "race.txt") * 2:
        assert project("race", SWEEP, "-o", name).code == 0
    text = " ".join((project.root / "race.txt").read_text().split())
    assert "WINNER skill=90 is within 1 point of the best on the 300 cases" in text
    assert "which saved" in text and "PASS" not in text
    assert "| dropped |" in (project.root / "race.md").read_text()
    project("report", "-o", "report.json")
    server.requests.clear()
    assert project("race", SWEEP, "-o", "report.json").code == 2 and not server.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "two or more variants"),
        (["sample=10,20"], "same cases"),
        (["sample=10", "sample_seed=1,2"], "same cases"),
        ([SWEEP, "--within", "-1"], "percentage points"),
        ([SWEEP, "--within", "nan"], "percentage points"),
        ([SWEEP, "-o", "race.html"], "does not write html"),
    ],
)
def test_what_cannot_be_raced_costs_nothing(project, server, arguments, message):
    outcome = project("race", *arguments)
    assert outcome.code == 2 and message in outcome.text and not server.requests


def test_a_dry_run_calls_nothing(project, server):
    outcome = project("race", SWEEP, "--dry-run")
    assert outcome.code == 0 and "900 calls" in outcome.text and not server.requests


def test_prompts_with_the_same_cases_in_another_order_are_paired(project, server):
    project.write("e.jsonl", [{"n": n, "expected": "yes"} for n in reversed(range(CASES))])
    project.prompt("50 <<n>>", cases=[], dataset="e.jsonl", name="q", metrics=["contains"])
    result = race(project)
    assert result["winner"] == "p" and "different checks" in result["notices"][0]
    asked = Counter(request.prompt.split()[1] for request in server.requests)
    assert list(asked.values()).count(2) >= result["standings"][0]["cases"]


def test_skipped_cases_are_neither_run_nor_counted(project, server):
    cases = [{"input": {"n": n}, "expected": "no", "skip": True} for n in range(1000, 1300)]
    project.prompt("<<skill>> <<n>>", cases=cases, dataset="d.jsonl")
    result = race(project, SWEEP)
    assert (result["winner"], result["cases"]) == (BEST, CASES)
    assert max(int(asked.prompt.split()[1]) for asked in server.requests) < CASES


@pytest.mark.parametrize("more", [[], ["early_stop=true"], ["early_stop=true", "rule=all"]])
def test_several_tries_count_as_one_case(project, server, more):
    once = race(project, SWEEP)
    server.requests.clear()
    several = race(project, SWEEP, "n_tries=3", *more)
    assert several["standings"] == once["standings"]
    assert several["tries"] == sum(asked.count for asked in server.requests)


def test_errors_give_no_winner_until_they_are_repeated(project, server):
    def flaky(asked):
        skill, number = map(int, asked.prompt.split())
        return error(400, "overloaded") if skill == 90 and number % 3 else by_skill(asked)

    server.script = flaky
    result = race(project, SWEEP, code=3)
    assert result["winner"] is None and result["tries"] < 400
    assert "overloaded" in next(iter(result["errors"]))
    answered = [asked for asked in server.requests if isinstance(flaky(asked), str)]
    server.requests.clear()
    server.requests.extend(answered)
    server.script = by_skill
    assert race(project, "--resume")["winner"] == BEST and not repeats(server)


def test_it_goes_on_without_a_variant_that_never_answered(project, server):
    server.script = lambda asked: error(400) if asked.prompt[:2] == "20" else by_skill(asked)
    race(project, SWEEP, "--name", "skills", code=3)
    assert race(project, "--resume", "vars.skill=90,50")["winner"] == BEST
    assert not repeats(server) and project("runs").text.count("skills") == 2
    assert "cache=true" in project("race", "--resume", "vars.skill=90,70").text


def test_metrics_without_a_threshold_end_it_early(project, server):
    project.write("m.py", "import llmeval\nlength = lambda s: llmeval.Grade(len(s.response))\n")
    metrics = [{"python": "m.py:length", "skip": True}]
    project.prompt("<<skill>> <<n>>", metrics, [], dataset="d.jsonl")
    outcome = project("race", SWEEP)
    assert outcome.code == 3 and "set a threshold" in outcome.text and len(server.requests) <= 90


def test_a_budget_stops_it_and_resuming_keeps_the_margin_and_the_replies(project, server):
    sweep = "vars.skill=80,90", "max_tokens=5", "--within", "2"
    whole = race(project, *sweep)
    server.requests.clear()
    stopped = race(project, *sweep, f"budget={whole['cost'] / 2:.8f}", code=3)
    assert 0 < stopped["cost"] <= whole["cost"] / 2 and "budget" in " ".join(stopped["notices"])
    resumed = race(project, "--resume", "budget=1")
    assert (resumed["standings"], resumed["within"]) == (whole["standings"], 2)
    assert resumed["tries"] == len(server.requests) and not repeats(server)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_it_goes_on_after_a_signal(project, server, how):
    process = project.spawn("race", "vars.skill=89,90", "concurrency=2", "rpm=1200")
    until(lambda: len(server.requests) > 30)
    process.send_signal(how)
    _, said = process.communicate(timeout=60)
    assert how == signal.SIGKILL or (process.returncode == 130 and "race --resume" in said)
    assert race(project, "--resume", "rpm=null")["run"] == 1
    assert len(repeats(server)) <= (4 if how == signal.SIGKILL else 0)  # those in flight


@pytest.mark.parametrize("sample", [[], ["sample=3"]])
def test_resuming_a_decided_race_calls_nothing(project, server, sample):
    first = race(project, SWEEP, *sample)
    project("run", "sample=1")
    server.requests.clear()
    assert race(project, "--resume") == first and not server.requests
    assert "not a race" in project("race", "--resume", "2").text


def test_edited_checks_grade_the_stored_replies_again(project, server):
    race(project, SWEEP)
    project.prompt("<<skill>> <<n>>", [{"not": "exact_match"}], [], dataset="d.jsonl")
    result = race(project, "--resume")
    assert (result["winner"], result["run"]) == ("p vars.skill=20", 2) and not repeats(server)
    assert race(project, "--resume", "1") == result


def test_no_other_command_passes_a_partial_race_or_completes_it(project, server):
    lenient = "vars.skill=99,100", "min_pass_rate=0.01"
    project("run", *lenient)
    race(project, *lenient, "--within", "20")
    server.requests.clear()
    for form in ("terminal", "md", "html", "junit", "json"):
        assert project("report", "--format", form).code == 3
    assert {variant["verdict"] for variant in project.variants()} == {"inconclusive"}
    assert "race --resume 2" in project("report").text and not llmeval.load_run()
    assert project("compare", "--fail-on-regression").code == 3
    assert project("run", *lenient, "--baseline", "2", "--dry-run").code != 0
    for refused in ("run --resume", "run --failed", "rescore", "export --format baseline"):
        outcome = project(*refused.split())
        assert outcome.code == 2 and "race" in outcome.text
    assert not server.requests


@pytest.mark.parametrize("cases", [(), ("sample=3",)])
def test_its_report_names_the_winner_in_place_of_a_verdict(project, cases):
    name = race(project, SWEEP, *cases)["standings"][0]["name"]
    text = project("report").text
    assert f"WINNER Run 1: {name} won the race." in text and text.count("won the race") == 1
    assert "FAIL Run 1" not in text and "NO WINNER" not in text


def test_a_variant_that_skipped_cases_neither_passes_nor_is_called_better(project):
    race(project, SWEEP, "min_pass_rate=0.001")
    assert {variant["verdict"] for variant in project.variants()} == {"inconclusive"}
    for sides in ("1:1", "1:2"), ("1:2", "1:1"):
        text = project("compare", *sides).text
        assert "decided where it stopped" in text and "BETTER" not in text and "WORSE" not in text


def test_it_is_no_side_for_a_conclusion_beside_a_plain_run(project):
    project("run", "vars.skill=90")
    race(project, SWEEP)
    project("run", "vars.skill=90")
    for sides in ("1", "2:1"), ("2:1", "3"):
        text = project("compare", *sides).text
        assert "decided where it stopped" in text and "BETTER" not in text and "WORSE" not in text
    text = project("compare").text
    assert "From run 1 (p) to run 3 (p)" in text
    assert "No difference" in text and "cases would show" not in text


def test_its_losers_do_not_fail_the_overall_verdict(project):
    race(project, SWEEP)
    only_races = project("report", "--all", "--format", "junit")
    assert only_races.code == 3 and "<error" in only_races.out
    assert project("run", "sample=5").code == 0
    race(project, SWEEP)
    outcome = project("report", "--all")
    assert outcome.code == 0 and "Races do not count" in outcome.text


def test_a_run_with_the_cache_reuses_its_replies(project, server):
    race(project, SWEEP)
    project("run", "vars.skill=90", "cache=true")
    assert not repeats(server)


def test_an_optimized_prompt_races_the_old_one_without_its_examples(project, server):
    messages = [{"role": "user", "content": "100 7"}, {"role": "assistant", "content": "yes"}]
    keys = {"dataset": "d.jsonl", "messages": messages, "exclude_examples": True}
    project.prompt("<<skill>> <<n>>", cases=[], name="q", **keys)
    result = race(project, "--within", "0")
    assert result["cases"] == CASES - 1
    assert "100 7" not in [asked.prompt for asked in server.requests]
    project.prompt("<<skill>> <<n>>", cases=[], name="q", sample=50, **keys)
    assert "same cases" in project("race").text


def test_from_python(project):
    events = []
    result = llmeval.race([SWEEP], within=5, listeners=[events.append])
    assert (result.winner, result.within, bool(result)) == (BEST, 5, True)
    assert result.tries == sum(event.kind == "try_completed" for event in events)
    assert asyncio.run(llmeval.race_async(resume=True)) == result
    assert not asyncio.run(llmeval.race_async([SWEEP, "budget=0"]))
