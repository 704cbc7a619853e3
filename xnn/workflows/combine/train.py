"""Carrying out the `Plan` of `xnn train`: run its trials, and combine their fits into a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from xnn.arrays import sample_of
from xnn.errors import XnnError
from xnn.model import Inputs, Model
from xnn.model.drift import FITTED_ROWS, Distributions
from xnn.model.learnt import LearntRows
from xnn.model.specialist import Specialist
from xnn.training import Progress
from xnn.training.run import ProgressCallback
from xnn.workflows.combine.ensemble import at_best_epoch, blend
from xnn.workflows.combine.forecast import with_forecaster, with_new_history
from xnn.workflows.combine.heats import Run, train_candidates
from xnn.workflows.combine.intervals import Calibration, calibrate
from xnn.workflows.combine.result import TrainingResult, Validated
from xnn.workflows.combine.thresholds import best_thresholds
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters import ByColumn
from xnn.workflows.prepare.splitters.columns import date_inputs
from xnn.workflows.prepare.splitters.time import LATEST_SHARE
from xnn.workflows.run.runner import Runner
from xnn_backends.blas import one_blas_thread

LEAST_RESIDUALS = 50
# A few held-out examples can favour a network that has hardly begun, so a refit takes at least:
LEAST_REFIT_STEPS = 100

# Starts a progress bar with a title, and gives the means to move it.
Bars = Callable[[str], ProgressCallback]


@one_blas_thread()
def carry_out(rows: Rows, plan: Plan, runner: Runner, bars: Bars | None = None) -> TrainingResult:
    """Train the plan's networks and combine them. `scored` completes the result."""

    def run(groups: Sequence[Sequence[Trial]], title: str) -> list[list[Fit]]:
        trials = [trial for group in groups for trial in group]
        fits = iter(runner.run(trials, bars(title) if bars else None) if trials else ())
        return [list(islice(fits, len(group))) for group in groups]

    plan, fits = train_candidates(rows, plan, run)
    result = (_ensemble if plan.is_ensemble else _networks)(rows, plan, fits, runner, run)
    if plan.series:
        result = with_forecaster(result, runner.backend, bars("Forecasting") if bars else None)
    if plan.start and plan.start.forecaster:
        result = with_new_history(result)
    if plan.chooses_threshold:
        result = _with_threshold(result)
    # A record of a large table's rows would be many times the size of the model.
    earlier = plan.start.learnt if plan.start else None if rows.table else LearntRows()
    learnt = earlier and earlier.adding(rows.hashes[result.learnt_rows])
    inputs = _with_ranges(rows, plan, result.model)
    model = replace(result.model, inputs=inputs, learnt=learnt)
    return replace(result, model=replace(model, distributions=distributions_of(rows, plan)))


def distributions_of(rows: Rows, plan: Plan) -> Distributions | None:
    """How the columns of a table are spread. Dates, times, groups and series may change."""
    inputs, splitter = rows.problem.inputs, plan.scenarios[plan.quoted].splitter
    if inputs.image_shape:
        return None
    parts = [part for scenario in plan.scenarios for part in scenario.splitter.parts]
    changing = {*date_inputs(rows), inputs.exposure_name, *(n for p in parts for n in p.columns)}
    changing.update(plan.series.keys if plan.series else ())
    columns = {
        place: one.kind == "index"
        for place, one in enumerate(inputs.columns)
        if one.kind in ("amount", "index", "indicator") and one.source not in changing
    }
    numbers = rows.whole.train
    if isinstance(splitter, ByColumn):  # a batch will come from a short time, or from few groups
        numbers = numbers[np.argsort(splitter.keys[numbers], kind="stable")]
    x = rows.x[numbers[sample_of(len(numbers), FITTED_ROWS)]]
    return Distributions.of(x, list(columns), list(columns.values()), splitter.is_unfamiliar)


def _ensemble(
    rows: Rows, plan: Plan, fits: list[list[Fit]], runner: Runner, run: Run
) -> TrainingResult:
    """A blend of candidates for each scenario: the model's own members, then its specialists."""
    remaining, chosen, blends, refits = iter(fits), [], [], []
    for scenario in plan.scenarios:
        own = islice(remaining, len(scenario.candidates))
        chosen.append([at_best_epoch(rows, plan, scenario, one, runner) for one in own])
        blends.append(blend(rows, plan, scenario, chosen[-1]))
        weighed = zip(scenario.candidates, chosen[-1], blends[-1].weights, strict=True)
        for candidate, (first, *_), weight in weighed:
            refits.append([_as_far_as(first, refit) for refit in candidate.refits if weight])
    refitted = iter(run(refits, "Refitting"))

    models, validations = [], []
    for scenario, by_candidate, mix in zip(plan.scenarios, chosen, blends, strict=True):
        models.append(mix.model([next(refitted) or folds for folds in by_candidate]))
        by_split = [mix.model([[fit] for fit in fold]) for fold in zip(*by_candidate, strict=True)]
        validations.append(Validated(scenario, mix.held, mix.predictions, by_split, mix.linear))
    pairs = zip(plan.scenarios, models, strict=True)
    specialists = tuple(_specialist(scenario, own) for scenario, own in pairs if scenario.familiar)
    model = replace(models[0], specialists=specialists)
    return TrainingResult(rows, plan, model, _history(chosen[0][0][0]), validations)


def _specialist(scenario: Scenario, model: Model) -> Specialist:
    kind: Any = scenario.splitter.kind
    (familiar, *also), column = scenario.familiar, scenario.splitter.column
    residuals, spread = model.outputs.residuals, model.spread
    return Specialist(kind, column, familiar, model.members, residuals, spread, *also)


def _networks(
    rows: Rows, plan: Plan, fits: list[list[Fit]], runner: Runner, run: Run
) -> TrainingResult:
    """One network, or each member of the model that is fine-tuned."""
    [scenario], first = plan.scenarios, replace(_joined(plan, fits), device=runner.backend)
    result = TrainingResult(rows, plan, first, _history(fits[0][0]), [])
    if plan.candidates[0].refits:
        pairs = zip(plan.candidates, fits, strict=True)
        refits = run([[_as_far_as(fit, one.refits[0])] for one, (fit,) in pairs], "Refitting")
        epochs = _history(refits[0][0]).epoch
        result = replace(result, model=_joined(plan, refits), refit_epochs=epochs)
    if not len(held := scenario.splits[0].held):
        return result
    validated = Validated(scenario, held, first.predictions(rows.take(held)), [first])
    if plan.problem.is_regression:
        result = replace(result, model=_with_intervals(rows, result.model, validated))
    return replace(result, validations=[validated])


def _history(fit: Fit) -> Progress:
    assert fit.history is not None
    return fit.history


def _joined(plan: Plan, fits: list[list[Fit]]) -> Model:
    """The one fit's model; or the starting model, with each member's parameters from its fit."""
    if plan.start is None:
        return fits[0][0].model(plan.problem.inputs)
    trained = (fit.member.parameters for (fit,) in fits)
    model = plan.start.with_members(lambda member: replace(member, parameters=next(trained)))
    return replace(model, outputs=plan.outputs, html=None)


def _as_far_as(fit: Fit, refit: Trial) -> Trial:
    """The `refit`, stopped at the epoch that did best in the first `fit`."""
    steps, history = math.ceil(len(refit.split.train) / refit.recipe.batch_size), _history(fit)
    last = max(history.best_epoch or history.epoch, LEAST_REFIT_STEPS // steps)
    return replace(refit, last_epoch=last)


def _with_threshold(result: TrainingResult) -> TrainingResult:
    """The `result` with the threshold that is best on the held-out rows, and decided by it."""
    if not (held := result.validations):
        raise XnnError("a threshold is chosen on held-out rows: hold some out, or give --threshold")
    metric, numbers = result.plan.metric, [one.held for one in held]
    threshold, decided = best_thresholds([one.predictions for one in held], numbers, metric)
    validations = [
        replace(
            one,
            predictions=own,
            linear=one.linear and best_thresholds([one.linear], [one.held], metric)[1][0],
        )
        for one, own in zip(held, decided, strict=True)
    ]
    model = replace(result.model, outputs=replace(result.model.outputs, threshold=threshold))
    return replace(result, model=model, validations=validations)


def _with_intervals(rows: Rows, model: Model, validated: Validated) -> Model:
    """A regression with intervals from the held-out rows, for its own members and specialists.

    The intervals that it has are kept, unless enough rows were held out to replace them.
    """
    held, splitter = validated.held, validated.scenario.splitter
    x, is_free = rows.x[held], np.ones(len(held), bool)
    outputs = np.concatenate(list(validated.by_split[0].forward(validated.predictions.data.rows)))
    errors = model.outputs.encode(rows.labels(held), np.float64) - outputs
    are_counts = model.link.name == "exp"

    def calibrated(chosen: np.ndarray, before: Calibration) -> Calibration:
        if before.residuals is not None and chosen.sum() < LEAST_RESIDUALS:
            return before
        return calibrate(
            rows, splitter, held[chosen], outputs[chosen], errors[chosen], are_counts, before.spread
        )

    specialists: list[Specialist] = []
    for one in reversed(model.specialists):
        is_own = is_free & one.answers_for(np, x)[:, 0]
        residuals, spread = calibrated(is_own, Calibration(one.residuals, one.spread))
        specialists.insert(0, replace(one, residuals=residuals, spread=spread))
        is_free &= ~is_own
    residuals, spread = calibrated(is_free, Calibration(model.outputs.residuals, model.spread))
    own = replace(model.outputs, residuals=residuals)
    return replace(model, outputs=own, spread=spread, specialists=tuple(specialists))


def _with_ranges(rows: Rows, plan: Plan, model: Model) -> Inputs:
    """The model's inputs, with a typical row and the range of each numeric column.

    A date, a group and the exposure have none. But the time of a forecast has one, which runs as
    far past the last row as the held-out periods were long.
    """
    inputs, problem = model.inputs, rows.problem
    if inputs.image_shape:
        return inputs
    x = rows.x[: len(rows.train)] if problem.left_out is None else rows.x[rows.whole.train]
    ranges = np.stack([np.fmin.reduce(x), np.fmax.reduce(x)])
    has_none = np.array([one.kind != "amount" for one in inputs.columns])
    for name in date_inputs(rows):
        has_none[problem.columns_of(name)] = True
    for part in {part for scenario in plan.scenarios for part in scenario.splitter.parts}:
        places = part.places(problem)
        has_none[places] = not part.is_forward
        ranges[1, places] += LATEST_SHARE * (ranges[1, places] - ranges[0, places])
    if inputs.ranges is not None:
        has_none = np.isnan(inputs.ranges[0])
        ranges = np.stack(
            [np.fmin(ranges[0], inputs.ranges[0]), np.fmax(ranges[1], inputs.ranges[1])]
        )
    has_none |= ~(ranges[0] < ranges[1]) | (np.arange(len(has_none)) == inputs.exposure)
    ranges = np.where(has_none, np.nan, ranges).astype(np.float32)
    return replace(
        inputs, ranges=ranges, typical=rows.typical if inputs.typical is None else inputs.typical
    )
