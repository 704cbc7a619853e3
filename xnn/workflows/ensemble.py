"""Joining networks that were trained on folds into one model, by their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xnn.maths.network import Layer
from xnn.maths.step import Objective
from xnn.model import Member, Model
from xnn.model.predictions import Predictions
from xnn.training.examples import TrainingSet
from xnn.workflows.problem import Problem, Trial
from xnn_backends.tree import leaves, rebuild

SELECTION_ROUNDS = 10
TEMPERATURES = np.exp(np.linspace(-0.7, 0.9, 17))  # factors of the logits
SAMPLE_ENTRIES = 50_000  # of the logits by which temperatures and weights are chosen


class Ensemble(NamedTuple):
    model: Model
    out_of_fold: Predictions
    linear: Predictions | None  # out of fold too, of the best linear model alone
    by_fold: list[Model]  # each has only the members that never saw that fold


def combine(
    problem: Problem, examples: TrainingSet, trials: Sequence[Trial], models: Sequence[Model]
) -> Ensemble:
    """The `trials` come recipe by recipe, each on every fold.

    The model averages logits. Each recipe has a temperature, and a weight from greedy selection.
    """
    folds = problem.folds
    groups = [
        [one.members[0] for one in models[k : k + folds]] for k in range(0, len(models), folds)
    ]
    base = replace(models[0], averages_logits=True, device=examples.backend)
    logits = [_out_of_fold(problem, examples, base, members) for members in groups]
    loss = _Loss(
        problem, examples, trials[0].recipe.step(base.outputs.task).objective, logits[0].shape
    )
    if not problem.is_regression:
        for place, z in enumerate(logits):
            factor = float(min(TEMPERATURES, key=lambda factor, z=z[loss.rows]: loss(z * factor)))  # type: ignore[misc]
            logits[place], groups[place] = z * factor, [_times(m, factor) for m in groups[place]]
    samples = [z[loss.rows] for z in logits]
    weights = _select(samples, loss)

    kept = np.flatnonzero(weights).tolist()
    outputs = base.activate(np, sum(logits[k] * float(weights[k]) for k in kept))
    calibrated = base.outputs.unbiased(outputs, examples.y).with_residuals(outputs, examples.y)
    base = replace(base, outputs=calibrated)

    def predictions(outputs: np.ndarray) -> Predictions:
        return Predictions.gather(problem.data, base.outputs, [base.decode(np, outputs)])

    weighted = [[replace(m, weight=weights[k].item() / folds) for m in groups[k]] for k in kept]
    linear = [k for k in range(len(groups)) if not trials[k * folds].recipe.hidden]
    best_linear = min(linear, key=lambda k: loss(samples[k]), default=None)
    return Ensemble(
        replace(base, members=_with_linear_merged([m for members in weighted for m in members])),
        predictions(outputs),
        None if best_linear is None else predictions(base.activate(np, logits[best_linear])),
        [replace(base, members=members) for members in zip(*weighted, strict=True)],
    )


def _out_of_fold(
    problem: Problem, examples: TrainingSet, base: Model, members: Sequence[Member]
) -> np.ndarray:
    """Each example's logits, from the member that did not train on it."""
    logits = np.empty((len(problem.data), len(members[0].layers[-1].biases)), base.dtype)
    for fold, member in enumerate(members):
        rows = problem.held_rows(fold)
        logits[rows] = examples.logits(replace(base, members=(member,)), rows)
    return logits


class _Loss:
    """The training loss, without smoothing, of the logits for a sample of `rows`."""

    def __init__(
        self, problem: Problem, examples: TrainingSet, objective: Objective, shape: tuple[int, ...]
    ) -> None:
        count = max(SAMPLE_ENTRIES // shape[1], 2000)
        self.rows = np.sort(np.random.default_rng(problem.seed).permutation(shape[0])[:count])
        self._objective = replace(objective, label_smoothing=0.0)
        y = examples.y[self.rows]
        encoded, like = examples.outputs.encode(y, np.float32), np.empty((0, shape[1]), np.float32)
        self._targets, self._weights = (
            self._objective.targets(np, encoded, like),
            problem.weights(y),
        )

    def __call__(self, logits: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            outputs = self._objective.network.activations[-1].forward(np, logits)
            losses = self._objective.loss.value(np, outputs, self._targets).sum(axis=1)
        return float(np.average(losses, weights=self._weights))


def _select(logits: list[np.ndarray], loss: _Loss) -> np.ndarray:
    """Weights that sum to 1, by greedy selection with replacement (Caruana and others, 2004)."""
    counts, total = np.zeros(len(logits)), np.zeros_like(logits[0])
    best = np.inf, counts
    for size in range(1, SELECTION_ROUNDS + 1):
        losses = [loss((total + z) / size) for z in logits]
        chosen = int(np.argmin(losses))
        counts[chosen], total = counts[chosen] + 1, total + logits[chosen]
        best = min(best, (losses[chosen], counts / size), key=lambda pair: pair[0])
    return best[1]


def _times(member: Member, factor: float) -> Member:
    """The member whose logits are `factor` times as large."""
    *hidden, (weights, biases) = member.layers
    layers = (*hidden, Layer(weights * factor, biases * factor))
    return replace(member, parameters=member.parameters._replace(layers=layers))


def _with_linear_merged(members: list[Member]) -> tuple[Member, ...]:
    """A mean of linear models on the same inputs is one linear model."""
    linear = [m for m in members if len(leaves(m.parameters)) == 2]
    sizes = {m.layers[0].weights.shape for m in linear}
    if len(linear) < 2 or len(sizes) > 1:
        return tuple(members)
    weights = [member.weight for member in linear]
    arrays = zip(*(leaves(member.parameters) for member in linear), strict=True)
    means = (np.average(each, axis=0, weights=weights).astype(each[0].dtype) for each in arrays)
    merged = replace(
        linear[0], parameters=rebuild(linear[0].parameters, means), weight=sum(weights)
    )
    return *(member for member in members if member not in linear), merged
