"""The MLP estimators' constructor parameters, and the `Recipe` that they spell."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from xnn import settings
from xnn.errors import XnnError
from xnn.maths.schedules import SCHEDULES
from xnn.settings import Setting, checked, describe, setting_of
from xnn.training import Recipe

T = TypeVar("T", bound=type)

RandomState = Annotated[
    int | np.random.RandomState | None, Setting("Seed of every random choice.", least=0)
]
POSITIVE = Setting(above=0)
InitialRate = Annotated[settings.Rate, POSITIVE]
BatchSize = Annotated[int | str, setting_of(settings.BatchSize), Setting(choices=["auto"])]
# scikit-learn's names for the fields of `Recipe`, where they differ.
RECIPE_FIELDS = {
    "hidden_layer_sizes": "hidden",
    "learning_rate_init": "rate",
    "learning_rate": "schedule",
    "max_iter": "epochs",
    "max_fun": "evaluations",
    "nesterovs_momentum": "nesterov",
    "n_iter_no_change": "patience",
    "tol": "tolerance",
}


def documented(cls: T) -> T:
    """Add the parameters of a dataclass to its docstring."""
    defaults = {name: one.default for name, one in inspect.signature(cls).parameters.items()}
    annotations = {one.name: one.type for one in fields(cls)}
    cls.__doc__ = (
        f"{cls.__doc__}{describe({name: annotations[name] for name in defaults}, defaults)}"
    )
    return cls


def checked_parameters(estimator: Any) -> dict[str, Any]:
    """The fields of an estimator, each checked and as plain Python."""
    owner = type(estimator).__name__
    return {
        one.name: checked(f"{owner}'s {one.name}", one.type, getattr(estimator, one.name))
        for one in fields(estimator)
    }


@dataclass(kw_only=True, eq=False, repr=False)
class Hyperparameters(BaseEstimator):
    """The keyword parameters that the MLP estimators share."""

    solver: settings.Solver = "adam"
    alpha: settings.Alpha = 1e-4
    batch_size: BatchSize = "auto"
    learning_rate: settings.Schedule = "constant"
    learning_rate_init: InitialRate = 1e-3
    power_t: settings.PowerT = 0.5
    max_iter: settings.Epochs = 200
    shuffle: settings.Shuffle = True
    random_state: RandomState = None
    tol: settings.Tolerance = 1e-4
    verbose: Annotated[bool | int, Setting("Print each epoch's loss.")] = False
    warm_start: Annotated[bool, Setting("Let fit start from the present weights.")] = False
    momentum: settings.MomentumRate = 0.9
    nesterovs_momentum: settings.Nesterov = True
    early_stopping: Annotated[bool, Setting("Stop by, and keep, the best validation score.")] = (
        False
    )
    validation_fraction: settings.ValidationFraction = 0.1
    beta_1: settings.Beta1 = 0.9
    beta_2: settings.Beta2 = 0.999
    epsilon: Annotated[settings.Epsilon, POSITIVE] = 1e-8
    n_iter_no_change: Annotated[
        float, Setting(setting_of(settings.Patience).help, least=1, most=math.inf)
    ] = 10
    max_fun: settings.Evaluations = 15000
    # From here on, scikit-learn has no counterpart.
    device: settings.Device = "auto"
    dropout: settings.Dropout = 0.0
    weight_decay: settings.WeightDecay = 0.0
    initial_range: settings.InitialRange = None
    callback: Annotated[
        Callable[[Any], bool | None] | None,
        Setting("Called with the estimator after each epoch; a true result stops training."),
    ] = None

    if TYPE_CHECKING:  # each estimator declares these itself, in scikit-learn's order
        hidden_layer_sizes: settings.Hidden = ()
        activation: settings.Activations = ""
        loss: settings.LossName = ""

    def _is_stochastic(self) -> bool:
        return self.solver != "lbfgs"

    def _stops_early(self) -> bool:
        return self.early_stopping and self._is_stochastic()

    def _recipe(self, incremental: bool) -> Recipe:
        """Check the parameters, and translate them. An `incremental` recipe runs one epoch."""
        given = {RECIPE_FIELDS.get(name, name): x for name, x in checked_parameters(self).items()}
        if incremental and self.early_stopping:
            raise XnnError("partial_fit does not support early_stopping=True")
        if incremental and self.learning_rate in SCHEDULES:
            raise XnnError(f"learning_rate={self.learning_rate!r} spans a whole run, so use fit")
        if self.solver != "sgd" and self.learning_rate not in SCHEDULES:
            given["schedule"] = "constant"  # scikit-learn's own schedules apply to SGD alone
        given["epochs"] = 1 if incremental else given["epochs"]
        given["batch_size"] = 200 if given["batch_size"] == "auto" else given["batch_size"]
        given["patience"] = None if given["patience"] == math.inf else int(given["patience"])
        # scikit-learn reports this loss alone per output, and so compares it with `tol`.
        per_output = isinstance(self, RegressorMixin) and self.loss == "squared_error"
        return Recipe(**settings.pick(given, settings.RecipeOptions), average_outputs=per_output)
