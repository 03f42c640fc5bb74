"""The command that a page offers for a case runs that case, and no other."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core.types import Case
from llmeval.datasets import select
from llmeval.datasets.selection import pattern_for
from llmeval.reports.rerun import case_word

NAMES = [
    *("2*3", "2+3", "*", "***", "???", "a?", "ab", "[ab]", "a", "a\nb", "a\tb", "a b", "a\\"),
    *("${x}", "#{x}", "\\${x}", "2\\u{2a}3", "a\xa0b", "null", "it's \\'"),
]


def test_each_awkward_name_is_rerun_alone(project):
    project.settings(model="recorded")
    rows = [{"name": name, "input": {"x": name}, "output": "a", "expected": "a"} for name in NAMES]
    project.write("d.jsonl", rows)
    project.prompt(cases=[])
    for name in NAMES:
        word = case_word(Case(name=name))
        assert word.isprintable()
        assert (done := project("run", "dataset=d.jsonl", *shlex.split(word))).code == 0, done.text
        assert [row["case"] for row in project.rows()] == [name]


@given(st.sets(st.text("*?[]\\u{}2a$\n\U000e0001", min_size=1, max_size=7), min_size=1))
def test_a_pattern_selects_only_its_own_case(names):
    cases = [Case(name=name) for name in names]
    for case in cases:
        assert list(select(cases, names=[pattern_for(case.name)])) == [case]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("2*3", ["2*3", "2+3", "2\\u{2a}3"]), ("*\\u{2a}*", ["2*3", "*", "***"]), ("[*", ["[ab]"])],
)
def test_a_star_is_still_a_wildcard(pattern, names):
    assert [c.name for c in select([Case(name=n) for n in NAMES], names=[pattern])] == names
