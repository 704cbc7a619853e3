"""What the MLP estimators share: from arguments to a run, and from its layers to predictions."""

import math
import operator
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state

from xnn.arrays import as_matrix
from xnn.encoders import Encoder
from xnn.errors import XnnError
from xnn.estimators.base import Estimator
from xnn.estimators.checks import Labelled, ask, check_inputs, check_targets, check_weights
from xnn.estimators.hyperparameters import Hyperparameters
from xnn.estimators.last_run import LastRun
from xnn.estimators.monitor import Monitor
from xnn.maths import Array
from xnn.maths.network import Layer, Parameters
from xnn.model import Inputs, Model, Outputs
from xnn.model.metrics import score_name
from xnn.training import Progress, Recipe, Run
from xnn.training.initial import uniform_parameters
from xnn.training.kept import KeptLoop
from xnn.training.run import LoopOptions
from xnn.training.training_set import TrainingSet
from xnn.training.validation import Validation
from xnn.workflows.prepare.splits import split_as_scikit_learn
from xnn_backends import get_backend

CURVES = ("loss_curve_", "validation_scores_", "validation_loss_curve_")
# Word for word as in scikit-learn, so that its users' warning filters still match.
CLIPPED = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"


class MLP(Hyperparameters, Estimator):
    """A network that learns. `coefs_` and `intercepts_` are its weights, and may be edited."""

    n_features_in_: int
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    _last_run: LastRun
    _latest: tuple[list[Any], Recipe, KeptLoop]  # the last hyperparameters, their recipe and loop
    _generator: np.random.RandomState

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on the rows of `X`, from fresh weights unless `warm_start` is set.

        Every epoch is measured on `X_val` and `y_val`, if given. With `early_stopping` they also
        decide when to stop, and no part of `X` is held out.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise XnnError(
                "X_val and y_val must be given together, and sample_weight_val needs both"
            )
        held = None if X_val is None else Labelled(X_val, y_val, sample_weight_val)
        with self._unchanged_on_failure():
            self._fit(Labelled(X, y, sample_weight), held, incremental=False)
        return self

    def predict(self, X: Any) -> Array:
        """The class or the values for each row of `X`."""
        return ask(self, self.model_.predict, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The fraction of rows that are classed wholly correctly, or R² for regression."""
        y = check_targets(self, y, X)
        return ask(self, lambda x: self.model_.score(x, y, check_weights(sample_weight, y)), X)

    @property
    def model_(self) -> Model:
        """The fitted model, with any edits to `coefs_` and `intercepts_`."""
        model = super().model_
        weights, biases = zip(*model.members[0].layers, strict=True)
        if all(map(operator.is_, weights + biases, (*self.coefs_, *self.intercepts_))):
            return model
        member = replace(model.members[0], parameters=self._parameters(model.dtype))
        return replace(model, members=(member,))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_classes(self, y: np.ndarray, fresh: bool, incremental: bool) -> np.ndarray | None:
        """The classes, once `y` is known to suit them. A regressor has none."""
        return None

    def _check_data(self, given: Labelled, reset: bool) -> Labelled:
        x, y, weight = given
        x = check_inputs(self, x, reset)
        y = check_targets(self, y, x)
        return Labelled(x, y, check_weights(weight, y))

    def _prepare(self, data: Labelled) -> Labelled:
        """The data as it should be learnt, now that the classes are known."""
        return data

    def _weighs_lone_examples(self) -> bool:
        """Whether weights count in batches of one. In scikit-learn's MLPs they do not."""
        return False

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, given: Labelled, held: Labelled | None, incremental: bool) -> None:
        recipe, kept = self._recipe_and_loop(incremental)
        fresh = not (hasattr(self, "coefs_") and (incremental or self.warm_start))
        data = self._check_data(given, reset=fresh)
        classes = self._check_classes(data.y, fresh, incremental)
        data = self._prepare(data)
        held = held and self._prepare(self._check_data(held, reset=False))
        if not self._is_stochastic() and (held or self.callback):
            raise XnnError("X_val and callback need the epochs of the solver sgd or adam")

        data = data._replace(x=as_matrix(data.x, None if fresh else self.coefs_[0].dtype))
        outputs = Outputs(classes, multilabel=classes is not None and data.y.ndim == 2)
        progress = self._starting_point(
            recipe, data.x.dtype, outputs.units(data.y), fresh, incremental
        )
        if self._stops_early() and not held:
            rows = split_as_scikit_learn(data.y, classes, self.validation_fraction, progress.random)
            data, held = map(data.rows, rows)
        if self._is_stochastic() and self.batch_size != "auto" and recipe.batch_size > len(data.y):
            warnings.warn(CLIPPED, stacklevel=3)

        metric = score_name(classes is None) if self._stops_early() else None
        options = LoopOptions(
            validation=held and Validation(*held, metric, with_loss=True),
            each_epoch=self.callback is not None,
            kept=kept if incremental and not fresh else None,
            weighted_rates=self._weighs_lone_examples(),
        )
        names = getattr(self, "feature_names_in_", None)
        inputs = Inputs(self.n_features_in_) if names is None else Inputs.named(list(names))
        examples = TrainingSet(inputs, data.x, data.y, get_backend(self.device), data.weight)
        run = examples.start(recipe, outputs, Encoder(), progress, options)

        # `partial_fit` extends the curves in place, or its cost would grow with each call.
        earlier = [(None if fresh else getattr(self, name, None)) or [] for name in CURVES]
        curves = [(curve if incremental else list(curve), len(curve)) for curve in earlier]

        def call_back() -> bool:
            self._publish(run, run.model(run.snapshot().state.parameters), curves)
            return bool(self.callback and self.callback(self))

        monitor = Monitor(run, bool(self.verbose), call_back if self.callback else None)
        self._publish(run, monitor.finish(should_converge=not incremental), curves)
        if options.kept:
            kept.remember_state(progress.state)

    def _publish(self, run: Run, model: Model, curves: list[tuple[list[float], int]]) -> None:
        """Set the fitted attributes. `curves` holds each of `CURVES`, and its length before."""
        progress, stops_early, member = run.progress, self._stops_early(), model.members[0]
        latest = progress.losses, progress.scores, progress.validation_losses
        for (curve, start), values in zip(curves, latest, strict=True):
            curve[start:] = values
        losses, scores, validation_losses = (curve for curve, _ in curves)
        self._model = replace(model, device=self.device)
        self._last_run = LastRun.of(run.recipe, progress, stops_early)
        self.coefs_ = [layer.weights for layer in member.layers]
        self.intercepts_ = [layer.biases for layer in member.layers]
        self.n_layers_ = len(member.layers) + 1
        self.n_outputs_ = member.units
        self.out_activation_ = model.link.name
        self.n_iter_, self.t_ = progress.epoch, progress.seen
        self.loss_curve_, self.loss_ = losses, losses[-1] if losses else math.nan
        if not self._is_stochastic() and math.isfinite(progress.best):
            self.loss_ = -progress.best  # known even if no iteration was needed
        self.best_loss_ = None if stops_early else -progress.best
        validated = run.options.validation is not None
        self.validation_scores_ = scores if validated else None
        self.validation_loss_curve_ = validation_losses if validated else None
        best = progress.best if stops_early else max(scores, default=None)
        self.best_validation_score_ = best if validated else None

    def _recipe_and_loop(self, incremental: bool) -> tuple[Recipe, KeptLoop]:
        """The recipe and a loop to keep. Making them anew would double a small `partial_fit`."""
        arguments = [incremental, *(getattr(self, name) for name in self.__dataclass_fields__)]
        latest = getattr(self, "_latest", None)
        if not (incremental and latest and all(map(operator.is_, arguments, latest[0]))):
            self._latest = (arguments, self._recipe(incremental), KeptLoop())
        return self._latest[1:]

    def _random(self) -> np.random.RandomState:
        """A seed starts its sequence anew at each call. Reseeding is quicker than a new state."""
        if not isinstance(self.random_state, Integral):
            return check_random_state(self.random_state)
        if not hasattr(self, "_generator"):
            self._generator = np.random.RandomState(0)
        self._generator.seed(int(self.random_state))
        return self._generator

    def _parameters(self, dtype: Any) -> Parameters:
        pairs = zip(self.coefs_, self.intercepts_, strict=True)
        return Parameters(
            tuple(Layer(np.asarray(w, dtype), np.asarray(b, dtype)) for w, b in pairs)
        )

    def _starting_point(
        self, recipe: Recipe, dtype: Any, outputs: int, fresh: bool, incremental: bool
    ) -> Progress:
        """The start of a run, from `fresh` weights or from the present ones."""
        random = self._random()
        if fresh:
            parameters = uniform_parameters(recipe, self.n_features_in_, outputs, dtype, random)
            return Progress.start(recipe, parameters, random)
        parameters = self._parameters(dtype)
        layers, sizes = parameters.layers, (self.n_features_in_, *recipe.hidden, outputs)
        if [(*w.shape, *b.shape) for w, b in layers] != [(m, n, n) for m, n in pairwise(sizes)]:
            raise XnnError(
                f"training cannot start from weights of shapes {[w.shape for w, _ in layers]}: the "
                f"data and hidden_layer_sizes now need layers of sizes {sizes}"
            )
        if not hasattr(self, "_last_run"):  # the weights were set by hand
            return Progress.start(recipe, parameters, random)
        return self._last_run.resume(recipe, parameters, random, self._stops_early(), incremental)
