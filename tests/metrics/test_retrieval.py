"""recall, precision, mrr and ndcg."""

import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval import Reply, Step
from tests.helpers.project import public_data
from tests.helpers.scoring import OPEN, scored

RANKING = "recall", "precision", "mrr", "ndcg"


def found(*ids):
    return Reply("An answer.", context=[{"id": name, "text": "Some text."} for name in ids])


@pytest.mark.parametrize(
    ("metric", "ids", "relevant", "value"),
    [
        ("recall", "abc", ["b", "z"], 0.5),
        ({"recall": {"k": 1}}, "abc", ["b"], 0),
        ("recall", "", ["b"], 0),
        ("precision", "abcd", ["b", "z"], 0.25),
        ({"precision": {"k": 5}}, "a", ["a"], 0.2),
        ("precision", "", ["a"], 0),
        ("mrr", "abc", ["c", "b"], 0.5),
        ({"mrr": {"k": 2}}, "abc", ["c"], 0),
        ("ndcg", "ab", {"a": 3, "b": 1}, 1),
        ("ndcg", "ba", {"a": 3, "b": 1}, 0.7967),
        ({"ndcg": {"k": 1}}, "ba", {"a": 4, "b": 1}, 0.25),
        ("recall", "ab", {"a": 1, "y": 0, "z": -1}, 1),
        # A repeat takes up a rank, and earns nothing.
        ("recall", "aa", ["a", "b"], 0.5),
        ("precision", "aaa", ["a"], 0.3333),
        ({"recall": {"k": 2}}, "aab", ["b"], 0),
        ("ndcg", "aaa", ["a"], 1),
        ("recall", "a", ["a", "a"], 1),
        ("recall", [7, "8", 9.0, 0], ["7", 8, "9", 0], 1),
        ("recall", [7], "7.0", 1),
        ("recall", [7], ["007"], 0),
        ("ndcg", [7], {7: 2}, 1),
        ("recall", "a", [{"id": "a"}], 1),
    ],
)
def test_values(metric, ids, relevant, value):
    score = scored(metric, found(*ids), expected=relevant)
    assert (score.status, score.scale) == ("ungraded", (0, 1))
    assert round(score.value, 4) == round(score.normalized, 4) == value


@pytest.mark.parametrize(
    "cell", ['["a", "z"]', "['a', 'z']", "a; z", " a,z ", '{"a": 2, "z": "1", "b": 0}']
)
def test_ids_from_a_cell_or_a_placeholder(cell):
    assert scored("recall", found(*"ab"), expected=cell).value == 0.5
    assert scored({"recall": "<<ids>>"}, found(*"ab"), ids=cell, expected="Oslo").value == 0.5


@given(
    st.lists(st.integers(0, 6)), st.dictionaries(st.integers(0, 6), st.integers(1, 4), min_size=1)
)
def test_scores_are_shares_that_the_best_order_tops(ids, grades):
    def values(ids):
        (result,) = llmeval.run_experiment(
            models=lambda call: found(*ids),
            prompts="Find.",
            dataset=[{"expected": grades}],
            metrics=list(RANKING),
            n_tries=1,
        )
        return [score.value for score in result.scores.values()]

    assert all(0 <= value <= 1 for value in values(ids))
    assert values(sorted(grades, key=grades.get, reverse=True)) == [1] * 4


def test_a_threshold_decides():
    metric, relevant = {"recall": {"pass_at": 0.5}}, ["a", "b"]
    assert scored(metric, found("a"), expected=relevant).status == "pass"
    score = scored(metric, found("c"), expected=relevant)
    assert (score.status, 'missed "a" and "b"' in score.reason) == ("fail", True)


@pytest.mark.parametrize("kind", RANKING)
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Only text.", "did not report"),
        (Reply("Hi.", steps=[]), "did not report"),
        (Reply("Hi.", steps=[Step("retrieval", documents=["a"]), Step("retrieval")]), "did not"),
        (Reply("Hi.", context=["A passage of text."]), "has no id"),
        (Reply("Hi.", context=[{"text": "Passage"}]), "has no id"),
    ],
)
def test_what_is_not_known_is_an_error(kind, reply, reason):
    for metric in {kind: {"pass_at": 0}}, {"not": {kind: {"pass_at": 1}}}:
        score = scored(metric, reply, expected=["a"])
        assert (score.status, reason in score.reason) == ("error", True)


def test_documents_without_ids_are_known_by_their_text():
    reply = Reply("Hi.", context=["Oslo is cold.", {"text": "Rome is warm, and old."}])
    assert scored("mrr", reply, expected="Rome is warm, and old.").value == 0.5


def test_no_relevant_document_is_neither_a_pass_nor_a_zero():
    for none in [], "[]", {"a": 0}:
        score = scored({"recall": {"pass_at": 1}}, found("a"), expected=none)
        assert (score.status, score.value) == ("ungraded", None)


@pytest.mark.parametrize("bad", ["", " ", None, True, [None], {"a": "high"}, {"a": None}, '["a"'])
def test_missing_labels_are_refused(bad):
    with pytest.raises(llmeval.ConfigError, match="relevant ids"):
        scored("recall", found("a"), expected=bad)


@pytest.mark.parametrize("metric", [5, 0.8, {"k": 0}, {"pass_at": 80}, {"pass_at": None}])
def test_unclear_options_are_refused(project, metric):
    project.prompt(metrics=[{"recall": metric}])
    outcome = project("run")
    assert (outcome.code, "recall" in outcome.text) == (2, True)


def test_a_retriever_need_not_say_anything():
    assert scored({"recall": {"pass_at": 1}}, Reply(context=["a"]), expected="a").status == "pass"
    for limit in {"max_latency": 600}, {"max_cost": 1}:
        assert scored(limit, Reply(context=["a"], cost=0.5), expected="a").status == "pass"
        assert scored(limit, Reply(cost=0.5), expected="a").status == "fail"


def test_ids_in_a_json_reply():
    metric = {"mrr": None, "of": "sources"}
    assert scored(metric, {"sources": [3, 7]}, expected=[7]).value == 0.5
    missing = scored(metric, {"answer": "Hi."}, expected=[7])
    assert (missing.status, missing.value) == ("fail", 0)


def test_in_a_conversation_each_turn_has_its_own_documents():
    def app(call):
        said = call.messages[-1]["content"]
        return "Only text." if said == "silent" else found(said)

    def statuses(*said):
        turns = [{"user": "secret", "metrics": [{"recall": {"value": "secret", "pass_at": 1}}]}]
        (result,) = llmeval.run_experiment(
            models=app,
            prompts=OPEN,
            dataset=[{"input": {}, "turns": [*turns, *said]}],
            metrics=[
                {"mrr": {"value": "b", "pass_at": 1}},
                {"not": {"recall": {"value": "secret", "pass_at": 1}}},
            ],
            n_tries=1,
        )
        return [score.status for score in result.scores.values()]

    assert statuses("b") == ["pass", "pass", "fail"]
    assert statuses("b", "silent") == ["pass", "error", "fail"]


def test_the_published_figures_on_trec():
    topics = {row["id"]: row for row in public_data("trec/topics.jsonl")}
    published = {
        0.4064: {"mrr": "<<relevant>>"},
        0.2667: {"precision": "<<relevant>>", "k": 5},
        0.3000: {"precision": "<<relevant>>", "k": 10},
        0.4980: {"recall": "<<relevant>>", "k": 100},
        0.3016: {"ndcg": "<<relevant>>", "k": 10},
        0.2656: {"ndcg": "<<grades>>", "k": 10},
    }
    results = llmeval.run_experiment(
        models=lambda call: Reply(context=call.input["retrieved"]),
        prompts="Find.",
        dataset=list(topics.values()),
        metrics=list(published.values()),
        n_tries=1,
    )
    columns = zip(*([score.value for score in r.scores.values()] for r in results), strict=True)
    assert [round(statistics.mean(column), 4) for column in columns] == list(published)
