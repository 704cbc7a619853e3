"""Parquet files and folders, Feather and JSON lines, each read by Arrow."""

import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from xnn_data.errors import DataError, decoding
from xnn_data.files import open_seekable, read_bytes, read_text
from xnn_data.limits import check_values
from xnn_data.progress import tracked_sizes
from xnn_data.request import Request
from xnn_data.tables.buffers import arrow_buffer
from xnn_data.tables.formats.arrow import UNNAMED_INDEX, is_string, table_from_arrow
from xnn_data.tables.formats.table_file import TableFile, partition_values, positions_in_part
from xnn_data.tables.table import Noted, listed

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

PART_VALUES, PART_BYTES = 2**21, 2**25
CODED = pa.dictionary(pa.int32(), pa.string())
BUFFER_BYTES = 2**16  # for each Parquet column, so that no row group is in memory whole
INT96_UNIT = "us"  # Nanoseconds end in 2262, and Spark's times often run to 9999.
STREAM_MAGIC, FIRST_FEATHER_MAGIC = b"\xff\xff\xff\xff", b"FEA1"
JSON_BLOCK_BYTES = 8 * 2**20
_STRING_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*+")|NaN')


class ParquetFile(TableFile):
    """A Parquet file, or a folder of them. A folder named `year=2024` adds a column."""

    @cached_property
    def rows(self) -> int:
        return sum(about.num_rows for about in self._metadata)

    @cached_property
    def width(self) -> int:
        """The values in an average row, with each entry of a list."""
        values = sum(map(_count_values, self._metadata))
        return max(-(-values // max(self.rows, 1)), len(self._schema), 1)

    def exceeds(self, values: int) -> bool:
        return self.rows * self.width > values

    def whole(self, request: Request) -> Noted:
        check_values(self.path, (self.rows, self.width))
        coded = set.intersection(*(set(_coded_texts(about)) for about in self._metadata))
        return table_from_arrow(self.path, pa.concat_tables(self._read(coded)), request, coded)

    def parts(self, request: Request, title: str) -> Iterator[Noted]:
        for start, part in tracked_sizes(self._arrow_parts(), len, self.rows, title):
            yield self._numbered(part, np.arange(start, start + len(part)), request)

    def select(self, numbers: np.ndarray, request: Request) -> Noted:
        chosen = []
        for start, part in tracked_sizes(self._arrow_parts(), len, self.rows, "Sampling"):
            rows = positions_in_part(numbers, start, len(part)).astype(np.int64)
            places = [None, arrow_buffer(rows.tobytes())]
            chosen.append(part.take(pa.Array.from_buffers(pa.int64(), len(rows), places)))
        return self._numbered(pa.concat_tables(chosen), numbers, request)

    def _numbered(self, part: pa.Table, numbers: np.ndarray, request: Request) -> Noted:
        table, notes = table_from_arrow(self.path, part, request)
        return replace(table, row_numbers=numbers), notes

    @cached_property
    def _metadata(self) -> list["FileMetaData"]:
        from pyarrow import parquet

        found = []
        for file in self.files:
            with decoding(file, "Parquet"), _opened(file) as opened:
                found.append(parquet.read_metadata(opened))
        return found

    @cached_property
    def _schema(self) -> pa.Schema:
        """The columns of the files in types that suit them all, and then those of the folders."""
        schemas = []
        for file, about in zip(self.files, self._metadata, strict=True):
            with self._reader(file, about, ()) as reader:
                schemas.append(reader.schema_arrow)
        first = schemas[0]
        for file, schema in zip(self.files, schemas, strict=True):
            # pandas stores an index only for those frames that were filtered.
            unshared = set(schema.names) ^ set(first.names)
            if differing := sorted(filterfalse(UNNAMED_INDEX.fullmatch, unshared)):
                cause = f"differs from {self.files[0].name} in the columns {listed(differing)}"
                raise DataError(file, f"{cause}; name one file to read it alone")
        fields = [field.with_type(_plain(field.type)).with_nullable(True) for field in first]
        if any(not schema.equals(first) for schema in schemas):
            shared = (one for one in fields if all(one.name in each.names for each in schemas))
            fields = [one.with_type(self._common_type(one.name, schemas)) for one in shared]
        # As text, so that codes keep their leading zeros.
        keys = {key: pa.string() for file in self.files for key in self._partition(file)}
        fields += [pa.field(key, kind) for key, kind in keys.items() if key not in first.names]
        return pa.schema(fields, first.metadata)

    def _common_type(self, name: str, schemas: list[pa.Schema]) -> pa.DataType:
        """A type for the column `name`. A file in which it is empty has no say."""
        kinds = [_plain(schema.field(name).type) for schema in schemas]
        if len(set(kinds)) > 1:
            each = zip(kinds, self._metadata, strict=True)
            kinds = [kind for kind, about in each if not _is_empty(about, name)] or kinds[:1]
        if len(set(kinds)) > 1:
            kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
        try:
            alone = [pa.schema({name: kind}) for kind in kinds]
            return pa.unify_schemas(alone, promote_options="permissive").types[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # It is then read as a CSV file's would be.
            return pa.large_string()

    def _partition(self, file: Path) -> dict[str, str]:
        return {} if file == self.path else partition_values(self.path, file)

    @contextmanager
    def _reader(self, file: Path, about: "FileMetaData", coded: Collection[str]) -> Iterator[Any]:
        """A reader that gives the `coded` columns, and all categories, wide enough indices."""
        from pyarrow import parquet

        with decoding(file, "Parquet"), _opened(file) as opened:
            stored = about.schema.to_arrow_schema()
            categories = [one.name for one in stored if pa.types.is_dictionary(one.type)]
            yield parquet.ParquetFile(
                opened,
                metadata=about,
                read_dictionary=[*coded, *categories],
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit=INT96_UNIT,
            )

    def _read(self, coded: Collection[str] = (), rows: int | None = None) -> Iterator[pa.Table]:
        """Each file in the common schema, whole or at most so many `rows` at a time."""
        fields = (one.with_type(CODED) if one.name in coded else one for one in self._schema)
        schema = pa.schema(fields, self._schema.metadata)
        for file, about in zip(self.files, self._metadata, strict=True):
            with self._reader(file, about, coded) as reader:
                for read in reader.iter_batches(rows) if rows else [reader.read()]:
                    yield _conformed(file, read, schema, self._partition(file))

    def _arrow_parts(self) -> Iterator[pa.Table]:
        """Every row in order, in parts of about `PART_VALUES` values. Small files are joined."""
        groups = (one.row_group(n) for one in self._metadata for n in range(one.num_row_groups))
        size = sum(group.total_byte_size for group in groups)  # which long texts make large
        rows = max(min(PART_VALUES // self.width, PART_BYTES * self.rows // max(size, 1)), 1)
        waiting = []
        for batch in self._read(rows=rows):
            waiting.append(batch)
            if 2 * sum(map(len, waiting)) > rows:
                yield pa.concat_tables(waiting)
                waiting = []
        if waiting:
            yield pa.concat_tables(waiting)


def _conformed(file: Path, read: Any, schema: pa.Schema, keys: dict[str, str]) -> pa.Table:
    """Some rows that were `read` from a `file`, in the `schema` and with its folders' `keys`."""
    names, columns = read.schema.names, []
    own = dict(zip(names, read.columns, strict=True))
    for place, field in enumerate(schema):
        # Names may repeat, so a column is first looked for in its place.
        column = read[place] if names[place : place + 1] == [field.name] else own.get(field.name)
        if column is None:
            column = pa.repeat(pa.scalar(keys.get(field.name) or None, pa.string()), len(read))
        elif column.null_count == len(read) and column.type != field.type:
            column = pa.nulls(len(read), field.type)
        try:
            may_round = pa.types.is_floating(field.type)
            is_alike = column.type == field.type
            columns.append(column if is_alike else column.cast(field.type, safe=not may_round))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            cause = f"column {field.name!r} has another type than in the other files ({error})"
            raise DataError(file, cause) from error
    return pa.Table.from_arrays(columns, schema=schema)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type without views, of which Arrow cannot take rows."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type)) for field in kind])
    if isinstance(kind, pa.ListType | pa.LargeListType):
        inner = _plain(kind.value_type)
        return kind if inner == kind.value_type else pa.large_list(inner)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((plain for view, plain in views.items() if kind == view), kind)


def _chunks(about: "FileMetaData", places: Sequence[int]) -> Iterator[Any]:
    """The metadata of the columns at these `places`, in every row group."""
    groups = map(about.row_group, range(about.num_row_groups))
    return (group.column(place) for group in groups for place in places)


def _count_values(about: "FileMetaData") -> int:
    lists = [n for n in range(about.num_columns) if about.schema.column(n).max_repetition_level]
    entries = sum(chunk.num_values for chunk in _chunks(about, lists))
    return int(about.num_rows * (about.num_columns - len(lists)) + entries)


def _is_empty(about: "FileMetaData", name: str) -> bool:
    """Whether a file's statistics show that the column `name` holds only nulls."""
    places = [n for n in range(about.num_columns) if about.schema.column(n).path == name]
    chunks = _chunks(about, places)
    return bool(places) and all(c.statistics and not c.statistics.num_values for c in chunks)


def _coded_texts(about: "FileMetaData") -> list[str]:
    """The columns of text that Arrow can read as dictionaries, which is quicker."""
    texts = [each.name for each in about.schema.to_arrow_schema() if is_string(each.type)]
    places = [i for i in range(about.num_columns) if about.schema.column(i).path in texts]
    chunks = _chunks(about, places)
    deltas = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    return [name for name in texts if name not in deltas]


def read_feather(path: Path, request: Request) -> Noted:
    magic = read_bytes(path, len(STREAM_MAGIC))
    with decoding(path, "Feather"), _opened(path) as file:
        if magic == FIRST_FEATHER_MAGIC:
            table = import_module("pyarrow.feather").read_table(file)
        else:
            opener = pa.ipc.open_stream if magic == STREAM_MAGIC else pa.ipc.open_file
            table = opener(file).read_all()
        table.validate(full=True)  # Its buffers are the file's own bytes.
    check_values(path, table.shape)
    return table_from_arrow(path, table, request)


def read_json_lines(path: Path, request: Request) -> Noted:
    text = read_text(path, request.encoding)
    if text.lstrip().startswith("["):
        raise DataError(path, "is one JSON array; save it as JSON lines, with one record a line")
    if "NaN" in text:  # Python writes it, though JSON has only null.
        text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
    content = arrow_buffer(text.encode())
    try:
        try:
            table = _json_table(content, JSON_BLOCK_BYTES)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # Arrow cannot always join blocks, as when a list is null all through the first.
            table = _json_table(content, min(len(content) + 1, 2**31 - 1))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(path, f"cannot be read as JSON lines ({error})") from error
    check_values(path, table.shape)
    return table_from_arrow(path, table, request)


def _json_table(content: pa.Buffer, block_bytes: int) -> pa.Table:
    from pyarrow import json

    blocks = json.ReadOptions(block_size=block_bytes)
    table = json.read_json(pa.BufferReader(content), blocks)
    # Arrow would drop the zones of times, so those columns are read again as text.
    spelled = pa.schema(map(_with_times_as_text, table.schema))
    with suppress(pa.ArrowInvalid):
        table.validate(full=True)  # Some releases spoil a list that begins with a null.
        if spelled == table.schema:
            return table
    options = json.ParseOptions(explicit_schema=spelled)
    return json.read_json(pa.BufferReader(content), blocks, options)


def _with_times_as_text(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(list(map(_with_times_as_text, field.type))))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


@contextmanager
def _opened(path: Path) -> Iterator[pa.NativeFile]:
    """The unpacked content of `path`, which Arrow reads without calling back into Python."""
    with open_seekable(path) as file:
        if isinstance(file, io.BytesIO):
            yield pa.BufferReader(arrow_buffer(file.getvalue()))
        else:
            with pa.OSFile(os.fspath(path)) as native:
                yield native
