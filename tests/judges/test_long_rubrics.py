"""A long rubric comes first, where it can be cached, and stored verdicts on it still hold."""

import pytest

from llmeval.judges import pointwise
from tests.helpers.caching_runs import prose, serving, write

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
        patch.setattr(pointwise, "_WORTH_CACHING", 10**9)
        assert project("run", "model=openai/a").code == 0
    assert (project("rescore", "rule=all").code, billing.stats["requests"]) == (0, 6)
    assert project("run", "model=openai/a").code == 0
    assert billing.requests[-1].prompt.startswith("First comes the standard")
