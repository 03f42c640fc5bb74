"""The live tests can pass, can fail, and call nothing unless asked to."""

import os
import subprocess
import sys
from pathlib import Path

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
    assert "16 passed" in live("-m", "live")
    server.script = lambda asked: "No."
    del os.environ["OPENAI_API_KEY"], os.environ["GEMINI_API_KEY"]
    assert "4 failed, 12 skipped" in live("-m", "live")


def test_they_are_left_out_by_default(server):
    assert "16 deselected" in live()
    assert not server.requests
