"""`contains` tells a choice's letter from the English words "a" and "I"."""

import pytest

from tests.helpers.project import score


@pytest.mark.parametrize(
    ("letter", "reply"),
    [
        ("A", "A good choice is C"),
        ("A", "C. A **better** fit, I think."),
        ("A", "Answer: A close call, but C"),
        ("A", "Reasons:\n- A 5% rise means C"),
        ("A", 'It says "A bird sings", so C.'),
        ("A", "A French city: C"),
        ("a", "That is a good case for c"),
        ("I", "I think it is C"),
        ("I", "Well, I'd say C"),
    ],
)
def test_a_word_is_no_choice(letter, reply):
    for ignore_case in False, True:
        metric = {"contains": letter, "ignore_case": ignore_case}
        assert score(metric, reply).status == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        "A",
        "A. Paris",
        "A (Paris)",
        "A is right",
        "Answer: A because it fits",
        "Option A works",
        "A good choice is A",
        "A\nExplanation follows",
        "A B C",
        "**A** fits",
    ],
)
def test_a_choice_is_found(reply):
    assert score({"contains": "A"}, reply).status == "pass"
    assert score({"contains": "a", "ignore_case": True}, reply).status == "pass"
