"""The judge that suggests reviews sees a prompt's images."""

import base64
import json

import pytest

from tests.helpers.project import MODEL
from tests.helpers.reviews import hand_in


@pytest.fixture
def pictures(project, server):
    """A run of three cases with a picture each, of which Ann has reviewed the first."""
    project.settings(judge_model=MODEL)
    for name in "abc":
        project.write(f"{name}.png", f"picture {name}".encode())
    cases = [{"name": name, "input": {"x": name}, "expected": "red"} for name in "abc"]
    message = {"role": "user", "content": "SAY red", "images": ["<<x>>.png"]}
    project.prompt(None, cases=cases, messages=[message])
    assert project("run").code == 0
    assert hand_in(project, [{"case": "a", "reviewer": "ann", "score": 3}]).code == 0
    server.requests.clear()
    return project


def suggest(project, *options):
    return project("review", "suggest", "--reviewer", "ann", *options)


def pictures_sent(server):
    encoded = {name: base64.b64encode(f"picture {name}".encode()).decode() for name in "abc"}
    bodies = [json.dumps(asked.body) for asked in server.requests]
    return sorted([name for name in encoded if encoded[name] in body] for body in bodies)


def test_each_draft_gets_its_own_image_and_so_does_calibration(pictures, server):
    assert suggest(pictures).code == 0
    assert pictures_sent(server) == [["a"], ["b"], ["c"]]


def test_a_judge_without_vision_is_refused_before_any_call(pictures, server):
    done = suggest(pictures, "judge_model=openai/gpt-3.5-turbo")
    assert (done.code, len(server.requests)) == (2, 0)
    assert "cannot see" in done.text


def test_an_image_that_has_changed_since_the_run_gives_no_draft(pictures, server):
    pictures.write("b.png", b"another picture")
    done = suggest(pictures)
    assert (done.code, pictures_sent(server)) == (3, [["a"], ["c"]])
    assert "b.png" in done.text
