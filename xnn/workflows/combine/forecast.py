"""Giving a model of series its forecaster.

The networks learn the periods before those that the plan holds out last, and forecast those. Then
they go on to learn all periods.
"""

from dataclasses import replace

import numpy as np

from xnn.model.forecaster import Forecaster, answers_to
from xnn.model.predictions import Predictions
from xnn.training.parallel import shares
from xnn.training.run import ProgressCallback
from xnn.training.series import Readers
from xnn.workflows.combine.result import TrainingResult
from xnn.workflows.series.backtests import Backtest, Backtests, fit_blend
from xnn.workflows.series.examples import panel_of
from xnn_backends import Backend

BACKTEST_EXAMPLES = 12_000
MOST_SCORED = 30_000  # rows


def with_forecaster(
    result: TrainingResult, backend: Backend, report: ProgressCallback | None
) -> TrainingResult:
    """The `result` whose model reads each series' past, and is scored on what that gives."""
    rows, plan, layout = result.rows, result.plan, result.plan.series
    assert layout is not None
    assert plan.outputs.head is not None
    validated, seed = result.validations[plan.quoted], plan.problem.seed
    others = np.full(len(rows.train), np.nan)
    others[validated.held] = validated.predictions.predicted
    held = validated.scenario.splits[-1].held
    cutoff = int(np.clip(np.nanmin(layout.calendar.periods_of(rows.x[held])), layout.start + 2, 0))
    targets, history, columns, fixed = panel_of(rows, layout, cutoff)
    origin = cutoff - layout.start  # the place of the last period that is learnt at first
    early, count = targets.before(origin + 1), len(targets.y)
    later = early + np.flatnonzero(~np.isnan(others[targets.numbers[early:]]))
    later = later[targets.past.first[targets.asked.series[later]] <= origin]
    if not (early and len(later)):
        return replace(result, plan=replace(plan, series=None))

    head, (first_half, second_half) = plan.outputs.head, shares(report, [1, 1])
    quantile = 0.5 if head.name in ("absolute_error", "huber") else head.quantile
    readers = Readers(targets, quantile, layout.effort, seed, backend)
    tested = readers.train(early, first_half)

    def backtest(chosen: np.ndarray, steps: np.ndarray) -> Backtest:
        asked = targets.ahead(chosen, steps)
        answers = answers_to(asked, targets.lags, targets.past, tested)
        periods, numbers = asked.last + steps - 1 + layout.start, targets.numbers[chosen]
        y = targets.y[chosen]
        return Backtest(numbers, asked.series, periods, steps, y, answers, others[numbers])

    # Each number of steps is drawn alike, with any later target that lies so far past the origin.
    random, since = np.random.default_rng(seed), targets.asked.last[later] + 1 - origin
    steps = targets.steps(random, np.full(BACKTEST_EXAMPLES, since.max()))
    starts = np.searchsorted(since, steps)
    drawn = backtest(later[random.integers(starts, len(later))], steps)
    floor = 0.0 if targets.y.min() >= 0 else None
    blend = fit_blend(drawn, layout.horizon, quantile, floor)

    if layout.keys or layout.is_horizon_given:
        series = np.unique_inverse(targets.asked.series[later]).inverse_indices
        is_scored = series % -(-len(later) // MOST_SCORED) == 0
        scored = backtest(later[is_scored], (since[is_scored] - 1) % layout.horizon + 1)
    else:  # One series is often asked about far beyond the horizon, so it is scored on whole folds.
        masks = (np.isin(targets.numbers, one.held) for one in validated.scenario.splits)
        folds = [np.flatnonzero(is_held) for is_held in masks if is_held.any()]
        last, chosen = targets.asked.last, np.concatenate(folds)
        scored = backtest(chosen, np.concatenate([last[x] + 1 - last[x[0]] for x in folds]))
        is_learnt = chosen < early  # by the networks, for which the other members stand in
        scored.answers.candidates[is_learnt, : len(tested)] = scored.others[is_learnt, None]
    final = readers.train(count, second_half, tested)
    forecaster = Forecaster(
        layout.calendar,
        layout.horizon,
        history.tail(targets.lags.memory),
        targets.lags,
        columns,
        final,
        blend,
        layout.stands_alone,
        fixed,
    )

    def predictions(values: np.ndarray) -> Predictions:
        return Predictions.gather(rows.train.take(scored.numbers), plan.outputs, [values[:, None]])

    own = replace(validated, held=scored.numbers, predictions=predictions(scored.by(blend)[:, 0]))
    validations = [replace(own, linear=None) if x is validated else x for x in result.validations]
    backtests = Backtests(scored, drawn, blend, predictions(scored.naive))
    model = replace(result.model, forecaster=forecaster)
    return replace(result, model=model, validations=validations, backtests=backtests)


def with_new_history(result: TrainingResult) -> TrainingResult:
    """The `result` of fine-tuning a model of series, with the new rows in its history."""
    model = result.model
    assert model.forecaster is not None
    forecaster = model.forecaster.including(result.rows.train, model.inputs)
    rows = result.rows.noting(
        "The rows were added to the history of the series. The networks that read it are kept as "
        "they were; to renew them, train on all rows without --from."
    )
    return replace(result, rows=rows, model=replace(model, forecaster=forecaster))
