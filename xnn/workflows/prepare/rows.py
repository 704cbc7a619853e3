"""A problem's examples in memory: their matrix, labels and weights, by row number."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from xnn.encoders.numeric import Centre
from xnn.encoders.sentences import without_embeddings
from xnn.errors import XnnError
from xnn.model import Outputs
from xnn.model.learnt import row_hashes
from xnn.model.predictions import labels_of, numbers_of
from xnn.model.shares import typical_row
from xnn.preprocessing import with_means_filled
from xnn.training.weights import example_weights
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.targets import as_learnt, as_scored
from xnn_data import Dataset

if TYPE_CHECKING:
    from xnn_data.tables.formats.table_file import TableFile

TYPICAL_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class Rows:
    """The training, validation and test examples of a `problem`.

    Splits number the rows of `train` and then those of `validation`, as `x` has them. If a `table`
    is read in parts, `train` is only a sample of it, and `shares` has each category's share of the
    whole table.
    """

    problem: Problem
    train: Dataset
    validation: Dataset | None = None
    test: Dataset | None = None
    table: "TableFile | None" = None
    shares: Mapping[str, np.ndarray] = field(default_factory=dict)

    def with_problem(self, **changes: Any) -> "Rows":
        """The same examples, with `changes` to their problem. The matrix is then made anew."""
        return replace(self, problem=replace(self.problem, **changes))

    def with_outputs(self, outputs: Outputs) -> "Rows":
        """The same examples, with their labels as these `outputs` take them."""
        train = as_learnt(outputs, self.train)
        validation, test = (one and as_scored(outputs, one) for one in (self.validation, self.test))
        rows = replace(self, train=train, validation=validation, test=test)
        return rows.with_problem(outputs=outputs)

    def noting(self, note: str) -> "Rows":
        return replace(self, train=self.train.noting(note))

    @property
    def datasets(self) -> list[Dataset]:
        return [data for data in (self.train, self.validation, self.test) if data]

    @property
    def notes(self) -> list[str]:
        """What was left out of the examples, or changed in them."""
        return list(dict.fromkeys(note for data in self.datasets for note in data.notes))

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
        return self._rates(self.train)

    @property
    def filled_y(self) -> np.ndarray:
        """`y` with its column's mean for each missing target, by which to choose splits."""
        return with_means_filled(self.y)

    def input(self, place: int, count: int | None = None) -> np.ndarray:
        """A column of `x` in its own units, for the training rows or the first `count` of them."""
        stages = self.problem.inputs.stages
        origin = sum(arrays[0][place] for one, arrays in stages if isinstance(one, Centre))
        return self.x[: len(self.train), place][:count].astype(np.float64) + origin

    @cached_property
    def hashes(self) -> np.ndarray:
        """A number for each row of `x`, which equal rows share."""
        return row_hashes(without_embeddings(self.x, self.problem.inputs.columns))

    @property
    def typical(self) -> np.ndarray | None:
        """A typical row of `x`, against which a model explains its answers; None for pictures."""
        if self.problem.inputs.image_shape:
            return None
        numbers = self.whole.train
        sample = numbers[:: -(-len(numbers) // TYPICAL_SAMPLE)]
        return typical_row(self.x[sample], self.problem.inputs.columns)

    @cached_property
    def whole(self) -> Split:
        """The split that trains on the whole training set."""
        return Split(np.arange(len(self.train))).without(self.problem.left_out)

    def stands_for(self, split: Split) -> int:
        """About how many examples a `split` trains on, with those that a sample lacks."""
        return len(split.train) * self.problem.size // len(self.train)

    def take(self, numbers: np.ndarray) -> Dataset:
        """The examples with these `numbers`, which are all of one set."""
        data, places = self._locate(numbers)
        return data.take(places)

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        """The labels of `take(numbers)`, for a unit of any exposure."""
        data, places = self._locate(numbers)
        return (self.y if data is self.train else self._rates(data))[places]

    def given_labels(self, numbers: np.ndarray) -> np.ndarray:
        """The labels of `take(numbers)` as they were read."""
        data, places = self._locate(numbers)
        return labels_of(data)[places]

    @cached_property
    def given_weights(self) -> np.ndarray:
        """The weight of each row of `x` as it was read, or else 1."""
        sets = filter(None, (self.train, self.validation))
        return np.concatenate([np.ones(len(d)) if d.weight is None else d.weight for d in sets])

    @cached_property
    def mean_weight(self) -> float:
        """The number by which `weights` divides, so that they average 1."""
        return 1.0 if self._exposed_weights is None else float(self._exposed_weights.mean())

    def weights(self, numbers: np.ndarray) -> np.ndarray | None:
        """How much these rows count, by their weight and their exposure; None if all alike."""
        weights = self._exposed_weights
        return None if weights is None else weights[numbers] / self.mean_weight

    def loss_weights(self, numbers: np.ndarray) -> np.ndarray | None:
        """The `weights` of these rows, times any weights of their classes."""
        weights, classes = self.weights(numbers), self.problem.outputs.classes
        if classes is None or self.problem.class_weights is None or not len(numbers):
            return weights
        of_classes = example_weights(self.problem.class_weights, classes, self.labels(numbers))
        return of_classes if weights is None else of_classes * weights

    @cached_property
    def _exposed_weights(self) -> np.ndarray | None:
        if (place := self.problem.inputs.exposure) is not None:
            return self.given_weights * self.x[:, place]
        is_weighted = any(d.weight is not None for d in (self.train, self.validation) if d)
        return self.given_weights if is_weighted else None

    def _locate(self, numbers: np.ndarray) -> tuple[Dataset, np.ndarray]:
        """The set that holds the rows with these `numbers`, and their places in it."""
        if self.validation and len(numbers) and numbers[0] >= len(self.train):
            return self.validation, numbers - len(self.train)
        return self.train, numbers

    def _rates(self, data: Dataset) -> np.ndarray:
        if (exposure := self.problem.inputs.exposure_of(data)) is None:
            return labels_of(data)
        if not exposure.all():
            row = data.names[int(exposure.argmin())]
            raise XnnError(f"{row}: the exposure is 0, from which no rate can be learnt")
        return (numbers_of(data).T / exposure).T

    def _prepared(self, data: Dataset) -> np.ndarray:
        """The matrix of `data`. A value that would later be taken for divergence is refused."""
        x = self.problem.inputs.prepare_all(data)
        ends = (np.fmin, np.fmax) if self.problem.standardise else (np.minimum, np.maximum)
        if np.isfinite([end.reduce(x, axis=None, initial=0) for end in ends]).all():
            return x
        if (is_infinite := np.isinf(x).any(axis=1)).any():
            row = data.names[is_infinite.argmax()]
            raise XnnError(f"{row} has a value that is infinite or too large")
        row = data.names[np.isnan(x).any(axis=1).argmax()]
        raise XnnError(f"{row} has an empty cell, which only --standardise fills")
