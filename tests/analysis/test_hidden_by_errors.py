"""Errors in some of a case's tries must not hide a regression."""

import pytest

from tests.helpers.project import many

APP = """
import os

def app(call):
    if call.number <= int(os.environ["BROKEN_TRIES"]) and call.input["x"] < os.environ["BELOW"]:
        {broken}
    return call.input["x"]

def metric(sample):
    return 1 / (len(sample.response) - 1) > 0
"""


def exit_codes(project, monkeypatch, broken, tries, below="x", **keys):
    """Of `run --baseline` and `compare`, once the first `tries` of the cases `below` break."""
    project.write("app.py", APP.format(broken=broken))
    project.settings(model="python/app.py:app", n_tries=5)
    many(project, 20, **keys)
    monkeypatch.setenv("BELOW", below)
    monkeypatch.setenv("BROKEN_TRIES", "0")
    assert project("run").code in (0, 1)
    monkeypatch.setenv("BROKEN_TRIES", str(tries))
    return project("run", "--baseline", "1").code, project("compare", "--fail-on-regression").code


@pytest.mark.parametrize("tries, below, code", [(2, "x", 3), (1, "x", 3), (1, "w1", 0)])
def test_an_application_that_now_crashes_on_some_tries(project, monkeypatch, tries, below, code):
    assert exit_codes(project, monkeypatch, "raise ValueError", tries, below) == (code, code)


@pytest.mark.parametrize("tries, below, code", [(4, "x", 3), (1, "x", 3), (4, "w1", 0)])
def test_a_metric_that_now_breaks_on_some_failing_tries(project, monkeypatch, tries, below, code):
    metrics = [{"contains": "never"}, {"python": "app.py:metric"}]
    codes = exit_codes(project, monkeypatch, 'return "?"', tries, below, metrics=metrics)
    assert codes == (code, code)
