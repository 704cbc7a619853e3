"""Excel and OpenDocument workbooks, through calamine.

Calamine loads a sheet as the whole rectangle around its cells, so one stray cell can take
gigabytes. Each sheet is therefore measured before any is loaded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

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
from xnn_data.tables.rows.layout import LAYOUT_ROWS, find_layout, known_keys
from xnn_data.tables.rows.skipped import without_filler
from xnn_data.tables.table import Header, Noted, Table, Text, listed, name_key

# A workbook may unpack to FREE_BYTES, or to MOST_PACKING times its size. Twenty times is usual.
FREE_BYTES, MOST_PACKING = 64 * 2**20, 100
# A sheet may span FREE_CELLS, or MOST_SPREAD times the cells that it stores.
FREE_CELLS, MOST_SPREAD = 5_000_000, 50
CHUNK_BYTES = 2**17
CELL_BYTES = 40  # in the XML of an .xlsx file, as a rule

SheetRows = list[list[Any]]
# The first and last cell of a merged range, each as a row and a column from 0.
Merge = tuple[tuple[int, int], tuple[int, int]]

_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):([A-Z]{1,3})(\d+)"')
_BEYOND_Z = re.compile(rb""" r=["'][A-Z][A-Z]""")
_FILLED_CELL = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,9})["'][^<>]*(?<!/)>(?!\s*</)""")
_ODS_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_ODS_VALUE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 value-type"


@dataclass
class Extent:
    """A sheet's last row and column that hold a value, from 1; and about how many it stores."""

    rows: int = 0
    columns: int = 0
    stored: int = 0
    merges: list[Merge] = field(default_factory=list)

    def include(self, row: int, column: int) -> None:
        self.rows, self.columns = max(self.rows, row), max(self.columns, column)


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
    table, notes = without_filler(whole, request, replace(layout, skipped=above))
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
    with ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_bytes(path, size)
        if size > max(FREE_BYTES, MOST_PACKING * sum(m.compress_size for m in archive.infolist())):
            cause = f"unpacks to {size / 2**20:,.0f} MiB, over the limit of {MOST_PACKING} times"
            raise DataError(path, f"{cause} its size; shorten its longest cells, or save it as CSV")
        if "content.xml" in archive.namelist():
            return _OdsMeasure(archive).extents, True
        sheets = _xlsx_sheets(archive)
        return {name: _measure_xlsx(archive, member) for name, member in sheets}, False


def _is_spread_out(extent: Extent) -> bool:
    return extent.rows * extent.columns > max(FREE_CELLS, MOST_SPREAD * extent.stored)


def _spread_error(path: Path, name: str, extent: Extent) -> DataError:
    return DataError(
        path,
        f"the sheet {name!r} reaches to row {extent.rows:,} and column "
        f"{_column_letters(extent.columns)}, over the limit of {FREE_CELLS:,} cells for one that "
        "is nearly empty; delete the stray cells there",
    )


def _rank(sheet: CalamineSheet, known: set[str]) -> tuple[int, int]:
    """How many of the `known` names a sheet's header has, and the sheet's size."""
    rows = sheet.to_python(nrows=LAYOUT_ROWS)
    found = (len(known.intersection(name_key(spell(cell)) for cell in row)) for row in rows)
    return max(found), sheet.height * sheet.width


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _xlsx_sheets(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and the member of the archive that holds it."""
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not all(part in members for part in parts):
        return
    book, links = (ElementTree.fromstring(archive.read(members[part])) for part in parts)
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in book.iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        path = str(PurePosixPath("/xl", targets.get(link, ""))).lower()[1:]
        if path in members:
            yield sheet.get("name", ""), members[path]


def _measure_xlsx(archive: ZipFile, member: str) -> Extent:
    extent, rest = Extent(stored=archive.getinfo(member).file_size // CELL_BYTES), b""
    with archive.open(member) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            # A tag that the chunk cuts short is kept for the next.
            text = rest + chunk
            cut = text.rfind(b">") + 1
            _measure_part(text[:cut], extent)
            rest = text[cut:][-CHUNK_BYTES:]
    return extent


def _measure_part(text: bytes, extent: Extent) -> None:
    """Extend `extent` by the cells and merged ranges in a piece of a sheet's XML.

    Cells are stored in order, so only the last filled cell of each row needs a look. In a full
    piece with no column beyond Z, the last rows are enough.
    """
    is_plain = len(text) > CHUNK_BYTES / 2 and not _BEYOND_Z.search(text)
    rows, ends = text.rsplit(b"row>", 2 if is_plain else -1), {}
    for row in rows:
        end = len(row)
        while (end := row.rfind(b" r=", 0, end)) >= 0:
            if cell := _FILLED_CELL.match(row, end):
                ends[cell[1]] = cell[2]
                break
    for letters, number in ends.items():
        extent.include(int(number), _column_number(letters))
    for left, top, right, bottom in _MERGE.findall(rows[-1]):
        corners = [(int(r) - 1, _column_number(c) - 1) for r, c in ((top, left), (bottom, right))]
        extent.merges.append((corners[0], corners[1]))


class _OdsMeasure:
    """Measures the sheets of an .ods file, which stores a run of equal rows or cells once."""

    def __init__(self, archive: ZipFile) -> None:
        self.extents: dict[str, Extent] = {}
        self.extent = Extent()
        self.first_row = self.last_row = self.column = 0
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._start
        with archive.open("content.xml") as stream:
            parser.ParseFile(stream)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def number(name: str) -> int:
            return int(attributes.get(f"{_ODS_TABLE}number-{name}", 1))

        name = tag.removeprefix(_ODS_TABLE)
        if name == "table":
            self.extent = self.extents[attributes.get(f"{_ODS_TABLE}name", "")] = Extent()
            self.last_row = 0
        elif name == "table-row":
            self.first_row, self.column = self.last_row, 0
            self.last_row += number("rows-repeated")
        elif name in ("table-cell", "covered-table-cell"):
            first, spanned = (self.first_row, self.column), number("rows-spanned")
            self.column += number("columns-repeated")
            if _ODS_VALUE in attributes:
                self.extent.include(self.last_row, self.column)
                self.extent.stored += 1
            if spanned > 1:
                self.extent.merges.append((first, (first[0] + spanned - 1, first[1])))
