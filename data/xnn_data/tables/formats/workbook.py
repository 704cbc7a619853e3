"""Excel and OpenDocument workbooks, through calamine."""

import zipfile
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from xnn_data.errors import DataError, decoding
from xnn_data.files import open_seekable
from xnn_data.limits import check_bytes, check_values
from xnn_data.request import Request
from xnn_data.tables.cells import column_from_objects, spell
from xnn_data.tables.formats.sheet_sizes import Extent, Merge, column_letters, measure_sheets
from xnn_data.tables.rows.layout import LAYOUT_ROWS, find_layout, known_keys
from xnn_data.tables.rows.skipped import Surroundings, without_filler
from xnn_data.tables.table import Header, Noted, Table, Text, listed, name_key

# A workbook may unpack to FREE_BYTES, or to MOST_PACKING times its size. Twenty times is usual.
FREE_BYTES, MOST_PACKING = 64 * 2**20, 100
# A sheet may span FREE_CELLS, or MOST_SPREAD times the cells that it stores.
FREE_CELLS, MOST_SPREAD = 5_000_000, 50

SheetRows = list[list[Any]]


def read_workbook(path: Path, request: Request) -> Noted:
    """The table in a workbook, and notes that name its sheet and the rows that were skipped."""
    with decoding(path, "workbook"), open_seekable(path) as file:
        sheet, merges, others = _load_sheet(path, file, known_keys(request))
        check_values(path, (sheet.height, sheet.width))
        rows = sheet.to_python(empty_as_none=True)
    top, left = sheet.start or (0, 0)
    _fill_down(rows, merges, top, left)
    sample = [list(map(spell, row)) for row in rows[:LAYOUT_ROWS]]
    layout = find_layout(path, sample, request)
    if layout.rows_above == len(rows):
        raise DataError(path, "has a header but no rows")
    header = Header(path, layout.titles, layout.width)
    whole = _table(header, rows, np.arange(layout.rows_above, len(rows)), top)
    above = {top + number: row for number, row in layout.skipped.items()}
    table, notes = without_filler(whole, request, Surroundings(layout.kinds, above))
    if notes and len(table) < len(whole):  # A note may have turned numbers into text.
        table = _table(header, rows, table.row_numbers - top - 1, top)
    chosen = [f"The sheet {sheet.name!r} was read, not {listed(others)}."] if others else []
    return table, chosen + notes


def _table(header: Header, rows: SheetRows, places: np.ndarray, top: int) -> Table:
    body, columns = [rows[place] for place in places.tolist()], []
    for index in range(header.width):
        cells = list(map(itemgetter(index), body))
        column = column_from_objects(cells)
        if isinstance(column.cells, Text) and "" in cells:  # as a formula may give
            column = column_from_objects([None if cell == "" else cell for cell in cells])
        columns.append(column)
    return replace(Table.of(header, columns, top + places + 1), has_fractions_for_percent=True)


def _fill_down(rows: SheetRows, merges: list[Merge], top: int, left: int) -> None:
    """Copy the value of cells that are merged down a column into each of their rows."""
    for (first, column), (last, _) in merges:
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]


def _load_sheet(
    path: Path, file: BinaryIO, known: set[str]
) -> tuple[CalamineSheet, list[Merge], list[str]]:
    """The sheet that holds the table, its merged cells, and the names of the other filled ones."""
    extents, loads_all = _measure(path, file)
    spread = {name: extent for name, extent in extents.items() if _is_spread_out(extent)}
    if spread and loads_all:
        raise _spread_error(path, *spread.popitem())
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
    except PasswordError:
        raise DataError(path, "is protected by a password; save a copy without one") from None
    visible = [
        about.name
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    loaded = (
        book.get_sheet_by_name(name, load_merged_cells=not extents)
        for name in visible
        if name not in spread
    )
    sheets = {sheet.name: sheet for sheet in loaded if sheet.height}
    ranks = {name: _rank(sheet, known) for name, sheet in sheets.items()}
    best = max(ranks, key=ranks.__getitem__, default=None)
    # A sheet that cannot be loaded is passed over only if it would not have been chosen.
    for name in filter(spread.__contains__, visible):
        if best is None or (not ranks[best][0] and spread[name].stored > ranks[best][1]):
            raise _spread_error(path, name, spread[name])
    if best is None:
        raise DataError(path, "has no rows")
    merges = extents.get(best, Extent()).merges if extents else sheets[best].merged_cell_ranges
    others = [name for name in visible if name != best and (name in sheets or name in spread)]
    return sheets[best], merges, others


def _measure(path: Path, file: BinaryIO) -> tuple[dict[str, Extent], bool]:
    """The extents of an .xlsx or .ods file's sheets, and whether opening it loads them all."""
    if file.read(2) != b"PK":
        return {}, True
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_bytes(path, size)
        if size > max(FREE_BYTES, MOST_PACKING * sum(m.compress_size for m in archive.infolist())):
            cause = f"unpacks to {size / 2**20:,.0f} MiB, over the limit of {MOST_PACKING} times"
            raise DataError(path, f"{cause} its size; shorten its longest cells, or save it as CSV")
        return measure_sheets(archive), "content.xml" in archive.namelist()


def _is_spread_out(extent: Extent) -> bool:
    return extent.rows * extent.columns > max(FREE_CELLS, MOST_SPREAD * extent.stored)


def _spread_error(path: Path, name: str, extent: Extent) -> DataError:
    return DataError(
        path,
        f"the sheet {name!r} reaches to row {extent.rows:,} and column "
        f"{column_letters(extent.columns)}, over the limit of {FREE_CELLS:,} cells for one that is "
        "nearly empty; delete the stray cells there",
    )


def _rank(sheet: CalamineSheet, known: set[str]) -> tuple[int, int]:
    """How many of the `known` names a sheet's header has, and the sheet's size."""
    rows = sheet.to_python(nrows=LAYOUT_ROWS)
    found = (len(known.intersection(name_key(spell(cell)) for cell in row)) for row in rows)
    return max(found), sheet.height * sheet.width
