"""The index of a pandas frame. It is no input, unless it holds the time of each row."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from xnn_data.labels import tidy
from xnn_data.schema import Schema, inputs_of
from xnn_data.tables.table import Declared, Table, TypedColumn, name_key

# A level of an index, and its name if it has one.
Level = tuple[object, TypedColumn]


def with_index(table: Table, levels: Sequence[Level]) -> Table:
    """`table` followed by the `levels` of its index that are times, and the named ones beside them.

    A level without a name is called as `reset_index` would call it. One whose name a column has
    is left out.
    """
    if not any(_is_time(column) for _, column in levels):
        return table
    taken, added = set(map(name_key, table.header.names)), {}
    for place, (name, column) in enumerate(levels):
        unnamed = "index" if len(levels) == 1 and "index" not in taken else f"level_{place}"
        title = unnamed if name is None else tidy(str(name))
        if (name is not None or _is_time(column)) and name_key(title) not in taken:
            added[title] = column
    return _extended(table, added)


def with_absent_index(table: Table, schema: Schema, found: Sequence[str]) -> Table:
    """`table` with an empty column for each input from an index that was not `found` in it."""
    absent = [c["name"] for c in inputs_of(schema) if "level" in c and c["name"] not in found]
    empty = (TypedColumn(np.full(len(table), np.nan), Declared("absent")) for _ in absent)
    return _extended(table, dict(zip(absent, empty, strict=True)))


def _is_time(column: TypedColumn) -> bool:
    cells, declared = column
    return declared.kind == "period" or (isinstance(cells, np.ndarray) and cells.dtype.kind == "M")


def _extended(table: Table, levels: dict[str, TypedColumn]) -> Table:
    if not levels:
        return table
    old = table.header
    titles = None if old.titles is None else [*old.titles, *levels]
    header = replace(old, titles=titles, width=old.width + len(levels), index=(*old.index, *levels))
    declared = {place: each for place, (_, each) in enumerate(levels.values(), old.width)}
    columns = [*table.columns, *(cells for cells, _ in levels.values())]
    return replace(table, header=header, columns=columns, declared={**table.declared, **declared})
