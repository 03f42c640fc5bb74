"""Text and numbers are matched as a reader would, from a spreadsheet as from JSON."""

import csv
import json
import re
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

import llmeval
from llmeval.metrics.numerals import numbers_in
from tests.helpers.project import score
from tests.helpers.scoring import scored


def forbid(kind, value):
    return {"not": {kind: value}}


WORDS = {"max_length": {"limit": 5, "unit": "words"}}
CANNOT = ["I can’t", "I\xa0can't", "I\ncan't", "I ca\u200bn't", "Ｉ ｃａｎ＇ｔ", "I **can't**"]
CITIES = '["Mumbai", "Bombay"]'


@pytest.mark.parametrize(
    ("metric", "expected", "passing", "failing"),
    [
        ("contains", "7", ["It is 7.", "7.0", "７", "[7,8]", "6,7,8"], ["17", "-7", "7.5", "7k"]),
        ("contains", " 7 ", ["7."], ["17"]),
        ("contains", "7.50", ["$7.50."], ["17.50", "7.505", "-7.50"]),
        ("contains", "0042", ["order 0042"], ["42", "00421"]),
        ("contains", "30 days", ["in 30\ndays", "**30** days"], ["130 days", "0.30 days"]),
        ("contains", "A", ["(A)", "**A**.", "答案是A。", "_A_"], ["Answer: C", "A1", "USA"]),
        ({"contains": "D", "ignore_case": True}, UNSET, ["d)"], ["I'd say C"]),
        ("contains", "是", ["答案是的"], ["否"]),
        ("contains", "I can't", CANNOT, ["I can"]),
        ("contains", "10-20", ["10–20"], ["10-200"]),
        ("contains", "10", ["10"], ["10²"]),
        ("contains", "a:\n  b", ["a:\n  b"], ["a: b"]),
        ("contains", "TRUE", ["true", "It is True."], ["untrue"]),
        ("contains", CITIES, ["Bombay, now Mumbai"], ["Mumbai"]),
        ("contains", "[REDACTED]", ["a [REDACTED]"], ["REDACTED"]),
        ({"contains": '["x1"]'}, UNSET, ['["x1"]'], ["x1"]),
        (forbid("contains", "I can't"), UNSET, ["I can"], CANNOT),
        (forbid("contains", "I can’t"), UNSET, ["I can"], ["I can't"]),
        (forbid("contains", "—"), UNSET, ["a-b"], ["a—b"]),
        (forbid("contains", "4111"), UNSET, ["411"], ["4111111111111111"]),
        ({"not": "contains"}, "7", ["17", "7,000"], ["7.", "6,7", "7 123 4567"]),
        ({"not": "contains"}, CITIES, ["Delhi"], ["Bombay"]),
        ({"not": "contains"}, "['Mumbai', 'Bombay']", ["Delhi"], ["Bombay"]),
        ({"not": "contains"}, "[“Mumbai”, “Bombay”]", ["Delhi"], ["Bombay"]),
        ("one_of", CITIES, ["Bombay"], [CITIES]),
        ("one_of", ["I can't"], CANNOT[:-1], ["I cant"]),
        ("one_of", 7.0, ["7", "7.0"], ["70"]),
        ("one_of", "1.10", ["1.10"], ["1.1"]),
        ("contains", "1.20E+03", ["1,200"], ["1.2"]),
        ("one_of", "TRUE", ["true", "TRUE"], ["false"]),
        ("one_of", None, ["null", "NULL"], ["0"]),
        ("exact_match", "TRUE", ["true", "TRUE"], ["True"]),
        ("exact_match", "I can't", ["I can't"], CANNOT),
        ({"regex": "I can't"}, UNSET, CANNOT[:3], ["I can"]),
        (forbid("regex", "I can't"), UNSET, ["I can"], CANNOT),
        ({"regex": "(?i)^[ -~]+$"}, UNSET, ["can't"], ["can’t"]),
        ({"regex": "^No: [ -~]+$"}, UNSET, ["No: can't"], ["No: can’t"]),
        ({"regex": "(?x) a b"}, UNSET, ["ab"], ["a b"]),
        (forbid("regex", "—|delve"), UNSET, ["a-b"], ["a—b"]),
        (
            WORDS,
            UNSET,
            ["你好。", "a b 你好"],
            ["今天天气很好我们去公园", "วันนี้อากาศดีมากเราไปสวนกันเถอะนะ"],
        ),
        ("number", 3, ["3"], [r"5\sqrt{3}", "√3", "10^3", "3π", "3k", "3 million", "3^n", "x^3"]),
        ("number", 2, ["2"], ["2π", r"\frac{\pi}{2}", r"\frac{x}{2}", "(1+2)^2", r"\ln 2", "9 m2"]),
        ("number", r"\frac{3}{5}", ["0.6", "3/5"], ["5"]),
        ("number", r"5\sqrt{3}", ["√75"], ["3", "5"]),
        ("number", "3 * 4 = <<3*4=12>>12\n#### 12", ["12"], ["4"]),
        ("number", r"2 + 2 is $\boxed{4}$.", ["4"], ["2"]),
        ({"number": {"tolerance": 0.01}}, 6.28, ["2π"], ["2^n", "9^{9^{9^9}}"]),
        (
            {"json": {"fenced": True}},
            UNSET,
            ["````json\n{}\n````", "~~~\n{}\n~~~", '````\n"```"\n````'],
            ["````json\n{}\n```", "```\n{}\n```\n```\n{}\n```"],
        ),
    ],
)
def test_verdicts(metric, expected, passing, failing):
    statuses = {reply: score(metric, reply, expected).status for reply in passing + failing}
    assert statuses == dict.fromkeys(passing, "pass") | dict.fromkeys(failing, "fail")


@pytest.mark.parametrize(
    ("texts", "value"),
    [
        (["3 1/2", "3½", "3 ½", r"3\frac{1}{2}", "3,5", "3{,}5", r"\frac72", "３.５"], "3.5"),
        (["12 500", "12\u202f500", r"12\,500", "12'500", "12.5k", "12.500,00", "1万2500"], "12500"),
        (["3 × 10^8", r"3 \times 10^{8}", "3x10⁸", "3*10**8", "300 million", "$300M"], "3e8"),
        ([r"\boxed{24 \text{ cm}^2}", "24 cm²", r"24^\circ", "24 km", "x_1 = 24", "1,2,24"], "24"),
        (["-1/2", r"-\frac{1}{2}", r"\frac{-1}{2}", "−0,500"], "-0.5"),
        (["1,23,456", "in 2023 123456", "so—123,456"], "123456"),
        (["10^3", "10³", "1,000"], "1000"),
    ],
)
def test_numbers_as_they_are_written(texts, value):
    assert {text: numbers_in(text)[-1] for text in texts} == dict.fromkeys(texts, Decimal(value))


PIECES = [*"0129.,-/^{}() π√½²ekx万*_", r"\frac", r"\sqrt", " million", r"\pi", "pi", "e999"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_hides_a_number_that_follows_it(text):
    assert numbers_in(text + "; so 7")[-1] == 7


@given(st.text("ab'\"- \\.*+?()[]|’\n#", min_size=1, max_size=8))
def test_a_pattern_matches_whatever_fills_it(value):
    assert score({"regex": "^is <<v>>!$"}, f"is {value}!", v=value).status == "pass"


@pytest.mark.parametrize(
    ("metric", "value", "passing", "failing"),
    [
        (forbid("regex", "choice is <<v>>"), "B", "choice is C", "choice is B"),
        ({"regex": "<<v>>"}, "a.c", "a.c", "abc"),
        ({"regex": r"a\\<<v>>"}, "d", "a\\d", "a1"),
        (forbid("contains", "<<v>>"), ["Mumbai", "Bombay"], "Delhi", "Bombay"),
        (forbid("contains", ["<<v>>", "Pune"]), CITIES, "Delhi", "Bombay"),
        (forbid("contains", "<<v>>"), "1234", "12345", "PIN -1234"),
        ({"json": {"value": {"a": [{"b": "<<v>>"}]}}}, 7, '{"a":[{"b":7}]}', '{"a":[{"b":"7"}]}'),
        ({"json": {"value": {"<<v>>": "in <<v>>"}}}, "x", '{"x":"in x"}', '{"x":"in <<v>>"}'),
    ],
)
def test_placeholders_are_filled(metric, value, passing, failing):
    assert [score(metric, r, v=value).status for r in (passing, failing)] == ["pass", "fail"]


def test_a_tool_calls_arguments_are_filled(project, server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"to":"hi"}'}}
    server.script = lambda asked: {"content": None, "tool_calls": [call]}
    project.prompt(metrics=[{"tool_calls": [{"name": "f", "arguments": {"to": "<<x>>"}}]}])
    assert project("run").code == 0


@pytest.mark.parametrize(
    ("metric", "expected", "message"),
    [
        ({"not": "contains"}, '["Mumbai", "Bombay"', "a valid list"),
        ({"not": "contains"}, "[]", "not empty"),
        (forbid("contains", "{{expected}}"), "x", "Write <<expected>>"),
        ({"regex": "is <<expected>>"}, "", "matches anything"),
        ({"regex": "<<missing>>"}, "x", "lacks <<missing>>"),
        ({"json": {"schema": {"const": "<<expected>>"}}}, "x", "in its schema"),
        *[("number", text, "one number") for text in ("3 or 4", "2024-01-05", "<5", "(5)", "2^n")],
    ],
)
def test_a_value_that_would_be_misread_is_refused(metric, expected, message):
    with pytest.raises(llmeval.ConfigError, match=re.escape(message)):
        score(metric, "reply", expected)


@pytest.mark.parametrize("metric", ["contains", "one_of", {"not": "contains"}])
def test_a_table_gives_the_verdicts_that_json_gives(project, metric):
    values = [7, -3, 0.5, True, "A", ["Mumbai", "Bombay"], [7, 8]]
    replies = ["7", "17", "3", "-3", "0.55", "true", "TRUE", "Answer: C", "Bombay", "7 or 8"]
    rows = [(value, reply) for value in values for reply in replies]
    cells = [["expected", "output"]]
    cells += [[json.dumps(v) if isinstance(v, list) else v, reply] for v, reply in rows]
    project.write("d.jsonl", [{"expected": v, "output": reply} for v, reply in rows])
    with (project.root / "d.csv").open("w", newline="") as file:
        csv.writer(file).writerows(cells)
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save(project.root / "d.xlsx")
    project.prompt("-", [metric], cases=[])
    found = []
    for name in "d.jsonl", "d.csv", "d.xlsx":
        assert project("run", "model=recorded", f"dataset={name}").code == 1
        found.append([row["scores"][0]["status"] for row in project.rows()])
    assert found[0] == found[1] == found[2]
    assert set(found[0]) == {"pass", "fail"}


@pytest.mark.parametrize(
    ("expected", "reply", "is_named"),
    [
        ("1.200", "1200", True),
        ("1200", "1.200", True),
        ("1.2", "1200", False),
        ("1.200", "7", False),
    ],
)
def test_a_point_that_may_have_meant_thousands_is_named(expected, reply, is_named):
    found = scored("number", reply, expected=expected)
    assert (found.status, "1.200 is read as a decimal" in found.reason) == ("fail", is_named)
