"""The periods and intervals of pandas in an Arrow table, spelled as a frame spells them."""

import json
from typing import Any

import pyarrow as pa

from xnn_data.errors import StrPath, require
from xnn_data.tables.cells import NOT_A_TIME, cells_from_objects
from xnn_data.tables.formats.series import column_from_series
from xnn_data.tables.table import TypedColumn

_BRACKETS = {"right": "({}]", "left": "[{})", "both": "[{}]", "neither": "({})"}


def pandas_column(source: StrPath, field: pa.Field, column: pa.ChunkedArray) -> TypedColumn | None:
    """The typed column, or None if it holds neither periods nor intervals."""
    name, about = _extension(field)
    if name == "pandas.interval":
        brackets = _BRACKETS[about["closed"]]
        texts = [c and brackets.format(f"{c['left']}, {c['right']}") for c in column.to_pylist()]
        typed = TypedColumn(cells_from_objects(texts))
    elif name == "pandas.period":
        require(source, "pandas")
        import pandas

        ordinals = [NOT_A_TIME if cell is None else cell for cell in column.to_pylist()]
        periods = pandas.PeriodIndex.from_ordinals(ordinals, freq=about["freq"])
        typed = column_from_series(pandas.Series(periods))
    else:
        return None
    return typed.of_kind("category") if pa.types.is_dictionary(field.type) else typed


def _extension(field: pa.Field) -> tuple[str, Any]:
    """The name and settings of a type of pandas. Until pandas is loaded, they are only metadata."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    stored = field.metadata or {}
    name = getattr(kind, "extension_name", stored.get(b"ARROW:extension:name", b"").decode())
    if not name.startswith("pandas."):
        return "", None
    is_known = isinstance(kind, pa.ExtensionType)
    about = kind.__arrow_ext_serialize__() if is_known else stored[b"ARROW:extension:metadata"]
    return name, json.loads(about)
