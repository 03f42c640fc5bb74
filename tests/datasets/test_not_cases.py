"""Totals, units, notes and repeated headers are left out or refused, and real cases are kept."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.worksheet.table import Table

from llmeval.core.errors import ConfigError
from llmeval.datasets import read_cases

HEADER = "id,question,weight,expected\n"
EASY = "small,What is 4+5?,1.5,9\ncarry,What is 58+67?,2,125\n"
HARD = "big,What is 2*3?,3,6\nneg,What is 1-3?,1,-2\n"
TABLE = HEADER + EASY + HARD
IDS = ["small", "carry", "big", "neg"]
WORDS = "question,expected\ncat,3\nto,2\nhorse,5\n"


def workbook(text):
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(text)):
        book.active.append([cell or None for cell in row])
    return book


@pytest.fixture(scope="module", params=["csv", "tsv", "xlsx"])
def read(request, tmp_path_factory):
    """Saves CSV text in each format, and gives the first cell of each case, and the notices."""
    path = tmp_path_factory.mktemp("rows") / f"d.{request.param}"

    def read(text, variables=("question",), **layout):
        if request.param == "xlsx":
            workbook(text).save(path)
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                writer = csv.writer(file, delimiter="," if request.param == "csv" else "\t")
                writer.writerows(csv.reader(io.StringIO(text)))
        return cases_in(path, variables, **layout)

    return read


def cases_in(path, variables=("question",), **layout):
    notices = []
    cases = read_cases(path, "d", variables=variables, notify=notices.append, **layout)
    return [next(iter(case.input.values())) for case in cases], notices


@pytest.mark.parametrize("variables", [["question"], []], ids=["prompt", "application"])
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (TABLE + "Total,,7.5,138\n", "row 6 (a row of totals)"),
        (TABLE + '\nGRAND TOTAL:,,"7,50",$138.00\n', "row 7 (a row of totals)"),
        (TABLE + ",Total,7.5,138\n", "row 6 (a row of totals)"),
        (TABLE + "Total,-,7.5,-\n", "row 6 (a row of totals)"),
        (TABLE + "合計,,,138\n", "row 6 (a row of totals)"),
        (TABLE + "Sum,,7.5,138\nAverage,,1.88,34.5\n", "rows 6 and 7 (a row of totals)"),
        (
            HEADER + EASY + "Easy Total,,3.5,134\n" + HARD + "Hard Total,,4,4\nTotal,,7.5,138\n",
            "rows 4, 7 and 8 (a row of totals)",
        ),
        (HEADER + EASY + HEADER + HARD, "row 4 (the header again)"),
        (
            HEADER + EASY + "\ufeffID, Question ,Weight,EXPECTED\n" + HARD,
            "row 4 (the header again)",
        ),
        (HEADER + "---,---,:---,---\n" + EASY + HARD, "row 2 (a line under the header)"),
        (
            "Sums\n\n" + HEADER + EASY + "Sums\n\n" + HEADER + HARD,
            "row 1 (above the header), row 6 (the title again), row 8 (the header again)",
        ),
    ],
)
def test_a_row_that_is_proven_no_case_is_left_out_with_a_word(read, text, said, variables):
    assert read(text, variables) == (IDS, [f"d: left out {said}."])


@pytest.mark.parametrize(
    ("text", "number", "what"),
    [
        (TABLE + "Total,,7.5,140\n", 6, "a row of totals"),
        (TABLE + "Total,,,\n", 6, "a row of totals"),
        (TABLE + "Pass rate,,,75%\n", 6, "a row of totals"),
        (TABLE + ",,,138\n", 6, "a row of totals"),
        (TABLE + "Count,,,4\n", 6, "a row of totals"),
        (TABLE + ",,7.5,138\n", 6, "a row of totals"),
        (TABLE + "Yhteensä,,7.5,138\n", 6, "a row of totals"),
        ("id,question,expected\nshort,a,1\nlong,b,1\nmin length,,1\n", 4, "a row of totals"),
        (HEADER + "Total,,7.5,138\n" + EASY + HARD, 2, "a row of totals"),
        (TABLE + "Total,4 cases,,138\n", 6, "a row of totals"),
        ("id,question,b\nx,4,5\ny,58,67\nz,1,1\n,63,73\n", 5, "a row of totals"),
        ("id,question,b\nx,4,5\ny,58,67\nz,1,1\nTotal,63,70\n", 5, "a row of totals"),
        ("id,question,b\n,,kg\nx,a,5\n", 2, "a row of units"),
        (WORDS + "Total,10\n", 5, "a row of totals"),
        (WORDS + "Average,3.33\n", 5, "a row of totals"),
        (WORDS + "\nTotal,11\n", 6, "a row of totals"),
        ("question,expected\na,x\nb,y\nc,z\nTotal,3\n", 5, "a row of totals"),
        (HEADER + ",,-,-\n" + EASY + HARD, 2, "a row of units"),
        (HEADER + ",,kg,\n" + EASY + HARD, 2, "a row of units"),
        (HEADER + "Units,,kg,m\n" + EASY + HARD, 2, "a row of units"),
        (HEADER + "string,string,float,int\n" + EASY + HARD, 2, "a row of units"),
        (HEADER + "A name,The question to ask,Its share,The sum\n" + EASY + HARD, 2, "a row of u"),
        ("question,expected\n(text),(a city)\nPeru,Lima\nChad,Ndjamena\n", 2, "a row of units"),
        (TABLE + "Source: the 2024 exam,,,\n", 6, "a note"),
        (TABLE + "\nChecked in March,,,\n", 7, "a note"),
        (TABLE + "Source:,,,exam\n", 6, "a note"),
        (HEADER + EASY + "Hard questions,,,\n" + HARD, 4, "a note"),
        (WORDS + "* Counted by hand,\n", 5, "a note"),
        (WORDS + "\nChecked in March,\nand in May,\n", 6, "a note"),
        ("question\na\nb\n\nSource: the exam\n", 5, "a note"),
        ("question\na\nquestion\nb\n", 3, "the header again"),
        (WORDS + "expected,question\n4,bird\n", 5, "the header again, with its columns in an"),
    ],
)
def test_a_doubtful_row_is_refused_until_it_is_kept(read, text, number, what):
    advice = rf"delete it.*keep_rows=\[{number}\]"
    with pytest.raises(ConfigError, match=f"d: row {number} looks like {what}.*{advice}"):
        read(text)
    rows = sum(bool(line) for line in text.splitlines()) - 1
    found, notices = read(text, keep_rows=[number])
    assert (len(found), notices) == (rows, [])


@pytest.mark.parametrize(
    "text",
    [
        "question,expected\nSum,Summe\nHouse,Haus\nTotal,Gesamt\n",
        "question\nTotal\nHouse\nSum\n",
        WORDS + "Total,5\n",
        WORDS + "Sum,3\nTotal,\nox,2\n",
        WORDS + "What is the total,10\n",
        WORDS + "An unanswered question,\n",
        WORDS + ",0\n",
        "question,expected\nGood,2\nBad,0\nAverage,1\n",
        "question,expected\nhi,0\nbye,1\nTotal,1\n",
        "question,expected,tags\ncat,3,\nto,2,x\nhorse,5,\nTotal,5,\n",
        "id,question,expected\n1,a,x\n2,b,y\n3,Total,\n",
        "id,question,expected\n1,a,x\n2,b,y\n3,,\n",
        "question,b,expected\n1,2,3\n2,3,5\n3,5,8\n",
        TABLE + "total,What is the sum of it all?,7.5,138\n",
        TABLE + "empty,,1,0\n",
        HEADER + "empty,,1,error\n" + EASY + HARD,
        HEADER + "odd,An odd question,1,unknown\n" + EASY + HARD,
        "question,expected\nquestion 1,expected 1\nquestion 2,expected 2\nquestion 3,x\n",
        "question,expected\n(a),(b)\n(c),(d)\n(e),(f)\n",
        "question,expected\ntext,Wortlaut\nhouse,Haus\ncat,Katze\n",
        "question,expected\nNote: buy milk,todo\n# A title,heading\n* An item,list\n",
        "question,expected\n\na b,1\n\nc d,2\n\ne f,\n",
    ],
)
def test_a_case_that_resembles_one_is_still_a_case(read, text):
    found, notices = read(text)
    assert (len(found), notices) == (sum(map(bool, text.splitlines())) - 1, [])


@pytest.mark.parametrize("variables", [["question", "context"], []], ids=["prompt", "application"])
@pytest.mark.parametrize("row", ["What is the total?,,3", "Who are you?,,", "Total,,2", "Sum,,"])
def test_a_case_may_leave_one_of_its_inputs_empty(read, row, variables):
    text = f"question,context,expected\ncat,a,1\ndog,b,2\n{row}\nox,c,1\n"
    assert read(text, variables) == (["cat", "dog", row.split(",")[0], "ox"], [])


def test_a_row_that_was_left_out_can_be_kept(read):
    assert read(TABLE + "Total,,7.5,138\n", keep_rows=[6]) == ([*IDS, "Total"], [])


def test_totals_are_found_without_a_header(read):
    found = read(EASY + HARD + "Total,,7.5,138\n", header=HEADER.strip().split(","))
    assert found == (IDS, ["d: left out row 5 (a row of totals)."])


@given(
    st.lists(st.integers(1, 10**8), min_size=2, max_size=30),
    st.integers(1, 12),
    st.sampled_from([1, -1]),
)
def test_any_column_adds_up(tmp_path_factory, cents, times, sign):
    cents = [sign * value for value in cents] * times
    rows = [f'c{n},q,"{value / 100:,.2f}"\n' for n, value in enumerate(cents)]
    path = tmp_path_factory.getbasetemp() / "sums.csv"
    path.write_text("id,question,expected\n" + "".join(rows) + f"Total,,{sum(cents) / 100:.2f}\n")
    found, notices = cases_in(path)
    assert (len(found), len(notices)) == (len(cents), 1)


def test_a_short_last_line_is_refused_with_its_likely_cause(tmp_path):
    (tmp_path / "d.csv").write_text(TABLE + "(4 rows)\n")
    with pytest.raises(ConfigError, match=r"row 6 has 1 cell.*a note or a total, delete it"):
        cases_in(tmp_path / "d.csv")


@pytest.mark.parametrize(
    "foot",
    [
        "Total,,=SUM(C2:C5),=SUM(D2:D5)",
        "All of them,,,=ROUND(AVERAGE($D$2:$D$5))",
        ",,=MAX(C2:C5),",
    ],
)
def test_a_formula_over_the_column_proves_a_total(tmp_path, foot):
    book = workbook(TABLE + foot)
    book.active.merge_cells("A6:B6")
    book.save(tmp_path / "d.xlsx")
    assert cases_in(tmp_path / "d.xlsx") == (IDS, ["d: left out row 6 (a row of totals)."])


def test_the_total_row_of_an_excel_table_is_left_out(tmp_path):
    book = workbook(WORDS + 'Kaikki,"=SUBTOTAL(109,Cases[expected])"')
    book.active.add_table(Table(displayName="Cases", ref="A1:B5", totalsRowCount=1))
    book.save(tmp_path / "d.xlsx")
    notice = "d: left out row 5 (a row of totals)."
    assert cases_in(tmp_path / "d.xlsx") == (["cat", "to", "horse"], [notice])


@pytest.mark.parametrize(
    "last", ["all,What is their sum?,1,=SUM(D2:D5)", "next,,1,=MAX(D2:D5)+1", "x,,1,=SUM(C2:C5)"]
)
def test_a_case_with_a_formula_is_not_left_out(tmp_path, last):
    workbook(TABLE + last).save(tmp_path / "d.xlsx")
    with pytest.raises(ConfigError, match="cell D6 holds a formula with no stored value"):
        cases_in(tmp_path / "d.xlsx")


def test_a_run_says_what_it_left_out_and_pays_for_no_doubtful_row(project, server):
    project.prompt("SAY <<expected>> <<question>>", ["contains"], cases=[], dataset="d.csv")
    project.write("d.csv", TABLE + "Total,,7.5,140\n")
    refused = project("run")
    assert (refused.code, len(server.requests)) == (2, 0)
    assert "d.csv: row 6 looks like a row of totals" in refused.text
    assert "5 of 5 cases passed" in project("run", "keep_rows=[6]").text
    project.write("d.csv", TABLE + "Total,,7.5,138\n")
    ran = project("run")
    assert "4 of 4 cases passed" in ran.text
    assert "d.csv: left out row 6 (a row of totals)." in ran.text


def test_a_total_under_a_review_sheet_is_not_a_review(project):
    cases = [{"name": name, "input": {"x": name}, "expected": name} for name in ("a", "b", "Total")]
    project.prompt(cases=cases)
    project("run")
    sheet = "case,reviewer,score\na,Ann,2\nb,Ann,5\nTotal,Ann,4\n"
    project.write("r.csv", sheet + ",,3.67\n")
    refused = project("review", "import", "r.csv", "--scale", "1-5")
    assert refused.code == 2
    assert "row 5 names no case. If it is a total or a note, delete it" in refused.text
    project.write("r.csv", sheet + "Average,,3.67\n")
    done = project("review", "import", "r.csv", "--scale", "1-5")
    assert "r.csv: left out row 5 (a row of totals). Imported 3 reviews" in done.text
