"""Excel and OpenDocument workbooks, through calamine."""

import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from xnn_data.errors import DataError, decoding
from xnn_data.files import open_seekable
from xnn_data.limits import check_bytes, check_values
from xnn_data.tables.cells import cells_from_objects, spell
from xnn_data.tables.layout import SAMPLE_ROWS, find_layout
from xnn_data.tables.table import Header, Table, listed, name_key


def read_workbook(path: Path, known_names: Collection[str]) -> tuple[Table, list[str]]:
    """The table in a workbook, and a note that names its sheet if there are several."""
    with decoding(path, "workbook"):
        sheets = _filled_sheets(path)
        if not sheets:
            raise DataError(path, "has no rows")
        sheet = _choose_sheet(sheets, known_names)
        check_values(path, (sheet.height, sheet.width))
        rows = sheet.to_python()
    sample = [list(map(spell, row)) for row in rows[:SAMPLE_ROWS]]
    layout = find_layout(path, sample, known_names)
    body = rows[layout.rows_above :]
    if not body:
        raise DataError(path, "has a header but no rows")
    columns = [
        cells_from_objects([None if (cell := row[index]) == "" else cell for row in body])
        for index in range(layout.width)
    ]
    first = (sheet.start or (0, 0))[0] + layout.rows_above + 1
    table = Table(Header(path, layout.titles, layout.width), columns, first + np.arange(len(body)))
    others = [other.name for other in sheets if other is not sheet]
    return table, [f"The sheet {sheet.name!r} was read, not {listed(others)}."] if others else []


def _filled_sheets(path: Path) -> list[CalamineSheet]:
    with open_seekable(path) as file:
        if zipfile.is_zipfile(file):
            check_bytes(path, sum(each.file_size for each in zipfile.ZipFile(file).infolist()))
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    return [sheet for sheet in sheets if sheet.height]


def _choose_sheet(sheets: list[CalamineSheet], known_names: Collection[str]) -> CalamineSheet:
    """The sheet whose header has the most `known_names`, and of those the largest."""
    known = set(map(name_key, known_names))

    def rank(sheet: CalamineSheet) -> tuple[int, int]:
        rows = sheet.to_python(nrows=SAMPLE_ROWS)
        found = (len(known.intersection(name_key(spell(cell)) for cell in row)) for row in rows)
        return max(found), sheet.height * sheet.width

    return max(sheets, key=rank)
