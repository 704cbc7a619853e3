"""Every setting of a training run, and the maths that the settings select."""

from dataclasses import dataclass, replace

from xnn import settings
from xnn.errors import XnnError
from xnn.images.distortion import Distortion
from xnn.images.features import Features, Layout, check_shape, edges_in, feature_stages
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.losses import HEADS, Head, InOwnUnits, Loss, PerOutput, Task, head_with_parameter
from xnn.maths.network import Network
from xnn.maths.optimizers import Adam, Averaged, Descent, Momentum, Optimizer, Rule
from xnn.maths.step import Group, Objective, Step
from xnn.model.outputs import TargetScale
from xnn.preprocessing import Stage


@dataclass(frozen=True)
class Recipe:
    """How to shape and train a network."""

    hidden: settings.Hidden = (100,)
    activation: settings.Activations = "relu"
    loss: settings.LossName = None  # None takes the task's default
    average_outputs: bool = False  # report a loss per output; gradients stay those of the sum
    solver: settings.Solver = "adam"
    rate: settings.Rate = 1e-3
    schedule: settings.Schedule = "constant"
    epochs: settings.Epochs = 200
    batch_size: settings.BatchSize = 200
    shuffle: settings.Shuffle = True
    momentum: settings.MomentumRate = 0.9
    nesterov: settings.Nesterov = True
    beta_1: settings.Beta1 = 0.9
    beta_2: settings.Beta2 = 0.999
    epsilon: settings.Epsilon = 1e-8
    power_t: settings.PowerT = 0.5
    alpha: settings.Alpha = 0.0
    weight_decay: settings.WeightDecay = 0.0
    dropout: settings.Dropout = 0.0
    label_smoothing: settings.LabelSmoothing = 0.0
    patience: settings.Patience = None
    tolerance: settings.Tolerance = 1e-4
    initial_range: settings.InitialRange = None
    evaluations: settings.Evaluations = 15000
    features: settings.ImageFeatures = "pixels"
    distort: settings.Distort = 0.0
    bins: settings.Bins = 0
    input_scale: settings.InputScale = False
    fitted_start: settings.FittedStart = False
    layer_rates: settings.LayerRates = False
    adaptive_decay: settings.AdaptiveDecay = False
    averaging: settings.Averaging = 0.0

    def __post_init__(self) -> None:
        for name, annotation in Recipe.__annotations__.items():
            object.__setattr__(self, name, settings.checked(name, annotation, getattr(self, name)))
        if self.solver == "lbfgs" and (self.dropout or self.weight_decay):
            raise XnnError("dropout and weight_decay need the solver sgd or adam; lbfgs has alpha")
        if self.solver == "lbfgs" and (self.distort or self.averaging):
            raise XnnError("distort and averaging need the epochs of the solver sgd or adam")
        self.hidden_activations()

    @property
    def needs_images(self) -> bool:
        is_plain = self.features == "pixels" or settings.is_sentence_model(self.features)
        return not is_plain or bool(self.distort)

    def image_features(self) -> Features | None:
        return edges_in(self.features)

    def image_stages(self, layout: Layout | None) -> tuple[Stage, ...]:
        """The preprocessing that gives the `features` of images with this layout, or an error."""
        if not self.needs_images:
            return feature_stages(self.features, layout) if layout else ()
        if layout is None:
            raise XnnError("features and distort apply to images, and these examples are not")
        check_shape(layout.shape)
        if self.distort and (layout.channels > 1 or layout.embedding):
            raise XnnError("distort applies to grey pixels or their edges, not to colour or dinov2")
        return feature_stages(self.features, layout)

    def distortion(self) -> Distortion | None:
        if isinstance(self.distort, Distortion):
            return self.distort
        return Distortion().times(self.distort) if self.distort else None

    def hidden_activations(self) -> tuple[Activation, ...]:
        each = self.activation
        if not isinstance(each, list):
            each = [each] * len(self.hidden)
        if len(each) != len(self.hidden):
            raise XnnError(f"{len(each)} activations were given for {len(self.hidden)} layers")
        return tuple(g if isinstance(g, Activation) else ACTIVATIONS[g] for g in each)

    def optimizer(self, steps: int = 1) -> Rule:
        rule = self._rule()
        return Averaged(rule, max(self.averaging * steps, 1.0)) if self.averaging else rule

    def _rule(self) -> Rule:
        if isinstance(self.solver, Optimizer):
            return self.solver
        if self.solver == "adam":
            return Adam(float(self.beta_1), float(self.beta_2), float(self.epsilon))
        if self.solver == "sgd" and self.momentum:
            return Momentum(float(self.momentum), bool(self.nesterov))
        return Descent()

    def step(self, task: Task, steps: int = 1, scale: TargetScale | None = None) -> Step:
        """The step of a run that takes so many `steps` in all, on targets of this `scale`."""
        head = head_for(task, self.loss)
        loss = head.loss
        assert loss is not None
        if loss.own_units and loss.derivative and scale is not None:
            mean, deviation = tuple(scale.mean.tolist()), tuple(scale.deviation.tolist())
            value = InOwnUnits(loss.value, mean, deviation, (1.0,) * len(mean))
            derivative = InOwnUnits(loss.derivative, mean, deviation, deviation)
            loss = replace(loss, value=value, derivative=derivative)
        if self.average_outputs:
            loss = replace(loss, value=PerOutput(loss.value))
        if self.label_smoothing and task == "values":
            raise XnnError("label smoothing applies to classes, not to regression")
        network = Network((*self.hidden_activations(), ACTIVATIONS[head.link]), float(self.dropout))
        objective = Objective(network, loss, float(self.alpha), float(self.label_smoothing))
        return Step(objective, self.optimizer(steps), self._groups())

    def _groups(self) -> tuple[Group, ...]:
        decay = float(self.weight_decay)
        if not self.layer_rates:
            return (Group(".weights", weight_decay=decay),)
        return (
            Group(".weights", 16.0, per_fan_in=True, weight_decay=decay),  # 1 for 256 inputs
            Group(f".{len(self.hidden)}.weights", 3.0),
            Group(".biases", 4.8),
            Group(".scale", 64.0, weight_decay=4 * decay),
            Group(".table", 2.0),
        )


def head_for(task: Task, loss: str | Loss | None) -> Head:
    """The head that trains with this `loss`. A user's own loss gets the task's usual outputs."""
    heads = HEADS[task]
    settings.Setting(choices=heads).check("loss", loss)
    if isinstance(loss, str):
        return heads[loss] if loss in heads else head_with_parameter(loss)
    usual = next(iter(heads.values()))
    return usual if loss is None else Head(loss.name, usual.link, loss)
