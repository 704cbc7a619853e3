"""A trained network with all that prediction needs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.files import StrPath
from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Network
from xnn.prediction import Parameters, Prediction, mean, run
from xnn.preprocessing import Stage, chain
from xnn.scores import accuracy, r_squared
from xnn_backends import Backend, get_backend


class NotFiniteError(XnnError):
    """An example's inputs or outputs are NaN or infinite."""


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def as_inputs(x: Any, dtype: Any = None) -> Array:
    """`x` as a float matrix, left where it is if it is sparse or on a GPU.

    Without a `dtype`, float32 stays so and all else becomes float64.
    """
    if not (hasattr(x, "tocsr") or on_gpu(x)):
        x = np.asarray(x)
    if x.ndim != 2:
        raise XnnError(f"the inputs must be a matrix with one row an example, not {x.ndim}-D")
    if dtype is None:
        dtype = np.float32 if x.dtype == np.float32 else np.float64
    return x.astype(dtype, copy=False)


class Member(NamedTuple):
    """One network of a committee, with its own view of the inputs."""

    preprocessing: tuple[Stage, ...]
    layers: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """A network, its layers on the host, and its sorted classes (None for regression).

    A `multilabel` model says yes or no to each class. `preprocessing` runs before the network and
    `postprocessing` after it. With `others` it is a committee, whose outputs are its members' mean.
    `metadata` is saved with the model, and may be anything JSON holds.
    A data frame must have the `feature_names`, if any. Inputs on a GPU give results on that GPU.
    """

    network: Network
    layers: tuple[Layer, ...]
    classes: np.ndarray | None
    device: str | Backend = "auto"
    multilabel: bool = False
    preprocessing: tuple[Stage, ...] = ()
    postprocessing: tuple[Stage, ...] = ()
    others: tuple[Member, ...] = ()
    image_shape: tuple[int, ...] | None = None
    feature_names: tuple[str, ...] | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def inputs(self) -> int:
        """The number of columns that the model takes."""
        return self.preprocessing[0].inputs if self.preprocessing else len(self.layers[0].weights)

    @property
    def dtype(self) -> np.dtype:
        return self.layers[0].weights.dtype

    @property
    def members(self) -> tuple[Member, ...]:
        return Member(self.preprocessing, self.layers), *self.others

    @cached_property
    def predictions(self) -> list[tuple[Prediction, Parameters]]:
        """Each member as a pure function and its arrays."""
        (after, of_after), predictions = chain(self.postprocessing), []
        for stages, layers in self.members:
            before, of_before = chain(stages)
            parameters = Parameters(of_before, layers, of_after)
            predictions.append((Prediction(before, self.network, after), parameters))
        return predictions

    def outputs(self, x: Any) -> Array:
        """The output layer's values, postprocessed, one row an example."""
        names = self.feature_names
        if names and tuple(getattr(x, "columns", names)) != names:
            raise XnnError(f"the model takes the columns {list(names)}, in that order")
        backend, x = get_backend(self.device), as_inputs(x, self.dtype)
        if x.shape[1] != self.inputs:
            raise XnnError(f"the model takes {self.inputs} inputs an example, not {x.shape[1]}")
        each = [run(backend, *prediction, x) for prediction in self.predictions]
        results = map(mean, zip(*each, strict=True))
        outputs, faults = results if on_gpu(x) else map(backend.get, results)
        if faults.any():
            raise NotFiniteError(
                f"example {on_host(faults).nonzero()[0][0]} contains NaN, infinity or a value too "
                "large for the model"
            )
        return outputs

    def predict(self, x: Any) -> Array:
        """Each example's class, its row of 0s and 1s if multilabel, or its values."""
        return self.answers(self.outputs(x))

    def predict_proba(self, x: Any) -> Array:
        """Each example's probabilities, one column a class. Rows sum to 1 unless multilabel."""
        if self.classes is None:
            raise XnnError("a regression model predicts values, not probabilities")
        outputs = self.outputs(x)
        return self.probabilities(self._namespace(outputs), outputs)

    def score(self, x: Any, y: Any, weight: Any = None) -> float:
        """The fraction of examples classed wholly correctly, or R² for regression."""
        return self.merit(self.predict(x), y, weight)

    def save(self, path: StrPath) -> None:
        """Write a safetensors file that `xnn.load` reads."""
        from xnn.model_file import save

        save(self, path)

    def answers(self, outputs: Array) -> Array:
        """`predict`, from the `outputs`."""
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        choices = self.choices(self._namespace(outputs), outputs)
        if self.multilabel:
            return choices
        if on_gpu(choices) and self.classes.dtype.kind in "biuf":  # a GPU holds no text
            return get_backend(self.device).put(self.classes)[choices]
        return self.classes[on_host(choices)]

    def choices(self, xp: Namespace, outputs: Array) -> Array:
        """Each example's place in `classes`, or its row of 0s and 1s if multilabel."""
        if self.multilabel:
            return xp.astype(outputs > 0.5, xp.int64)
        if self._has_one_unit_for_two_classes():
            return xp.astype(outputs[:, 0] > 0.5, xp.int64)
        return xp.argmax(outputs, axis=1)

    def probabilities(self, xp: Namespace, outputs: Array) -> Array:
        """`predict_proba`, from the `outputs`."""
        if self.multilabel or self.network.activations[-1].name == "softmax":
            return outputs
        if self._has_one_unit_for_two_classes():
            return xp.concat([1 - outputs, outputs], axis=1)
        outputs = outputs + float(np.finfo(self.dtype).tiny)  # every unit may have rounded to 0
        return outputs / xp.sum(outputs, axis=1, keepdims=True)

    def merit(self, predicted: Array, y: Any, weight: Any = None) -> float:
        """`score`, from what was `predicted`."""
        predicted, y = on_host(predicted), on_host(y)
        if y.size != predicted.size or len(y) != len(predicted) or not y.size:
            raise XnnError(f"the labels have shape {y.shape}, the predictions {predicted.shape}")
        score = r_squared if self.classes is None else accuracy
        return score(predicted, y.reshape(predicted.shape), weight)

    def _has_one_unit_for_two_classes(self) -> bool:
        return self.classes is not None and len(self.classes) > len(self.layers[-1].biases)

    def _namespace(self, outputs: Array) -> Namespace:
        return get_backend(self.device).xp if on_gpu(outputs) else np
