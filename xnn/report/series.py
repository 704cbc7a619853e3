"""A model of series, written up: its error beside seasonal naive's, and some of its forecasts."""

import numpy as np
from reportlab.graphics.shapes import Drawing, Group

from xnn.model import Model
from xnn.model.forecaster import Forecaster
from xnn.report.blocks import BLUE, GREEN, MUTED, RED, Block, Figure, Heading, Table
from xnn.report.charts import WIDTH, Series, chart, linear_axis
from xnn.report.forecast import date_axis
from xnn.report.parts import counted, percent
from xnn.workflows.series.backtests import Backtests

MOST_DRAWN, HEIGHT, GAP = 4, 145, 12
MOST_POINTS = 30  # of the errors by steps ahead
SHOWN_HORIZONS = 3  # of each series' past


def against_naive(model: Model, backtests: Backtests) -> tuple[str, tuple[str, str]]:
    """The sentence and the headline with which the report begins."""
    assert model.forecaster is not None
    summary, unit = backtests.summary(), model.forecaster.calendar.unit
    season, ratio = model.forecaster.lags.season, summary["relative_error"]
    shown = "–" if ratio is None else f"{ratio:.2f}"
    sentence = (
        f"In backtests up to {counted(summary['steps'], unit)} ahead, the error is {shown} times "
        f"that of seasonal naive, which repeats the value of {counted(season, unit)} before. "
    )
    return sentence, (shown, "of seasonal naive's error")


def series_blocks(model: Model, backtests: Backtests) -> list[Block]:
    assert model.forecaster is not None
    tests, unit = backtests.drawn, model.forecaster.calendar.unit
    width = -(-int(tests.steps.max()) // MOST_POINTS)
    places = np.unique_inverse((tests.steps - 1) // width).inverse_indices
    errors = (abs(one - tests.y) for one in (tests.by(backtests.blend)[:, 0], tests.naive))
    steps, own, naive = (
        np.bincount(places, x) / np.bincount(places) for x in (tests.steps, *errors)
    )
    by_steps = chart(
        linear_axis(f"{unit.capitalize()}s ahead", steps, least_step=1),
        linear_axis("Mean absolute error", [0, *own, *naive]),
        [Series("This model", steps, own, RED), Series("Seasonal naive", steps, naive, MUTED)],
    )
    shares = [[name, percent(x, 0)] for name, x in backtests.summary()["weights"].items() if x]
    caption = (
        "Series from the largest to a small one. The backtests are of values that the networks had "
        "not yet learnt, and the bands are 90% intervals."
    )
    return [
        Heading("Forecasts"),
        Figure("forecast", draw_series(model, backtests=backtests), caption),
        Figure("steps", by_steps, "The error in the backtests, by how far ahead they looked."),
        Table("What the forecast is a mean of.", ["", "Weight"], shares, "<>", in_terminal=False),
    ]


def draw_series(
    model: Model,
    horizon: int | None = None,
    coverage: float = 0.9,
    backtests: Backtests | None = None,
) -> Drawing:
    """A few series of different sizes, with any backtests, and forecasts if they need no rows."""
    forecaster = model.forecaster
    assert forecaster is not None
    history, horizon = forecaster.history, horizon or forecaster.horizon
    live = np.flatnonzero(~forecaster.have_ended)
    if backtests and len(both := np.intersect1d(live, backtests.scored.series)):
        live = both
    live = live[np.argsort(-np.nanmean(abs(history.values[live]), axis=1))]
    chosen = live[np.unique(np.linspace(0, 0.7 * len(live), MOST_DRAWN).astype(int))]
    drawing = Drawing(WIDTH, (HEIGHT + GAP) * len(chosen) - GAP)
    for place, number in enumerate(chosen[::-1].tolist()):
        values = history.values[number, -SHOWN_HORIZONS * max(horizon, 12) :]
        periods = history.end + 1 - len(values) + np.arange(len(values))
        curves = [Series("True", periods[~np.isnan(values)], values[~np.isnan(values)], BLUE)]
        if backtests:
            tests = backtests.scored
            own = (tests.series == number) & (tests.periods >= periods[0])
            curves += _banded("Backtest", tests.periods[own], tests.by(backtests.blend)[own], GREEN)
        if not forecaster.unknown_ahead(model.inputs):
            _, rows = forecaster.future(model.inputs, horizon, np.array([number]))
            ahead = forecaster.calendar.periods_of(model.inputs.prepare_all(rows))
            curves += _banded("Forecast", ahead, model.forecasts(rows, coverage), RED)
        panel = _panel(forecaster, number, [one for one in curves if np.size(one.x)], model)
        drawing.add(Group(*panel.contents, transform=(1, 0, 0, 1, 0, (HEIGHT + GAP) * place)))
    return drawing


def _banded(name: str, periods: np.ndarray, forecasts: np.ndarray, colour: str) -> list[Series]:
    predicted, low, high = forecasts.T
    band = Series("", np.append(periods, periods[::-1]), np.append(low, high[::-1]), colour, "band")
    return [band, Series(name, periods, predicted, colour)]


def _panel(forecaster: Forecaster, number: int, curves: list[Series], model: Model) -> Drawing:
    calendar, keys = forecaster.calendar, forecaster.history.keys.cells(np.array([number]))
    curves = [one._replace(x=calendar.times(np.asarray(one.x, np.int64))) for one in curves]
    times, values = (np.concatenate([one[n] for one in curves]) for n in (1, 2))
    title = ", ".join(f"{name[:20]}: {cells[0][:30]}" for name, cells in keys.items())
    across = (date_axis if calendar.is_date else linear_axis)(title or calendar.column[:40], times)
    up = linear_axis("".join(model.outputs.names)[:20], values)
    return chart(across, up, curves, HEIGHT)
