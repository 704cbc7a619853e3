"""Weighing the candidates of a forecast, and sizing its intervals, by their errors in backtests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from xnn.maths.past import RIVALS
from xnn.model.forecaster import Answers, Blend, error_terms
from xnn.model.intervals import QUANTILES
from xnn.model.metrics import scores
from xnn.model.predictions import Predictions

SELECTION_ROUNDS = 12
BAND_GROWTH = 5  # each band of steps ahead ends so many times as far out as the last
# The weights move from those that are expected only as far as this much of the loss calls for.
TOLERANCE = 0.02
DRIFT = 1.02  # by which intervals widen, since one period understates how much periods differ


@dataclass(frozen=True, eq=False)
class Backtest:
    """Forecasts of targets `y` that no network had learnt, each from so many `steps` before.

    `others` are the forecasts of the members that read no past.
    """

    numbers: np.ndarray  # of the targets' rows in the table
    series: np.ndarray
    periods: np.ndarray
    steps: np.ndarray
    y: np.ndarray
    answers: Answers
    others: np.ndarray

    @property
    def naive(self) -> np.ndarray:
        return self.answers.candidates[:, -len(RIVALS)]

    @property
    def distinct(self) -> int:
        """The number of targets, each of which may be forecast from many origins."""
        return len(np.unique(self.numbers))

    def by(self, blend: Blend) -> np.ndarray:
        """The forecasts, and the ends of their 90% intervals, as three columns."""
        return blend(self.answers, self.others, self.steps)

    def scaled_error(self, predicted: np.ndarray) -> float:
        """The mean absolute error, in units of each series' own usual change."""
        sums, counts = np.bincount(self.series, self.answers.scale), np.bincount(self.series)
        return float(np.mean(abs(predicted - self.y) * counts[self.series] / sums[self.series]))


class Backtests(NamedTuple):
    """The held-out rows as they are `scored`, and the `naive` predictions for them.

    The `blend` was fitted on forecasts that were `drawn` from all origins in that period.
    """

    scored: Backtest
    drawn: Backtest
    blend: Blend
    naive: Predictions

    def summary(self) -> dict[str, Any]:
        tests, weights = self.scored, self.blend.weights[0].round(3).tolist()
        own, naive = map(tests.scaled_error, (tests.by(self.blend)[:, 0], tests.naive))
        count = len(weights) - len(RIVALS) - 1
        shares = sum(weights[:count]), *weights[count:]
        names = "networks that read the past", *RIVALS, "members that read no past"
        return {
            "relative_error": own / naive if naive else None,
            "steps": int(tests.steps.max()),
            "seasonal_naive": scores(self.naive),
            "weights": dict(zip(names, shares, strict=True)),
        }


def fit_blend(tests: Backtest, horizon: int, quantile: float | None, floor: float | None) -> Blend:
    """The blend for the mean or a `quantile`.

    The networks are expected to do best, unless a lone series is all that they have learnt from.
    """
    answers, steps, is_lone = tests.answers, tests.steps, not np.ptp(tests.series)
    candidates = np.column_stack([answers.candidates, tests.others])
    errors = (
        np.maximum(candidates, -np.inf if floor is None else floor).T - tests.y
    ) / answers.scale
    readers = len(errors) - len(RIVALS) - 1

    def loss(some: np.ndarray, scale: np.ndarray) -> Any:
        if quantile is None:
            return np.sqrt(np.minimum(some**2, 400) @ scale**0.25)
        return np.mean(some.clip(-20, 20) * ((some > 0) - quantile), axis=-1)

    bands, weights = horizon * BAND_GROWTH ** np.arange(6), []
    bands = bands[2 * bands < steps.max()]
    for band in range(len(bands) + 1):
        own = np.searchsorted(bands, steps) == band
        # The errors of one series stay alike for about as many periods as they look ahead.
        independent = tests.distinct / (steps[own].mean() if is_lone and own.any() else 1)
        trust = 1.0 if not is_lone else 0.5 / (1 + band)
        expected = np.array([*[trust / readers] * readers, *[0] * len(RIVALS), 1 - trust])
        tolerance = max(TOLERANCE, 0.4 / np.sqrt(independent))
        of_band = partial(loss, scale=answers.scale[own])
        weights.append(_weights(errors[:, own], expected, of_band, tolerance))
    blend = Blend(bands, np.array(weights), np.zeros(0), np.zeros(2), np.zeros((0, 1)), floor)
    return _with_intervals(blend, tests, quantile)


def _weights(
    errors: np.ndarray, expected: np.ndarray, loss: Callable[..., Any], tolerance: float
) -> np.ndarray:
    """Weights by greedy selection (Caruana and others, 2004), shrunk towards those `expected`."""
    if not errors.size:
        return expected
    counts, best = np.zeros(len(errors)), (np.inf, expected)
    for size in range(1, SELECTION_ROUNDS + 1):
        losses = loss((counts @ errors + errors) / size)
        counts[losses.argmin()] += 1
        best = min(best, (losses.min(), counts / size), key=lambda pair: pair[0])
    mixes = best[1] + np.linspace(1, 0, 9)[:, None] * (expected - best[1])
    return mixes[np.argmax(loss(mixes @ errors) <= (1 + tolerance) * best[0] + 1e-12)]


def _with_intervals(blend: Blend, tests: Backtest, quantile: float | None) -> Blend:
    """The blend with a gamma regression of its errors' sizes, and the quantiles that are left."""
    mean = blend.mean(tests.answers, tests.others, tests.steps)
    terms = error_terms(tests.answers, mean, tests.steps)
    errors = (tests.y - mean) / tests.answers.scale
    sizes = np.clip(abs(errors), 1e-3, max(np.quantile(abs(errors), 0.99), 1e-3))
    penalties = np.append([1e-6, 1e-3], np.full(terms.shape[1] - 2, 30 / tests.distinct)) * len(
        sizes
    )
    inverse, spread = np.linalg.inv(terms.T @ terms + np.diag(penalties)), np.zeros(terms.shape[1])
    spread[0] = np.log(sizes.mean())
    for _ in range(12):
        ratios = np.minimum(sizes / np.exp(terms @ spread), 10)
        spread += inverse @ (terms.T @ (ratios - 1) - penalties * spread)
    if spread[1] < 0:  # intervals never narrow with the steps ahead
        spread[:2] = spread[0] + spread[1] * terms[:, 1].mean(), 0
    limits = np.quantile(terms @ spread, [0, 1]) + np.array([0, 1])
    errors = errors / np.exp(terms @ spread)
    shift = 0.0 if quantile in (None, 0.5) else float(np.quantile(errors, quantile))
    # The held-out period's bias was chance, so the next one's may as well lie the other way.
    bias = errors.mean() if quantile is None else np.median(errors) * (quantile == 0.5)
    errors = np.append(errors, errors - 2 * bias)
    centre, wider = np.median(errors), DRIFT + 3 / tests.distinct**0.75
    residuals = centre + wider * (np.quantile(errors, QUANTILES) - centre)
    return replace(blend, spread=spread, limits=limits, residuals=residuals[:, None], shift=shift)
