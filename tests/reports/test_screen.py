"""The one screen that ends a run, and errors that share a cause."""

import pytest

from llmeval.analysis.errors import without_particulars
from tests.helpers.project import many
from tests.helpers.recorded import CHECK, case, record

APP = """
import uuid

def fine(call):
    return call.input["x"]

def wrong(call):
    return "a long and wrong reply\\n" * 50

def down(call):
    raise RuntimeError(f"the backend failed, request {uuid.uuid4()}")
"""


def height(outcome):
    lines = outcome.out.splitlines()
    assert max(map(len, lines)) <= 80
    return len(lines)


def test_a_failure_is_named_with_its_reason_and_the_next_command(project):
    outcome = record(project, ["+", case(2, "x", name="carry")], metrics=["exact_match"])
    assert (
        'FAIL carry ✗ 0/1 input x="q2" reply "no", expected "yes" why exact_match' in outcome.text
    )
    assert '"llmeval report 1"' in outcome.text and '"llmeval run --failed"' in outcome.text


def test_a_large_sweep_fits_and_loses_nothing_that_bears_on_the_verdict(project):
    project.write("app.py", APP)
    project.settings(gates=[{"metric": "max_length", "max_mean": 10}])
    many(project, 12, metrics=["exact_match", {"max_length": 100}])
    models = "model=python/app.py:fine,python/app.py:wrong,python/app.py:down"
    outcome = project("run", models, "seed=range(10)")
    assert outcome.code == 1 and height(outcome) <= 24
    shown = " ".join(outcome.out.split())
    for fact in (
        "120 of 360 cases passed across 30 variants",
        "10 gates failed",
        "answered wrongly",
        "the backend failed",
        "case 1 in wrong seed=",
        "Cost:",
    ):
        assert fact in shown


def test_a_gate_on_a_baseline_fits_too(project):
    record(project, ["+"] * 30)
    outcome = record(project, ["x"] * 30, "--baseline", "1")
    assert outcome.code == 1 and height(outcome) <= 24
    assert "BROKEN case" in outcome.text and '"llmeval compare 1 2"' in outcome.text


def test_a_remark_on_a_metric_that_does_not_gate_names_its_case(project):
    aside = {"name": "short", "contains": "yes", "skip": True}
    cases = ["+", {"name": "wordy", "input": {"x": 1}, "expected": "y" * 9, "outputs": ["y" * 9]}]
    assert "Lowest" not in record(project, cases, metrics=[CHECK, aside]).text
    assert "Lowest short, on case wordy:" in project("report").text


def test_errors_that_differ_only_in_an_id_have_one_cause(project):
    project.write("app.py", APP)
    many(project, 60)
    project("run", "model=python/app.py:fine")
    project("run", "model=python/app.py:down")
    [cause] = project("report", 2, "--format", "json").json["runs"][0]["errors"]
    assert (cause["tries"], cause["cases"]) == (60, ["1", "2", "3", "4", "5"])
    for text in project("report").text, project("compare").text:
        assert text.count("RuntimeError: the backend failed") == 1
        assert "60 tries:" in text and "(cases 1, 2, 3 and more)" in text


@pytest.mark.parametrize(
    ("pattern", "first", "second", "alike"),
    [
        ("HTTP 500: sorry ({})", "req_011CPxy7", "req_98abQ", True),
        ('{{"request_id": "{}"}}', "abc", "x-17", True),
        ("Request ID: {}.", "7", "8", True),
        ("failed at {}", "2027-01-02T10:00:01.5", "2027-01-02T10:00:02", True),
        ("trace {}", "4bf92f3577b34da6", "00f067aa0ba902b7", True),
        ("Try again in {}.", "1.2s", "340ms", True),
        ("HTTP {}: sorry", "500", "503", False),
        ("no model {}", "claude-3-5-sonnet-20241022", "claude-3-5-sonnet-20240620", False),
        ("KeyError: {}", "'internationalisation'", "'compartmentalisation'", False),
    ],
)
def test_what_counts_as_the_same_cause(pattern, first, second, alike):
    masked = {without_particulars(pattern.format(part)) for part in (first, second)}
    assert (len(masked) == 1) == alike
