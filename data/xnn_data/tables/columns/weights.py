"""Reading the column that says how much each row counts."""

import numpy as np

from xnn_data.errors import NoWeightError
from xnn_data.request import Request
from xnn_data.schema import WEIGHTS, Column, Schema, left_out_for
from xnn_data.tables.columns.numbers import read_amounts
from xnn_data.tables.table import Table, name_key


def read_weights(table: Table, schema: Schema, request: Request) -> np.ndarray | None:
    """The column that the request names; or else the schema's weights, if the table has them."""
    header, wanted = table.header, request.weight
    if wanted is None:
        names = left_out_for(schema, WEIGHTS) + [
            header.names[index] for index, one in table.declared.items() if one.kind == "weight"
        ]
        if not names or name_key(names[0]) not in map(name_key, header.names):
            return None
        if header.titles is None and header.width != len(schema["columns"]):
            return None  # the position may be another column's
        wanted = names[0]
    field = table.field(header.find(wanted))
    weights = read_amounts(field, Column(name=field.name, role="ignored"))
    if (faulty := ~(weights >= 0) | np.isinf(weights)).any():
        raise field.error(faulty, weight_fault(weights[faulty.argmax()]))
    if not weights.any():
        raise NoWeightError(header.source, f"column {field.name!r}: every weight is 0")
    return weights


def weight_fault(weight: float) -> str:
    """What an error says of a `weight` that cannot be used."""
    found = "missing" if np.isnan(weight) else f"{weight:g}"
    return f"the weight is {found}, but must be a number of 0 or more"
