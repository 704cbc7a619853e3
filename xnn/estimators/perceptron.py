"""A single sigmoid unit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xnn import settings
from xnn.estimators.checks import check_inputs
from xnn.estimators.classifier import ClassLoss, MLPClassifier
from xnn.estimators.hyperparameters import BatchSize, InitialRate, documented
from xnn.maths import Array
from xnn.maths.activations import ACTIVATIONS
from xnn.maths.network import Network
from xnn.model import Outputs


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(MLPClassifier):
    """a = 1 / (1 + exp(−x·w − b)), which descends ½(a − y)² one example at a time.

    More than two classes get a unit each. scikit-learn's `Perceptron` is Rosenblatt's instead: a
    hard threshold that moves only after a mistake, and gives no probabilities.
    """

    hidden_layer_sizes: settings.Hidden = field(default=(), init=False)
    activation: settings.Activations = field(default="logistic", init=False)
    dropout: settings.Dropout = field(default=0.0, init=False)
    loss: ClassLoss = "squared_error"
    solver: settings.Solver = "sgd"
    alpha: settings.Alpha = 0.0
    batch_size: BatchSize = 1
    learning_rate_init: InitialRate = 0.1
    momentum: settings.MomentumRate = 0.0

    @property
    def coef_(self) -> np.ndarray:
        """The weights, one row a unit."""
        return self.coefs_[0].T

    @property
    def intercept_(self) -> np.ndarray:
        return self.intercepts_[0]

    def decision_function(self, X: Any) -> Array:
        """x·w + b for each row of `X`: a vector for two classes, or else a column a class."""
        model = self.model_
        linear = replace(model.members[0], network=Network((ACTIVATIONS["identity"],)))
        return replace(model, members=(linear,), outputs=Outputs()).predict(check_inputs(self, X))

    def _weighs_lone_examples(self) -> bool:
        return True
