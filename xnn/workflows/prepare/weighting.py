"""The options `weight` and `exposure`, which say how much each row stands for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.errors import XnnError
from xnn.model import Inputs
from xnn_data import Dataset, Table
from xnn_data.tables.columns.targets import weight_fault


def weight_name(options: Mapping[str, Any]) -> str | int | None:
    """The option `weight`, if it names a column and is no array."""
    weight = options.get("weight")
    return weight if isinstance(weight, str | int) else None


def with_weights(data: Dataset, weight: Any) -> Dataset:
    """`data` with the option `weight`, if that is an array. The reader has taken any column."""
    if isinstance(weight, str | int):
        if data.weight is None:
            raise XnnError(f"--weight names the column {weight!r}, but this data is no table")
    elif weight is not None:
        data = replace(data, weight=_checked(weight, data))
    return data


def _checked(weight: Any, data: Dataset) -> np.ndarray:
    try:
        weights = on_host(weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise XnnError(f"weights must be numbers ({error})") from None
    if weights.shape != (len(data),):
        raise XnnError(f"weight takes a column's name, or one value for each of {len(data):,} rows")
    if (faulty := ~(weights >= 0) | np.isinf(weights)).any():
        row = int(faulty.argmax())
        raise XnnError(f"{data.names[row]}: {weight_fault(weights[row])}")
    if not weights.any():
        raise XnnError("every weight is zero")
    return weights


def with_exposure(inputs: Inputs, data: Dataset, wanted: Any) -> Inputs:
    """The `inputs` in which the column `wanted` of the training `data` is the exposure."""
    table = data.values
    name = table.header.names[table.header.find(wanted)] if isinstance(table, Table) else wanted
    if str(name) not in inputs.amounts:
        raise XnnError(f"--exposure needs a numeric column that has no other role, not {name!r}")
    inputs = replace(inputs, exposure=inputs.amounts[str(name)])
    inputs.conform(data, str(name))
    return inputs
