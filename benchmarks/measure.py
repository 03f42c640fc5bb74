"""Times whole processes against the stand-in server."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

HELPERS = Path(__file__).resolve().parent.parent / "tests" / "helpers"
LLMEVAL = [sys.executable, "-m", "llmeval"]


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def isolate() -> None:
    """Start again where only loopback exists, so that no peer can call home, if that can be."""
    sys.path.insert(0, str(HELPERS))
    from isolation import is_isolated, isolated

    if not is_isolated() and (prefix := isolated()):
        os.execvp(prefix[0], [*prefix, sys.executable, *sys.argv])


@contextlib.contextmanager
def standin(*options: str, program: Path = HELPERS / "standin.py") -> Iterator[str]:
    """Start a server, point every provider's client at it, and give its URL."""
    command = [sys.executable, str(program), *options]
    environment = os.environ | {"PYTHONPATH": str(HELPERS.parents[1])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_API_BASE=url)
        os.environ["GEMINI_API_BASE"] = url
        for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
            os.environ[f"{provider}_API_KEY"] = "stand-in"
        os.environ["ANTHROPIC_BASE_URL"] = url
        try:
            yield url
        finally:
            server.kill()


def served(url: str) -> int:
    """How many samples the server has given."""
    with urllib.request.urlopen(f"{url}/stats") as response:
        return int(json.load(response).get("samples", 0))


def reaped(process: subprocess.Popen) -> float:
    """Wait for a process, and give its peak memory in megabytes."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)


def timed(command: Sequence[object], folder: Path, codes: Sequence[int] = (0,)) -> Timing:
    """One process's wall time and peak memory. Any exit code but `codes` is an error."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)], cwd=folder, stdout=log, stderr=log, env=environment
        )
        megabytes = reaped(process)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read(20_000)
    if process.returncode not in codes:
        raise SystemExit(f"{command} exited with {process.returncode}:\n{output}")
    return Timing(seconds, megabytes, output)


def median(timings: Sequence[Timing]) -> Timing:
    seconds, megabytes, outputs = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), statistics.median(megabytes), outputs[-1])


def take_turns(
    programs: Mapping[str, Sequence[object]],
    warm_up: Path,
    work: Path,
    rounds: int,
    url: str,
    *,
    samples: int,
) -> list[Timing]:
    """Each program's median in `work`, where it must get just `samples` replies from `url`."""
    timings: dict[str, list[Timing]] = {name: [] for name in programs}
    for command in programs.values():
        timed(command, warm_up)
    for name in list(programs) * rounds:
        shutil.rmtree(work / ".llmeval", ignore_errors=True)
        before = served(url)
        timings[name].append(timed(programs[name], work))
        assert served(url) - before == samples, f"{name} did not ask for {samples} replies"
    return [median(found) for found in timings.values()]


def sums_project(folder: Path, count: int) -> Path:
    """A project of `count` different sums, with one try and one request for each."""
    (folder / "prompts").mkdir(parents=True)
    (folder / "llmeval.yaml").write_text(
        "model: openai/gpt-6-luna\nn_tries: 1\ngroup_tries: false\n"
    )
    (folder / "prompts/sums.yaml").write_text(
        "prompt: What is <<a>> + <<b>>?\ndataset: sums.jsonl\ntests: {metrics: [exact_match]}\n"
    )
    with (folder / "sums.jsonl").open("w") as file:
        for a in range(count):
            print(json.dumps({"a": a, "b": a % 97, "expected": str(a + a % 97)}), file=file)
    return folder
