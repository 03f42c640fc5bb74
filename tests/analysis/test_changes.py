"""`compare` sees a change in any metric, in cost and latency, and by tag."""

import json
import random

import pytest
from scipy import stats as scipy_stats

from llmeval.core import stats
from tests.helpers.project import many
from tests.helpers.recorded import case, record

GATE = "--fail-on-regression"
CODE = """
import json
from llmeval import Grade

def bare(sample):
    return json.loads(sample.response)["a"]

def other(sample):
    return json.loads(sample.response)["b"]

def ranged(sample):
    return Grade(bare(sample), min=0, max=10, passed=True)

def toxicity(sample):
    return Grade(bare(sample), min=0, max=10, passed=bare(sample) < 9)

def undirected(sample):
    return Grade(bare(sample), passed=True)
"""
RECALL = {"name": "recall", "python": "m.py:bare", "pass_at": 0.5}


def run(project, replies, metrics, **keys):
    """A reply is its text, the value `a`, or a mapping."""
    project.write("m.py", CODE)
    data = [each if isinstance(each, str | dict) else {"a": each} for each in replies]
    texts = [each if isinstance(each, str) else json.dumps(each) for each in data]
    cases = [{"input": {"x": n}, "outputs": [text]} | keys for n, text in enumerate(texts)]
    record(project, cases, metrics=metrics)


def compared(project):
    outcome = project("compare", GATE, "--format", "json")
    [pair] = outcome.json["comparisons"]
    return outcome.code, pair, {change["name"]: change for change in pair["metrics"]}


def test_a_fall_in_a_score_is_a_regression_while_every_case_passes(project):
    run(project, [1.0] * 20, [RECALL])
    run(project, [0.55] * 20, [RECALL])
    code, pair, metrics = compared(project)
    recall = metrics["recall"]
    assert (code, pair["outcome"], pair["difference"]) == (1, "worse", 0)
    assert (recall["before"], recall["after"], recall["difference"]) == (1, 0.55, -0.45)
    assert recall["interval"][0] <= -0.45 <= recall["interval"][1] < 0
    assert recall["p_value"] == pytest.approx(2**-19)
    for form in "terminal", "md", "html":
        assert "recall fell from 1 to 0.55" in project("compare", "--format", form).text
    assert "BETTER Better: recall rose" in project("compare", 2, 1).text


@pytest.mark.parametrize(
    ("metric", "before", "after", "codes"),
    [
        ({"python": "m.py:ranged"}, 9, 7, (1, 0)),
        ({"python": "m.py:bare", "pass_at": 100}, 900, 700, (1, 0)),
        ({"code": "metric = len(actual)", "pass_at": 1}, "long", "no", (1, 0)),
        ({"not": {"python": "m.py:bare", "pass_at": 100}}, 9, 7, (0, 1)),
        ({"similarity": {"min": 0.1, "value": "abcdef"}}, "abcdef", "abc", (1, 0)),
        ({"python": "m.py:undirected"}, 9, 7, (0, 0)),
        ({"python": "m.py:undirected"}, 1.0, 0.55, (3, 0)),
        ({"code": "metric = 1 / len(actual)\nresult = metric > 0.1"}, "a", "ab", (3, 0)),
        ({"python": "m.py:undirected", "skip": True}, 1.0, 0.55, (0, 0)),
        ({"python": "m.py:ranged", "skip": True}, 9, 7, (0, 0)),
        ({"max_length": 50}, "a long reply", "short", (0, 0)),
        ({"number": {"value": 10, "tolerance": 5}}, "12", "10", (0, 0)),
    ],
)
def test_only_a_turn_for_the_worse_counts(project, metric, before, after, codes):
    for value in before, after:
        run(project, [value] * 12, [metric, {"min_length": 1}])
    assert (project("compare", 1, 2, GATE).code, project("compare", 2, 1, GATE).code) == codes


def test_a_bare_share_whose_high_values_fail_is_in_doubt_if_it_rises(project):
    code = "import json\nmetric = json.loads(actual)['a']\nresult = metric < 0.9"
    for value in 0.2, 0.5:
        run(project, [value] * 12 + [1], [{"name": "toxic", "code": code}])
    rise, fall = project("compare", 1, 2, GATE), project("compare", 2, 1, GATE)
    assert (rise.code, '"toxic" went from 0.262 to 0.538' in rise.text, fall.code) == (3, True, 0)


def test_a_range_whose_high_values_fail_is_better_low(project):
    run(project, [5] * 12 + [10], [{"python": "m.py:toxicity"}])
    run(project, [2] * 12 + [10], [{"python": "m.py:toxicity"}])
    code, pair, metrics = compared(project)
    assert (code, pair["outcome"], metrics["toxicity"]["difference"]) == (
        0,
        "better",
        pytest.approx(-36 / 13),
    )


def test_renaming_and_reordering_metrics_hides_no_fall(project):
    other = {"name": "other", "python": "m.py:other", "pass_at": 0}
    run(project, [{"a": 1, "b": 0.6}] * 12, [RECALL, other])
    run(project, [{"a": 0.6, "b": 1}] * 12, [other | {"name": "recall"}, RECALL | {"name": "new"}])
    code, _, metrics = compared(project)
    assert (code, metrics["new"]["outcome"], metrics["recall"]["outcome"]) == (1, "worse", "better")


def test_a_changed_metric_is_shown_but_proves_nothing(project):
    run(project, [{"a": 1, "b": 0.6}] * 12, [RECALL])
    run(project, [{"a": 1, "b": 0.6}] * 12, [RECALL | {"python": "m.py:other"}])
    code, _, metrics = compared(project)
    assert (code, metrics["recall"]["after"], metrics["recall"]["outcome"]) == (3, 0.6, "unclear")


def test_a_metric_that_breaks_behind_a_failing_one_is_not_green(project):
    run(project, [1] * 12, [RECALL, {"contains": "never"}])
    run(project, ["not JSON"] * 12, [RECALL, {"contains": "never"}])
    outcome = project("compare", GATE)
    assert outcome.code == 3
    assert '"recall" now ends in an error on 12 of 12' in outcome.text


def test_the_number_of_tests_is_allowed_for(project):
    run(project, [1] * 20, [RECALL])
    run(project, [0.9] * 6 + [1] * 14, [RECALL])
    code, _, metrics = compared(project)
    assert (code, metrics["recall"]["adjusted_p_value"]) == (0, pytest.approx(3 / 32))


def test_six_broken_cases_are_a_regression_beside_noisy_metrics(project):
    noise = {"python": "m.py:other", "pass_at": 0}
    run(project, [{"a": 1, "b": n % 2} for n in range(20)], [RECALL, noise])
    run(project, [{"a": int(n >= 6), "b": 1 - n % 2} for n in range(20)], [RECALL, noise])
    code, _, metrics = compared(project)
    assert (code, metrics["recall"]["outcome"]) == (1, "worse")


def test_more_tries_alone_are_no_regression(project):
    """One try at 80% passes all ten cases now and then, and five tries nearly never do."""
    record(project, ["+"] * 10)
    record(project, ["x++++", "+x+++", "++x++", "+++x+", "++++x"] * 2)
    code, pair, _ = compared(project)
    assert (code, pair["p_value"]) == (0, pytest.approx(0.5))


def test_tags(project):
    tags = [["safety"]] * 8 + [["faq"]] * 8
    for marks in "+" * 8 + "x" * 8, "x" * 8 + "+" * 8:
        record(project, [case(n, mark, tags=tags[n]) for n, mark in enumerate(marks)])
    _, pair, _ = compared(project)
    found = [(tag["name"], tag["difference"], tag["outcome"]) for tag in pair["tags"]]
    assert found == [("faq", 1, "better"), ("safety", -1, "worse")]
    assert "tag safety worse 100% 0% -100" in project("compare").text


def test_cost_and_latency_are_shown_and_never_gate(project):
    project.write(
        "app.py",
        """
        from llmeval import Reply

        def cheap(call):
            return Reply(call.input["x"], cost=0.01)

        def dear(call):
            return Reply(call.input["x"], cost=0.03)
        """,
    )
    many(project, 12)
    for name in "cheap", "dear":
        project("run", f"model=python/app.py:{name}")
    code, _, metrics = compared(project)
    assert (code, metrics["cost"]["difference"], metrics["latency"]["cases"]) == (0, 0.02, 12)
    assert "cost worse $0.01 $0.03 +$0.02" in project("compare").text


@pytest.mark.parametrize("count", [2, 5, 11, 12, 40])
def test_the_interval_of_a_mean_without_a_range_is_students(project, count):
    values = [random.Random(n).gauss(1e6, 3) for n in range(count)]
    run(project, values, [RECALL])
    [score] = project.variants()[0]["scores"]
    low, high = scipy_stats.ttest_1samp(values, 0).confidence_interval()
    assert score["interval"] == pytest.approx([low, high], abs=(high - low) / 100)


def test_the_interval_of_a_mean_stays_within_its_range(project):
    run(project, [10] * 10, [{"python": "m.py:ranged"}])
    [score] = project.variants()[0]["scores"]
    assert score["interval"] == pytest.approx([10 * end for end in stats.mean_interval([1] * 10)])
    assert "10 (0 to 10) 6.62 to 10" in project("report").text
