"""L-BFGS: SciPy chooses the moves, and a back end computes the loss and gradients that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.network import Layer
from xnn.maths.step import Examples, Objective, Step
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe
from xnn.training.run import divergence
from xnn_backends import Backend, in_batches
from xnn_backends.tree import leaves, map_leaves, rebuild

BATCH = 256  # examples are taken this many at a time, so that memory does not grow with them


class Tally(NamedTuple):
    """The layers, and the sum of their gradients over the batches so far."""

    layers: tuple[Layer, ...]
    gradients: tuple[Layer, ...]


@dataclass(frozen=True)
class Accumulate:
    """A step that moves nothing. It adds up the objective, undoing its division by Σ weight."""

    objective: Objective

    def __call__(
        self, xp: Namespace, tally: Tally, batch: Examples, present: Array, _: None
    ) -> tuple[Tally, Array]:
        value, gradients = self.objective(xp, tally.layers, batch, present)
        total = xp.sum(xp.astype(present, batch.x.dtype) * batch.weight)
        pairs = zip(leaves(tally.gradients), leaves(tuple(gradients)), strict=True)
        sums = rebuild(tally.gradients, (so_far + total * new for so_far, new in pairs))
        return Tally(tally.layers, sums), total * value


class Lbfgs:
    """Used like a `Training`, but yields only at the end, where alone `score` is asked.

    An iteration counts as an epoch. The recipe's `tolerance` bounds the gradient's largest entry.
    Meanwhile `report` is told the fraction done. Afterwards, `message` says why the search ended.
    """

    def __init__(
        self,
        recipe: Recipe,
        step: Step,
        examples: Examples,
        progress: Progress,
        backend: Backend,
        *,
        rows: np.ndarray | None = None,
        score: Callable[[tuple[Layer, ...]], float] | None = None,
        **_about_steps: bool,
    ) -> None:
        self.recipe, self.step, self.progress, self.backend = recipe, step, progress, backend
        self.message, self._score = "", score
        self.report: Callable[[float], None] = lambda done: None
        layers = progress.state.layers
        self._dtype = layers[0].weights.dtype
        weight = examples.weight
        if weight is None:
            weight = np.ones((examples.x.shape[0], 1), self._dtype)
        rows = np.arange(len(weight)) if rows is None else rows
        self._total = float(weight[rows].sum(dtype=np.float64))
        self._examples = map_leaves(backend.put_rows, examples._replace(weight=weight))

        # Each batch bears an equal share of the penalty, which one of no weight would drop.
        rows = rows[np.flatnonzero(weight[rows])]
        self._order = in_batches(rows, min(BATCH, len(rows)))
        batches, batch = self._order.shape
        function = Accumulate(replace(step.objective, alpha=step.objective.alpha / batches))
        self._zeros = map_leaves(np.zeros_like, layers)
        tally, steps = Tally(layers, self._zeros), batches * min(recipe.epochs, recipe.evaluations)
        self._loop = backend.loop(function, tally, self._examples, None, batch, steps)

    def __iter__(self) -> Iterator[float]:
        if self.progress.epoch < self.recipe.epochs and not self.progress.converged:
            self._minimise()
            if self._score is not None:
                self.progress.scores.append(self._score(self.layers()))
            yield self.progress.epoch / self.recipe.epochs

    def snapshot(self) -> Progress:
        return self.progress

    def layers(self) -> tuple[Layer, ...]:
        return self.progress.state.layers

    def _minimise(self) -> None:
        from scipy.optimize import minimize

        recipe, progress = self.recipe, self.progress
        limits = {"maxiter": recipe.epochs - progress.epoch, "maxfun": recipe.evaluations}
        result = minimize(
            self._evaluate,
            _pack(self.layers()),
            jac=True,
            method="L-BFGS-B",
            callback=self._record,
            options={**limits, "gtol": recipe.tolerance},
        )
        if not (np.isfinite(result.fun) and np.isfinite(result.x).all()):
            raise divergence(self.backend, self._examples)
        progress.best, progress.converged = -float(result.fun), bool(result.success)
        self.message = result.message

    def _record(self, intermediate_result: Any) -> None:
        """Note an iteration. SciPy knows the argument by this name."""
        progress = self.progress
        progress.epoch += 1
        progress.losses.append(float(intermediate_result.fun))
        progress.state = progress.state._replace(layers=self._unpack(intermediate_result.x))
        self.report(progress.epoch / self.recipe.epochs)

    def _evaluate(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        get = self.backend.get
        self._loop.write(Tally(self._unpack(vector), self._zeros))
        value = get(self._loop.run(self._examples, self._order)).sum(dtype=np.float64)
        gradient = _pack(map_leaves(get, self._loop.read().gradients))
        return value / self._total, gradient / self._total

    def _unpack(self, vector: np.ndarray) -> tuple[Layer, ...]:
        rest, layers = vector.astype(self._dtype), []
        for weights, biases in self._zeros:
            middle, end = weights.size, weights.size + biases.size
            layers.append(Layer(rest[:middle].reshape(weights.shape), rest[middle:end]))
            rest = rest[end:]
        return tuple(layers)


def _pack(layers: tuple[Layer, ...]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in leaves(layers)], dtype=np.float64)
