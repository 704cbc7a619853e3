"""Parquet files and folders, Feather and JSON lines, each read by Arrow."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from xnn_data.errors import DataError, decoding
from xnn_data.files import open_seekable, read_bytes, read_text
from xnn_data.limits import check_values
from xnn_data.progress import tracked_sizes
from xnn_data.request import Request
from xnn_data.tables.buffers import arrow_buffer
from xnn_data.tables.formats.arrow import is_string, table_from_arrow
from xnn_data.tables.formats.table_file import TableFile, positions_in_part
from xnn_data.tables.table import Noted, listed

PART_VALUES = 2**21
BUFFER_BYTES = 2**16  # for each Parquet column, so that no row group is in memory whole
INT96_UNIT = "us"  # Nanoseconds end in 2262, and Spark's times often run to 9999.
STREAM_MAGIC = b"\xff\xff\xff\xff"
JSON_BLOCK_BYTES = 8 * 2**20
_STRING_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*+")|NaN')


class ParquetFile(TableFile):
    """A Parquet file, or a folder of them. A folder named `year=2024` adds a column."""

    @cached_property
    def rows(self) -> int:
        with decoding(self.path, "Parquet"):
            return int(self._dataset.count_rows())

    @property
    def width(self) -> int:
        return len(self._dataset.schema)

    def exceeds(self, values: int) -> bool:
        from pyarrow import parquet

        sizes = (one.num_rows * one.num_columns for one in map(parquet.read_metadata, self.files))
        try:
            return bool(sum(sizes) > values)
        except (OSError, ValueError):  # Reading it whole will say what is wrong.
            return False

    def whole(self, request: Request) -> Noted:
        from pyarrow import parquet

        path = self.path
        if path.is_dir():
            return table_from_arrow(path, self._joined(), request)
        with decoding(path, "Parquet"), _opened(path) as file:
            about = parquet.read_metadata(file)
            check_values(path, (about.num_rows, about.num_columns))
            texts = _coded_texts(about)
            reader = parquet.ParquetFile(
                file, metadata=about, read_dictionary=texts, coerce_int96_timestamp_unit=INT96_UNIT
            )
            return table_from_arrow(path, reader.read(), request, texts)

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
    def _dataset(self) -> Any:
        """The files as one Arrow dataset. That imports pandas, which a small file is spared."""
        from pyarrow import dataset, fs

        folder = self.path if self.path.is_dir() else self.path.parent
        files = list(map(str, self.files))
        inner = (name for file in self.files for name in file.relative_to(folder).parts[:-1])
        # As text, so that codes keep their leading zeros.
        keys = {name.partition("=")[0]: pa.string() for name in inner if "=" in name}
        with decoding(self.path, "Parquet"):
            form = dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
            schemas = [form.inspect(file, fs.LocalFileSystem()) for file in files]
            names = set(schemas[0].names)
            for file, schema in zip(files, schemas, strict=True):
                if differing := sorted(set(schema.names) ^ names):
                    cause = f"differs from {self.files[0].name} in the columns {listed(differing)}"
                    raise DataError(file, f"{cause}; name one file to read it alone")
            added = pa.schema({key: kind for key, kind in keys.items() if key not in names})
            return dataset.dataset(
                files,
                schema=pa.unify_schemas([*schemas, added], promote_options="permissive"),
                format=form,
                partitioning=dataset.partitioning(added, flavor="hive"),
                partition_base_dir=os.fspath(folder),
            )

    def _joined(self) -> pa.Table:
        check_values(self.path, (self.rows, self.width))
        with decoding(self.path, "Parquet"):
            return self._dataset.to_table()

    def _arrow_parts(self) -> Iterator[pa.Table]:
        """Every row in order, in parts of about `PART_VALUES` values. Small files are joined."""
        rows, waiting = max(PART_VALUES // self.width, 1), []
        for batch in _batches(self._dataset, rows):
            waiting.append(batch)
            if 2 * sum(map(len, waiting)) > rows:
                yield pa.concat_tables(waiting)
                waiting = []
        if waiting:
            yield pa.concat_tables(waiting)


def _batches(table: Any, rows: int) -> Iterator[pa.Table]:
    """A dataset, at most so many `rows` at a time. Its own scanner would read far ahead."""
    from pyarrow import dataset, parquet

    for fragment in table.get_fragments():
        keys = dataset.get_partition_keys(fragment.partition_expression)
        with (
            decoding(fragment.path, "Parquet"),
            parquet.ParquetFile(
                fragment.path,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit=INT96_UNIT,
            ) as file,
        ):
            for batch in file.iter_batches(rows):
                columns = [
                    batch[name]
                    if name in batch.schema.names
                    else pa.repeat(pa.scalar(keys.get(name), pa.string()), len(batch))
                    for name in table.schema.names
                ]
                yield pa.table(columns, table.schema.names).cast(table.schema)


def _coded_texts(about: "pa.parquet.FileMetaData") -> list[str]:
    """The columns of text that Arrow can read as dictionaries, which is quicker."""
    texts = [each.name for each in about.schema.to_arrow_schema() if is_string(each.type)]
    places = [i for i in range(about.num_columns) if about.schema.column(i).path in texts]
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(place) for group in groups for place in places]
    deltas = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    return [name for name in texts if name not in deltas]


def read_feather(path: Path, request: Request) -> Noted:
    is_stream = read_bytes(path, len(STREAM_MAGIC)) == STREAM_MAGIC
    with decoding(path, "Feather"), _opened(path) as file:
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all()
        table.validate(full=True)  # Its buffers are the file's own bytes.
    check_values(path, table.shape)
    return table_from_arrow(path, table, request)


def read_json_lines(path: Path, request: Request) -> Noted:
    from pyarrow import json

    text = read_text(path, request.encoding)
    if text.lstrip().startswith("["):
        raise DataError(path, "is one JSON array; save it as JSON lines, with one record a line")
    if "NaN" in text:  # Python writes it, though JSON has only null.
        text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
    content, blocks = arrow_buffer(text.encode()), json.ReadOptions(block_size=JSON_BLOCK_BYTES)
    try:
        table = json.read_json(pa.BufferReader(content), blocks)
        # Arrow would drop the zones of times, so those columns are read again as text.
        if (spelled := pa.schema(map(_with_times_as_text, table.schema))) != table.schema:
            options = json.ParseOptions(explicit_schema=spelled)
            table = json.read_json(pa.BufferReader(content), blocks, options)
    except pa.ArrowInvalid as error:
        raise DataError(path, f"cannot be read as JSON lines ({error})") from error
    check_values(path, table.shape)
    return table_from_arrow(path, table, request)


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
