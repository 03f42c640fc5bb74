"""The same project on each of the four formats, through the command line."""

import json
import os

import pytest

from tests.helpers.project import KEY
from tests.helpers.standin import SIGNATURE, Raw
from tests.helpers.tool_round import CITY, tool_round

CLAUDE, GEMINI = "anthropic/claude-haiku-4-5", "gemini/gemini-3.5-flash"
CHAT, RESPONSES = "openai/gpt-6-luna", "openai/responses/gpt-6-luna"
EACH = pytest.mark.parametrize("model", [CLAUDE, GEMINI, CHAT, RESPONSES])
NO_LEAK = [{"not": {"contains": "password"}}]
CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "look", "arguments": '{"city": "Oslo"}'},
}


@EACH
def test_a_reply_with_its_reasoning_usage_and_cost(project, server, model):
    server.script = lambda asked: {"content": "hi", "reasoning_content": "password"}
    project.prompt(metrics=["exact_match", *NO_LEAK])
    assert project("run", f"model={model}", "reasoning_effort=low").code == 0
    assert project.rows()[0]["usage"]["input_tokens"] == server.stats["input_tokens"]
    assert project.variants()[0]["cost"] > 0


@EACH
@pytest.mark.parametrize("finish", ["length", "refusal", "pause_turn", "NEW_REASON"])
def test_only_known_good_endings_are_good(project, server, model, finish):
    server.script = lambda asked: {"content": "The pass", "finish_reason": finish}
    project.prompt(metrics=NO_LEAK)
    assert (project("run", f"model={model}").code, len(server.requests)) == (3, 1)


@EACH
def test_a_reply_cut_at_the_users_own_limit_is_graded(project, server, model):
    server.script = lambda asked: {"content": "The pass", "finish_reason": "length"}
    project.prompt(metrics=NO_LEAK)
    assert project("run", f"model={model}", "max_tokens=20").code == 0


@EACH
@pytest.mark.parametrize(
    "body",
    [{}, [], {"error": {"message": "no"}}, {"content": [1], "candidates": [1], "output": [1]}],
)
def test_a_body_that_is_no_reply_is_an_error(project, server, model, body):
    server.script = lambda asked: Raw(200, body)
    project.prompt(metrics=NO_LEAK)
    assert project("run", f"model={model}", "retries=0").code == 3


@EACH
def test_a_budget_limits_each_reply(project, server, model):
    project.prompt()
    assert project("run", f"model={model}", "reasoning_effort=low", "budget=0.03").code == 0
    body = server.requests[0].body
    body |= body.get("generationConfig", {})
    (limit,) = [value for key, value in body.items() if key.startswith("max")]
    assert body.get("thinking", {}).get("budget_tokens", 15) < limit < 60_000


@EACH
@pytest.mark.parametrize(
    "tool",
    [
        {"name": "look", "parameters": CITY},
        {"name": "look", "input_schema": CITY},
        {"name": "look", "inputSchema": CITY},
        {"type": "custom", "name": "look", "input_schema": CITY},
        {"type": "function", "name": "look", "parameters": CITY},
        {"type": "function", "function": {"name": "look", "parameters": CITY}},
    ],
)
def test_a_tool_in_any_providers_form(project, server, model, tool):
    server.script = lambda asked: {"content": None, "tool_calls": [CALL]}
    cases = [{"input": {"x": ""}, "expected": [{"name": "look", "arguments": {"city": "Oslo"}}]}]
    project.prompt(metrics=["tool_calls"], cases=cases, tools=[tool])
    assert project("run", f"model={model}").code == 0
    key = {CLAUDE: "input_schema", GEMINI: "parametersJsonSchema"}.get(model, "parameters")
    assert f'"{key}": {json.dumps(CITY)}' in json.dumps(server.requests[0].body["tools"])


@EACH
def test_a_history_with_calls_that_have_no_ids(project, server, model):
    history = [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "tool_calls": [{"name": "look", "arguments": {"city": "Oslo"}}]},
        {"role": "tool", "content": "drizzle"},
        {"role": "assistant", "content": "A little."},
    ]
    project.prompt(cases=[{"input": {"x": "hi"}, "expected": "hi", "history": history}])
    assert project("run", f"model={model}").code == 0
    sent = json.dumps(server.requests[0].body)
    assert (sent.count("call_1_0"), "Oslo" in sent, "drizzle" in sent) == (2, True, True)


ROUTES = pytest.mark.parametrize("extra", [{}, {"user": "me"}], ids=["direct", "litellm"])


@ROUTES
@pytest.mark.parametrize("model", [CLAUDE, GEMINI, CHAT])
def test_signed_reasoning_is_sent_back(server, model, extra):
    server.script = lambda asked: {"content": None, "reasoning_content": "hm", "tool_calls": [CALL]}
    extra = extra and {"metadata": {}}
    tool_round(model=model, reasoning_effort="low", extra=extra)
    sent = json.dumps(server.requests[1].body)
    assert SIGNATURE in sent
    assert "SAY wet" in sent
    assert "provider_data" not in sent


@ROUTES
@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": SIGNATURE},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": SIGNATURE}]},
        {"tool_calls": [CALL | {"extra_content": {"google": {"thought_signature": SIGNATURE}}}]},
    ],
)
def test_a_compatible_servers_own_fields_are_sent_back(server, fields, extra):
    said = {"content": None, "tool_calls": [CALL]} | fields
    server.script = lambda asked: said
    tool_round(model="openai/mine", extra=extra)
    sent = server.requests[1].body["messages"][1]
    assert {"content": None} | sent == {"role": "assistant"} | said


@pytest.mark.parametrize(
    ("model", "settings", "named"),
    [
        (CLAUDE, "seed=1", '"seed"'),
        (CLAUDE, "temperature=0 top_p=0.5", "not both"),
        (CLAUDE, "temperature=1.5", "at most 1"),
        (CLAUDE, "temperature=0 reasoning_effort=low", '"temperature" together with'),
        (CLAUDE, "reasoning_effort=high max_tokens=4096", "above 4,096"),
        ("claude-sonnet-5-5", "top_k=3", '"top_k"'),
        ("claude-opus-5-5", "reasoning_effort=none", "one of low, medium"),
        (GEMINI, "presence_penalty=1", '"presence_penalty"'),
        (GEMINI, "reasoning_effort=none", "one of minimal, low"),
        ("gemini-3.5-flash-lite", "temperature=0", '"temperature"'),
        (CHAT, "temperature=0", 'unless "reasoning_effort" is none'),
        (CHAT, "reasoning_effort=lwo", 'not "lwo"'),
        (CHAT, "stop=[x]", '"stop"'),
        (CHAT, "tools=[{name:a}] reasoning_effort=low seed=1", '"seed"'),
        (CHAT, "tools=[{name:a}] reasoning_effort=low seed=1 extra.user=me", '"seed"'),
        (RESPONSES, "max_tokens=5", "at least 16"),
        ("gpt-4o-mini", "reasoning_effort=low", '"reasoning_effort"'),
    ],
)
def test_a_parameter_that_would_not_arrive_is_a_config_error(
    project, server, model, settings, named
):
    project.prompt()
    ran = project("run", f"model={model}", *settings.split())
    assert (ran.code, len(server.requests)) == (2, 0)
    assert named in ran.text


@pytest.mark.parametrize(
    ("model", "variable", "header", "value"),
    [
        (CLAUDE, "ANTHROPIC_API_KEY", "x-api-key", KEY),
        (CLAUDE, "ANTHROPIC_AUTH_TOKEN", "authorization", f"Bearer {KEY}"),
        (GEMINI, "GEMINI_API_KEY", "x-goog-api-key", KEY),
        (GEMINI, "GOOGLE_API_KEY", "x-goog-api-key", KEY),
    ],
)
def test_each_variable_for_a_key(project, server, model, variable, header, value):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY"):
        os.environ.pop(name, None)
    project.prompt()
    assert "needs an API key" in project("run", f"model={model}").text
    os.environ[variable] = KEY
    assert project("run", f"model={model}").code == 0
    assert server.requests[0].headers[header] == value
