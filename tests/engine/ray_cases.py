"""`engine=ray`, on a local Ray and on a cluster of two nodes. test_ray.py runs this file."""

import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from llmeval.models.applications.python import THREADS
from tests.helpers.agents import in_order, tool
from tests.helpers.isolation import is_isolated
from tests.helpers.project import many, until

pytestmark = pytest.mark.skipif(not is_isolated(), reason="needs a loopback-only network")

CODE = """
import os, time
import llmeval
from wording import SUFFIX

def answer(call):
    if call.input["x"] == "w3":
        raise ValueError("three")
    return f"{call.input['x']} {call.number}{SUFFIX}{os.environ['MARK']}"

def asks(sample):
    return llmeval.ask(f"SAY {sample.response}").text == sample.response

def begun():
    with open(os.environ["LOG"]) as log:
        return log.read().split()

def where(sample):
    import ray

    with open(os.environ["LOG"], "a") as log:
        print(os.getpid(), file=log)
    # The first tasks wait for both workers, and the later ones for the kill.
    is_late = len(begun()) > 150
    while len(set(begun())) < 2 or (is_late and not os.path.exists(os.environ["LOG"] + ".killed")):
        time.sleep(0.1)
    node = ray.get_runtime_context().get_node_id()
    return llmeval.Grade([node, sorted(os.listdir())], passed=True)
"""


@pytest.fixture
def project(project):
    project.write("code/mine.py", CODE)
    project.write("code/wording.py", "SUFFIX = '!'")
    project.write(".env", f"MARK=m\nLOG={project.root / 'log'}")
    return project


@pytest.fixture(scope="module")
def cluster():
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    cluster.add_node(num_cpus=1)
    yield cluster
    cluster.shutdown()


def on(cluster):
    return ["engine=ray", f"ray_address={cluster.address}"]


def comparable(rows):
    return [
        {key: row[key] for key in ("case", "try", "output", "status", "error", "scores")}
        for row in rows
    ]


def the_same_tries(project, engine):
    project.settings(model="python/code/mine.py:answer", judge_model="openai/gpt-4o", n_tries=2)
    metrics = [{"python": "code/mine.py:asks"}, {"not": {"code": "result = '5' in actual"}}]
    many(project, 20, metrics=[*metrics, {"contains": "!m"}, {"judge": "Good?"}])
    outcomes = [project.process("run"), project.process("run", *engine)]
    assert [(ran.code, "Traceback" in ran.err) for ran in outcomes] == [(1, False)] * 2
    assert comparable(project.rows(1)) == comparable(project.rows(2))
    assert Counter(row["status"] for row in project.rows()) == {"pass": 34, "fail": 4, "error": 2}


def test_a_local_ray_gives_the_same_tries(project):
    the_same_tries(project, ["engine=ray"])


def test_a_cluster_gives_the_same_tries(project, cluster):
    the_same_tries(project, on(cluster))


TOOLS = """
import llmeval

def add(item, call: llmeval.ToolContext):
    call.state["cart"] = [item, llmeval.ask("SAY asked").text]
    return "added"

def kept(sample):
    return sample.state == {"cart": ["tea", "asked"]} and sample.steps[1].result == "added"
"""


def test_python_tools_give_their_steps_and_state_to_a_workers_metric(project, server, cluster):
    project.write("tools.py", TOOLS)
    loop = in_order(("add", {"item": "tea"}))
    server.script = lambda asked: loop(asked) if "tools" in asked.body else None
    tools = [tool("add", "item", python="tools.py:add")]
    many(project, 5, metrics=[{"python": "tools.py:kept"}], tools=tools)
    ran = project.process("run", *on(cluster), "judge_model=openai/gpt-4o")
    assert (ran.code, len(server.requests)) == (0, 15), ran.text


def test_limits_and_budget_hold_across_nodes(project, server, cluster):
    server.latency = 0.05
    prices = {"openai/a": {"input": 0, "output": 1e6}}
    project.settings(
        model="recorded", judge_model={"model": "openai/a", "max_tokens": 1}, prices=prices
    )
    project.write("d.jsonl", [{"output": f"{n}"} for n in range(40)])
    project.prompt(None, [{"python": "code/mine.py:asks"}], [], dataset="d.jsonl")
    assert project.process("run", *on(cluster), "budget=25", "concurrency=3").code == 3
    assert (len(server.requests), server.stats["peak"]) == (25, 3)
    assert project.process("run", "--resume", "budget=40").code == 0
    assert len(server.requests) == 40


def is_alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


@pytest.mark.parametrize("victim", ["worker", "node"])
def test_nothing_is_lost_or_counted_twice_when_killed(project, server, cluster, victim):
    many(project, 300, metrics=[{"python": "code/mine.py:where"}])
    log = project.write("log", "")
    process = project.spawn("run", *on(cluster))

    def both_have_finished_some_and_hold_more():
        begun = log.read_text().split()
        return len(set(begun[150:])) == 2 and min(Counter(begun).values()) > THREADS

    until(both_have_finished_some_and_hold_more)
    if victim == "worker":
        os.kill(int(log.read_text().split()[0]), signal.SIGKILL)
    else:
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    # A worker outlives its node for a moment.
    until(lambda: not all(map(is_alive, set(log.read_text().split()))))
    project.write("log.killed", "")
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, out + err
    rows = project.rows()
    assert [row["output"] for row in rows] == [f"w{n}" for n in range(300)]
    assert len(server.requests) == 300
    assert len(log.read_text().split()) > 300
    nodes, files = zip(*(row["scores"][0]["value"] for row in rows), strict=True)
    assert len(set(nodes)) == 2
    assert all("code" in names and not {".env", ".llmeval"} & set(names) for names in files)
    assert Path(".env").exists()


def test_a_dead_address_is_refused(project):
    project.prompt()
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        ran = project.process(
            "run", "engine=ray", f"ray_address=127.0.0.1:{reserved.getsockname()[1]}"
        )
    assert (ran.code, "Nothing answers" in ran.err) == (2, True)


def test_a_metric_that_kills_its_worker_is_an_error(project):
    project.prompt(metrics=[{"code": "import os; os._exit(1)"}])
    ran = project.process("run", "engine=ray", "ray_workers=1")
    assert (ran.code, "3 Ray workers in a row died" in ran.text) == (3, True)


def test_an_applications_call_is_not_paid_for_again_when_its_worker_dies(project, server):
    source = """
        import os, llmeval

        def answer(call):
            text = llmeval.ask("SAY hi").text
            if not os.path.exists("died"):
                open("died", "w").close()
                os._exit(1)
            return text
        """
    project.write("app.py", source)
    project.prompt(model="python/app.py:answer", judge_model="openai/a")
    ran = project.process("run", "engine=ray", "ray_workers=1")
    assert (ran.code, len(server.requests), Path("died").exists()) == (0, 1, True)


def test_an_applications_calls_are_its_steps_and_its_files_are_noted(project, server):
    source = """
        import llmeval

        def answer(call):
            draft = llmeval.ask("SAY " + open("greeting.txt").read()).text
            return llmeval.ask(f"SAY {draft}").text
        """
    project.write("app.py", source)
    project.write("greeting.txt", "hi")
    prices = {"openai/a": {"input": 0, "output": 1e6}}  # a dollar for each reply of one word
    project.settings(model="python/app.py:answer", judge_model="openai/a", prices=prices)
    project.prompt()
    assert project.process("run", "engine=ray", "ray_workers=1").code == 0
    [row] = project.rows()
    assert [(s["kind"], s["text"], s["cost"]) for s in row["steps"]] == [("model", "hi", 1)] * 2
    assert (row["cost"], len(server.requests)) == (2, 2)
    project.write("greeting.txt", "hello")
    refused = project.process("run", "--resume")
    assert (refused.code, "greeting.txt, which the application" in refused.text) == (2, True)


def test_a_command_runs_on_the_driver(project, cluster):
    program = "import json, os, sys; print(json.load(sys.stdin)['input']['x'], os.getcwd())"
    project.settings(
        model="app/a", applications={"a": {"command": [sys.executable, "-c", program]}}
    )
    project.prompt(metrics=[{"code": "result = actual.startswith('hi ')"}])
    assert project.process("run", *on(cluster)).code == 0
    assert project.rows()[0]["output"] == f"hi {project.root}"


def test_what_a_worker_cannot_load_is_an_error(project):
    project.write("lib/checks.py", "def fine(sample): return True")
    script = (
        "import sys, llmeval; sys.path.append('lib'); import checks;"
        "[result] = llmeval.run_experiment(models='recorded', prompts='-', metrics=checks.fine,"
        "dataset=[{'output': 'a'}], engine='ray', ray_workers=1); print(result.error)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert "cannot be sent to a Ray worker" in ran.stdout
