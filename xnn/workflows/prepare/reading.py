"""Reading the examples that a workflow is given, and deciding how its inputs are read."""

from collections.abc import Mapping
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np

from xnn.arrays import on_host
from xnn.encoders.numeric import fit_centre
from xnn.errors import XnnError
from xnn.images.frames import frame_of, holds_frames, in_frames
from xnn.model import Inputs
from xnn.model.inputs import from_gpu, name_of
from xnn.options import Data, DataOptions, ReadingOptions
from xnn.settings import pick
from xnn.workflows.prepare.pictures import Sizing
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.text import text_reading, with_text_checked
from xnn_data import DataError, Dataset, Schema, Table, as_images, load_dataset, load_split
from xnn_data.request import as_list
from xnn_data.schema import WEIGHTS, inputs_of, left_out_for
from xnn_data.tables.columns.targets import weight_fault

SMALLEST_PIXEL_TABLE = 16 * 16
LEAST_NEIGHBOUR_CORRELATION = 0.3  # of a pixel with the one below it
PIXEL_SAMPLE, CENTRE_SAMPLE = 1000, 2000  # rows


def read_rows(source: Data, options: DataOptions, grey: bool = False) -> Rows:
    """The training examples, and those that the `options` or the source itself set apart.

    With `grey`, pictures must have one size, and lose their colour.
    """
    return rows_of(*_read_training_set(from_gpu(source), options, grey), options)


def read_rows_as(inputs: Inputs, standardise: bool, source: Data, options: DataOptions) -> Rows:
    """Like `read_rows`, but by the `inputs` of a saved model or plan."""
    reading = pick(options, ReadingOptions)
    train, test = inputs.read_split(source, options.get("labels"), _weight_name(options), **reading)
    return with_other_sets(inputs, standardise, train, test, options)


def rows_of(inputs: Inputs, train: Dataset, test: Dataset | None, options: DataOptions) -> Rows:
    """Like `read_rows`, for examples that have been read. A table's `inputs` are completed."""
    is_table, exposure = inputs.image_shape is None, options.get("exposure")
    standardise = bool(options.get("standardise", is_table))
    if is_table and standardise:
        inputs = replace(inputs, as_codes=_has_categories(inputs.schema))
        inputs = inputs if exposure is None else _with_exposure(inputs, train, exposure)
        inputs = centred(inputs, train)
    elif exposure is not None:
        raise XnnError("--exposure applies to a table that is standardised")
    return with_other_sets(inputs, standardise, train, test, options)


def centred(inputs: Inputs, train: Dataset) -> Inputs:
    """A table's `inputs`, with a stage that centres any numeric columns that lie far from zero."""
    matrix = train.rows.with_codes() if inputs.as_codes else train.rows  # type: ignore[union-attr]
    sample = matrix[np.arange(0, len(train), -(-len(train) // CENTRE_SAMPLE))]
    kinds = enumerate(one.kind for one in inputs.columns)
    may_move = np.array([kind == "amount" and place != inputs.exposure for place, kind in kinds])
    centre = fit_centre(sample, may_move)
    return replace(inputs, stages=(centre,) if centre else ())


def with_other_sets(
    inputs: Inputs,
    standardise: bool,
    train: Dataset,
    test: Dataset | None,
    options: Mapping[str, Any],
) -> Rows:
    """The rows of `train`, with the weights and the validation and test sets that are given."""
    # Weights that the schema knows are read from each set that has them.
    knows_weights = inputs.schema and left_out_for(inputs.schema, WEIGHTS)
    weight = None if knows_weights else _weight_name(options)

    def given(part: str) -> Dataset | None:
        labels, reading = options.get(f"{part}_labels"), pick(options, ReadingOptions)
        if part in options:
            return inputs.read(options[part], labels, labelled=True, weight=weight, **reading)
        if labels is not None:
            raise DataError(labels, "is given as the labels of a set that is not given")
        return None

    test = given("test") if test is None or "test" in options else inputs.read(test, labelled=True)
    problem = Problem(inputs, len(train), standardise, options.get("seed", 0))
    return Rows(problem, _with_weights(train, options.get("weight")), given("validation"), test)


def training_reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `load_dataset` by which a training set is read, whole or in parts."""
    reading = {**pick(options, ReadingOptions), "labelled": True, "weight": _weight_name(options)}
    if (exposure := options.get("exposure")) is not None:
        reading["numeric"] = [*as_list(reading.get("numeric")), exposure]
    return reading


def _read_training_set(
    source: Data, options: DataOptions, grey: bool
) -> tuple[Inputs, Dataset, Dataset | None]:
    """New inputs, the training examples, and any test part of the source."""
    name, frame = name_of(source), options.get("frame")
    reading = training_reading(options) | text_reading(options)
    reading["redraw"] = frame_of if frame else None
    if not options.get("standardise", True) or options.get("solver") == "lbfgs":
        reading.setdefault("text", False)  # text needs the table's encoders, and mini-batches
    sizing = None if grey or frame else Sizing.of(options)
    if sizing:
        reading |= {"size": sizing, "channels": 1 if options.get("distort") else None}
    if "test" in options:
        train, test = load_dataset(source, options.get("labels"), **reading), None
    else:
        train, test = load_split(source, options.get("labels"), **reading)

    train = with_text_checked(train, options)
    schema = train.schema  # a table of pixels is still matched by name
    if frame:
        width, train = train.rows.shape[1], in_frames(train, name)
        schema = schema if width == train.rows.shape[1] else None
    elif looks_like_pixels(train):
        train = as_images(train, name)
        train = train.noting(
            f"The rows look like grey levels, and were read as {Inputs.of(train)}."
        )
    inputs = replace(Inputs.of(train), schema=schema)
    if sizing and train.image_shape:
        inputs, train = sizing.apply(inputs, train)
    if holds_frames(train):
        inputs = replace(inputs, digits=True, levels="each", resize=None)
    return inputs, train, test


def looks_like_pixels(data: Dataset) -> bool:
    """Whether a table's rows are square images, as in Kaggle's MNIST: smooth grey levels."""
    width = data.rows.shape[1]
    side = isqrt(width)
    is_square = width >= SMALLEST_PIXEL_TABLE and side**2 == width
    if data.image_shape or not is_square or _has_categories(data.schema):
        return False
    sample = np.asarray(data.rows[:: -(-len(data) // PIXEL_SAMPLE)], np.float64)
    lowest, highest = sample.min(), sample.max()
    in_bytes = 128 <= highest <= 255 and not (sample % 1).any()
    if not (lowest >= 0 and (in_bytes or 0.9 <= highest <= 1)) or np.isnan(data.x).any():
        return False
    levels = sample - sample.mean(axis=0) if len(sample) > 2 else sample - sample.mean()
    alike = np.mean(levels[:, side:] * levels[:, :-side])
    return bool(alike > LEAST_NEIGHBOUR_CORRELATION * np.mean(levels**2))


def _has_categories(schema: Schema | None) -> bool:
    return schema is not None and any("categories" in column for column in inputs_of(schema))


def _weight_name(options: Mapping[str, Any]) -> str | int | None:
    """The option `weight`, if it names a column and is no array."""
    weight = options.get("weight")
    return weight if isinstance(weight, str | int) else None


def _with_weights(data: Dataset, weight: Any) -> Dataset:
    """`data` with the option `weight`, if that is an array. The reader has taken any column."""
    if isinstance(weight, str | int) and data.weight is None:
        raise XnnError(f"--weight names the column {weight!r}, but this data is no table")
    if isinstance(weight, str | int | None):
        return data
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
    return replace(data, weight=weights)


def _with_exposure(inputs: Inputs, data: Dataset, wanted: Any) -> Inputs:
    """The `inputs` in which the column `wanted` of the training `data` is the exposure."""
    table = data.values
    name = table.header.names[table.header.find(wanted)] if isinstance(table, Table) else wanted
    if str(name) not in inputs.amounts:
        raise XnnError(f"--exposure needs a numeric column that has no other role, not {name!r}")
    inputs = replace(inputs, exposure=inputs.amounts[str(name)])
    inputs.conform(data, str(name))
    return inputs
