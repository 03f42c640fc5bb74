"""A write to a provider's cache is paid for only where it will be read."""

import json
import re

import pytest

from tests.helpers.agents import calls
from tests.helpers.caching_runs import (
    CLAUDE,
    MODELS,
    prose,
    questions,
    serving,
    shared_system,
    write,
)

billing = pytest.fixture(serving)

DOCUMENT = 20_000  # characters


def documents(count):
    return [{"q": prose(DOCUMENT, seed)} for seed in range(count)]


def loops(project, billing, lengths):
    """A case for each length, whose loop takes so many requests. Each tool's result is long."""

    def script(asked):
        text = json.dumps(asked.turns)
        goes_on = text.count("RESULT") + 1 < int(re.search(r"STEPS (\d+)", text)[1])
        return calls(("look", {})) if goes_on else "ok"

    billing.script = script
    cases = [{"q": f"{prose(DOCUMENT, n)} STEPS {steps}"} for n, steps in enumerate(lengths)]
    write(project, [{"role": "user", "content": "<<q>>"}], cases)
    tools = [{"name": "look", "result": f"RESULT {prose(5_000)}"}]
    project.write("params/tools.yaml", json.dumps({"tools": tools}))


def run_loops(project, *more):
    assert project("run", "params=tools", "concurrency=1", *more).code == 0


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("steps, most", [(1, 1), (2, 0.85), (5, 0.65)])
def test_loops_of_one_length_write_nothing_in_vain(project, billing, model, steps, most):
    loops(project, billing, [steps] * 30)
    run_loops(project, model)
    assert billing.unread == 0 and billing.share_of_list_price <= most
    assert not any("cache_marks" in json.dumps(asked.body) for asked in billing.requests)


def test_loops_of_mixed_lengths_save_money(project, billing):
    loops(project, billing, [1, 2, 5, 3] * 10)
    run_loops(project, CLAUDE)
    assert billing.share_of_list_price < 0.85


def test_loops_that_seldom_go_on_write_nothing(project, billing):
    loops(project, billing, [1, 1, 1, 2] * 10)
    run_loops(project, CLAUDE)
    assert billing.stats["written"] == 0


@pytest.mark.parametrize("long", [3, 4, 10])
def test_misleading_first_cases_lose_less_than_one_prompts_price(project, billing, long):
    loops(project, billing, [2] * long + [1] * 30)
    run_loops(project, CLAUDE)
    lost = (billing.share_of_list_price - 1) * billing.stats["prompt"]
    assert lost < DOCUMENT / 4


@pytest.mark.parametrize("model", MODELS)
def test_a_written_conversation_caches_all_but_its_last_turn(project, billing, model):
    cases = [
        {"input": case, "turns": [prose(5_000, turn) for turn in range(number % 4)]}
        for number, case in enumerate(documents(16))
    ]
    project.prompt("<<q>>", [{"contains": "ok"}], cases)
    assert project("run", model).code == 0
    assert (billing.unread, billing.stats["writes"]) == (0, 4 * (1 + 2 + 3))


def test_marks_stop_where_entries_are_never_found(project, billing):
    billing.forgets = True
    shared_system(project, 30)
    assert project("run", CLAUDE, "concurrency=1").code == 0
    assert billing.stats["writes"] == 4


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sweep", ["max_tokens=100,200,300", "vars.ending=a,b,c"])
def test_the_variants_of_a_sweep_share_each_cases_document(project, billing, model, sweep):
    write(project, [{"role": "user", "content": "<<q>> <<ending>>"}], documents(40))
    project.settings(vars={"ending": "Why?"})
    assert project("run", model, sweep, "concurrency=2").code == 0
    assert (billing.stats["writes"], billing.unread) == (40, 0)
    assert billing.share_of_list_price < 0.53


def test_a_sweep_over_short_prompts_finishes_one_variant_after_another(project, billing):
    write(project, [{"role": "user", "content": "<<q>>"}], [{"q": "a"}, {"q": "b"}])
    assert project("run", CLAUDE, "max_tokens=100,200", "concurrency=1").code == 0
    assert [asked.body["max_tokens"] for asked in billing.requests] == [100, 100, 200, 200]


@pytest.mark.parametrize("model", MODELS)
def test_examples_that_end_in_a_reply_are_cached(project, billing, model):
    example = [{"role": "user", "content": prose(24_000)}, {"role": "assistant", "content": "ok"}]
    write(project, [*example, {"role": "user", "content": "<<q>>"}], questions(20))
    assert project("run", model).code == 0
    assert billing.stats["writes"] == 1 and billing.share_of_list_price < 0.2
