"""The stand-in server as a model that adds up a question's numbers, two at a time, with a tool."""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "helpers"))
from standin import Asked, Standin


def next_step(asked: Asked) -> Any:
    first, *rest = map(int, re.findall(r"\d+", asked.turns[0]["content"]))
    sums = [message["content"] for message in asked.turns if message["role"] == "tool"]
    if len(sums) == len(rest):
        return sums[-1]
    arguments = {"a": int(sums[-1]) if sums else first, "b": rest[len(sums)]}
    function = {"name": "add", "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(sums)}", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call], "finish_reason": "tool_calls"}


server = Standin(keep=0)
server.script = next_step
print(server.start().url, flush=True)
time.sleep(3600)
