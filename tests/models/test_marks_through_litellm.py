"""Requests that go through litellm are cached as the direct ones are, and say the same."""

import itertools
import json

import pytest

from llmeval.models import catalog
from tests.helpers.agents import calls
from tests.helpers.billing import blocks_of
from tests.helpers.caching_runs import prose, questions, shared_system, write
from tests.helpers.claude_hosts import BEDROCK, HOSTED, OPENROUTER, hosting
from tests.helpers.standin import Raw

hosts = pytest.fixture(hosting)

CLAUDE, GPT = "anthropic/claude-haiku-4-5", "openai/gpt-6-luna"
EACH = pytest.mark.parametrize("model", [*HOSTED, CLAUDE, GPT])
LONG = prose(12_000)
HOUR = {"type": "ephemeral", "ttl": "1h"}


def run(project, model, **settings):
    """The run's part of the report. Any `extra` takes a request through litellm."""
    extra = {"extra_headers": {"x-team": "a"}} if model in (CLAUDE, GPT) else {}
    project.settings(**{"model": model, "extra": extra} | settings)
    done = project("run")
    assert done.code == 0, done.text
    return project("report", "--format", "json").json["runs"][-1]


def paid(project):
    return sum(row["cost"] for row in project.rows())


def marks(hosts):
    """How many each request had."""
    bodies = [json.dumps(asked.body) for asked in hosts.requests]
    return [body.count("cache_control") + body.count("cache_breakpoint") for body in bodies]


def as_read(asked):
    """A request without its marks, and with neighbouring pieces of text joined."""
    blocks = [
        (role, block["text"] if "text" in block else block | {"cache_control": None})
        for role, block in blocks_of(asked.body)
    ]
    read = []
    for (role, is_text), group in itertools.groupby(blocks, lambda b: (b[0], type(b[1]) is str)):
        parts = [part for _, part in group]
        read.append((role, "".join(parts) if is_text else parts))
    content = ("messages", "system", "tools", "prompt_cache_options")
    rest = {key: value for key, value in asked.body.items() if key not in content}
    return json.dumps([read, rest], sort_keys=True)


@EACH
def test_a_shared_prompt_is_written_once_and_priced_as_it_is_billed(project, hosts, model):
    shared_system(project, 12)
    report = run(project, model, budget=5)
    stats, prices = hosts.stats, catalog.billing_entry(*model.split("/", 1))
    assert (stats["writes"], stats["written"], stats["read"]) == (1, 6000, 11 * 6000)
    plain, output = prices["input_cost_per_token"], prices["output_cost_per_token"]
    saved = stats["read"] * (plain - prices["cache_read_input_token_cost"])
    saved -= stats["written"] * (prices["cache_creation_input_token_cost"] - plain)
    assert report["cache_saving"] == pytest.approx(saved)
    uncached = stats["prompt"] * plain + stats["output_tokens"] * output
    assert paid(project) == pytest.approx(uncached - saved)


def start_of_a_message(project):
    write(project, [{"role": "user", "content": f" {LONG}\n<<q>> "}], questions(3))


def start_of_a_system_prompt(project):
    system = {"role": "system", "content": prose(12_000, line_break="") + " <<q>>\n"}
    write(project, [system, {"role": "user", "content": "Well?"}], questions(3))


def start_of_a_reply(project):
    reply = {"role": "assistant", "content": f"{LONG}\n<<q>>"}
    write(project, [{"role": "user", "content": LONG}, reply], questions(3))


def results_of_tools(project):
    history = [
        {"role": "user", "content": "Look twice."},
        {"role": "assistant", "content": "", "tool_calls": [{"name": "look"}, {"name": "look"}]},
        {"role": "tool", "content": "Nothing."},
        {"role": "tool", "content": LONG},
        {"role": "assistant", "content": "Seen."},
    ]
    write(project, [{"role": "user", "content": "<<q>>"}], questions(3), history=history)
    return {"tools": [{"name": "look"}]}


@EACH
@pytest.mark.parametrize(
    "shared", [start_of_a_message, start_of_a_system_prompt, start_of_a_reply, results_of_tools]
)
def test_the_mark_arrives_and_the_request_is_otherwise_the_same(project, hosts, model, shared):
    settings = shared(project) or {}
    run(project, model, **settings)
    assert marks(hosts) == [1, 1, 1] and hosts.stats["writes"] == 1
    marked = sorted(map(as_read, hosts.requests))
    hosts.requests.clear()
    run(project, model, prompt_cache=False, **settings)
    assert marks(hosts) == [0, 0, 0]
    assert sorted(map(as_read, hosts.requests)) == marked


@pytest.mark.parametrize("model", [*HOSTED, CLAUDE])
def test_long_tools_alone_are_cached(project, hosts, model):
    write(project, [{"role": "user", "content": "<<q>>"}], questions(3))
    run(project, model, tools=[{"name": "first"}, {"name": "look", "description": LONG}])
    assert marks(hosts) == [1, 1, 1]
    assert hosts.stats["read"] == 2 * hosts.stats["written"] > 2 * len(LONG) / 4


@EACH
def test_a_loop_reads_the_results_of_its_earlier_steps(project, hosts, model):
    hosts.script = lambda asked: calls(("look", {})) if len(asked.turns) < 5 else "ok"
    cases = [{"q": prose(12_000, seed)} for seed in range(8)]
    write(project, [{"role": "user", "content": "<<q>>"}], cases)
    run(project, model, tools=[{"name": "look", "result": LONG}], concurrency=1)
    assert marks(hosts)[-1] == 2 and hosts.unread == 0


@EACH
def test_prompts_that_share_nothing_pay_for_no_write(project, hosts, model):
    cases = [{"q": prose(12_000, seed)} for seed in range(3)]
    write(project, [{"role": "user", "content": "<<q>>"}], cases)
    run(project, model)
    assert (hosts.stats["requests"], hosts.stats["written"]) == (3, 0)


@pytest.mark.parametrize(
    "model",
    [
        BEDROCK.replace("/", "/converse/"),
        *(f"{provider}/claude-haiku-latest" for provider in ("anthropic", "bedrock", "vertex_ai")),
    ],
)
def test_another_name_for_a_model_is_cached_and_priced_too(project, hosts, model):
    shared_system(project, 3)
    assert run(project, model)["cache_saving"] > 0
    assert marks(hosts) == [1, 1, 1]


@pytest.mark.parametrize(
    "model",
    [
        "bedrock/us.anthropic.claude-3-5-sonnet-20240620-v1:0",
        "openrouter/anthropic/claude-of-the-future",
        "openrouter/deepseek/deepseek-v4-pro",
    ],
)
def test_a_model_that_is_not_known_to_take_marks_gets_none(project, hosts, model):
    shared_system(project, 3)
    run(project, model)
    assert marks(hosts) == [0, 0, 0]


@pytest.mark.parametrize(
    "model, settings, own",
    [
        (CLAUDE, {"extra": {"cache_control": HOUR}}, 1),
        (OPENROUTER, {"extra": {"extra_body": {"cache_control": HOUR}}}, 1),
        (GPT, {"extra": {"prompt_cache_options": {"mode": "implicit"}}}, 0),
        (BEDROCK, {"extra": {"cache_control_injection_points": []}}, 0),
        (CLAUDE, {"extra": {}, "tools": [{"name": "look", "cache_control": HOUR}]}, 1),
    ],
)
def test_a_user_who_says_what_to_cache_gets_no_further_mark(project, hosts, model, settings, own):
    shared_system(project, 3)
    run(project, model, **settings)
    assert marks(hosts) == [own] * 3
    assert not any("explicit" in json.dumps(asked.body) for asked in hosts.requests)


@pytest.mark.parametrize("control, price", [({"type": "ephemeral"}, 1.25e-6), (HOUR, 2e-6)])
def test_a_users_own_write_is_priced_by_its_lifetime(project, hosts, control, price):
    shared_system(project, 1)
    point = {"location": "message", "role": "system", "control": control}
    run(project, CLAUDE, extra={"cache_control_injection_points": [point]})
    assert hosts.stats["written"] == 6000
    assert paid(project) == pytest.approx(6000 * price, abs=1e-5)


@pytest.mark.parametrize("model", [BEDROCK, OPENROUTER])
def test_a_budget_sets_aside_the_price_of_a_write(project, hosts, model):
    shared_system(project, 1)
    price = catalog.billing_entry(*model.split("/", 1))["input_cost_per_token"]
    codes = [
        project("run", f"model={model}", "max_tokens=1", f"budget={24_000 * price * share}").code
        for share in (1.2, 1.35)
    ]
    assert (codes, hosts.stats["requests"]) == ([3, 0], 1)


def test_max_cost_takes_no_credit_for_a_cost_that_caching_lowered(project, hosts):
    usage = {"prompt_tokens": 6000, "completion_tokens": 1, "cost": 0.0007}
    usage["prompt_tokens_details"] = {"cached_tokens": 6000}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a"}}
    hosts.receive = lambda asked, send: send(Raw(200, {"choices": [choice], "usage": usage}))
    shared_system(project, 1, metrics=[{"max_cost": 0.003}])
    assert project("run", f"model={OPENROUTER}").code == 1
    assert paid(project) == 0.0007
