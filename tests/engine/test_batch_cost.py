"""Budgets, the dry run and prompt caching under `batch=true`."""

import json

import pytest

from llmeval.models import catalog
from tests.helpers.batch_runs import (
    CLAUDE,
    GPT,
    latest,
    run,
    serving,
)
from tests.helpers.project import many
from tests.helpers.standin import Raw

api = pytest.fixture(serving)


@pytest.mark.parametrize("limit", [[], ["max_tokens=1000"]])
def test_a_budget_is_a_ceiling_at_batch_prices(project, api, limit):
    many(project, 40, metrics=[{"contains": "long"}])
    api.model.script = lambda asked: "long " * 160  # 200 tokens, or $0.0005
    assert run(project, CLAUDE, "budget=0.01", *limit).code == 3
    assert 0.005 < latest(project)["subject_cost"] <= 0.01
    assert project("run", "--resume", "budget=0.03").code == 0  # which the full price would exceed
    assert sum(api.sizes) == 40


def test_jobs_that_wait_count_against_the_budget(project, api):
    many(project, 40)
    api.held = True
    run(project, CLAUDE, "budget=0.01", "max_tokens=1000", "--no-wait")
    project("run", "--resume", "--no-wait")
    assert api.sizes == [3]


def test_a_reply_that_the_budgets_limit_cut_is_asked_for_again(project, api):
    def script(asked):
        if asked.body["max_tokens"] > 8000:
            return "hi"
        return {"content": "word" * asked.body["max_tokens"], "finish_reason": "length"}

    project.prompt()
    api.model.script = script
    assert (run(project, CLAUDE, "budget=1").code, api.sizes) == (0, [1, 1])
    assert latest(project)["subject_cost"] > 8000 * 2.5e-6


def test_the_dry_run_uses_batch_prices(project, api):
    many(project, 1000)
    arguments = "run", f"model={CLAUDE}", "max_tokens=2000", "--dry-run"
    assert "to $10.03 At most $10.07" in project(*arguments).text
    assert "to $5.02 At most $5.04" in project(*arguments, "batch=true").text
    assert api.jobs == []


def test_max_cost_takes_no_credit_for_the_batch(project, api):
    project.prompt(metrics=[{"max_cost": 0.000015}])
    assert run(project, CLAUDE).code == 1
    assert project.rows()[0]["cost"] < 0.000015


@pytest.mark.parametrize("model, marked", [(CLAUDE, 40), (GPT, 0)])
def test_a_start_that_many_share_is_marked_where_jobs_read_the_cache(project, api, model, marked):
    many(project, 40, messages=[{"role": "system", "content": "Be kind.\n" * 3000}])
    assert run(project, model).code == 0
    bodies = [json.dumps(body) for _, _, body in api.jobs[0].rows]
    assert sum("cache_control" in body or "breakpoint" in body for body in bodies) == marked
    assert len({body.partition("SAY")[0].partition('"system"')[2] for body in bodies}) == 1


@pytest.mark.parametrize("tries, marked", [(7, 0), (8, 24)])
def test_a_cases_own_prompt_is_marked_in_all_of_its_tries_or_in_none(project, api, tries, marked):
    cases = [{"input": {"x": letter * 20_000}} for letter in "abc"]
    project.prompt("<<x>>", [{"contains": "ok"}], cases)
    assert run(project, CLAUDE, f"n_tries={tries}").code == 0
    assert sum("cache_control" in json.dumps(body) for _, _, body in api.jobs[0].rows) == marked


def test_a_model_that_the_table_gives_no_discount_costs_as_much_in_a_job(project, api):
    project.prompt()
    assert project("run", "model=openai/gpt-3.5-turbo-1106").code == 0
    usual = latest(project)["subject_cost"]
    assert run(project, "openai/gpt-3.5-turbo-1106").code == 0
    assert latest(project)["subject_cost"] == pytest.approx(usual)


def test_geminis_cached_tokens_get_no_second_discount(project, api):
    candidate = {"content": {"parts": [{"text": "hi"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 10_000, "cachedContentTokenCount": 10_000}
    api.model.script = lambda asked: Raw(200, {"candidates": [candidate], "usageMetadata": usage})
    project.prompt()
    assert run(project, "gemini/gemini-2.5-flash").code == 0
    known, totals = catalog.entry("gemini", "gemini-2.5-flash"), latest(project)
    paid, uncached = (
        10_000 * known[f"{name}_batches"]
        for name in ("cache_read_input_token_cost", "input_cost_per_token")
    )
    assert totals["subject_cost"] == pytest.approx(paid)
    assert totals["cache_saving"] == pytest.approx(uncached - paid)
