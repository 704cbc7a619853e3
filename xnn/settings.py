"""Each setting's type, limits and help.

`Recipe`, `xnn.train`, the estimators, the sweeps and the command line all take them from here.
Nothing here imports NumPy, so that `xnn --help` answers at once.
"""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ForwardRef,
    TypedDict,
    Union,
    get_args,
    get_origin,
)

from xnn.errors import XnnError
from xnn.maths.activations import HIDDEN_ACTIVATIONS, Activation
from xnn.maths.losses import HEADS, Loss
from xnn.maths.optimizers import Optimizer
from xnn.maths.schedules import SCHEDULES

if TYPE_CHECKING:
    from xnn.images.distortion import Distortion
    from xnn.images.features import Features
    from xnn_backends import Backend

KIND_NAMES = {bool: "True or False", int: "whole numbers", float: "numbers", str: "text"}


@dataclass(frozen=True)
class Setting:
    """The help and limits of an `Annotated` type. `flags` replace the option's usual name."""

    help: str = ""
    least: float | None = None
    above: float | None = None
    most: float | None = None
    below: float | None = None
    choices: Collection[str] = ()
    flags: tuple[str, ...] = ()
    metavar: str | None = None

    def __str__(self) -> str:
        return f"{self.help} One of {', '.join(self.choices)}." if self.choices else self.help

    def check(self, name: str, value: Any) -> None:
        """Refuse a value that lies outside the limits."""
        if isinstance(value, tuple | list):
            for item in () if isinstance(value, Activation) else value:
                self.check(name, item)
        elif isinstance(value, str) and self.choices and value not in self.choices:
            if "minilm" in self.choices and is_sentence_model(value):
                return
            family, _, number = value.partition(":")
            if family not in LOSS_PARAMETERS or family not in self.choices:
                raise XnnError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
            _check_parameter(family, number)
        elif isinstance(value, int | float):
            limits = {
                f"at least {self.least}": self.least is None or value >= self.least,
                f"> {self.above}": self.above is None or value > self.above,
                f"at most {self.most}": self.most is None or value <= self.most,
                f"below {self.below}": self.below is None or value < self.below,
                "finite": self.most == math.inf or math.isfinite(value),
            }
            if broken := next((limit for limit, holds in limits.items() if not holds), None):
                raise XnnError(f"{name} must be {broken}, not {value}")


def is_sentence_model(features: Any) -> bool:
    """Whether the `features` are those of text: minilm, or a model's hub name or folder."""
    return isinstance(features, str) and (features == "minilm" or bool({*"/\\"} & {*features}))


def _check_parameter(loss: str, number: str) -> None:
    """Refuse the `number` of a loss such as quantile:0.9, if it lies outside its limits."""
    name, annotation = LOSS_PARAMETERS[loss]
    try:
        value = float(number)
    except ValueError:
        raise XnnError(f"the {name} of the {loss} loss must be a number, not {number!r}") from None
    setting_of(annotation).check(name, value)


def setting_of(annotation: Any) -> Setting:
    """The last `Setting` of an `Annotated` type that has help."""
    return next(one for one in reversed(annotation.__metadata__) if one.help)


def kinds_of(annotation: Any) -> tuple[Any, ...]:
    """The types that an annotation allows. The first is the one that the command line takes."""
    if get_origin(annotation) is Annotated:
        return kinds_of(annotation.__origin__)
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def checked(name: str, annotation: Any, value: Any) -> Any:
    """`value` as plain Python of the annotated type, or an error that names the setting."""
    kinds = kinds_of(annotation)
    if Any in kinds or (value is None and NoneType in kinds):
        return value
    value = _converted(name, kinds, value.tolist() if hasattr(value, "tolist") else value)
    for setting in getattr(annotation, "__metadata__", ()):
        setting.check(name, value)
    return value


def _converted(name: str, kinds: tuple[Any, ...], value: Any) -> Any:
    for kind in kinds:
        base = get_origin(kind) or kind
        if base in (tuple, list, Sequence):
            many = isinstance(value, Sequence) and not isinstance(value, str)
            items = (checked(name, get_args(kind)[0], x) for x in (value if many else [value]))
            return list(items) if base is list else tuple(items)
        if isinstance(kind, ForwardRef):
            if kind.__forward_arg__ in (parent.__name__ for parent in type(value).__mro__):
                return value
        elif isinstance(value, int | float if kind is float else base):
            return value
        elif kind is int and isinstance(value, float) and value.is_integer():
            return int(value)
    wanted = " or ".join(KIND_NAMES[kind] for kind in kinds if kind in KIND_NAMES)
    if wanted and NoneType in kinds:
        wanted += " or None"
    raise XnnError(f"{name} takes {wanted or 'another type'}, not {value!r}")


def check_options(options: Mapping[str, Any], offered: type) -> Any:
    """The keyword `options` that are not None, checked against the TypedDict `offered`."""
    known, result = offered.__annotations__, {}
    flags = {flag[2:]: name for name in known for flag in setting_of(known[name]).flags[:1]}
    for given, value in options.items():
        name = given if given in known else flags.get(given)
        if name is None:
            raise XnnError(f"{given!r} is not a setting; those are {', '.join(known)}")
        if value is not None:
            result[name] = checked(name, known[name], value)
    return result


def pick(options: Mapping[str, Any], group: type) -> Any:
    """The `options` that belong to the TypedDict `group`."""
    return {name: value for name, value in options.items() if name in group.__annotations__}


def describe(annotations: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> str:
    """The Parameters section of a docstring."""
    lines = ["", "", "Parameters", "----------"]
    for name, annotation in annotations.items():
        lines.append(f"{name} : default={defaults[name]!r}" if defaults else name)
        lines.append(textwrap.indent(textwrap.fill(str(setting_of(annotation)), 88), "    "))
    return textwrap.indent("\n".join(lines), "    ")


LOSS_NAMES = tuple({name: None for heads in HEADS.values() for name in heads})
CLASS_METRICS = (
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "auc",
    "brier",
    "average_precision",
    "f1",
)
REGRESSION_METRICS = ("r2", "rmse", "mae", "deviance", "pinball")

Hidden = Annotated[
    tuple[int, ...], Setting("Units in each hidden layer, or none.", above=0, metavar="A,B")
]
Activations = Annotated[
    str | Activation | list[str | Activation],
    Setting("Activation of the hidden layers, or one for each.", choices=HIDDEN_ACTIVATIONS),
]
LossName = Annotated[str | Loss | None, Setting("Loss function.", choices=LOSS_NAMES)]
Quantile = Annotated[
    float, Setting("Predict this quantile of the target, such as 0.9.", above=0, below=1)
]
Power = Annotated[float, Setting("Power of the Tweedie loss; 1.5 if unset.", above=1, below=2)]
# The losses that may be followed by a number, as in tweedie:1.3, and the option that gives it.
LOSS_PARAMETERS = {"quantile": ("quantile", Quantile), "tweedie": ("power", Power)}
Threshold = Annotated[
    float, Setting("Predict the positive class above this probability.", above=0, below=1)
]
InitialRange = Annotated[
    float | None, Setting("Draw the initial weights within ± this, not by layer size.", least=0)
]
Dropout = Annotated[float, Setting("Share of hidden units dropped at each step.", least=0, below=1)]
Alpha = Annotated[float, Setting("Strength of the L2 penalty in the loss.", least=0)]
WeightDecay = Annotated[float, Setting("Decoupled weight decay, as in AdamW.", least=0)]
LabelSmoothing = Annotated[
    float, Setting("Share of each target that is spread over all classes.", least=0, below=1)
]
ImageFeatures = Annotated[
    Union[str, "Features"],
    Setting(
        "Features of each image or text; for text also a sentence model's hub name or ./folder.",
        choices=("pixels", "edges", "digit", "dinov2", "dinov2+edges", "minilm"),
    ),
]
Distort = Annotated[
    Union[float, "Distortion"],
    Setting("Strength of random image distortions; 1 is usual.", least=0, below=10),
]
Bins = Annotated[
    int, Setting("Quantile bins that encode each numeric column; 0 for none.", least=0, most=255)
]
InputScale = Annotated[bool, Setting("Learn a factor for each input.")]
FittedStart = Annotated[bool, Setting("Scale the initial weights to a sample of the data.")]
LayerRates = Annotated[bool, Setting("Scale each layer's learning rate to its number of inputs.")]
AdaptiveDecay = Annotated[bool, Setting("Weaken the weight decay as the loss falls.")]
Averaging = Annotated[
    float,
    Setting("Keep a moving average of the weights, over this share of the run.", least=0, most=1),
]
Solver = Annotated[str | Optimizer, Setting("Optimizer.", choices=("adam", "sgd", "lbfgs"))]
Rate = Annotated[float, Setting("Learning rate.", least=0, flags=("--lr", "--rate"))]
Schedule = Annotated[
    str,
    Setting("Learning-rate schedule.", choices=("constant", *SCHEDULES, "invscaling", "adaptive")),
]
Epochs = Annotated[int, Setting("Maximum passes over the data, or iterations of lbfgs.", least=1)]
BatchSize = Annotated[int, Setting("Examples in each step.", least=1)]
Shuffle = Annotated[bool, Setting("Shuffle the examples in each epoch.")]
Patience = Annotated[
    int | None, Setting("Stop after more epochs than this without improvement.", least=0)
]
Tolerance = Annotated[float, Setting("Smallest change that counts as improvement.", least=0)]
MomentumRate = Annotated[float, Setting("Momentum of sgd.", least=0, most=1)]
Nesterov = Annotated[bool, Setting("Use Nesterov momentum.")]
Beta1 = Annotated[float, Setting("Decay rate of Adam's first moment.", least=0, below=1)]
Beta2 = Annotated[float, Setting("Decay rate of Adam's second moment.", least=0, below=1)]
Epsilon = Annotated[float, Setting("Added to Adam's denominator, for stability.", least=0)]
PowerT = Annotated[float, Setting("Exponent of the invscaling schedule.", least=0)]
Evaluations = Annotated[int, Setting("Maximum evaluations of the loss by lbfgs.", least=1)]

Device = Annotated[
    Union[str, "Backend"], Setting("auto, cpu, cuda, cuda:N, or cupy for no generated kernels.")
]
Seed = Annotated[int, Setting("Seed of every random choice.", least=0, most=2**32 - 1)]
ValidationFraction = Annotated[
    float, Setting("Share of the examples to hold out for validation.", least=0, below=1)
]
ClassWeight = Annotated[
    str | Mapping[Any, float] | list[Mapping[Any, float]] | None,
    Setting("Weight of each class in the loss: balanced, or such as cat=2,dog=1."),
]
Metric = Annotated[
    str, Setting("Metric to select and rank by.", choices=CLASS_METRICS + REGRESSION_METRICS)
]


class NetworkOptions(TypedDict, total=False):
    hidden: Hidden
    activation: Activations
    loss: LossName
    initial_range: InitialRange
    dropout: Dropout
    alpha: Alpha
    weight_decay: WeightDecay
    label_smoothing: LabelSmoothing
    features: ImageFeatures
    distort: Distort
    bins: Bins
    input_scale: InputScale
    fitted_start: FittedStart


class OptimizerOptions(TypedDict, total=False):
    solver: Solver
    rate: Rate
    schedule: Schedule
    epochs: Epochs
    batch_size: BatchSize
    shuffle: Shuffle
    patience: Patience
    tolerance: Tolerance
    momentum: MomentumRate
    nesterov: Nesterov
    beta_1: Beta1
    beta_2: Beta2
    epsilon: Epsilon
    power_t: PowerT
    evaluations: Evaluations
    layer_rates: LayerRates
    adaptive_decay: AdaptiveDecay
    averaging: Averaging


class RecipeOptions(NetworkOptions, OptimizerOptions, total=False):
    """The fields of `Recipe` that are options."""
