"""The recipes that `xnn train` and sweeps follow where they are given no settings.

Every rule depends on the size and kind of the data alone. docs/tables.md explains those for tables.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from xnn.encoders.bags import bag_places
from xnn.encoders.components import Reduction
from xnn.errors import XnnError
from xnn.images.features import PRETRAINED
from xnn.maths.losses import HEADS, Loss
from xnn.model import Member, Outputs
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.targets import FEW_CLASSES
from xnn_data.schema import inputs_of, kind_of

SMALL = 5_000  # images
LARGE_TABLE = 7_000  # rows
BATCHES = {400: 32, LARGE_TABLE: 64, 60_000: 256, 200_000: 512, math.inf: 1024}  # by most rows
FULL_DECAY_ROWS = 30_000  # more rows need less
MANY_CLASSES = 6
HUGE_TABLE = 250_000  # rows
MOST_BINS = 4096  # of all columns together
FEW_ROWS, ROWS_A_COLUMN = 600, 5  # up to either, a table gets principal components
LEAST_REDUCED, MOST_COMPONENTS = 20, 32
TEXT_RUN = 3, 240  # the least epochs and steps
SCREENED = 30  # columns for each target, of a table that has more columns than rows
MOST_EPOCHS = 100
MOST_VISITS = 4_000_000  # of rows, by one network


class Effort(NamedTuple):
    """What one choice of `--recipe` spends on a table. A pair is for small, then large, tables."""

    folds: int
    widths: tuple[int, int]  # of the first hidden layer; the second has half as many units
    least_steps: tuple[int, int]
    epochs: int
    most_bins: int  # of a column; all columns together get 8 times as many
    batch_share: float  # of the usual batch, on a large table
    most_visits: int  # of rows, by one network
    penalties: tuple[float, ...]  # of ridge regression; a large table gets the middle one


EFFORTS = {
    "fast": Effort(4, (64, 64), (300, 400), 6, 32, 0.5, 1_000_000, (1.0,)),
    "default": Effort(6, (96, 128), (1200, 600), 8, 128, 1, 2_000_000, (0.03, 1.0, 30.0)),
    "best": Effort(
        6, (128, 128), (1500, 1200), 12, 128, 1, 4_000_000, (0.01, 0.1, 1.0, 10.0, 100.0)
    ),
}


def usual_folds(rows: int, effort: str) -> tuple[int, int]:
    """Into how many folds a table is dealt, and how many of those are held out in turn.

    Where rows are plentiful, some of them give a sure score, and each member learns from more.
    """
    folds = EFFORTS[effort].folds
    if effort == "fast" and rows > LARGE_TABLE:
        return 10, 2
    return (20, 4) if rows > HUGE_TABLE and effort != "best" else (folds, folds)


def default_recipe(
    problem: Problem,
    rows: int,
    given: Mapping[str, Any],
    effort: str = "default",
    with_text: bool = True,
) -> Recipe:
    """The recipe for this number of training `rows`: the `given` settings, and defaults."""
    recipe = _default_recipe(problem, rows, given, effort)
    if with_text and _has_free_text(problem) and recipe.solver == "adam":
        gentle = {"rate": 0.003, "epsilon": 1e-4, "dropout": 0.1}
        recipe = shortened_for_text(replace(recipe, **{**gentle, **given}), rows, given)
    recipe.step(problem.outputs.task)
    if recipe.needs_images:
        recipe.image_stages(problem.inputs.layout)
        if problem.standardise:
            raise XnnError("--features and --distort take images without --standardise")
    if recipe.bins and not problem.encodes_table:
        raise XnnError("--bins applies to a table that is standardised")
    return recipe


def _has_free_text(problem: Problem) -> bool:
    """Whether a column is free text or a sparse matrix, which networks soon memorise."""
    columns = inputs_of(problem.inputs.schema) if problem.inputs.schema else []
    return any(kind_of(column) in ("text", "sparse") for column in columns)


def _default_recipe(problem: Problem, rows: int, given: Mapping[str, Any], effort: str) -> Recipe:
    solver, is_table = given.get("solver", "adam"), problem.inputs.image_shape is None
    if solver == "adam" and problem.encodes_table:
        return _table_recipe(problem, rows, given, EFFORTS[effort])
    count, regression = problem.size, problem.is_regression
    settings: dict[str, Any] = {
        "hidden": (128, 128) if is_table else (256,),
        "activation": "silu" if regression else "relu",
    }
    if is_pretrained := given.get("features") in PRETRAINED:  # thousands of features, ready to use
        classes = problem.outputs.classes
        is_small = count < SMALL and (classes is None or len(classes) <= FEW_CLASSES)
        settings = {"hidden": (64,) if is_small else (256,), "activation": "tanh"}
    if solver == "lbfgs":
        return Recipe(**{**settings, "epochs": 500, "alpha": 1e-2, **given})
    epochs = min(
        max((1_000_000 if is_table else 300_000) // count, 20 if problem.sampled is None else 1),
        60 if is_pretrained else 150,
    )
    settings |= {
        "rate": 2e-2 if solver == "sgd" else 3e-3,
        "schedule": "cosine",
        "epochs": epochs,
        "patience": max(given.get("epochs", epochs) // 3, 10),
        "tolerance": 0.0,
        "batch_size": 32 if count < SMALL else 128,
        "dropout": 0.0 if regression else 0.1 if is_table else 0.2,
        "label_smoothing": 0.0 if regression or is_table else 0.05,
    }
    if is_pretrained:
        settings |= {"rate": 5e-3 if solver == "sgd" else 1e-3, "dropout": 0.0}
    return Recipe(**{**settings, **given})


def _table_recipe(problem: Problem, rows: int, given: Mapping[str, Any], effort: Effort) -> Recipe:
    count, classes = problem.size, problem.outputs.classes
    is_large, is_linear = count > LARGE_TABLE, given.get("hidden") == ()
    has_many_classes = classes is not None and len(classes) >= MANY_CLASSES
    width = effort.widths[is_large] * (2 if is_large and has_many_classes else 1)
    batch = next(size for rows, size in BATCHES.items() if count <= rows)
    batch = given.get("batch_size", int(batch * effort.batch_share) if is_large else batch)
    numeric = sum(column.kind == "amount" for column in problem.inputs.columns) or 1
    bins = min(
        8 * (effort.most_bins if is_large else min(effort.most_bins, 64)) // numeric,
        count // 8,
        effort.most_bins,
    )
    bins = min(max(bins, 4), MOST_BINS // numeric)
    is_noisy = not (is_large or problem.is_regression)  # each of few labels says little
    decay = 0.85 if is_large else 1.12
    epochs = _epochs(rows, batch, effort.epochs, effort.least_steps[is_large], MOST_EPOCHS)
    settings = {
        "hidden": (width, width // 2),
        "activation": "silu",
        "bins": 0 if is_linear else bins,
        "input_scale": not is_linear,
        "fitted_start": "initial_range" not in given,
        "layer_rates": True,
        "rate": 0.015 if is_noisy else 0.01 if has_many_classes else 0.008,
        "dropout": 0.1 if is_noisy and not is_linear else 0.0,
        "schedule": "trapezoid",
        "beta_2": 0.95,
        "weight_decay": round(decay * min(math.sqrt(FULL_DECAY_ROWS / count), 1), 3),
        "adaptive_decay": "weight_decay" not in given,
        "label_smoothing": 0.0 if problem.is_regression else 0.01,
        "averaging": 0.08 if is_large or is_noisy else 0.04,
        "batch_size": batch,
        "epochs": max(min(epochs, effort.most_visits // rows), 1),
        "tolerance": 0.0,
    }
    return Recipe(**{**settings, **given})


def _epochs(rows: int, batch: int, epochs: int, least_steps: int, most: float = math.inf) -> int:
    wanted = max(epochs, math.ceil(least_steps / math.ceil(rows / batch)))
    return max(int(min(wanted, most, MOST_VISITS // rows)), 1)


def ensemble_recipes(
    problem: Problem, rows: int, given: Mapping[str, Any], effort: str, with_text: bool
) -> list[Recipe]:
    """The usual network, then any variants of it that a table with text gets too."""
    usual = default_recipe(problem, rows, given, effort, with_text)
    if effort != "best" or not usual.hidden or "hidden" in given or usual.solver == "lbfgs":
        return [usual]
    width = usual.hidden[0]
    variants: list[dict[str, Any]] = [
        {"bins": min(2 * usual.bins, 255), "weight_decay": usual.weight_decay / 2},
        {"hidden": (width, width // 2, width // 2), "bins": usual.bins // 2, "dropout": 0.05},
    ]
    return [usual, *(replace(usual, **{**variant, **given}) for variant in variants)]


def later_time_recipes(problem: Problem, rows: int, given: Mapping[str, Any]) -> list[Recipe]:
    """A small network, and a linear model with bins by which it follows the seasons."""
    bins = min(default_recipe(problem, rows, given).bins, 64)
    network = _specialist_network(problem, rows, given, lengthening=2, bins=bins, dropout=0.1)
    linear = _firm_linear_recipes(rows, given)[:1]
    return [network, *(replace(one, bins=min(network.bins, 12)) for one in linear)]


def new_group_recipes(problem: Problem, rows: int, given: Mapping[str, Any]) -> list[Recipe]:
    """A small network with few bins, since detail does not carry over, and linear models."""
    bins = min(default_recipe(problem, rows, given, "fast").bins, 4)
    network = _specialist_network(problem, rows, given, lengthening=3, bins=bins, dropout=0.2)
    return [network, *_firm_linear_recipes(rows, given)]


def _specialist_network(
    problem: Problem, rows: int, given: Mapping[str, Any], lengthening: int, **settings: Any
) -> Recipe:
    """The fast recipe with these `settings`, and `lengthening` times as many epochs."""
    network = default_recipe(problem, rows, given, "fast")
    if network.solver != "adam":
        return network
    epochs = max(min(lengthening * network.epochs, EFFORTS["fast"].most_visits // rows), 1)
    return replace(network, **{"epochs": epochs, **settings, **given})


def _firm_linear_recipes(rows: int, given: Mapping[str, Any]) -> list[Recipe]:
    """The linear models from the middle penalty up; none if the layers were given."""
    linear = [] if "hidden" in given else linear_recipes(rows, given.get("loss"), "default")
    return linear[len(linear) // 2 :]


def linear_recipes(rows: int, loss: Any, effort: str) -> list[Recipe]:
    """Linear models, with penalties from weak to strong."""
    batch = min(max(rows // 500, 256), 1024, rows)
    linear = Recipe(
        hidden=(),
        loss=loss,
        fitted_start=True,
        rate=0.05,
        schedule="trapezoid",
        batch_size=batch,
        epochs=_epochs(rows, batch, 1, 200 if effort == "fast" else 400),
    )
    penalties = EFFORTS[effort].penalties
    penalties = (penalties[len(penalties) // 2],) if rows > LARGE_TABLE else penalties
    return [replace(linear, alpha=penalty * batch / rows) for penalty in penalties]


def few_row_recipes(
    problem: Problem, count: int, rows: int, given: Mapping[str, Any], effort: str
) -> list[tuple[Recipe, Reduction | None]]:
    """Further members for a table whose `count` of rows is small, of which a fold has `rows`.

    Most of them learn from principal components.
    """
    classes = problem.outputs.classes
    columns = len(problem.inputs.columns) - len(bag_places(problem.inputs.columns))
    is_few = count <= max(FEW_ROWS, min(ROWS_A_COLUMN * columns, LARGE_TABLE))
    if not is_few or count < LEAST_REDUCED or columns < 2 or effort == "fast":
        return []
    most = min(columns, count // 6, MOST_COMPONENTS)
    parting = (
        len(classes) - 1 if classes is not None and problem.outputs.task == "classes" else None
    )
    network = default_recipe(problem, rows, {"bins": 0, **given}, effort, with_text=False)
    linear = Recipe((), loss=given.get("loss"), solver="lbfgs", epochs=50, fitted_start=True)
    weak, firm = replace(linear, alpha=0.03), replace(linear, alpha=0.3)
    members: list[tuple[Recipe, Reduction | None]] = [
        (network, Reduction(max(most * 3 // 5, min(columns, 4)))),
        (weak if parting else firm, Reduction(most, None, parting)),
        (firm, Reduction(max(most // 4, 1))),
    ]
    if columns > count:
        members.append((replace(linear, alpha=columns / 100), None))
        members.append((weak, Reduction(min((parting or 1) + 2, most), SCREENED, parting)))
    return members


def shortened_for_text(recipe: Recipe, rows: int, given: Mapping[str, Any]) -> Recipe:
    """The `recipe` with no more epochs than it takes to learn a text's terms."""
    epochs = min(_epochs(rows, recipe.batch_size, *TEXT_RUN), recipe.epochs)
    return replace(recipe, epochs=given.get("epochs", epochs))


def text_linear_recipe(rows: int, loss: Any) -> Recipe:
    """The linear model of a table with text. Its terms are regularised by stopping early."""
    [linear], batch = linear_recipes(rows, loss, "fast"), min(max(rows // 200, 64), 1024, rows)
    epochs = _epochs(rows, batch, *TEXT_RUN, MOST_EPOCHS)
    return replace(linear, alpha=batch / rows, batch_size=batch, epochs=epochs, rate=0.02)


def embedding_recipes(
    problem: Problem, rows: int, given: Mapping[str, Any], effort: str
) -> list[Recipe]:
    """The members that learn from the embeddings of text, in place of its terms."""
    settings = {"dropout": 0.3, "input_scale": False, **given}
    network = default_recipe(problem, rows, settings, effort, with_text=False)
    if "hidden" in given:
        return [network]
    linear = Recipe((), loss=given.get("loss"), solver="lbfgs", epochs=50, fitted_start=True)
    penalties = (1.0,) if effort == "fast" or rows > LARGE_TABLE else (1.0, 10.0)
    return [network, *(replace(linear, alpha=one, features=given["features"]) for one in penalties)]


def fine_tuning_recipe(
    problem: Problem, rows: int, member: Member, given: Mapping[str, Any]
) -> Recipe:
    """A short run, which moves a trained member no further than the new examples need."""
    *hidden, output = member.network.activations
    is_image = problem.inputs.image_shape is not None
    batch = given.get("batch_size", 32 if problem.size < SMALL else 128)
    settings = {
        "hidden": tuple(len(layer.biases) for layer in member.layers[:-1]),
        "activation": hidden,
        "input_scale": member.parameters.scale is not None,
        "loss": given.get("loss") or _own_loss(problem.outputs, output.name),
        "rate": 5e-4 if is_image else 2e-3 if hidden else 0.02,
        "schedule": "trapezoid",
        "batch_size": batch,
        "epochs": _epochs(rows, batch, 10, 200, MOST_EPOCHS),
        "label_smoothing": 0.05 if is_image and not problem.is_regression else 0.0,
    }
    recipe = Recipe(**{**settings, **given})
    if recipe.step(problem.outputs.task).objective.network.activations[-1] != output:
        raise XnnError(f"this loss does not suit the model's outputs, which are {output.name}")
    return recipe


def _own_loss(outputs: Outputs, link: str) -> str | Loss:
    """The loss that a model was trained with, or else the usual one for its `link`."""
    heads = HEADS[outputs.task]
    head = outputs.head or next(one for one in heads.values() if one.link == link)
    if head.name.partition(":")[0] in heads and head == head_for(outputs.task, head.name):
        return head.name
    if head.loss is None:
        raise XnnError(
            f"the model was trained with the loss {head.name!r}, and a file holds no code: give "
            "that loss again, or another"
        )
    return head.loss
