"""llmeval beside pydantic-evals, Inspect and a bare litellm loop: python benchmarks/peers.py

The peers are installed in benchmarks/.peers on first use. Programs take turns, after one untimed
run each, and every figure is a median. Each must get a right answer to every case.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path

from measure import LLMEVAL, Timing, isolate, median, served, standin, sums_project, timed

HERE = Path(__file__).resolve().parent
PEERS = ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]==2.85.0", "inspect-ai==0.3.299"]
PEER_PYTHON = HERE / ".peers/bin/python"
CLAUDE = "anthropic/claude-haiku-4-5"

PROGRAMS = {
    "llmeval": [*LLMEVAL, "run", "concurrency=64"],
    "llmeval on defaults": [*LLMEVAL, "run"],
    "llmeval through litellm": [*LLMEVAL, "run", "concurrency=64", f"model={CLAUDE}"],
    "run_experiment": [sys.executable, HERE / "programs/with_llmeval.py"],
    "pydantic-evals": [PEER_PYTHON, HERE / "programs/with_pydantic_evals.py"],
    "Inspect": [PEER_PYTHON, HERE / "programs/with_inspect.py"],
    "litellm loop": [sys.executable, HERE / "programs/with_litellm.py", CLAUDE],
}


def install_peers() -> None:
    if not (done := HERE / ".peers/installed").exists() or done.read_text() != str(PEERS):
        venv.create(HERE / ".peers", with_pip=True, clear=True)
        subprocess.run([PEER_PYTHON, "-m", "pip", "install", "-q", *PEERS], check=True)
        done.write_text(str(PEERS))


def race(names: Sequence[str], tries: int, rounds: int, *server: str) -> list[Timing]:
    timings: dict[str, list[Timing]] = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as temporary, standin(*server) as url:
        warm_up, work = (
            sums_project(Path(temporary, "1"), 1),
            sums_project(Path(temporary, "n"), tries),
        )
        for name in names:
            timed(PROGRAMS[name], warm_up)
        for name in list(names) * rounds:
            shutil.rmtree(work / ".llmeval", ignore_errors=True)
            before = served(url)
            timings[name].append(timed(PROGRAMS[name], work))
            assert served(url) - before == tries, f"{name} did not make {tries} tries"
    return [median(timings[name]) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    install_peers()
    isolate()

    def row(work: str, ours: Timing, name: str, theirs: Timing, ratio: str, target: str) -> None:
        print(f"| {work} | {ours} | {name}: {theirs} | {ratio} | {target} |", flush=True)

    def faster(ours: Timing, theirs: Timing) -> str:
        return f"{theirs.seconds / ours.seconds:.1f}x faster"

    def times(ours: Timing, theirs: Timing) -> str:
        return f"{ours.seconds / theirs.seconds:.2f}x the time"

    def memory(ours: Timing, theirs: Timing) -> str:
        return f", {ours.megabytes / theirs.megabytes:.2f}x the memory"

    print("| Work | llmeval | Beside | Ratio | Target |\n|---|---|---|---|---|")
    ten, peer, api = race(["llmeval", "pydantic-evals", "run_experiment"], 10_000, rounds)
    ratio = faster(ten, peer) + memory(ten, peer)
    row("10,000 tries, 64 in flight", ten, "pydantic-evals", peer, ratio, "5x, 0.5x")
    ours, peer = race(["llmeval", "pydantic-evals"], 1, 3 * rounds)
    row("One try", ours, "pydantic-evals", peer, faster(ours, peer), "2x")
    limited = "--latency=0.5", "--jitter=0.5", "--capacity=100"
    ours, peer = race(["llmeval on defaults", "Inspect"], 1000, rounds, *limited)
    row("1,000 tries on defaults, limited server", ours, "Inspect", peer, faster(ours, peer), "2x")
    (ours,) = race(["llmeval"], 100_000, rounds)
    row("100,000 tries", ours, "10,000", ten, times(ours, ten) + memory(ours, ten), "11x, 1.25x")
    ours, peer = race(["llmeval through litellm", "litellm loop"], 2000, rounds)
    row("2,000 tries in Anthropic's format", ours, "litellm loop", peer, times(ours, peer), "1.2x")
    row("10,000 tries by `run_experiment`", api, "command line", ten, times(api, ten), "1.2x")


if __name__ == "__main__":
    main()
