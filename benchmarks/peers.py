"""llmeval beside pydantic-evals, Inspect and a bare litellm loop: python benchmarks/peers.py

The peers are installed in benchmarks/.peers on first use. Programs take turns, after one untimed
run each, and every figure is a median. Each must get a right answer to every case.
"""

import argparse
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path

from measure import (
    LLMEVAL,
    Timing,
    isolate,
    standin,
    sums_project,
    take_turns,
)

HERE = Path(__file__).resolve().parent
PEERS = [
    "pydantic-evals==2.85.0",
    "pydantic-ai-slim[openai,anthropic,google]==2.85.0",
    "inspect-ai==0.3.299",
]
PEER_PYTHON = HERE / ".peers/bin/python"
CLAUDE = "anthropic/claude-haiku-4-5"

FORMATS = {
    "anthropic": ("Claude", [f"model={CLAUDE}", "max_tokens=4096"]),
    "gemini": ("Gemini", ["model=gemini/gemini-3.5-flash-lite"]),
    "responses": ("Responses", ["model=openai/responses/gpt-6-luna"]),
    "reasoning": ("GPT with `reasoning_effort`", ["reasoning_effort=low"]),
}
ROWS = ["chat", "limited", "litellm", "application", *FORMATS]
PYDANTIC_EVALS = [PEER_PYTHON, HERE / "programs/with_pydantic_evals.py"]

PROGRAMS = {
    "llmeval": [*LLMEVAL, "run", "concurrency=64"],
    "llmeval on defaults": [*LLMEVAL, "run"],
    "llmeval through litellm": [
        *LLMEVAL,
        "run",
        "concurrency=64",
        f"model={CLAUDE}",
        "extra.user=me",
    ],
    "llmeval on a function": [*LLMEVAL, "run", f"model=python/{HERE}/programs/mine.py:adder"],
    "pydantic-evals on a function": [
        PEER_PYTHON,
        HERE / "programs/application_with_pydantic_evals.py",
    ],
    "run_experiment": [sys.executable, HERE / "programs/with_llmeval.py"],
    "pydantic-evals": [*PYDANTIC_EVALS, "chat"],
    "Inspect": [PEER_PYTHON, HERE / "programs/with_inspect.py"],
    "litellm loop": [sys.executable, HERE / "programs/with_litellm.py", CLAUDE],
}
for wire, (_, overrides) in FORMATS.items():
    PROGRAMS[f"llmeval on {wire}"] = [*PROGRAMS["llmeval"], *overrides]
    PROGRAMS[f"pydantic-evals on {wire}"] = [*PYDANTIC_EVALS, wire]


def install_peers() -> None:
    if not (done := HERE / ".peers/installed").exists() or done.read_text() != str(PEERS):
        if not PEER_PYTHON.exists():  # never cleared, as it may be a link to a shared one
            venv.create((HERE / ".peers").resolve(), with_pip=True)
        subprocess.run([PEER_PYTHON, "-m", "pip", "install", "-q", *PEERS], check=True)
        done.write_text(str(PEERS))


def race(
    names: Sequence[str], tries: int, rounds: int, *server: str, calls: bool = True
) -> list[Timing]:
    with tempfile.TemporaryDirectory() as temporary, standin(*server) as url:
        warm_up, work = (
            sums_project(Path(temporary, "1"), 1),
            sums_project(Path(temporary, "n"), tries),
        )
        programs = {name: PROGRAMS[name] for name in names}
        return take_turns(programs, warm_up, work, rounds, url, samples=tries if calls else 0)


def row(work: str, ours: Timing, name: str, theirs: Timing, ratio: str, target: str) -> None:
    print(f"| {work} | {ours} | {name}: {theirs} | {ratio} | {target} |", flush=True)


def faster(ours: Timing, theirs: Timing) -> str:
    return f"{theirs.seconds / ours.seconds:.1f}x faster"


def times(ours: Timing, theirs: Timing) -> str:
    return f"{ours.seconds / theirs.seconds:.2f}x the time"


def memory(ours: Timing, theirs: Timing) -> str:
    return f", {ours.megabytes / theirs.megabytes:.2f}x the memory"


def chat_rows(tries: int, rounds: int) -> None:
    many, peer, api = race(["llmeval", "pydantic-evals", "run_experiment"], tries, rounds)
    ratio = faster(many, peer) + memory(many, peer)
    row(f"{tries:,} tries, 64 in flight", many, "pydantic-evals", peer, ratio, "5x, 0.5x")
    ours, peer = race(["llmeval", "pydantic-evals"], 1, 3 * rounds)
    row("One try", ours, "pydantic-evals", peer, faster(ours, peer), "2x")
    (ours,) = race(["llmeval"], 10 * tries, rounds)
    ratio = times(ours, many) + memory(ours, many)
    row(f"{10 * tries:,} tries", ours, f"{tries:,}", many, ratio, "11x, 1.25x")
    row(f"{tries:,} tries by `run_experiment`", api, "command line", many, times(api, many), "1.2x")


def limited_row(tries: int, rounds: int) -> None:
    limited = "--latency=0.5", "--jitter=0.5", "--capacity=100"
    ours, peer = race(["llmeval on defaults", "Inspect"], tries, rounds, *limited)
    work = f"{tries:,} tries on defaults, limited server"
    row(work, ours, "Inspect", peer, faster(ours, peer), "2x")


def litellm_row(tries: int, rounds: int) -> None:
    ours, peer = race(["llmeval through litellm", "litellm loop"], tries, rounds)
    row(f"{tries:,} tries through litellm", ours, "litellm loop", peer, times(ours, peer), "1.2x")


def application_rows(tries: int, rounds: int) -> None:
    programs = ["llmeval on a function", "pydantic-evals on a function"]
    for count, work in (1, "One try"), (tries, f"{tries:,} tries"):
        ours, peer = race(programs, count, rounds, calls=False)
        work += " of a Python function"
        row(work, ours, "pydantic-evals", peer, faster(ours, peer), "2x")


def format_rows(wire: str, tries: int, rounds: int) -> None:
    name, programs = FORMATS[wire][0], [f"llmeval on {wire}", f"pydantic-evals on {wire}"]
    ours, peer = race(programs, 1, 3 * rounds)
    row(f"One try on {name}", ours, "pydantic-evals", peer, faster(ours, peer), "2.5x")
    ours, peer = race(programs, tries, rounds)
    ratio = faster(ours, peer) + memory(ours, peer)
    row(f"{tries:,} tries on {name}", ours, "pydantic-evals", peer, ratio, "8x, 0.5x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="the rows to run")
    parser.add_argument("--tries", type=int, default=10_000, help="the targets are for 10,000")
    options = parser.parse_args()
    tries, rounds = options.tries, options.rounds
    install_peers()
    isolate()
    print("| Work | llmeval | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for rows in options.only:
        if rows == "chat":
            chat_rows(tries, rounds)
        elif rows == "limited":
            limited_row(tries // 10, rounds)
        elif rows == "litellm":
            litellm_row(tries // 5, rounds)
        elif rows == "application":
            application_rows(tries, rounds)
        else:
            format_rows(rows, tries, rounds)


if __name__ == "__main__":
    main()
