"""`compare`: pairing, its sentence, and the regression gate."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from statsmodels.stats.contingency_tables import mcnemar

from tests.helpers.recorded import case, record

GATE = "--fail-on-regression"


def comparisons(project, *sides):
    return project("compare", *sides, "--format", "json").json["comparisons"]


def test_an_improvement_in_one_sentence(project):
    record(project, "x" * 14 + "+" * 136)
    record(project, "+" * 148 + "xx")
    [found] = comparisons(project)
    assert (found["fixed"], found["broken"], found["broken_cases"]) == (14, 2, ["149", "150"])
    assert found["difference"] == pytest.approx(0.08)
    assert found["p_value"] == pytest.approx(mcnemar([[0, 14], [2, 0]]).pvalue)
    outcome = project("compare", GATE)
    assert outcome.code == 0
    assert "Better by 8 points (95% interval 3 to 13): 14 fixed, 2 broken." in outcome.text
    assert 'replies ✓ 1× "yes" ✗ 1× "no"' in outcome.text
    assert "Worse by 8 points (95% interval 3 to 13)" in project("compare", 2, 1).text
    assert (project("compare", 2, 1).code, project("compare", 2, 1, GATE).code) == (0, 1)


def test_when_it_cannot_tell_it_says_how_many_cases_would(project):
    record(project, "+" * 18 + "xx")
    record(project, "xxx" + "+" * 16 + "x")
    outcome = project("compare", GATE)
    assert outcome.code == 0
    assert "Cannot tell from noise. Down by 10 points" in outcome.text
    assert "About 160 cases would" in outcome.text
    assert "No difference" in project("compare", 1, 1).text


def test_many_tries_of_one_case_are_not_evidence(project):
    record(project, ["x" * 50] + ["+" * 50] * 9)
    record(project, ["+" * 50] * 10)
    [found] = comparisons(project)
    assert (found["outcome"], found["p_value"]) == ("unclear", 1)


def test_cases_are_paired_by_content(project):
    record(project, [case(1, "+"), case(2, "x"), case(3, "+", name="old"), case(4, "+")])
    record(
        project,
        [
            case(9, "x", name="new"),
            case(2, "+", name="renamed"),
            case(4, "+", name="edited", expected="other"),
            case(1, "+"),
        ],
    )
    [found] = comparisons(project)
    assert (found["shared_cases"], found["fixed_cases"], found["broken"]) == (2, ["renamed"], 0)
    lone = [found[key] for key in ("only_before", "only_after", "new_expectation")]
    assert lone == [["old"], ["new"], ["edited"]]


@pytest.mark.parametrize("form", ["terminal", "md"])
def test_what_changed_is_shown(project, form):
    record(project, "+", text="Be brief.\n<<x>>")
    record(project, "x", "temperature=0", text="Be brief. \n<<x>>")
    out = project("compare", "--format", form).out
    assert '\n-Be brief.\n+"Be brief. "\n <<x>>\n' in out
    assert "BROKEN" in out
    assert comparisons(project)[0]["changed_settings"] == {"temperature": [None, 0]}


def test_variants_are_paired_across_runs(project):
    def pairs(*sides):
        return [(found["before"], found["after"]) for found in comparisons(project, *sides)]

    zero, one, two = (f"p temperature={t}" for t in range(3))
    record(project, "+", "temperature=0,1")
    record(project, "+", "temperature=2,1")
    record(project, "+", "temperature=1")
    record(project, "+", "temperature=0.5")
    record(project, "+", name="other")
    assert pairs(1, 2) == [(zero, two), (one, one)]
    assert pairs(1, 3) == [(one, "p")]
    assert "Only in run 1, so not compared: temperature=0." in project("compare", 1, 3).text
    assert pairs(4, 1) == [("p", zero), ("p", one)]
    assert pairs() == [("p", "other")]
    assert pairs("1:1", f"2:{two}") == pairs("1:temperature=0", "2:1") == [(zero, two)]
    assert project("compare", 1, 5).code == 3


def test_the_gate_allows_for_the_number_of_pairs(project):
    record(project, "+" * 20)
    record(project, "x" * 6 + "+" * 14)
    assert project("compare", GATE).code == 1
    record(project, "+" * 20, "temperature=0,1")
    record(project, "x" * 6 + "+" * 14, "temperature=0,1")
    assert project("compare", GATE).code == 0


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ("+" * 20, "!" * 20, "left 20 shared cases inconclusive"),
        ("+" * 20, "+" * 19 + "!", "left 1 shared case inconclusive"),
        ("!" * 18 + "++", "x" * 18 + "++", "Only 2 of 20 shared cases were scored"),
        ("+" * 20, [case(i + 50, "+") for i in range(20)], "share no cases"),
        ("+" * 20, [case(i + 1, "x", skip=True) for i in range(20)], "none gates"),
        ("+++", "xxx", "3 cases can never be significant"),
    ],
)
def test_the_gate_is_not_green_when_it_could_not_see(project, before, after, why):
    record(project, before)
    record(project, after)
    outcome = project("compare", GATE)
    assert outcome.code == 3
    assert why in outcome.text


def test_a_partial_run_passes_no_gate_and_is_no_baseline(project):
    project.prompt()
    project("run", "prompts=p")
    project("export", "--format", "baseline", "-o", "base.json")
    saved = (project.root / "base.json").read_bytes()
    project("run", "prompts=p", "budget=0", "max_tokens=10")
    outcome = project("compare", "base.json", GATE)
    assert outcome.code == 3
    assert "The new side, run 2, is partial." in outcome.text
    assert project("export", "--format", "baseline", "-o", "base.json").code == 2
    assert (project.root / "base.json").read_bytes() == saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_file_stands_for_its_run(project, encoding):
    record(project, ["++x"] * 10)
    baseline = project("export", "--format", "baseline").json
    project.write("base.json", json.dumps(baseline, indent=2).encode(encoding))
    record(project, ["xx+"] * 10)
    from_store = comparisons(project)
    project("delete", 1)
    assert comparisons(project, "base.json") == comparisons(project, "base.json:1", 2) == from_store
    assert project("compare", "base.json", GATE).code == 1
    project("export", "--format", "baseline", "-o", "new.json")
    assert project("compare", "base.json", "new.json", GATE, "--path", "nowhere").code == 1


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ([], 'only one run. Run again, name a baseline file, or compare two of its variants: "'),
        ([1], "Run 1 is the latest"),
        ([7, 1], 'There is no run "7"'),
        (["1:9", 1], '"9" does not name one variant of run 1'),
        (["missing.json"], "neither a run's number"),
        (["llmeval.yaml"], "llmeval.yaml is not a baseline"),
        (["report.json"], "report.json is not a baseline"),
    ],
)
def test_bad_sides(project, sides, message):
    record(project, "+")
    project("report", "-o", "report.json")
    outcome = project("compare", *sides)
    assert outcome.code == 2
    assert message in outcome.text


def test_the_documented_workflow(project):
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text(encoding="utf-8")
    workflow, save, gate = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    steps = {
        s.get("name"): s.get("run") for s in yaml.safe_load(workflow)["jobs"]["evals"]["steps"]
    }

    def shell(script):
        define = (
            f'llmeval() {{ "{sys.executable}" -m llmeval "$@"; }}; GITHUB_STEP_SUMMARY=summary\n'
        )
        return subprocess.run(["bash", "-ec", define + script], capture_output=True).returncode

    cases = [{"input": {"x": i}, "expected": i} for i in range(8)]
    project.settings(hydra={"sweeper": {"params": {"prompts": "glob(*)"}}})
    project.prompt(cases=cases)
    assert shell(steps["Run"]) == shell(save) == 0
    project.prompt("SAY not <<x>>", cases=cases)
    assert (shell(gate), shell(steps["Write the reports"])) == (1, 0)
    assert len(list((project.root / "out").iterdir())) == 3
    summary = (project.root / "summary").read_text(encoding="utf-8")
    assert "Worse by 100 points" in project("compare", "baseline.json").text
    assert "0 of 8 cases passed" in summary


def test_too_few_cases_for_so_many_pairs_are_not_green(project):
    record(project, "+" * 6, "temperature=0,1")
    record(project, "x" * 6, "temperature=0,1")
    outcome = project("compare", GATE)
    assert outcome.code == 3
    assert "6 cases can never be significant among 2 comparisons" in outcome.text
    assert project("compare", "1:1", "2:1", GATE).code == 1


def test_a_baseline_that_no_longer_fits_the_cases_is_not_green(project):
    record(project, "+" * 20)
    record(project, ["+", *(case(i + 50, "x") for i in range(19))])
    outcome = project("compare", GATE)
    assert (outcome.code, "19 of 20 gating cases did not run" in outcome.text) == (3, True)
    record(project, "+" * 3)
    record(project, "+" * 60)
    assert (project("compare", 1, 3, GATE).code, project("compare", 1, 4, GATE).code) == (3, 0)


def test_long_replies_are_side_by_side_only_where_there_is_room(project, monkeypatch):
    reply = "The answer to 4 + 5 is nine, which is written as 9."
    record(project, [case(1, "+")], metrics=["exact_match"])
    record(project, [case(1, "x", outputs=[reply])], metrics=["exact_match"])
    assert project("compare").out.splitlines()[-5:] == [
        "  before      ✓ 1/1",
        '    replies   ✓ 1× "yes"',
        "  after       ✗ 0/1",
        f'    replies   ✗ 1× "{reply}"',
        '    why       exact_match: is not "yes"',
    ]
    monkeypatch.setenv("COLUMNS", "120")
    assert f'✓ 1× "yes"  ✗ 1× "{reply}"' in project("compare").out


def test_a_judge_sees_whole_conversations_and_no_skipped_case(project, server):
    cases = [{"turns": ["first", "second"]}, {"turns": ["aside"], "skip": True}]
    project.prompt(None, [{"contains": "reply"}], cases)
    for age in ("old", "new"):
        server.script = lambda asked, age=age: f"{age} reply"
        project("run")
    server.requests.clear()
    server.script = lambda asked: json.dumps({"reasoning": "so", "winner": "tie"})
    assert project("compare", "--judge-model", "openai/gpt-4o").code == 0
    assert ["user: second" in asked.prompt for asked in server.requests] == [True, True]


@pytest.mark.parametrize("change", ["cases=1", "prompts.tests.metrics=[{max_length:99}]"])
def test_the_gate_is_not_passed_by_checking_less(project, change):
    project.prompt(cases=[{"input": {"x": n}, "expected": n} for n in range(20)])
    assert (project("run").code, project("run", change).code) == (0, 0)
    assert project("compare", GATE).code == 3


@pytest.mark.parametrize("command", ["export", "report --format json", "review export"])
def test_output_never_replaces_a_dataset(project, command):
    dataset = project.write("d.csv", "x,expected\na,a\n")
    project.prompt(dataset="d.csv")
    project("run")
    assert project(*command.split(), "-o", "d.csv").code == 2
    assert dataset.read_text() == "x,expected\na,a\n"
