"""Tables for `xnn predict` and `xnn evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xnn.model import Outputs
from xnn.model.drift import Moved
from xnn.model.metrics import METRICS
from xnn.report.blocks import Table
from xnn.workflows.serve.answers import as_records
from xnn.workflows.serve.writers import Part

BARS = "·▁▂▃▄▅▆▇█"


def predictions_table(parts: Sequence[Part], outputs: Outputs) -> Table:
    """A table of the `flattened` parts, with probabilities and shares as percentages."""
    keys = list(parts[0])
    answers = keys[next(n for n, key in enumerate(keys) if key.partition(" ")[0] == "predicted") :]

    def cell(key: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        if key not in answers or (key == "predicted" and outputs.classes is not None):
            return str(value)
        return f"{value:.7g}" if outputs.classes is None else f"{value:.1%}"

    def title(key: str) -> str:
        return key[0].upper() + key[1:] if key in answers else "Example" if key == "name" else key

    rows = [[cell(*item) for item in row.items()] for part in parts for row in as_records(part)]
    is_class = outputs.classes is not None
    align = "".join(
        "<"
        if key not in answers or one.dtype.kind in "OU" or (is_class and key == "predicted")
        else ">"
        for key, one in parts[0].items()
    )
    return Table("Predictions.", list(map(title, keys)), rows, align)


def ranking_table(results: Sequence[dict[str, Any]], metric: str) -> Table:
    """Each model's scores. Models that are equal in the `metric` share a rank."""
    names = [
        metric,
        *(name for name in METRICS if name != metric and results[0].get(name) is not None),
    ]
    values = [result.get(metric) for result in results]
    rows = [
        [
            str(values.index(value) + 1),
            result["model"],
            *(METRICS[n].show(result.get(n)) for n in names),
        ]
        for result, value in zip(results, values, strict=True)
    ]
    header = ["Rank", "Model", *(METRICS[name].heading for name in names)]
    if any(result["promised"] is not None for result in results):
        header.insert(3, "Promised")
        for row, result in zip(rows, results, strict=True):
            row.insert(3, METRICS[metric].show(result["promised"]))
    return Table("The models, best first.", header, rows, "><".ljust(len(header), ">"))


def drift_table(moved: Mapping[str, Moved]) -> Table:
    """For each column, a histogram of its values in training and one of them now."""

    def drawn(shares: np.ndarray, used: np.ndarray, most: float) -> list[str]:
        heights = np.ceil(shares[:-1][used] / most * (len(BARS) - 1)).astype(int)
        return ["".join(2 * BARS[height] for height in heights), f"{shares[-1]:.0%}"]

    rows = []
    for name, (_, before, now) in moved.items():
        used, most = (before + now)[:-1] > 0, max(before.max(), now.max())
        rows += [
            [name[:40], "in training", *drawn(before, used, most)],
            ["", "now", *drawn(now, used, most)],
        ]
    header = ["Column that moved", "", "From its lowest values to its highest", "Missing"]
    return Table("The columns whose change moves the answers.", header, rows, "<<<>")
