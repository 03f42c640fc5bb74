"""A budget is a ceiling on the server's own bill, whatever the replies, faults and kills."""

import random
import re
import signal
import threading

import pytest

from tests.helpers.project import many, until
from tests.helpers.standin import Raw, error

PRICE = {"input": 2.5, "output": 10}  # gpt-4o's, per million tokens
LONGEST = 16_384


class Meter:
    """A script that honours the limit on tokens, and bills each sample that it generates."""

    def __init__(self, server, length, fault=lambda asked: None):
        self.length, self.fault, self.bill = length, fault, 0.0
        self.most = LONGEST
        server.script = self

    def __call__(self, asked):
        wanted = self.length(asked)
        tokens = min(wanted, asked.body.get("max_tokens", self.most))
        prompt = len(str(asked.turns)) // 4 / asked.count
        self.bill += (prompt * PRICE["input"] + tokens * PRICE["output"]) / 1e6
        if raw := self.fault(asked):
            return raw
        text = "w" * (4 * tokens - 1)  # the stand-in counts four characters as a token
        return {"content": text, "finish_reason": "stop" if tokens == wanted else "length"}


def number(asked):
    return int(asked.prompt.removeprefix("SAY w"))


@pytest.fixture
def costly(project):
    project.settings(model="openai/gpt-4o")
    return lambda count: many(project, count, metrics=[{"contains": "ww"}])


def test_long_replies_after_short_ones_stay_within_it(project, server, costly):
    meter = Meter(server, lambda asked: 5 if number(asked) < 300 else 16_000)
    server.latency = 0.01
    costly(2000)
    assert project("run", "budget=20").code == 3
    assert 19 < meter.bill <= 20
    rows = project.rows()
    assert {row["finish_reason"] for row in rows} == {"stop"}
    assert sum(row["cost"] for row in rows) > 0.7 * meter.bill  # little went on replies cut short


def test_a_reply_that_its_limit_cut_is_asked_for_again_and_never_graded(project, server, costly):
    Meter(server, lambda asked: 9000 if number(asked) == 30 else 5)
    costly(40)
    ran = project("run", "budget=2", "n_tries=3", "concurrency=2")
    assert (ran.code, "were asked for again" in ran.text) == (0, True)
    assert [len(row["output"]) for row in project.rows() if row["case"] == "31"] == [35_999] * 3


def test_a_reply_cut_at_the_models_own_limit_is_an_error(project, server, costly):
    Meter(server, lambda asked: 10**6)
    costly(1)
    assert project("run", "budget=2").code == 3
    assert [asked.body["max_tokens"] for asked in server.requests][1:] == [LONGEST]
    assert "a token limit that you did not set" in project.rows()[0]["error"]


def test_a_limit_that_the_server_refuses_is_lowered(project, server):
    refusal = error(400, "This model's maximum context length is 2048 tokens.")
    server.script = lambda asked: refusal if asked.body["max_tokens"] > 2000 else None
    project.settings(model="openai/mine", prices={"openai/mine": PRICE})
    project.prompt()
    assert project("run", "budget=50").code == 0


def test_its_limit_is_no_part_of_what_the_cache_knows_a_request_by(project, server, costly):
    Meter(server, lambda asked: 5)
    costly(3)
    assert [project("run", "cache=true", *more).code for more in (["budget=1"], [])] == [0, 0]
    assert len(server.requests) == 3


@pytest.mark.parametrize("fault", [error(504), error(500), error(408), Raw(0), Raw(200, "<p>Hi")])
def test_a_fault_that_may_have_been_billed_counts(project, server, costly, fault):
    meter = Meter(
        server,
        lambda asked: 2000 if number(asked) % 2 else 5,
        lambda asked: fault if number(asked) % 2 else None,
    )
    costly(200)
    ran = project("run", "budget=1", "max_tokens=2000")
    assert (ran.code, 0.5 < meter.bill <= 1) == (3, True)
    run = project("report", "--format", "json").json["runs"][0]
    assert meter.bill <= run["subject_cost"] + run["unconfirmed_cost"] <= 1
    assert "more may have been billed" in ran.text


def test_a_refusal_costs_nothing(project, server, costly):
    refusals = iter([error(429, headers={"retry-after": "0"}), error(529)] * 2)
    server.script = lambda asked: next(refusals, "ww")
    costly(1)
    assert project("run", "budget=0.021", "max_tokens=2000").code == 0


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_lengths_and_faults(project, server, costly, seed):
    chance = random.Random(seed)
    lengths = chance.sample([1, 40, 300, 2500, 9000, 30_000], 3)
    faults = [None] * chance.choice([3, 30]) + [error(504), error(502), Raw(0)]
    meter = Meter(server, lambda asked: chance.choice(lengths), lambda asked: chance.choice(faults))
    server.latency, server.jitter, server.most_choices = 0.002, 1, chance.choice([2, 128])
    costly(60)
    budget = chance.choice([0.002, 0.05, 0.5, 2])
    settings = [f"n_tries={chance.choice([1, 3])}", f"concurrency={chance.choice([3, 'auto', 64])}"]
    settings += chance.choice([[], ["max_tokens=500"], ["early_stop=true"]])
    project("run", f"budget={budget}", "retries=1", *settings)
    assert meter.bill <= budget and (meter.bill or budget < 0.01)
    project("run", "--resume", f"budget={2 * budget}")
    assert meter.bill <= 2 * budget
    if "max_tokens=500" not in settings:
        graded = [row for row in project.rows() if row["status"] in ("pass", "fail")]
        assert {row["finish_reason"] for row in graded} <= {"stop"}


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_kills(project, server, costly, seed):
    chance = random.Random(seed)
    meter = Meter(server, lambda asked: chance.choice([200, 900, 1000]))
    server.latency = 0.05
    costly(3000)
    arguments = ["budget=2", *[["max_tokens=1000"], [], ["n_tries=3"]][seed]]
    for ending in signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        enough = len(server.requests) + chance.randint(5, 25)
        process = project.spawn("run", *arguments)
        until(lambda n=enough, p=process: len(server.requests) >= n or p.poll() is not None)
        process.send_signal(ending)
        process.communicate()
        arguments = ["--resume"]
    assert project("run", "--resume").code == 3
    assert 0.4 < meter.bill <= 2


def test_a_generous_budget_holds_no_request_back(project, server, costly):
    meter, everyone = Meter(server, lambda asked: 20), 64
    server.holds = lambda: server.stats["peak"] < everyone
    costly(400)
    limits = f"concurrency={everyone}", "timeout=30"
    assert project("run", "budget=10", "n_tries=5", *limits).code == 0
    assert (server.stats["peak"], len(server.requests)) == (everyone, 400)
    assert meter.bill < 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_the_replies_in_flight(project, server, ending):
    server.latency = 1
    many(project, 100)
    server.holds = lambda: True
    process = project.spawn("run", "concurrency=30")
    until(lambda: len(server.requests) == 30)
    process.send_signal(ending)
    threading.Event().wait(0.5)  # by when a run that did not wait would have left
    server.holds = lambda: False
    process.communicate()
    assert (process.returncode, len(project.rows())) == (130, len(server.requests))
    assert len(server.requests) < 100


def test_a_second_interrupt_does_not_wait(project, server):
    server.latency = 4
    many(project, 8)
    process = project.spawn("run")
    until(lambda: len(server.requests) == 8)
    process.send_signal(signal.SIGINT)
    threading.Event().wait(0.5)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, project.rows()) == (130, [])


def test_a_dry_runs_bound_holds_when_the_server_refuses_to_group(project, server):
    meter = Meter(server, lambda asked: 50)
    server.script = lambda asked: error(400) if asked.count > 1 else meter(asked)
    project.settings(model="openai/gpt-4o", n_tries=5, max_tokens=50)
    many(project, 10, metrics=[{"contains": "ww"}], text="word " * 500 + "<<x>>")
    shown = project("run", "--dry-run").out
    high = float(re.search(r"Subject: .* to \$([\d.]+)", shown)[1])
    most = float(re.search(r"At most \$([\d.]+),", shown)[1])
    assert project("run").code == 0
    assert meter.bill <= high <= most


APP = """
import concurrent.futures, llmeval

def asks(call):
    return llmeval.ask("SAY w1").text

def hides_faults(call):
    try:
        return asks(call)
    except Exception:
        return "Sorry"

def asks_in_threads(call):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return "".join(pool.map(asks, [call, call]))

def spends(call):
    open("bill", "a").write("$")
    return llmeval.Reply("ww", cost=1)

def silent(call):
    return "ww"
"""


@pytest.fixture
def application(project):
    project.write("app.py", APP)
    project.settings(judge_model="openai/gpt-4o")
    many(project, 50, metrics=[{"not": {"contains": "password"}}])
    return lambda name, *more: project("run", f"model=python/app.py:{name}", *more)


@pytest.mark.parametrize("name", ["asks", "hides_faults", "asks_in_threads"])
def test_an_applications_calls_stay_within_it(project, server, application, name):
    meter = Meter(server, lambda asked: 900)
    assert application(name, "budget=0.1").code == 3
    assert 0.05 < meter.bill <= 0.1
    assert "Sorry" not in [row["output"] for row in project.rows()]


def test_what_an_application_spends_itself_stays_within_it(project, application):
    assert application("spends", "budget=5.5").code == 3
    assert (project.root / "bill").read_text() == "$" * 5


def test_an_application_whose_cost_cannot_be_seen_needs_a_price(project, application):
    ran = application("silent", "budget=1")
    assert (ran.code, "Give 0 for both" in ran.text, len(project.rows())) == (3, True, 1)
    project.settings(prices={"python/app.py:silent": {"input": 0, "output": 0}})
    assert application("silent", "budget=1").code == 0
