"""A table's columns as a network's inputs: in the dense form, and as rows to be looked up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from xnn.encoders.numeric import BIN_HEIGHT, Ramp, Ramps, ramps_stage
from xnn.encoders.sparse_ramps import LEAST_BINS, SparseRamps, sparse_inputs, split_ramps
from xnn.maths import Array, Namespace
from xnn.maths.bins import joined
from xnn.maths.lookup import InputLayout, SparseInputs
from xnn.maths.rows import Lookups
from xnn.preprocessing import Arrays, Stage, untraced_first

RAMP_ARRAYS = len(Ramp._fields)
LEAST_VALUES = 4  # a categorical column with fewer is quicker as dense indicators than as a lookup
LOOKUP_INPUTS = 4  # dense ones that cost the CPU as much as a lookup


@dataclass(frozen=True)
class TableInputs:
    """`Ramps`, followed by an indicator for each of some codes.

    After the arrays of the ramps come two more: each indicator's source column, and its code.
    """

    impute: ClassVar[bool] = True

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> Array:
        ramps, (sources, codes) = Ramps()(xp, arrays[:RAMP_ARRAYS], x), arrays[RAMP_ARRAYS:]
        return xp.concat([ramps, _indicators(xp, sources, codes, x)], axis=1)

    def backward(self, xp: Namespace, arrays: Arrays, x: Array, gradient: Array) -> Array:
        return Ramps().backward(xp, arrays[:RAMP_ARRAYS], x, gradient[:, : arrays[0].shape[0]])

    def sources(self, arrays: Arrays, names: np.ndarray) -> np.ndarray:
        return names[np.append(arrays[0], arrays[RAMP_ARRAYS])]


def _indicators(xp: Namespace, sources: Array, codes: Array, x: Array) -> Array:
    values = xp.take(x, xp.astype(sources, xp.int64), axis=1)
    return xp.astype(values == xp.astype(codes, x.dtype), x.dtype)


def table_stage(ramps: Sequence[Ramp], indicated: Mapping[int, np.ndarray]) -> Stage:
    """The stage of these `ramps`, and of an indicator for each code that is `indicated`."""
    if not indicated:
        return ramps_stage(ramps)
    sources = np.repeat(
        np.array(list(indicated), np.int32), [len(own) for own in indicated.values()]
    )
    codes = np.concatenate(list(indicated.values()), dtype=np.int32)
    return Stage(TableInputs(), (*ramps_stage(ramps).arrays, sources, codes))


def without_bins(stages: Sequence[Stage]) -> tuple[tuple[Stage, ...], np.ndarray]:
    """A table's `stages` less their bins, and a mask of the results that are left."""
    transform, arrays = stages[-1]
    ramps, indicators = arrays[:RAMP_ARRAYS], arrays[RAMP_ARRAYS:]
    _, _, _, floor, ceiling, _, _ = ramps
    is_left = abs(ceiling - floor - BIN_HEIGHT) > 1e-3
    last = Stage(transform, (*(array[is_left] for array in ramps), *indicators))
    is_left = np.pad(is_left, (0, len(indicators[0]) if indicators else 0), constant_values=True)
    return (*stages[:-1], last), is_left


class Categories(NamedTuple):
    """For each column that is a `source`, a row with the input of each of its codes, or −1."""

    source: Array
    inputs: Array


class SparseForm(NamedTuple):
    """A stage's arrays, rearranged for `SparseTable`. `few` are the indicators that stay dense."""

    ramps: SparseRamps
    few: tuple[Array, Array] | None
    categories: Categories | None


@dataclass(frozen=True)
class SparseTable:
    """Computes the results of a table's last stage as `SparseInputs`, from its `SparseForm`."""

    impute: ClassVar[bool] = True

    def __call__(self, xp: Namespace, arrays: Arrays, x: Array) -> SparseInputs:
        form = SparseForm(*arrays)
        values, lookups, _ = sparse_inputs(xp, form.ramps, x)
        if form.few is not None:
            few = _indicators(xp, *form.few, x)
            values = few if values is None else xp.concat([values, few], axis=1)
        if form.categories is not None:
            source, inputs = form.categories
            codes, unknown = xp.take(x, source, axis=1), inputs.shape[1] - 1
            codes = xp.where((codes >= 0) & (codes < unknown), codes, float(unknown))
            rows = xp.take_along_axis(inputs, xp.astype(codes, xp.int32).mT, axis=1).mT
            own = Lookups(xp.astype(xp.maximum(rows, 0.0), xp.int32), xp.astype(rows >= 0, x.dtype))
            lookups = own if lookups is None else joined(xp, lookups, own)
        return SparseInputs(values, lookups)


def is_narrow(units: int) -> bool:
    """Whether a layer's dense product is so cheap that only larger lookups gain."""
    return units < 16


def sparse_form(stages: Sequence[Stage], units: int) -> tuple[InputLayout, SparseForm] | None:
    """The layout and arrays by which a first layer of `units` can look up the `stages`' results.

    None if the stages do not encode a table, or if nothing would be gained.
    """
    if len(stages) != 1 or not isinstance(stages[0].transform, Ramps | TableInputs):
        return None
    contents = tuple((array.dtype, array.tobytes()) for array in stages[0].arrays)
    return _sparse_form(contents, 2 if is_narrow(units) else 1)


def spared_terms(stages: Sequence[Stage], inputs: int, units: int) -> int:
    """The multiply-adds an example that the CPU spares a first layer, by looking its rows up."""
    sparse = sparse_form(untraced_first(stages)[1], units)
    if sparse is None:
        return 0
    layout, form = sparse
    categories = 0 if form.categories is None else len(form.categories.source)
    lookups = 2 * len(layout.runs) + categories
    return units * (inputs - len(layout.dense) - LOOKUP_INPUTS * lookups)


@lru_cache(maxsize=32)  # folds and members have equal stages
def _sparse_form(
    contents: tuple[tuple[np.dtype, bytes], ...], lookup_cost: int
) -> tuple[InputLayout, SparseForm] | None:
    arrays = [np.frombuffer(content, dtype) for dtype, content in contents]
    layout, ramps = split_ramps(np, arrays[:RAMP_ARRAYS], LEAST_BINS * lookup_cost)
    few, categories, first = None, None, len(arrays[0])
    if len(arrays) > RAMP_ARRAYS:
        sources, codes = arrays[RAMP_ARRAYS:]
        is_many = np.bincount(sources)[sources] >= LEAST_VALUES * lookup_cost
        if not is_many.all():
            few = sources[~is_many], codes[~is_many]
            layout = replace(
                layout, dense=(*layout.dense, *(first + np.flatnonzero(~is_many)).tolist())
            )
        if is_many.any():
            source, places = np.unique_inverse(sources[is_many])
            inputs = np.full((len(source), codes.max() + 2), -1, arrays[1].dtype)
            inputs[places, codes[is_many]] = first + np.flatnonzero(is_many)
            categories = Categories(source, inputs)
    if ramps.binned is None and categories is None:
        return None
    return layout, SparseForm(ramps, few, categories)
