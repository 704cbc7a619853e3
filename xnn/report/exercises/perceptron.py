"""The perceptron exercise, written up."""

import numpy as np

from xnn.exercises.perceptron import PerceptronResult
from xnn.report.blocks import (
    BLUE,
    RED,
    Block,
    Figure,
    Finding,
    Formula,
    Heading,
    Paragraph,
    Section,
    Table,
)
from xnn.report.charts import Axis, Series, chart, linear_axis
from xnn.report.parts import compared, counted, percent
from xnn.report.pictures import encoded, panels, picture, signed_colour, signed_grey

REGIONS = (
    *("upper left", "top", "upper right"),
    *("left", "centre", "right"),
    *("lower left", "bottom", "lower right"),
)


def perceptron_section(result: PerceptronResult) -> Section:
    best = float(result.accuracies[-1].mean())
    return Section(
        f"A perceptron that recognises the digit {result.digit}",
        [*_method(result), Heading("Results"), *_results(result), *_weights(result)],
        (
            percent(best),
            f"{result.digit} or not {result.digit}: the test accuracy of one sigmoid unit",
        ),
        _weight_files(result),
    )


def _weight_picture(result: PerceptronResult) -> np.ndarray:
    """The weights of the pixels, each in its pixel's place. A table's weights make one row."""
    return result.weights[:-1].reshape(result.train.image_shape or (1, -1))


def _method(result: PerceptronResult) -> list[Block]:
    recipe, weights = result.recipe, len(result.weights)
    return [
        Paragraph(
            f"One unit with {weights:,} weights decides whether an image shows the digit "
            f"{result.digit}. There is a weight for each of the {weights - 1:,} pixels, and one "
            "for a bias input that is fixed at −1. The output is g(W·x), where g is the sigmoid, "
            "and the answer is yes when it exceeds 0.5. The weights start random. Each example x, "
            f"with y = 1 for the digit {result.digit} and 0 for any other, then moves all of them "
            "at once:"
        ),
        Formula(["Err = y − g(W·x)", "W ← W + α · Err · g'(W·x) · x"]),
        Paragraph(
            f"The rate is α = {recipe.rate:g}, and training makes T = {recipe.epochs} passes. At "
            f"each size the unit was trained {counted(result.accuracies.shape[1], 'time')}, each "
            f"time on a new random subset of the {len(result.train):,} training images, and tested "
            f"on {len(result.test):,} images that are in no subset."
        ),
    ]


def _results(result: PerceptronResult) -> list[Block]:
    sizes, scores, means = result.sizes, result.accuracies, result.accuracies.mean(axis=1)
    runs, never = scores.shape[1], f"never saying {result.digit}"
    finding = f"With {sizes[-1]:,} training examples the mean score is {percent(means[-1])}"
    if len(sizes) > 1:
        finding += f", against {percent(means[0])} with {sizes[0]:,}"
    finding += (
        f". That {compared(means[-1], result.baseline)} {never}, which scores "
        f"{percent(result.baseline)}."
    )
    if len(sizes) > 1 and runs > 1:
        spreads = 100 * np.ptp(scores, axis=1)
        finding += (
            f" The best and worst runs lie {spreads[0]:.1f} points apart at the smallest size, and "
            f"{spreads[-1]:.1f} at the largest."
        )
    header = ["Examples", *(f"Run {run + 1}" for run in range(runs)), "Mean"]
    rows = [
        [f"{size:,}", *(f"{100 * score:.2f}" for score in (*row, row.mean()))]
        for size, row in zip(sizes, scores, strict=True)
    ]
    drawing = chart(
        Axis("Training examples (logarithmic scale)", sizes, np.log),
        linear_axis("% correct", 100 * np.append(scores, result.baseline)),
        [
            Series("Each run", np.repeat(sizes, runs), 100 * scores.ravel(), BLUE, "dots"),
            Series("Mean", sizes, 100 * means),
            Series(never.capitalize(), sizes, [100 * result.baseline] * len(sizes), RED, "dashed"),
        ],
    )
    return [
        Finding(finding),
        Table("Percentage of test images answered correctly.", header, rows, ">" * len(header)),
        Figure("perceptron-curve", drawing, "Test score against the size of the training set."),
    ]


def _weights(result: PerceptronResult) -> list[Block]:
    weights, digit, train = _weight_picture(result), result.digit, result.train
    wanted = np.asarray(train.y).astype(str) == digit
    average = train.x[wanted].mean(axis=0).reshape(weights.shape)
    pictures = {
        "Weights: blue for, red against": signed_colour(weights),
        "The same in grey, as in the PGM file": signed_grey(weights),
        f"The average {digit}": average / (average.max() or 1),
    }
    return [
        Heading("What the weights show"),
        Paragraph(
            "Each weight is drawn in the place of its pixel. Ink on a positive weight (blue, or "
            f"light grey) is evidence for the digit {digit}, and ink on a negative one (red, or "
            "dark grey) is evidence against it. A pixel that is never inked keeps its small random "
            f"start. Here the positive weights are strongest at the {_region(weights)}, and the "
            f"negative ones at the {_region(-weights)}. The weight of the bias input is "
            f"{result.weights[-1]:.2f}, which the weighted ink must exceed for a yes; the average "
            f"{digit} comes to {(average * weights).sum():.2f}. This unit "
            f"recognises {percent(result.found)} of the test images that show the digit {digit}."
        ),
        Figure(
            "perceptron-weights",
            panels(pictures),
            f"The {weights.size:,} weights after the last run on {result.sizes[-1]:,} examples.",
        ),
    ]


def _region(weights: np.ndarray) -> str:
    """The ninth of the picture where the weights have the largest sum."""
    bands = np.array_split(weights, 3)
    sums = [part.sum() for band in bands for part in np.array_split(band, 3, axis=1)]
    return REGIONS[np.argmax(sums)]


def _weight_files(result: PerceptronResult) -> dict[str, bytes]:
    """The weights as a PGM file with a pixel each, and as a larger PNG in colour."""
    weights = _weight_picture(result)
    return {
        "perceptron-weights.pgm": encoded(picture(signed_grey(weights), max(weights.shape)), "PPM"),
        "figures/perceptron-weights.png": encoded(picture(signed_colour(weights), 560), "PNG"),
    }
