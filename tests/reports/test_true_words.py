"""What the lists of runs say of a race, what the gate advises, and counts of one."""

import pytest

from tests.helpers.project import many, score
from tests.helpers.racing import race
from tests.helpers.standin import error
from tests.helpers.viewing import ask, start  # noqa: F401


@pytest.fixture
def sweep(project, server):
    """Two variants, of which the one that says "yes" passes every case."""

    def write(cases):
        project.write("d.jsonl", [{"n": n, "expected": "yes"} for n in range(cases)])
        project.prompt("<<word>> <<n>>", cases=[], dataset="d.jsonl")
        project.settings(vars={"word": "yes"}, retries=0)
        server.script = lambda asked: asked.prompt.split()[0]
        return "vars.word=yes,no"

    return write


@pytest.mark.parametrize("cases", [1, 300], ids=["every case run", "ended early"])
def test_a_race_with_a_winner_is_listed_as_one(project, sweep, start, cases):  # noqa: F811
    assert race(project, sweep(cases))["notices"] == []
    listing = project("runs").text
    assert " WINNER race" in listing and "NO WINNER" not in listing and "partial" not in listing
    (row,) = ask(start("view"), "runs", page=0)["rows"]
    assert (row["word"], row["verdict"]) == ("WINNER", "pass")


def test_a_race_without_a_winner_is_listed_as_one(project, server, sweep):
    overrides = sweep(3)
    server.script = lambda asked: "no"
    project.settings(vars={"word": "yes"}, gates=[{"min_pass_rate": 0.9}])
    assert project("race", overrides).code == 3
    listing = project("runs").text
    assert "NO WINNER" in listing and "FAIL" not in listing


def test_a_winner_does_not_outlast_a_race_that_is_resumed_and_stopped(project, server, sweep):
    sweep(300)
    server.script = lambda asked: "yes"
    race(project, "vars.word=a,b", "--within", "30")
    server.script = lambda asked: error(401, "no")
    race(project, "--resume", "--within", "0", code=3)
    assert "NO WINNER (partial)" in project("runs").text


@pytest.mark.parametrize("command", [["run", "--baseline"], ["compare", "--fail-on-regression"]])
def test_a_proven_regression_is_not_followed_by_advice_to_accept_it(project, server, command):
    many(project, 12)
    project("run")
    project("export", "--format", "baseline", "-o", "baseline.json")
    many(project, 12, metrics=["exact_match", {"max_length": 50}])  # the checks change too
    server.script = lambda asked: "wrong"
    project("run")
    outcome = project(*command, "baseline.json")
    assert (outcome.code, "Significant regression" in outcome.text) == (1, True)
    assert "accept this run" not in outcome.text and "rescore" not in outcome.text


@pytest.mark.parametrize(
    ("metric", "reply", "start_of_reason"),
    [
        ({"max_length": 0}, "a", "1 character, "),
        ({"max_length": 0}, "ab", "2 characters, "),
        ({"min_length": {"limit": 2, "unit": "words"}}, "one", "1 word, "),
    ],
)
def test_a_count_of_one_is_singular(project, metric, reply, start_of_reason):
    assert score(metric, reply).reason.startswith(start_of_reason)
