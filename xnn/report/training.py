"""A run of `xnn train`, written up."""

import numpy as np

from xnn.jobs.answers import Answers, labels_of
from xnn.jobs.train import Trained
from xnn.report.blocks import (
    BLUE,
    GREEN,
    RED,
    Block,
    Facts,
    Figure,
    Finding,
    Heading,
    Paragraph,
    Section,
    Table,
)
from xnn.report.charts import Series, chart, curve, linear_axis
from xnn.report.parts import (
    compared,
    confusion,
    counted,
    design,
    loss_curve,
    percent,
    samples,
    structure,
    worst_mistakes,
)
from xnn_data import Dataset

MOST_ROWS, MOST_COLUMNS, MOST_DOTS = 20, 6, 400


def training_sections(trained: Trained, notes: list[str]) -> list[Section]:
    """Results, then the data, then training. `notes` are what the readers had to say."""
    return [_results(trained), _data(trained, notes), _training(trained)]


def _results(trained: Trained) -> Section:
    part, answers = trained.judged_on, trained.answers[trained.judged_on]
    where = f"on the {part} set of {counted(len(answers.data), 'example')}"
    caveat = ""
    if part == "training":
        caveat = " No examples were held out, so expect less on new ones."
    elif part == "validation" and trained.refit_epochs:
        caveat = " The saved model was then trained anew, on those examples too."
    if answers.is_regression:
        finding = (
            f"R² is {answers.score():.3f} {where}, where always guessing their mean scores 0. The "
            f"root-mean-square error is {answers.rmse():.4g}."
        )
        blocks = [Finding(finding + caveat), *_residuals(answers)]
        return Section("Results", blocks, (f"{answers.score():.3f}", f"R² on the {part} set"))
    baseline = np.unique(answers.labels, return_counts=True)[1].max() / len(answers.data)
    finding = (
        f"The accuracy is {percent(answers.score(), 2)} {where}. That "
        f"{compared(answers.score(), baseline)} always naming its commonest class, which scores "
        f"{percent(baseline)}."
    )
    blocks = [
        Finding(finding + caveat),
        _class_scores(answers),
        Heading("Mistakes"),
        *confusion("confusion", answers),
        *worst_mistakes("mistakes", answers),
    ]
    return Section("Results", blocks, (percent(answers.score()), f"accuracy on the {part} set"))


def _class_scores(answers: Answers) -> Table:
    labels, said = answers.class_numbers()
    counts = (
        np.bincount(x, minlength=len(answers.classes)) for x in (labels, said, said[said == labels])
    )
    rows = [
        [
            str(name),
            f"{examples:,}",
            percent(right / named) if named else "–",
            percent(right / examples) if examples else "–",
            f"{2 * right / (examples + named):.3f}",
        ]
        for name, examples, named, right in zip(answers.classes, *counts, strict=True)
    ]
    caption = (
        "Scores by class. Precision is the share of a class's answers that were right, and recall "
        "the share of its examples that were found."
    )
    header = ["Class", "Examples", "Precision", "Recall", "F1"]
    return Table(caption, header, rows, "<>>>>", in_terminal=len(rows) <= MOST_ROWS)


def _residuals(answers: Answers) -> list[Block]:
    shown = slice(None, None, -(-len(answers.data) // MOST_DOTS))
    labels, predicted = answers.labels[shown], answers.predicted[shown]
    axis = linear_axis("True value", [labels, predicted])
    ends = [axis.ticks[0], axis.ticks[-1]]
    series = [
        Series(counted(len(labels), "example"), labels, predicted, BLUE, "dots"),
        Series("Exactly right", ends, ends, RED, "dashed"),
    ]
    drawing = chart(axis, axis._replace(title="Predicted"), series, 280)
    rows = [
        [answers.data.names[row], f"{answers.labels[row]:.6g}", f"{answers.predicted[row]:.6g}"]
        for row in answers.mistakes()[:MOST_ROWS]
    ]
    header = ["Example", "True value", "Predicted"]
    return [
        Figure("predictions", drawing, "Predictions against true values."),
        Heading("Mistakes"),
        Table("The largest errors.", header, rows, "<>>", in_terminal=False),
    ]


def _data(trained: Trained, notes: list[str]) -> Section:
    plan = trained.plan
    data, sizes = plan.train, {name: len(one.data) for name, one in trained.answers.items()}
    parts = {**sizes, "training": len(data)}.items()
    rows = [(f"{name.capitalize()} set", counted(size, "example")) for name, size in parts]
    task = "regression" if plan.classes is None else f"{len(plan.classes):,} classes"
    blocks = [
        Facts("How the examples were divided.", [("Task", task), *reversed(rows)]),
        *map(Paragraph, notes),
        samples("samples", data, labels_of(data)) if data.image_shape else _first_rows(data),
    ]
    return Section("Data", blocks, (f"{sizes['training']:,}", f"training examples; {task}"))


def _first_rows(data: Dataset) -> Table:
    inputs = data.x.shape[1]
    names = (data.columns or [f"Input {column}" for column in range(inputs)])[:MOST_COLUMNS]
    rows = [
        [name, *("empty" if np.isnan(value) else f"{value:.6g}" for value in row), str(label)]
        for row, name, label in zip(
            data.x[:5, :MOST_COLUMNS], data.names, labels_of(data), strict=False
        )
    ]
    caption = f"The first training examples as read, in {len(names)} of their {inputs:,} columns."
    align = "<" + ">" * (len(names) + 1)
    return Table(caption, ["Example", *names, "Label"], rows, align, in_terminal=False)


def _training(trained: Trained) -> Section:
    plan, epochs = trained.plan, len(trained.losses)
    text = f"Training ran for {counted(epochs, 'epoch')} on {len(plan.train):,} examples."
    blocks: list[Block] = [design(trained.model, plan.recipe, plan.train)]
    if trained.losses:
        blocks.append(loss_curve("loss", trained.losses))
    if len(trained.scores) > 1:
        text += f" The weights after epoch {trained.best_epoch} did best on the validation set."
        title, scale = ("R²", 1) if plan.classes is None else ("% correct", 100)
        drawing = curve(title, "Validation set", [scale * x for x in trained.scores], GREEN)
        blocks.append(Figure("validation", drawing, "The validation score after each epoch."))
    if trained.refit_epochs:
        text += (
            " With so few examples the held-out ones would be missed, so the saved model was "
            f"trained anew on all of them, for {counted(trained.refit_epochs, 'epoch')}."
        )
    headline = (structure(trained.model), f"network, after {counted(epochs, 'epoch')}")
    return Section("Training", [Paragraph(text), *blocks], headline)
