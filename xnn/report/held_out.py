"""Saying which rows were held out and why, and drawing a forecast against the truth."""

from typing import Any

import numpy as np

from xnn.report.blocks import BLUE, RED, Block, Figure, Heading
from xnn.report.charts import Axis, Series, chart, linear_axis
from xnn.workflows.combine.result import Validated
from xnn.workflows.prepare.dependence import is_date
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Splitter

MOST_POINTS, DATE_TICKS = 200, 5


def meaning(splitter: Splitter | None, otherwise: str) -> str:
    """The rows that a score is of, such as "on later dates"."""
    if splitter is None or splitter.kind in ("random", "copies"):
        return otherwise
    name = splitter.column[:40]
    return f"on later values of {name}" if splitter.kind == "time" else f"on new values of {name}"


def held_out_sentences(splitters: list[Splitter | None]) -> str:
    """One sentence for each way of holding out rows other than at random."""
    sentences = [_sentence(one) for one in splitters if one and one.keys is not None]
    if any(one and one.kind in ("time", "group") for one in splitters):
        sentences.append("For random folds, give --split random.")
    return " ".join(sentences)


def _sentence(splitter: Splitter) -> str:
    name, count = repr(splitter.column[:40]), splitter.most_folds
    if splitter.kind == "time":
        return (
            f"The rows are ordered in time by {name}, so the latest are held out to score a "
            "forecast."
        )
    if splitter.kind == "group":
        return (
            f"The rows come in {count:,} groups by {name}, so whole groups are held out to score "
            "the model on new groups."
        )
    copies = len(splitter.labels) - count
    return f"Copies are held out together, since {copies:,} of the examples repeat others exactly."


def forecast(sets: Sets, held: Validated) -> list[Block]:
    """The predictions for the latest rows against the truth, as means over stretches of time."""
    splitter, predictions = held.scenario.splitter, held.predictions
    if splitter is None or splitter.kind != "time" or splitter.keys is None:
        return []
    times, outputs = splitter.keys[held.rows], predictions.outputs
    if outputs.classes is None:
        title = outputs.names[0] if outputs.names else "Target"
        true, said = (
            one.reshape(len(times), -1)[:, 0] for one in (predictions.labels, predictions.predicted)
        )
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
    axis, starts = (
        (date_axis if is_date(sets, splitter.column) else linear_axis)(splitter.column[:40], x),
        [splitter.keys[s.held].min() for s in held.scenario.splits],
    )
    show = _date if is_date(sets, splitter.column) else "{:g}".format
    series = [Series("True", x, true, BLUE), Series("Forecast", x, said, RED)]
    caption = (
        "The forecast against the truth over the held-out period. The model was retrained on all "
        f"earlier rows at {', '.join(map(show, starts[:-1]))}{' and ' * (len(starts) > 1)}"
        f"{show(starts[-1])}."
        + " Each point is a mean of neighbouring rows."
        * (len(x) < len(times))
    )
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
