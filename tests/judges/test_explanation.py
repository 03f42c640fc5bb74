"""A judge is asked for an explanation, and stored runs know that field as its reasoning."""

import json

import pytest

from tests.formats.test_released_formats import released  # noqa: F401


@pytest.mark.parametrize("name", ["explanation", "reasoning"])
@pytest.mark.parametrize("model", ["anthropic/claude-haiku-4-5", "gemini/gemini-3.5-flash-lite"])
def test_it_is_asked_for_an_explanation_and_either_name_is_read(project, server, model, name):
    verdict = json.dumps({name: "It greets.", "score": 5})
    server.script = lambda asked: verdict if asked.schema else None
    project.prompt(metrics=[{"judge": {"rubric": "Polite.", "scale": "1-5", "pass_at": 4}}])
    assert project("run", f"judge_model={model}").code == 0
    assert list(server.requests[-1].schema["properties"]) == ["explanation", "score"]
    assert "reasoning" not in json.dumps(server.requests[-1].body)
    assert project.rows()[0]["scores"][0]["reason"] == "It greets."


def test_verdicts_that_an_earlier_release_stored_are_not_asked_for_again(project, released, server):  # noqa: F811
    assert project("run", "cache=true").code == 1
    assert [asked.prompt for asked in server.requests if asked.schema] == []
