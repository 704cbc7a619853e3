"""From inputs and labels to a trained model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.images.distortion import distorted_inputs
from xnn.maths.network import Layer
from xnn.maths.step import Examples
from xnn.maths.warping import Shape
from xnn.model import Model, as_inputs, on_host
from xnn.preprocessing import Stage, chain, scaled_targets
from xnn.training.lbfgs import Lbfgs
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe, Task
from xnn.training.run import Training
from xnn_backends import Backend, get_backend

_STARTING = Lock()  # so that of several threads with one program, only the first compiles it


def encode(y: np.ndarray, classes: np.ndarray | None, dtype: Any) -> tuple[Task, np.ndarray, int]:
    """The task, the targets as `Examples` holds them, and the number of outputs.

    `classes` is sorted, or None for regression. Two classes share one output, which is 1 for the
    second. A matrix `y` with classes holds a yes or no for each.
    """
    if classes is None or y.ndim == 2:
        targets = np.ascontiguousarray(y, dtype).reshape(len(y), -1)
        if classes is not None and (y.shape[1] != len(classes) or (abs(targets - 0.5) > 0.5).any()):
            raise XnnError("a matrix of labels must hold a column of 0s and 1s for each class")
        return "values" if classes is None else "labels", targets, targets.shape[1]
    numbers = np.searchsorted(classes, y).clip(max=len(classes) - 1)
    unknown = classes[numbers] != y
    if unknown.any():
        raise XnnError(f"the label {y[unknown].tolist()[0]!r} is not one of the classes")
    if len(classes) <= 2:
        return "labels", numbers.astype(dtype)[:, None], 1
    return "classes", numbers.astype(np.int32)[:, None], len(classes)


def begin(
    recipe: Recipe,
    x: Any,
    y: Any,
    *,
    classes: Any = None,
    regression: bool = False,
    weight: Any = None,
    validation: tuple[Any, Any] | None = None,
    seed: int | np.random.RandomState = 0,
    device: str | Backend = "auto",
    progress: Progress | None = None,
    preprocessing: Sequence[Stage] = (),
    scale_targets: bool = False,
    image_shape: Shape | None = None,
    metadata: dict[str, Any] | None = None,
    **options: Any,
) -> tuple[Model, Training | Lbfgs]:
    """An untrained model and the run that trains it, or goes on from `progress`.

    `x` is float32 or float64, and the network takes that type. `classes` defaults to the labels in
    `y`. All inputs come raw: the recipe's image features and then `preprocessing` are applied here,
    and stay with the model. With `scale_targets` a regression learns standardised targets, and
    still predicts in their own units. Further `options` go to `Training`.
    """
    backend = get_backend(device)
    x, y = as_inputs(x), on_host(y)
    if len(y) != x.shape[0] or not len(y):
        raise XnnError(f"training needs a label an example, but got {len(y)} for {x.shape[0]}")
    if recipe.loss == "poisson" and regression and (scale_targets or y.min() < 0):
        raise XnnError("the poisson loss needs targets that are unscaled and not negative")
    if not regression and classes is None:
        classes = np.arange(y.shape[1]) if y.ndim == 2 else y
    classes = None if regression else np.unique(classes)
    stages = (*recipe.image_stages(image_shape), *preprocessing)
    before, after, raw = tuple(stage.astype(x.dtype) for stage in stages), [], x
    if before:
        x = backend.map(*chain(before), x)
    if regression and scale_targets:
        y, back = scaled_targets(y.reshape(len(y), -1), options.get("rows"))
        after.append(back.astype(x.dtype))
    task, targets, outputs = encode(y, classes, x.dtype)
    examples = Examples(x, targets, None if weight is None else _weights(weight, len(y), x.dtype))

    if progress is None:
        random = seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)
        layers = recipe.initial_layers(x.shape[1], outputs, x.dtype, random)
        progress = Progress.start(recipe, layers, random)
    if image_shape and (distortion := recipe.distortion()):
        options["inputs"] = distorted_inputs(
            distortion, raw, image_shape, before, backend, progress.key, recipe.epochs
        )
    step = recipe.step(task)
    model = Model(
        step.objective.network,
        progress.state.layers,
        classes,
        backend,
        multilabel=not regression and y.ndim == 2,
        preprocessing=before,
        postprocessing=tuple(after),
        image_shape=image_shape,
        metadata=metadata or {},
    )
    if validation is not None:
        options["score"] = _scorer(model, *validation)
    run = Lbfgs if recipe.solver == "lbfgs" else Training
    with _STARTING:
        return model, run(recipe, step, examples, progress, backend, **options)


def _weights(weight: Any, count: int, dtype: Any) -> np.ndarray:
    column = on_host(weight).astype(dtype).reshape(-1, 1)
    if len(column) != count or not column.sum() > 0:
        raise XnnError("there must be one weight an example, and their sum must be above zero")
    return column


def _scorer(model: Model, x: Any, y: Any) -> Callable[[tuple[Layer, ...]], float]:
    x = as_inputs(x, model.dtype)
    model.score(x, y)  # so that a fault in the data shows now, and is not taken for divergence
    return lambda layers: replace(model, layers=layers).score(x, y)


def fit(
    recipe: Recipe, x: Any, y: Any, *, report: Callable[[float], None] | None = None, **options: Any
) -> tuple[Model, Progress]:
    """Train to the end, telling `report` the fraction done. `options` go to `begin`."""
    model, training = begin(recipe, x, y, **options)
    if isinstance(training, Lbfgs) and report is not None:
        training.report = report
    for done in training:
        if report is not None:
            report(done)
    return replace(model, layers=training.layers()), training.progress
