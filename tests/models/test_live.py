"""A few cheap calls to each provider whose key is set: pytest -m live"""

import os
import struct
import zlib

import pytest

import llmeval
from tests.helpers.tool_round import tool_round

pytestmark = pytest.mark.live

ENVIRONMENT = dict(os.environ)  # as it is before a fixture takes the keys away
KEYS = {
    "openai": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
}
MODELS = [
    "openai/gpt-6-luna",
    "openai/responses/gpt-6-luna",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-3.5-flash-lite",
]
THINKING = {"reasoning_effort": "low", "max_tokens": 2000}


@pytest.fixture(params=MODELS)
def model(request, own_environment, tmp_path, monkeypatch):
    variables = KEYS[request.param.partition("/")[0]]
    if not any(map(ENVIRONMENT.get, variables)):
        pytest.skip(f"{variables[0]} is not set")
    os.environ.update(ENVIRONMENT)
    monkeypatch.chdir(tmp_path)
    return request.param


def passes(model, prompt, metric, **settings):
    """Whether two tries pass, each with a known cost."""
    results = llmeval.run_experiment(
        models=model,
        params={"live": {"max_tokens": 2000} | settings},
        prompts={"live": prompt},
        dataset=[{"id": "one"}],
        metrics=[metric],
        n_tries=2,
        rule="all",
    )
    assert [result.error for result in results] == [None, None]
    assert all(result.cost > 0 for result in results)
    return results.passed


def test_text_with_a_system_message_and_reasoning(model):
    messages = [
        {"role": "system", "content": "Answer with a number alone."},
        {"role": "user", "content": "What is 4 + 5?"},
    ]
    assert passes(model, messages, {"contains": 9}, **THINKING)


def test_an_image(model, tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * 64) * 64))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    messages = [{"role": "user", "content": "Name this image's colour.", "images": ["a.png"]}]
    assert passes(model, messages, {"regex": "(?i)red"})


def test_structured_output_as_a_judge(model):
    assert llmeval.binary("What is 4 + 5?", "9", model=model)


def test_a_tool_call_and_its_result(model):
    first, second = tool_round(model=model, **THINKING)
    assert first.tool_calls[0].name == "look"
    assert (second.error, bool(second.text or second.tool_calls)) == (None, True)
