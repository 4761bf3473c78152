"""Workbooks that other programs have written."""

import datetime

import openpyxl
import pytest
import xlwt

NAMES = ["entity_id", "effective_date", "security_id", "side", "quantity"]
QUERY = "select security_id, side, quantity from warehouse.positions order by 1"


def test_a_percentage_reads_as_it_is_shown(project):
    book = xlwt.Workbook()
    book.add_sheet("Cover").write(1, 4, 0.5, xlwt.easyxf(num_format_str="0%"))
    sheet = book.add_sheet("Data")
    for column, name in enumerate(["entity_id", "effective_date", "security_id", "quantity", "price"]):
        sheet.write(0, column, name)
    # Short numbers, alone or side by side, are packed into other records than long ones.
    rows = {
        "A": [(0.0997, "0.00%"), (0.0997, "General")],
        "B": [(2, "0%"), (3, "0.00")],
        "C": [(2, "0.00"), (0.25, "0.0%;[Red]-0.0%")],
        "D": [(9.97, '0.00"%"'), (0.123456789, '0.0% "Ж"')],
        "E": [(1, "0%")],
        "F": [(500, "[>1]0.00;0.00%"), (0.5, "[>1]0.00;0.00%")],
        "G": [(5, "0.00;0.00%"), (-0.05, "0.00;0.00%")],
    }
    for row, (security, cells) in enumerate(rows.items(), 1):
        for column, text in enumerate(["F1", "2024-01-31", security]):
            sheet.write(row, column, text)
        for column, (number, shown) in enumerate(cells, 3):
            sheet.write(row, column, number, xlwt.easyxf(num_format_str=shown))
    book.save(project.folder / "positions.xls")
    project.run("load", "positions.xls")
    assert project.rows("select security_id, quantity, price from warehouse.positions order by 1") == [
        "A,9.97,0.0997",
        "B,200,3",
        "C,2,25",
        "D,9.97,12.3456789",
        "E,100,",
        "F,500,50",
        "G,5,-5",
    ]


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def load(project, book, *words, code=0):
    book.save(project.folder / "positions.xlsx")
    return project.run("load", "positions.xlsx", *words, code=code)


def test_a_label_that_is_merged_down_holds_for_each_row(project):
    book = book_of(Data=[NAMES, ["F1", datetime.date(2024, 1, 31), "A", "short", "-1.5"], [None, None, "B"]])
    for column in "ABDE":
        book["Data"].merge_cells(f"{column}2:{column}4")
    load(project, book)
    assert project.rows(QUERY) == ["A,short,-1.5", "B,short,"]


def test_a_hidden_sheet_is_read_only_by_name_and_others_are_told_of(project):
    rows = {"Old": [NAMES, ["F1", "2024-01-31", "A", "long", 1]], "New": [NAMES[:3], ["F1", "2024-01-31", "B"]]}
    book = book_of(Notes=[["Not audited"]], **rows)
    book["Old"].sheet_state = "hidden"
    assert "Sheets not used in positions.xlsx: Notes." in load(project, book).stdout
    assert project.rows(QUERY) == ["B,long,"]
    load(project, book, "--sheet", "Old", "--mode", "batch")
    assert project.rows(QUERY) == ["A,long,1"]


@pytest.mark.parametrize(
    "more", [[NAMES[:4], ["F2", "2024-01-31", "B", "long"]], [["F1", "2024-01-31", "B", "long", 2]]]
)
def test_a_second_sheet_of_rows_is_not_dropped(project, more):
    book = book_of(First=[NAMES, ["F1", "2024-01-31", "A", "long", 1]], Second=more)
    assert "could each be meant" in load(project, book, code=1).stderr


def test_a_time_of_day_is_no_date(project):
    book = book_of(Data=[NAMES, ["F1", datetime.time(10, 30), "A", "long", 1]])
    assert "10:30:00" in load(project, book, code=1).stderr


def test_a_real_number_is_not_read_again_with_a_decimal_comma(project):
    feed = (
        '[publish.positions]\nentity_id = "entity_id"\neffective_date = "effective_date"\nsecurity_id = "security_id"\n'
    )
    book = book_of(Data=[NAMES, ["F1", "2024-01-31", "A", None, 1.234], ["F1", "2024-01-31", "B", None, "12,50 pcs"]])
    project.write("feeds/f.toml", feed + "quantity = \"replace(quantity, ' pcs', '')\"\n")
    assert "mixes real numbers" in load(project, book, "--feed", "f", code=1).stderr
    project.write("feeds/f.toml", feed + "quantity = \"replace(replace(quantity, ' pcs', ''), ',', '.')\"\n")
    load(project, book, "--feed", "f")
    assert project.rows(QUERY) == ["A,long,1.234", "B,long,12.5"]
