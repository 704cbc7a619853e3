"""A run of `xnn train`, written up."""

import numpy as np

from xnn.model.metrics import METRICS, accuracy, by_target, score_name, scores, usual_metric
from xnn.model.predictions import Predictions
from xnn.report.blocks import (
    BLUE,
    GREEN,
    RED,
    Block,
    Figure,
    Finding,
    Heading,
    Paragraph,
    Section,
    Table,
)
from xnn.report.charts import Series, chart, curve, linear_axis
from xnn.report.data import data_section
from xnn.report.decisions import class_scores, decision_blocks, ranking_sentence
from xnn.report.effects import column_blocks
from xnn.report.forecast import forecast
from xnn.report.parts import (
    compared,
    confusion,
    counted,
    design,
    loss_curve,
    percent,
    worst_mistakes,
)
from xnn.report.series import against_naive, series_blocks
from xnn.report.words import word_blocks
from xnn.workflows.combine.result import NO_NEW_ROWS, TrainingResult, Validated
from xnn.workflows.series.backtests import Backtests

MOST_ROWS, MOST_TARGETS, MOST_DOTS = 20, 6, 400
LIKE_TRAINING = "on random folds, which resemble the training rows,"


def training_sections(result: TrainingResult) -> list[Section]:
    return [
        _results(result),
        data_section(result.rows, result.plan, result.scenario.splits, result.notes),
        _training(result),
    ]


def _results(result: TrainingResult) -> Section:
    part, predictions = result.judged_on, result.predictions[result.judged_on]
    if not result.has_score:
        return Section("Results", [Finding(NO_NEW_ROWS), _metrics(result)], ("–", "no score"))
    values, examples = scores(predictions), counted(len(predictions.data), "example")
    where, caveat = f"on the {part} set of {examples}", ""
    if part == "validation" and result.plan.is_ensemble:
        where = f"out of fold, over {examples}"
    if part == "validation" and result.scenario.splitter.is_unfamiliar:
        where = f"{result.scenario.splitter.scored_on}, over {examples} that were held out"
    if part == "training":
        caveat = " No examples were held out, so expect less on new ones."
    elif part == "validation" and result.refit_epochs:
        caveat = " The saved model was then retrained on those examples too."
    outputs, usual, name = predictions.outputs, usual_metric(predictions), result.leading_metric
    by_ranking = usual == "auc"
    place = f"on the {part} set"
    if part == "validation":
        place = _held_place(result, result.validations[0])
    headline = METRICS[name].show(values[name]), f"{METRICS[name].title} {place}"
    finding = _finding(predictions, values, where, by_ranking) + caveat
    finding += _other_scores(result, usual)
    if result.plan.leak:
        finding += f" {result.plan.leak}"
    if predictions.weight is not None:
        finding += " Every score counts the rows by their weights."
    if result.backtests:
        return _of_series(result, result.backtests, finding)
    blocks: list[Block] = [Finding(finding), _metrics(result), *_each_target(predictions)]
    forecasts = next(filter(None, map(forecast, result.validations)), [])
    about_columns = [*forecasts, *column_blocks(result), *word_blocks(result)]
    if predictions.is_regression:
        return Section("Results", [*blocks, *about_columns, *_residuals(predictions)], headline)
    blocks.append(class_scores(predictions))
    if by_ranking or (outputs.is_binary and result.model.inputs.image_shape is None):
        blocks += decision_blocks(predictions)
    blocks += about_columns
    if not outputs.multilabel:
        mistakes = *confusion("confusion", predictions), *worst_mistakes("mistakes", predictions)
        blocks += [Heading("Mistakes"), *mistakes]
    return Section("Results", blocks, headline)


def _of_series(result: TrainingResult, backtests: Backtests, finding: str) -> Section:
    """The results of a model that reads each series' past."""
    first, headline = against_naive(result.model, backtests)
    blocks = [Finding(first + finding), _metrics(result), *series_blocks(result.model, backtests)]
    if result.plan.series and not result.plan.series.stands_alone:
        blocks += [*column_blocks(result), *word_blocks(result)]
    return Section("Results", blocks + _residuals(result.predictions[result.judged_on]), headline)


def _finding(
    predictions: Predictions, values: dict[str, float | None], where: str, by_ranking: bool
) -> str:
    """The main result, in the terms that matter for the task."""
    outputs, shown = predictions.outputs, {n: METRICS[n].show(x) for n, x in values.items()}
    if outputs.head and (quantile := outputs.head.quantile):
        below = predictions.mean(predictions.labels <= predictions.predicted)
        return (
            f"The pinball loss is {shown['pinball']} {where}. The model predicts the {quantile:g} "
            f"quantile, and {percent(below)} of the true values lie at or below its predictions."
        )
    if predictions.is_regression:
        text = f"R² is {shown['r2']} {where}. Always predicting the mean would score 0."
        return f"The mean deviance is {shown['deviance']}. {text}" if values["deviance"] else text
    if (
        outputs.is_binary
        and values["auc"] is not None
        and (by_ranking or outputs.threshold is not None)
    ):
        return ranking_sentence(next(predictions.decisions()), where, outputs.threshold)
    if by_ranking or outputs.multilabel:
        return (
            f"The AUC is {shown['auc']} {where}, and the average precision "
            f"{shown['average_precision']}. Both are means over the classes."
        )
    right, places = accuracy(predictions), np.unique_inverse(predictions.labels).inverse_indices
    totals = np.bincount(places, predictions.weight)
    baseline = totals.max() / totals.sum()
    is_noise = 0 < right - baseline < 2 * np.sqrt(baseline * (1 - baseline) / len(places))
    verb = "is within noise of" if is_noise else compared(right, baseline)
    return (
        f"The accuracy is {percent(right, 2)} {where}. That {verb} always "
        f"predicting the commonest class, which scores {percent(baseline)}."
    )


def _held_place(result: TrainingResult, held: Validated) -> str:
    usual = "out of fold" if result.plan.is_ensemble else "on the validation set"
    usual = usual if len(result.plan.scenarios) == 1 else "on random folds"
    return held.scenario.splitter.scored_on or usual


def _other_scores(result: TrainingResult, name: str) -> str:
    """A sentence for each validation but the one that is quoted."""
    if len(result.plan.scenarios) == 1:
        return ""
    others = result.validations[1:] if result.judged_on == "validation" else result.validations
    metric = METRICS[name]
    subject = (
        "it" if name == score_name(result.plan.problem.is_regression) else f"the {metric.title}"
    )
    sentences = []
    for one in others:
        place = one.scenario.splitter.scored_on or LIKE_TRAINING
        shown = metric.show(metric.function(one.predictions))
        sentences.append(f" {place[0].upper()}{place[1:]} {subject} is {shown}.")
    return "".join(sentences)


def _metrics(result: TrainingResult) -> Table:
    shown = {"This model, on the test set": result.predictions.get("test")}
    for one in result.validations:
        shown[f"This model, {_held_place(result, one)}"] = one.predictions
    for one in result.validations[:1]:
        shown[f"A linear model, {_held_place(result, one)}"] = one.linear
        naive = result.backtests and result.backtests.naive
        shown[f"Seasonal naive, {_held_place(result, one)}"] = naive
    values = {title: scores(one) for title, one in shown.items() if one}
    values = values or {"This model, on the training set": scores(result.predictions["training"])}
    names = [name for name in METRICS if any(row.get(name) is not None for row in values.values())]
    rows = [[title, *(METRICS[n].show(row[n]) for n in names)] for title, row in values.items()]
    header = ["", *(METRICS[name].heading for name in names)]
    return Table("Metrics.", header, rows, "<" + ">" * len(names))


def _each_target(predictions: Predictions) -> list[Block]:
    if not (targets := list(by_target(predictions).items())[:MOST_ROWS]):
        return []
    rows = [[name[:40], *(METRICS[n].show(x) for n, x in own.items())] for name, own in targets]
    header = ["Target", *(METRICS[name].heading for name in targets[0][1])]
    return [
        Table(
            "Each target, in its own units. The table above has their means.", header, rows, "<>>>"
        )
    ]


def _residuals(predictions: Predictions) -> list[Block]:
    """For each target, a chart and the largest errors."""
    count, blocks = len(predictions.data), list[Block]()
    columns = (part.reshape(count, -1).T for part in (predictions.labels, predictions.predicted))
    pairs = list(zip(*columns, strict=True))[:MOST_TARGETS]
    for place, (labels, predicted) in enumerate(pairs):
        if not len(known := np.flatnonzero(~np.isnan(labels))):
            continue
        shown = known[:: -(-len(known) // MOST_DOTS)]
        x, y = labels[shown], predicted[shown]
        axis = linear_axis("True value", [x, y])
        ends = [axis.ticks[0], axis.ticks[-1]]
        series = [
            Series(counted(len(x), "example"), x, y, BLUE, "dots"),
            Series("Exactly right", ends, ends, RED, "dashed"),
        ]
        drawing = chart(axis, axis._replace(title="Predicted"), series, 280)
        worst = np.argsort(-abs(predicted - labels), kind="stable")
        worst = worst[: min(len(known), MOST_ROWS // len(pairs))]
        rows = [
            [predictions.data.names[row], f"{labels[row]:.10g}", f"{predicted[row]:.7g}"]
            for row in worst
        ]
        names, header = predictions.outputs.names, ["Example", "True value", "Predicted"]
        blocks += [
            Heading(f"Errors in {names[place] if names else f'target {place + 1}'}"),
            Figure(
                f"predictions-{place + 1}" if place else "predictions",
                drawing,
                "Predictions against true values.",
            ),
            Table("The largest errors.", header, rows, "<>>", in_terminal=False),
        ]
    return blocks


def _training(result: TrainingResult) -> Section:
    plan, history = result.plan, result.history
    epochs, examples = len(history.losses), result.rows.stands_for(plan.trials[0].split)
    text = f"Training ran for {counted(epochs, 'epoch')} on {examples:,} examples."
    if plan.is_ensemble:
        ways = len(plan.scenarios[0].splits)
        text = (
            f"Each member of the ensemble was trained on one of {ways} cross-validation splits. "
            "The model is a weighted mean of their outputs, and each member's share was chosen on "
            "the held-out examples. The details below are of the first network, which trained for "
            f"{counted(epochs, 'epoch')} on {examples:,} examples."
        )
    if forecaster := result.model.forecaster:
        text = (
            f"{counted(len(forecaster.readers), 'network')} read the past of each series. The "
            f"model's file holds up to {counted(forecaster.lags.memory, forecaster.calendar.unit)} "
            f"of it. The rest of this section is about the members that read no past. {text}"
        )
    blocks: list[Block] = [design(result.model, plan.recipe)]
    if history.losses:
        blocks.append(loss_curve("loss", history.losses))
    if len(history.scores) > 1:
        text += f" The weights after epoch {result.best_epoch} did best in validation."
        title, scale = ("R²", 1) if result.plan.problem.is_regression else ("% correct", 100)
        values = [scale * score for score in history.scores]
        drawing = curve(title, "Validation set", values, GREEN, epochs)
        blocks.append(Figure("validation", drawing, "The validation score during training."))
    if result.refit_epochs:
        text += (
            " To learn from the held-out examples too, the saved model was then "
            f"retrained on all of them, for {counted(result.refit_epochs, 'epoch')}."
        )
    scenarios = [one for one in plan.scenarios if one.familiar]
    for scenario, specialist in zip(scenarios, result.model.specialists, strict=False):
        members = counted(len(specialist.members), "other member")
        text += f" It answers {scenario.splitter.scored_on} with {members}, selected for such rows."
    first, *others = result.model.all_members
    headline = (first.structure, f"network, after {counted(epochs, 'epoch')}")
    if others:
        headline = (str(1 + len(others)), "members in the ensemble")
    if forecaster:
        headline = (str(len(forecaster.readers)), "networks read each series' past")
    return Section("Training", [Paragraph(text), *blocks], headline)
