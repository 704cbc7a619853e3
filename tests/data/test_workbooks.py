from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from xnn_data import DataError, load_dataset

HEADER = ["region", "day", "size", "label"]
ROWS = [
    [region, date(2024, 1, 1 + n), n + 0.5, "pq"[n % 2]]
    for n, region in enumerate(["north"] * 3 + ["south"] * 3)
]
# Below a title, and with each region in only the first of its three merged cells.
SHEET = [["Stock"], HEADER, *([None if n % 3 else row[0], *row[1:]] for n, row in enumerate(ROWS))]
MERGED_ROWS = (2, 5)


def save_xlsx(path):
    book = openpyxl.Workbook()
    for row in SHEET:
        book.active.append(row)
    for cells in ("A1:D1", *(f"A{top + 1}:A{top + 3}" for top in MERGED_ROWS)):
        book.active.merge_cells(cells)
    book.save(path)


def save_xls(path):
    xlwt = pytest.importorskip("xlwt")
    book, dates = xlwt.Workbook(), xlwt.easyxf(num_format_str="YYYY-MM-DD")
    sheet = book.add_sheet("Data")
    for top, row in enumerate(SHEET):
        for left, cell in enumerate(row):
            if top in MERGED_ROWS and not left:
                sheet.write_merge(top, top + 2, 0, 0, cell)
            elif cell is not None:
                sheet.write(top, left, cell, *[dates] * isinstance(cell, date))
    book.save(path)


def save_ods(path, is_stray=False):
    pytest.importorskip("odf")
    from odf import opendocument, table, text

    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Data")
    for top, row in enumerate(SHEET):
        sheet.addElement(line := table.TableRow())
        for left, value in enumerate(row):
            if isinstance(value, str):
                span = {"numberrowsspanned": 3} if top in MERGED_ROWS and not left else {}
                cell = table.TableCell(valuetype="string", **span)
                cell.addElement(text.P(text=value))
            elif isinstance(value, date):
                cell = table.TableCell(valuetype="date", datevalue=value.isoformat())
            else:
                cell = (
                    table.TableCell(valuetype="float", value=value)
                    if value
                    else table.CoveredTableCell()
                )
            line.addElement(cell)
    # LibreOffice ends a sheet so, with or without a stray value after it.
    sheet.addElement(line := table.TableRow(numberrowsrepeated=1_000_000))
    line.addElement(table.TableCell(numbercolumnsrepeated=1024))
    if is_stray:
        sheet.addElement(line := table.TableRow())
        line.addElement(table.TableCell(valuetype="float", value=1, numbercolumnsrepeated=90))
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


@pytest.mark.parametrize(
    ("name", "save"), [("t.xlsx", save_xlsx), ("t.xls", save_xls), ("t.ods", save_ods)]
)
def test_each_format_with_a_title_dates_and_merged_cells(tmp_path, name, save):
    save(tmp_path / name)
    data, expected = load_dataset(tmp_path / name), load_dataset(pd.DataFrame(ROWS, columns=HEADER))
    np.testing.assert_array_equal(data.rows[:], expected.rows[:])
    assert (data.schema, data.y.tolist()) == (expected.schema, expected.y.tolist())
    assert data.names[0] == f"{name}:3"


def test_durations_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "label"], *([n, timedelta(hours=9 * n)] for n in range(1, 5)), ["Mean"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert load_dataset(tmp_path / "t.xlsx").y.tolist() == [32_400 * n for n in range(1, 5)]


def test_a_stray_cell_is_refused_unless_its_sheet_is_not_needed(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (HEADER, *ROWS):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.00"  # It has no value, and takes no memory.
    notes = book.create_sheet("notes")
    notes["A1"], notes["XFD20000"] = "n", "x"
    book.save(path)
    assert load_dataset(path).notes == ("The sheet 'Sheet' was read, not 'notes'.",)
    book.active["CQ1048576"] = " "
    book.save(path)
    with pytest.raises(DataError, match="'Sheet' reaches to row 1,048,576 and column CQ"):
        load_dataset(path)
    save_ods(tmp_path / "t.ods", is_stray=True)
    with pytest.raises(DataError, match="'Data' reaches to row 1,000,009 and column CL"):
        load_dataset(tmp_path / "t.ods")
