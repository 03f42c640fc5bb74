"""Rules and verdicts, as properties and through the command line."""

import itertools
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core.errors import ConfigError
from llmeval.core.rules import Rule, worst
from tests.helpers.standin import error


@pytest.mark.parametrize(
    ("text", "total", "need"),
    [
        ("majority", 5, 3),
        ("majority", 4, 3),
        ("majority", 1, 1),
        ("all", 5, 5),
        ("any", 5, 1),
        ("3/5", 5, 3),
        ("3 of 5", 10, 6),
        (" 3 Out Of 5 ", 7, 5),
        ("3/5", 1, 1),
        ("80%", 5, 4),
        ("7%", 100, 7),
        ("66.7 %", 3, 3),
    ],
)
def test_a_rule_is_a_share_rounded_up(text, total, need):
    assert Rule.parse(text, total) == Rule(need, total)


@pytest.mark.parametrize("text", ["0/5", "6/5", "3/0", "0%", "101%", "3", "0.6", "most", ""])
def test_a_rule_that_means_nothing_is_refused(text):
    with pytest.raises(ConfigError, match="must be majority, all, any"):
        Rule.parse(text, 5)


@given(st.integers(1, 50), st.integers(0, 50), st.integers(1, 200))
def test_the_need_is_the_least_count_that_reaches_the_share(part, more, total):
    need = Rule.parse(f"{part} of {part + more}", total).need
    assert Fraction(need - 1, total) < Fraction(part, part + more) <= Fraction(need, total)


@given(st.lists(st.sampled_from("pfe"), min_size=1, max_size=7), st.data())
def test_a_verdict_holds_however_the_errors_would_have_gone(marks, data):
    rule = Rule(data.draw(st.integers(1, len(marks))), len(marks))
    outcomes = {marks.count("p") + won >= rule.need for won in range(marks.count("e") + 1)}
    wanted = {(True,): "pass", (False,): "fail"}.get(tuple(outcomes), "inconclusive")
    assert rule.verdict(marks.count("p"), marks.count("f")) == wanted


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.data())
def test_stopping_early_gives_the_same_verdict_and_wastes_no_try(tries, data):
    rule = Rule(data.draw(st.integers(1, len(tries))), len(tries))
    made = 0
    while more := rule.to_settle(sum(tries[:made]), made - sum(tries[:made])):
        made += more

    def verdict(count):
        return rule.verdict(sum(tries[:count]), count - sum(tries[:count]))

    assert verdict(made) == verdict(len(tries))
    assert verdict(made - 1) == "inconclusive"


def test_nothing_is_never_a_pass():
    assert [worst(v) for v in ([], ["pass", "inconclusive"], ["inconclusive", "fail"])] == [
        "inconclusive",
        "inconclusive",
        "fail",
    ]


def scripted(server, marks):
    replies = iter({"p": "hi", "f": "no", "e": error(400)}[mark] for mark in marks)
    server.script = lambda asked: next(replies)


def test_pass_pass_fail_fail_error_is_inconclusive_in_any_order(project, server):
    project.settings(n_tries=5, rule="3 of 5", group_tries=False)
    project.prompt()
    for marks in sorted(set(itertools.permutations("ppffe"))):
        scripted(server, marks)
        assert project("run").code == 3
    assert project.variants()[0]["tries"] == {"pass": 2, "fail": 2, "error": 1}


@pytest.mark.parametrize(
    ("marks", "code"), [("pppff", 0), ("ppfff", 1), ("pppee", 0), ("fffee", 1)]
)
def test_the_rule_counts_tries_and_not_scores(project, server, marks, code):
    project.settings(n_tries=5, rule="3/5", group_tries=False)
    project.prompt(metrics=["exact_match", {"max_length": 10}])
    scripted(server, marks)
    assert project("run").code == code


def test_a_failed_metric_outweighs_a_crashed_one(project):
    project.prompt(metrics=[{"code": "1/0"}, {"contains": "absent"}])
    assert project("run").code == 1
    project.prompt(metrics=[{"code": "1/0"}, {"contains": "hi"}])
    assert project("run").code == 3


@pytest.mark.parametrize(("rate", "code"), [(1, 1), (0.8, 1), (0.7, 0)])
def test_min_pass_rate(project, rate, code):
    project.prompt(cases=[{"input": {"x": n}, "expected": min(n, 6)} for n in range(10)])
    assert project("run", f"min_pass_rate={rate}").code == code


@pytest.mark.parametrize(
    "skipped",
    [
        {"tests": {"skip": True}},
        {"metrics": [{"exact_match": None, "skip": True}, {"contains": "hi"}]},
        {"metrics": [{"exact_match": None, "skip": True}]},
        {"cases": [{"input": {"x": "hi"}, "expected": "no", "skip": True}]},
    ],
)
def test_what_is_skipped_is_run_and_shown_but_does_not_gate(project, skipped):
    project.prompt(**{"cases": [{"input": {"x": "hi"}, "expected": "no"}]} | skipped)
    assert project("run").code == 0
    assert project.rows()[0]["scores"][0]["status"] == "fail"


@pytest.mark.parametrize(
    ("marks", "code"), [("ppppf", 0), ("pppff", 1), ("ppppe", 0), ("pppfe", 3), ("eeeee", 3)]
)
def test_a_python_rule_holds_only_if_no_error_could_change_it(project, server, marks, code):
    project.settings(n_tries=5, group_tries=False)
    project.prompt(tests={"metrics_rollup": {"name": "one_slip", "code": "result = num_fails < 2"}})
    scripted(server, marks)
    assert project("run").code == code


def test_a_python_rule_sees_skipped_metrics_apart(project):
    code = "result = (num_passes, num_fails, num_skip_passes, num_skip_fails) == (3, 0, 0, 3)"
    metrics = ["exact_match", {"contains": "absent", "skip": True}]
    project.prompt(metrics=metrics, tests={"metrics_rollup": {"name": "r", "code": code}})
    assert project("run", "n_tries=3").code == 0


def test_a_python_rule_cannot_count_on_a_skipped_metric_that_crashed(project):
    rollup = {"name": "r", "code": "result = num_fails + num_skip_fails == 0"}
    metrics = ["exact_match", {"code": "1/0", "skip": True}]
    project.prompt(metrics=metrics, tests={"metrics_rollup": rollup})
    assert project("run").code == 3


@pytest.mark.parametrize("code", ["result = 1/0", "passed = True", "result = 'no'"])
def test_a_broken_python_rule_is_inconclusive(project, code):
    project.prompt(tests={"metrics_rollup": {"name": "mine", "code": code}})
    ran = project("run")
    assert ran.code == 3
    assert "The rule mine failed" in ran.text
