"""Parquet files and folders, Feather and JSON lines, each read by Arrow."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from xnn_data.errors import DataError, decoding
from xnn_data.files import decode_text, open_seekable, read_bytes
from xnn_data.limits import check_values
from xnn_data.request import Request
from xnn_data.tables.formats.arrow import arrow_buffer, is_string
from xnn_data.tables.formats.arrow_tables import table_from_arrow
from xnn_data.tables.formats.parquet_files import INT96_UNIT, open_dataset
from xnn_data.tables.table import Table

STREAM_MAGIC = b"\xff\xff\xff\xff"
JSON_BLOCK_BYTES = 8 * 2**20
_STRING_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*+")|NaN')


def read_parquet(path: Path, request: Request) -> tuple[Table, list[str]]:
    from pyarrow import parquet

    if path.is_dir():
        return table_from_arrow(path, _read_parts(path), request)
    with decoding(path, "Parquet"), _opened(path) as file:
        about = parquet.read_metadata(file)
        check_values(path, (about.num_rows, about.num_columns))
        texts = _coded_texts(about)
        reader = parquet.ParquetFile(
            file, metadata=about, read_dictionary=texts, coerce_int96_timestamp_unit=INT96_UNIT
        )
        return table_from_arrow(path, reader.read(), request, texts)


def _coded_texts(about: "pa.parquet.FileMetaData") -> list[str]:
    """The columns of text that Arrow can read as dictionaries, which is quicker."""
    texts = [each.name for each in about.schema.to_arrow_schema() if is_string(each.type)]
    places = [i for i in range(about.num_columns) if about.schema.column(i).path in texts]
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(place) for group in groups for place in places]
    deltas = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    return [name for name in texts if name not in deltas]


def _read_parts(folder: Path) -> pa.Table:
    """The files in a folder as one table. A folder named `year=2024` adds a column."""
    parts = open_dataset(folder)
    with decoding(folder, "Parquet"):
        check_values(folder, (parts.count_rows(), len(parts.schema)))
        return parts.to_table()


def read_feather(path: Path, request: Request) -> tuple[Table, list[str]]:
    is_stream = read_bytes(path, len(STREAM_MAGIC)) == STREAM_MAGIC
    with decoding(path, "Feather"), _opened(path) as file:
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all()
        table.validate(full=True)  # Its buffers are the file's own bytes.
    check_values(path, table.shape)
    return table_from_arrow(path, table, request)


def read_json_lines(path: Path, request: Request) -> tuple[Table, list[str]]:
    from pyarrow import json

    text = decode_text(path, read_bytes(path), request.encoding)
    if text.lstrip().startswith("["):
        raise DataError(path, "is one JSON array; save it as JSON lines, with one record a line")
    if "NaN" in text:  # Python writes it, though JSON has only null.
        text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
    content, blocks = arrow_buffer(text.encode()), json.ReadOptions(block_size=JSON_BLOCK_BYTES)
    try:
        table = json.read_json(pa.BufferReader(content), blocks)
        # Arrow would drop the zones of times.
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
