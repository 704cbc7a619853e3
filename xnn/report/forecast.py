"""Drawing a forecast against the truth."""

from typing import Any

import numpy as np

from xnn.report.blocks import BLUE, RED, Block, Figure, Heading
from xnn.report.charts import Axis, Series, chart, linear_axis
from xnn.workflows.combine.result import Validated
from xnn.workflows.prepare.splitters import Time

MOST_POINTS, DATE_TICKS = 200, 5


def forecast(validated: Validated) -> list[Block]:
    """The predictions for the latest rows against the truth, as means over stretches of time."""
    splitter, predictions = validated.scenario.splitter, validated.predictions
    if not isinstance(splitter, Time):
        return []
    times, outputs = splitter.keys[validated.held], predictions.outputs
    if outputs.classes is None:
        title = outputs.names[0] if outputs.names else "Target"
        true, said = (
            one.reshape(len(times), -1)[:, 0] for one in (predictions.labels, predictions.predicted)
        )
        if not (is_known := ~np.isnan(true)).any():
            return []
        times, true, said = times[is_known], true[is_known], said[is_known]
    elif predictions.probabilities is not None and not outputs.multilabel:
        title = f"Share of {str(outputs.classes[-1])[:30]}"
        true, said = predictions.labels == outputs.classes[-1], predictions.probabilities[:, -1]
    else:
        return []
    distinct, places = np.unique(times, return_inverse=True)
    most = MOST_POINTS if outputs.classes is None else min(max(len(times) // 30, 2), MOST_POINTS)
    size = -(-len(distinct) // most)
    size = -(-size // 7) * 7 if size > 2 else size  # whole weeks of daily rows
    x, true, said = (
        np.bincount(places // size, one) / np.bincount(places // size)
        for one in (times, true, said)
    )
    if len(x) < 2:
        return []
    axis_of, show = (date_axis, _date) if splitter.day == 1 else (linear_axis, "{:g}".format)
    axis = axis_of(splitter.column[:40], x)
    *earlier, last = (show(splitter.keys[split.held].min()) for split in validated.scenario.splits)
    starts = f"{', '.join(earlier)} and {last}" if earlier else last
    series = [Series("True", x, true, BLUE), Series("Forecast", x, said, RED)]
    caption = (
        "The forecast against the truth over the held-out period. The model was retrained on all "
        f"earlier rows at {starts}."
    )
    if len(x) < len(times):
        caption += " Each point is a mean of neighbouring rows."
    return [
        Heading("Forecast"),
        Figure("forecast", chart(axis, linear_axis(title, [true, said]), series), caption),
    ]


def date_axis(title: str, days: Any) -> Axis:
    """An axis that covers some `days` since 1970, with dates for ticks if they span several."""
    if np.ptp(days) < DATE_TICKS:
        return linear_axis(title, days)
    ticks = np.linspace(np.floor(days.min()), np.ceil(days.max()), DATE_TICKS).round().tolist()
    return Axis(title, ticks, label=_date)


def _date(days: float) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))
