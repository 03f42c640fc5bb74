"""Each wire format, and the two routes to an OpenAI-compatible server."""

import asyncio
import os
import socket
import ssl
from pathlib import Path

import pytest
import trustme
from msgspec.structs import replace

from llmeval.config.settings import finished
from llmeval.core.errors import ModelError
from llmeval.models import Models, Request, catalog, routing
from llmeval.models.providers import openai_chat, via_litellm
from llmeval.models.requests import Parameters
from tests.helpers.project import KEY
from tests.helpers.standin import Raw, error

PROVIDERS = ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]
ROUTES = {"direct": [], "litellm": ["extra.user=tester"]}
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "SAY hi"}]


@pytest.mark.parametrize(
    ("model", "path", "calls", "wanted"),
    [
        ("gpt-4o-mini", "/v1/chat/completions", 1, {"temperature": 0, "max_tokens": 9, "n": 3}),
        ("anthropic:claude-haiku-4-5", "/v1/messages", 3, {"temperature": 0, "max_tokens": 9}),
        (
            "gemini-2.5-flash",
            "/models/gemini-2.5-flash:generateContent",
            1,
            {"generationConfig": {"temperature": 0, "maxOutputTokens": 9, "candidateCount": 3}},
        ),
    ],
)
def test_each_wire_format(project, server, model, path, calls, wanted):
    project.prompt(messages=[HELLO[0]])
    ran = project.process("run", f"model={model}", "temperature=0", "max_tokens=9", "n_tries=3")
    assert (ran.code, ran.err) == (0, "1 variant x 1 case x 3 tries = 3 tries\n")
    assert [asked.path for asked in server.requests] == [path] * calls
    assert server.requests[0].body.items() >= wanted.items()
    assert "Be brief." in str(server.requests[0].body)
    usages = [row["usage"] for row in project.rows()]
    for key in ("input_tokens", "output_tokens"):
        assert sum(usage[key] for usage in usages) == server.stats[key]
    assert project.variants()[0]["cost"] > 0


@pytest.mark.parametrize("model", PROVIDERS)
def test_what_is_unset_is_not_sent(project, server, model):
    project.prompt()
    assert project("run", f"model={model}").code == 0
    assert "temperature" not in str(server.requests[0].body)


def test_a_seed_does_not_make_the_tries_identical(project, server):
    project.prompt()
    project("run", "seed=7", "n_tries=3")
    assert sorted(asked.body["seed"] for asked in server.requests) == [7, 8, 9]


def both_routes(server, **settings):
    """What the direct route and litellm make of one request."""
    settings = finished({"model": "openai/gpt-4o-mini", "timeout": 5} | settings, "test")
    route = routing.route(settings, "test", optional=())
    assert route.direct
    models = Models(Path.cwd())
    direct, through_litellm = (models._hosted(settings, "test", ()) for _ in range(2))
    through_litellm._provider = via_litellm.ViaLitellm(route.provider, route.base, KEY, settings)

    async def outcome(model):
        model.load()
        try:
            found = await model.generate(Request(HELLO, count=2))
            return [replace(reply, latency=0) for reply in found]
        except ModelError as failure:
            return str(failure), failure.fault, failure.retry_after
        finally:
            await model._provider.close()

    return [asyncio.run(outcome(model)) for model in (direct, through_litellm)]


SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
SAMPLING = {"temperature": 0, "top_p": 0.5, "top_k": 3, "max_tokens": 5, "stop": ["x"], "seed": 1}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        SAMPLING | {"presence_penalty": 0.1, "frequency_penalty": 0},
        {"structured_output": {"schema": SCHEMA}},
        {"tools": [{"name": "look", "description": "Looks.", "parameters": SCHEMA}]},
        {"model": "openai/gpt-6-luna", "max_tokens": 5, "structured_output": {"schema": SCHEMA}},
        {"model": "openai/llama-3", "reasoning_effort": "low"} | SAMPLING,
        {"model": "hosted_vllm/qwen", "api_key": KEY} | SAMPLING,
    ],
)
def test_both_routes_send_the_same_request_and_give_the_same_replies(server, settings):
    direct, through_litellm = both_routes(server, api_base=f"{server.url}/v1", **settings)
    first, second = server.requests
    assert (first.path, first.body) == (second.path, second.body)
    assert first.headers["authorization"] == second.headers["authorization"] == f"Bearer {KEY}"
    assert len(direct) == (1 if "seed" in settings else 2)
    assert direct == through_litellm


def test_every_model_that_goes_direct_is_one_that_litellm_would_not_rewrite(server):
    names = [name for name in catalog.table() if "/" not in name and catalog.entry("openai", name)]
    checked = 0
    for name in names:
        settings = finished({"model": f"openai/{name}", "max_tokens": 5}, "test")
        api = routing._api("openai", name, Parameters.of(settings), routing.OPENAI)
        if api is openai_chat and name.startswith(("gpt", "ft:gpt")):
            both_routes(server, model=settings.model, max_tokens=5)
            first, second = server.requests
            assert (first.path, first.body) == (second.path, second.body)
            server.requests.clear()
            checked += 1
    assert checked > 20


CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": '{"a": 1}'}}


@pytest.mark.parametrize(
    ("said", "fields"),
    [
        ({"content": None, "tool_calls": [CALL], "finish_reason": "tool_calls"}, {"error": None}),
        ({"content": None, "refusal": "No."}, {"text": "No."}),
        ({"content": "4", "reasoning_content": "hm"}, {"text": "4", "reasoning": "hm"}),
        ("<think>4?</think>5", {"text": "5", "reasoning": "4?"}),
        ({"content": "", "finish_reason": "odd"}, {"finish_reason": "odd"}),
        ({"content": "half", "finish_reason": "length"}, {"text": "half", "error": None}),
    ],
)
def test_both_routes_read_a_reply_alike(server, said, fields):
    server.script = lambda asked: said
    direct, through_litellm = both_routes(server)
    assert direct == through_litellm
    assert direct[0] == replace(direct[0], **fields)


@pytest.mark.parametrize(
    ("raw", "fault"),
    [
        (error(400), "request"),
        (error(401, f"Incorrect key {KEY}"), "fatal"),
        (error(404), "fatal"),
        (error(429, headers={"retry-after": "3"}), "limited"),
        (error(429, code="insufficient_quota"), "fatal"),
        (error(400, "Your credit balance is too low"), "fatal"),
        (error(500), "transient"),
        (Raw(502, "<html><b>Bad gateway</b></html>"), "transient"),
        (Raw(0), "transient"),
        (error(200), "transient"),
        (Raw(200, {"choices": []}), "transient"),
    ],
)
def test_both_routes_give_the_same_errors(server, raw, fault):
    server.script = lambda asked: raw
    direct, through_litellm = both_routes(server)
    assert direct == through_litellm
    assert direct[1] == fault
    assert KEY not in direct[0]


@pytest.mark.parametrize(
    ("model", "prompt", "cached"),
    [("gpt-4o-mini", 1000, 600), ("gpt-6-luna", 300_000, 0), ("gpt-6-luna", 2000, 1024)],
)
def test_cost_agrees_with_litellm(server, model, prompt, cached):
    usage = {"prompt_tokens": prompt, "completion_tokens": 51, "total_tokens": prompt + 51}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    choices = [
        {"index": n, "message": {"content": "a" * n}, "finish_reason": "stop"} for n in (0, 1)
    ]
    completion = {"model": model, "choices": choices, "usage": usage}
    server.script = lambda asked: Raw(200, completion)
    direct, _ = both_routes(server, model=model)
    litellm = via_litellm._litellm()
    wanted = litellm.completion_cost(litellm.ModelResponse(**completion), model=f"openai/{model}")
    assert sum(reply.cost for reply in direct) == pytest.approx(wanted)


def test_an_unknown_price_or_usage_is_not_zero(project, server):
    project.prompt()
    assert "unknown" in project("run", "model=openai/mine").out
    assert project.variants()[0]["cost"] is None
    project.settings(prices={"openai/mine": {"input": 1e6, "output": 2e6}})
    project("run", "model=openai/mine")
    usage = project.rows()[0]["usage"]
    assert project.variants()[0]["cost"] == usage["input_tokens"] + 2 * usage["output_tokens"]
    choice = {"message": {"content": "hi"}, "finish_reason": "stop"}
    server.script = lambda asked: Raw(200, {"choices": [choice]})
    assert project("run").code == 0
    assert project.variants()[0]["cost"] is None


@pytest.mark.parametrize("said", [None, "<think>still thinking"])
def test_no_answer_at_the_token_limit_is_an_error_and_not_retried(project, server, said):
    server.script = lambda asked: {"content": said, "finish_reason": "length"}
    project.prompt(metrics=[{"not": {"contains": "bad"}}])
    ran = project("run")
    assert (ran.code, len(server.requests)) == (3, 1)
    assert "token limit" in ran.text
    assert project.variants()[0]["cost"] > 0


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_proxy_variables(project, server, servers, route):
    proxy = servers()
    os.environ |= {"HTTP_PROXY": proxy.url, "NO_PROXY": "", "no_proxy": ""}
    project.prompt()
    assert project.process("run", *route).code == 0
    assert [asked.path for asked in proxy.requests] == [f"{server.url}/v1/chat/completions"]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    assert project.process("run", *route).code == 0
    assert (len(proxy.requests), len(server.requests)) == (1, 1)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_ca_variables(project, servers, route):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    project.settings(api_base=f"{servers(ssl=context).url}/v1")
    project.prompt()
    distrusted = project.process("run", *route)
    assert distrusted.code == 3
    assert "SSL_CERT_FILE" in distrusted.text
    os.environ["SSL_CERT_FILE"] = str(project.write("ca.pem", authority.cert_pem.bytes()))
    assert project.process("run", *route).code == 0


WATCHED = """
import json, sys
from llmeval.cli import main

hosts = set()
def watch(event, arguments):
    if event == "socket.getaddrinfo":
        hosts.add(arguments[0])
    elif event == "socket.connect":
        hosts.add(arguments[1][0])
    if hosts - {"127.0.0.1"}:
        raise OSError("only loopback is allowed")
sys.addaudithook(watch)
import llmeval.api.blocking, asyncio
llmeval.api.blocking._new_loop = asyncio.new_event_loop  # uvloop's sockets are not audited
try:
    main()
finally:
    print(json.dumps([sorted(hosts), "litellm" in sys.modules]), file=sys.stderr)
"""


@pytest.mark.parametrize("model", PROVIDERS)
def test_only_the_models_host_is_contacted_and_litellm_is_not_loaded(project, model):
    import json
    import subprocess
    import sys

    project.prompt()
    command = [sys.executable, "-c", WATCHED, "run", f"model={model}"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(ran.stderr.splitlines()[-1]) == [["127.0.0.1"], False]


def test_a_dead_endpoint_is_unreachable_on_both_routes(server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        direct, through_litellm = both_routes(
            server, api_base=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        )
    assert direct == through_litellm
    assert direct[1] == "unreachable"


def test_names_with_colons_keep_them(server):
    async def name_sent(model):
        models = Models(Path.cwd())
        subject = models.get(finished({"model": model}, "test"), "test")
        subject.load()
        await subject.generate(Request(HELLO))
        await models.close()
        return server.requests[-1].body["model"]

    for name in ("ft:gpt-4o-mini-2024-07-18:org::1", "openai/llama3:8b", "openai:meta/llama:free"):
        assert asyncio.run(name_sent(name)) == name.removeprefix("openai")[name[0] == "o" :]


@pytest.mark.parametrize(
    "said",
    [
        {"finish_reason": None},
        {"content": "", "reasoning_content": "hm"},
        "<think>never closed",
        {"content": "Half of", "finish_reason": "content_filter"},
        {"content": "Half of", "finish_reason": "abort"},
    ],
)
def test_an_unfinished_reply_cannot_pass_by_what_it_lacks(project, server, said):
    server.script = lambda asked: said
    project.prompt(metrics=[{"not": {"contains": "bad"}}])
    assert (project("run").code, len(server.requests)) == (3, 1)


def test_one_broken_choice_costs_no_other(project, server):
    said = iter(["hi", {"content": "", "finish_reason": "error"}, "hi"])
    server.script = lambda asked: next(said)
    project.prompt()
    assert project("run", "n_tries=3").code == 0
    assert [row["status"] for row in project.rows()] == ["pass", "error", "pass"]


def test_reasoning_that_only_the_total_counts_is_paid_for():
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 912}
    choice = {"message": {"content": "a"}, "finish_reason": "stop"}
    (reply,) = openai_chat.decode({"choices": [choice], "usage": usage})
    assert reply.usage.output_tokens == 902


CLOSED = {"type": "object", "required": ["a"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("inner", "strict"),
    [({"type": "string"}, True), ({"enum": [1]}, False), ({"type": ["object", "null"]}, False)],
)
def test_strict_mode_only_for_schemas_that_it_takes(project, server, inner, strict):
    project.prompt(structured_output={"schema": CLOSED | {"properties": {"a": inner}}})
    server.script = lambda a: (
        error(400, "Invalid schema") if "'strict': True" in str(a.body) else "{}"
    )
    assert project("run").code == 1
    asked = [
        request.body["response_format"]["json_schema"]["strict"] for request in server.requests
    ]
    assert asked == [True] * strict + [False]
