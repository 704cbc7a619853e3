"""The comparison with scikit-learn, written up."""

from xnn.exercises.gestures import GesturesResult
from xnn.exercises.library import LibraryResult
from xnn.model.metrics import accuracy
from xnn.report.blocks import Block, Finding, Heading, Paragraph, Table
from xnn.report.parts import UNITS, counted, loss_name, right, solver_name

HEADING = Heading("Beside a library's back-propagation")


def comparison(result: GesturesResult) -> list[Block]:
    if (library := result.library) is None:
        return [
            HEADING,
            Paragraph("This was left out. To add it, run xnn gestures with --compare."),
        ]
    recipe, train, test = result.method.recipe, result.train, result.test
    steps = counted(len(result.losses), "iteration" if recipe.solver == "lbfgs" else "epoch")
    rows = [
        ["Optimizer", solver_name(recipe), "L-BFGS"],
        ["Length", steps, counted(library.iterations, "iteration")],
        ["Loss", loss_name(result.model, recipe), "cross-entropy"],
        ["L2 penalty", f"{recipe.alpha:g}", f"{library.alpha:g}"],
        ["Training accuracy", right(accuracy(train), train), right(library.train_accuracy, train)],
        ["Test accuracy", right(accuracy(test), test), right(library.accuracy, test)],
        ["Seconds to train", f"{result.seconds:.2f}", f"{library.seconds:.2f}"],
    ]
    header = ["", "xnn", f"scikit-learn {library.version}"]
    caption = "Each was trained and timed once, in this run. Importing scikit-learn is not counted."
    return [
        HEADING,
        Paragraph(_method(result, library)),
        Table(caption, header, rows, "<<<", in_terminal=False),
        Finding(_finding(result, library)),
        *_same_steps(result, library),
    ]


def _method(result: GesturesResult, library: LibraryResult) -> str:
    recipe, member = result.method.recipe, result.model.members[0]
    text = (
        "scikit-learn's MLPClassifier was trained on the same list, with the same inputs and the "
        f"same layers ({member.structure})"
    )
    units = UNITS.get(library.activation, library.activation)
    if all(g.name == library.activation for g in recipe.hidden_activations()):
        text += " and activations."
    else:
        text += f". Its hidden units are {units}, since it does not offer this run's activations."
    text += (
        " It too finds its gradients by back-propagation. It ran on one CPU thread with L-BFGS, "
        "which its manual advises for small sets, and otherwise with its defaults, its own initial "
        "weights among them."
    )
    extras = {
        "distortions": recipe.distort,
        "dropout": recipe.dropout,
        "label smoothing": recipe.label_smoothing,
        "weight decay": recipe.weight_decay,
        "input factors": recipe.input_scale,
        "weight averaging": recipe.averaging,
    }
    if lacking := [name for name, amount in extras.items() if amount]:
        text += f" Only xnn's run had these: {', '.join(lacking)}."
    if member.preprocessing:
        text += " Only xnn's seconds include computing the inputs from the images."
    return text if library.converged else f"{text} It stopped before it had converged."


def _finding(result: GesturesResult, library: LibraryResult) -> str:
    test = result.test
    lead = round((library.accuracy - accuracy(test)) * len(test.data))
    margin = f"{counted(abs(lead), 'image')} {'more' if lead > 0 else 'fewer'} than" if lead else ""
    return (
        f"With L-BFGS, scikit-learn's MLPClassifier scores {right(library.accuracy, test)} on the "
        f"test list: {margin or 'the same as'} xnn. It trained in {library.seconds:.2f} s, and xnn "
        f"in {result.seconds:.2f} s."
    )


def _same_steps(result: GesturesResult, library: LibraryResult) -> list[Block]:
    if library.epoch_seconds is None:
        return []
    epochs, batch = len(result.losses), min(result.method.recipe.batch_size, len(result.train.data))
    total = float(f"{epochs * library.epoch_seconds:.2g}")
    return [
        Paragraph(
            "The optimizers differ, so this compares two ways to train as well as two programs. "
            f"In a short trial with xnn's kind of optimizer and {counted(batch, 'example')} a "
            f"step, scikit-learn took {1000 * library.epoch_seconds:,.1f} ms an epoch. At that "
            f"pace, {counted(epochs, 'epoch')} would take it about {total:,g} s."
        )
    ]
