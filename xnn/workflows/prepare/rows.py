"""Reading the sets of examples that a workflow is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn.encoders.numeric import fit_centre
from xnn.errors import XnnError
from xnn.images.frames import frame_of, holds_frames, in_frames
from xnn.model import Inputs, Outputs
from xnn.model.inputs import from_gpu, name_of
from xnn.model.learnt import row_hashes
from xnn.model.predictions import in_common, labels_of, numbers_of
from xnn.model.shares import typical_row
from xnn.options import Data, DataOptions, ReadingOptions
from xnn.settings import pick
from xnn.training.weights import example_weights
from xnn.workflows.prepare.sizing import Sizing
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.weighting import weight_name, with_exposure, with_weights
from xnn_data import DataError, Dataset, as_images, load_dataset, load_split
from xnn_data.request import Request, as_list
from xnn_data.schema import WEIGHTS, inputs_of, left_out_for

if TYPE_CHECKING:
    from xnn_data.tables.formats.table_file import TableFile

SMALLEST_PIXEL_TABLE = 16 * 16
LEAST_NEIGHBOUR_CORRELATION = 0.3  # of a pixel with the one below it
SAMPLE, CENTRE_SAMPLE = 1000, 2000


@dataclass(frozen=True, eq=False)
class Sample:
    """The row `numbers` of a large table's sample, and the table's number of labelled `rows`.

    Any other row is trained on only if its targets lie between the two rows of `bounds`.
    """

    numbers: np.ndarray
    rows: int
    bounds: np.ndarray


@dataclass(frozen=True, eq=False)
class Source:
    """A `table` that is read in parts by the `request`, and each category's share of its rows."""

    table: "TableFile"
    request: Request
    sample: Sample
    shares: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Sets:
    """The training, validation and test examples of a run, and the `inputs` that read them.

    Splits number the rows of `train` and then those of `validation`, as `x` has them.
    `choose_task` sets the `outputs`, the `class_weights`, and any rows that are `left_out`.
    If there is a `source`, `train` is only a sample of that.
    """

    inputs: Inputs
    train: Dataset
    validation: Dataset | None = None
    test: Dataset | None = None
    standardise: bool = False
    outputs: Outputs = field(default_factory=Outputs)
    class_weights: np.ndarray | None = None
    left_out: np.ndarray | None = None
    source: Source | None = None

    @property
    def count(self) -> int:
        """The number of training examples, with those that a sample lacks."""
        return self.source.sample.rows if self.source else len(self.train)

    def in_source(self, rows: int) -> int:
        """How many of the source's examples this number of `rows` of `train` stands for."""
        return rows * self.count // len(self.train)

    @property
    def is_regression(self) -> bool:
        return self.outputs.classes is None

    @property
    def encodes_table(self) -> bool:
        """Whether each column is encoded by its kind, as tables are unless told otherwise."""
        return self.standardise and self.inputs.image_shape is None

    @property
    def notes(self) -> list[str]:
        """What the readers left out or changed."""
        sets = filter(None, (self.train, self.validation, self.test))
        return list(dict.fromkeys(note for data in sets for note in data.notes))

    @cached_property
    def x(self) -> np.ndarray:
        """The training and then the validation rows, as `inputs.prepare` gives them in float32."""
        x = self._prepared(self.train)
        if self.test:
            self._prepared(self.test)  # so that a fault shows now, and not after a whole run
        return np.concatenate([x, self._prepared(self.validation)]) if self.validation else x

    @cached_property
    def y(self) -> np.ndarray:
        """What the networks learn: the training labels, for a unit of any exposure."""
        return self._labels_of(self.train)

    @cached_property
    def hashes(self) -> np.ndarray:
        """A number for each row of `x`, which equal rows share."""
        return row_hashes(self.x)

    @property
    def typical(self) -> np.ndarray | None:
        """A typical row of `x`, against which a model explains its answers; None for pictures."""
        if self.inputs.image_shape:
            return None
        rows = self.every_row.train
        return typical_row(self.x[rows[:: -(-len(rows) // SAMPLE)]], self.inputs.columns)

    @cached_property
    def every_row(self) -> Split:
        """The split that trains on the whole training set."""
        return self.usable(Split(np.arange(len(self.train))))

    def usable(self, split: Split) -> Split:
        """The `split` without the rows that are left out."""
        if self.left_out is None:
            return split
        return Split(*(rows[~np.isin(rows, self.left_out)] for rows in (split.train, split.held)))

    def take(self, rows: np.ndarray) -> Dataset:
        """The examples with these numbers, which are all of one set."""
        data, own = self._locate(rows)
        return data.take(own)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """The labels of `take(rows)`, for a unit of any exposure."""
        data, own = self._locate(rows)
        return (self.y if data is self.train else self._labels_of(data))[own]

    def given_labels(self, rows: np.ndarray) -> np.ndarray:
        """The labels of `take(rows)` as they were read."""
        data, own = self._locate(rows)
        return labels_of(data)[own]

    def given_weights(self, rows: np.ndarray) -> np.ndarray:
        """The weights of `take(rows)` as they were read, or ones."""
        data, own = self._locate(rows)
        return np.ones(len(rows)) if data.weight is None else data.weight[own]

    def _locate(self, rows: np.ndarray) -> tuple[Dataset, np.ndarray]:
        """The set that holds all these `rows`, and their positions in it."""
        if self.validation and len(rows) and rows[0] >= len(self.train):
            return self.validation, rows - len(self.train)
        return self.train, rows

    def row_weights(self, rows: np.ndarray) -> np.ndarray | None:
        """How much each of the `rows` counts by its own weight and its exposure."""
        return None if self._row_weights is None else self._row_weights[rows]

    def weights(self, rows: np.ndarray) -> np.ndarray | None:
        """The weight of each of the `rows` in the loss, which includes that of its class."""
        own, classes = self.row_weights(rows), self.outputs.classes
        if classes is None or self.class_weights is None or not len(rows):
            return own
        of_classes = example_weights(self.class_weights, classes, self.labels(rows))
        return of_classes if own is None else of_classes * own

    @cached_property
    def mean_weight(self) -> float:
        """The number by which the rows' own weights were divided."""
        weights = self._own_weights()
        return 1.0 if weights is None else float(weights.mean())

    @cached_property
    def _row_weights(self) -> np.ndarray | None:
        weights = self._own_weights()
        return None if weights is None else weights / weights.mean()

    def _own_weights(self) -> np.ndarray | None:
        sets = list(filter(None, (self.train, self.validation)))
        if self.inputs.exposure is None and all(one.weight is None for one in sets):
            return None
        weights = np.concatenate([np.ones(len(d)) if d.weight is None else d.weight for d in sets])
        if self.inputs.exposure is not None:
            weights = weights * self.x[:, self.inputs.exposure]
        return weights

    def _labels_of(self, data: Dataset) -> np.ndarray:
        if (exposure := self.inputs.exposure_of(data)) is None:
            return labels_of(data)
        if not exposure.all():
            row = data.names[int(exposure.argmin())]
            raise XnnError(f"{row}: the exposure is 0, from which no rate can be learnt")
        return (numbers_of(data).T / exposure).T

    def _prepared(self, data: Dataset) -> np.ndarray:
        x = self.inputs.prepare_all(data)
        _check_finite(data, x, missing_allowed=self.standardise)
        return x


def load_sets(
    source: Data, options: DataOptions, grey: bool = False, as_codes: bool = True
) -> Sets:
    """The training examples, and those that the `options` or the source itself set apart.

    With `grey`, pictures must have one size, and lose their colour. Without `as_codes`, a table's
    categories are prepared as indicators.
    """
    return sets_of(*_load_training_set(from_gpu(source), options, grey), options, as_codes)


def sets_of(
    inputs: Inputs,
    train: Dataset,
    test: Dataset | None,
    options: DataOptions,
    as_codes: bool = True,
) -> Sets:
    """As `load_sets`, for examples that have been read as the `inputs` take them."""
    standardise = bool(options.get("standardise", inputs.image_shape is None))
    exposure = options.get("exposure")
    if exposure is not None and (inputs.image_shape or not standardise):
        raise XnnError("--exposure applies to a table that is standardised")
    if standardise and inputs.image_shape is None:
        has_categories = (
            any("categories" in one for one in inputs_of(inputs.schema)) if inputs.schema else False
        )
        inputs = replace(inputs, as_codes=has_categories and as_codes)
        rows = train.rows.with_codes() if inputs.as_codes else train.rows  # type: ignore[union-attr]
        sample = rows[np.arange(0, len(train), -(-len(train) // CENTRE_SAMPLE))]
        inputs = inputs if exposure is None else with_exposure(inputs, train, exposure)
        kinds = enumerate(one.kind for one in inputs.columns)
        may_move = np.array([kind == "amount" and n != inputs.exposure for n, kind in kinds])
        centre = fit_centre(sample, may_move)
        inputs = replace(inputs, stages=(centre,) if centre else ())
    return with_other_sets(Sets(inputs, train, test=test, standardise=standardise), options)


def load_sets_as(inputs: Inputs, standardise: bool, source: Data, options: DataOptions) -> Sets:
    """Like `load_sets`, but read by the `inputs` of a saved model or plan."""
    reading = pick(options, ReadingOptions)
    train, test = inputs.read_split(source, options.get("labels"), weight_name(options), **reading)
    return with_other_sets(Sets(inputs, train, test=test, standardise=standardise), options)


def with_other_sets(sets: Sets, options: Mapping[str, Any]) -> Sets:
    """The `sets` with the validation and test sets that the `options` name."""
    # Weights that the schema knows are read from each set that has them.
    schema = sets.inputs.schema
    weight = None if schema and left_out_for(schema, WEIGHTS) else weight_name(options)

    def other(part: str) -> Dataset | None:
        labels, reading = options.get(f"{part}_labels"), pick(options, ReadingOptions)
        if part in options:
            return sets.inputs.read(options[part], labels, labelled=True, weight=weight, **reading)
        if labels is not None:
            raise DataError(labels, "is given as the labels of a set that is not given")
        return None

    is_given = sets.test is None or "test" in options
    test = other("test") if is_given else sets.inputs.read(sets.test, labelled=True)
    train = with_weights(sets.train, options.get("weight"))
    return replace(sets, train=train, validation=other("validation"), test=test)


def training_reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `load_dataset` by which a training set is read, whole or in parts."""
    reading = {**pick(options, ReadingOptions), "labelled": True, "weight": weight_name(options)}
    if (exposure := options.get("exposure")) is not None:
        reading["numeric"] = [*as_list(reading.get("numeric")), exposure]
    return reading


def _load_training_set(
    source: Data, options: DataOptions, grey: bool
) -> tuple[Inputs, Dataset, Dataset | None]:
    """New inputs, the training examples, and any test part of the source."""
    name, frame = name_of(source), options.get("frame")
    labelled = training_reading(options)
    labelled["redraw"] = frame_of if frame else None
    if not options.get("standardise", True) or options.get("solver") == "lbfgs":
        labelled.setdefault("text", False)  # neither can learn from it
    sizing = None if grey or frame else Sizing.of(options)
    if sizing:
        labelled |= {"size": sizing, "channels": 1 if options.get("distort") else None}
    if "test" in options:
        train, test = load_dataset(source, options.get("labels"), **labelled), None
    else:
        train, test = load_split(source, options.get("labels"), **labelled)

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
    if data.image_shape or width < SMALLEST_PIXEL_TABLE or side**2 != width:
        return False
    if data.schema and any(
        "categories" in c and c["role"] == "input" for c in data.schema["columns"]
    ):
        return False
    sample = np.asarray(data.rows[:: -(-len(data) // SAMPLE)], np.float64)
    lowest, highest = sample.min(), sample.max()
    in_bytes = 128 <= highest <= 255 and not (sample % 1).any()
    if not (lowest >= 0 and (in_bytes or 0.9 <= highest <= 1)) or np.isnan(data.x).any():
        return False
    levels = sample - sample.mean(axis=0) if len(sample) > 2 else sample - sample.mean()
    alike = np.mean(levels[:, side:] * levels[:, :-side])
    return bool(alike > LEAST_NEIGHBOUR_CORRELATION * np.mean(levels**2))


class UnknownLabels:
    """Counts the labels that are not among some `classes`, over any number of datasets."""

    def __init__(self, classes: np.ndarray | None) -> None:
        self._classes, self._count, self._total, self._first = classes, 0, 0, ""

    def add(self, data: Dataset) -> None:
        if self._classes is None or data.y is None or data.y.ndim > 1:
            return
        classes, labels = in_common(self._classes, data.y)
        rows = np.flatnonzero(~np.isin(labels, classes))
        if len(rows) and not self._count:
            self._first = f"{labels[rows[0]].item()!r} at {data.names[rows[0]]}"
        self._count, self._total = self._count + len(rows), self._total + len(data)

    @property
    def notes(self) -> list[str]:
        share = f"{self._count:,} of {self._total:,}"
        note = f"Labels that were not met in training count as wrong: {share}, first {self._first}."
        return [note] if self._count else []


def noting_unknown(classes: np.ndarray | None, data: Dataset) -> Dataset:
    """`data`, with a note if some of its labels are not among `classes`."""
    unknown = UnknownLabels(classes)
    unknown.add(data)
    return data.noting(*unknown.notes) if unknown.notes else data


def _check_finite(data: Dataset, x: np.ndarray, missing_allowed: bool) -> None:
    """Refuse what would be taken for divergence, or would show only after a whole run."""
    ends = (np.fmin, np.fmax) if missing_allowed else (np.minimum, np.maximum)
    if np.isfinite([end.reduce(x, axis=None, initial=0) for end in ends]).all():
        return
    if (infinite := np.isinf(x).any(axis=1)).any():
        raise XnnError(f"{data.names[infinite.argmax()]} has a value that is infinite or too large")
    row = data.names[np.isnan(x).any(axis=1).argmax()]
    raise XnnError(f"{row} has an empty cell, which only --standardise fills")
