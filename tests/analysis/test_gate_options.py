"""The regression gate sees a change to any option of a metric, and to what that option reads."""

import copy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

CODE = """
import llmeval

def answer(call):
    steps = [llmeval.Step("tool", "book", result="done")]
    context = [{"id": "d1", "text": "Oslo."}]
    return llmeval.Reply({"a": "good", "b": "good"}, steps=steps, context=context, state={"n": 1})

def has(sample, word, other=None):
    return bool(word)

def has_column(sample, column):
    return bool(sample.input[column])
"""
VARIABLES = {"ids": ["d1"], "word": "good", "goal": "Book.", "context": "Oslo.", "tool": "book"}
EDITED = {"ids": ["d1", "d2"], "word": "goo", "goal": "Ask.", "context": "Rome.", "tool": "boo"}

# Each metric, the options that may be changed in it, and the variable that it reads.
METRICS = [
    *(
        ({kind: "<<ids>>", "pass_at": 0.5}, {"k": 9, "pass_at": 0.1, kind: ["d1"]}, "ids")
        for kind in ("recall", "precision", "mrr", "ndcg")
    ),
    ({"max_steps": 5}, {"max_steps": 50}, None),
    ({"tool_calls": ["<<tool>>"]}, {"only": "b*", "ignore_failed": True}, "tool"),
    ({"of": "a", "contains": "<<word>>"}, {"of": "b"}, "word"),
    ({"not": {"contains": "bad"}, "of": "a"}, {"of": "$state"}, None),
    ({"json": {"value": {"n": 1}}, "of": "$state"}, {"check": "subset", "tolerance": 5}, None),
    (
        {"with": {"word": "<<word>>"}, "python": "m.py:has"},
        {"with": {"word": "<<word>>", "other": 1}, "of": "a"},
        "word",
    ),
    ({"python": "m.py:has_column", "with": {"column": "word"}}, {"with": {"column": "x"}}, "word"),
    ({"code": "result = bool(w)", "with": {"w": "<<word>>"}}, {"with": {"w": 1}}, "word"),
    ({"judge": "faithfulness"}, {"of": "a", "judge": "answer_relevance"}, "context"),
    ({"judge": "context_recall"}, {"judge": "context_relevance"}, None),
    ({"judge": "goal_reached"}, {"pass_at": 2}, "goal"),
]


def gate(project, place, before, after, edited=None):
    project.write("m.py", CODE)
    project.settings(model="python/m.py:answer", judge_model="openai/gpt-4o", inputs=["x"])
    for metric, changes in (before, {}), (after, edited or {}):
        case = {"input": VARIABLES | changes | {"x": 1}, "expected": "good"}
        own = [copy.deepcopy(metric)]
        if place == "case":
            case["metrics"] = own
        elif place == "turn":
            case["turns"] = [{"user": "Hi.", "metrics": own, "expected": "good"}]
        project.prompt(None, [{"max_length": 99}, *(own if place == "test" else [])], [case])
        outcome = project("run")
        assert outcome.code in (0, 1), outcome.text
    return project("compare", "--fail-on-regression")


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(METRICS), st.sampled_from(["test", "case", "turn"]), st.data())
def test_a_changed_option_never_passes(project, entry, place, data):
    metric, changes, _ = entry
    names = data.draw(st.sets(st.sampled_from([*changes]), min_size=1))
    outcome = gate(project, place, metric, metric | {name: changes[name] for name in names})
    assert (outcome.code, "The metric" in outcome.text) == (3, True)


@pytest.mark.parametrize(("metric", "changes", "read"), METRICS)
def test_only_the_variables_that_it_reads_count(project, metric, changes, read):
    reordered = dict(reversed(metric.items()))
    assert gate(project, "test", metric, reordered).code == 0
    if read:
        outcome = gate(project, "test", metric, metric, {read: EDITED[read]})
        assert (outcome.code, f'The variable "{read}"' in outcome.text) == (3, True)


@pytest.mark.parametrize("sides", ["b.json", "b.json 1", "b.json b.json", "1 1"])
def test_a_baseline_is_not_gated_by_its_own_run(project, sides):
    project.prompt()
    project("run")
    project("export", "--format", "baseline", "-o", "b.json")
    gated = project("compare", *sides.split(), "--fail-on-regression")
    assert (gated.code, "measured nothing new" in gated.text) == (3, True)
    assert project("compare", *sides.split()).code == 0
    project("run")
    assert project("compare", "b.json", "--fail-on-regression").code == 0
