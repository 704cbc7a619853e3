"""Every setting of a training run, and the maths that the settings select."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from xnn.errors import XnnError
from xnn.images.distortion import Distortion
from xnn.images.features import FEATURES, Features, check_shape
from xnn.maths import Array, Namespace
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.losses import LOSSES, Loss
from xnn.maths.network import Layer, Network
from xnn.maths.optimizers import Adam, Descent, Momentum, Optimizer
from xnn.maths.schedules import SCHEDULES
from xnn.maths.step import Objective, Step
from xnn.maths.warping import Shape
from xnn.preprocessing import Stage

# What the outputs stand for: one class of many, a yes or no each, or a number each.
Task = Literal["classes", "labels", "values"]

# For each task, the losses on offer (the default first) and the output function that each takes.
HEADS: dict[Task, dict[str, tuple[Loss, str]]] = {
    "classes": {
        "log_loss": (LOSSES["cross_entropy"], "softmax"),
        "squared_error": (LOSSES["squared_error"], "logistic"),
    },
    "labels": {
        "log_loss": (LOSSES["binary_cross_entropy"], "logistic"),
        "squared_error": (LOSSES["squared_error"], "logistic"),
    },
    "values": {
        "squared_error": (LOSSES["squared_error"], "identity"),
        "absolute_error": (LOSSES["absolute_error"], "identity"),
        "huber": (LOSSES["huber"], "identity"),
        "poisson": (LOSSES["poisson"], "exp"),
    },
}


@dataclass(frozen=True)
class PerOutput:
    """A loss's `value`, divided by the number of outputs."""

    value: Callable[[Namespace, Array, Array], Array]

    def __call__(self, xp: Namespace, a: Array, y: Array) -> Array:
        return self.value(xp, a, y) * (1 / a.shape[1])


@dataclass(frozen=True)
class Recipe:
    """How to shape and train a network."""

    hidden: tuple[int, ...] = (100,)
    activation: str | Activation | list[str | Activation] = "relu"  # for all layers, or one each
    loss: str | None = None  # None takes the task's default
    average_outputs: bool = False  # report a loss per output; gradients stay those of the sum
    solver: str = "adam"
    rate: float = 1e-3
    schedule: str = "constant"
    epochs: int = 200
    batch_size: int = 200
    shuffle: bool = True
    momentum: float = 0.9
    nesterov: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    power_t: float = 0.5  # the "invscaling" schedule divides by (examples seen + 1) ** power_t
    alpha: float = 0.0  # the L2 penalty, part of the loss
    weight_decay: float = 0.0  # shrinks the weights directly, apart from the loss
    dropout: float = 0.0
    label_smoothing: float = 0.0
    patience: int | None = None  # stop after more epochs than this without gaining `tolerance`
    tolerance: float = 1e-4
    initial_range: float | None = None  # start within ±this; None scales to each layer (Glorot)
    evaluations: int = 15000  # the most times that L-BFGS may compute the loss
    features: str | Features = "pixels"  # what the network sees of an image
    distort: float | Distortion = 0.0  # a number is the strength of the usual `Distortion`

    def __post_init__(self) -> None:
        _choose("solver", self.solver, ("sgd", "adam", "lbfgs"))
        _choose("schedule", self.schedule, ("constant", "invscaling", "adaptive", *SCHEDULES))
        for size in self.hidden:
            _within("a hidden layer's size", size, 1)
        for name in ("epochs", "batch_size", "evaluations"):
            _within(name, getattr(self, name), 1)
        for name in ("rate", "alpha", "weight_decay", "tolerance", "power_t", "epsilon"):
            _within(name, getattr(self, name), 0)
        for name in ("beta_1", "beta_2", "dropout", "label_smoothing"):
            _within(name, getattr(self, name), 0, below=1)
        _within("momentum", self.momentum, 0, below=math.nextafter(1, 2))
        _within("initial_range", self.initial_range or 0, 0)
        if self.solver == "lbfgs" and (self.dropout or self.weight_decay):
            raise XnnError("dropout and weight_decay need the solver sgd or adam; lbfgs has alpha")
        if self.solver == "lbfgs" and self.distort:
            raise XnnError("distort needs the epochs of the solver sgd or adam")
        self.hidden_activations()
        self.image_features()
        self.distortion()

    @property
    def needs_images(self) -> bool:
        return self.features != "pixels" or bool(self.distort)

    def image_features(self) -> Features | None:
        if isinstance(self.features, Features):
            return self.features
        return FEATURES.get(_choose("features", self.features, ("pixels", *FEATURES)))

    def check_images(self, shape: Shape | None) -> None:
        """Refuse examples of this shape, if they cannot be distorted or give features as asked."""
        if not self.needs_images:
            return
        if shape is None:
            raise XnnError("features and distort apply to images, and these examples are not")
        check_shape(shape)

    def image_stages(self, shape: Shape | None) -> tuple[Stage, ...]:
        """The preprocessing that gives the `features` of images of this shape."""
        self.check_images(shape)
        features = self.image_features()
        return features.stages(shape) if features and shape else ()

    def distortion(self) -> Distortion | None:
        if isinstance(self.distort, Distortion):
            return self.distort
        _within("distort", self.distort, 0, below=10)
        return Distortion().times(self.distort) if self.distort else None

    def hidden_activations(self) -> tuple[Activation, ...]:
        each = self.activation
        if not isinstance(each, list):
            each = [each] * len(self.hidden)
        if len(each) != len(self.hidden):
            raise XnnError(f"{len(each)} activations were given for {len(self.hidden)} layers")
        offered = [name for name in ACTIVATIONS if name != "softmax"]
        return tuple(
            g if isinstance(g, Activation) else ACTIVATIONS[_choose("activation", g, offered)]
            for g in each
        )

    def optimizer(self) -> Optimizer:
        if self.solver == "adam":
            return Adam(float(self.beta_1), float(self.beta_2), float(self.epsilon))
        if self.solver == "sgd" and self.momentum:
            return Momentum(float(self.momentum), bool(self.nesterov))
        return Descent()

    def step(self, task: Task) -> Step:
        heads = HEADS[task]
        loss, output = heads[_choose("loss", self.loss or next(iter(heads)), heads)]
        if self.average_outputs:
            loss = loss._replace(value=PerOutput(loss.value))
        if self.label_smoothing and task == "values":
            raise XnnError("label smoothing applies to classes, not to regression")
        network = Network((*self.hidden_activations(), ACTIVATIONS[output]), float(self.dropout))
        objective = Objective(network, loss, float(self.alpha), float(self.label_smoothing))
        return Step(objective, self.optimizer(), float(self.weight_decay))

    def initial_layers(
        self, inputs: int, outputs: int, dtype: DTypeLike, random: np.random.RandomState
    ) -> tuple[Layer, ...]:
        """Uniform random weights and biases, drawn in the order that scikit-learn draws them."""
        names = [g.name for g in self.hidden_activations()] or [str(self.activation)]
        layers = []
        for depth, (fan_in, fan_out) in enumerate(pairwise((inputs, *self.hidden, outputs))):
            gain = 2 if names[min(depth, len(names) - 1)] == "logistic" else 6
            bound = self.initial_range
            if bound is None:
                bound = math.sqrt(gain / (fan_in + fan_out))
            weights = random.uniform(-bound, bound, (fan_in, fan_out)).astype(dtype)
            layers.append(Layer(weights, random.uniform(-bound, bound, fan_out).astype(dtype)))
        return tuple(layers)


def _choose(setting: str, value: str, offered: Collection[str]) -> str:
    if value not in offered:
        raise XnnError(f"{setting} must be one of {', '.join(offered)}, not {value!r}")
    return value


def _within(setting: str, value: float, least: float, below: float = math.inf) -> None:
    if not least <= value < below:
        upper = "" if below == math.inf else f" and below {below:g}"
        raise XnnError(f"{setting} must be at least {least}{upper}, not {value}")
