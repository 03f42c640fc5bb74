"""Counts the calls that `run --baseline` makes, for the table in docs/statistics.md.

    python benchmarks/stopping.py DATA [--seeds N] [--latency SECONDS]

DATA holds drift/happy.csv and drift/prime.csv (Chen, Zaharia and Zou 2023), and
mmlu_pro/models.csv (Wang et al. 2024). Each has a row for each case: its `id`, then 0 or 1 for each
model. A server on loopback replays those results, and counts every request that reaches it.
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.helpers.standin import Standin

CHANGES = [
    ("drift/happy.csv", "gpt-4-0314", "gpt-4-0613"),
    ("drift/prime.csv", "gpt-4-0314", "gpt-4-0613"),
    ("mmlu_pro/models.csv", "gemini-1.5-pro-002", "gemini-1.5-flash-002"),
]
SETTINGS = "defaults: [{prompts: replay}, _self_]\nn_tries: 1\n"
PROMPT = "prompt: <<id>>\ndataset: cases.csv\ntests:\n  metrics: [{exact_match: '1'}]\n"


def count_calls(file, before, after, seeds, latency):
    """The number of cases, and the requests made with each seed."""
    with file.open(encoding="utf-8", newline="") as lines:
        rows = {row["id"]: row for row in csv.DictReader(lines)}
    server = Standin().start()
    server.script = lambda asked: rows[asked.prompt][asked.body["model"]]
    environment = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused"}
    with tempfile.TemporaryDirectory() as folder:

        def llmeval(*arguments, code):
            command = [sys.executable, "-m", "llmeval", *arguments]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800
            )
            if done.returncode != code:
                sys.exit(f"{arguments} exited {done.returncode}:\n{done.stdout}{done.stderr}")

        root = Path(folder)
        (root / "prompts").mkdir()
        (root / "llmeval.yaml").write_text(SETTINGS)
        (root / "prompts/replay.yaml").write_text(PROMPT)
        (root / "cases.csv").write_text("\n".join(["id", *rows]))
        llmeval("run", f"model=openai/{before}", "min_pass_rate=0.01", code=0)
        server.latency, server.jitter, calls = latency, latency, []
        for seed in range(seeds):
            server.requests.clear()
            llmeval("run", f"model=openai/{after}", f"sample_seed={seed}", "--baseline=1", code=1)
            calls.append(len(server.requests))
    server.stop()
    return len(rows), calls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--latency", type=float, default=0.05)
    options = parser.parse_args()
    print("| Cases | Change | Median calls | Fewest | Most |\n|---|---|---|---|---|")
    for name, before, after in CHANGES:
        file = options.data / name
        size, calls = count_calls(file, before, after, options.seeds, options.latency)
        figures = " | ".join(f"{pick(calls):,}" for pick in (statistics.median, min, max))
        print(f"| {name}, {size:,} | {before} to {after} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
