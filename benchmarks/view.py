"""Measures every page of `llmeval view` on two large runs, and the size of a one-file report.

python benchmarks/view.py [--tries 1000000] [--variants 1] [--cases 10000] [--folder DIR]

`--folder` keeps the large runs, and uses them again if they are there.
"""

import argparse
import contextlib
import json
import os
import sqlite3
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from measure import LLMEVAL, reaped, timed

REVIEWS = 100  # that are saved at each start


def recorded_project(folder: Path, cases: int, prompt: str) -> Path:
    """A project that grades recorded replies to sums."""
    (folder / "prompts").mkdir(parents=True)
    (folder / "llmeval.yaml").write_text("model: recorded\nn_tries: 1\n")
    tests = {"prompt": prompt, "dataset": "sums.jsonl", "tests": {"metrics": ["exact_match"]}}
    (folder / "prompts/sums.yaml").write_text(json.dumps(tests))
    record(folder, cases, wrong=0)
    return folder


def record(folder: Path, cases: int, wrong: int) -> None:
    """Write the sums. One reply in ten is wrong: that to each number that ends in `wrong`."""
    with (folder / "sums.jsonl").open("w") as file:
        for a in range(cases):
            output = str(a if a % 10 == wrong else a + 1)
            print(json.dumps({"a": a, "expected": str(a + 1), "output": output}), file=file)


def forget(folder: Path) -> None:
    """Drop what earlier visits have stored, and one run's summary, which a page must then make."""
    if not (folder / "sums.jsonl").exists():
        raise SystemExit(f"{folder} was not made by this program. Name a new folder.")
    with contextlib.closing(sqlite3.connect(folder / ".llmeval/results.db")) as db, db:
        db.execute("DELETE FROM summaries WHERE kind LIKE 'grid%' OR run = 1")
        db.execute("DELETE FROM reviews")
        db.execute("DELETE FROM samples")


class Browser:
    """Asks the server as the pages do."""

    def __init__(self, link: str) -> None:
        self._origin, self._token = link.split("#")
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._slowest = 0.0

    def once(self, route: str, **body: Any) -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        url, data = f"{self._origin}api/{route}", json.dumps(body).encode()
        asked = time.perf_counter()
        with self._opener.open(urllib.request.Request(url, data, headers), timeout=600) as response:
            answer = json.load(response)
        self._slowest = max(self._slowest, time.perf_counter() - asked)
        return answer

    def whole(self, route: str, meanwhile: Callable[[], object] | None = None, **body: Any) -> Any:
        """Ask until the answer is whole. `meanwhile` uses other pages during the wait."""
        while (answer := self.once(route, **body)).get("waiting") or answer.get("again"):
            if meanwhile:
                meanwhile()
            if answer.get("searched", 1) == 1:
                time.sleep(0.25)
        return answer

    @contextlib.contextmanager
    def measuring(self, title: str) -> Iterator[None]:
        began, self._slowest = time.perf_counter(), 0.0
        yield
        slowest, whole = self._slowest * 1000, time.perf_counter() - began
        print(f"  {title:<34} slowest answer {slowest:5.0f} ms, whole after {whole:.2f} s")

    def measure(self, title: str, route: str, **body: Any) -> Any:
        with self.measuring(title):
            return self.whole(route, **body)


@contextlib.contextmanager
def served(folder: Path, *arguments: str) -> Iterator[Browser]:
    """Starts a server, and prints what it used once it has stopped."""
    command = [*LLMEVAL, *arguments, "--scale", "pass/fail", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as server:
        try:
            yield Browser(server.stdout.readline().strip())
        finally:
            before = sum(os.times()[2:4])
            server.terminate()
            megabytes = reaped(server)
            print(f"  server: {megabytes:.0f} MB, {sum(os.times()[2:4]) - before:.1f} s of CPU")


def browse(browser: Browser, cases: int) -> None:
    place = {"run": 1, "variant": 1, "position": cases}
    browser.measure("the runs", "runs")
    browser.measure("a run", "run", run=1)
    browser.measure("its first cases", "cases", run=1)
    browser.measure("its last cases", "cases", run=1, page=cases)
    browser.measure("failed by a metric", "cases", run=1, show="metric:exact_match", page=500)
    browser.measure("a case", "case", **place)
    browser.measure("that case across runs", "case/history", **place)


def review(browser: Browser, cases: int) -> None:
    browser.measure("the review queue", "review/view", run=1)
    browser.measure("its last replies", "review/view", run=1, start=cases)
    page = browser.whole("review/view", run=1)
    with browser.measuring(f"saving {REVIEWS} reviews"):
        for number in range(min(REVIEWS, page["size"])):
            score = {"scale": "pass/fail", "score": "pass" if number % 5 else "fail"}
            page = browser.whole("review/save", run=1, key=page["item"]["key"], latest=0, **score)
    browser.measure("the reviewed replies", "review/view", run=1, reviewed=True)
    browser.measure("agreement", "agreement", run=1)


def compare(browser: Browser, cases: int) -> None:
    def other_pages() -> None:
        browser.once("cases", run=1, page=100)
        browser.once("review/view", run=1)

    sides = {"before": [1, 0], "after": [2, 0]}
    browser.measure("a comparison, and other pages", "comparison", meanwhile=other_pages, **sides)
    browser.measure("its last changed cases", "changes", page=cases, **sides)
    browser.measure("a search of its changed cases", "changes", words=str(cases - 9), **sides)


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
            run = [*LLMEVAL, "run", f"seed=range(0,{options.variants})"]
            timed(run, large, codes=[1])
            record(large, cases, wrong=1)
            timed(run, large, codes=[1])
        forget(large)
        print(f"Every page, at the first start on {options.tries:,} tries")
        with served(large, "view") as browser:
            browse(browser, cases)
            browser.measure("a search of every case", "cases", run=1, words=f"what {cases - 1}")
            review(browser, cases)
            compare(browser, cases)
        print("A later start, by `review` with a random sample")
        with served(large, "review", "--run", "1", "--sample", str(REVIEWS)) as browser:
            browse(browser, cases)
            review(browser, cases)


if __name__ == "__main__":
    main()
