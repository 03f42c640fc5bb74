"""Files as people save them give the rows of a clean one, or a message that names the cause."""

import csv
import io
import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from llmeval.core.errors import ConfigError
from llmeval.datasets import read_rows

CLEAN = 'id,q,expected\n0042,"Où est le café, près d’ici ?",NA\n2,"two\nlines",\n'
ROWS = [
    {"id": "0042", "q": "Où est le café, près d’ici ?", "expected": "NA"},
    {"id": "2", "q": "two\nlines", "expected": ""},
]
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")

    def read(content, name="d.csv", wanted=("id", "q", "expected"), places=False, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        found = read_rows(folder / name, name, wanted=wanted, **options)
        return [where if places else row for where, row in found]

    return read


def table(rows, **style):
    out = io.StringIO()
    csv.writer(out, **style).writerows([list(rows[0]), *(row.values() for row in rows)])
    return out.getvalue()


SAVED = {
    "clean": CLEAN,
    "byte-order mark": table(ROWS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": table(ROWS, delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": table(ROWS, lineterminator="\r\n"),
    "CR": table(ROWS).replace("\r\n", "\r"),
    "semicolons": table(ROWS, delimiter=";"),
    "declared separator": "sep=:\n" + table(ROWS, delimiter=":"),
    "padded header": CLEAN.replace("id,q,expected", " ID ,Q\xa0,Expected"),
    "spaces after commas": CLEAN.replace(',"', ', "')
    .replace(",q,e", ", q, e")
    .replace(",N", ", N"),
    "title": "Cases, January\n" + table(ROWS, delimiter=";"),
    "export details": "Exported,today,noon\nID,7,\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("NA\n", "NA\n\n  \n,,\n") + ",,\n",
    "empty columns": table([{"": "", **row, " ": ""} for row in ROWS]),
    "row numbers": table([{"": index, **row} for index, row in enumerate(ROWS)]),
    "two files joined": table(ROWS[:1]) + table(ROWS[1:]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED[form]) == ROWS


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    assert read('sep=,\nTitle\n\nq,id\n"a\nb",1\n\nc,2\n', places=True) == [
        "d.csv: row 4",
        "d.csv: row 6",
    ]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('q\nHello, world; hi\n"a, b"\n', [{"q": "Hello, world; hi"}, {"q": "a, b"}]),
        ("Title\n\nQ\na, b\n", [{"q": "a, b"}]),
        ("Title\n\na,b\n1,2\n", [{"a": "1", "b": "2"}]),
        ("a\nx, y\nz\n", [{"a": "x, y"}, {"a": "z"}]),
        ("a,b\nx,id\n", [{"a": "x", "b": "id"}]),
        ('a,b\n1,"x\n\nid\ny"\n', [{"a": "1", "b": "x\n\nid\ny"}]),
        ("a;b, c\n1;2,5\n", [{"a": "1", "b, c": "2,5"}]),
        ("q,id\n  x ,1\n  x ,1\n", [{"q": "  x ", "id": "1"}] * 2),
        ("q,id\na,1,\nb,2,\n", [{"q": "a", "id": "1"}, {"q": "b", "id": "2"}]),
    ],
)
def test_values_are_not_taken_for_layout(read, content, rows):
    assert read(content) == rows


def test_columns_may_differ_only_in_case_if_both_are_wanted(read):
    assert read("a,A\n1,2\n", wanted=["a", "A"]) == [{"a": "1", "A": "2"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv", "q,Q \n1,2\n", 'row 1 has 2 columns named "q"'),
        ("d.csv", "q,id\na,1\nb, c,2\n", "row 3 has 3 cells, but the header in row 1 has 2"),
        ("d.csv", "q,id\na,1\nb, c,\n", "row 3 has 3 cells"),
        ("d.csv", "q,id\na\n", "row 2 has 1 cell"),
        ("d.csv", "a\nx, y\n", "row 2 has 2 cells.*If row 1 is a title"),
        ("d.csv", "q,,id\na,b,1\n", 'row 2 has "b" in column 2, which has no name'),
        ("d.csv", 'q,id\na,1\n"b,2\nc,3\n', "row 3 has a cell that starts with a double quote"),
        ("d.csv", 'q,id\n"a,1\n"b",2\n', "row 2 has a cell that starts with a double quote"),
        ("d.csv", b"q\n" + "São\n".encode() * 200 + b"caf\xe9\n", "line 202 is not utf-8"),
        ("d.csv", "q,id\na,1\n".encode("utf-16-le"), "is not utf-8 text"),
        ("d.xls", "q", "not a known format"),
        ("d.xlsx", "q", "is not a workbook"),
        ("d.jsonl", '{"q": 1}\n\n{"q": 1, "q": 2}', 'line 3: the key "q" appears twice'),
        ("d.jsonl", '{"q": NaN}', "line 1: NaN is not a JSON value"),
        ("d.jsonl", '{"q": ["\\ud83d"]}', "line 1: .ud83d is half of a character"),
        ("d.jsonl", '{"q": 1\n{"q": 2}', "line 1: not valid JSON"),
        ("d.jsonl", '{"q": 1}\n"text"', "line 2: .* must be an object"),
        ("d.json", '[{"q": 1},\n{"q": 2}', "line 2: a bracket or comma is missing"),
        ("d.json", '[{"q": 1},', "a bracket or comma is missing"),
        ("d.json", '[{"q": 1}] {"q": 2}', "a bracket or comma is missing"),
        ("d.yaml", "q: 1\n", "line 1: the file must be a list"),
        ("d.yaml", "- q: 1\n- text\n", "line 2 .* must be a mapping"),
        ("d.yaml", "- q: 1\n  q: 2\n", 'line 2: the key "q" appears twice'),
        ("d.yaml", "- q: a: b\n", "line 1: not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_place(read, name, content, message):
    with pytest.raises(ConfigError, match=f"^{name}: .*{message}"):
        read(content, name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"^data/x\.csv: cannot be read"):
        list(read_rows(tmp_path / "x.csv", "data/x.csv"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    content = "q,id\n" + f"{'plain ' * 50},1\n" * 2000 + "Größe der Tür,2\n"
    assert read(content.encode(encoding))[-1] == {"q": "Größe der Tür", "id": "2"}


def test_an_encoding_can_be_named(read):
    assert read("q\n東京\n".encode("cp932"), encoding="cp932") == [{"q": "東京"}]
    assert read(SAVED["byte-order mark"], encoding="utf-8") == ROWS
    for wrong in "klingon", "hex":
        with pytest.raises(ConfigError, match=f'encoding is "{wrong}"'):
            read(CLEAN, encoding=wrong)


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("d.json", json.dumps(ROWS, indent=2), "item 2"),
        ("d.JSON", json.dumps(ROWS, ensure_ascii=False).encode("utf-16"), "item 2"),
        ("d.json", "\n".join(map(json.dumps, ROWS)), "line 2"),
        ("d.ndjson", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)), "line 3"),
        ("d.yml", yaml.safe_dump(ROWS).replace("expected", "Expected"), "line 4"),
    ],
)
def test_documents_give_the_same_rows(read, name, content, place):
    assert read(content, name) == ROWS
    assert read(content, name, places=True)[1] == f"{name}: {place}"


@pytest.mark.parametrize("name", ["d.json", "d.yaml"])
def test_a_number_that_would_not_print_back_is_text(read, name):
    [row] = read(f'[{{"q": [1.10, 1e3, -0, 1e999, {"9" * 5000}, 1.5, 7]}}]', name)
    assert row["q"] == ["1.10", "1e3", "-0", "1e999", "9" * 5000, 1.5, 7]
    assert type(row["q"][0]) is str


def test_very_long_cells_are_read(read):
    rows = [{"q": "line\n" * 200_000, "id": "1"}]
    assert read(table(rows)) == read(json.dumps(rows), "d.json") == rows


def test_a_json_row_may_be_cut_anywhere_by_the_buffer(read):
    row = {"q": [True, None, -1.5e-07, "😀\\", {}]}
    text = json.dumps(row)
    for cut in range(len(text) + 1):
        assert read(f"[{' ' * (2**16 - 1 - cut)}{text}]", "d.json") == [row]


def alias_explosion():
    levels = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["- a0: &a0 x", *levels])


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("d.csv", lambda: "q\n" + "x" * 20_000_001, "line 2 is longer than the limit"),
        ("d.csv", lambda: 'q\n"' + ("x" * 9999 + "\n") * 2001, "row 2 is longer than the limit"),
        ("d.csv", lambda: "q" + ",x" * 20_000, "limit of 20,000 columns"),
        ("d.jsonl", lambda: '{"q": "' + "x" * 20_000_000 + '"}', "longer than the limit"),
        ("d.jsonl", lambda: '{"q": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ("d.jsonl", lambda: '{"q": ' + "[" * 100_000, "100 levels"),
        ("d.yaml", lambda: "- q: " + "[" * 100_000, "100 levels|nesting depth"),
        ("d.yaml", alias_explosion, "aliases expand"),
    ],
)
def test_limits(read, name, make, message):
    with pytest.raises(ConfigError, match=message):
        read(make(), name)


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("d.csv", "q\n", "%s\n", ""),
        ("d.jsonl", "", '{"q": "%s"}\n', ""),
        ("d.json", "[", '{"q": "%s"},', "]"),
        ("d.yaml", "", "- q: %s\n", ""),
    ],
)
def test_a_file_is_not_held_in_memory(tmp_path, name, start, row, end):
    (path := tmp_path / name).write_text(start + row % ("x" * 1000) * 5000 + end)
    tracemalloc.start()
    count = sum(1 for _ in read_rows(path, name))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 5000
    assert peak < path.stat().st_size / 4


CELL = st.text(" ,;\t|\"'\\\nab1é語😀", max_size=8)


@quick
@given(
    st.lists(st.builds(lambda a, b: {"a": a, "b": b, "c": "x"}, CELL, CELL), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([(), ("a",), ("a", "b")]),
)
def test_any_written_table_reads_back(read, rows, separator, wanted):
    assert read(table(rows, delimiter=separator), wanted=wanted) == rows


@quick
@given(st.text('{}[]",:;\n -q1\\é\0'), st.sampled_from(["d.csv", "d.json", "d.yaml"]))
def test_any_text_gives_rows_or_a_message(read, content, name):
    try:
        rows = read(content, name)
    except ConfigError as error:
        assert str(error).startswith(name)
    else:
        assert all(type(row) is dict for row in rows)


def test_a_second_table_does_not_make_the_first_a_title(read):
    with pytest.raises(ConfigError, match="row 4 has 3 cells, but the header in row 1 has 2"):
        read("q,expected\na,1\n\nid,q,expected\n7,b,2\n")
