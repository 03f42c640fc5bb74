"""A project as each released format stored it, with what that release printed about it.

    python -m tests.formats.stored FOLDER

fills FOLDER, which holds `project/`, using whichever llmeval is installed. Do that once for each
new format, and never again: the point is that the files stay as their release wrote them.
"""

import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.helpers.standin import Standin

ENDPOINT = "http://models.test/v1"
"""Stored hashes cover the endpoint, so it is this fixed name, with the stand-in as its proxy."""

RUNS = {"first": 1, "cached": 2, "rescored": 3, "interrupted": 4}
OUTPUTS = {
    **{f"report-{n}.json": ["report", str(n), "--format", "json"] for n in RUNS.values()},
    **{f"export-{n}.jsonl": ["export", str(n)] for n in RUNS.values()},
    "compare.json": ["compare", "baseline.json", "2", "--format", "json"],
    "reviews.jsonl": ["review", "export", "--history", "--format", "jsonl"],
    "pending.jsonl": ["review", "export", "--pending", "--run", "1", "--format", "jsonl"],
    "agreement.json": ["review", "agreement", "--run", "1", "--format", "json"],
    "suggestions.json": ["review", "suggest", "--reviewer", "me", "--run", "1", "--format", "json"],
}


def environment(server):
    return {"OPENAI_BASE_URL": ENDPOINT, "HTTP_PROXY": server.url, "http_proxy": server.url} | {
        "NO_PROXY": "",
        "no_proxy": "",
        "OPENAI_API_KEY": "sk-test-0123456789abcdef",
    }


def script(asked):
    if "weather in Oslo" in asked.prompt and not asked.schema:
        function = {"name": "weather", "arguments": json.dumps({"city": "Oslo"})}
        calls = [{"id": "call_1", "type": "function", "function": function}]
        return {"content": "Looking it up.", "tool_calls": calls, "finish_reason": "tool_calls"}
    return None


def write(folder, server, root):
    def start(*arguments):
        command = [sys.executable, "-m", "llmeval", *arguments]
        env = os.environ | environment(server)
        return subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.PIPE)

    def llmeval(*arguments):
        process = start(*arguments)
        printed = process.communicate()[0]
        assert process.returncode != 2, arguments
        return printed

    server.script = script
    llmeval("run")
    llmeval("export", "--format", "baseline", "-o", "baseline.json")
    llmeval("review", "export", "--sample", "2", "--scale", "1-5", "-o", "sheet.csv")
    with (root / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for score in 3, 4:  # the second corrects the first
        with (root / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"reviewer": "me", "score": score} for row in rows)
        llmeval("review", "import", "sheet.csv")
    llmeval("review", "suggest", "--reviewer", "me")
    llmeval("run", "cache=true")
    llmeval("rescore", "1", "rule=any")

    def hang_in_the_last_turn(asked):
        if "Goodbye" in asked.prompt:
            time.sleep(0.5)
            process.send_signal(signal.SIGKILL)
        return script(asked)

    server.script = hang_in_the_last_turn
    process = start("run", "prompts=judged,turns", "concurrency=1")
    process.wait()
    server.script = script

    (folder / "printed").mkdir(exist_ok=True)
    for name, arguments in OUTPUTS.items():
        (folder / "printed" / name).write_bytes(llmeval(*arguments))
    for name in "baseline.json", "sheet.csv":
        shutil.copy(root / name, folder / name)
    with closing(sqlite3.connect(root / ".llmeval" / "results.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy(root / ".llmeval" / "results.db", folder / "results.db")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(Path(sys.argv[1], "project"), Path(scratch, "project"))
        write(Path(sys.argv[1]), Standin().start(), project)
