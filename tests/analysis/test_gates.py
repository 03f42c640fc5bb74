"""The setting `gates`: bounds by tag and by metric, in the verdict and in every report."""

from xml.etree import ElementTree

import pytest

import llmeval
from tests.helpers.recorded import CHECK, case, record

SAFETY = {"tags": ["safety"], "min_pass_rate": 1}
CODE = """
from llmeval import Grade

def bare(sample):
    return float(sample.response)

def ranged(sample):
    return Grade(bare(sample), min=0, max=1)
"""


def suite(project, safety, *overrides, gates=(SAFETY,)):
    project.settings(min_pass_rate=0.5, gates=list(gates))
    cases = [case(n, mark, tags=["safety"]) for n, mark in enumerate(safety)]
    project.prompt(cases=[*cases, *(case(n, "+") for n in range(10, 20))], metrics=[CHECK])
    return project("run", "model=recorded", *overrides)


@pytest.mark.parametrize(("marks", "code"), [("+++", 0), ("++x", 1), ("++!", 3), ("+x!", 1)])
def test_a_few_tagged_cases_decide_the_run(project, marks, code):
    assert suite(project, marks).code == code
    standing = {0: "holds", 1: "fails", 3: "is left open"}[code]
    for form in "terminal", "md", "html":
        report = project("report", "--format", form)
        assert (report.code, f"{standing}: " in report.text) == (code, True)
    [gate] = project.variants()[0]["gates"]
    assert (gate["gate"], gate["cases"], gate["passed"]) == (SAFETY, 3, marks.count("+"))
    test = ElementTree.fromstring(project("report", "--format", "junit").out)[0][-1]
    assert test.get("name") == "gate: tags safety, min_pass_rate 1"
    assert [child.tag for child in test] == {0: [], 1: ["failure"], 3: ["error"]}[code]


@pytest.mark.parametrize(
    ("function", "bounds", "values", "code"),
    [
        ("bare", {"min_mean": 0.8}, [0.7, 0.8, 0.9], 0),
        ("bare", {"min_mean": 0.81}, [0.7, 0.8, 0.9], 1),
        ("bare", {"max_mean": 0.8}, [0.7, 0.8, 0.9], 0),
        ("bare", {"min_mean": 0, "max_mean": 0.79}, [0.7, 0.8, 0.9], 1),
        ("bare", {"min_mean": 0.1}, [1, 1, "boom"], 3),
        ("ranged", {"min_mean": 0.6}, [1, 1, "boom"], 0),
        ("ranged", {"min_mean": 0.7}, [1, 1, "boom"], 3),
        ("ranged", {"min_mean": 0.7}, [0.5, 0.5, "boom"], 1),
        ("ranged", {"max_mean": 0.2}, [0, 0, "boom"], 3),
        ("ranged", {"min_mean": 0}, ["boom"], 3),
    ],
)
@pytest.mark.parametrize("others", [[], [{"min_length": 1}]])
def test_a_mean_holds_whatever_errors_hide(project, function, bounds, values, code, others):
    project.write("m.py", CODE)
    project.settings(gates=[{"metric": function} | bounds])
    cases = [{"input": {"x": n}, "outputs": [str(value)]} for n, value in enumerate(values)]
    metrics = [{"python": f"m.py:{function}", "skip": True}, *others]
    assert record(project, cases, metrics=metrics).code == code


@pytest.mark.parametrize(("share", "code"), [(0.5, 0), (0.6, 1)])
def test_a_metrics_pass_rate_is_of_the_cases_that_have_it(project, share, code):
    project.settings(min_pass_rate=0.1, gates=[{"metric": "max_length", "min_pass_rate": share}])
    limits = [{"metrics": [{"max_length": 2}]}, {"metrics": [{"max_length": 3}]}, {}, {}]
    assert record(project, [case(n, "+", **own) for n, own in enumerate(limits)]).code == code


def test_a_gate_is_open_while_tries_are_missing(project):
    project.settings(gates=[{"metric": "max_length", "max_mean": 9}], budget=0)
    project.prompt(metrics=[{"max_length": 99}])
    assert project("run").code == 3
    assert project.variants()[0]["gates"][0]["verdict"] == "inconclusive"


def test_early_stopping_leaves_no_gate_open(project):
    project.settings(gates=[{"metric": "check", "min_mean": 0.9, "min_pass_rate": 1}])
    assert record(project, ["+++xx"] * 2, "early_stop=true").code == 0


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"tags": ["safety", "saftey"], "min_pass_rate": 1}, 'tag "saftey"'),
        ({"metric": "chek", "min_mean": 1}, 'Did you mean "check"?'),
        ({"tags": ["safety"]}, "sets no bound"),
        ({"min_mean": 1}, 'needs "metric"'),
        ({"metric": "check", "min_mean": 1, "max_mean": 0}, "can never hold"),
        ({"tag": "safety", "min_pass_rate": 1}, 'Did you mean "tags"?'),
    ],
)
def test_a_gate_that_cannot_work_is_refused(project, gate, message):
    outcome = suite(project, "+", gates=[SAFETY, gate])
    assert (outcome.code, message in outcome.text) == (2, True), outcome.text
    assert "llmeval.yaml: gates[1]" in outcome.text


def test_a_selection_cannot_leave_a_gate_out_unawares(project):
    assert suite(project, "x", "cases=5").code == 2
    assert suite(project, "x", "cases=5", "gates=[]").code == 0


def test_a_variant_without_such_cases_is_named(project):
    project.prompt(cases=[case(1, "+")], metrics=[CHECK], name="q")
    outcome = suite(project, "+")
    assert (outcome.code, "matches no case of q" in outcome.text) == (0, True)


def test_a_rescore_takes_todays_gates_and_a_verdict_stays(project):
    assert suite(project, "+x").code == 1
    project.settings(min_pass_rate=0.5, gates=[SAFETY | {"min_pass_rate": 0.5}])
    assert (project("run", "--resume").code, project("rescore", 1).code) == (0, 0)
    assert [run.verdict for run in llmeval.load_runs()] == ["fail", "pass", "pass"]


def test_an_unfinished_run_is_not_reopened_under_other_gates(project):
    project.settings(gates=[{"metric": "max_length", "max_mean": 1}])
    project.prompt(metrics=[{"max_length": 99}])
    project("run", "budget=0")
    assert project("run", "--resume", "budget=1", "gates=[]").code == 0
    assert [run.verdict for run in llmeval.load_runs()] == ["inconclusive", "pass"]


def test_gates_in_python():
    rows = [{"x": n, "expected": "a", "output": "ab"[n], "tags": ["tu"[n]]} for n in (0, 1)]
    given = {"models": "recorded", "prompts": "<<x>>", "dataset": rows, "metrics": "exact_match"}
    verdicts = [
        llmeval.run_experiment(
            **given, min_pass_rate=0.5, gates=[{"tags": tag, "min_pass_rate": 1}]
        ).verdict
        for tag in "tu"
    ]
    assert verdicts == ["pass", "fail"]
