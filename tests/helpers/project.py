"""A project's folder, and the command line run in it."""

import itertools
import json
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from msgspec import UNSET

import llmeval
from llmeval.cli import main

KEY = "sk-test-0123456789abcdef"


MODEL = "openai/gpt-4o-mini"


SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def public_data(name):
    """The rows of a public data set, which is not part of this repository."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"the public data set {name} is not in ../shared/data")
    return [json.loads(line) for line in (SHARED_DATA / name).read_bytes().splitlines()]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def text(self):
        """All of the output, whatever its line breaks."""
        return " ".join((self.out + self.err).split())

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys
        self.settings()

    def write(self, name, content):
        """Text is dedented, bytes are kept, and data becomes YAML or JSON Lines."""
        if name.endswith(".jsonl") and isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, str):
            content = textwrap.dedent(content)
        elif not isinstance(content, bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def settings(self, **settings):
        """Write llmeval.yaml. Unless told otherwise, each case gets one try."""
        defaults = [{"prompts": "???"}, "_self_"]
        self.write("llmeval.yaml", {"defaults": defaults, "model": MODEL, "n_tries": 1} | settings)

    def prompt(self, text="SAY <<x>>", metrics=("exact_match",), cases=None, name="p", **keys):
        """Write a prompt with its tests. `tests` adds keys to those; the rest go in the prompt."""
        cases = [{"input": {"x": "hi"}, "expected": "hi"}] if cases is None else cases
        tests = {"metrics": list(metrics), "references": list(cases)} | keys.pop("tests", {})
        asked = {} if text is None else {"prompt": text}
        self.write(f"prompts/{name}.yaml", asked | keys | {"tests": tests})

    def __call__(self, *arguments):
        """Run the command line in this process."""
        self._capsys.readouterr()
        before, sys.argv = sys.argv, ["llmeval", *map(str, arguments)]
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            sys.argv = before
        return Outcome(ended.value.code or 0, *self._capsys.readouterr())

    def spawn(self, *arguments, **options):
        """Start the command line as a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "llmeval", *arguments]
        return subprocess.Popen(command, cwd=self.root, **pipes | options)

    def process(self, *arguments, **options):
        """Run the command line as a process of its own."""
        process = self.spawn(*arguments, **options)
        out, err = process.communicate(timeout=300)
        return Outcome(process.returncode, out, err)

    def rows(self, *run):
        """A run's export; by default the latest's."""
        return [json.loads(line) for line in self("export", *run).out.split("\n") if line]

    def variants(self):
        """The latest run's variants in the JSON report."""
        return self("report", "--format", "json").json["runs"][-1]["variants"]


def many(project, count, **keys):
    project.write("d.jsonl", [{"x": f"w{n}", "expected": f"w{n}"} for n in range(count)])
    project.prompt(cases=[], dataset="d.jsonl", **keys)


def counting(server):
    numbers = itertools.count()
    server.script = lambda asked: f"sample {next(numbers)}"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def score(metric, reply, expected=UNSET, **variables):
    case = {"input": variables, "output": reply} | (
        {} if expected is UNSET else {"expected": expected}
    )
    (result,) = llmeval.run_experiment(
        models="recorded", prompts="A prompt", dataset=[case], metrics=[metric]
    )
    (found,) = result.scores.values()
    return found
