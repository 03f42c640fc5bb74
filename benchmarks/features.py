"""Times each feature through each interface that has it: python benchmarks/features.py [WORD ...]

Words choose the rows whose names hold them. Each figure is one whole process, after a warm-up.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tickets
from agents import agent_project
from measure import HELPERS, LLMEVAL, Timing, isolate, standin, timed
from tickets import WORDS, project

INTERFACES = ("Command line", "Python", "pytest")
SMALL = 10
HERE = Path(__file__).parent

Command = Sequence[object]


class Feature(NamedTuple):
    prepare: Callable[[Path, int], object]
    commands: Sequence[Command | None]
    """One for each of the first `INTERFACES`; None where that lacks the feature."""
    large: int = 10_000
    unit: str = "cases"
    server: Path | None = None


def cli(*arguments: object) -> Command:
    return [*LLMEVAL, *arguments]


def python(code: str) -> Command:
    return [sys.executable, "-c", f"import llmeval\n{code}"]


def runs(*overrides: str) -> list[Command]:
    options = [f"--llmeval-set={override}" for override in overrides]
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=line", "llmeval.yaml", *options]
    return [cli("run", *overrides), python(f"llmeval.run({overrides}).verdict"), pytest]


def running(*overrides: str, large: int = 10_000, **options: object) -> Feature:
    return Feature(lambda folder, size: project(folder, size, **options), runs(*overrides), large)


def application(name: str, metric: object = "exact_match", large: int = 10_000) -> Feature:
    return running(f"model=python/mine.py:{name}", metric=metric, large=large)


def after(*earlier: Command, commands: Sequence[Command | None], **options: object) -> Feature:
    def prepare(folder: Path, size: int) -> None:
        project(folder, size, **options)
        for command in earlier or [cli("run")]:
            timed(command, folder, codes=(0, 1))

    return Feature(prepare, commands)


def dataset(ending: str) -> Feature:
    def prepare(folder: Path, size: int) -> None:
        project(folder, size)
        # In a process of its own, since a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, tickets.__file__, folder / f"d.{ending}"], check=True)

    return Feature(prepare, runs(f"dataset=d.{ending}", "sample=10"), 100_000, "rows")


def reviewed(*arguments: str) -> Feature:
    """After a judged run, of whose replies a hundredth, or up to 30, have been reviewed."""

    def prepare(folder: Path, size: int) -> None:
        project(folder, size, metric={"judge": {"scale": "1-5", "pass_at": 3}})
        timed(cli("run"), folder)
        count = max(min(30, size - 1), size // 100)
        lines = (f"t{n},me,{1 + n * 7 % 5}" for n in range(1, count + 1))
        (folder / "r.csv").write_text("\n".join(["case,reviewer,score", *lines]))
        if arguments[0] != "import":
            timed(cli("review", "import", "r.csv"), folder)

    return Feature(prepare, [cli("review", *arguments)])


def endpoint(folder: Path, size: int) -> None:
    service = {
        "url": os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        "body": {"model": "any", "messages": "<<messages>>"},
        "reply": "choices[0].message.content",
    }
    project(folder, size, applications={"a": service})


def sweep(folder: Path, size: int) -> None:
    project(folder, 5)
    (folder / "params").mkdir()
    for seed in range(size):
        (folder / f"params/s{seed}.yaml").write_text(f"seed: {seed}")


def local_model(folder: Path, size: int) -> None:
    timed(cli("init", folder), folder.parent)
    with (folder / "prompts/tickets.yaml").open("a") as file:
        file.write(f"\nn_tries: {max(1, size // 3)}\n")


def calls(code: str) -> Callable[[Path, int], object]:
    def prepare(folder: Path, size: int) -> None:
        folder.mkdir()
        (folder / "test_it.py").write_text(f"import llmeval\nSIZE = {size}\ndef test():\n {code}")

    return prepare


RUN, BASELINE = cli("run"), cli("export", "--format", "baseline", "-o", "b.json")
CALLS = [None, python("import test_it; test_it.test()"), [sys.executable, "-m", "pytest", "-q"]]
JUDGING = "for n in range(SIZE): assert llmeval.binary('Q', str(n), model='gpt-6-sol')"
REPEATING = "llmeval.assert_passes(lambda: True, 'all', n_tries=SIZE)"
RECORDS = "run = llmeval.load_run(); assert run.records() and run.aggregate('entry')"
LONG_SYSTEM_PROMPT = [{"role": "system", "content": " ".join(WORDS) * 400}]
PRINTF = {"a": {"command": ["printf", "%s", "<<ticket>>"]}}
GATES = [{"metric": "exact_match", "min_pass_rate": 0.8}]
HEAVY = {"python": "mine.py:heavy"}

FEATURES: dict[str, Feature] = {
    "A hosted model": running(),
    "5 grouped tries": running("n_tries=5"),
    "A sweep of 5 cases": Feature(sweep, runs("params=glob(*)"), 2_000, "variants"),
    "20 kB prompts and replies": running(words=2800, large=2_000),
    "Claude, caching 24 kB": running(
        "model=anthropic/claude-haiku-4-5", messages=LONG_SYSTEM_PROMPT
    ),
    "A budget and a gate": running("budget=1000", gates=GATES),
    "Batch jobs": running("batch=true")._replace(server=HELPERS / "batches.py"),
    "Cached replies": after(commands=runs("cache=true")),
    "A loop of five steps": Feature(
        agent_project, runs(), 2_000, server=HERE / "programs/adding_server.py"
    ),
    "A simulated user, 3 turns": running(
        tests={"user": {"goal": "Ask about <<ticket>>", "max_turns": 3}},
        metric={"min_length": 1},
        large=2_000,
    ),
    "The local model": Feature(local_model, runs("prompts=tickets"), 150, "tries"),
    "An application": application("app"),
    "An async application": application("app_async"),
    "An application that calls `ask`": application("asking"),
    "A traced application": application("traced"),
    "An HTTP endpoint": Feature(endpoint, runs("model=app/a")),
    "A command": running("model=app/a", applications=PRINTF, large=2_000),
    "A judge": running(metric={"judge": "Is it polite?"}),
    "JSON Schema": running("structured_output.schema.type=object"),
    "`code`": running(metric={"code": "result = actual == expected"}),
    "A Python metric": running(metric={"python": "mine.py:same"}),
    "An async Python metric": running(metric={"python": "mine.py:same_async"}),
    "`contains` with `of`": application("structured", {"contains": None, "of": "answer"}),
    "`choice`": application("chooser", {"choice": "B"}),
    "`math`": application("calculator", {"math": "<<n>>x"}, large=1_000),
    **{f"`{name}`": running(metric={name: {"pass_at": 0.5}}) for name in ("bleu", "chrf", "rouge")},
    "`semantic_similarity`": running(
        metric={"semantic_similarity": {"model": "python/mine.py:embed", "pass_at": 0.9}}
    ),
    "`ndcg`": application("retriever", {"ndcg": {"value": WORDS, "pass_at": 0.3}}),
    "`tool_calls`": application("tool_user", {"not": {"tool_calls": ["delete"]}}),
    **{
        f"A sample of .{ending}": dataset(ending)
        for ending in ("csv", "tsv", "jsonl", "jsonl.gz", "json", "yaml", "xlsx", "parquet")
    },
    "`--dry-run`": Feature(project, [cli("run", "--dry-run")]),
    "`--resume`, all done": after(
        commands=[cli("run", "--resume"), python("llmeval.run(resume=1)")]
    ),
    "`--baseline`, no regression": after(
        RUN,
        BASELINE,
        commands=[cli("run", "--baseline", "b.json"), python("llmeval.run_against('b.json')")],
    ),
    "`race` of 4, all tied": Feature(
        project, [cli("race", "seed=1,2,3,4"), python("llmeval.race(['seed=1,2,3,4'])")]
    ),
    "`optimize`": Feature(
        lambda folder, size: project(folder, max(size, 40)),
        [cli("optimize", "prompts=p"), python("llmeval.optimize_prompt(['prompts=p'])")],
    ),
    "`rescore`": after(commands=[cli("rescore"), python("llmeval.rescore().verdict")]),
    "`compare`": after(RUN, RUN, commands=[cli("compare")]),
    "`compare`, HTML": after(RUN, RUN, commands=[cli("compare", "--format", "html")]),
    "`report`": after(commands=[cli("report"), python("llmeval.load_run().summary")]),
    **{
        f"`report`, {form}": after(commands=[cli("report", "--format", form)])
        for form in ("json", "md", "junit", "html")
    },
    "`export`, or `records()`": after(commands=[cli("export"), python(RECORDS)]),
    **{
        f"`export`, {form}": after(commands=[cli("export", "--format", form)])
        for form in ("csv", "baseline", "cases")
    },
    "`import`": after(RUN, BASELINE, cli("delete", 1), commands=[cli("import", "b.json")]),
    "`review import`": reviewed("import", "r.csv"),
    "`review suggest`": reviewed("suggest", "--reviewer", "me", "--limit", "9999")._replace(
        large=3_000
    ),
    "`review agreement`": reviewed("agreement"),
    "`binary()` in a loop": Feature(calls(JUDGING), CALLS, 1_000, "calls"),
    "`assert_passes`": Feature(calls(REPEATING), CALLS, unit="tries"),
    **{
        f"Ray, a heavy metric, `ray_workers={workers}`": Feature(
            lambda folder, size: project(folder, size, metric=HEAVY),
            runs("engine=ray", f"ray_workers={workers}")[:1],
            400,
        )
        for workers in (1, 2)
    },
}


@contextlib.contextmanager
def serving(program: Path | None) -> Iterator[None]:
    """Another server in place of the usual one, if a feature needs it."""
    before = dict(os.environ)
    with standin(program=program) if program else contextlib.nullcontext():
        yield
    os.environ.update(before)


def measure(feature: Feature, size: int, scratch: Path) -> list[Timing | None]:
    """Each interface starts from a copy of the same prepared folder."""
    prepared, folder = scratch / "prepared", scratch / "project"
    timings: list[Timing | None] = []
    feature.prepare(prepared, size)
    for command in feature.commands:
        shutil.copytree(prepared, folder)
        timings.append(command and timed(command, folder, codes=(0, 1)))
        assert not (command and "Traceback" in timings[-1].output), timings[-1].output
        shutil.rmtree(folder)
    shutil.rmtree(prepared)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each large size")
    given = parser.parse_args()
    words = given.words or [""]
    chosen = {name: f for name, f in FEATURES.items() if any(word in name for word in words)}
    with tempfile.TemporaryDirectory() as temporary:
        if "The local model" in chosen:  # any download comes before the network is left behind
            measure(chosen["The local model"], 1, Path(temporary))
    isolate()
    print(f"| Feature | Large size | {' | '.join(INTERFACES)} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary, standin():
        measure(running(), 1, Path(temporary))
        for name, feature in chosen.items():
            size = round(feature.large * given.scale)
            with serving(feature.server):
                small, large = (measure(feature, n, Path(temporary)) for n in (SMALL, size))
            cells = [
                f"{a.seconds:.1f}; {b}" if a else "" for a, b in zip(small, large, strict=True)
            ]
            cells += [""] * (len(INTERFACES) - len(cells))
            print(f"| {name} | {size:,} {feature.unit} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
