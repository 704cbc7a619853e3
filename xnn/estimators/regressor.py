"""A dense network that predicts numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from xnn.estimators.base import Estimator
from xnn.estimators.inputs import Labelled
from xnn.estimators.settings import Activations, Sizes
from xnn.training.recipe import HEADS


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Estimator):
    """A multi-layer perceptron for numbers, in place of scikit-learn's of the same name.

    Its parameters mean the same, and docs/python.md lists them. It adds `device`, `dropout`,
    `weight_decay`, `callback`, and the losses "absolute_error" and "huber".
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Sizes = (100,)
    activation: Activations = "relu"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "loss": [StrOptions(set(HEADS["values"]))],
    }

    @available_if(Estimator._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these rows."""
        with self._unchanged_on_failure():
            self._fit(Labelled(X, y, sample_weight), None, incremental=True)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs."""
        from sklearn.metrics import r2_score

        return self._score(r2_score, X, y, sample_weight)
