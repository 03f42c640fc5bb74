"""`optimize` keeps to `--max-calls` and `budget`, and pays for no reply twice."""

import itertools
import json
import random
import signal
from collections import Counter

import pytest

from tests.helpers.optimizing import REWRITER, is_rewriter, optimize, prompt_files, rows, task
from tests.helpers.project import MODEL
from tests.helpers.standin import error

JUDGED = ("exact_match", {"judge": "The reply is polite."})


def endless(project, server, **keys):
    """A task on which a third of the cases always fail, so that the search uses all it may."""
    numbers = itertools.count()
    script = task(project, server, rewrite=lambda asked: f"Try {next(numbers)}.", **keys)

    def partly(asked):
        is_hard = len(asked.prompt) < 9 and int(asked.prompt.strip("w")) % 3 == 0
        return "?" if is_hard else script(asked)

    server.script = partly
    return partly


@pytest.mark.parametrize("faults", [0, 0.3])
@pytest.mark.parametrize("ceiling", [120, 300])
def test_every_request_counts_and_the_test_is_still_made(project, server, ceiling, faults):
    script, chance = endless(project, server, metrics=JUDGED), random.Random(0)
    server.script = lambda asked: error(500) if chance.random() < faults else script(asked)
    project.settings(judge_model=REWRITER)
    _, found = optimize(project, "--max-calls", ceiling)
    assert len(server.requests) == found["calls"] <= ceiling
    if ceiling == 300 or not faults:
        assert (found["outcome"], found["unscored"]) == ("better", 0)


def test_a_request_that_is_sent_again_with_less_counts_twice(project, server):
    script = endless(project, server)
    server.script = lambda asked: error(400, "n must be 1") if asked.count > 1 else script(asked)
    _, found = optimize(project, "--max-calls", 250, "n_tries=2")
    assert any(asked.count > 1 for asked in server.requests)
    assert len(server.requests) == found["calls"] <= 250


def test_the_calls_of_a_metric_count(project, server):
    code = """
        import llmeval

        def asks(sample):
            for n in range(2):
                llmeval.ask(f"Is {sample.messages} good? {n}", model="openai/gpt-4o")
            return sample.response.isupper()
        """
    project.write("m.py", code)
    endless(project, server, metrics=[{"python": "m.py:asks"}])
    _, found = optimize(project, "--max-calls", 150)
    assert len(server.requests) == found["calls"] <= 150


def test_a_server_that_stays_down_gets_no_more_than_the_ceiling(project, server):
    task(project, server)
    server.script = lambda asked: error(500)
    code, _ = optimize(project, "--max-calls", 60)
    assert (code, len(server.requests) <= 60) == (3, True)


@pytest.mark.parametrize("budget", [0, 0.002, 0.02, 0.04, 0.1])
def test_the_budget_covers_everything_and_keeps_room_for_the_test(project, server, budget):
    endless(project, server)
    prices = {name: {"input": 10, "output": 10} for name in (MODEL, REWRITER)}
    project.settings(judge_model=REWRITER, prices=prices, max_tokens=20, budget=budget)
    code, found = optimize(project, "--max-calls", 5000)
    assert (found["cost"] or 0) <= budget
    assert found["unscored"] == 0, "a test that is begun is paid for"
    if budget in (0, 0.002):
        assert (code, "budget" in found["reason"]) == (3, True)
    if budget == 0.1:
        assert found["outcome"] == "better"


@pytest.mark.parametrize("moment", ["examples", "rewriter", "test"])
def test_after_ctrl_c_no_reply_is_paid_for_twice(project, server, moment):
    cases = rows(60, tagged=True)
    cases[3]["x"] = "w300w"
    script = endless(
        project, server, cases=[r | {"tags": "val"} if r["x"] == "w6w" else r for r in cases]
    )
    project.settings(judge_model=REWRITER, concurrency=4)
    reached = {
        "examples": lambda asked: len(server.requests) > 30,
        "rewriter": is_rewriter,
        "test": lambda asked: asked.prompt == "w32w",
    }[moment]
    processes = []

    def interrupting(asked):
        if processes and reached(asked):
            processes.pop().send_signal(signal.SIGINT)
        return script(asked)

    server.script, server.latency = interrupting, 0.05
    processes.append(process := project.spawn("optimize", "--max-calls", "300"))
    _, err = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in err) == (130, False), err
    assert prompt_files(project) == ["p.yaml"]

    server.latency = 0
    _, found = optimize(project, "--max-calls", 300)
    assert (found["outcome"], "continues run 1" in found["notes"][0]) == ("better", True)
    assert len(server.requests) <= found["calls"] <= 300
    assert max(Counter(json.dumps(asked.body) for asked in server.requests).values()) == 1
