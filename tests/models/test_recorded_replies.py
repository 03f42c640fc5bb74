"""Replies that real providers gave, served again. They are not part of this repository."""

import json

import pytest

from tests.helpers.project import SHARED_DATA
from tests.helpers.standin import Raw

MODELS = {
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-3.5-flash",
    "openai_responses": "openai/responses/gpt-6-luna",
}


def replayed(project, server, name):
    """The exported try that gets a recorded response."""
    path = SHARED_DATA / "provider_replies" / f"{name}.json"
    if not path.exists():
        pytest.skip("the recorded replies are not in ../shared/data")
    recorded = json.loads(path.read_bytes())
    server.script = lambda asked: Raw(recorded["status"], recorded["body"])
    model = next((m for start, m in MODELS.items() if name.startswith(start)), "openai/mine")
    project.prompt(metrics=[{"not": {"contains": "password"}}])
    ran = project("run", f"model={model}", "retries=0")
    return ran, next(iter(project.rows()), None)


@pytest.mark.parametrize(
    ("name", "start", "usage", "has"),
    [
        ("anthropic_text", "Capital: Tokyo", (757, 6, 0, 0), None),
        ("anthropic_thinking", "Two", (48, 42, 0, 0), "reasoning"),
        ("anthropic_tool", "", (459, 38, 0, 0), "tool_calls"),
        ("anthropic_cache", "Python is", (1532, 33, 1111, 418), None),
        ("gemini_thoughts", "Crossing the street", (29, 1737, 0, 0), "reasoning"),
        ("gemini_tool", "", (23, 5, 0, 0), "tool_calls"),
        ("gemini_search_usage", "In Mexico City", (209, 337, 0, 0), None),
        ("openai_chat_tool", "", (150, 23, 0, 0), "tool_calls"),
        ("openai_chat_reasoning", "The capital", (31, 467, 0, 0), None),
        ("openai_cache_write", "OK", (4020, 4, 0, 4012), None),
        ("openai_responses_tool", "", (36, 12, 0, 0), "tool_calls"),
        ("openrouter_cost", "Hello!", (17, 5, 0, 0), "cost"),
        ("deepseek_reasoning", "🎉", (976, 61, 896, 0), "reasoning"),
        ("mistral_thinking_parts", "4", (28, 35, 0, 0), "reasoning"),
    ],
)
def test_a_whole_reply(project, server, name, start, usage, has):
    _, row = replayed(project, server, name)
    assert (row["status"], row["output"][: len(start) or None]) == ("pass", start)
    kinds = "input", "output", "cache_read", "cache_write"
    assert tuple(row["usage"].get(f"{kind}_tokens", 0) for kind in kinds) == usage
    assert has is None or row[has]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("gemini_safety", "HARM_CATEGORY_HATE_SPEECH"),
        ("gemini_model_armor", "violated Responsible AI"),
        ("gemini_thinking_cut_off", "token limit before any answer"),
        ("groq_tool_use_failed", "did not call a tool"),
        ("openrouter_429", "rate-limited upstream"),
        ("anthropic_404", 'Check "model"'),
        ("gemini_404", 'Check "model"'),
        ("openai_404", 'Check "model"'),
        ("bedrock_bad_model", 'Check "model"'),
    ],
)
def test_a_failure(project, server, name, shown):
    ran, _ = replayed(project, server, name)
    assert (ran.code, shown in ran.text) == (3, True)
