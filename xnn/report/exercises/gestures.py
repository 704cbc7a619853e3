"""The gesture exercise, written up."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from xnn.exercises.gestures import GesturesResult
from xnn.model.metrics import accuracy
from xnn.model.predictions import Predictions
from xnn.report.blocks import Block, Finding, Heading, Paragraph, Section, Table
from xnn.report.exercises.challenges import challenges
from xnn.report.exercises.equations import equations
from xnn.report.exercises.implementation import data_structures, optimisations
from xnn.report.exercises.improvements import improvements
from xnn.report.exercises.library import comparison
from xnn.report.parts import (
    compared,
    counted,
    design,
    loss_curve,
    percent,
    right,
    samples,
    worst_mistakes,
)

TITLE = "A network that sees a thumbs-down gesture"
WORDS = np.array(["not down", "down"])
APPLICATIONS = (
    "Networks trained by back-propagation are used where examples are plentiful and the rule is "
    "hard to write down. Recognising a hand's pose lets people control a television, a game or a "
    "car's dashboard without touching it, and is a step towards reading sign language. The same "
    "method reads postcodes and cheques, finds faults on production lines, flags card fraud and "
    "screens medical images. Small dense networks like this one suit short lists of measurements, "
    "and devices with little power. For large images, convolutional networks and transformers "
    "are usual, since they share their weights across the picture; they too learn by "
    "back-propagation."
)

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


def gestures_section(result: GesturesResult, after_digits: bool = False) -> Section:
    """The whole write-up. `after_digits`, it relies on their section for the forward pass."""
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
        design(result.model, result.method.recipe),
        *equations(result.model, result.method.recipe, recap=after_digits),
        *data_structures(result),
        *optimisations(result),
        Heading("Results"),
        Finding(_finding(result)),
        *([loss_curve("gestures-loss", result.losses)] if result.losses else []),
        *worst_mistakes("gestures-mistakes", test),
        *challenges(result),
        *comparison(result),
        *improvements(result),
        Heading("Applications"),
        Paragraph(APPLICATIONS),
        Heading("Every prediction"),
        _predictions("The test list, in its own order.", test, range(len(test.data))),
    ]
    headline = f"Thumbs down: the test accuracy of a {result.model.members[0].structure} network"
    return Section(TITLE, blocks, (percent(accuracy(test)), headline))


def better_gestures_section(result: GesturesResult) -> Section:
    """A second recipe on the same lists, to follow `gestures_section`."""
    test = _in_words(result.test)
    blocks = [
        Paragraph(result.method.reasons),
        design(result.model, result.method.recipe),
        Finding(_finding(result)),
        *worst_mistakes("gestures-best-mistakes", test),
    ]
    headline = "Thumbs down, from the edges of distorted images"
    return Section("The gestures, with better inputs", blocks, (percent(accuracy(test)), headline))


def abridged(section: Section, result: GesturesResult) -> Section:
    """A `section` for the terminal: its findings, and only the predictions that are wrong."""
    test = _in_words(result.test)
    wrong = sorted(test.mistakes().tolist())
    blocks: list[Block] = [
        *([_predictions("The mistakes.", test, wrong)] if wrong else []),
        *(block for block in section.blocks if isinstance(block, Finding)),
    ]
    return Section(section.title, blocks)


def _in_words(predictions: Predictions) -> Predictions:
    return replace(
        predictions, predicted=WORDS[predictions.predicted], known_labels=WORDS[predictions.labels]
    )


def _finding(result: GesturesResult) -> str:
    test, wrong = result.test, result.test.labels[result.test.mistakes()]
    return (
        f"The accuracy on the test list is {right(accuracy(test), test)}. That "
        f"{compared(accuracy(test), result.baseline)} always saying no, which scores "
        f"{right(result.baseline, test)}. The network misses "
        f"{counted(wrong.sum(), 'thumbs-down gesture')} and raises "
        f"{counted(len(wrong) - wrong.sum(), 'false alarm')}. On the training list it scores "
        f"{right(accuracy(result.train), result.train)}."
    )


def _predictions(caption: str, test: Predictions, images: Iterable[int]) -> Table:
    records = test.records()
    rows = [
        [
            *(one[key] for key in ("name", "label", "predicted")),
            percent(one["confidence"]),
            "right" if one["label"] == one["predicted"] else "wrong",
        ]
        for one in (records[image] for image in images)
    ]
    header = ["Image", "Label", "Predicted", "Confidence", "Result"]
    wrong = frozenset(n for n, row in enumerate(rows) if row[-1] == "wrong")
    return Table(caption, header, rows, "<<<><", wrong)
