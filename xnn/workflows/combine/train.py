"""Carrying out a `Plan`: run its trials, and combine their fits into a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.model import Inputs, Model
from xnn.model.learnt import LearntRows
from xnn.model.specialist import Specialist
from xnn.training import Progress
from xnn.training.run import ProgressCallback
from xnn.workflows.combine.ensemble import at_best_epoch, blend
from xnn.workflows.combine.intervals import Calibration, calibrate
from xnn.workflows.combine.result import TrainingResult, Validated
from xnn.workflows.combine.thresholds import best_thresholds, chooses_threshold
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.prepare.dependence import columns_of
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.run.runner import Runner

LEAST_RESIDUALS = 50
# A few held-out examples can favour a network that has hardly begun, so a refit takes at least:
LEAST_REFIT_STEPS = 100

# Starts a progress bar with a title, and gives the means to move it.
Bars = Callable[[str], ProgressCallback]
# Trains groups of trials under a title, and gives their fits in the same groups.
Run = Callable[[Sequence[Sequence[Trial]], str], list[list[Fit]]]


def carry_out(sets: Sets, plan: Plan, runner: Runner, bars: Bars | None = None) -> TrainingResult:
    """Train the plan's networks and combine them. `scored` completes the result."""

    def run(groups: Sequence[Sequence[Trial]], title: str) -> list[list[Fit]]:
        trials = [trial for group in groups for trial in group]
        fits = iter(runner.run(trials, bars(title) if bars else None) if trials else ())
        return [list(islice(fits, len(group))) for group in groups]

    fits = run([candidate.trials for candidate in plan.candidates], "Training")
    result = (_ensemble if plan.is_ensemble else _networks)(sets, plan, fits, runner, run)
    if chooses_threshold(plan.setup):
        result = _with_threshold(result)
    # A record of a large table's rows would be many times the size of the model.
    earlier = plan.start.learnt if plan.start else None if sets.source else LearntRows()
    learnt = earlier and earlier.adding(sets.hashes[result.learnt_rows])
    inputs = _with_ranges(sets, result.model)
    return replace(result, model=replace(result.model, inputs=inputs, learnt=learnt))


def _ensemble(
    sets: Sets, plan: Plan, fits: list[list[Fit]], runner: Runner, run: Run
) -> TrainingResult:
    """A blend of candidates for each scenario: the model's own members, then its specialists."""
    remaining, chosen, blends, refits = iter(fits), [], [], []
    for scenario in plan.scenarios:
        own = islice(remaining, len(scenario.candidates))
        chosen.append([at_best_epoch(sets, plan.setup, scenario.kind, one, runner) for one in own])
        blends.append(blend(sets, plan.setup, scenario, chosen[-1]))
        for candidate, its, weight in zip(
            scenario.candidates, chosen[-1], blends[-1].weights, strict=True
        ):
            refits.append([_as_far_as(its[0], refit) for refit in candidate.refits if weight])
    refitted = iter(run(refits, "Refitting"))

    models, validations = [], []
    for scenario, first, one in zip(plan.scenarios, chosen, blends, strict=True):
        final = [next(refitted) or its for its in first]
        by_split = [[[fit] for fit in column] for column in zip(*first, strict=True)]
        model, *others = (
            Model(
                sets.inputs, one.members(each), one.outputs, averages_logits=True, spread=one.spread
            )
            for each in (final, *by_split)
        )
        models.append(model)
        validations.append(Validated(scenario, one.rows, one.held, others, one.linear))
    specialists = []
    for scenario, own_model in zip(plan.scenarios[1:], models[1:], strict=True):
        assert scenario.splitter is not None and scenario.familiar is not None
        about: Any = scenario.kind, scenario.splitter.column, scenario.familiar
        answers: Any = own_model.members, own_model.outputs.residuals, own_model.spread
        specialists.append(Specialist(*about, *answers))
    model = replace(models[0], specialists=tuple(specialists))
    return TrainingResult(sets, plan, model, _history(chosen[0][0][0]), validations)


def _networks(
    sets: Sets, plan: Plan, fits: list[list[Fit]], runner: Runner, run: Run
) -> TrainingResult:
    """One network, or each member of the model that is fine-tuned."""
    [scenario], first = plan.scenarios, replace(_joined(sets, plan, fits), device=runner.backend)
    result = TrainingResult(sets, plan, first, _history(fits[0][0]), [])
    if plan.candidates[0].refits:
        pairs = zip(plan.candidates, fits, strict=True)
        refits = run([[_as_far_as(fit, one.refits[0])] for one, (fit,) in pairs], "Refitting")
        epochs = _history(refits[0][0]).epoch
        result = replace(result, model=_joined(sets, plan, refits), refit_epochs=epochs)
    if not len(held := scenario.splits[0].held):
        return result
    validated = Validated(scenario, held, first.predictions(sets.take(held)), [first])
    if sets.is_regression:
        result = replace(result, model=_with_intervals(sets, result.model, validated))
    return replace(result, validations=[validated])


def _history(fit: Fit) -> Progress:
    assert fit.history is not None
    return fit.history


def _joined(sets: Sets, plan: Plan, fits: list[list[Fit]]) -> Model:
    """The one fit's model; or the starting model, with each member's parameters from its fit."""
    if plan.start is None:
        return fits[0][0].model(sets.inputs)
    trained = (fit.member.parameters for (fit,) in fits)
    model = plan.start.with_members(lambda member: replace(member, parameters=next(trained)))
    return replace(model, outputs=plan.setup.outputs, html=None)


def _as_far_as(fit: Fit, refit: Trial) -> Trial:
    """The `refit`, stopped at the epoch that did best in the first `fit`."""
    steps, history = math.ceil(len(refit.split.train) / refit.recipe.batch_size), _history(fit)
    last = max(history.best_epoch or history.epoch, LEAST_REFIT_STEPS // steps)
    return replace(refit, last_epoch=last)


def _with_threshold(result: TrainingResult) -> TrainingResult:
    """The `result` with the threshold that is best on the held-out rows, and decided by it."""
    if not (held := result.validations):
        raise XnnError("a threshold is chosen on held-out rows: hold some out, or give --threshold")
    metric, rows = result.plan.setup.metric, [one.rows for one in held]
    threshold, decided = best_thresholds([one.predictions for one in held], rows, metric)
    validations = [
        replace(
            one,
            predictions=own,
            linear=one.linear and best_thresholds([one.linear], [one.rows], metric)[1][0],
        )
        for one, own in zip(held, decided, strict=True)
    ]
    model = replace(result.model, outputs=replace(result.model.outputs, threshold=threshold))
    return replace(result, model=model, validations=validations)


def _with_intervals(sets: Sets, model: Model, held: Validated) -> Model:
    """A regression with intervals from the held-out rows, for its own members and specialists.

    Those that it has already are kept, unless enough rows were held out to replace them.
    """
    x, is_free = sets.x[held.rows], np.ones(len(held.rows), bool)
    outputs = np.concatenate(list(held.by_split[0].forward(held.predictions.data.rows)))
    errors = model.outputs.encode(sets.labels(held.rows), np.float64) - outputs

    def calibrated(chosen: np.ndarray, before: Calibration) -> Calibration:
        if before.residuals is not None and chosen.sum() < LEAST_RESIDUALS:
            return before
        own = held.rows[chosen], outputs[chosen], errors[chosen]
        return calibrate(sets, held.scenario.splitter, *own, before.spread)

    specialists: list[Specialist] = []
    for one in reversed(model.specialists):
        its = is_free & one.familiar.excludes(np, x)[:, 0]
        residuals, spread = calibrated(its, Calibration(one.residuals, one.spread))
        specialists.insert(0, replace(one, residuals=residuals, spread=spread))
        is_free &= ~its
    residuals, spread = calibrated(is_free, Calibration(model.outputs.residuals, model.spread))
    own = replace(model.outputs, residuals=residuals)
    return replace(model, outputs=own, spread=spread, specialists=tuple(specialists))


def _with_ranges(sets: Sets, model: Model) -> Inputs:
    """The model's inputs, with a typical row and the range of each numeric column.

    A column that a specialist answers for has no range, nor has the exposure.
    """
    inputs = model.inputs
    if inputs.image_shape:
        return inputs
    x = sets.x[: len(sets.train)]
    ranges = np.stack([np.fmin.reduce(x), np.fmax.reduce(x)])
    if inputs.ranges is not None:
        ranges = np.stack(
            [np.fmin(ranges[0], inputs.ranges[0]), np.fmax(ranges[1], inputs.ranges[1])]
        )
    has_none = np.array([one.kind != "amount" for one in inputs.columns]) | (ranges[0] == ranges[1])
    for specialist in model.specialists:
        has_none[columns_of(sets, specialist.column)] = True
    has_none |= np.arange(len(has_none)) == inputs.exposure
    ranges = np.where(has_none, np.nan, ranges).astype(np.float32)
    return replace(
        inputs, ranges=ranges, typical=sets.typical if inputs.typical is None else inputs.typical
    )
