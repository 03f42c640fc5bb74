"""llmeval's tool loop beside a pydantic-ai Agent in pydantic-evals: python benchmarks/agents.py

Each try is five model calls: four ask for a Python tool, and the last gives its result. Programs
take turns, after one untimed run each, and every figure is a median. Each must get every sum right.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import LLMEVAL, Timing, isolate, standin, take_turns
from peers import HERE, PEER_PYTHON, install_peers

STEPS = 5
PROGRAMS = {
    "llmeval": [*LLMEVAL, "run", "concurrency=64"],
    "pydantic-evals": [PEER_PYTHON, HERE / "programs/agent_with_pydantic_evals.py"],
}
PROMPT = """\
prompt: Add up <<terms>>.
dataset: sums.jsonl
tools:
  - name: add
    description: The sum of two numbers.
    parameters:
      type: object
      properties: {a: {type: integer}, b: {type: integer}}
      required: [a, b]
    python: tools.py:add
tests: {metrics: [exact_match]}
"""


def agent_project(folder: Path, count: int) -> Path:
    """A project of `count` different sums of `STEPS` terms, with one try for each."""
    (folder / "prompts").mkdir(parents=True)
    (folder / "llmeval.yaml").write_text("model: openai/gpt-4o-mini\nn_tries: 1\n")
    (folder / "prompts/sums.yaml").write_text(PROMPT)
    (folder / "tools.py").write_text("def add(a, b):\n    return a + b\n")
    with (folder / "sums.jsonl").open("w") as file:
        for first in range(count):
            terms = range(first, first + STEPS)
            row = {"terms": ", ".join(map(str, terms)), "expected": str(sum(terms))}
            print(json.dumps(row), file=file)
    return folder


def race(names: Sequence[str], tries: int, rounds: int) -> list[Timing]:
    server = HERE / "programs/adding_server.py"
    with tempfile.TemporaryDirectory() as temporary, standin(program=server) as url:
        warm_up = agent_project(Path(temporary, "1"), 1)
        work = agent_project(Path(temporary, "n"), tries)
        programs = {name: PROGRAMS[name] for name in names}
        return take_turns(programs, warm_up, work, rounds, url, samples=tries * STEPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tries", type=int, default=1000)
    options = parser.parse_args()
    tries, rounds = options.tries, options.rounds
    install_peers()
    isolate()
    print("| Work | llmeval | Beside | Ratio | Target |\n|---|---|---|---|---|")
    ours, peer = race(list(PROGRAMS), tries, rounds)
    ratio = f"{peer.seconds / ours.seconds:.1f}x faster"
    print(f"| {tries:,} five-step agent tries | {ours} | pydantic-evals: {peer} | {ratio} | 5x |")
    (more,) = race(["llmeval"], 10 * tries, rounds)
    ratio = f"{more.seconds / ours.seconds:.2f}x the time"
    ratio += f", {more.megabytes / ours.megabytes:.2f}x the memory"
    print(f"| {10 * tries:,} such tries | {more} | {tries:,}: {ours} | {ratio} | 11x, 1.25x |")


if __name__ == "__main__":
    main()
