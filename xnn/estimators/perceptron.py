"""A single sigmoid unit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from xnn.estimators.classifier import MLPClassifier
from xnn.estimators.inputs import check_inputs
from xnn.estimators.settings import Activations, Sizes
from xnn.maths import Array
from xnn.maths.activations import ACTIVATIONS
from xnn.maths.network import Network


@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(MLPClassifier):
    """a = 1 / (1 + exp(−x·w − b)), which descends ½(a − y)² one example at a time.

    More than two classes get a unit each. scikit-learn's `Perceptron` is Rosenblatt's instead: a
    hard threshold that moves only after a mistake, and gives no probabilities.
    """

    hidden_layer_sizes: Sizes = field(default=(), init=False)
    activation: Activations = field(default="logistic", init=False)
    dropout: float = field(default=0.0, init=False)
    loss: str = "squared_error"
    solver: str = "sgd"
    alpha: float = 0.0
    batch_size: int | str = 1
    learning_rate_init: float = 0.1
    momentum: float = 0.0

    @property
    def coef_(self) -> np.ndarray:
        """The weights, one row a unit."""
        return self.coefs_[0].T

    @property
    def intercept_(self) -> np.ndarray:
        return self.intercepts_[0]

    def decision_function(self, X: Any) -> Array:
        """x·w + b for each row of `X`: a vector for two classes, or else a column a class."""
        linear = replace(self.model_, network=Network((ACTIVATIONS["identity"],)), classes=None)
        return linear.predict(check_inputs(self, X))

    def _weighs_lone_examples(self) -> bool:
        return True
