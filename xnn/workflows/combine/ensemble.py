"""Joining networks that were trained on folds into one model, by their held-out predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xnn.maths.network import Parameters
from xnn.maths.step import State
from xnn.model import Inputs, Member, Model, Outputs
from xnn.model.intervals import Spread
from xnn.model.metrics import METRICS, score
from xnn.model.predictions import Predictions, labels_only
from xnn.preprocessing import known_mean, with_means_filled
from xnn.training import Progress
from xnn.training.validation import example_losses
from xnn.workflows.combine.intervals import calibrate
from xnn.workflows.plan.plan import Plan, Scenario, epoch_metric
from xnn.workflows.plan.trials import Fit
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.run.runner import Runner
from xnn_backends.tree import leaves, rebuild

SELECTION_ROUNDS = 10
TEMPERATURES = np.exp(np.linspace(-0.7, 0.9, 17))  # factors of the logits
SHRINKAGES = np.linspace(0, 1, 11)  # further factors for new groups, of which little may be known
EPOCH_SAMPLE = 3000  # of the held-out rows, by which the epoch is chosen
SAMPLE_ENTRIES = 50_000  # of the logits by which temperatures and weights are chosen


@dataclass(frozen=True, eq=False)
class Blend:
    """How to average candidates: each one's weight, and the factor and the shift of its logits.

    `predictions` are the blend's for the rows `held`, and `linear` the best linear model's.
    """

    inputs: Inputs
    outputs: Outputs
    spread: Spread | None
    weights: np.ndarray
    factors: np.ndarray
    shifts: np.ndarray
    held: np.ndarray
    predictions: Predictions
    linear: Predictions | None

    def model(self, fits: Sequence[Sequence[Fit]]) -> Model:
        """The model that blends these `fits` of each candidate."""
        shares = zip(fits, self.weights.tolist(), self.factors.tolist(), self.shifts, strict=True)
        members = _with_linear_merged(
            replace(_on_scale(fit, self.outputs).rescaled(factor, shift), weight=weight / len(own))
            for own, weight, factor, shift in shares
            for fit in (own if weight else ())
        )
        return Model(self.inputs, members, self.outputs, averages_logits=True, spread=self.spread)


def at_best_epoch(
    rows: Rows, plan: Plan, scenario: Scenario, fits: Sequence[Fit], runner: Runner
) -> list[Fit]:
    """One candidate's `fits`, all taken back to the epoch that does best on their held-out rows.

    Each history gets that epoch, and the held-out score of each epoch that was tried.
    """
    histories = [fit.history for fit in fits if fit.history]
    count = min(len(history.earlier) for history in histories)
    if not count:
        return list(fits)
    samples, logits = [], []
    for fit, history in zip(fits, histories, strict=True):
        stride = -(-len(fit.trial.split.held) * len(fits) // EPOCH_SAMPLE)
        samples.append(fit.trial.split.held[::stride])
        members = [fit.as_trained(one) for _, one in history.earlier[:count]]
        own = runner.examples.logits(fit.trial.encoder, members, samples[-1])
        own.append(np.asarray(fit.held_logits)[::stride])
        logits.append([_on_common_scale(z, fit, plan.outputs) for z in own])
    held, model = np.concatenate(samples), _model_of(plan, fits[0])
    loss, merits, curve = _Loss(rows, plan.outputs, scenario, fits[0], held), [], []
    data = labels_only(rows.y[held], rows.loss_weights(held))
    metric = METRICS.get(epoch_metric(plan.outputs, plan.metric))
    for z in map(np.concatenate, zip(*logits, strict=True)):
        z = loss.scaled(z, loss.best_factor(z[loss.sample]))
        predictions = model.predictions_from(data, [z])
        merit = metric.sign * metric.function(predictions) if metric else -loss(z[loss.sample])
        merits.append(merit)
        curve.append(score(predictions))
    best = count - int(np.argmax(np.nan_to_num(merits[::-1], nan=-np.inf)))  # the latest of equals

    def taken_back(fit: Fit, history: Progress) -> Fit:
        last = history.epoch, history.state.parameters
        epoch, parameters = last if best == count else history.earlier[best]
        history = replace(
            history, state=State(parameters, ()), best_epoch=epoch, scores=curve, earlier=()
        )
        fit = replace(fit, history=history)
        return fit if best == count else runner.with_held_logits(fit)

    return list(map(taken_back, fits, histories))


class Weighed(NamedTuple):
    """Each candidate's `logits` for the rows `held`, the factor that calibrates them, and weight.

    `samples` are the calibrated logits that the `loss` scores.
    """

    held: np.ndarray
    logits: list[np.ndarray]
    factors: np.ndarray
    weights: np.ndarray
    loss: "_Loss"
    samples: list[np.ndarray]


def weigh(rows: Rows, plan: Plan, scenario: Scenario, fits: Sequence[Sequence[Fit]]) -> Weighed:
    """Weigh candidates by their held-out logits. Each has a fit on each split, in one order.

    A row counts as often as it was held out.
    """
    common, held = plan.outputs, np.concatenate([fit.trial.split.held for fit in fits[0]])
    held = held[order := np.argsort(held, kind="stable")]
    logits = [
        np.concatenate([_on_common_scale(np.asarray(f.held_logits), f, common) for f in own])[order]
        for own in fits
    ]
    loss = _Loss(rows, common, scenario, fits[0][0], held)
    factors = np.array([loss.best_factor(z[loss.sample]) for z in logits])
    pairs = zip(logits, factors.tolist(), strict=True)
    samples = [loss.scaled(z[loss.sample], factor) for z, factor in pairs]
    return Weighed(held, logits, factors, _select(samples, loss), loss, samples)


def blend(rows: Rows, plan: Plan, scenario: Scenario, fits: Sequence[Sequence[Fit]]) -> Blend:
    """The blend of the candidates' `fits` by their weights, with its bias and intervals."""
    common, splitter, model = plan.outputs, scenario.splitter, _model_of(plan, fits[0][0])
    held, logits, own_factors, weights, loss, samples = weigh(rows, plan, scenario, fits)
    data, y, factors = rows.train.take(held), rows.y[held], own_factors
    if splitter.groups is not None:
        factors = factors * loss.reliability(np.average(samples, 0, weights), splitter.groups[held])

    kept = np.flatnonzero(weights).tolist()
    mean = np.sum([loss.scaled(logits[k], factors[k]) * float(weights[k]) for k in kept], axis=0)
    bias, residuals, spread = common.bias(mean, y, data.weight), None, None
    if plan.problem.is_regression:
        outputs = model.activate(np, mean + bias)
        errors = common.encode(y, np.float64) - outputs
        residuals, spread = calibrate(
            rows, splitter, held, outputs, errors, model.link.name == "exp"
        )
    if splitter.is_forward and residuals is not None:
        residuals *= np.sqrt(1 + 1 / len(scenario.splits))  # a few periods understate the drift
    linear = [k for k, own in enumerate(fits) if not own[0].trial.recipe.hidden]
    best = min(linear, key=lambda k: loss(samples[k]), default=None)
    of_linear = None if best is None else loss.scaled(logits[best], own_factors[best])
    return Blend(
        plan.problem.inputs,
        replace(common, residuals=residuals),
        spread,
        weights,
        factors,
        (1 - factors[:, None]) * loss.centre + bias,
        held,
        model.predictions_from(data, [mean + bias]),
        None if of_linear is None else model.predictions_from(data, [of_linear + bias]),
    )


def _to_scale(own: Outputs, common: Outputs) -> tuple[np.ndarray, np.ndarray] | None:
    """The factor and the shift that bring a fold's own target scale to the `common` one."""
    if own.scale is None or common.scale is None:
        return None
    deviation = common.scale.deviation
    return own.scale.deviation / deviation, (own.scale.mean - common.scale.mean) / deviation


def _on_scale(fit: Fit, common: Outputs) -> Member:
    change = _to_scale(fit.trial.outputs, common)
    return fit.member.rescaled(*change) if change else fit.member


def _on_common_scale(logits: np.ndarray, fit: Fit, common: Outputs) -> np.ndarray:
    change = _to_scale(fit.trial.outputs, common)
    return (logits * change[0] + change[1]).astype(np.float32) if change else logits


def _model_of(plan: Plan, fit: Fit) -> Model:
    """A model by which to turn logits into predictions."""
    return Model(plan.problem.inputs, (fit.member,), plan.outputs, averages_logits=True)


class _Loss:
    """Scores logits by the training loss, on a sample of the held-out rows.

    The `sample` is of places in `held`, and the logits to be scored are for just those.
    """

    def __init__(
        self, rows: Rows, common: Outputs, scenario: Scenario, fit: Fit, held: np.ndarray
    ) -> None:
        y = rows.y[held]
        count = max(SAMPLE_ENTRIES // common.units(y), 2000)
        self.sample = np.sort(np.random.default_rng(rows.problem.seed).permutation(len(y))[:count])
        objective = fit.trial.recipe.step(common.task, scale=common.scale).objective
        # As the model does, smooth the probabilities. Several labels have their targets smoothed.
        self._objective = replace(objective, label_smoothing=common.smoothing * common.multilabel)
        self._smoothing = 0.0 if common.multilabel else common.smoothing
        self._targets = common.encode(y[self.sample], np.float32)
        self._weights = rows.loss_weights(held[self.sample])
        self._factors = np.ones(1) if rows.problem.is_regression else TEMPERATURES
        self.centre = np.zeros(common.units(y), np.float32)
        if scenario.splitter.groups is not None and common.head:
            self._factors = np.union1d(self._factors, SHRINKAGES)
            targets = self._objective.targets(np, self._targets, self.centre[None])
            mean = known_mean(targets, self._weights)
            if quantile := common.head.quantile:
                mean = np.quantile(
                    with_means_filled(targets),
                    quantile,
                    0,
                    method="inverted_cdf",
                    weights=self._weights,
                )
            self.centre = np.nan_to_num(common.head.logits_of(np, mean)).astype(np.float32)

    def __call__(self, logits: np.ndarray) -> float:
        return float(np.average(self._of_rows(logits), weights=self._weights))

    def scaled(self, logits: np.ndarray, factor: float) -> np.ndarray:
        """The `logits` times a `factor`; for new groups, shrunk towards a constant prediction."""
        return self.centre + (logits - self.centre) * np.float32(factor)

    def best_factor(self, logits: np.ndarray) -> float:
        """The factor that calibrates the `logits`: for a classifier, its inverse temperature."""
        return float(min(self._factors, key=lambda factor: self(self.scaled(logits, factor))))

    def reliability(self, logits: np.ndarray, groups: np.ndarray) -> float:
        """How far to trust `logits` over a constant, from 0 to 1, by their gain group by group.

        This is James and Stein's factor, with the gain's slope away from the constant as the
        estimate. Among few groups, some column seems to matter by chance.
        """
        gains = self._of_rows(self.scaled(logits, 0.0)) - self._of_rows(self.scaled(logits, 0.05))
        gains = gains if self._weights is None else gains * self._weights
        variance = np.sum(np.bincount(groups[self.sample], gains - gains.mean()) ** 2)
        return float(max(1 - variance / gains.sum() ** 2, 0)) if gains.sum() > 0 else 0.0

    def _of_rows(self, logits: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            link = self._objective.network.activations[-1]
            outputs = link.forward(np, logits.astype(np.float32))
            if share := self._smoothing:
                outputs = outputs * (1 - share) + share / max(outputs.shape[1], 2)
            return example_losses(self._objective, outputs, self._targets)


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


def _with_linear_merged(members: Iterable[Member]) -> tuple[Member, ...]:
    """A mean of linear models on the same inputs is one linear model."""
    networks, linear = [], dict[int, list[Member]]()
    for member in members:
        if len(leaves(member.parameters)) == 2 and not member.trend:
            linear.setdefault(id(member.preprocessing), []).append(member)
        else:
            networks.append(member)
    return *networks, *map(_merged, linear.values())


def _merged(members: list[Member]) -> Member:
    weights = [member.weight for member in members]
    arrays = zip(*(leaves(member.parameters) for member in members), strict=True)
    means = (np.average(each, axis=0, weights=weights).astype(each[0].dtype) for each in arrays)
    parameters: Parameters = rebuild(members[0].parameters, means)
    return replace(members[0], parameters=parameters, weight=sum(weights))
