"""L-BFGS: SciPy chooses the moves, and a back end computes the loss and gradients that it needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.network import Parameters
from xnn.maths.step import Examples, Objective
from xnn.training.progress import Progress
from xnn.training.run import Run
from xnn_backends import in_batches
from xnn_backends.blas import one_blas_thread
from xnn_backends.tree import leaves, map_leaves, rebuild

BATCH = 256  # examples are taken this many at a time, so that memory does not grow with them


class Sums(NamedTuple):
    """The parameters, and the sum of their gradients over the batches so far."""

    parameters: Parameters
    gradients: Parameters


@dataclass(frozen=True)
class Accumulate:
    """A step that moves nothing. It adds up the objective, undoing its division by Σ weight."""

    objective: Objective
    ignores_padding: ClassVar[bool] = True

    def __call__(
        self, xp: Namespace, sums: Sums, batch: Examples, mask: Array, _: None
    ) -> tuple[Sums, Array]:
        value, gradients = self.objective(xp, sums.parameters, batch, mask)
        total = xp.sum(xp.astype(mask, batch.x.dtype) * batch.weight)
        pairs = zip(leaves(sums.gradients), leaves(gradients), strict=True)
        added = rebuild(sums.gradients, (so_far + total * new for so_far, new in pairs))
        return Sums(sums.parameters, added), total * value


class Lbfgs(Run):
    """A run that yields and validates only at its end, though it reports each iteration.

    An iteration counts as an epoch. The recipe's `tolerance` bounds the gradient's largest entry.
    Afterwards, `message` says why the search ended.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        recipe, step, backend, feed = self.recipe, self.step, self.backend, self.feed
        self.message, self._dtype = "", self.untrained.dtype
        parameters, examples = self.progress.state.parameters, feed.epoch(0)
        weight = examples.weight
        if weight is None:
            weight = np.ones((examples.x.shape[0], 1), self._dtype)
        rows = np.arange(len(weight)) if feed.rows is None else feed.rows
        self._total = float(weight[rows].sum(dtype=np.float64))
        self._examples = map_leaves(backend.put_rows, examples._replace(weight=weight))

        # Each batch bears an equal share of the penalty, and a batch of no weight would lose it.
        rows = rows[np.flatnonzero(weight[rows])]
        self._order = in_batches(rows, min(BATCH, len(rows)))
        batches, batch = self._order.shape
        function = Accumulate(replace(step.objective, alpha=step.objective.alpha / batches))
        self._zeros = map_leaves(np.zeros_like, parameters)
        sums = Sums(parameters, self._zeros)
        steps = batches * min(recipe.epochs, recipe.evaluations)
        self.loop = backend.loop(function, sums, self._examples, None, batch, steps)

    def __iter__(self) -> Iterator[float]:
        if self.progress.epoch < self.recipe.epochs and not self.progress.converged:
            self._minimise()
            if held := self.options.validation:
                self._validate(replace(held, metric=None))
            yield self.progress.epoch / self.recipe.epochs

    def snapshot(self) -> Progress:
        return self.progress

    def _minimise(self) -> None:
        from scipy.optimize import minimize

        recipe, progress = self.recipe, self.progress
        limits = {"maxiter": recipe.epochs - progress.epoch, "maxfun": recipe.evaluations}
        with one_blas_thread():  # SciPy has a BLAS of its own, which the import may have loaded
            result = minimize(
                self._evaluate,
                _pack(progress.state.parameters),
                jac=True,
                method="L-BFGS-B",
                callback=self._record,
                options={**limits, "gtol": recipe.tolerance},
            )
        if not (np.isfinite(result.fun) and np.isfinite(result.x).all()):
            raise self._divergence(self._examples)
        progress.best, progress.converged = -float(result.fun), bool(result.success)
        self.message = result.message

    def _record(self, intermediate_result: Any) -> None:
        """Note an iteration. SciPy knows the argument by this name."""
        progress = self.progress
        progress.epoch += 1
        progress.losses.append(float(intermediate_result.fun))
        progress.state = progress.state._replace(parameters=self._unpack(intermediate_result.x))
        self._report(progress.epoch / self.recipe.epochs)

    def _evaluate(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        get = self.backend.get
        self.loop.write(Sums(self._unpack(vector), self._zeros))
        value = get(self.loop.run(self._examples, self._order)).sum(dtype=np.float64)
        gradient = _pack(map_leaves(get, self.loop.read().gradients))
        return value / self._total, gradient / self._total

    def _unpack(self, vector: np.ndarray) -> Parameters:
        rest, arrays = vector.astype(self._dtype), []
        for like in leaves(self._zeros):
            arrays.append(rest[: like.size].reshape(like.shape))
            rest = rest[like.size :]
        return rebuild(self._zeros, arrays)


def _pack(parameters: Parameters) -> np.ndarray:
    return np.concatenate([array.ravel() for array in leaves(parameters)], dtype=np.float64)
