"""The ten-digit exercise, written up."""

import math

from xnn.exercises.digits import DigitsResult, DigitsRun
from xnn.report.blocks import Finding, Heading, Paragraph, Section, Table
from xnn.report.exercises.equations import equations
from xnn.report.parts import confusion, counted, design, loss_curve, percent, worst_mistakes


def digits_section(result: DigitsResult) -> Section:
    predictions, last = result.predictions, result.runs[-1]
    recipe = result.method.recipe_for(last.size + last.drawn)
    blocks = [
        Paragraph(
            "A network is trained by back-propagation to name the digit in an image: it picks "
            "the digit with the highest output. At each training-set size it starts from random "
            f"weights, and is tested on {len(predictions.data):,} images that it has not seen."
        ),
        Heading("Design"),
        Paragraph(result.method.reasons),
        *([Paragraph(_drawn(last))] if last.drawn else []),
        design(result.model, recipe),
        *equations(result.model, recipe),
        Heading("Results"),
        Finding(_finding(result)),
        _error_rates(result),
        Heading(f"Training on {counted(last.size, 'example')}"),
        loss_curve("digits-loss", last.losses),
        *confusion("digits-confusion", predictions),
        *worst_mistakes("digits-mistakes", predictions),
    ]
    members = result.model.members
    what = f"a {members[0].structure} network"
    if len(members) > 1:
        what = f"an ensemble of {len(members)} networks of {members[0].structure}"
    headline = f"Every digit: the test accuracy of {what}"
    return Section("A network that reads every digit", blocks, (percent(last.accuracy), headline))


def _drawn(run: DigitsRun) -> str:
    return (
        "Much of the world writes a 1 with an upstroke, a 7 with a bar and a 9 with a curled tail, "
        "which are rare in American collections such as MNIST. So xnn draws digits of its own from "
        "pen strokes, in these forms and in the usual ones, and the network trains on them too: "
        f"{run.drawn:,} beside the {run.size:,} real images, and in proportion at any smaller "
        "size. The sizes and error rates below count only real images."
    )


def _finding(result: DigitsResult) -> str:
    first, last, tested = result.runs[0], result.runs[-1], len(result.predictions.data)
    error = 1 - last.accuracy
    text = (
        f"Trained on {counted(last.size, 'image')}, the network misreads "
        f"{len(result.predictions.mistakes()):,} of {tested:,} test images: an error rate of "
        f"{percent(error, 2)}, with a standard error of "
        f"{100 * math.sqrt(error * last.accuracy / tested):.2f} points."
    )
    if first is not last:
        text += f" Trained on {first.size:,}, its error rate is {percent(1 - first.accuracy, 2)}."
    return text


def _error_rates(result: DigitsResult) -> Table:
    rows = [
        [
            f"{run.size:,}",
            *(percent(x, 2) for x in (1 - run.train_accuracy, 1 - run.accuracy, run.accuracy)),
        ]
        for run in result.runs
    ]
    header = ["Examples", "Training error", "Test error", "Test accuracy"]
    return Table("Error rates at each training-set size.", header, rows, ">>>>")
