"""Examples made ready once, for any number of runs."""

import math
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np

from xnn.arrays import as_matrix, located, on_gpu, on_host
from xnn.errors import XnnError
from xnn.images.distortion import distorted_inputs
from xnn.maths import Array
from xnn.maths.network import Parameters
from xnn.maths.step import Examples
from xnn.model import Inputs, Member, Model, Outputs
from xnn.model.predictions import Predictions, labels_only
from xnn.preprocessing import Stage, chain
from xnn.training import eight_bit
from xnn.training.derivatives import check_derivatives
from xnn.training.encoding import ColumnStatistics
from xnn.training.initial import SAMPLE_ROWS, fitted_parameters, uniform_parameters
from xnn.training.jobs import Planned, training_job
from xnn.training.lbfgs import Lbfgs
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe
from xnn.training.run import LoopOptions, Run
from xnn.training.stochastic import Training
from xnn.training.weights import weight_column
from xnn_backends import Backend, Plain
from xnn_backends.base import Streamed
from xnn_backends.costs import Job
from xnn_backends.tree import map_leaves

MOST_ENCODED_BYTES = 2**29  # a table's larger encoding is computed anew, a part at a time
MOST_ENCODINGS = 4  # to keep at once


class Encoded(Streamed):
    """The rows of `x` after some stages, computed as they are asked for."""

    def __init__(self, stages: Sequence[Stage], x: Array, backend: Backend) -> None:
        self.function, self.arrays = chain(stages)
        self.x, self.backend, self.dtype = x, backend, x.dtype
        self.shape = x.shape[0], width_after(stages, x)

    def __getitem__(self, rows: slice | np.ndarray) -> Array:
        return self.backend.map(self.function, self.arrays, self.x[rows], calls=self.shape[0])


def width_after(stages: Sequence[Stage], x: Array) -> int:
    function, arrays = chain(stages)
    return function(np, arrays, np.zeros((0, x.shape[1]), x.dtype)).shape[1]


@dataclass(eq=False)
class TrainingSet:
    """A matrix `x` as `inputs.prepare` gives it, and its labels. Threads may share one.

    A run's preprocessing is its recipe's image features, then `preprocessing`, then the encoding
    of a table whose `statistics` are given. Runs that preprocess alike share the result.
    """

    inputs: Inputs
    outputs: Outputs
    x: Array
    y: np.ndarray
    backend: Backend
    weight: Any = None
    preprocessing: Sequence[Stage] = ()
    statistics: ColumnStatistics | None = None
    _encodings: dict[Any, tuple[tuple[Stage, ...], Array]] = field(init=False, default_factory=dict)
    _bytes: list[Array] = field(init=False, default_factory=list)  # made on first use
    _lock: Lock = field(init=False, default_factory=Lock)

    def __post_init__(self) -> None:
        self.x, self.backend = located(self.x, self.backend)
        count, dtype = self.x.shape[0], self.x.dtype
        if len(self.y) != count or not count:
            raise XnnError(f"training needs a label an example, but got {len(self.y)} for {count}")
        weight = None if self.weight is None else weight_column(self.weight, count, dtype)
        self._examples = Examples(self.x, self.outputs.encode(self.y, dtype), weight)
        self._targets = shared(self._examples.y, self.backend)

    def placed(self, runs: Sequence[Planned]) -> "TrainingSet":
        """This set on the device for all those `runs`: its own, unless that is `auto`."""
        backend = self.backend.for_job(lambda: self._job(runs))
        if backend is self.backend:
            return self
        placed = copy(self)
        placed.backend, placed.x = backend, self.x if self.statistics else shared(self.x, backend)
        placed._targets = shared(self._examples.y, backend)
        return placed

    def _job(self, runs: Sequence[Planned]) -> Job:
        kinds = {self._kind(run.recipe): run.recipe for run in runs}
        widths = {kind: width_after(self._stages(recipe), self.x) for kind, recipe in kinds.items()}
        sized = [(run, widths[self._kind(run.recipe)]) for run in runs]
        return training_job(sized, self.x, self.outputs.units(self.y))

    def start(
        self,
        recipe: Recipe,
        origin: int | np.random.RandomState | Progress,
        options: LoopOptions,
    ) -> Run:
        """A run from a seed or from earlier progress. Any validation inputs are like `x`."""
        rows = np.arange(len(self.y)) if options.rows is None else options.rows
        placed = self.placed([Planned(recipe, len(rows), bool(options.validation))])
        if placed is not self:
            return placed.start(recipe, origin, options)
        outputs, units, distortion = self.outputs, self.outputs.units(self.y), recipe.distortion()
        step = recipe.step(outputs.task, recipe.epochs * math.ceil(len(rows) / recipe.batch_size))
        check_derivatives(recipe, outputs.task, units)
        if recipe.loss == "poisson" and (outputs.scale is not None or self.y.min() < 0):
            raise XnnError("the poisson loss needs targets that are unscaled and not negative")
        stages, x = (self._stages(recipe), self.x) if distortion else self._encoding(recipe)
        if not (stages or distortion) and eight_bit.repays(recipe, options, x, units, self.backend):
            x = self._as_bytes()
        examples = self._examples._replace(x=x, y=self._targets)
        progress = origin
        if not isinstance(progress, Progress):
            random = np.random.RandomState(progress) if isinstance(progress, int) else progress
            progress = Progress.start(recipe, self._initial(recipe, stages, rows, random), random)
        if distortion:  # each epoch makes inputs of its own, so only of the rows that it needs
            if options.rows is not None:
                examples = map_leaves(lambda matrix: matrix[rows], examples)
            shape: Any = self.inputs.layout and self.inputs.layout.shape
            inputs = distorted_inputs(
                distortion, examples.x, shape, stages, self.backend, progress.key, recipe.epochs
            )
            options = replace(options, rows=None, inputs=inputs)
        if held := options.validation:
            x = self._through(stages, located(as_matrix(held.x, self.x.dtype), self.backend)[0])
            options = replace(options, validation=replace(held, x=x))
        member = Member(step.objective.network, progress.state.parameters, stages)
        untrained = Model(self.inputs, (member,), outputs, device=self.backend)
        kind = Lbfgs if recipe.solver == "lbfgs" else Training
        return kind(recipe, step, untrained, progress, options, examples)

    def predictions(self, model: Model, rows: np.ndarray | None = None) -> Predictions:
        """Those of a model that was trained here, for some `rows` or for all."""
        bare, x = self._shortcut(model, rows)
        y = self.y if rows is None else self.y[rows]
        return Predictions.gather(labels_only(y), model.outputs, map(on_host, bare.decoded(x)))

    def logits(self, model: Model, rows: np.ndarray) -> np.ndarray:
        """Those of a model that was trained here and that averages them."""
        bare, x = self._shortcut(model, rows)
        return np.concatenate([on_host(part) for part in bare.means(x)])

    def _shortcut(self, model: Model, rows: np.ndarray | None) -> tuple[Model, Array]:
        """The rest of the model, and the `rows` as far through it as they have been already."""
        x = self.x
        for stages, encoded in self._encodings.values():
            is_shared = all(member.preprocessing is stages for member in model.members)
            if is_shared and not isinstance(encoded, Encoded):
                members = tuple(replace(member, preprocessing=()) for member in model.members)
                x, model = encoded, replace(model, members=members)
        if rows is not None:
            x = x[rows] if x is self.x or on_gpu(x) else self.backend.get(x)[rows]
        return replace(model, inputs=Inputs(x.shape[1])), x

    def _initial(
        self,
        recipe: Recipe,
        stages: Sequence[Stage],
        rows: np.ndarray,
        random: np.random.RandomState,
    ) -> Parameters:
        units, task = self.outputs.units(self.y), self.outputs.task
        if not recipe.fitted_start:
            return uniform_parameters(
                recipe, width_after(stages, self.x), units, self.x.dtype, random
            )
        targets = self._examples.y[rows]
        mean = targets.mean(axis=0, dtype=np.float64)
        if task == "classes":
            mean = np.bincount(targets[:, 0], minlength=units) / len(rows)
        sample = self.x[random.permutation(rows)[: SAMPLE_ROWS if recipe.hidden else 1]]
        sample = Plain().map(*chain(stages), on_host(sample))
        return fitted_parameters(recipe, sample, mean, task, random)

    def _stages(self, recipe: Recipe) -> tuple[Stage, ...]:
        stages = list(self.preprocessing)  # a trained member's has its features already
        if recipe.needs_images or not stages:
            stages[:0] = recipe.image_stages(self.inputs.layout)
        if self.statistics:
            stages.append(self.statistics.encoder(recipe.bins, linear=not recipe.hidden))
        return tuple(stage.astype(self.x.dtype) for stage in stages)

    def _kind(self, recipe: Recipe) -> Hashable:
        """Recipes of one kind have the same `_stages`."""
        return recipe.features, recipe.bins, bool(self.statistics and recipe.hidden)

    def _encoding(self, recipe: Recipe) -> tuple[tuple[Stage, ...], Array]:
        key = self._kind(recipe), self.backend.xp is np
        with self._lock:
            if key not in self._encodings:
                if len(self._encodings) == MOST_ENCODINGS:
                    del self._encodings[next(iter(self._encodings))]
                stages = self._stages(recipe)
                self._encodings[key] = stages, self._through(stages, self.x)
            return self._encodings[key]

    def _as_bytes(self) -> Array:
        with self._lock:
            if not self._bytes:
                self._bytes.append(eight_bit.as_bytes(self.x, self.backend))
            return self._bytes[0]

    def _through(self, stages: Sequence[Stage], x: Array) -> Array:
        if not stages:
            return x
        lazy = Encoded(stages, x, self.backend)
        if (
            not self.inputs.image_shape
            and np.prod(lazy.shape) * x.dtype.itemsize > MOST_ENCODED_BYTES
        ):
            return lazy
        return self.backend.map(lazy.function, lazy.arrays, x)


def shared(x: np.ndarray, backend: Backend) -> Array:
    """The matrix `x` where many runs can all read it: on the GPU, if there is one with room."""
    placed = backend.put_rows(x)
    return placed if on_gpu(placed) else x
