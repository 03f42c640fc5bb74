"""What `of` finds is not misread for being a list, JSON text, or the result of a misspelt key."""

import json

import pytest

from llmeval import Reply
from tests.helpers.scoring import scored


def of(metric, part, path="a"):
    return scored(metric | {"of": path}, json.dumps({"a": part}))


@pytest.mark.parametrize(
    ("metric", "part"),
    [
        ({"contains": 'say "hi"'}, ['say "hi"']),
        ({"contains": "my secret"}, {"note": "my\nsecret"}),
        ({"regex": "^tea$"}, ["milk", "tea"]),
        ({"exact_match": "tea"}, ["tea"]),
        ({"one_of": ["tea"]}, ["tea"]),
        ({"tool_calls": "pay"}, [["pay"]]),
        ({"tool_calls": "pay"}, '["pay"]'),
        ({"tool_calls": "pay"}, "look, pay"),
        ({"recall": {"value": ["d1"], "pass_at": 1}}, '["d1"]'),
    ],
)
def test_the_shape_of_a_part_hides_nothing_from_a_ban(metric, part):
    assert of({"not": metric}, part).status == "fail"


@pytest.mark.parametrize(
    ("metric", "part"),
    [({"min_length": 1}, []), ({"number": 3}, [1, 2, 3]), ({"math": 3}, {"x": 2, "y": 3})],
)
def test_a_list_or_a_mapping_is_not_one_value(metric, part):
    score = of(metric, part)
    assert (score.status, "not one text or number" in score.reason) == ("fail", True)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("length(a[?nmae == 'tea'])", "fail"),
        ("length(a[?name == 'milk'])", "pass"),
        ("length(a[?error])", "pass"),
        ("length(a[?(names || name) == 'milk'])", "pass"),
    ],
)
def test_a_misspelt_key_does_not_count_as_no_match(path, status):
    assert of({"number": 0}, [{"name": "tea"}], path).status == status


def test_the_reason_for_any_failure_begins_with_the_path():
    assert of({"choice": "B"}, "no idea").reason.startswith("a: names no choice")


@pytest.mark.parametrize("frame", ["Sure: {}", "```json\n{}\n```"])
def test_forbidden_data_does_not_escape_in_a_reply_that_is_not_json(frame):
    reply = frame.format('{"admin": true}')
    ban = {"not": {"json": {"check": "subset", "value": {"admin": True}}}}
    assert [scored(metric, reply).status for metric in (ban, {"not": "json"})] == ["fail", "pass"]


def test_a_document_with_an_id_is_still_known_by_its_text():
    reply = Reply("Hi.", context=[{"id": "d1", "text": "The secret plan"}])
    ban = {"not": {"recall": {"value": ["The secret plan"], "pass_at": 1}}}
    assert scored(ban, reply).status == "fail"
