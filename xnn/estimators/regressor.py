"""A dense network that predicts numbers."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from xnn import settings
from xnn.estimators.checks import Labelled
from xnn.estimators.hyperparameters import documented
from xnn.estimators.mlp import MLP
from xnn.maths.losses import HEADS, Loss

RegressionLoss = Annotated[str | Loss, settings.Setting("Loss function.", choices=HEADS["values"])]


@documented
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, MLP):
    """A multi-layer perceptron for numbers, in place of scikit-learn's of the same name."""

    loss: RegressionLoss = "squared_error"
    hidden_layer_sizes: settings.Hidden = (100,)
    activation: settings.Activations = "relu"

    @available_if(MLP._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows."""
        with self._unchanged_on_failure():
            self._fit(Labelled(X, y, sample_weight), None, incremental=True)
        return self

    score = MLP.score  # in place of the mixin's
