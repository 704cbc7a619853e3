"""Yes-or-no decisions in a report: precision against recall, calibration, and the threshold."""

import numpy as np

from xnn.model.decisions import Decision
from xnn.model.predictions import Predictions
from xnn.report.blocks import BLUE, GREEN, RED, Block, Figure, Heading, Table
from xnn.report.charts import Series, chart, linear_axis
from xnn.report.parts import percent

MOST_POINTS, MOST_ROWS = 300, 20
CALIBRATION_BINS, LEAST_EXPECTED = 10, 8
SHOWN_RECALLS = (0.25, 0.5, 0.75, 0.9)


def ranking_sentence(decision: Decision, where: str, threshold: np.ndarray | None) -> str:
    """How well the positive class is told from the other, and what the model's decisions find."""
    name, share = decision.name[:40], decision.share(decision.truth)
    text = (
        f"The AUC is {decision.auc:.4f} {where}. The average precision for {name!r} is "
        f"{decision.average_precision:.4f}, where guessing scores {share:.4f}."
    )
    level = 0.5 if threshold is None else threshold.item()
    if not decision.said.any():
        text += f" At a threshold of {level:.3g}, no example is flagged."
    else:
        text += (
            f" At a threshold of {level:.3g}, {percent(decision.recall)} of that class is found, "
            f"and {percent(decision.precision)} of the examples that are flagged belong to it."
        )
    advice = " To choose a threshold, give --metric f1, --metric balanced_accuracy or --threshold."
    return text + advice if threshold is None else text


def decision_blocks(predictions: Predictions) -> list[Block]:
    """The curves of the positive one of two classes, or of the rarest of several."""
    decisions = (one for one in predictions.decisions() if one.curve)
    if (decision := min(decisions, key=lambda one: one.share(one.truth), default=None)) is None:
        return []
    return [
        Heading(f"Precision and recall for {decision.name[:40]!r}"),
        _precision_recall(decision),
        _thresholds(decision),
        *_calibration(decision),
    ]


def _precision_recall(decision: Decision) -> Figure:
    assert decision.curve is not None
    recall, precision = decision.curve.recall, decision.curve.precision
    shown = np.unique(np.searchsorted(recall, np.linspace(1e-9, 1, MOST_POINTS)))
    series = [
        Series("This model", recall[shown], precision[shown]),
        Series("Guessing", [0, 1], [decision.share(decision.truth)] * 2, RED, "dashed"),
    ]
    if decision.said.any():
        series.append(
            Series("At its threshold", [decision.recall], [decision.precision], GREEN, "dots")
        )
    drawing = chart(linear_axis("Recall", [0, 1]), linear_axis("Precision", [0, 1]), series, 220)
    caption = (
        "The precision-recall curve. A lower threshold finds more of the class (recall), but "
        "fewer of the examples that it flags belong to the class (precision)."
    )
    return Figure("precision-recall", drawing, caption)


def _thresholds(decision: Decision) -> Table:
    curve = decision.curve
    assert curve is not None
    rows = [
        [
            f"{curve.thresholds[n]:.3g}",
            *map(percent, (curve.flagged[n], curve.recall[n], curve.precision[n])),
        ]
        for n in np.unique(np.searchsorted(curve.recall, SHOWN_RECALLS))
    ]
    header = ["Threshold", "Flagged", "Recall", "Precision"]
    return Table("What other thresholds would give.", header, rows, ">>>>", in_terminal=False)


def _calibration(decision: Decision) -> list[Block]:
    """A calibration chart. Each bin has the same expected number of positive examples."""
    assert decision.probability is not None
    order = np.argsort(decision.probability)
    said, truth = decision.probability[order].astype(float), decision.truth[order]
    weight = np.ones(len(said)) if decision.weight is None else decision.weight[order]
    count = min(CALIBRATION_BINS, int(said.sum() // LEAST_EXPECTED))
    if count < 2:
        return []
    expected = np.cumsum(said * weight)
    bins = np.minimum(expected * count // expected[-1], count - 1).astype(int)
    totals = np.bincount(bins, weight)
    x, y = (
        np.bincount(bins, one * weight)[totals > 0] / totals[totals > 0] for one in (said, truth)
    )
    axis = linear_axis("Predicted probability", [0, x.max(), y.max()])
    ends = [axis.ticks[0], axis.ticks[-1]]
    series = [Series("This model", x, y, BLUE), Series("Calibrated", ends, ends, RED, "dashed")]
    caption = (
        "Calibration. Examples are grouped by their predicted probability, and each group's mean "
        "is plotted against the share of the group that belongs to the class."
    )
    return [
        Figure("calibration", chart(axis, axis._replace(title="True share"), series, 220), caption)
    ]


def class_scores(predictions: Predictions) -> Table:
    """Precision, recall and F1 for each class, or for each label with its AUC."""
    outputs = predictions.outputs
    if outputs.multilabel:
        decisions = predictions.decisions()
    else:
        labels, said, weight = predictions.labels, predictions.predicted, predictions.weight
        decisions = (
            Decision(str(c), labels == c, said == c, None, weight) for c in predictions.classes
        )

    def shown(value: float, pattern: str) -> str:
        return "–" if np.isnan(value) else format(value, pattern)

    rows = [
        [
            one.name,
            f"{one.truth.sum():,}",
            shown(one.precision, ".1%"),
            shown(one.recall, ".1%"),
            shown(one.f1, ".3f"),
            *(shown(x, ".3f") for x in (one.auc, one.average_precision) if outputs.multilabel),
        ]
        for one in decisions
    ]
    header = ["Class", "Examples", "Precision", "Recall", "F1"]
    if outputs.multilabel:
        header += ["AUC", "Average precision"]
    if outputs.multilabel and outputs.threshold is not None:
        header.append("Threshold")
        rows = [[*row, f"{x:.3g}"] for row, x in zip(rows, outputs.threshold, strict=True)]
    caption = (
        "Scores by class. Precision is the share of a class's predictions that were right, and "
        "recall the share of its examples that were found."
    )
    return Table(
        caption, header, rows, "<".ljust(len(header), ">"), in_terminal=len(rows) <= MOST_ROWS
    )
