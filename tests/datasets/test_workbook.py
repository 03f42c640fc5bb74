"""A workbook's cells read as the sheet shows them."""

import datetime as dt
import zipfile

import openpyxl
import pytest

from llmeval.core.errors import ConfigError
from llmeval.datasets import read_rows


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, edit=lambda xml: xml, **options):
        book.save(tmp_path / "saved.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "saved.xlsx") as saved,
            zipfile.ZipFile(tmp_path / "d.xlsx", "w", zipfile.ZIP_DEFLATED) as edited,
        ):
            for part in saved.namelist():
                data = saved.read(part)
                edited.writestr(part, edit(data) if part.endswith("sheet1.xml") else data)
        return list(read_rows(tmp_path / "d.xlsx", "d.xlsx", wanted=["q", "id"], **options))

    return read


NOON = dt.datetime(2024, 3, 7, 13, 5, 9)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("0042", "General", "0042"),
        ("a_x000D_\nb", "General", "a\nb"),
        (True, "General", "TRUE"),
        (0, "General", "0"),
        (7.0, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (42, "0000", "0042"),
        (42, "@", "42"),
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (0.5, "0.0#", "0.5"),
        (0.125, "0.0%", "12.5%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
        (5, "0.00\\ [$€-407]", "5.00 €"),
        (5551234, "000\\-0000", "555-1234"),
        (1234.5, "0.00E+00", "1234.5"),
        (0.5, "# ?/?", "0.5"),
        (NOON, "mm-dd-yy", "2024-03-07"),
        (NOON, "dd/mm/yyyy", "07/03/2024"),
        (NOON, "yyyy-mm-dd h:mm:ss", "2024-03-07 13:05:09"),
        (NOON, "[$-409]d mmm yy, h:mm AM/PM;@", "7 Mar 24, 1:05 PM"),
        (dt.time(12, 30), "h:mm", "12:30"),
        (dt.timedelta(hours=30, minutes=5), "[h]:mm:ss", "30:05:00"),
    ],
)
def test_a_cell_is_the_text_shown(read, value, number_format, text):
    book = workbook(["q"], [value])
    book.active["A2"].number_format = number_format
    assert read(book) == [("d.xlsx: row 2", {"q": text})]


def test_a_table_may_sit_under_a_title_and_have_gaps(read):
    book = workbook(["Cases"], [], [None, "Q ", "ID"], [None, "a"], [], [None, None, 2])
    book.active.merge_cells("A1:C1")
    assert read(book) == [
        ("d.xlsx: row 4", {"q": "a", "id": ""}),
        ("d.xlsx: row 6", {"q": "", "id": "2"}),
    ]


def test_a_formula_gives_its_stored_value(read):
    def calculated(xml):
        return (
            xml.replace(b"<v />", b"<v/>")
            .replace(b"<v></v>", b"<v/>")
            .replace(b"<v/>", b"<v>2</v>")
        )

    book = workbook(["q"], ["=1+1"])
    assert read(book, calculated) == [("d.xlsx: row 2", {"q": "2"})]
    with pytest.raises(ConfigError, match="row 2: cell A2 holds a formula with no stored value"):
        read(book)


def test_error_cells_and_merged_cells_are_refused(read):
    with pytest.raises(ConfigError, match='row 2: cell A2 holds the error "#N/A"'):
        read(workbook(["q"], ["#N/A"]))
    book = workbook(["id", "q"], [1, "a"], [2])
    book.active.merge_cells("B2:B3")
    with pytest.raises(ConfigError, match="row 2: the cells B2:B3 are merged"):
        read(book)


def test_several_sheets_with_data_need_a_choice(read):
    book = workbook(["q"], ["first"])
    other = book.create_sheet("Other")
    assert read(book)[0][1] == {"q": "first"}
    other.append(["q"])
    other.append(["second"])
    with pytest.raises(ConfigError, match='several sheets: "Sheet", "Other"'):
        read(book)
    assert read(book, sheet="other")[0][1] == {"q": "second"}
    with pytest.raises(ConfigError, match='Did you mean "Other"'):
        read(book, sheet="Otehr")


def test_a_damaged_or_inflating_workbook_is_refused(read):
    with pytest.raises(ConfigError, match="is damaged"):
        read(workbook(["q"], ["a"]), lambda xml: xml[:-200])
    with pytest.raises(ConfigError, match=r"unpacks to .* past the limit"):
        read(workbook(["q"], ["a"]), lambda xml: xml + b" " * 21_000_000)
