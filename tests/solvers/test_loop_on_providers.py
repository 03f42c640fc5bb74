"""The tool loop in each API's format, against a server that is as strict as the real ones."""

import json

import pytest

from tests.helpers.agents import calls, tool
from tests.helpers.standin import SIGNATURE, error

CLAUDE, GEMINI = "anthropic/claude-haiku-4-5", "gemini/gemini-3.5-flash"
RESPONSES = "openai/responses/gpt-6-luna"
THROUGH_LITELLM = {"metadata": {}}


def anthropic(turns):
    blocks = [
        block for turn in turns if isinstance(turn["content"], list) for block in turn["content"]
    ]
    asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
    answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    return asked, answered, [block["signature"] for block in blocks if block["type"] == "thinking"]


def gemini(turns):
    parts = [part for turn in turns for part in turn["parts"]]

    def names(*keys):
        return [part[key]["name"] for part in parts for key in keys if key in part]

    signatures = [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]
    asked = names("functionCall", "function_call")
    return asked, names("functionResponse", "function_response"), signatures


def responses(items):
    def each(kind, key):
        return [item.get(key) for item in items if item.get("type") == kind]

    asked, answered = each("function_call", "call_id"), each("function_call_output", "call_id")
    return asked, answered, each("reasoning", "encrypted_content")


@pytest.mark.parametrize("extra", [{}, THROUGH_LITELLM], ids=["direct", "litellm"])
@pytest.mark.parametrize(
    ("model", "read"), [(CLAUDE, anthropic), (GEMINI, gemini), (RESPONSES, responses)]
)
def test_ids_and_signatures_go_back_also_after_a_resume(project, server, model, read, extra):
    issued, is_down = [], [True]

    def script(asked):
        made, answered, signatures = read(asked.turns)
        rounds = len(made) // 2
        if made != answered or made != issued[: len(made)]:
            return error(400, "a call's id is missing or unknown")
        if signatures.count(SIGNATURE) < rounds or "provider_data" in json.dumps(asked.body):
            return error(400, "a signature is missing")
        if rounds == 2:
            return error(400, "down") if is_down else "Done."
        reply = calls(("add", {"a": rounds, "b": 1}), ("look", {}))
        issued.extend(
            c["function"]["name"] if read is gemini else c["id"] for c in reply["tool_calls"]
        )
        return reply | {"reasoning_content": "Hm."}

    server.script = script
    project.write("tools.py", "def add(a, b): return a + b")
    tools = [tool("add", "a", "b", python="tools.py:add"), tool("look", result="nothing")]
    metrics = [{"tool_calls": ["add", "look"] * 2}]
    project.prompt(
        "Go.", metrics, [{}], tools=tools, model=model, reasoning_effort="low", extra=extra
    )
    assert project("run").code == 3
    assert "down" in project.rows()[0]["error"]
    is_down.clear()
    assert project("run", "--resume").code == 0
    assert len(server.requests) == 4
