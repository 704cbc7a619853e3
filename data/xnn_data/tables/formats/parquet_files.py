"""A Parquet file or a folder of them as one Arrow dataset, and its rows a part at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from xnn_data.errors import DataError, decoding
from xnn_data.folders import parquet_parts
from xnn_data.tables.table import listed

if TYPE_CHECKING:  # It imports pandas, which a single small file does without.
    from pyarrow.dataset import Dataset

# Nanoseconds end in 2262, and Spark's times often run to 9999.
INT96_UNIT = "us"
BUFFER_BYTES = 2**16  # for each column, so that no row group is in memory whole


def open_dataset(path: Path) -> "Dataset":
    """The file, or the files in a folder, as one table. A folder `year=2024` adds a column."""
    from pyarrow import dataset, fs

    folder, files = (path, parquet_parts(path)) if path.is_dir() else (path.parent, [str(path)])
    if not files:
        raise DataError(folder, "holds no Parquet files")
    inner = (name for file in files for name in Path(file).relative_to(folder).parts[:-1])
    # As text, so that codes keep their leading zeros.
    keys = {name.partition("=")[0]: pa.string() for name in inner if "=" in name}
    with decoding(path, "Parquet"):
        form = dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
        schemas = [form.inspect(file, fs.LocalFileSystem()) for file in files]
        for file, schema in zip(files, schemas, strict=True):
            if differing := sorted(set(schema.names) ^ set(schemas[0].names)):
                cause = f"differs from {Path(files[0]).name} in the columns {listed(differing)}"
                raise DataError(file, f"{cause}; name one file to read it alone")
        added = pa.schema({key: kind for key, kind in keys.items() if key not in schemas[0].names})
        return dataset.dataset(
            files,
            schema=pa.unify_schemas([*schemas, added], promote_options="permissive"),
            format=form,
            partitioning=dataset.partitioning(added, flavor="hive"),
            partition_base_dir=os.fspath(folder),
        )


def read_parts(table: "Dataset", rows: int) -> Iterator[pa.Table]:
    """All the `table` in order, in parts of about so many `rows`."""
    waiting: list[pa.Table] = []
    for batch in _batches(table, rows):
        waiting.append(batch)
        if 2 * sum(map(len, waiting)) > rows:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def _batches(table: "Dataset", rows: int) -> Iterator[pa.Table]:
    """The dataset's own scanner is avoided, since it reads ahead of a slow consumer."""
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
