"""`xnn.train` on tables, as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from xnn import options
from xnn.estimators.base import Estimator
from xnn.estimators.checks import check_targets
from xnn.estimators.hyperparameters import RandomState, checked_parameters, documented
from xnn.settings import ClassWeight, Device, Setting, setting_of

Settings = Annotated[
    dict[str, Any] | None, Setting("Further keywords of xnn.train, such as hidden or epochs.")
]
Categorical = Annotated[options.Columns | None, setting_of(options.Categorical)]
Numeric = Annotated[options.Columns | None, setting_of(options.Numeric)]


@dataclass(kw_only=True, eq=False, repr=False)
class Tabular(Estimator):
    """Data frames go to the model as they are, and their columns are matched by name."""

    recipe: options.Effort = "default"
    categorical: Categorical = None
    numeric: Numeric = None
    settings: Settings = None
    random_state: RandomState = 0
    device: Device = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the rows of `X`, which may hold text, dates and gaps."""
        from xnn.api import (
            train,  # the MLP estimators, which load with this module, need none of it
        )

        given = checked_parameters(self)
        seed, further = given.pop("random_state"), given.pop("settings") or {}
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31)
        X = self._check_inputs(X, reset=True)
        y = check_targets(self, y, X)
        if not is_regressor(self):
            check_classification_targets(y)
        given |= {"seed": seed, "regression": is_regressor(self), **further}
        model = train(X, y, **given)
        # In float32, BLAS rounds a row by its place among the rest more than scikit-learn allows.
        self._model = model.with_members(lambda member: member.astype(np.float64))
        if self._model.classes is not None:
            self.classes_ = self._model.classes
        self.summary_ = self._model.summary
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class or the values for each row of `X`."""
        return self.model_.predict(self._check_inputs(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _check_inputs(self, X: Any, reset: bool = False) -> Any:
        if hasattr(X, "__arrow_c_stream__"):
            return validate_data(self, X, reset=True, skip_check_array=True) if reset else X
        rules = {"dtype": None, "ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
        return validate_data(self, X, reset=reset, **rules)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(ClassifierMixin, Tabular):
    """An ensemble of dense networks that classifies the rows of a table."""

    class_weight: ClassWeight = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each row of `X` and each of `classes_`."""
        return self.model_.predict_proba(self._check_inputs(X))


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, Tabular):
    """An ensemble of dense networks that predicts one number or several from a table."""

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds between which that share of the true values should lie."""
        return self.model_.predict_interval(self._check_inputs(X), coverage)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
