"""A table of series as the history and the targets from which examples are drawn."""

from typing import Any, NamedTuple

import numpy as np

from xnn.maths.past import LEAST_MEMORY, Lags
from xnn.model.forecaster import Columns, Questions, fixed_cells
from xnn.model.series import History
from xnn.training.series import Targets
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.series.finding import SAMPLE_ROWS, SeriesLayout

MOST_TRACKED, MOST_AMOUNTS = 3, 24  # columns
LEAST_CATEGORY_ROWS = 300  # for each value of a category, on average
LONGEST_EMBEDDED, LEAST_REPEATS = 60, 4  # of a cycle whose every period gets a row of its own


class Panel(NamedTuple):
    """All that the networks learn from, and the `fixed` cells of each series."""

    targets: Targets
    history: History
    columns: Columns
    fixed: dict[str, list[Any]]


def panel_of(rows: Rows, layout: SeriesLayout, cutoff: int) -> Panel:
    """The panel of some `rows`. Whatever is fitted reads only the periods before the `cutoff`."""
    keys, series, periods, used = layout.cells(rows)
    columns, names = _columns(rows, layout, series, used[periods[used] < cutoff])
    fixed = fixed_cells(rows.train, series, {name: [] for name in names})
    used, span = used[np.argsort(periods[used], kind="stable")], 1 - layout.start
    series, periods, y = series[used], periods[used], rows.y[used]
    amounts, codes = columns.of(rows.x[used], periods)
    known = np.empty((0, span, columns.tracked), np.float32)
    history = History(keys, layout.start, np.empty((0, span)), known)
    history = history.adding(keys, series, periods, y, amounts[:, : columns.tracked])

    past, last = history.past(layout.cycles[0]), cutoff - layout.start
    changes = past.tallies[last :: past.length, 0] / np.maximum(last - past.first, 1)
    least_scale = float(np.quantile(changes[changes > 0], 0.1)) if changes.any() else 1.0
    memory = min(max(LEAST_MEMORY, 41 * layout.cycles[-1] // 10), span)
    reach = layout.horizon if layout.is_horizon_given else max(2 * layout.horizon, 1 - cutoff)
    lags = Lags(layout.cycles, memory, reach, least_scale)
    asked = Questions(series, periods - layout.start, np.ones_like(series), amounts, codes)
    kept = np.flatnonzero(asked.last >= past.first[series])
    asked, embedded = asked.take(kept), columns.embedded
    targets = Targets(asked, used[kept], y[kept], past, lags, layout.horizon, embedded)
    return Panel(targets, history, columns, fixed)


def _columns(
    rows: Rows, layout: SeriesLayout, series: np.ndarray, early: np.ndarray
) -> tuple[Columns, list[str]]:
    """The columns to read, chosen on the rows `early`; and the inputs that no series changes.

    The amounts that move most with the target, within a series, come first.
    """
    inputs, x, times = rows.problem.inputs, rows.x, (layout.calendar.column, *layout.calendar.parts)
    changing = layout.changing(rows, series)
    varies = np.array([one.source in changing for one in inputs.columns])
    names = [name for name in inputs.sources if name not in (*times, *layout.keys)]
    fixed = [name for name in names if name not in changing]

    kinds = enumerate(inputs.columns)
    amounts = np.array([n for n, c in kinds if c.source in names and c.kind == "amount"], np.int64)
    early = np.random.default_rng(0).permutation(early)[:SAMPLE_ROWS]
    values, y, groups = x[early][:, amounts].astype(float), rows.y[early], series[early]
    mean = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    values = np.nan_to_num(values - mean)
    deviation = np.where(values.std(axis=0) > 0, values.std(axis=0), np.inf)
    counts = np.maximum(np.bincount(groups), 1)
    y = y - (np.bincount(groups, y) / counts)[groups]
    y = y / ((np.bincount(groups, abs(y)) / counts)[groups] + 1e-30)
    order = np.lexsort((-abs(y @ values) / deviation, ~varies[amounts]))[:MOST_AMOUNTS]

    codes = [
        (place, one.size)
        for place, one in enumerate(inputs.columns)
        if one.kind == "index" and one.source not in times
        if one.size <= max(len(x) / LEAST_CATEGORY_ROWS, 12 * varies[place])
    ]
    places, sizes = np.array(codes, np.int64).reshape(-1, 2).T
    tracked = min(int(varies[amounts].sum()), MOST_TRACKED)
    longest = min(LONGEST_EMBEDDED, -layout.start // LEAST_REPEATS)
    cycles = np.array([one if one <= longest else 1 for one in layout.cycles])
    own = amounts[order], mean[order], deviation[order]
    return Columns(*own, tracked, places, sizes, cycles), fixed
