"""The scaffold, and the first run on the real default model."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import llmeval
from llmeval.models import local

SMALL = local.DEFAULT_MODEL


@pytest.fixture
def demo(project):
    assert project("init", "demo").code == 0
    os.chdir("demo")
    return project


def test_init_overwrites_nothing(project):
    project.write("prompts/math.yaml", "mine")
    project.write(".gitignore", "mine")
    before = (project.root / "llmeval.yaml").read_text()
    ran = project("init", "--destination", ".")
    assert (ran.code, "Kept your prompts/math.yaml" in ran.err) == (0, True)
    kept = [
        (project.root / n).read_text() for n in ("llmeval.yaml", "prompts/math.yaml", ".gitignore")
    ]
    assert kept == [before, "mine", "mine"]
    assert (project.root / "prompts/code.yaml").exists()


def test_a_paid_model_is_used_only_when_asked_for(project, server):
    project("init", "free")
    assert "model: local/" in Path("free/llmeval.yaml").read_text()
    ran = project("init", "paid", "--model", "openai/gpt-6-luna", "--run")
    assert "local/" not in Path("paid/llmeval.yaml").read_text()
    assert {asked.body["model"] for asked in server.requests} == {"gpt-6-luna"}
    assert "Run 1" in ran.out


def test_init_runs_nothing_in_a_project_that_was_there(project, server):
    ran = project("init", "--run")
    assert (ran.code, len(server.requests)) == (2, 0)
    assert "llmeval run" in ran.err


@pytest.mark.parametrize("command", [["--help"], ["init", "new"], ["report"]])
def test_light_commands_load_no_model_library(project, command):
    project.prompt()
    project("run")
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "llmeval", *command],
        capture_output=True,
        text=True,
    )
    loaded = set(re.findall(r"\| +(\w+)", ran.stderr))
    assert (ran.returncode, "typer" in loaded) == (0, True)
    assert not loaded & {"litellm", "xllamacpp", "aiohttp", "hydra", "numpy", "ray"}


def test_the_schema_accepts_the_scaffold_and_catches_slips(demo):
    schema = demo("schema").json
    assert schema == json.loads(Path("llmeval.schema.json").read_text())

    def problems(kind, data):
        validator = jsonschema.Draft7Validator(schema | {"allOf": [{"$ref": f"#/$defs/{kind}"}]})
        return len(list(validator.iter_errors(data)))

    for path in Path().rglob("*.yaml"):
        file, kind = re.search(r"schema=(.*)#/\$defs/(\w+)", path.read_text()).groups()
        assert (path.parent / file).is_file()
        assert problems(kind, yaml.safe_load(path.read_text())) == 0
    assert problems("params", {"temperature": "${base}", "stop": "END"}) == 0
    assert problems("params", {"temprature": 0, "n_tries": "many"}) == 2
    assert problems("tests", {"metrics": ["exact_macth"], "references": [{"expceted": 1}]}) == 2


def test_the_shell_completes_settings_and_prompts(demo):
    words = {
        "_LLMEVAL_COMPLETE": "complete_bash",
        "COMP_WORDS": "llmeval run pro",
        "COMP_CWORD": "2",
    }
    ran = subprocess.run(
        [sys.executable, "-m", "llmeval"], env=os.environ | words, capture_output=True, text=True
    )
    assert {"prompts=math", "providers="} <= set(ran.stdout.split())


class TestOnTheRealModel:
    def test_the_scaffold_passes(self, project):
        ran = project("init", "demo", "--run")
        assert (ran.code, "8 of 8 cases passed" in ran.out) == (0, True)

    def test_the_tutorial(self, demo):
        math = Path("prompts/math.yaml")
        whole = math.read_text()
        assert demo("run", "prompts=math").code == 0
        math.write_text(re.sub(r'.*("What is \d|role: assistant).*\n', "", whole))
        broken = demo("run", "prompts=math")
        assert (broken.code, "✗✗✗✗✗ 0/5" in broken.out, 'is not "9"' in broken.out) == (
            1,
            True,
            True,
        )
        math.write_text(whole)
        assert demo("run", "prompts=math").code == 0
        report = demo("report", "--format", "json")
        assert (report.code, report.json["verdict"], report.json["overall"]) == (0, "pass", "fail")
        assert demo("report", "--all").code == 1

    @pytest.mark.parametrize("route", [[], ["extra.min_p=0.05"]], ids=["direct", "litellm"])
    def test_a_real_llama_cpp_server(self, demo, route):
        server = local.Server(local.fetch(SMALL.removeprefix("local/"), Path()))
        try:
            endpoint = [f"api_base={server.base_url}", f"api_key={server.api_key}"]
            ran = demo(
                "run", "prompts=math,sentiment", "model=openai/smol", "n_tries=2", *endpoint, *route
            )
        finally:
            server.close()
        assert (ran.code, len(demo.rows())) == (0, 6)

    def test_a_seed_repeats_a_run_but_not_a_try(self):
        options = {"prompts": "Invent a word.", "dataset": [{}], "max_tokens": 12, "temperature": 1}
        first, second = (
            [r.response for r in llmeval.run_experiment(models=SMALL, seed=1, n_tries=3, **options)]
            for _ in range(2)
        )
        assert first == second
        assert len(set(first)) == 3

    def test_each_judge(self):
        asked, right = "What is the capital of France?", "Paris."
        rubric = "Is it correct? Give one short sentence of reasoning."
        binary = llmeval.binary(asked, right, rubric, model=SMALL)
        scalar = llmeval.scalar(
            asked, right, rubric, model=SMALL, criteria=["correctness", "clarity"]
        )
        members = [
            {"model": SMALL, "temperature": 0},
            {"model": SMALL, "temperature": 0, "top_k": 5},
        ]
        panel = llmeval.binary(asked, right, rubric, models=members)
        pair = llmeval.pairwise(asked, right, "Bananas.", rubric, model=SMALL)
        assert binary.passed in (True, False)
        assert [1 <= part.value <= 5 for part in scalar.criteria.values()] == [True, True]
        assert (len(panel.votes), len(pair.orders)) == (2, 2)
        assert all(found.usage.output_tokens > 5 for found in (binary, scalar, panel, pair))

    def test_a_prompt_too_long_for_the_context(self):
        (result,) = llmeval.run_experiment(
            models=SMALL, prompts="word " * 9000, dataset=[{}], n_tries=1
        )
        assert "Shorten the prompt" in result.error
