"""A few cheap calls to each provider whose key is set: pytest -m live"""

import json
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


def test_a_shared_prefix_is_read_from_the_cache(model):
    if model.startswith("gemini/"):
        pytest.skip("Gemini decides for itself what it caches")
    manual = "".join(f"Rule {n}: a parcel of {n} kg takes {n % 9 + 1} days.\n" for n in range(500))
    results = llmeval.run_experiment(
        models=model,
        prompts=f"{manual}How many days does a parcel of <<weight>> kg take?",
        dataset=[{"weight": weight} for weight in (3, 4, 5)],
        metrics=[{"min_length": 1}],
        max_tokens=2000,
        n_tries=1,
    )
    assert results.passed
    assert sum(result.usage.cache_read_tokens > 0 for result in results) >= 2


def test_a_batch_job_is_accepted_and_can_be_looked_at(model, tmp_path):
    """Its one request may take a day, so this does not wait for it."""
    tests = {"metrics": ["number"], "references": [{"input": {"a": 4}, "expected": 9}]}
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/p.yaml").write_text(json.dumps({"prompt": "<<a>> + 5?", "tests": tests}))
    (tmp_path / "llmeval.yaml").write_text(f"model: {model}\nn_tries: 1\nmax_tokens: 2000\n")
    llmeval.run(["batch=true"], wait=False)
    results = llmeval.run(resume=True, wait=False)
    notices = " ".join(results.summary.run.notices)
    assert results.passed or "1 batch job with 1 request may take up to a day" in notices
