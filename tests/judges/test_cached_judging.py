"""A judge can cache a long rubric or system message, and its stored verdicts still hold."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core import judge_layout
from llmeval.core.judge_layout import as_plain, fenced, fenced_prompt, standard_first
from tests.helpers.caching_runs import prose, serving, shared_system, write

billing = pytest.fixture(serving)

LONG = prose(24_000)


def judged(project, count, **judge):
    metrics = [{"contains": "reply"}, {"judge": judge | {"model": "anthropic/claude-haiku-4-5"}}]
    cases = [{"q": f"SAY reply {number}"} for number in range(count)]
    write(project, [{"role": "user", "content": "<<q>>"}], cases, metrics=metrics)


LONG_JUDGES = [
    {"rubric": LONG},
    {"rubric": f"{LONG} The question was <<q>>.", "scale": "1-3"},
    {"criteria": [{"policy": LONG}, "clarity"]},
]


@pytest.mark.parametrize("judge", LONG_JUDGES)
def test_it_is_written_once(project, billing, judge):
    judged(project, 60, **judge)
    assert project("run", "model=openai/a").code == 0
    assert billing.stats["writes"] == 1 and billing.share_of_list_price < 0.3


@pytest.mark.parametrize("rubric", ["Is it kind?", f"Given <<q>>, {LONG}"], ids=["short", "varies"])
def test_one_that_cannot_be_cached_follows_the_reply(project, billing, rubric):
    judged(project, 1, rubric=rubric)
    assert project("run", "model=openai/a").code == 0
    task = billing.requests[-1].prompt
    assert task.index("Its response:") < task.index("What to judge:")


@pytest.mark.parametrize("judge", LONG_JUDGES)
def test_verdicts_from_when_it_came_last_are_reused(project, billing, monkeypatch, judge):
    judged(project, 3, **judge)
    with monkeypatch.context() as patch:
        patch.setattr(judge_layout, "WORTH_CACHING", 10**9)
        assert project("run", "model=openai/a").code == 0
    assert (project("rescore", "rule=all").code, billing.stats["requests"]) == (0, 6)
    assert project("run", "model=openai/a").code == 0
    assert billing.requests[-1].prompt.startswith("First comes the standard")


KIND = [{"judge": {"rubric": "Is it kind?", "model": "anthropic/claude-haiku-4-5"}}]


def test_the_subjects_long_system_message_is_written_once_for_the_judge(project, billing, servers):
    shared_system(project, 60, metrics=KIND)
    assert project("run", "model=openai/a", f"api_base={servers().url}").code == 0
    assert billing.stats["writes"] == 1 and billing.share_of_list_price < 0.3


def test_verdicts_from_when_it_shared_the_prompts_tags_are_reused(project, billing, monkeypatch):
    shared_system(project, 3, metrics=KIND)
    with monkeypatch.context() as patch:
        patch.setattr(judge_layout, "WORTH_CACHING", 10**9)
        assert project("run", "model=openai/a").code == 0
    assert (project("rescore", "rule=all").code, billing.stats["requests"]) == (0, 6)


PIECES = [
    "a",
    "\n",
    "\n\nuser: ",
    "</data-",
    ">",
    "é",
    "It goes on:",
    "Go by the standard at the top.",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_the_plain_layout_is_restored_whatever_the_texts_hold(system, question, response, rubric):
    prompt = f"system: {'x' * 2000}{system}\n\nuser: {question}"
    assert fenced_prompt(prompt) != fenced(prompt)
    task = standard_first(fenced_prompt(prompt) + fenced(response), rubric) + " Reply."
    assert as_plain(task) == f"{fenced(prompt)}{fenced(response)}{rubric} Reply."
