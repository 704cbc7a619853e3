"""Tables for `xnn predict` and `xnn evaluate`."""

from collections.abc import Sequence
from typing import Any

from xnn.model import Outputs
from xnn.model.metrics import METRICS
from xnn.report.blocks import Table
from xnn.workflows.serve.answers import as_records
from xnn.workflows.serve.writers import Part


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
    return Table("The models, best first.", header, rows, "><".ljust(len(header), ">"))
