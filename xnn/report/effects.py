"""Which columns matter, and what effect the leading ones have on the answers."""

from dataclasses import replace

import numpy as np

from xnn.model import Outputs
from xnn.model.metrics import METRICS
from xnn.report.blocks import BLUE, Block, Figure, Heading
from xnn.report.charts import Series, bar_chart, chart, linear_axis
from xnn.report.forecast import date_axis
from xnn.workflows.combine.importance import importance_metric
from xnn.workflows.combine.result import TrainingResult
from xnn_data import Dataset, Table, input_columns
from xnn_data.schema import inputs_of, kind_of
from xnn_data.tables.cells import as_text

MOST_BARS, MOST_EFFECTS, MOST_CATEGORIES = 20, 4, 12
MOST_ROWS, MOST_SHARES = 300, 6000  # limits on the rows explained, and on rows × columns
LEAST_IMPORTANCE = 0.002  # of the metric, below which an effect may be mere noise


def column_blocks(result: TrainingResult) -> list[Block]:
    if not (importance := result.importance()):
        return []
    metric = METRICS[importance_metric(result.model.outputs)]
    title = f"{'Fall' if metric.sign > 0 else 'Rise'} in {metric.title}"
    caption = (
        "Permutation importance: how much worse the predictions for held-out examples get when "
        "one column is shuffled. Correlated columns can each seem to matter little."
    )
    drawing = bar_chart(title, dict(list(importance.items())[:MOST_BARS]))
    least = LEAST_IMPORTANCE * abs(metric.function(result.validations[0].predictions))
    leading = [name for name, value in importance.items() if value > least][:MOST_EFFECTS]
    return [
        Heading("Which columns matter"),
        Figure("importance", drawing, caption),
        *(_effects(result, leading) if leading else ()),
    ]


def _effects(result: TrainingResult, names: list[str]) -> list[Block]:
    """A chart for each named column, of its effect on the output that it moves most."""
    model, rows = result.model, result.rows.whole.train
    sources = list(model.inputs.sources)
    count = min(MOST_ROWS, MOST_SHARES // len(sources))
    data = result.rows.take(np.sort(np.random.default_rng(0).permutation(rows)[:count]))
    shares, blocks = model.explain(replace(data, notes=())), list[Block]()
    for number, name in enumerate(names, start=1):
        own = shares[..., sources.index(name)]
        output = model.outputs.positive if model.outputs.is_binary else own.std(axis=0).argmax()
        answer = _answer(model.outputs, int(output))
        if figure := _effect(f"effect-{number}", result, data, name, own[:, output], answer):
            blocks.append(figure)
    return [Heading("How they affect the prediction"), *blocks] if blocks else []


def _effect(
    file: str, result: TrainingResult, data: Dataset, name: str, shares: np.ndarray, answer: str
) -> Figure | None:
    """Dots against a number or a date, or a bar for each common category. None for other kinds."""
    inputs = result.model.inputs
    columns = {one["name"]: one for one in inputs_of(inputs.schema)} if inputs.schema else {}
    kind, title = kind_of(columns[name]) if columns else "amount", f"Effect on {answer}"
    caption = f"The effect of {name[:40]} on {answer}, relative to a typical row."
    if kind in ("category", "code") and isinstance(table := data.values, Table):
        text = as_text(table.columns[table.header.find(name)])
        common = np.argsort(-text.counts, kind="stable")[:MOST_CATEGORIES]
        means = np.bincount(text.codes, shares) / text.counts
        bars = {text.values[n] or "(missing)": means[n] for n in common[np.argsort(-means[common])]}
        return Figure(file, bar_chart(title, bars), f"{caption} Each bar is a value's mean.")
    sources = [
        one.source for one in (input_columns(inputs.schema) if inputs.schema else inputs.columns)
    ]
    x = data.rows[:][:, sources.index(name)]
    if kind not in ("amount", "date") or np.isnan(x).all():
        return None
    low, high = np.nanquantile(x, [0.01, 0.99], method="nearest")
    shown = (x >= low) & (x <= high) if low < high else ~np.isnan(x)
    x, shares = x[shown], shares[shown]
    has_days = kind == "date" and columns[name].get("parts") != "time of day"
    across = (date_axis if has_days else linear_axis)(name[:40], x)
    drawing = chart(
        across, linear_axis("Effect", shares), [Series(title, x, shares, BLUE, "dots")], 170
    )
    spread = "Vertical scatter means that the effect also depends on other columns"
    weekday = " or on the weekday" if has_days else ""
    return Figure(file, drawing, f"{caption} {spread}{weekday}.")


def _answer(outputs: Outputs, place: int) -> str:
    if outputs.classes is None:
        return outputs.names[place][:40] if outputs.names else "the prediction"
    return f"the probability of {str(outputs.classes[place])[:30]!r}"
