"""Files as other people keep them: packed, nested, without a header, or in a code page."""

import datetime
import decimal
import gzip
import json
import sys
import tracemalloc

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import llmeval
from llmeval.core.errors import ConfigError
from llmeval.datasets import read_cases

ROWS = [{"x": "hi", "expected": "hi"}, {"x": "ho", "expected": "ho"}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")

    def read(name, content, variables=("x",), **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_cases(folder / name, name, variables=variables, **options))

    return read


def inputs(cases):
    return [case.input for case in cases]


def parquet(rows, **options):
    arrow, files = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    sink = arrow.BufferOutputStream()
    files.write_table(arrow.Table.from_pylist(rows, **options), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "overrides"),
    [
        ("d.jsonl.gz", gzip.compress(LINES.encode()), []),
        ("d.CSV.GZ", gzip.compress(b"x,expected\nhi,hi\n") + gzip.compress(b"ho,ho\n"), []),
        ("d.json.gz", gzip.compress(json.dumps({"v": 1, "all": ROWS}).encode("utf-16")), []),
        ("d.yaml", yaml.safe_dump({"name": "set", "cases": ROWS}), []),
        ("d.json", json.dumps({"train": [{"x": 1}], "test": ROWS}), ["rows=test"]),
        ("d.csv", "hi,hi\nho,ho\n", ["header=[x,expected]"]),
        ("d.tsv", "hi\thi\nho\tho\n", ["header=false", "columns.x=1", "columns.expected=2"]),
    ],
    ids=range(7),
)
def test_the_same_cases_run_from_each_file(project, name, content, overrides):
    project.prompt(cases=[])
    project.write("plain.jsonl", ROWS)
    project.write(name, content)
    assert project("run", "dataset=plain.jsonl").code == 0
    plain = [(row["input"], row["expected"]) for row in project.rows()]
    assert project("run", f"dataset={name}", *overrides).code == 0
    assert [(row["input"], row["expected"]) for row in project.rows()] == plain


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: gzip.compress(b"\n" * 30_000_000), "more than the limit of 20,000,000 bytes"),
        (lambda: gzip.compress(LINES.encode())[:-9], "cut short"),
        (lambda: LINES, "not compressed with gzip"),
        (lambda: "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda: f"```jsonl\n{LINES}```\n", "Markdown code block"),
    ],
)
def test_a_bad_archive_is_refused(read, content, message):
    with pytest.raises(ConfigError, match=f"^d.jsonl.gz: .*{message}"):
        read("d.jsonl.gz", content())


def test_parquet_gives_the_values_of_json(read):
    row = {
        "x": "é",
        "n": 7,
        "day": datetime.date(2024, 3, 7),
        "price": decimal.Decimal("1.10"),
        "gap": float("nan"),
        "answer": {"aliases": ["a", "b"]},
        "output": None,
        "__index_level_0__": 3,
    }
    [case] = read("d.parquet", parquet([row]), columns={"expected": "answer.aliases"})
    assert case.expected == ["a", "b"]
    assert not case.outputs
    assert case.input == {
        "x": "é",
        "n": 7,
        "day": "2024-03-07",
        "price": "1.10",
        "gap": "",
        "output": None,
        "expected": ["a", "b"],
    }


def test_a_null_in_a_structured_parquet_row_is_a_key_left_out(read):
    rows = [{"input": {"x": 1}, "expected": "a", "skip": True}, {"input": {"x": 2}}]
    _, second = read("d.parquet", parquet(rows))
    assert (bool(second.expected), second.expected is None, second.skip) == (False, False, False)


def test_a_short_float_keeps_its_digits(read):
    arrow = pytest.importorskip("pyarrow")
    content = parquet([{"x": 0.1}], schema=arrow.schema([("x", arrow.float32())]))
    assert inputs(read("d.parquet", content)) == [{"x": 0.1}]


def test_bad_parquet_is_refused(read):
    with pytest.raises(ConfigError, match='row 1 has binary data in the column "x"'):
        read("d.parquet", parquet([{"x": {"bytes": b"\xff\xd8"}}]))
    with pytest.raises(ConfigError, match="is damaged"):
        read("d.parquet", parquet(ROWS)[:-20])


def test_parquet_without_its_library_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ConfigError, match=r"^d\.parquet needs pyarrow.*pip install pyarrow$"):
        read("d.parquet", b"PAR1")


@pytest.mark.parametrize("name", ["d.json", "d.yaml"])
@pytest.mark.parametrize(
    ("document", "options"),
    [
        ({"examples": ROWS}, {}),
        ({"id": "set", "tags": ["a"], "examples": ROWS, "n": 2}, {}),
        ({"x": "about the set", "examples": ROWS}, {}),
        ({"canary": "c", "examples": ROWS}, {"variables": ()}),
        ({"a": {"other": [1], "my-rows": ROWS}}, {"rows": "a.my-rows"}),
        ({"a": [{"b": ROWS[:1]}, {"b": ROWS[1:]}]}, {"rows": "a[].b[]"}),
        ([*ROWS, {"x": "no"}], {"rows": "[?expected]"}),
    ],
)
def test_rows_inside_a_document(read, name, document, options):
    assert inputs(read(name, document, **options)) == ROWS


@pytest.mark.parametrize(
    "row",
    [
        {"x": "hi", "documents": [{"text": "a"}, {"text": "b"}]},
        {"x": "hi", "expected": "hi", "shots": ROWS},
        {"input": {"x": "hi"}, "metrics": [{"contains": "hi"}]},
        {"x": "hi", "documents": []},
        {"q": "hi", "metrics": [{"contains": "hi"}], "tags": []},
        {"history": [{"role": "user", "content": "hi"}]},
    ],
)
def test_an_object_that_is_a_row_stays_one(read, row):
    assert len(read("d.json", row)) == 1


def test_lines_are_never_unwrapped(read):
    line = json.dumps({"examples": ROWS}) + "\n"
    assert inputs(read("d.json", line * 2)) == [{"examples": ROWS}] * 2
    assert inputs(read("d.jsonl", line * 2, rows="examples")) == ROWS * 2


@pytest.mark.parametrize(
    ("document", "options", "message"),
    [
        ({"train": ROWS, "test": ROWS}, {}, 'under "train" and "test".*rows=train'),
        ({"q": "a", "docs": [{"t": 1}]}, {"variables": ()}, "put it in a list"),
        ({"examples": ROWS}, {"rows": "exmples"}, 'Did you mean "examples"'),
        ({"examples": []}, {"variables": ()}, "holds no cases"),
        ({"canary": "c", "examples": []}, {"variables": ()}, "Say where its rows are"),
        ({"examples": 3}, {"rows": "examples"}, 'no list at "examples"'),
        ({"examples": [*ROWS, 7]}, {}, "item 3 is 7"),
        ({"examples": ROWS}, {"rows": "examples[["}, "must be a JMESPath expression"),
        ('{"a": [{"x": 1}], "a": [{"x": 2}]}', {}, '"a" appears twice'),
        ('{"a": [{"x": 1}]', {"rows": "a"}, "bracket or comma"),
    ],
)
def test_doubt_about_the_rows_is_an_error(read, document, options, message):
    with pytest.raises(ConfigError, match=message):
        read("d.json", document, **options)


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\{[,😀', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", min_size=1), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(VALUES, st.lists(VALUES, min_size=1, max_size=3), st.integers(0, 80))
def test_nested_rows_may_be_cut_anywhere_by_the_buffer(read, other, values, cut):
    rows = [{"x": value} for value in values]
    text = " " * (2**16 - cut) + json.dumps({"n": 123456.5, "other": other, "rows": rows})
    assert inputs(read("d.json", text, rows="rows")) == rows


@pytest.mark.parametrize("name", ["d.json", "d.json.gz"])
def test_nested_rows_are_not_held_in_memory(tmp_path, name):
    content = json.dumps({"examples": [{"x": f"{n}" * 250} for n in range(5000)]}).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    tracemalloc.start()
    count = sum(1 for _ in read_cases(tmp_path / name, name, variables=["x"]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 5000
    assert peak < len(content) * 0.75


@pytest.mark.parametrize(
    ("content", "header", "rows"),
    [
        ('"a; b",1,1\n"c; d",2,2\n', False, [["a; b", "1", "1"], ["c; d", "2", "2"]]),
        ("a, b;1\nc;2\n", False, [["a, b", "1"], ["c", "2"]]),
        ("a,1\na,1\n", False, [["a", "1"]] * 2),
        ("a, b\nc\nd\n", False, [["a, b"], ["c"], ["d"]]),
        ("a, b\nc, d\n", ["x"], [["a, b"], ["c, d"]]),
        ("a, b, c;1\n", ["x", "y"], [["a, b, c", "1"]]),
        ("X,y\na,1\n", ["x", "y"], [["a", "1"]]),
    ],
)
def test_a_table_with_no_header(read, content, header, rows):
    assert [[*case.input.values()] for case in read("d.csv", content, header=header)] == rows


def test_a_table_whose_first_case_is_taken_for_its_header_is_told_of_the_setting(project):
    project.write("d.csv", "What is 1 + 1?,2\nWhat is 2 + 2?,4\n")
    project.write("d.jsonl", [{"question": "What is 1 + 1?", "expected": 2}])
    project.prompt(cases=[])
    table, lines = (project("run", f"dataset={name}") for name in ("d.csv", "d.jsonl"))
    assert table.code == lines.code == 2
    assert 'name its columns in "header"' in table.text and "header" not in lines.text


def test_a_workbook_with_no_header(tmp_path):
    book = openpyxl.Workbook()
    for row in ["a"], ["b", 2]:
        book.active.append(row)
    book.save(tmp_path / "d.xlsx")
    cases = read_cases(tmp_path / "d.xlsx", "d.xlsx", header=False)
    assert inputs(cases) == [{"1": "a", "2": ""}, {"1": "b", "2": "2"}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,1\nb,2\nc\n", {"header": False}, "row 3 has 1 cell, but row 1 has 2"),
        ("a,1,2\n", {"header": ["x", "y"]}, 'row 1 has 3 cells, but "header" names 2'),
        ("a,0\nb,2\n", {"columns": {"x": "1"}}, 'set "header: false"'),
    ],
)
def test_faults_of_a_table_with_no_header(read, content, options, message):
    with pytest.raises(ConfigError, match=message):
        read("d.csv", content, **options)


def test_a_numbered_placeholder_is_not_sent_as_it_stands(project):
    project.write("d.csv", "hi,hi\n")
    project.prompt("SAY <<1>>", cases=[], dataset="d.csv", header=False, columns={"expected": 2})
    assert "a placeholder cannot be a number" in project("run").text


@pytest.mark.parametrize(
    ("row", "path", "expected"),
    [
        ({"a": {"b": ["p", "q"], "c": "p"}}, "a.b", ["p", "q"]),
        ({"a": '{"b": ["p", "q"]}'}, "a.b.1", "q"),
        ({"A": {"b": ["p"]}}, "a.b[0]", "p"),
        ({"a": [{"b": "p"}, {"b": "q"}]}, "a.b", ["p", "q"]),
        ({"a.b": "p"}, "a.b", "p"),
    ],
)
def test_a_path_takes_a_part_and_leaves_no_copy_of_the_answer(read, row, path, expected):
    [case] = read("d.jsonl", {"x": "hi"} | row, columns={"expected": path})
    assert case.input == {"x": "hi", "expected": expected}
    [case] = read(
        "d.jsonl",
        {"input": {"x": "hi"} | row},
        columns={"expected": path.replace("a", min(row)[0], 1)},
    )
    assert (case.input, case.expected) == ({"x": "hi"}, expected)


@pytest.mark.parametrize("value", [{"c": 1}, None, "text", [{"b": 1}, {}]])
def test_a_path_that_finds_nothing_is_an_error(read, value):
    with pytest.raises(ConfigError, match=r'line 1 has no column "a\.b", which columns\.expected'):
        read("d.jsonl", {"a": value}, columns={"expected": "a.b"})


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_lists_in_cells_mean_what_they_do_in_json(read, spell):
    lists = {
        "history": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "ho"}],
        "turns": ["one", {"user": "two", "expected": "2", "metrics": ["contains"]}],
        "metrics": [{"contains": "a"}],
        "tags": ["a", "b"],
    }
    [plain] = read("d.jsonl", lists)
    cells = ",".join('"' + spell(value).replace('"', '""') + '"' for value in lists.values())
    [case] = read("d.csv", f"{','.join(lists)}\n{cells}\n")
    assert len(case.turns) == len(case.history) == 2
    assert [getattr(case, key) for key in lists] == [getattr(plain, key) for key in lists]


def test_a_broken_list_in_a_cell_is_not_taken_for_text(read):
    with pytest.raises(ConfigError, match=r"row 2.*history starts like a list"):
        read("d.csv", 'x,history\nhi,"[{""role"": ""user}]"\n')
    [case] = read("d.csv", "x,history,turns\nhi,[1066] Hastings,3\n")
    assert case.input == {"x": "hi", "history": "[1066] Hastings", "turns": "3"}


def test_line_breaks_in_a_cell_and_nulls_reach_the_prompt(project, server):
    project.write("d.csv", b'x,y,expected\r\n"a\r\nb\rc\nd",,z\r\n')
    project.write("d.jsonl", [{"x": "a\r\nb\rc\nd", "y": None, "expected": "z"}])
    project.prompt("<<x>>[<<y>>]", cases=[])
    sent = []
    server.script = lambda asked: sent.append(asked.prompt) or "z"
    assert project("run", "dataset=d.csv").code == project("run", "dataset=d.jsonl").code == 0
    assert sent == ["a\r\nb\rc\nd[]"] * 2


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "日本の首都はどこですか"),
        ("gbk", "请问今天北京的天气怎么样"),
        ("cp1251", "Какая сегодня погода в Москве"),
        ("cp1252", "José Muñoz"),
    ],
)
def test_a_code_page_is_read_and_named_once(project, encoding, text):
    project.write("d.csv", f"x,expected\n{text},{text}\n".encode(encoding))
    project.prompt(cases=[], dataset="d.csv")
    result = project("run", "temperature=0,1")
    assert result.code == 0
    assert result.text.count("d.csv is not Unicode, so it was read as") == 1
    assert project.rows()[0]["expected"] == text
    assert "Unicode" not in project("run", f"encoding={encoding}").text


@pytest.mark.parametrize(
    "table", ["id,expected\n1,José Muñoz\n", "question,expected\nSAY José Muñoz,José Muñoz\n"]
)
def test_one_short_western_row_is_not_taken_for_greek(project, table):
    project.write("d.csv", table.encode("cp1252"))
    project.prompt("SAY José Muñoz", cases=[], dataset="d.csv")
    assert project("run").code == 0
    assert project.rows()[0]["expected"] == "José Muñoz"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_prompts_and_env_are_read_in_any_encoding(project, server, encoding):
    text = "Répondez à la dernière question"
    files = {
        ".env": f"# {text}\r\nTONE=poli\r\n",
        "prompts/p.txt": f"{text}\r\n<<tone>>\r\n",
        "prompts/p.yaml": f"# {text}\nfile: p.txt\nvars: {{tone: '${{oc.env:TONE}}'}}\n"
        "tests: {metrics: [contains], references: [{expected: déjà vu}]}\n",
    }
    for name, content in files.items():
        project.write(name, content.encode(encoding))
    sent = []
    server.script = lambda asked: sent.append(asked.prompt) or "déjà vu"
    result = project("run")
    assert (result.code, sent) == (0, [f"{text}\npoli"])
    for name in ".env", "p.txt", "p.yaml":
        assert (f"{name} is not Unicode" in result.text) == (encoding == "cp1252")


@pytest.mark.parametrize(
    "encodings", [["utf-8", "cp1252"], ["cp1252", "utf-8"], [*["utf-8"] * 300, "cp1252"]]
)
def test_a_stray_line_does_not_garble_a_utf8_file(project, encodings):
    rows = ["São Paulo,Zürich\n".encode(encoding) for encoding in encodings]
    project.write("d.csv", b"x,expected\n" + b"".join(rows))
    project.prompt(cases=[], dataset="d.csv")
    result = project("run")
    line = encodings.index("cp1252") + 2
    assert (result.code, f"line {line} is not utf-8 text" in result.text) == (2, True)


def test_a_line_that_is_utf8_by_chance_leaves_a_chinese_file_readable(project):
    words = ["猫", "请问今天北京的天气怎么样", "谢谢你的帮助"]
    rows = "".join(f"{word},{word}\n" for word in words)
    project.write("d.csv", f"x,expected\n{rows}".encode("gbk"))
    project.prompt(cases=[], dataset="d.csv")
    assert project("run").code == 0
    assert [row["expected"] for row in project.rows()] == words


def test_an_experiment_says_how_its_env_was_read(project):
    project.write(".env", "# Répondez à la dernière question\n".encode("cp1252"))
    results = llmeval.run_experiment(
        models=lambda call: "a", prompts="<<x>>", dataset=[{"x": 1}], project=project.root
    )
    assert any(".env is not Unicode" in notice for notice in results.summary.run.notices)


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "Привет мир"), ("gbk", "今天天气怎么样")]
)
def test_a_long_english_first_row_does_not_decide_the_encoding(project, encoding, text):
    english = "How many eggs does she sell at the market every day? " * 20
    rows = "".join(f'{{"x": "{x}", "expected": "{x}"}}\n' for x in (english, text, text))
    project.write("d.jsonl", rows.encode(encoding))
    project.prompt(cases=[], dataset="d.jsonl")
    project("run")
    assert project.rows()[-1]["expected"] == text
