"""The live tests can pass, can fail, and call nothing unless asked to."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.batches import BatchServer
from tests.helpers.billing import CachingStandin

CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}


def live(*arguments):
    here = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", "-q", here / "test_live.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300).stdout


def good_model(asked):
    if "Use the tool" in asked.prompt:
        return {"content": None, "reasoning_content": "hm", "tool_calls": [CALL]}
    return "Red." if "colour" in asked.prompt else None


def test_they_pass_on_a_good_model_and_skip_a_provider_without_a_key(server):
    server.script = good_model
    assert "16 passed" in live("-m", "live", "-k", "not cache and not batch")
    server.script = lambda asked: "No."
    del os.environ["OPENAI_API_KEY"], os.environ["GEMINI_API_KEY"]
    assert "5 failed, 15 skipped" in live("-m", "live", "-k", "not batch")


@pytest.mark.parametrize(
    "start, word, outcome",
    [(lambda: CachingStandin().start(), "cache", "3 passed"), (BatchServer, "batch", "4 passed")],
)
def test_those_on_the_bill_pass_where_it_is_as_documented(server, start, word, outcome):
    other = start()
    os.environ.update(OPENAI_BASE_URL=f"{other.url}/v1", ANTHROPIC_API_BASE=other.url)
    os.environ["GEMINI_API_BASE"] = f"{other.url}/v1beta"
    try:
        assert outcome in live("-m", "live", "-k", word)
    finally:
        other.stop()


def test_they_are_left_out_by_default(server):
    assert "24 deselected" in live()
    assert not server.requests
