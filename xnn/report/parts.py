"""Blocks that several sections share."""

from collections.abc import Sequence

import numpy as np

from xnn.images.features import PRETRAINED
from xnn.model import Model
from xnn.model.predictions import Predictions
from xnn.report.blocks import BLUE, Block, Facts, Figure, Paragraph, Table
from xnn.report.charts import confusion_matrix, curve
from xnn.report.pictures import gallery
from xnn.training import Recipe
from xnn_data import Dataset
from xnn_data.schema import inputs_of

MOST_CLASSES_DRAWN, MOST_MISTAKES = 24, 20
UNITS = {"logistic": "sigmoid", "relu": "ReLU", "silu": "SiLU", "identity": "linear"}
LOSSES = {"log_loss": "cross-entropy", "squared_error": "half the squared error"}
SOLVERS = {"sgd": "gradient descent", "adam": "Adam", "lbfgs": "L-BFGS"}


def percent(fraction: float, decimals: int = 1) -> str:
    return f"{fraction:.{decimals}%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if number else f"no {noun}s"


def compared(score: float, baseline: float) -> str:
    """A verb that puts `score` beside `baseline`."""
    return "beats" if score > baseline else "falls short of" if score < baseline else "only equals"


def right(score: float, predictions: Predictions) -> str:
    """An accuracy on the examples of `predictions`, as a count and as a percentage."""
    return f"{round(score * len(predictions.data))}/{len(predictions.data)} ({percent(score)})"


def parameter_count(model: Model) -> int:
    """The number of weights and biases in the `model`'s first member."""
    return sum(layer.weights.size + layer.biases.size for layer in model.members[0].layers)


def loss_name(model: Model, recipe: Recipe) -> str:
    loss = recipe.loss or ("squared_error" if model.classes is None else "log_loss")
    return LOSSES.get(loss, loss.replace("_", " ")) if isinstance(loss, str) else loss.name


def solver_name(recipe: Recipe) -> str:
    name = SOLVERS[recipe.solver] if isinstance(recipe.solver, str) else recipe.solver.name
    has_momentum = recipe.solver == "sgd" and recipe.momentum
    return f"{name} with momentum {recipe.momentum:g}" if has_momentum else name


def design(model: Model, recipe: Recipe) -> Facts:
    """The network's form and how it was trained."""
    member = model.members[0]
    layers = [
        counted(len(layer.biases), f"{UNITS.get(g.name, g.name)} unit")
        for layer, g in zip(member.layers, member.network.activations, strict=True)
    ]
    size, start = parameter_count(model), recipe.initial_range
    regularisers = {
        "dropout": recipe.dropout,
        "label smoothing": recipe.label_smoothing,
        "L2 penalty": recipe.alpha,
        "weight decay": recipe.weight_decay,
    }
    rows = {
        "Structure": f"{member.structure}, fully connected: {size:,} weights and biases",
        "Ensemble": _ensemble(model),
        "Inputs": _inputs(model, recipe),
        "Distortions": _distortions(recipe),
        "Hidden layers": ", then ".join(layers[:-1]),
        "Output": layers[-1],
        "Loss": loss_name(model, recipe),
        "Training": _training(recipe),
        "Initial weights": "random, scaled to the data"
        if recipe.fitted_start
        else "random, " + (f"within ±{start:g}" if start else "scaled to each layer"),
        "Regularisation": ", ".join(f"{name} {x:g}" for name, x in regularisers.items() if x),
    }
    return Facts("The network and its training.", [row for row in rows.items() if row[1]])


def _distortions(recipe: Recipe) -> str:
    if (distortion := recipe.distortion()) is None:
        return ""
    period = "epoch" if distortion.epochs == 1 else f"{distortion.epochs} epochs"
    return f"random ones of each image, new every {period}"


def _ensemble(model: Model) -> str:
    """Each shape of member, with its number and its share of the mean."""
    shapes: dict[str, list[float]] = {}
    for member in model.members:
        shapes.setdefault(member.structure, []).append(member.weight)
    total = sum(member.weight for member in model.members)
    parts = [
        f"{len(own)} × {shape} (share {sum(own) / total:.0%})" for shape, own in shapes.items()
    ]
    return f"the mean of {', '.join(parts)}" if len(model.members) > 1 else ""


def _inputs(model: Model, recipe: Recipe) -> str:
    layout, stages = model.inputs.layout, model.members[0].preprocessing
    if layout is None:
        columns = counted(len(model.inputs.sources), "column")
        inputs = inputs_of(model.inputs.schema) if model.inputs.schema else []
        if found := next((one["backbone"] for one in inputs if "backbone" in one), None):
            columns += f" (text also as embedded by the pretrained {found['name']})"
        if stages and recipe.bins:
            return f"{columns}, scaled; each numeric one also in up to {recipe.bins} quantile bins"
        return f"{columns}, scaled" if stages else columns
    height, width = layout.shape
    features, backbone = recipe.image_features(), model.inputs.backbone
    kind = "grey levels" if features or layout.channels == 1 else "colours"
    text = f"the {kind} of {width} × {height} pixels"
    embedding = f"the fixed features of the pretrained {backbone.name}" if backbone else ""
    if recipe.features == "dinov2":
        return embedding
    if features:
        directions = features.directions // (1 if features.signed else 2)
        return (
            f"the strength of the edges in {directions} directions, at {features.grid} × "
            f"{features.grid} places, from {text}"
            + ("; the ink is first centred, set upright and scaled" if features.pose else "")
            + (f"; and {embedding}" if recipe.features in PRETRAINED else "")
        )
    return f"{text}, standardised" if stages else f"{text}, from 0 to 1"


def _training(recipe: Recipe) -> str:
    solver = solver_name(recipe)
    if recipe.solver == "lbfgs":
        return f"{solver}, at most {counted(recipe.epochs, 'step')} on all examples"
    return (
        f"{solver} at rate {recipe.rate:g} ({recipe.schedule.replace('_', ' ')}); "
        f"{'' if recipe.patience is None else 'at most '}{counted(recipe.epochs, 'epoch')}; "
        f"{counted(recipe.batch_size, 'example')} a step, "
        f"{'shuffled' if recipe.shuffle else 'in a fixed order'}"
    )


def loss_curve(name: str, losses: Sequence[float]) -> Figure:
    return Figure(
        name,
        curve("Mean loss", "Training set", losses, BLUE),
        f"The loss went from {losses[0]:.3g} in the first epoch to {losses[-1]:.3g} in the last.",
    )


def confusion(name: str, predictions: Predictions) -> list[Block]:
    """The confusion matrix, unless it is too large to read, and the commonest mix-ups."""
    names, blocks = predictions.classes.astype(str).tolist(), list[Block]()
    wrong = predictions.class_numbers()[:, predictions.mistakes()]
    pairs, counts = np.unique(wrong, axis=1, return_counts=True)
    commonest = [
        f"{names[label]} taken for {names[said]} ({'once' if count == 1 else f'{count:,} times'})"
        for label, said, count in np.vstack([pairs, counts]).T[np.argsort(-counts)[:3]]
    ]
    if commonest:
        blocks.append(Paragraph(f"The commonest mistakes: {'; '.join(commonest)}."))
    if len(names) <= MOST_CLASSES_DRAWN:
        caption = (
            "The confusion matrix. The diagonal counts right predictions; the rest are mistakes."
        )
        blocks.append(Figure(name, confusion_matrix(predictions.confusion(), names), caption))
    return blocks


def worst_mistakes(name: str, predictions: Predictions) -> list[Block]:
    """The most confident wrong predictions, as pictures if they are images."""
    wrong, data = predictions.mistakes(), predictions.data
    if not len(wrong):
        return [Paragraph("There were no mistakes.")]
    rows, confidence = wrong[:MOST_MISTAKES], np.asarray(predictions.confidence)
    cells = [
        (str(predictions.labels[row]), str(predictions.predicted[row]), percent(confidence[row], 0))
        for row in rows
    ]
    caption = "Every mistake, the most confident first."
    if len(wrong) > MOST_MISTAKES:
        caption = f"The worst {len(rows)} of {len(wrong):,} mistakes: those made most confidently."
    if data.image_shape is None:
        header = ("Example", "Label", "Predicted", "Confidence")
        lines = [(data.names[row], *cell) for row, cell in zip(rows, cells, strict=True)]
        return [Table(caption, header, lines, "<<<>", in_terminal=False)]
    captions = [(f"is {label}", f"said {said}", sure) for label, said, sure in cells]
    return [Figure(name, gallery(data.pictures(rows), captions), caption)]


def samples(name: str, data: Dataset, labels: np.ndarray, most: int = 20) -> Figure:
    """Images of each class in turn."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    rows = order[np.argsort(place_in_class, kind="stable")[:most]]
    captions = [
        (f"{label:.4g}" if isinstance(label, float) else str(label),) for label in labels[rows]
    ]
    caption = "Some training images and their labels. Dim images are brightened for display."
    return Figure(name, gallery(data.pictures(rows), captions), caption)
