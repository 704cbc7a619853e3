"""The bytes of a CSV file, or of a folder of them, in blocks of whole records."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xnn_data.errors import DataError, decoding
from xnn_data.files import decode_text, open_unpacked
from xnn_data.tables.formats.table_file import partition_values
from xnn_data.tables.rows.quotes import may_need_mending, with_standard_quotes

BLOCK_BYTES = 2**24
LONGEST_RECORD = 2**26  # bytes
QUOTE, LINE_FEED, RETURN = b'"\n\r'


class Records(NamedTuple):
    """Some records as UTF-8 bytes. Record `i` is `text[bounds[i] : bounds[i + 1]]`."""

    text: np.ndarray
    bounds: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.bounds) - 1

    def after(self, count: int) -> "Records":
        """The records that follow the first `count`."""
        bounds = self.bounds[min(count, self.rows) :]
        return Records(self.text[bounds[0] :], bounds - bounds[0])

    def select(self, rows: np.ndarray) -> bytes:
        """The records at these ascending positions."""
        is_chosen = np.zeros(self.rows, bool)
        is_chosen[rows] = True
        return self.text[np.repeat(is_chosen, np.diff(self.bounds))].tobytes()

    def prefixed(self, cells: str) -> "Records":
        """The records with `cells` in front of each one that is not an empty line."""
        starts, added = self.bounds[:-1], np.frombuffer(cells.encode(), np.uint8)
        is_filled = ~np.isin(self.text[starts], (LINE_FEED, RETURN))
        places = np.repeat(starts[is_filled], len(added))
        text = np.insert(self.text, places, np.tile(added, is_filled.sum()))
        return Records(text, self.bounds + len(added) * np.append(0, np.cumsum(is_filled)))


def blank_bytes(separator: str) -> bytes:
    """The bytes that a record of empty cells is made of."""
    return f' \t\r\n"{separator}'.encode()


def read_blocks(file: Path, encoding: str | None, size: int) -> Iterator[bytes]:
    """The content of `file` as UTF-8, unpacked, `size` bytes at a time."""
    try:
        decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    except LookupError:
        raise DataError(file, f"cannot be read with the unknown --encoding {encoding!r}") from None
    with decoding(file, "text"), open_unpacked(file) as stream:
        is_first = True
        while block := stream.read(size):
            try:
                block = decoder.decode(block).encode() if decoder else block
            except UnicodeError:
                raise DataError(file, f"is not {encoding} text; give another --encoding") from None
            yield block.removeprefix(codecs.BOM_UTF8) if is_first else block
            is_first = False


def file_records(file: Path, separator: str, encoding: str | None) -> Iterator[Records]:
    """Every record of `file`. A line break within quotes ends none.

    Only the last block may end in blank records, since those are taken for a file's padding.
    """
    left = b""
    for block in read_blocks(file, encoding, BLOCK_BYTES):
        if may_need_mending(content := left + block, separator):
            end = content.rfind(b"\n") + 1
            content = with_standard_quotes(content[:end], separator) + content[end:]
        text = np.frombuffer(content, np.uint8)
        bounds = np.append(0, _record_ends(text, separator))
        filled = len(content[: bounds[-1]].rstrip(blank_bytes(separator)))
        bounds = bounds[: np.searchsorted(bounds, filled) + 1]
        left = text[bounds[-1] :].tobytes()
        if len(left) > LONGEST_RECORD:
            raise DataError(file, "has a line that does not end, or a quote that is never closed")
        if len(bounds) > 1:
            yield Records(text[: bounds[-1]], bounds)
    if left := with_standard_quotes(left, separator):
        text = np.frombuffer(left if left.endswith(b"\n") else left + b"\n", np.uint8)
        yield Records(text, np.union1d([0, len(text)], _record_ends(text, separator)))


def folder_records(
    folder: Path, files: list[Path], separator: str, encoding: str | None
) -> Iterator[Records]:
    """The records of the `files` as one table's, with their common header once.

    A folder named `year=2024` adds a column in front.
    """
    header, keys = None, list(partition_values(folder, files[0]))
    for file in files:
        values, is_first = partition_values(folder, file), True
        if list(values) != keys:
            raise DataError(file, f"lies in other kinds of folders than {files[0].name}")
        for records in file_records(file, separator, encoding):
            if is_first:
                own = decode_text(file, records.text[: records.bounds[1]].tobytes()).rstrip("\r\n")
                if header is None:
                    header = own
                    names = [name.strip('" ') for name in own.split(separator)]
                    added = [key for key in keys if key not in names]
                    line = f"{_cells(added, separator)}{own}\n".encode()
                    yield Records(np.frombuffer(line, np.uint8), np.array([0, len(line)]))
                elif own != header:
                    cause = f"has another header than {files[0].name}"
                    raise DataError(file, f"{cause}; name one file to read it alone")
                records, is_first = records.after(1), False
            cells = _cells([values[key] for key in added], separator)
            yield records.prefixed(cells) if cells else records


def _cells(values: list[str], separator: str) -> str:
    return "".join('"' + value.replace('"', '""') + '"' + separator for value in values)


def padded_records(content: bytes, separator: str, width: int) -> bytes:
    """`content` with empty cells after each record that has under `width`, unless it is blank."""
    text = np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8)
    ends = _record_ends(text, separator)
    starts, marks = np.append(0, ends[:-1]), np.flatnonzero(text == ord(separator))
    marks = marks[np.searchsorted(_quotes(text, separator), marks) % 2 == 0]
    lacking = width - 1 - np.diff(np.searchsorted(marks, ends), prepend=0)
    lacking[np.isin(text[starts], (LINE_FEED, RETURN))] = 0
    breaks = ends - 1 - ((text[ends - 2] == RETURN) & (text[ends - 1] == LINE_FEED))
    return np.insert(text, np.repeat(breaks, lacking.clip(0)), ord(separator)).tobytes()


def _record_ends(text: np.ndarray, separator: str) -> np.ndarray:
    """The position after each line break that is outside quotes. `text` begins a record."""
    breaks, returns = np.flatnonzero(text == LINE_FEED), np.flatnonzero(text[:-1] == RETURN)
    if len(lone := returns[text[returns + 1] != LINE_FEED]):
        breaks = np.union1d(breaks, lone)
    return breaks[np.searchsorted(_quotes(text, separator), breaks) % 2 == 0] + 1


def _quotes(text: np.ndarray, separator: str) -> np.ndarray:
    """The positions of the quotes that open or close something, unlike the one in `5" pipe`."""
    quotes = np.flatnonzero(text == QUOTE)
    starts_cell = np.isin(text[quotes - 1], (ord(separator), LINE_FEED, RETURN)) | (quotes == 0)
    is_doubled = np.diff(quotes, prepend=-2) == 1
    if (starts_cell | is_doubled)[::2].all():
        return quotes
    kept: list[int] = []
    for place, may_open in zip(quotes.tolist(), starts_cell.tolist(), strict=True):
        if len(kept) % 2 or may_open or kept[-1:] == [place - 1]:
            kept.append(place)
    return np.array(kept, np.intp)
