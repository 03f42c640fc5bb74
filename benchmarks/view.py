"""Measures `llmeval view` on a large run, and the size of a one-file report.

python benchmarks/view.py [--tries 1000000] [--variants 1] [--cases 10000] [--folder DIR]

`--folder` keeps the large run, and uses it again if it is there.
"""

import argparse
import contextlib
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measure import LLMEVAL, reaped, timed


def recorded_project(folder: Path, cases: int, prompt: str) -> Path:
    """Sums with recorded replies, of which one in ten is wrong."""
    (folder / "prompts").mkdir(parents=True)
    (folder / "llmeval.yaml").write_text("model: recorded\nn_tries: 1\n")
    tests = {"prompt": prompt, "dataset": "sums.jsonl", "tests": {"metrics": ["exact_match"]}}
    (folder / "prompts/sums.yaml").write_text(json.dumps(tests))
    with (folder / "sums.jsonl").open("w") as file:
        for a in range(cases):
            output = str(a + 1 if a % 10 else a)
            print(json.dumps({"a": a, "expected": str(a + 1), "output": output}), file=file)
    return folder


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    """Gives the link, and prints what the server used once it has stopped."""
    command = [*LLMEVAL, "view", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            before = sum(os.times()[2:4])
            server.terminate()
            megabytes = reaped(server)
            print(f"  server: {megabytes:.0f} MB, {sum(os.times()[2:4]) - before:.1f} s of CPU")


def measure(link: str, title: str, route: str, **body: Any) -> None:
    """Asks as the page does, until the answer is whole."""
    origin, token = link.split("#")
    headers = {"Authorization": f"Bearer {token}"}
    request = urllib.request.Request(f"{origin}api/{route}", json.dumps(body).encode(), headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    began, slowest = time.perf_counter(), 0.0
    while True:
        asked = time.perf_counter()
        with opener.open(request, timeout=600) as response:
            answer = json.load(response)
        slowest = max(slowest, time.perf_counter() - asked)
        if not (answer.get("waiting") or answer.get("again")):
            break
        if answer.get("searched", 1) == 1:
            time.sleep(0.25)
    whole = time.perf_counter() - began
    print(f"  {title:<28} slowest answer {slowest * 1000:5.0f} ms, whole after {whole:.2f} s")


def browse(folder: Path, cases: int, *, search: bool) -> None:
    place = {"run": 1, "variant": 1, "position": cases}
    with served(folder) as link:
        measure(link, "the runs", "runs")
        measure(link, "the run", "run", run=1)
        measure(link, "its first cases", "cases", run=1)
        measure(link, "its last cases", "cases", run=1, page=cases)
        measure(link, "failed by a metric", "cases", run=1, show="metric:exact_match", page=500)
        measure(link, "a case", "case", **place)
        measure(link, "that case across runs", "case/history", **place)
        if search:
            measure(link, "a search of every case", "cases", run=1, words=f"what {cases - 1}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=1_000_000)
    parser.add_argument("--variants", type=int, default=1)
    parser.add_argument("--cases", type=int, default=10_000, help="in the one-file report")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        shared = " ".join(f"rule{n:05}" for n in range(2000))
        small = recorded_project(Path(scratch, "report"), options.cases, f"{shared} <<a>> + 1?")
        timed([*LLMEVAL, "run"], small, codes=[1])
        timing = timed([*LLMEVAL, "report", "-o", "report.html"], small, codes=[1])
        size = (small / "report.html").stat().st_size / 1e6
        print(f"Report of {options.cases:,} cases with a 20 kB prompt: {size:.1f} MB ({timing})")

        large, cases = options.folder or Path(scratch, "view"), options.tries // options.variants
        if not large.exists():
            recorded_project(large, cases, "What is <<a>> + 1?")
            timed([*LLMEVAL, "run", f"seed=range(0,{options.variants})"], large, codes=[1])
        print(f"First start on {options.tries:,} tries")
        browse(large, cases, search=False)
        print("Later start")
        browse(large, cases, search=True)


if __name__ == "__main__":
    main()
