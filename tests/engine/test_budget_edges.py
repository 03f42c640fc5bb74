"""A budget with applications that spend by themselves, and with servers that refuse its limit."""

import pytest

from tests.helpers.project import many
from tests.helpers.standin import error

APP = """
import llmeval

def pay(cents):
    with open("bill", "a") as bill:
        bill.write("c" * cents)
    return llmeval.Reply("ww", cost=cents / 100)

def spends(call):
    return pay(100)

def fails_after_paying(call):
    reply = pay(100)
    if call.case.position > 1:
        raise ValueError("not JSON")
    return reply

def always_fails(call):
    pay(100)
    raise ValueError("not JSON")

def fails_at_first(call):
    reply = pay(100)
    if call.case.position < 3:
        raise ValueError("not JSON")
    return reply

def asks_too(call):
    llmeval.ask("SAY hi", model="openai/mine", max_tokens=1)
    return pay(15)
"""


@pytest.fixture
def application(project):
    def prepare(name, cases):
        prices = {"openai/mine": {"input": 0, "output": 100_000}}  # 10 cents a token
        project.settings(model=f"python/app.py:{name}", prices=prices)
        project.write("app.py", APP)
        many(project, cases, metrics=[{"contains": "ww"}])
        return lambda: len((project.root / "bill").read_text()) / 100

    return prepare


@pytest.mark.parametrize("name", ["spends", "fails_after_paying", "fails_at_first"])
def test_what_an_application_spends_stays_within_it_when_resumed(project, application, name):
    bill = application(name, 30)
    assert (project("run", "budget=5.5").code, bill()) == (3, 5)
    assert (project("run", "--resume").code, bill()) == (3, 5)
    assert (project("run", "--resume", "budget=7.5").code, bill()) == (3, 7)


@pytest.mark.parametrize("cases", [1, 2, 5])
def test_each_variant_of_an_application_gets_no_free_first_call(project, application, cases):
    bill = application("spends", cases)
    assert (project("run", "budget=2.5", "temperature=0,0.2,0.4,0.6").code, bill()) == (3, 2)


def test_an_applications_calls_leave_what_it_spends_itself(project, server, application):
    bill, server.latency = application("asks_too", 50), 0.02
    assert project("run", "budget=2.55").code == 3
    assert bill() + 0.1 * len(server.requests) == pytest.approx(2.5)
    assert len(project.rows()) == 10


def refusing_above(server, most, length):
    def script(asked):
        if (limit := asked.body["max_tokens"]) > most:
            return error(400, "max_tokens is too large")
        cut = length(asked) > limit
        text = "w" * (4 * min(limit, length(asked)) - 1)
        return {"content": text, "finish_reason": "length" if cut else "stop"}

    server.script = script


@pytest.fixture
def own_model(project):
    project.settings(model="openai/mine", prices={"openai/mine": {"input": 1, "output": 1}})
    return lambda cases: many(project, cases, metrics=[{"contains": "ww"}])


def test_a_refused_limit_is_remembered(project, server, own_model):
    refusing_above(server, 3000, lambda asked: 5)
    own_model(200)
    assert project("run", "budget=500", "concurrency=2").code == 0
    assert len(server.requests) < 250


def test_refusals_of_its_limit_do_not_stop_the_variant(project, server, own_model):
    refusing_above(server, 3000, lambda asked: 5)
    server.latency = 0.05
    own_model(200)
    assert project("run", "budget=500", "concurrency=200").code == 0


@pytest.mark.parametrize(("length", "code"), [(2500, 0), (10_000, 3)])
def test_a_reply_gets_the_room_that_the_server_has(project, server, own_model, length, code):
    refusing_above(server, 3000, lambda asked: length)
    own_model(1)
    assert project("run", "budget=500").code == code
    assert len(server.requests) < 8


def test_its_limit_leaves_room_for_thinking_that_extra_asks_for(project, server):
    project.settings(
        model="anthropic/claude-haiku-4-5",
        extra={"thinking": {"type": "enabled", "budget_tokens": 8000}},
    )
    many(project, 3)
    assert project("run", "budget=0.5").code == 0
    assert min(asked.body["max_tokens"] for asked in server.requests) > 8000


@pytest.mark.parametrize("deleted", [["1"], ["2"], ["2", "1"]])
def test_deleting_the_runs_that_one_continues_frees_no_money(project, application, deleted):
    bill = application("spends", 30)
    project("run", "budget=2")
    project("run", "--resume", "budget=4", "min_pass_rate=0.9")
    project("run", "--resume", "budget=6", "min_pass_rate=0.8")
    assert project("delete", *deleted).code == 0
    assert (project("run", "--resume", "budget=7").code, bill()) == (3, 7)


@pytest.mark.parametrize("kind", ["conversation", "judge"])
def test_a_tight_budget_goes_into_tries_that_finish(project, server, kind):
    """Each call costs a cent, so a dollar pays for 33 conversations, or for 50 judged replies."""
    turns = ["More.", "Again."] if kind == "conversation" else []
    cases = [{"input": {"x": f"w{n}"}, "turns": turns} for n in range(300)]
    metrics = [{"min_length": 1}] if turns else [{"judge": "Kind?"}]
    project.prompt(metrics=metrics, cases=cases)
    verdict = '{"explanation": "So.", "passed": true}'
    server.script = lambda asked: (verdict if asked.schema else asked.prompt).ljust(39)
    server.latency, prices = 0.002, {"openai/a": {"input": 0, "output": 1000}}
    judge = {"model": "openai/a", "max_tokens": 10}
    project.settings(model="openai/a", judge_model=judge, max_tokens=10, prices=prices, budget=1)
    assert project("run").code == 3
    finished = sum(row["status"] == "pass" for row in project.rows())
    assert len(server.requests) <= 100 and finished >= (32 if turns else 49)


def test_an_application_that_only_fails_is_stopped_unless_it_has_a_price(project, application):
    bill = application("always_fails", 30)
    ran = project("run", "budget=5.5")
    assert (ran.code, bill()) == (3, 3)
    assert "failed without reporting a cost" in ran.text
    free = {"python/app.py:always_fails": {"input": 0, "output": 0}}
    project.settings(model="python/app.py:always_fails", prices=free)
    project("run", "budget=5.5")
    assert [row["status"] for row in project.rows()] == ["error"] * 30
