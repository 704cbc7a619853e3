"""From arrays to a trained model, for callers who choose the recipe themselves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ParamSpec

import numpy as np

from xnn.arrays import as_matrix, on_host
from xnn.encoders import Encoder
from xnn.maths.warping import Shape
from xnn.model import Inputs, Model, Outputs
from xnn.model.metrics import score_name
from xnn.preprocessing import Stage
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe
from xnn.training.run import LoopOptions, Run
from xnn.training.training_set import TrainingSet
from xnn.training.validation import Validation
from xnn_backends import Backend, get_backend

P = ParamSpec("P")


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
    image_shape: Shape | None = None,
    each_epoch: bool = False,
    resumable: bool = False,
) -> tuple[Model, Run]:
    """An untrained model and the run that trains it, or resumes from `progress`.

    `x` is float32 or float64, and the network takes that type. `classes` defaults to the labels in
    `y`. The recipe's image features, which need the `image_shape`, and then `preprocessing` are
    applied to all inputs, and stay with the model. `each_epoch` makes the run yield after every
    epoch. A `resumable` run that goes on from any snapshot ends with the bits of an unbroken one.
    """
    x, y = as_matrix(x), on_host(y)
    if regression:
        outputs = Outputs()
    else:
        found = np.arange(y.shape[1]) if y.ndim == 2 else y
        outputs = Outputs(np.unique(found if classes is None else classes), y.ndim == 2)
    inputs = Inputs(x.shape[1], image_shape=image_shape)
    stages = (*recipe.image_stages(inputs.layout), *preprocessing)
    encoder = Encoder(tuple(stage.astype(x.dtype) for stage in stages))
    examples = TrainingSet(inputs, x, y, get_backend(device), weight)
    held = validation and Validation(
        validation[0], on_host(validation[1]), metric=score_name(regression)
    )
    options = LoopOptions(validation=held, each_epoch=each_epoch, resumable=resumable)
    run = examples.start(recipe, outputs, encoder, progress or seed, options)
    run.untrained = replace(run.untrained, device=device)
    if validation is not None:  # so that a fault in it shows now, and is not taken for divergence
        run.untrained.score(*validation)
    return run.untrained, run


def _to_the_end(begin: Callable[P, tuple[Model, Run]]) -> Callable[P, tuple[Model, Progress]]:
    def fit(*arguments: P.args, **keywords: P.kwargs) -> tuple[Model, Progress]:
        """Train to the end, with the arguments of `begin`. Return the model and its progress."""
        _, run = begin(*arguments, **keywords)
        return run.finish(), run.progress

    return fit


fit = _to_the_end(begin)
