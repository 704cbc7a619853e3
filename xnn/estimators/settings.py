"""The estimators' constructor parameters, their limits, and the `Recipe` that they spell."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils._param_validation import Interval, Options, StrOptions

from xnn.errors import XnnError
from xnn.maths.activations import ACTIVATIONS, Activation
from xnn.maths.schedules import SCHEDULES
from xnn.training import Recipe
from xnn_backends import Backend

Sizes: TypeAlias = int | Sequence[int]
Activations: TypeAlias = str | Activation | Sequence[str | Activation]

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
FRACTION = Interval(Real, 0, 1, closed="left")


@dataclass(kw_only=True, eq=False, repr=False)
class Settings(BaseEstimator):
    """The keyword parameters that all estimators share. docs/python.md explains them."""

    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    # From here on, scikit-learn has no counterpart.
    device: str | Backend = "auto"
    dropout: float = 0.0
    weight_decay: float = 0.0
    initial_range: float | None = None
    callback: Callable[[Any], bool | None] | None = None

    if TYPE_CHECKING:  # each estimator declares these itself, in scikit-learn's order
        hidden_layer_sizes: Sizes = ()
        activation: Activations = ""
        loss: str = ""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like", COUNT],
        "activation": [StrOptions(set(ACTIVATIONS) - {"softmax"}), Activation, list, tuple],
        "solver": [StrOptions({"sgd", "adam", "lbfgs"})],
        "batch_size": [StrOptions({"auto"}), COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", *SCHEDULES})],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "n_iter_no_change": [COUNT, Options(Real, {math.inf})],
        "device": [str, Backend],
        "initial_range": [NOT_NEGATIVE, None],
        "callback": [callable, None],
        **{name: [COUNT] for name in ("max_iter", "max_fun")},
        **{name: [POSITIVE] for name in ("learning_rate_init", "epsilon")},
        **{name: [NOT_NEGATIVE] for name in ("alpha", "power_t", "tol", "weight_decay")},
        **{name: [FRACTION] for name in ("validation_fraction", "beta_1", "beta_2", "dropout")},
        **{
            name: ["boolean"]
            for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")
        },
    }

    def _is_stochastic(self) -> bool:
        return self.solver != "lbfgs"

    def _stops_early(self) -> bool:
        return self.early_stopping and self._is_stochastic()

    def _recipe(self, incremental: bool) -> Recipe:
        """Check the parameters, and translate them. An `incremental` recipe runs one epoch."""
        self._validate_params()
        if incremental and self.early_stopping:
            raise XnnError("partial_fit does not support early_stopping=True")
        if incremental and self.learning_rate in SCHEDULES:
            raise XnnError(f"learning_rate={self.learning_rate!r} spans a whole run, so use fit")
        hidden = np.ravel(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in hidden):
            raise XnnError(f"hidden_layer_sizes must be > 0, got {hidden}. Use whole numbers.")
        activation = self.activation
        # scikit-learn's own schedules apply to SGD alone.
        scheduled = self.solver == "sgd" or self.learning_rate in SCHEDULES
        return Recipe(
            hidden=tuple(hidden),
            activation=activation if isinstance(activation, str | Activation) else list(activation),
            loss=self.loss,
            # scikit-learn reports this loss alone per output, and so compares it with `tol`.
            average_outputs=isinstance(self, RegressorMixin) and self.loss == "squared_error",
            solver=self.solver,
            rate=float(self.learning_rate_init),
            schedule=self.learning_rate if scheduled else "constant",
            epochs=1 if incremental else int(self.max_iter),
            batch_size=200 if self.batch_size == "auto" else int(self.batch_size),
            shuffle=self.shuffle,
            momentum=self.momentum,
            nesterov=self.nesterovs_momentum,
            beta_1=self.beta_1,
            beta_2=self.beta_2,
            epsilon=self.epsilon,
            power_t=self.power_t,
            alpha=self.alpha,
            weight_decay=self.weight_decay,
            initial_range=self.initial_range,
            dropout=self.dropout,
            label_smoothing=getattr(self, "label_smoothing", 0.0),
            patience=None if self.n_iter_no_change == math.inf else int(self.n_iter_no_change),
            tolerance=self.tol,
            evaluations=self.max_fun,
        )
