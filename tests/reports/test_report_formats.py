"""Markdown, JUnit XML and exports, in each of which text stays text."""

import csv
import io
import json
import os
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from llmeval.reports.blocks import Note, Table
from llmeval.reports.markdown import markdown
from llmeval.reports.wording import dollars, inert, percent, visible
from tests.helpers.recorded import case, record

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = "<b>hi</b> a|b ```\n``` [x](y) @octocat ]]> \x1b[0m \x00 \uffff"


def test_markdown_opens_with_the_verdict_and_keeps_text_as_text(project):
    record(project, [case(1, "x", name=AWKWARD, outputs=[AWKWARD], tags=["a|b"]), "+"])
    outcome = project("report", "--format", "md")
    assert outcome.code == 1
    assert outcome.out.split("\n\n")[1].startswith("❌ **FAIL** Run 1: 1 of 2 cases passed")
    page = PARSER.render(outcome.out)
    assert "<td>a|b</td>" in page
    assert "<code>@octocat</code>" in page
    assert "&quot;&lt;b&gt;hi&lt;/b&gt; a|b ```" in page
    assert not any(markup in page for markup in ("<b>", "<a ", "\x1b"))


@given(st.lists(st.text("a`*_[]()<>|\\&;#!~$\n", min_size=1), min_size=1, max_size=4))
@example(["##["])  # a command to CI, which gains a backslash
def test_any_text_survives_markdown(words):
    text = " ".join(["start", *words])
    tokens = PARSER.parse("".join(markdown([Note(text), Table(["name"], [[text]])])))
    note, _, cell = (token.children for token in tokens if token.type == "inline")
    for parts in (note, cell):
        assert {part.type for part in parts} <= {"text", "code_inline"}
        assert "".join(part.content for part in parts) == inert(visible(text))


def test_markdown_fits_a_comment(project):
    record(project, [case(i, "x", outputs=["語" * 1000]) for i in range(80)])
    out = project("report", "--format", "md", "--limit", 80).out
    assert 50_000 < len(out.encode()) < 65_536
    assert "**FAIL** Run 1" in out
    assert "to fit a comment" in out


def test_junit_keeps_failures_and_errors_apart(project):
    record(
        project, ["+", case(2, "x", name=AWKWARD, outputs=[AWKWARD]), "!", case(4, "x", skip=True)]
    )
    assert project("report", "-o", "out/junit.xml").code == 1
    root = ElementTree.parse(project.root / "out/junit.xml").getroot()
    tests = list(root.iter("testcase"))
    assert [[part.tag for part in test] for test in tests] == [
        [],
        ["failure"],
        ["error"],
        ["skipped"],
    ]
    for element in (root, root[0]):
        assert [element.get(key) for key in ("tests", "failures", "errors")] == [*"411"]
        assert element.get("skipped") == ("1" if element.tag == "testsuite" else None)
    assert tests[1].get("name").startswith("<b>hi</b> a|b")
    assert "]]> \\x1b[0m" in tests[1][0].text
    assert "it went boom" in tests[2][0].get("message")


def test_an_export_has_a_row_for_each_try_in_order(project):
    record(project, [case(1, "+x", name="first"), "!+"], "temperature=0")
    rows = project.rows()
    assert [(row["case"], row["try"], row["status"]) for row in rows] == [
        ("first", 1, "pass"),
        ("first", 2, "fail"),
        ("2", 1, "error"),
        ("2", 2, "pass"),
    ]
    expected = {
        "run": "1",
        "prompt": "p",
        "model": "recorded",
        "params": {"temperature": 0},
        "input": {"x": "q1"},
        "expected": "yes",
        "messages": [{"role": "user", "content": "SAY q1"}],
        "output": "no",
        "error": None,
    }
    assert {key: rows[1][key] for key in expected} == expected
    assert rows[1]["scores"][0].keys() >= {"name", "status", "value", "normalized", "reason"}
    assert "it went boom" in rows[2]["error"]


def test_a_spreadsheet_sees_no_formula(project):
    formulas = ["=2+2", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " =1"]
    others = ["-7", "é 日本", 'a,"b"\r\nc', "x;=1"]
    record(project, [case(i, "x", outputs=[text]) for i, text in enumerate(formulas + others)])
    project("export", "-o", "tries.csv")
    data = (project.root / "tries.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbfrun,")
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert [row["output"] for row in rows] == ["'" + text for text in formulas] + others
    assert json.loads(rows[0]["scores"])[0]["status"] == "fail"


def test_data_is_utf8_on_any_console_and_one_line_a_row(project):
    reply = "日本 😀 \u2028\x85"
    record(project, [case(1, "x", outputs=[reply])])
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    [line] = project.process("export", **options).out.splitlines()
    assert json.loads(line)["output"] == reply


def test_a_file_that_cannot_be_written(project):
    record(project, ["+"])
    outcome = project("report", "-o", "llmeval.yaml/report.md")
    assert outcome.code == 2
    assert "Cannot write llmeval.yaml/report.md" in outcome.err


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1e-5, "<0.1%"),
        (0.004, "0.4%"),
        (0.996, "99.6%"),
        (0.9999, ">99.9%"),
        (1, "100%"),
    ],
)
def test_rounding_never_claims_all_or_nothing(share, text):
    assert percent(share) == text


def test_small_costs_do_not_round_to_nothing():
    costs = [None, 0, 0.0000042, 0.05, 1234.5]
    assert list(map(dollars, costs)) == ["unknown", "$0", "$0.0000042", "$0.05", "$1,234.50"]


@pytest.mark.parametrize(
    "command",
    ["export -o a.xlsx", "report -o a.csv", "compare 1 1 -o a.xml", "review export -o a.json"],
)
def test_a_file_never_holds_another_format_than_its_ending_promises(project, command):
    record(project, "+")
    outcome = project(*command.split())
    assert (outcome.code, list(project.root.glob("a.*"))) == (2, [])
    assert "does not write" in outcome.text


@pytest.mark.parametrize(
    ("tries", "command", "code"),
    [("+", "export", 0), ("+", "report", 0), ("x", "report", 1), ("+", "review export", 0)],
)
def test_a_reader_that_leaves_early_changes_nothing(project, tries, command, code):
    record(project, tries)
    reader, writer = os.pipe()
    os.close(reader)
    outcome = project.process(*command.split(), stdout=writer)
    os.close(writer)
    assert (outcome.code, outcome.err) == (code, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["export", "report"])
def test_a_full_disk_behind_standard_output(project, command):
    record(project, "+")
    with open("/dev/full", "w") as full:
        outcome = project.process(command, stdout=full)
    assert outcome.code == 2
    assert outcome.err == "Error: Cannot write the output: No space left on device.\n"


@pytest.mark.parametrize(
    "command",
    ["report", "compare", "export", "delete", "review"]
    + [f"review {name}" for name in ("open", "import", "export", "suggest", "agreement")],
)
def test_help_has_examples_and_a_whole_summary(project, command):
    *group, name = command.split()
    assert f"\n  llmeval {command.removesuffix(' open')}" in project(*group, name, "--help").out
    [summary] = re.findall(rf"(?m)^  {name}  .*", project(*group, "--help").out)
    assert not summary.endswith("...")


@pytest.mark.parametrize("text", ["- a", "+ a", "1. a", "12) a", "---", "    a", "1.5 a"])
def test_a_note_is_a_paragraph_however_it_starts(text):
    assert PARSER.render("".join(markdown([Note(text)]))) == f"<p>{text.strip()}</p>\n"
