"""The way that a JSON reply is written does not hide anything from a ban."""

import json

import pytest

from tests.helpers.project import score


@pytest.mark.parametrize("frame", ["{}", "```json\n{}\n```"])
@pytest.mark.parametrize("kind", ["contains", "regex"])
@pytest.mark.parametrize(
    ("banned", "said", "status"),
    [
        ("Zürich", "Go to Zürich.", "fail"),
        ("I can't", "I can’t.", "fail"),
        ("密码", "你的密码", "fail"),
        ("the code", "the\ncode", "fail"),
        ('say "yes"', 'I say "yes".', "fail"),
        ("Zürich", "Go to Genève.", "pass"),
    ],
)
def test_escapes_hide_no_banned_text(frame, kind, banned, said, status):
    reply = frame.format(json.dumps({"answer": [said]}))
    assert score({"not": {kind: banned}}, reply).status == status


@pytest.mark.parametrize(
    ("reply", "status"),
    [('```json\n{"ssn": 1}\n```', "fail"), ('```json\n{"id": 1}\n```', "pass"), ("No.", "pass")],
)
def test_a_code_block_hides_no_banned_shape(reply, status):
    ban = {"not": {"json": {"schema": {"type": "object", "required": ["ssn"]}}}}
    assert score(ban, reply).status == status
