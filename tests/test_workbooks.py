"""Workbooks in the old xls format, written by another program."""

import xlwt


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
    ]
