"""`xnn.train` on tables, as scikit-learn estimators."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from xnn import options
from xnn import settings as known
from xnn.estimators.base import Estimator
from xnn.estimators.checks import check_targets, check_weights
from xnn.estimators.hyperparameters import RandomState, checked_parameters, documented
from xnn.maths.activations import Activation
from xnn.model.inputs import from_gpu
from xnn.settings import ClassWeight, Device, Setting, setting_of
from xnn_data.labels import tidy
from xnn_data.tables.formats.records import as_records
from xnn_data.tables.formats.sparse import is_of_sparse_matrix

Settings = Annotated[
    dict[str, Any] | None, Setting("Further keywords of xnn.train. They overrule the parameters.")
]
Categorical = Annotated[options.Columns | None, setting_of(options.Categorical)]
Numeric = Annotated[options.Columns | None, setting_of(options.Numeric)]
Text = Annotated[options.Columns | None, setting_of(options.Text)]
Ignore = Annotated[options.Columns | None, Setting("Columns to leave out.")]
Folds = Annotated[
    Any, Setting("Folds of the ensemble: a number, a splitter, or (train, held) pairs.")
]
Time = Annotated[str | int | None, Setting("Column that orders the rows in time.")]
Positive = Annotated[Any, Setting("The class that thresholds and precision are about.")]
Exposure = Annotated[str | int | None, Setting("Column to which the target is proportional.")]


@dataclass(kw_only=True, eq=False, repr=False)
class Tabular(Estimator):
    """Data frames go to the model as they are, and their columns are matched by name.

    A parameter that is None is chosen as `xnn.train` chooses it.
    """

    recipe: options.Effort = "default"
    hidden: Annotated[tuple[int, ...] | None, setting_of(known.Hidden)] = None
    activation: Annotated[str | Activation | None, setting_of(known.Activations)] = None
    rate: Annotated[float | None, setting_of(known.Rate)] = None
    epochs: Annotated[int | None, setting_of(known.Epochs)] = None
    batch_size: Annotated[int | None, setting_of(known.BatchSize)] = None
    bins: Annotated[int | None, setting_of(known.Bins)] = None
    dropout: Annotated[float | None, setting_of(known.Dropout)] = None
    weight_decay: Annotated[float | None, setting_of(known.WeightDecay)] = None
    metric: Annotated[str | None, setting_of(known.Metric)] = None
    cv: Folds = None
    split: options.SplitKind = "auto"
    time: Time = None
    categorical: Categorical = None
    numeric: Numeric = None
    text: Text = None
    ignore: Ignore = None
    settings: Settings = None
    random_state: RandomState = 0
    device: Device = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on the rows of `X`, which may hold text, dates and missing values, or be sparse.

        Rows with equal `groups` are held out together. That may also name a column of `X`.
        """
        from xnn.api import train  # the MLP estimators, which load with this module, do without

        given = checked_parameters(self)
        seed, further = given.pop("random_state"), given.pop("settings") or {}
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31)
        X = self._check_inputs(X, reset=True)
        y = check_targets(self, y, X)
        if not is_regressor(self):
            check_classification_targets(y)
        given |= {"folds": given.pop("cv"), "weight": check_weights(sample_weight, y)}
        given |= {"seed": seed, "regression": is_regressor(self), "group": groups, **further}
        model = train(X, y, **given)
        # In float32, BLAS rounds a row by its place among the rest more than scikit-learn allows.
        model = model.with_members(lambda member: member.astype(np.float64))
        self._model = replace(model, device=self.device)
        if self._model.classes is not None:
            self.classes_ = self._model.classes
        self.summary_ = self._model.summary
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's permutation importance on held-out rows, as a share of their sum.

        A column whose shuffling does no harm has 0. They are computed on first use.
        """
        from xnn.workflows.combine.importance import MOST_COLUMNS

        if is_of_sparse_matrix(self.model_.inputs.schema):
            raise AttributeError("feature_importances_ is not found for a wide sparse matrix")
        if not (importance := self.summary_["importance"]):
            raise AttributeError(
                f"feature_importances_ needs held-out rows, and at most {MOST_COLUMNS} columns"
            )
        values = np.array(
            [sum(max(importance.get(name, 0.0), 0.0) for name in own) for own in self._sources()]
        )
        return values / (values.sum() or 1)

    def explain(self, X: Any) -> np.ndarray:
        """Each source column's share of each answer, as `Model.explain` gives it.

        A frame's index is no column of `X`, so its share is left out.
        """
        shares = self.model_.explain(self._check_inputs(X))
        own = {name for names in self._sources() for name in names}
        return shares[..., [name in own for name in self.model_.inputs.sources]]

    def predict(self, X: Any) -> np.ndarray:
        """The class or the values for each row of `X`."""
        return self.model_.predict(self._check_inputs(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags

    def _sources(self) -> Iterator[list[str]]:
        """For each column of `X`, its names in the model: `v[0]` and `v[1]`, if `v` holds lists."""
        inputs, labels = self.model_.inputs, getattr(self, "feature_names_in_", None)
        names = deque(
            [c["name"] for c in inputs.schema["columns"]] if inputs.schema else inputs.sources
        )
        for place in range(min(self.n_features_in_, len(names))):
            own = [names.popleft()]
            label = re.split(r"[\[.]", own[0])[0] if labels is None else tidy(labels[place])
            while own[0] != label and names and names[0].startswith((f"{label}[", f"{label}.")):
                own.append(names.popleft())
            yield own

    def _check_inputs(self, X: Any, reset: bool = False) -> Any:
        if hasattr(X, "__arrow_c_stream__") or (not reset and as_records(X)):
            return validate_data(self, X, reset=True, skip_check_array=True) if reset else X
        X = from_gpu(X)
        rules = {"dtype": None, "ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
        return validate_data(self, X, reset=reset, accept_sparse="csr", **rules)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class TabularClassifier(ClassifierMixin, Tabular):
    """An ensemble of dense networks that classifies the rows of a table."""

    class_weight: ClassWeight = None
    threshold: Annotated[float | None, setting_of(known.Threshold)] = None
    positive: Positive = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each row of `X` and each of `classes_`."""
        return self.model_.predict_proba(self._check_inputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows that are classed correctly."""
        return super().score(X, from_gpu(y), from_gpu(sample_weight))


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class TabularRegressor(RegressorMixin, Tabular):
    """An ensemble of dense networks that predicts one number or several from a table."""

    loss: known.LossName = None
    quantile: Annotated[float | None, setting_of(known.Quantile)] = None
    power: Annotated[float | None, setting_of(known.Power)] = None
    exposure: Exposure = None

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds between which that share of the true values should lie."""
        return self.model_.predict_interval(self._check_inputs(X), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of `y` that is explained."""
        return super().score(X, from_gpu(y), from_gpu(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
