"""Built-in and Python metrics, on recorded replies."""

import threading
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

import llmeval
from llmeval.metrics.numerals import numbers_in
from tests.helpers.project import public_data, score

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer", "minimum": 1}},
    "required": ["a"],
}


@pytest.mark.parametrize(
    ("metric", "expected", "passing", "failing"),
    [
        ("exact_match", "9", ["9", " \n9"], ["9 ", "9.", "99", ""]),
        ("exact_match", None, ["null"], ["cat", ""]),
        ("exact_match", 0, ["0"], ["cat", ""]),
        ("exact_match", False, ["false"], ["cat", ""]),
        ("exact_match", "", [""], ["cat"]),
        ("exact_match", "é", ["e\u0301"], ["e"]),
        ("exact_match", "4", ["<think>5?</think>\n4", "5?\n</think>4"], ["<think>4?</think>5"]),
        ({"exact_match": {"trim": True, "ignore_case": True}}, "Straße", ["STRASSE\n"], ["Str"]),
        ({"exact_match": "yes", "trim": "on"}, "no", ["yes "], ["no"]),
        ("contains", "at", ["cat"], ["", "cAT"]),
        ("contains", 7, ["It is 7.", "7.00"], ["17", "-7"]),
        ({"contains": ["a", "b"]}, UNSET, ["b a"], ["a"]),
        ({"contains": ["a", "b"], "any": True}, UNSET, ["b"], ["c"]),
        ({"not": {"contains": ["a", "b"]}}, UNSET, ["c"], ["a", "a b"]),
        ({"not": "exact_match", "trim": True}, "a", ["b"], ["a "]),
        ({"regex": r"^\d+$"}, UNSET, ["12"], ["a12"]),
        ({"one_of": ["yes", "no"]}, UNSET, ["no\n"], ["not", "", "yes no"]),
        ("one_of", [1, 2], ["2"], ["12"]),
        (
            "number",
            7,
            ["7.00", "3 + 4 = 7.", "10-7", "$7", "14/2"],
            ["17", "-7", "−7", "7 or 8", ""],
        ),
        ("number", 4, ["4"], ["3/4", "0.4", ".4", r"\frac{1}{4}", "4e3", "-$4"]),
        ("number", "1,200", ["1200", "1,200.0", "1.2e3"], ["200", "1.200"]),
        ({"number": {"value": 0.3, "tolerance": 0.1}}, UNSET, ["0.4", ".2"], ["0.41"]),
        ({"number": {"tolerance": "10%"}}, -50, ["-55"], ["-56", "50"]),
        (
            "json",
            UNSET,
            ["{}", " 1 "],
            ["", "NaN", "{'a': 1}", "```json\n{}\n```", '{"a":1,"a":2}'],
        ),
        ({"json": {"fenced": True}}, UNSET, ["```json\n{}\n```"], ["See ```json\n{}\n```"]),
        ("json", {"a": 1, "b": [2]}, ['{"b":[2.0],"a":1}'], ['{"a":true,"b":[2]}', '{"a":1}']),
        ("json", '{"a": 1}', ['{"a":1}'], ['{"a":"1"}']),
        ({"json": {"schema": {"format": "date-time"}}}, UNSET, ['"2027-01-02T03:04:05Z"'], ['"x"']),
        ({"json": {"schema": {"format": "uuid4", "type": "string"}}}, UNSET, ['"x"'], ["1"]),
        ({"json": "equal"}, None, ["null"], ["0"]),
        ({"json": "valid"}, {"a": 1}, ["[]"], ["["]),
        ({"json": {"schema": SCHEMA}}, UNSET, ['{"a": 1}'], ['{"a": 0}', "{}", "[" * 9999]),
        ("parses_as_python", UNSET, ["\nraise SystemExit"], ["", "# no", "return", "a b", "\0"]),
        ({"similarity": 0.75}, "kitten", ["mitten"], ["sitting", ""]),
        ({"max_length": 3}, UNSET, ["abc"], ["abcd"]),
        ({"min_length": {"limit": 2, "unit": "words"}}, UNSET, ["a b"], ["abc"]),
        ({"code": "result = [c for c in actual if c in expected] == ['a']"}, "a", ["ba"], ["b"]),
        ({"code": "import re\nresult = re.search('a', actual)"}, UNSET, ["a"], ["b"]),
        ({"code": "metric = len(actual)", "pass_at": 2}, UNSET, ["ab"], ["a"]),
    ],
)
def test_verdicts(metric, expected, passing, failing):
    statuses = {reply: score(metric, reply, expected).status for reply in passing + failing}
    assert statuses == dict.fromkeys(passing, "pass") | dict.fromkeys(failing, "fail")


@pytest.mark.parametrize(
    ("metric", "reply", "expected", "value", "reason"),
    [
        ("exact_match", "9\n", "9", False, "only trailing whitespace differs"),
        ("exact_match", "a  b", "a b", False, "only whitespace differs"),
        ("number", "about 1,500 or so", 7, 1500, "the last number, 1500, is not 7"),
        ("json", '{"a": [1, 3]}', {"a": [1, 2]}, False, "$.a[1] is 3, not 2"),
        ("parses_as_python", "```python\nx = 1\n```", UNSET, False, "fenced: true"),
        ({"not": {"contains": "a"}}, "a cat", UNSET, False, 'contains "a"'),
        ({"code": "metric, result, reason = 3, False, 'why'"}, "", UNSET, 3, "why"),
    ],
)
def test_a_score_has_a_value_and_a_reason(metric, reply, expected, value, reason):
    found = score(metric, reply, expected)
    assert (found.status, found.value) == ("fail", value)
    assert reason in found.reason


def test_a_metrics_value_may_name_the_cases_variables():
    assert score({"contains": "in <<city>>"}, "rain in Oslo", city="Oslo").status == "pass"
    assert score({"contains": "in <<city>>"}, "rain in Oslo", city="Rome").status == "fail"


@pytest.mark.parametrize(
    ("metric", "expected", "message"),
    [
        ("contains", "", r"dataset\[0\] gives contains the value"),
        ({"contains": []}, UNSET, "not empty"),
        ("number", "seven", "must be one number"),
        ("exact_match", {"a": 1}, '"json" compares data'),
        ({"json": "equal"}, UNSET, 'has no "expected"'),
        ({"json": {"schema": {"requird": ["a"]}}}, UNSET, 'Did you mean "required"'),
        ({"json": {"schema": {"$ref": "other.json"}}}, UNSET, r"under \"\$defs\""),
        ({"json": {"schema": {"$ref": "#/$defs/none"}}}, UNSET, "refers to"),
        ({"json": {"schema": {"then": {"requird": ["a"]}}}}, UNSET, "unknown keyword"),
        ({"json": {"schema": {"format": "emial"}}}, UNSET, 'Did you mean "email"'),
        ({"json": {"schema": {"$schema": 3}}}, UNSET, "is not a JSON Schema"),
        ({"not_contains": "a"}, UNSET, "not: {contains"),
        (lambda reply, expected: True, UNSET, "function of one argument"),
    ],
)
def test_a_check_that_cannot_mean_anything_is_refused(metric, expected, message):
    with pytest.raises(llmeval.ConfigError, match=message):
        score(metric, "reply", expected)


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from(["{}", "{:,}"]))
def test_a_number_is_found_however_it_is_written(number, form):
    assert numbers_in(f"First 3, so the total is {form.format(number)}.")[-1] == number


def test_number_reproduces_every_gsm8k_label():
    rows = public_data("gsm8k/solutions.jsonl")
    answers = [(row, name, answer) for row in rows for name, answer in row["models"].items()]
    cases = [{"expected": row["answer"], "output": a["solution"]} for row, _, a in answers]
    results = llmeval.run_experiment(
        models="recorded", prompts="-", dataset=cases, metrics="number"
    )
    passed = [result.status == "pass" for result in results]
    assert passed == [answer["is_correct"] for _, _, answer in answers]
    assert Counter(name for (_, name, _), right in zip(answers, passed, strict=True) if right) == {
        "6b_finetuning": 146,
        "6b_verification": 266,
        "175b_finetuning": 225,
        "175b_verification": 371,
    }


@pytest.mark.parametrize(
    ("metric", "reason"),
    [
        (lambda sample: None, "it returned null"),
        (lambda sample: "fail", 'it returned "fail"'),
        (lambda sample: (False, "why"), "Return a bool, a number or a Grade"),
        (lambda sample: float("nan"), "its value is nan"),
        (lambda sample: llmeval.Grade(8, min=1, max=5), "8 is not within 1 to 5"),
        (lambda sample: {}["key"], "KeyError: 'key' (test_metrics.py, line"),
        ({"code": "result = 0.1"}, "must be True or False"),
        ({"code": "metric = True"}, 'must set "result"'),
        ({"code": "import sys; sys.exit(0)"}, "SystemExit"),
        ({"not": {"code": "1/0"}}, "ZeroDivisionError"),
        ({"code": "while True: pass", "timeout": 0.1}, "no result within 0.1 s"),
        ({"python": lambda sample: time.sleep(60), "timeout": 0.1}, "no result within 0.1 s"),
        ({"max_latency": 1}, "no latency"),
    ],
)
def test_a_metric_that_cannot_say_is_an_error(metric, reason):
    found = score(metric, "reply")
    assert found.status == "error"
    assert reason in found.reason


def test_a_runaway_pattern_is_an_error():
    assert score({"regex": r"^(a|aa|\w)+$"}, "a" * 200 + "!").status == "error"


def test_what_a_function_may_return():
    import numpy

    grade = llmeval.Grade(4, min=1, max=5, reasoning="fine", usage=llmeval.Usage(3, 1))
    found = score({"python": lambda sample: grade, "pass_at": 4}, "x")
    assert (found.status, found.normalized, found.reason) == ("pass", 0.75, "fine")
    assert found.usage == llmeval.Usage(3, 1)
    assert score(lambda sample: grade, "").status == "ungraded"
    assert score(lambda sample: numpy.float64(1) > 2, "").status == "fail"
    assert score(lambda sample: {"value": "label", "passed": True}, "x").status == "pass"


def test_a_bare_score_never_makes_a_run_green(project):
    project.write("metrics.py", "def size(sample): return len(sample.response)")
    project.prompt(metrics=["exact_match", {"python": "metrics.py:size"}])
    ran = project("run")
    assert (ran.code, "2 is no pass or fail" in ran.text) == (3, True)


def test_an_async_metric_that_blocks_is_timed_out():
    released = threading.Event()

    async def blocks(sample):
        released.wait(120)

    async def quick(sample):
        return True

    assert "no result within" in score({"python": blocks, "timeout": 0.1}, "").reason
    assert score({"python": quick, "timeout": 30}, "x").status == "pass"
    released.set()


def test_a_metric_that_holds_the_interpreter_ends_the_run_and_loses_no_reply(project, server):
    project.write(
        "metrics.py", "import re\ndef stuck(s): return re.match('(a+)+$', 'a' * 99 + '!')"
    )
    project.prompt(metrics=[{"python": "metrics.py:stuck"}])
    ran = project.process("run", "timeout=1")
    assert (ran.code, "metrics.py, line 2" in ran.err) == (3, True)
    assert project.rows()[0]["output"] == "hi"


def test_python_functions_see_the_sample_and_may_call_a_model(project, server):
    project.write("helpers.py", "WORD = 'hi'")
    project.write(
        "metrics.py",
        """
        import llmeval
        from helpers import WORD

        def sees(sample):
            seen = sample.prompt_name, sample.prompt, sample.response, sample.input.pop("x")
            return seen == ("p", "SAY hi", WORD, "hi")

        def asks(sample):
            return llmeval.ask(f"SAY {sample.response}!").text == "hi!"

        async def judges(sample):
            return await llmeval.binary_async(sample.prompt, sample.response, "Is it kind?")
        """,
    )
    project.prompt(
        metrics=[{"python": f"metrics.py:{name}"} for name in ("sees", "asks", "judges")]
    )
    assert project("run", "judge_model=openai/gpt-4o", "n_tries=3").code == 0
    assert [score["name"] for score in project.rows()[0]["scores"]] == ["sees", "asks", "judges"]
    assert Counter(asked.body["model"] for asked in server.requests) == {
        "gpt-4o-mini": 1,
        "gpt-4o": 2,
    }


def test_limits_on_latency_and_cost(project, server):
    server.latency = 0.05
    project.prompt(
        metrics=[{"max_latency": 0.01}, {"max_latency": 60}, {"max_cost": 1e-9}, {"max_cost": 1}]
    )
    project("run", "model=openai/gpt-4o-mini,openai/unpriced")
    assert [[(s["name"], s["status"]) for s in row["scores"]] for row in project.rows()] == [
        [
            ("max_latency", "fail"),
            ("max_latency_2", "pass"),
            ("max_cost", cost),
            ("max_cost_2", more),
        ]
        for cost, more in (("fail", "pass"), ("error", "error"))
    ]


@pytest.mark.parametrize(
    "metric", [{"code": "result = True"}, {"not": {"python": "a.py:f"}}, {"judge": {"model": "x"}}]
)
def test_a_dataset_cannot_run_code(project, metric):
    project.write("d.jsonl", [{"input": {"x": 1}, "expected": 1, "metrics": [metric]}])
    project.prompt()
    assert "not allowed in a dataset" in project("run", "dataset=d.jsonl").err
