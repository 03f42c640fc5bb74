"""How rows become cases, and how cases are chosen."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET

from llmeval.core import yamltext
from llmeval.core.errors import ConfigError
from llmeval.core.types import Case, Turn
from llmeval.datasets import inline_cases, read_cases, refuse_unmatched, select


@pytest.fixture
def read(tmp_path):
    def read(content, name="d.jsonl", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return list(read_cases(tmp_path / name, name, **options))

    return read


def references(text):
    return list(inline_cases(yamltext.load(text, "t.yaml"), "t.yaml: references"))


def test_a_flat_row_gives_variables_and_a_skip_column_does_not_stop_gating(read):
    text = 'ID,Q,Expected,Output,Tags,skip\n007,hi,NA,,"a; b,a",true\n'
    values = {"id": "007", "q": "hi", "expected": "NA", "output": "", "tags": "a; b,a"}
    assert read(text, "d.csv", variables=["q"]) == [
        Case(
            values | {"skip": "true"}, "NA", "007", ("a", "b"), outputs=("",), where="d.csv: row 2"
        )
    ]


@pytest.mark.parametrize("expected", [None, 0, False, ""])
def test_an_empty_expectation_is_one(read, expected):
    for row in {"q": 1}, {"input": {"q": 1}}:
        assert read(row)[0].expected is UNSET
        assert read(row | {"expected": expected})[0].expected is expected


def test_recorded_data_is_json_text_and_null_is_no_reply(read):
    assert read('{"output": {"price": 1.10}}')[0].outputs == ('{"price": 1.1}',)
    assert read('{"outputs": [1.10, "a", true]}')[0].outputs == ("1.10", "a", "true")
    assert read({"output": None})[0].outputs is UNSET


def test_a_flat_rows_lists_count_if_they_fit_and_the_prompt_does_not_use_them(read):
    history = [{"role": "user", "content": "hi"}]
    row = {"q": 1, "history": history, "turns": ["a"], "metrics": ["exact_match"]}
    [case] = read(row)
    assert (case.input, case.history, case.turns) == ({"q": 1}, tuple(history), (Turn("a"),))
    assert case.metrics == ("exact_match",)
    [case] = read(row, variables=["history"])
    assert (case.input["history"], case.history) == (history, ())
    row = {"history": ["Rome"], "turns": 3, "metrics": {"seconds": 2}}
    assert read(row) == [Case(row, where="d.jsonl: line 1")]


def test_columns_rename(read):
    columns = {"q": "Question", "expected": "output"}
    [case] = read("question,OUTPUT\nhi,4\n", "d.csv", variables=["q"], columns=columns)
    assert (case.input, case.expected, case.outputs) == ({"q": "hi", "expected": "4"}, "4", UNSET)
    [case] = read({"input": {"Question": "hi"}, "output": 4}, columns=columns)
    assert (case.input, case.expected, case.outputs) == ({"q": "hi"}, 4, UNSET)
    assert read({"a": 1}, variables=["a"], columns={"id": "a"})[0].input == {"a": 1, "id": 1}
    with pytest.raises(ConfigError, match=r'row 2 has no column "Question".*mean "questoin"'):
        read("questoin,output\nhi,4\n", "d.csv", columns=columns)


def test_a_file_with_no_cases_is_an_error(read):
    with pytest.raises(ConfigError, match="holds no cases"):
        read("q,expected\n", "d.csv")


def test_a_structured_row():
    [case] = references("""
    - name: 007
      input: {a: 007, b: no, c: [1.10], d: 12:30, e: "${oc.env:HOME}"}
      expected: 1.10
      tags: [a, 2024]
      skip: yes
      metrics: [{similar: 0.50}]
      history:
        - {role: human, content: "file://notes.txt"}
        - {role: ai, content: null, tool_calls: [{id: c}]}
        - {role: tool, tool_call_id: c, content: 1.10}
      turns: [hi, {user: 2, expected: null, metrics: exact_match}]
    """)
    assert case == Case(
        input={"a": "007", "b": "no", "c": ["1.10"], "d": "12:30", "e": "${oc.env:HOME}"},
        expected="1.10",
        name="007",
        tags=("a", "2024"),
        skip=True,
        metrics=({"similar": "0.50"},),
        history=(
            {"role": "user", "content": "file://notes.txt"},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c"}]},
            {"role": "tool", "content": "1.10", "tool_call_id": "c"},
        ),
        turns=(Turn("hi"), Turn("2", None, ("exact_match",))),
        where="t.yaml: references[0]",
    )
    assert type(case.expected) is type(case.input["c"][0]) is str
    assert case.metrics[0]["similar"].value == 0.5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{expceted: 1}", 'unknown key "expceted". Did you mean "expected"'),
        ("{question: 1}", 'Variables go under "input"'),
        ("{input: hi}", "input is .* must be a mapping"),
        ("hi", "must be a mapping"),
        ("{name: a, id: b}", 'both "name" and "id"'),
        ("{name: [a]}", "must be text or a number"),
        ("{skip: maybe}", "must be true or false"),
        ("{outputs: a}", "must be a list"),
        ("{outputs: [a, null]}", "must be a list"),
        ("{turns: [{user: a, expect: b}]}", 'Did you mean "expected"'),
        ("{history: [{role: bot, content: a}]}", 'role is "bot"'),
        ("{history: [{role: user}]}", 'needs the key "content"'),
        ("{history: [{role: user, content: a, images: [a.png]}]}", 'unknown key "images"'),
        ("{history: [{role: user, content: [{image_url: a.png}]}]}", "must be text"),
    ],
)
def test_a_bad_reference_is_named(row, message):
    with pytest.raises(ConfigError, match=rf"^t.yaml: references\[1\].*{message}"):
        references(f"[{{}}, {row}]")


def test_python_rows_may_be_flat_and_hold_anything():
    class Array:
        def __eq__(self, other):
            raise ValueError("ambiguous")

        __bool__ = __hash__ = None

    thing = Array()
    rows = [{"x": thing, "expected": thing}, {"input": {"x": thing}}, Case({"x": thing}, key="old")]
    cases = list(inline_cases(iter(rows), "cases", flat=True))
    assert all(case.input["x"] is thing and not case.key for case in cases)
    assert cases[0].expected is thing
    assert [case.where for case in cases] == ["cases[0]", "cases[1]", "cases[2]"]


def numbered(keys):
    return [Case(key=str(key), position=position) for position, key in enumerate(keys, 1)]


CASES = [
    Case(name="sum[1]", tags=("easy",), position=1, key="a"),
    Case(name="sum?", tags=("hard",), position=2, key="b"),
    Case(tags=("hard",), position=3, key="c"),
]


@pytest.mark.parametrize(
    ("choice", "labels"),
    [
        ({}, ["sum[1]", "sum?", "3"]),
        ({"names": ["3", "sum?"]}, ["sum?", "3"]),
        ({"names": ["*[1]"]}, ["sum[1]"]),
        ({"tags": ["hard"], "sample": 5}, ["sum?", "3"]),
        ({"names": ["sum*"], "tags": ["hard"]}, ["sum?"]),
    ],
)
def test_select(choice, labels):
    assert [case.label for case in select(CASES, **choice)] == labels


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"names": ["3", "x*"]}, "no case is named"),
        ({"tags": ["easy", "hrad"]}, 'Did you mean "hard"'),
    ],
)
def test_a_choice_that_matches_nothing_is_an_error(choice, message):
    with pytest.raises(ConfigError, match=message):
        refuse_unmatched(CASES, **{"names": [], "tags": []} | choice)


def test_a_seed_always_gives_the_same_sample():
    def drawn(seed):
        return [case.position for case in select(numbered(range(100)), sample=4, seed=seed)]

    assert drawn(0) == [47, 51, 53, 84] != drawn(1)


@settings(derandomize=True, database=None)
@given(st.integers(1, 50), st.integers(1, 60), st.integers())
def test_a_sample_is_in_order_and_an_added_row_displaces_at_most_one(count, size, seed):
    before = [int(case.key) for case in select(numbered(range(count)), sample=size, seed=seed)]
    after = {int(case.key) for case in select(numbered(range(-1, count)), sample=size, seed=seed)}
    assert before == sorted(before)
    assert len(before) == min(count, size)
    assert len(set(before) - after) <= 1
