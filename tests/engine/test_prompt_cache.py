"""Prompts that share a long start pay for it once, and the others pay for no write."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.engine.prompt_cache import PromptCache
from llmeval.models.base import Caching, Request
from tests.helpers.billing import blocks_of
from tests.helpers.caching_runs import (
    CLAUDE,
    GPT,
    MODELS,
    prose,
    questions,
    serving,
    shared_system,
    write,
)
from tests.helpers.standin import error

billing = pytest.fixture(serving)


def texts(asked):
    """A request's messages as the model reads them."""
    by_role = itertools.groupby(blocks_of(asked.body), lambda pair: pair[0])
    return ["".join(block["text"] for _, block in blocks) for _, blocks in by_role]


def report(project):
    return json.loads(project("report", "--format", "json").out)["runs"][-1]


def test_a_shared_system_prompt_costs_under_a_fifth(project, billing):
    shared_system(project, 200)
    done = project("run", CLAUDE, "n_tries=5")
    assert (done.code, billing.stats["requests"], billing.stats["writes"]) == (0, 1000, 1)
    assert billing.share_of_list_price < 0.11
    saved = billing.stats["prompt"] * (1 - billing.share_of_list_price) * 1e-6
    assert report(project)["cache_saving"] == pytest.approx(saved)
    assert f"prompt caching saved ${saved:.2f}" in " ".join(done.out.split())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("line_break", ["\n", ""])
def test_a_shared_start_of_one_message_is_cached_and_arrives_whole(
    project, billing, model, line_break
):
    manual = prose(24_000, line_break=line_break)
    write(project, [{"role": "user", "content": manual + " <<q>>"}], questions(40))
    assert project("run", model, "n_tries=1").code == 0
    assert billing.stats["writes"] == 1 and billing.share_of_list_price < 0.2
    assert sorted(map(texts, billing.requests)) == sorted(
        [f"{manual} {case['q']}"] for case in questions(40)
    )


@pytest.mark.parametrize("model", MODELS)
def test_prompts_that_share_nothing_pay_for_no_write(project, billing, model):
    write(
        project,
        [{"role": "user", "content": "<<q>>"}],
        [{"q": prose(20_000, n)} for n in range(60)],
    )
    assert project("run", model, "n_tries=1").code == 0
    assert (billing.stats["requests"], billing.stats["written"]) == (60, 0)


def test_only_the_shared_part_is_written(project, billing):
    messages = [{"role": "system", "content": prose(24_000)}, {"role": "user", "content": "<<q>>"}]
    write(project, messages, [{"q": prose(8_000, n + 1)} for n in range(60)])
    assert project("run", CLAUDE, "n_tries=1").code == 0
    assert billing.stats["written"] == 6000


@pytest.mark.parametrize("concurrency", ["auto", "1"])
def test_the_tries_of_a_case_share_its_own_long_prompt(project, billing, concurrency):
    write(
        project,
        [{"role": "user", "content": "<<q>>"}],
        [{"q": prose(20_000, n)} for n in range(40)],
    )
    assert project("run", CLAUDE, "n_tries=5", f"concurrency={concurrency}").code == 0
    assert billing.stats["writes"] == 40
    assert billing.share_of_list_price == pytest.approx((1.25 + 4 * 0.1) / 5, abs=0.01)


def test_one_try_of_one_case_pays_for_no_write(project, billing):
    shared_system(project, 1)
    assert project("run", CLAUDE, "n_tries=1").code == 0
    assert billing.stats["written"] == 0


def test_long_tools_alone_are_cached(project, billing):
    write(project, [{"role": "user", "content": "<<q>>"}], questions(20))
    tools = [{"name": "look_up", "description": prose(24_000)}]
    project.write("params/tools.yaml", json.dumps({"tools": tools}))
    assert project("run", CLAUDE, "params=tools", "n_tries=1").code == 0
    assert billing.stats["writes"] == 1 and billing.share_of_list_price < 0.2


def test_a_judges_rubric_is_cached_if_it_comes_first(project, billing):
    options = {"rubric": prose(24_000), "prompt": "<<rubric>>\n<<prompt>>\n<<response>>"}
    judge = {"judge": options | {"model": "anthropic/claude-haiku-4-5"}}
    cases = [{"q": f"SAY reply {n}"} for n in range(60)]
    write(project, [{"role": "user", "content": "<<q>>"}], cases, metrics=[judge])
    assert project("run", "model=openai/a", "n_tries=1").code == 0
    assert billing.share_of_list_price < 0.3


def test_when_the_writer_fails_the_next_request_writes(project, billing):
    answers = iter([error(400), error(400)])
    billing.script = lambda asked: next(answers, None)
    shared_system(project, 20)
    assert project("run", CLAUDE, "n_tries=1").code == 3
    assert (billing.stats["requests"], billing.stats["writes"]) == (20, 1)


def test_it_works_under_a_budget(project, billing):
    shared_system(project, 30)
    assert project("run", CLAUDE, "n_tries=1", "budget=0.2").code == 0
    assert billing.stats["writes"] == 1


@pytest.mark.parametrize("model", MODELS)
def test_it_can_be_turned_off(project, billing, model):
    shared_system(project, 5)
    assert project("run", model, "n_tries=1", "prompt_cache=false").code == 0
    assert not any("cache" in json.dumps(asked.body) for asked in billing.requests)


@pytest.mark.parametrize("model, limit", [(CLAUDE, 0.003), (GPT, 0.0003)])
def test_max_cost_takes_no_credit_for_caching_or_grouping(project, billing, model, limit):
    shared_system(project, 10, metrics=[{"max_cost": limit}])
    assert project("run", model, "n_tries=5", "rule=any").code == 1
    rows = project.rows()
    assert min(row["cost"] for row in rows) < limit
    assert {row["status"] for row in rows} == {"fail"}


@given(st.lists(st.lists(st.text("a \n。", max_size=6), min_size=1, max_size=4), max_size=12))
def test_marks_are_few_and_in_order_and_cut_no_blank_piece(prompts):
    cache, caching = PromptCache(), Caching("scope", 500, 0, 1e-6)
    requests = [
        [{"role": "user", "content": "".join(c * 3000 for c in text) + "?"} for text in prompt]
        for prompt in prompts
    ]
    tickets = [cache.ticket(caching, Request(messages)) for messages in requests]
    for messages, ticket in zip(requests, tickets, strict=True):
        marks = ticket.begin() if ticket else ()
        assert len(marks) <= 4
        places = [(index, offset or 10**9) for index, offset in marks]
        assert places == sorted(set(places))
        for index, message in enumerate(messages):
            cuts = [offset for where, offset in marks if where == index and offset]
            spans = itertools.pairwise([0, *cuts, None])
            assert all(message["content"][start:end].strip() for start, end in spans)
        if ticket:
            ticket.end(answered=True, usage=None)


@pytest.mark.parametrize("endings", ["a,b", "a,b,c", "a,b,c,d,e"])
def test_variants_that_differ_at_the_end_write_nothing_in_vain(project, billing, endings):
    messages = [{"role": "user", "content": "<<document>> <<ending>>"}]
    write(project, messages, [{"document": prose(20_000, seed)} for seed in range(60)])
    project("run", CLAUDE, f"vars.ending={endings}", "concurrency=4")
    assert report(project)["cache_saving"] >= 0
