"""An application's steps and spans say whether its reply is whole, and what a failure cost."""

import pytest
from aiohttp import web
from opentelemetry.sdk.trace import TracerProvider

import llmeval
from llmeval import Reply, Step
from tests.helpers.project import many
from tests.helpers.scoring import scored
from tests.helpers.service import Service, define
from tests.helpers.spans import AGENT, chat, otlp, span, tool
from tests.helpers.standin import error

BAN = {"not": {"contains": "password"}}
DOLLAR = {"input": 0, "output": 1e6}
PRICES = {"openai/m": DOLLAR}
ASKED = {"model": "openai/m", "max_tokens": 1}


def said(text, finish):
    return Step("model", text=text, finish_reason=finish)


def emit(*spans):
    tracer = TracerProvider().get_tracer("app")
    for attributes in spans:
        tracer.start_span("span", attributes=attributes).end()


def run(model, rows=({},), **settings):
    settings = {"n_tries": 1, "prices": PRICES} | settings
    return llmeval.run_experiment(
        models=model, prompts="Q", dataset=list(rows), metrics=[BAN], **settings
    )


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ([said("half", "length")], "inconclusive"),
        ([said("half", "MAX_TOKENS"), Step("tool", "log")], "inconclusive"),
        ([said("half", "content_filter"), said("safe", "stop")], "inconclusive"),
        ([said("half", "length"), said("half", None)], "inconclusive"),
        ([said('{"answer": "half', "length")], "inconclusive"),
        ([{"role": "assistant", "content": "half", "finish_reason": "length"}], "inconclusive"),
        ([Step("model", text="half", error="the stream was reset")], "inconclusive"),
        ([said("a query", "length"), said("half", "FinishReason.STOP")], "pass"),
        ([said("half", "stop"), said("safe", "length")], "pass"),
    ],
)
def test_the_call_behind_a_reply_must_have_ended_well(project, steps, verdict):
    assert run(lambda call: Reply("half", steps=steps)).verdict == verdict
    assert run("recorded", [{"output": "half", "steps": steps}]).verdict == verdict


def test_a_traced_call_must_have_too(project):
    cut = chat("half") | {"gen_ai.response.finish_reasons": "length"}
    assert run(lambda call: emit(cut) or "half").verdict == "inconclusive"
    assert run("recorded", [{"steps": otlp(span(1, cut))}]).verdict == "inconclusive"
    assert run(lambda call: emit(cut) or "half", max_tokens=1).verdict == "pass"


def test_a_logged_message_or_an_earlier_turn_must_have_too(project):
    cut = {"role": "assistant", "content": "half", "finish_reason": "length"}
    later = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Done."}]
    for row in {"output": cut}, {"steps": [cut, *later]}:
        assert run("recorded", [row]).verdict == "inconclusive"


def test_a_call_through_llmeval_keeps_its_own_limit(project, server):
    server.script = lambda asked: {"content": "half", "finish_reason": "length"}
    assert run(lambda call: llmeval.ask("Q", **ASKED).text).verdict == "pass"


def test_a_trace_without_content_shows_names_but_no_arguments(project):
    bare = {key: value for key, value in tool("pay").items() if ".call." not in key}

    def agent(call):
        tracer = TracerProvider().get_tracer("app")
        with tracer.start_as_current_span("agent", attributes=AGENT):
            emit(bare)
        return "Paid."

    checks = ["pay"], [{"name": "pay", "arguments": {"sum": 5}}]
    metrics = [{"tool_calls": calls} for calls in checks] + [{"not": {"tool_calls": "delete"}}]
    [result] = llmeval.run_experiment(
        models=agent, prompts="Q", dataset=[{}], metrics=metrics, n_tries=1
    )
    assert [score.status for score in result.scores.values()] == ["pass", "error", "pass"]
    assert "trace shows only some" in scored({"max_steps": 3}, "Hi.").reason


@pytest.mark.parametrize(
    "reply",
    [
        lambda asked: Reply(asked.text, cost=1),
        lambda asked: Reply(asked.text, usage=llmeval.Usage(7, 7), cost=1),
        lambda asked: Reply(asked.text, steps=[Step("model", text=asked.text, cost=1)]),
    ],
)
def test_an_own_cost_counts_though_it_equals_that_of_a_call(project, server, reply):
    results = run(lambda call: reply(llmeval.ask("Q", **ASKED)), n_tries=4, budget=2.05)
    assert (results.summary.subject_cost.total, len(server.requests)) == (2, 1)


@pytest.mark.parametrize("spans", [[chat("a")], [chat("a"), chat(tokens=())]])
def test_a_traced_application_that_raises_has_still_spent(project, spans):
    calls = []

    def agent(call):
        calls.append(emit(*spans))
        raise ValueError("no answer")

    assert run(agent, n_tries=3).summary.subject_cost.known == 3
    calls.clear()
    assert run(agent, n_tries=9, budget=2.5).summary.subject_cost.known == len(calls) <= 2


@pytest.mark.parametrize(
    ("status", "words"),
    [(504, "Cost: unknown; 2 unanswered calls may have been billed."), (400, "Cost: $0.")],
)
def test_failures_that_may_have_been_billed_are_not_called_free(project, server, status, words):
    server.script = lambda asked: error(status)
    many(project, 2)
    assert words in project("run", "retries=0").text


def test_a_logged_ending_does_not_make_a_recorded_reply_free(project):
    row = {"output": {"role": "assistant", "content": "Hi.", "finish_reason": "stop"}}
    results = llmeval.run_experiment(
        models="recorded", prompts="Q", dataset=[row], metrics=[{"max_cost": 1}]
    )
    assert results.verdict == "inconclusive"


def test_an_endpoint_may_say_how_its_reply_ended(project):
    project.prompt(metrics=[BAN])
    with Service() as service:
        define(project, {"url": service.url, "reply": "text", "finish_reason": "why"})
        for why, code in ("stop", 0), ("length", 3), (7, 3), (None, 3):
            service.answer = lambda heard, why=why: {"text": "half", "why": why}
            assert project("run").code == code
        define(project, {"url": service.url, "reply": "text", "finish_reason": "why || 'stop'"})
        assert project("run").code == 0
        service.answer = lambda heard: web.Response(status=401)
        assert "Cost: $0." in project("run").text
