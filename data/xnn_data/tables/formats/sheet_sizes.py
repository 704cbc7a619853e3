"""How much memory a workbook's sheets would take, measured before any is loaded.

A sheet is loaded as the whole rectangle around its cells, so one stray cell can take gigabytes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

CHUNK_BYTES = 2**17
CELL_BYTES = 40  # in the XML of an .xlsx file, as a rule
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


def measure_sheets(archive: ZipFile) -> dict[str, Extent]:
    """The extent of each sheet of an .xlsx or .ods file, by its name."""
    if "content.xml" in archive.namelist():
        return _OdsMeasure(archive).extents
    return {name: _measure_xlsx(archive, member) for name, member in _xlsx_sheets(archive)}


def column_letters(number: int) -> str:
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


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
