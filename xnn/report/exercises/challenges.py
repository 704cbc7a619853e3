"""The difficulties that a gesture run met, written up."""

import math

import numpy as np

from xnn.exercises.gestures import GesturesResult
from xnn.exercises.plateau import MARGIN, Plateau
from xnn.model.metrics import accuracy, balanced_accuracy
from xnn.report.blocks import BLUE, GREEN, RED, Block, Figure, Heading, Paragraph
from xnn.report.charts import Series, chart, linear_axis
from xnn.report.parts import counted, parameter_count, percent

EVEN_SHARE = 0.4  # the least that the smaller class has, if the classes count as even


def challenges(result: GesturesResult) -> list[Block]:
    blocks: list[Block] = [Heading("Challenges")]
    if (plateau := result.plateau) and plateau.losses:
        penalty = " That loss includes the L2 penalty." if result.method.recipe.alpha else ""
        blocks.append(Paragraph(_start(plateau) + penalty + _cause(plateau, result)))
        if plateau.is_slow:
            blocks.append(_first_epochs(plateau))
    return [*blocks, Paragraph(_classes(result)), Paragraph(_gap(result))]


def _start(plateau: Plateau) -> str:
    constant = (
        f"A constant guess, which ignores the image, has a loss of {plateau.constant_loss:.3g}."
    )
    below = f"{percent(MARGIN, 0)} below that"
    if not plateau.has_ended:
        return (
            f"The loss stayed high. {constant} In {counted(plateau.epochs, 'epoch')}, the "
            f"network's loss never came {below}."
        )
    verdict = "The start was slow" if plateau.is_slow else "The start was not slow"
    return f"{verdict}. {constant} The network's loss came {below} in epoch {plateau.epochs + 1:,}."


def _cause(plateau: Plateau, result: GesturesResult) -> str:
    control, recipe = plateau.control, result.method.recipe
    if control is None:
        return ""
    outcome = (
        f"got there in epoch {control.epochs + 1:,}"
        if control.has_ended
        else f"had not got there after {counted(control.epochs, 'epoch')}"
    )
    text = (
        f" The weights began within ±{recipe.initial_range:g}. A second run, the same but for "
        f"larger initial weights scaled to each layer, {outcome}"
    )
    if not plateau.control_is_faster:
        return f"{text}, so this does not show that the small weights were the cause."
    text += ", so the tiny weights held training back."
    if recipe.hidden:
        text += (
            " They make the hidden units answer almost alike for every image, and they shrink the "
            "error that is passed back to those units."
        )
    return text


def _first_epochs(plateau: Plateau) -> Figure:
    epochs, losses = np.arange(1, len(plateau.losses) + 1), [*plateau.losses, plateau.constant_loss]
    series = [Series("This run", epochs, plateau.losses, BLUE)]
    if control := plateau.control:
        own = epochs[: len(control.losses)]
        series.append(Series("From larger weights", own, control.losses, GREEN))
        losses += control.losses
    level = [plateau.constant_loss] * 2
    series.append(Series("A constant guess", [0, len(epochs)], level, RED, "dashed"))
    across = linear_axis("Epoch", [0, len(epochs)], least_step=1)
    drawing = chart(across, linear_axis("Mean loss", losses), series, 145)
    return Figure("gestures-start", drawing, f"The loss in the first {len(epochs):,} epochs.")


def _classes(result: GesturesResult) -> str:
    labels, test = result.train.labels, result.test
    share = float(labels.mean())
    counts = f"{labels.sum():,} of the {len(labels):,} training images ({percent(share)})"
    if share in (0, 1):
        text = f"The training list has only one class: {counts} show a thumbs-down."
    elif EVEN_SHARE <= share <= 1 - EVEN_SHARE:
        text = f"The classes are about equal: {counts} show a thumbs-down."
    else:
        text = (
            f"The classes are unequal: {counts} show a thumbs-down. Always saying "
            f"{'no' if share < 0.5 else 'yes'} scores {percent(max(share, 1 - share))} on that "
            "list, so accuracy alone can flatter a network."
        )
    down, other = (test.predicted[test.labels == label] == label for label in (1, 0))
    if not (len(down) and len(other)):
        return f"{text} The test list has only one class, so it cannot measure the other."
    return (
        f"{text} On the test list, the network is right on {down.sum():,} of the {len(down):,} "
        f"thumbs-down images ({percent(down.mean())}) and {other.sum():,} of the {len(other):,} "
        f"others ({percent(other.mean())}). The mean of the two, the balanced accuracy, is "
        f"{percent(balanced_accuracy(test))}; any constant answer has 50%."
    )


def _gap(result: GesturesResult) -> str:
    seen, unseen = accuracy(result.train), accuracy(result.test)
    trained, tested = len(result.train.data), len(result.test.data)
    scores = f"{percent(seen)} on the training list and {percent(unseen)} on the test list"
    grain = f"One test image is worth {100 / tested:.1f} points."
    if seen <= unseen:
        return f"The network does no worse on new images: it scores {scores}. {grain}"
    text = f"The network scores {scores}: a gap of {100 * (seen - unseen):.1f} points."
    error = math.sqrt(seen * (1 - seen) / trained + unseen * (1 - unseen) / tested)
    if seen - unseen <= 2 * error:
        return f"{text} That is within two standard errors, and may be chance. {grain}"
    text += (
        " That is more than two standard errors, so part of what it learnt does not carry over to "
        "the test images."
    )
    if (size := parameter_count(result.model)) > trained:
        text += f" With {size:,} weights and biases for {trained:,} images, it has room to overfit."
    return text
