"""A dense network that predicts classes."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target, unique_labels

from xnn import settings
from xnn.errors import XnnError
from xnn.estimators.checks import Labelled, ask
from xnn.estimators.hyperparameters import documented
from xnn.estimators.mlp import MLP
from xnn.maths import Array
from xnn.maths.losses import HEADS, Loss
from xnn.model.inputs import from_gpu
from xnn.training.weights import class_weights, example_weights

ClassLoss = Annotated[str | Loss, settings.Setting("Loss function.", choices=HEADS["classes"])]


@documented
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):
    """A multi-layer perceptron for classes, in place of scikit-learn's of the same name."""

    hidden_layer_sizes: settings.Hidden = (100,)
    activation: settings.Activations = "relu"
    _: KW_ONLY
    loss: ClassLoss = "log_loss"
    class_weight: settings.ClassWeight = None
    label_smoothing: settings.LabelSmoothing = 0.0

    @available_if(MLP._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one more epoch on these rows. The first call must name all the `classes`."""
        if self.class_weight == "balanced":
            raise XnnError("partial_fit sees too few labels to balance; give class_weight a dict")
        with self._unchanged_on_failure():
            known, classes = getattr(self, "classes_", None), from_gpu(classes)
            if classes is None and known is None:
                raise XnnError("classes must be passed on the first call to partial_fit.")
            if known is None:
                self.classes_ = unique_labels(classes)
            elif classes is not None and not np.array_equal(known, np.unique(classes)):
                raise XnnError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                    f"was: {known!r}"
                )
            self._fit(Labelled(X, y, sample_weight), None, incremental=True)
        return self

    def predict_proba(self, X: Any) -> Array:
        """A probability for each row of `X` and each of `classes_`."""
        return ask(self, self.model_.predict_proba, X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    score = MLP.score  # in place of the mixin's

    def _check_classes(self, y: np.ndarray, fresh: bool, incremental: bool) -> np.ndarray:
        if y.ndim == 2 and "multioutput" in type_of_target(y):
            raise XnnError("Unknown label type: several columns of labels must hold only 0 and 1")
        is_simple = y.ndim == 1 and y.dtype.kind in "iubU"
        found = np.unique(y) if is_simple and incremental else unique_labels(y)
        if incremental:
            if not set(found.tolist()) <= set(self.classes_.tolist()):
                raise XnnError(
                    "`y` has classes not in `self.classes_`. "
                    f"`self.classes_` has {self.classes_}. 'y' has {found}."
                )
        elif fresh:
            self.classes_ = found
        elif not np.array_equal(found, self.classes_):
            raise XnnError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {found}"
            )
        return self.classes_

    def _weighs_lone_examples(self) -> bool:
        return self.class_weight is not None

    def _prepare(self, data: Labelled) -> Labelled:
        """Make a matrix of labels boolean, and fold `class_weight` into the examples' weights."""
        x, y, weight = data
        y = y != 0 if y.ndim == 2 else y
        if self.class_weight is None:
            return Labelled(x, y, weight)
        wanted, factors = self.class_weight, np.ones(len(y))
        columns, classes = (y.T, np.array([False, True])) if y.ndim == 2 else ([y], self.classes_)
        each = wanted if isinstance(wanted, list) else [wanted] * len(columns)
        if len(each) != len(columns):
            raise XnnError("a list for class_weight needs a dict for each column of labels")
        for column, own in zip(columns, each, strict=True):
            weights = class_weights(own, classes, column, weight if y.ndim == 1 else None)
            factors *= example_weights(weights, classes, column)
        return Labelled(x, y, factors if weight is None else factors * weight)
