"""A sweep, written up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from reportlab.graphics.shapes import Drawing

from xnn.model.metrics import METRICS
from xnn.model.predictions import Predictions
from xnn.report.blocks import BLUE, INK, RED, Block, Figure, Finding, Paragraph, Section, Table
from xnn.report.charts import WIDTH, Axis, Series, chart, label, linear_axis, marks, vertical_grid
from xnn.report.data import data_section
from xnn.report.parts import counted, design
from xnn.workflows.combine.sweep import Choice, SweepResult
from xnn.workflows.plan.space import spelled
from xnn.workflows.serve.writers import as_csv

MOST_ROWS, MOST_TICKS, MOST_DOTS = 20, 8, 1000
LEAST_R2_DRAWN = -1


def records_as_csv(records: Sequence[dict[str, Any]]) -> bytes:
    """Runs or a ranking, with a column for each setting.

    Layers are written 128x128, since a spreadsheet would take 128,128 for one number.
    """
    rows = [
        {name: spelled(value).replace(",", "x") for name, value in record["params"].items()}
        | {name: value for name, value in record.items() if name != "params"}
        for record in records
    ]
    return as_csv(rows, list(rows[0]))


def sweep_sections(result: SweepResult, test: Predictions | None) -> list[Section]:
    """The ranking, each setting's effect, and the best model. Some run must have a score."""
    varied = [
        name
        for name in result.params
        if len({spelled(one.settings[name]) for one in result.candidates}) > 1
    ]
    metric = METRICS[result.metric]
    on_test = None if test is None else metric.show(metric.function(test))
    sections = [_ranking(result, varied, on_test)]
    if varied:
        effects = [_effect(result, name) for name in varied]
        headline = f"{len(result.results):,}", f"runs of {len(result.candidates):,} settings"
        sections.append(Section("What each setting does", effects, headline))
    if result.model is not None:
        recipe = result.candidates[0].best_trial().recipe
        facts = design(result.model, recipe)
        tested = None if on_test is None else (on_test, f"{metric.title} on the test set")
        sections.append(Section("The saved model", [facts], tested))
    return [*sections, data_section(result.rows, result.plan, result.splits, result.rows.notes)]


def _scored_on(result: SweepResult) -> str:
    how = f"on {counted(len(result.splits[0].held), 'validation example')}"
    if len(result.splits) > 1:
        how = f"by {len(result.splits)}-fold cross-validation"
    return f"{result.plan.scenarios[0].splitter.scored_on}, {how}".removeprefix(", ")


def _ranking(result: SweepResult, varied: list[str], on_test: str | None) -> Section:
    shown, metric = result.candidates[:MOST_ROWS], METRICS[result.metric]
    rows = [
        [
            str(place),
            *(spelled(one.settings[name]) for name in varied),
            metric.show(one.mean),
            metric.show(one.spread),
            f"{one.diverged} of {len(one.runs)} diverged" if one.diverged else str(len(one.runs)),
        ]
        for place, one in enumerate(shown, 1)
    ]
    caption = (
        f"The {metric.title} {_scored_on(result)}, best first. The spread is the standard "
        "deviation of the runs. Every row is in ranking.csv, and every run in runs.csv."
    )
    header = ["Rank", *varied, "Mean", "Spread", "Runs"]
    marked = frozenset(row for row, one in enumerate(shown) if one.diverged)
    names = [
        " · ".join(spelled(one.settings[name]) for name in varied) or "the given settings"
        for one in shown
    ]
    drawing = _dot_rows(result, dict(zip(names, ([one] for one in shown), strict=True)))
    blocks: list[Block] = [
        Finding(" ".join(_findings(result, varied, on_test))),
        Table(caption, header, rows, ">" * len(header), marked),
        Figure("ranking", drawing, "The ranking. Each run is a dot, and each mean a red mark."),
    ]
    headline = metric.show(shown[0].mean), f"mean {metric.title} of the best settings"
    return Section("Ranking", blocks, headline)


def _findings(result: SweepResult, varied: list[str], on_test: str | None) -> list[str]:
    best, count, metric = result.candidates[0], len(result.candidates), METRICS[result.metric]
    values = ", ".join(f"{name} {spelled(best.settings[name])}" for name in varied)
    subject = f"The best of {count:,} settings is {values}. Its" if varied else "The"
    mean = metric.show(best.mean)
    findings = [f"{subject} mean {metric.title} is {mean} {_scored_on(result)}."]
    if diverged := sum(one.diverged for one in result.candidates):
        findings.append(f"Of the {len(result.results):,} runs, {diverged:,} diverged.")
    examples = counted(best.settings.get("size") or len(result.rows.train), "example")
    if result.model is None:
        return [*findings, f"Retrained on {examples}, it diverged, so no model is saved."]
    saved = f"The saved model has those settings, and was retrained on {examples}."
    if on_test is not None:
        saved += f" On the test set, which played no part in the choice, it scores {on_test}."
    return [*findings, saved]


def _effect(result: SweepResult, name: str) -> Block:
    """The scores against one setting's values."""
    groups: dict[str, list[Choice]] = {}
    for one in result.candidates:
        groups.setdefault(spelled(one.settings[name]), []).append(one)
    if not all(type(one.settings[name]) in (int, float) for one in result.candidates):
        drawing = _dot_rows(result, dict(list(groups.items())[:MOST_ROWS]))
        caption = f"Every run, by {name}. The red mark is the best mean with that value."
        return Figure(f"by-{name}", drawing, caption)
    scored = [one for one in result.candidates if one.scores]
    bests = {group[0].settings[name]: group[0].mean for group in groups.values() if group[0].scores}
    if len(bests) == 1:
        return Paragraph(f"Only the runs with {name} {spelled(*bests)} did not diverge.")
    values = sorted(bests)
    x = [one.settings[name] for one in scored for _ in one.scores]
    y = _drawn(result, [score for one in scored for score in one.scores])
    every = -(-len(x) // MOST_DOTS)
    series = [Series("Each run", x[::every], y[::every], BLUE, "dots")]
    if len(values) <= MOST_TICKS or name == "size":
        series.append(Series("Best mean", values, _drawn(result, [bests[v] for v in values]), RED))
    drawing = chart(_value_axis(name, values), _score_axis(result, y), series)
    return Figure(f"by-{name}", drawing, f"Every run that did not diverge, by {name}.")


def _value_axis(name: str, values: list[float]) -> Axis:
    if values[0] <= 0 or values[-1] < 8 * values[0]:
        return linear_axis(name, values)
    ticks, gaps = values, np.diff(np.log(values))
    if gaps.min() < gaps.sum() / 12:  # the labels would run into each other
        low, high = int(np.floor(np.log10(values[0]))), int(np.ceil(np.log10(values[-1])))
        step = -(-(high - low) // MOST_TICKS)
        ticks = [10.0**power for power in range(low, high + step, step)]
    return Axis(f"{name} (logarithmic scale)", ticks, np.log)


def _drawn(result: SweepResult, scores: Sequence[Any]) -> np.ndarray:
    """Scores in a chart's units. A hopeless R² would squeeze all others into one point."""
    is_percentage = "%" in METRICS[result.metric].pattern
    return np.maximum(scores, LEAST_R2_DRAWN) * (100 if is_percentage else 1)


def _score_axis(result: SweepResult, drawn: np.ndarray) -> Axis:
    metric = METRICS[result.metric]
    title = f"{metric.heading}, %" if "%" in metric.pattern else metric.heading
    is_cut = drawn.min() == LEAST_R2_DRAWN
    return linear_axis(f"{title}, cut off at {LEAST_R2_DRAWN}" if is_cut else title, drawn)


def _dot_rows(result: SweepResult, groups: dict[str, list[Choice]]) -> Drawing:
    """A named row of dots for each group's runs, with a mark at its first candidate's mean."""
    rows = {
        name: _drawn(result, [score for one in group for score in one.scores])
        for name, group in groups.items()
    }
    axis = _score_axis(result, np.concatenate(list(rows.values())))
    left, right = min(4.6 * max(map(len, rows)), 220) + 16, WIDTH - 14
    bottom, top = 30, 30 + 15 * len(rows)
    drawing = Drawing(WIDTH, top + 4)
    vertical_grid(drawing, axis, (left, right), (bottom, top))
    for place, (name, scores) in enumerate(rows.items()):
        y, mean = top - 15 * place - 7.5, groups[name][0].mean
        drawing.add(label(left - 10, y - 3, name, "end", INK, left - 10))
        if mean is None:
            drawing.add(label(left + 4, y - 3, "diverged", "start", RED))
            continue
        x = axis.place(scores[:: -(-len(scores) * len(rows) // MOST_DOTS)], left, right)
        drawing.add(marks(Series(name, [], [], BLUE, "dots"), x, np.full(len(x), y)))
        x = axis.place(_drawn(result, [mean, mean]), left, right)
        drawing.add(marks(Series(name, [], [], RED), x, [y - 5, y + 5]))
    return drawing
