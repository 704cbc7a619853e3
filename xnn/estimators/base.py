"""What the estimators share: from arguments to a run, and from its layers to predictions."""

import operator
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from xnn.errors import XnnError
from xnn.estimators.held_out import split
from xnn.estimators.inputs import Labelled, ask, check_inputs, check_targets, off_gpu
from xnn.estimators.settings import Settings
from xnn.estimators.watch import LastRun, Watch
from xnn.files import StrPath
from xnn.maths import Array
from xnn.maths.network import Layer
from xnn.model import Model, as_inputs
from xnn.training import Progress, Recipe, begin
from xnn.training.fit import encode
from xnn.training.kept import KeptLoop

# Word for word as in scikit-learn, so that its users' warning filters still match.
CLIPPED = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"


class Estimator(Settings):
    """A network that learns. `coefs_` and `intercepts_` are its weights, and may be edited."""

    n_features_in_: int
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]
    _model: Model  # as training left it
    _last_run: LastRun
    _latest: tuple[list[Any], Recipe, KeptLoop]  # the parameters last seen by `_plan`, and its plan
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

    def save(self, path: StrPath) -> None:
        """Write all that prediction needs to a safetensors file, which `xnn.load` reads."""
        self.model_.save(path)

    @property
    def model_(self) -> Model:
        """The fitted network, free of scikit-learn."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        model = self._model
        weights, biases = zip(*model.layers, strict=True)
        unedited = all(map(operator.is_, weights + biases, (*self.coefs_, *self.intercepts_)))
        if unedited and model.device == self.device:
            return model
        return replace(model, layers=self._layers(model.dtype), device=self.device)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _score(self, metric: Callable[..., float], x: Any, y: Any, weight: Any) -> float:
        return metric(off_gpu(y), off_gpu(self.predict(x)), sample_weight=off_gpu(weight))

    def _check_classes(self, y: np.ndarray, fresh: bool, incremental: bool) -> np.ndarray | None:
        """The classes, once `y` is known to suit them. A regressor has none."""
        return None

    def _check_data(self, given: Labelled, reset: bool) -> Labelled:
        x, y, weight = given
        x = check_inputs(self, x, reset)
        y = check_targets(self, y, x)
        if weight is not None:
            weight = _check_sample_weight(off_gpu(weight), y, dtype=np.float64)
        return Labelled(x, y, weight)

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
        recipe, kept = self._plan(incremental)
        fresh = not (hasattr(self, "coefs_") and (incremental or self.warm_start))
        data = self._check_data(given, reset=fresh)
        classes = self._check_classes(data.y, fresh, incremental)
        data = self._prepare(data)
        held = held and self._prepare(self._check_data(held, reset=False))
        if not self._is_stochastic() and (held or self.callback):
            raise XnnError("X_val and callback need the epochs of the solver sgd or adam")

        data = data._replace(x=as_inputs(data.x, None if fresh else self.coefs_[0].dtype))
        _, _, outputs = encode(data.y[:1], classes, data.x.dtype)
        progress = self._starting_point(recipe, data.x.dtype, outputs, fresh, incremental)
        if self._stops_early() and not held:
            data, held = split(data, classes, self.validation_fraction, progress.random)
        if self._is_stochastic() and self.batch_size != "auto" and recipe.batch_size > len(data.y):
            warnings.warn(CLIPPED, stacklevel=3)

        streaming, watch = incremental and not fresh, Watch(self, held, fresh, incremental)
        model, run = begin(
            recipe,
            data.x,
            data.y,
            classes=classes,
            regression=classes is None,
            weight=data.weight,
            device=self.device,
            progress=progress,
            score=watch.measure if self._stops_early() else None,
            each_epoch=watch.needs_each_epoch,
            open_ended=streaming,
            kept=kept if streaming else None,
            weighted_rates=self._weighs_lone_examples(),
        )
        watch.follow(model, run)
        if streaming:
            kept.holds(progress.state)

    def _plan(self, incremental: bool) -> tuple[Recipe, KeptLoop]:
        """The recipe and a loop to keep. Making them anew would double a small `partial_fit`."""
        arguments = [incremental, *(getattr(self, name) for name in self.__dataclass_fields__)]
        latest = getattr(self, "_latest", None)
        if not (incremental and latest and all(map(operator.is_, arguments, latest[0]))):
            self._latest = (arguments, self._recipe(incremental), KeptLoop())
        return self._latest[1:]

    def _random(self) -> np.random.RandomState:
        """A seed starts its sequence anew at each call. Seeding is far quicker than making."""
        if not isinstance(self.random_state, Integral):
            return check_random_state(self.random_state)
        if not hasattr(self, "_generator"):
            self._generator = np.random.RandomState(0)
        self._generator.seed(int(self.random_state))
        return self._generator

    def _layers(self, dtype: Any) -> tuple[Layer, ...]:
        pairs = zip(self.coefs_, self.intercepts_, strict=True)
        return tuple(Layer(np.asarray(w, dtype), np.asarray(b, dtype)) for w, b in pairs)

    def _starting_point(
        self, recipe: Recipe, dtype: Any, outputs: int, fresh: bool, incremental: bool
    ) -> Progress:
        """The start of a run, from `fresh` weights or from the present ones."""
        random = self._random()
        if fresh:
            layers = recipe.initial_layers(self.n_features_in_, outputs, dtype, random)
            return Progress.start(recipe, layers, random)
        layers = self._layers(dtype)
        sizes = (self.n_features_in_, *recipe.hidden, outputs)
        if [(*w.shape, *b.shape) for w, b in layers] != [(m, n, n) for m, n in pairwise(sizes)]:
            raise XnnError(
                f"training cannot go on from weights of shapes {[w.shape for w, _ in layers]}: the "
                f"data and hidden_layer_sizes now need layers of sizes {sizes}"
            )
        if not hasattr(self, "_last_run"):  # the weights were set by hand
            return Progress.start(recipe, layers, random)
        return self._last_run.go_on(recipe, layers, random, self._stops_early(), incremental)
