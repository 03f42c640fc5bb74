"""Lists that a cell writes with a separator."""

import pytest

import llmeval
from tests.helpers.project import score


@pytest.mark.parametrize(
    ("metric", "reply", "expected", "status"),
    [
        ({"one_of": {"split": ";"}}, "Bombay", "Mumbai; Bombay;", "pass"),
        ({"one_of": {"split": ";"}}, "", "Mumbai;; Bombay;", "fail"),
        ({"one_of": {"split": ";"}}, "Mumbai; Bombay", "Mumbai; Bombay", "fail"),
        ("one_of", "Bombay", "Mumbai; Bombay", "fail"),
        ({"contains": {"split": "|"}}, "Bombay is Mumbai", "Mumbai | Bombay", "pass"),
        ({"contains": {"split": "|"}}, "Bombay", "Mumbai | Bombay", "fail"),
        ({"contains": {"split": ";", "any": True}}, "17", "7; seven;", "fail"),
        ({"not": {"contains": {"split": ";"}}}, "It is Bombay.", "Mumbai; Bombay", "fail"),
        ({"contains": "a1; b2", "split": ";"}, "b2 a1", "", "pass"),
    ],
)
def test_split(metric, reply, expected, status):
    assert score(metric, reply, expected).status == status


@pytest.mark.parametrize("kind", ["contains", "one_of"])
def test_separators_alone_are_no_expectation(kind):
    with pytest.raises(llmeval.ConfigError, match="not empty"):
        score({kind: {"split": ";"}}, "a", " ; ")
