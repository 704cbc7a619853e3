"""The gesture exercise, written up."""

from dataclasses import replace

import numpy as np

from xnn.experiments.gestures import GesturesResult
from xnn.jobs.answers import Answers
from xnn.report.blocks import Finding, Heading, Paragraph, Section, Table
from xnn.report.parts import (
    compared,
    counted,
    design,
    loss_curve,
    percent,
    samples,
    structure,
    worst_mistakes,
)

TITLE = "A network that sees a thumbs-down gesture"
WORDS = np.array(["not down", "down"])

NOT_RUN = Section(
    TITLE,
    [
        Finding(
            "The gesture images do not come with xnn. To add this part, run "
            "xnn report --gestures DIR, where DIR holds downgesture_train.list, "
            "downgesture_test.list and the PGM files that they name."
        )
    ],
)


def gestures_section(result: GesturesResult) -> Section:
    train, test = _in_words(result.train), _in_words(result.test)
    blocks = [
        Paragraph(
            "An image counts as a thumbs-down when its file's own name contains “down”. Of the "
            f"{len(train.data):,} images in the training list, {result.train.labels.sum():,} do; "
            f"of the {len(test.data):,} in the test list, {result.test.labels.sum():,}. The "
            "network has one output, and answers “down” when that exceeds 0.5."
        ),
        samples("gestures-samples", train.data, train.labels, most=10),
        Heading("Design"),
        Paragraph(result.method.reasons),
        design(result.model, result.method.recipe, train.data),
        Heading("Results"),
        Finding(_finding(result)),
        loss_curve("gestures-loss", result.losses),
        *worst_mistakes("gestures-mistakes", test),
        Heading("Every prediction"),
        _predictions(test),
    ]
    headline = f"Thumbs down: the test accuracy of a {structure(result.model)} network"
    return Section(TITLE, blocks, (percent(test.score()), headline))


def better_gestures_section(result: GesturesResult) -> Section:
    """A second recipe on the same lists, to follow `gestures_section`."""
    test = _in_words(result.test)
    blocks = [
        Paragraph(result.method.reasons),
        design(result.model, result.method.recipe, result.train.data),
        Finding(_finding(result)),
        *worst_mistakes("gestures-best-mistakes", test),
    ]
    headline = "Thumbs down, from the edges of distorted images"
    return Section("The gestures, with better inputs", blocks, (percent(test.score()), headline))


def _in_words(answers: Answers) -> Answers:
    return replace(answers, predicted=WORDS[answers.predicted], known_labels=WORDS[answers.labels])


def _finding(result: GesturesResult) -> str:
    def right(score: float, answers: Answers) -> str:
        return f"{round(score * len(answers.data))}/{len(answers.data)} ({percent(score)})"

    test, wrong = result.test, result.test.labels[result.test.mistakes()]
    return (
        f"The accuracy on the test list is {right(test.score(), test)}. That "
        f"{compared(test.score(), result.baseline)} always saying no, which scores "
        f"{right(result.baseline, test)}. The network misses "
        f"{counted(wrong.sum(), 'thumbs-down gesture')} and raises "
        f"{counted(len(wrong) - wrong.sum(), 'false alarm')}. On the training list it scores "
        f"{right(result.train.score(), result.train)}."
    )


def _predictions(test: Answers) -> Table:
    rows = [
        [
            *(one[key] for key in ("name", "label", "predicted")),
            percent(one["confidence"]),
            "right" if one["label"] == one["predicted"] else "wrong",
        ]
        for one in test.records()
    ]
    header = ["Image", "Label", "Predicted", "Confidence", "Result"]
    caption = "The test list, in its own order."
    return Table(caption, header, rows, "<<<><", frozenset(test.mistakes().tolist()))
