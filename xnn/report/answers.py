"""Tables for `xnn predict` and `xnn evaluate`."""

from collections.abc import Sequence
from typing import Any

from xnn.jobs.answers import Answers
from xnn.report.blocks import Table


def predictions_table(records: Sequence[dict[str, Any]]) -> Table:
    if records[0]["confidence"] is None:
        rows = [[one["name"], f"{one['predicted']:.7g}"] for one in records]
        return Table("Predictions.", ["Example", "Predicted"], rows, "<>")
    rows = [[one["name"], str(one["predicted"]), f"{one['confidence']:.1%}"] for one in records]
    return Table("Predictions.", ["Example", "Predicted", "Confidence"], rows, "<<>")


def ranking_table(ranking: Sequence[tuple[str, Answers]]) -> Table:
    """Models with equal scores share a rank."""
    scores, rows = [answers.score() for _, answers in ranking], []
    regression = ranking[0][1].is_regression
    for (name, answers), score in zip(ranking, scores, strict=True):
        if regression:
            cells = [f"{score:.4f}", f"{answers.rmse():.5g}"]
        else:
            cells = [f"{score:.2%}", f"{len(answers.mistakes()):,} of {len(answers.data):,}"]
        rows.append([str(scores.index(score) + 1), name, *cells])
    measures = ["R²", "RMS error"] if regression else ["Accuracy", "Mistakes"]
    return Table("The models, best first.", ["Rank", "Model", *measures], rows, "><>>")
