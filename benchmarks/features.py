"""Times each feature at two sizes, ten times apart: python benchmarks/features.py [WORD ...]

Words choose the rows whose names hold them. Each figure is one whole process, after a warm-up.
"""

import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from measure import HELPERS, LLMEVAL, Timing, isolate, reaped, standin, timed

WORDS = ["the", "parcel", "invoice", "café", "crashed", "late", "refund", "Zürich", "東京"]
CODE = """
def app(call):
    return call.input["expected"]

async def app_async(call):
    return call.input["expected"]

def same(sample):
    return sample.response == sample.expected

async def same_async(sample):
    return sample.response == sample.expected

def retriever(call):
    import llmeval
    found = [{"id": word, "text": word * 50} for word in call.input["ticket"].split()]
    return llmeval.Reply(call.input["expected"], context=found)

def traced(call):
    from opentelemetry import trace
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
    with trace.get_tracer("mine").start_as_current_span("look_up", attributes=attributes):
        return call.input["expected"]

def heavy(sample):
    return sum(n * n for n in range(3_000_000)) > 0
"""
CLAUDE = "model=anthropic/claude-haiku-4-5"
FROM_PYTHON = "import llmeval; r = llmeval.load_run(); assert r.records() and r.aggregate('entry')"
JUDGING = (
    "import llmeval\nfor n in range({}): assert llmeval.binary('Q', str(n), model='gpt-6-sol')"
)


def project(
    folder: Path, cases: int, words: int = 12, metric: object = "exact_match", **own: object
) -> Path:
    """Tickets of random words, which the stand-in is asked to repeat. `own` joins the prompt."""
    draw = random.Random(cases)
    (folder / "prompts").mkdir(parents=True)
    settings = {"model": "gpt-6-luna", "judge_model": "gpt-6-sol", "n_tries": 1, "dataset": "d.csv"}
    (folder / "llmeval.yaml").write_text(json.dumps(settings))
    prompt = {"prompt": "SAY <<ticket>>", "tests": {"metrics": [metric]}} | own
    (folder / "prompts/p.yaml").write_text(json.dumps(prompt))
    (folder / "mine.py").write_text(CODE)
    with (folder / "d.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "ticket", "expected"])
        for n in range(cases):
            text = " ".join(draw.choices(WORDS, k=words))
            writer.writerow([f"t{n}", text, text if n % 10 else "something else"])
    return folder


def llmeval(folder: Path, *arguments: object) -> Timing:
    return timed([*LLMEVAL, *arguments], folder, codes=(0, 1))


def running(*overrides: str, **options: object) -> Callable[[Path, int], Timing]:
    return lambda folder, size: llmeval(project(folder, size, **options), "run", *overrides)


def after_runs(*arguments: str, runs: int = 1) -> Callable[[Path, int], Timing]:
    def measure(folder: Path, size: int) -> Timing:
        project(folder, size)
        for _ in range(runs):
            llmeval(folder, "run")
        if arguments[0] == "-c":
            return timed([sys.executable, *arguments], folder)
        return llmeval(folder, *arguments)

    return measure


def dataset(ending: str) -> Callable[[Path, int], Timing]:
    def measure(folder: Path, size: int) -> Timing:
        project(folder, size)
        subprocess.run([sys.executable, __file__, "--convert", folder / f"d.{ending}"], check=True)
        return llmeval(folder, "run", "--dry-run", f"dataset=d.{ending}")

    return measure


def convert(target: Path) -> None:
    """In a process of its own, since a child's peak memory starts at its parent's."""
    import openpyxl
    import yaml

    with target.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    if target.suffix == ".xlsx":
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in table:
            sheet.append(row)
        book.save(target)
    elif target.suffix != ".csv":
        writers = {
            ".tsv": lambda: "\n".join(map("\t".join, table)),
            ".json": lambda: json.dumps(rows, indent=1),
            ".jsonl": lambda: "\n".join(map(json.dumps, rows)),
            ".yaml": lambda: yaml.dump(rows, Dumper=yaml.CSafeDumper, allow_unicode=True),
        }
        target.write_text(writers[target.suffix](), encoding="utf-8")


def reviewed(*arguments: str) -> Callable[[Path, int], Timing]:
    """After a judged run, of whose replies a hundredth, but at least 30, have been reviewed."""

    def measure(folder: Path, size: int) -> Timing:
        llmeval(project(folder, size, metric={"judge": {"scale": "1-5", "pass_at": 3}}), "run")
        lines = (f"t{n},me,{1 + n * 7 % 5}" for n in range(max(30, size // 100)))
        (folder / "r.csv").write_text("\n".join(["case,reviewer,score", *lines]))
        imported = llmeval(folder, "review", "import", "r.csv")
        if arguments[0] == "open":
            return review_page(folder)
        return imported if arguments[0] == "import" else llmeval(folder, "review", *arguments)

    return measure


def review_page(folder: Path) -> Timing:
    """From starting the command until it has served the queue."""
    command = [*LLMEVAL, "review", "--reviewer", "me", "--no-browser"]
    started = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as page:
        assert page.stdout
        link = next(found for line in page.stdout if (found := re.search(r"(http\S+)#(\S+)", line)))
        token = {"Authorization": f"Bearer {link[2]}"}
        urllib.request.urlopen(urllib.request.Request(link[1] + "view", b"{}", token)).close()
        seconds = time.perf_counter() - started
        page.terminate()
        return Timing(seconds, reaped(page), "")


def sweep(folder: Path, size: int) -> Timing:
    return llmeval(project(folder, 5), "run", f"seed=range(0,{size // 2})", "temperature=0,1")


def race(folder: Path, size: int) -> Timing:
    return llmeval(project(folder, size), "race", "seed=1,2,3,4")


def endpoint(folder: Path, size: int) -> Timing:
    service = {
        "url": os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        "body": {"model": "any", "messages": "<<messages>>"},
        "reply": "choices[0].message.content",
    }
    return running("model=app/a", applications={"a": service})(folder, size)


def batched(folder: Path, size: int) -> Timing:
    before = dict(os.environ)
    try:
        with standin(program=HELPERS / "batches.py"):
            return running("batch=true")(folder, size)
    finally:
        os.environ.update(before)


def plugin(folder: Path, size: int) -> Timing:
    command = [sys.executable, "-m", "pytest", "-q", "--llmeval", "--tb=line"]
    return timed(command, project(folder, size), codes=(1,))


def local_model(folder: Path, size: int) -> Timing:
    llmeval(folder.parent, "init", folder)
    return llmeval(folder, "run", "prompts=tickets", f"n_tries={size // 3}")


def on_ray(workers: int) -> Callable[[Path, int], Timing]:
    return running("engine=ray", f"ray_workers={workers}", metric={"python": "mine.py:heavy"})


FEATURES: dict[str, tuple[int, str, Callable[[Path, int], Timing]]] = {
    "--help": (0, "", lambda folder, _: llmeval(folder.parent, "--help")),
    "init": (0, "", lambda folder, _: llmeval(folder.parent, "init", folder)),
    "run": (5000, "cases", running()),
    "run, 5 grouped tries": (1000, "cases", running("n_tries=5")),
    "run, sweep of 5 cases": (200, "variants", sweep),
    "run, 20 kB prompts and replies": (200, "cases", running(words=2800)),
    "run, Claude, a shared 24 kB prompt": (
        1000,
        "cases",
        running(CLAUDE, messages=[{"role": "system", "content": " ".join(WORDS) * 400}]),
    ),
    "run, under a budget": (5000, "cases", running("budget=1000")),
    "run, batch": (5000, "cases", batched),
    "run, judged": (2000, "cases", running(metric={"judge": "Is it polite?"})),
    "run, JSON Schema": (2000, "cases", running("structured_output.schema.type=object")),
    "run, inline code": (2000, "cases", running(metric={"code": "result = actual == expected"})),
    "run, Python metric": (2000, "cases", running(metric={"python": "mine.py:same"})),
    "run, async Python metric": (2000, "cases", running(metric={"python": "mine.py:same_async"})),
    "run, application": (2000, "cases", running("model=python/mine.py:app")),
    "run, async application": (2000, "cases", running("model=python/mine.py:app_async")),
    "run, retrieval": (
        2000,
        "cases",
        running(
            "model=python/mine.py:retriever", metric={"ndcg": {"value": WORDS, "pass_at": 0.5}}
        ),
    ),
    "run, traced application": (2000, "cases", running("model=python/mine.py:traced")),
    "run, HTTP endpoint": (2000, "cases", endpoint),
    "run, command": (
        200,
        "cases",
        running("model=app/a", applications={"a": {"command": ["printf", "%s", "<<ticket>>"]}}),
    ),
    "run, local model": (15, "tries", local_model),
    "run from the cache": (5000, "cases", after_runs("run", "cache=true")),
    "run --resume, all done": (5000, "cases", after_runs("run", "--resume")),
    "run --baseline, no regression": (5000, "cases", after_runs("run", "--baseline", "1")),
    "race of 4, all tied": (1000, "cases", race),
    **{
        f"run --dry-run, {ending}": (10_000, "rows", dataset(ending))
        for ending in ("csv", "tsv", "jsonl", "json", "yaml", "xlsx")
    },
    "pytest --llmeval": (1000, "cases", plugin),
    "rescore": (5000, "cases", after_runs("rescore")),
    "compare": (5000, "cases", after_runs("compare", runs=2)),
    **{
        f"report, {form}": (5000, "cases", after_runs("report", "--format", form))
        for form in ("terminal", "json", "md", "junit", "html")
    },
    **{
        f"export, {f}": (5000, "cases", after_runs("export", "--format", f))
        for f in ("jsonl", "csv")
    },
    "load_run, records and aggregate": (5000, "cases", after_runs("-c", FROM_PYTHON)),
    "binary(), one after another": (
        100,
        "calls",
        lambda folder, size: timed([sys.executable, "-c", JUDGING.format(size)], folder.parent),
    ),
    "review import": (3000, "cases", reviewed("import")),
    "review page": (3000, "cases", reviewed("open")),
    "review suggest": (300, "cases", reviewed("suggest", "--reviewer", "me", "--limit", "9999")),
    "review agreement": (3000, "cases", reviewed("agreement")),
    "Ray, heavy metric, 1 worker": (40, "cases", on_ray(1)),
    "Ray, heavy metric, 2 workers": (40, "cases", on_ray(2)),
}


def main(words: list[str]) -> None:
    chosen = {name: f for name, f in FEATURES.items() if not words or any(w in name for w in words)}
    with tempfile.TemporaryDirectory() as temporary:
        if "run, local model" in chosen:  # any download comes before the network is left behind
            local_model(Path(temporary, "warm"), 3)
    isolate()
    print("| Feature | Size | Time, memory | At ten times the size |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary, standin():
        folder = Path(temporary, "project")
        running()(folder, 1)
        for name, (size, unit, measure) in chosen.items():
            timings = []
            for factor in (1, 10) if size else (1,):
                shutil.rmtree(folder, ignore_errors=True)
                timings.append(measure(folder, size * factor))
            cells = [name, f"{size:,} {unit}" * bool(size), *map(str, timings), *[""] * (not size)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--convert"]:
        convert(Path(sys.argv[2]))
    else:
        main(sys.argv[1:])
