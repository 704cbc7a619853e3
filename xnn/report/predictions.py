"""Tables for `xnn predict` and `xnn evaluate`."""

from collections.abc import Sequence
from typing import Any

from xnn.model import Outputs
from xnn.model.metrics import METRICS
from xnn.report.blocks import Table


def flattened(records: Sequence[dict[str, Any]], outputs: Outputs) -> list[dict[str, Any]]:
    """`records` with a column for each entry of a list, named after its target or class."""
    names = outputs.names if outputs.classes is None else outputs.classes.tolist()
    lists = [key for key, value in records[0].items() if isinstance(value, list)]
    if not lists:
        return list(records)
    return [
        {
            (f"{key} {names[place] if names else place}" if key in lists else key): item
            for key, value in record.items()
            for place, item in enumerate(value if key in lists else [value])
        }
        for record in records
    ]


def predictions_table(rows: Sequence[dict[str, Any]]) -> Table:
    """Of `flattened` records."""
    keys = [key for key, value in rows[0].items() if value is not None]
    is_value = rows[0]["confidence"] is None

    def cell(key: str, value: Any) -> str:
        if key == "name" or (key == "predicted" and not is_value):
            return str(value)
        return (
            f"{value:.10g}"
            if isinstance(value, int)
            else f"{value:.7g}"
            if is_value
            else f"{value:.1%}"
        )

    header = ["Example", *(key[0].upper() + key[1:] for key in keys[1:])]
    align = ("<" if is_value else "<<").ljust(len(keys), ">")
    return Table("Predictions.", header, [[cell(k, row[k]) for k in keys] for row in rows], align)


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
