"""What would improve a gesture run, chosen by its settings and its results."""

from collections.abc import Iterator

from xnn.exercises.gestures import GesturesResult
from xnn.model.metrics import accuracy
from xnn.report.blocks import Block, Facts, Heading, Paragraph
from xnn.report.parts import counted


def improvements(result: GesturesResult) -> list[Block]:
    text = (
        "These changes suit this run's settings and results. What each does to the score was not "
        "measured. Choose among them by cross-validation on the training list, so that the "
        "test list stays a fair test."
    )
    rows = [*_of_training(result), *_of_generalisation(result)]
    return [
        Heading("What would improve the implementation"),
        Paragraph(text),
        Facts("Possible improvements, with the options that make them.", rows),
    ]


def _of_training(result: GesturesResult) -> Iterator[tuple[str, str]]:
    recipe, library, plateau = result.method.recipe, result.library, result.plateau
    if recipe.loss == "squared_error":
        text = (
            "The squared error's delta has the factor g'(z), which is near zero when an output is "
            "confidently wrong. Cross-entropy cancels it, so such examples still teach"
        )
        yield "Cross-entropy", f"{text} (--loss log_loss)."
    if recipe.solver == "sgd":
        text = (
            "Gradient descent has one rate for every weight. Adam scales each weight's step, and "
            "L-BFGS estimates the loss's curvature (--solver adam --lr 0.001, or --solver lbfgs)."
        )
        if library and library.converged and library.iterations < len(result.losses):
            text += (
                f" The library converged in {counted(library.iterations, 'iteration')}, where this "
                f"run made {counted(len(result.losses), 'epoch')}."
            )
        yield "A better optimizer", text
    if plateau and plateau.control and plateau.control_is_faster:
        text = (
            "Weights scaled to each layer shortened the slow start from "
            f"{counted(plateau.epochs, 'epoch')} to {plateau.control.epochs:,}"
        )
        yield "Larger initial weights", f"{text} (--initial-range sets their size)."


def _of_generalisation(result: GesturesResult) -> Iterator[tuple[str, str]]:
    recipe, examples = result.method.recipe, len(result.train.data)
    is_regularised = recipe.alpha or recipe.weight_decay or recipe.dropout
    if accuracy(result.train) > accuracy(result.test) and not is_regularised:
        text = (
            "The network does better on the training list than on the test list, and nothing "
            "restrains its weights. An L2 penalty or dropout may narrow the gap"
        )
        yield "Regularisation", f"{text} (--alpha, --dropout)."
    if recipe.features == "pixels":
        text = "Edges depend less on the wall and the lighting than grey levels do"
        yield "Better inputs", f"{text} (--features edges, or --recipe best)."
    text = f"The training list has {counted(examples, 'image')}. More people and rooms would help"
    if not recipe.distort:
        text += ", as may shifted, turned and bent copies of these images (--distort 1)"
    yield "More examples", f"{text}."
    text = (
        "A dense layer must learn a shape anew in each place. A convolutional layer shares its "
        "weights across the image. xnn has none."
    )
    yield "Convolution", text
