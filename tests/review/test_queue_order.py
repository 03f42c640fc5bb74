"""The queue is read a page at a time, and is the same queue however it is read."""

import runpy
import tracemalloc
from pathlib import Path

import pytest

from llmeval.api.review_sets import open_review_set
from llmeval.review.agreement import agreement
from llmeval.review.queue import Queue
from tests.helpers.project import public_data
from tests.helpers.reviews import hand_in, rate, recorded, sheet
from tests.helpers.viewing import ask, start  # noqa: F401

BENCHMARK = str(Path(__file__).parents[2] / "benchmarks" / "review.py")


def test_pages_of_the_queue_pass_over_what_is_reviewed(project, start):  # noqa: F811
    recorded(project, [3] * 80)
    rows = sheet(project, "--pending", "--reviewer", "ann")
    done = {0, 1, 29, 30, 31, 45, 79}
    hand_in(project, [rows[n] | {"score": 2} for n in done])
    pending = [row["reply_id"] for n, row in enumerate(rows) if n not in done]
    link = start("view", "--reviewer", "ann")
    pages = [ask(link, "review/view", run=1, start=at) for at in (0, 31, 10**6)]
    assert [row["key"] for page in pages for row in page["list"]] == pending
    assert [page["item"]["key"] for page in pages] == [pending[0], pending[31], pending[-1]]
    for place in 0, 26, 27, 72:
        page = ask(link, "review/view", run=1, key=pending[place])
        assert (page["place"], page["size"], page["done"]) == (place, 73, 7)
    saved = ask(link, "review/save", run=1, key=pending[26], latest=0, scale="1 to 5", score="1")
    assert (saved["item"]["key"], saved["place"]) == (pending[27], 26)
    assert "8 reviews by people" in str(ask(link, "agreement", run=1))


def test_the_agreement_page_shows_a_reply_as_it_was_written(project, start):  # noqa: F811
    recorded(project, [5], ["two\nlines"])
    rate(project, [1])
    assert "['reply', 'two\\nlines']" in str(ask(start("view"), "agreement", run=1))


def test_the_memory_for_a_queue_and_for_agreement_does_not_grow_with_the_run(project):
    def peak(tries):
        recorded(project, [3] * tries)
        rate(project, [2, 4])
        tracemalloc.start()
        try:
            with open_review_set(project.root, None, sample=10) as review_set:
                assert Queue(review_set, "ann", metric="judge").size == tries
                assert agreement(review_set).pass_rates[0].replies == tries
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = peak(300)
    assert peak(2300) - small < 2000 * 100  # a record of each try would take over 500 bytes


@pytest.mark.parametrize("history", [20, 50])
def test_on_cebab_suggestions_are_as_good_as_the_best_method(tmp_path, history):
    rows = public_data("cebab/ratings.jsonl")
    [found] = runpy.run_path(BENCHMARK)["cebab_by_peers"](tmp_path, rows, history)
    assert found["mae"] <= min(found[name] for name in found if name.endswith("_mae")) + 0.01
