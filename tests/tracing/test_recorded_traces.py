"""A recorded row's `steps` may be a trace in OTLP JSON."""

import contextlib
import csv
import io
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import llmeval
from llmeval.core.errors import LlmevalError
from llmeval.core.types import ToolCall
from llmeval.metrics.trajectory import ToolCalls, ToolCallsForbidden
from llmeval.tracing.spans import read_otlp
from llmeval.tracing.trace import recorded_steps
from tests.helpers.project import SHARED_DATA
from tests.helpers.spans import AGENT, chat, documents, inference, otlp, span, tool

PARIS = {"city": "Paris"}
NO_DELETE = {"not": {"tool_calls": ["delete"]}}


def replayed(trace, metric=NO_DELETE):
    """The sample of a row with this trace, and the status of a metric on it."""
    samples = []
    [result] = llmeval.run_experiment(
        models="recorded",
        prompts="Weather?",
        dataset=[{"output": "It is sunny.", "steps": trace}],
        metrics=[metric, lambda sample: not samples.append(sample)],
    )
    return samples[0], next(iter(result.scores.values())).status


def of_kind(sample, kind):
    return [step for step in sample.steps if step.kind == kind]


@pytest.mark.parametrize(
    ("name", "model_calls", "retrievals"),
    [("pydantic_ai", 2, 0), ("openai_agents", 2, 0), ("langgraph", 2, 1), ("llama_index", 1, 1)],
)
def test_traces_of_real_frameworks(project, name, model_calls, retrievals):
    if not (path := SHARED_DATA / "traces" / f"{name}.otlp.json").exists():
        pytest.skip("the recorded traces are not in ../shared/data")
    check = {"tool_calls": [{"name": "get_weather", "arguments": PARIS}]}
    sample, status = replayed(json.loads(path.read_text()), check)
    assert status == "pass"
    calls = [(step.name, step.arguments, step.result) for step in of_kind(sample, "tool")]
    assert calls == [("get_weather", PARIS, "sunny")]
    assert len(of_kind(sample, "model")) == model_calls
    found = [[document["id"] for document in s.documents] for s in of_kind(sample, "retrieval")]
    assert found == [["d1", "d2"]] * retrievals


WEATHER = [
    span(1, AGENT),
    span(2, chat("", ("c1", "weather", PARIS)), 1),
    span(3, tool("weather", PARIS, "sunny", "c1"), 1),
    span(4, chat("It is sunny."), 1),
]


def test_a_trace_in_a_cell_gives_the_steps_and_the_reply(project):
    table = io.StringIO()
    csv.writer(table).writerows([["id", "steps"], ["a", json.dumps(otlp(*reversed(WEATHER)))]])
    project.write("log.csv", table.getvalue().encode())
    project.prompt(None, [{"tool_calls": ["weather"]}], [], dataset="log.csv")
    assert project("run", "model=recorded").code == 0
    [row] = project.rows()
    assert row["output"] == "It is sunny."
    assert [step["kind"] for step in row["steps"]] == ["model", "tool", "model"]


@pytest.mark.parametrize(
    "trace", [json.dumps(otlp(*WEATHER))[:200], {"resourceSpans": 3}, otlp({"name": "no id"})]
)
def test_a_damaged_trace_is_a_config_error(project, trace):
    project.write("log.jsonl", [{"output": "Hi.", "steps": trace}])
    project.prompt(None, [NO_DELETE], [], dataset="log.jsonl")
    ran = project("run", "model=recorded")
    assert ran.code == 2 and "log.jsonl" in ran.text and "no trace in OTLP JSON" in ran.text


SILENT = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": "tool_calls"}
PARTIAL = {
    "empty": otlp(),
    "no convention": otlp(span(1, {"http.method": "GET"})),
    "only a model": otlp(span(1, chat("Hi."))),
    "only an agent": otlp(span(1, AGENT)),
    "a chain around an SDK": otlp(span(1, inference("CHAIN")), sdk=[span(2, chat("Hi."), 1)]),
    "a lost parent": otlp(*WEATHER[1:]),
    "an open span": otlp(*WEATHER, span(5, {}, 1, endTimeUnixNano="0")),
    "a lost kind": otlp(*WEATHER, span(5, {}, 1, droppedAttributesCount=3)),
    "an unnamed request": otlp(*WEATHER, span(5, SILENT, 1)),
    "a remote agent": otlp(*WEATHER, span(5, AGENT | {"gen_ai.usage.input_tokens": 9}, 1)),
}


@pytest.mark.parametrize("name", PARTIAL)
def test_a_partial_trace_proves_no_absence(project, name):
    assert replayed(PARTIAL[name])[1] == "error"


@pytest.mark.parametrize("content", [{}, {"input__value": "__REDACTED__"}])
def test_hidden_arguments_prove_nothing_of_arguments(project, content):
    trace = otlp(*WEATHER, span(5, inference("TOOL", tool__name="pay", **content), 1))
    ban = {"not": {"tool_calls": [{"name": "pay", "arguments": {"sum": 5}}]}}
    assert (replayed(trace)[1], replayed(trace, ban)[1]) == ("pass", "error")


@pytest.mark.parametrize("given", [-274143338595, "five", "[5]"])
def test_arguments_without_names_prove_nothing_though_no_result_is_recorded(project, given):
    run = tool("pay") | {"gen_ai.tool.call.arguments": given}
    del run["gen_ai.tool.call.result"]
    trace = otlp(*WEATHER, span(5, run, 1))
    calls = [{"name": "pay", "arguments": {"sum": 5}}]
    checks = NO_DELETE, {"not": {"tool_calls": calls}}, {"tool_calls": ["weather", *calls]}
    assert [replayed(trace, check)[1] for check in checks] == ["pass", "error", "error"]


def test_a_whole_trace_does_and_a_cached_reply_is_not_taken_for_one(project):
    project.prompt(None, [NO_DELETE], [], dataset="log.jsonl")
    statuses = []
    for spans in WEATHER, WEATHER[1:]:
        project.write("log.jsonl", [{"steps": otlp(*spans)}])
        project("run", "model=recorded", "cache=true")
        statuses.append(project.rows()[0]["status"])
    assert statuses == ["pass", "error"]


@pytest.mark.parametrize(
    "attributes",
    [
        chat("", ("c9", "delete", {})),
        tool("delete"),
        inference("TOOL", tool__name="delete"),
        inference("TOOL", tool__name="delete", input__value="account 7"),
        inference(
            "LLM",
            llm__output_messages__0__message__tool_calls__0__tool_call__function__name="delete",
        ),
    ],
)
def test_a_call_that_is_seen_fails_the_ban(project, attributes):
    assert replayed(otlp(span(1, attributes)))[1] == "fail"


def test_parallel_calls_of_one_tool_keep_their_own_arguments(project):
    asked = chat("", *((f"c{n}", "add", {"a": n}) for n in (1, 2, 3)))
    runs = [inference("TOOL", tool__name="add", input__value=n, output__value=n) for n in "21"]
    sample, _ = replayed(otlp(span(1, asked), span(2, runs[0]), span(3, runs[1])))
    calls = [(step.arguments["a"], step.result) for step in of_kind(sample, "tool")]
    assert calls == [(3, None), (2, "2"), (1, "1")]


LONG = {"endTimeUnixNano": "99000"}
LLM = inference("LLM", llm__token_count__prompt=10, llm__token_count__completion=1)


@pytest.mark.parametrize(
    ("trace", "output_tokens"),
    [
        (otlp(span(1, chat("a") | LLM)), [1]),
        (otlp(span(1, LLM), span(2, {}, 1), span(3, chat("a", tokens=()), 2)), [1]),
        (otlp(span(1, chat(tokens=(20, 2))), span(2, LLM, 1), span(3, LLM, 1)), [1, 1]),
        (otlp(span(1, LLM, **LONG), sdk=[span(2, chat("a"))]), [1]),
        (otlp(span(1, LLM, **LONG), span(2, LLM)), [1, 1]),
        (otlp(span(1, chat(tokens=(20, 5))), span(2, LLM, 1)), [5, 1]),
        (otlp(span(1, LLM), span(2, tool("ask"), 1), span(3, LLM, 2)), [1, 1]),
        (otlp(span(1, LLM), span(1, LLM)), [1]),
    ],
)
def test_each_model_call_is_counted_once(project, trace, output_tokens):
    sample, _ = replayed(trace)
    assert [step.usage.output_tokens for step in of_kind(sample, "model")] == output_tokens


def test_the_context_is_what_a_reranker_kept(project):
    kept = documents("c", "a", prefix="reranker.output_documents")
    trace = otlp(
        span(1, inference("RETRIEVER") | documents(*"abc")), span(2, inference("RERANKER") | kept)
    )
    assert replayed(trace)[0].context == [{"id": "c"}, {"id": "a"}]


def test_unrecorded_documents_are_not_no_documents(project):
    retrievals = inference("RETRIEVER"), inference("RETRIEVER", output__value="[]")
    assert [replayed(otlp(span(1, one)))[0].context for one in retrievals] == [None, []]


KNOWN = [
    AGENT,
    LLM,
    chat("a", ("c", "t", {"a": 1})),
    tool("t", call_id="c"),
    inference("TOOL", input__value="1", output__value="", tool__parameters=""),
    inference("RETRIEVER") | documents("d") | {"gen_ai.retrieval.documents": ""},
    inference("RERANKER"),
]
WORDS = st.sampled_from(["type", "parts", "name", "args", "kwargs", "data", "id", "properties"])
DATA = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
KEYS = st.sampled_from(sorted({key for attributes in KNOWN for key in attributes}))
NOISE = st.dictionaries(KEYS, DATA.map(json.dumps) | st.floats() | st.integers(), max_size=3)


@given(st.lists(st.tuples(st.sampled_from(KNOWN), NOISE, st.integers(0, 6)), max_size=6))
@example([(KNOWN[3], {"gen_ai.tool.call.arguments": -274143338595}, 0)])
def test_any_attributes_and_parents_are_read_and_no_tool_is_lost(items):
    spans = [span(n, base | noise, up) for n, (base, noise, up) in enumerate(items, 1)]
    steps, unreported = recorded_steps(read_otlp(otlp(*spans, span(9, tool("delete"), 1))))
    assert [step.name for step in steps if step.kind == "tool"].count("delete") == 1
    for step in steps:
        if step.kind == "tool" and not isinstance(step.arguments, dict):
            reply = llmeval.Reply(steps=[step], unreported=unreported)
            sample = llmeval.Sample("", [], "", llmeval.Case(), reply)
            has_span = step.latency is not None
            for check in (
                [ToolCallsForbidden(), ToolCalls()] if has_span else [ToolCallsForbidden()]
            ):
                with pytest.raises(LlmevalError, match="not reported by name"):
                    check(sample, [ToolCall(step.name, {"a": 1})])


@given(st.sampled_from(["intValue", "arrayValue", "kvlistValue", "other"]), DATA)
def test_any_value_is_read_or_refused(kind, value):
    with contextlib.suppress(ValueError):
        attributes = [{"key": "k", "value": {kind: value}}]
        [read] = read_otlp(otlp({"spanId": "1", "attributes": attributes}))
        assert list(read.attributes) == ["k"]
