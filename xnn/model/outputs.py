"""What a model predicts: from labels to a network's targets, and from its outputs back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.maths.losses import Head, Task
from xnn.preprocessing import known_mean, moments

BLANK = "blank"  # among text classes, the prediction for a picture with nothing written on it
LARGEST_LOG = 700.0


class TargetScale(NamedTuple):
    """The networks learn (t − mean) / deviation, where t is a target or, if `logged`, its log.

    No prediction is below the target's `floor`.
    """

    mean: np.ndarray
    deviation: np.ndarray
    logged: np.ndarray | None = None
    floor: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        y: np.ndarray,
        logged: np.ndarray | None = None,
        floor: np.ndarray | None = None,
        weight: np.ndarray | None = None,
    ) -> "TargetScale":
        """The scale that standardises each column of `y`, or its logarithm where `logged`."""
        y = cls(np.zeros(1), np.ones(1), logged).encode(y)
        mean, deviation = moments(y)
        if weight is not None:
            mean = np.nan_to_num(known_mean(y, weight))
            deviation = np.sqrt(known_mean((y - mean) ** 2, weight)) * (deviation > 0)
        return cls(mean, np.where(deviation > 0, deviation, 1), logged, floor)

    def encode(self, y: np.ndarray) -> np.ndarray:
        if self.logged is not None:
            if (y[:, self.logged] <= 0).any():
                raise XnnError("this model learns the logarithm of a target, which must be above 0")
            y = np.log(y, y.astype(np.float64), where=self.logged)
        return (y - self.mean) / self.deviation

    def decode(self, xp: Namespace, outputs: Array) -> Array:
        mean, deviation = (xp.astype(xp.asarray(array), xp.float64) for array in self[:2])
        y = xp.astype(outputs, xp.float64) * deviation + mean
        if self.logged is not None:
            y = xp.where(xp.asarray(self.logged), xp.exp(xp.minimum(y, LARGEST_LOG)), y)
        return y if self.floor is None else xp.maximum(y, xp.asarray(self.floor))


@dataclass(frozen=True, eq=False)
class Outputs:
    """The sorted `classes`, or None for regression, and the `names` of the target columns.

    Two classes share one output, which is 1 for the second. A `multilabel` model says yes or no to
    each class. `residuals` holds quantiles of a regression's held-out errors, on the scale of the
    networks' outputs and divided by the model's `spread`. The `head` is set when a network is
    trained. The share `smoothing` of each probability is spread over all classes, since few rows
    never justify certainty.

    Of two classes, `positive` is the place of the one that is looked for. It is predicted when its
    probability reaches the `threshold`. A multilabel model has a threshold for each class.
    """

    classes: np.ndarray | None = None
    multilabel: bool = False
    names: tuple[str, ...] = ()
    scale: TargetScale | None = None
    residuals: np.ndarray | None = None
    head: Head | None = None
    smoothing: float = 0.0
    positive: int = 1
    threshold: np.ndarray | None = None

    def __str__(self) -> str:
        if self.classes is None:
            return f"values of {', '.join(self.names)}" if self.names else "values"
        shown = abridged([str(name)[:20] for name in self.classes[:7].tolist()], 6)
        return f"{len(self.classes):,} {'labels' if self.multilabel else 'classes'} ({shown})"

    @property
    def task(self) -> Task:
        if self.classes is None:
            return "values"
        return "labels" if self.multilabel or len(self.classes) <= 2 else "classes"

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2 and not self.multilabel

    @property
    def takes_threshold(self) -> bool:
        return self.is_binary or self.multilabel

    def with_threshold(self, threshold: float) -> "Outputs":
        """These outputs with one `threshold` for every yes-or-no decision."""
        if self.classes is None or not self.takes_threshold:
            raise XnnError(f"a threshold is for two classes or yes-or-no labels, not for {self}")
        decisions = 1 if self.is_binary else len(self.classes)
        return replace(self, threshold=np.full(decisions, threshold))

    def units(self, y: np.ndarray) -> int:
        """The width of the output layer that learns the labels `y`."""
        if self.classes is None or self.multilabel:
            return y.shape[1] if y.ndim == 2 else 1
        return len(self.classes) if self.task == "classes" else 1

    def encode(self, y: np.ndarray, dtype: Any) -> np.ndarray:
        """The labels `y` as training targets: class numbers, indicators or standardised values."""
        classes = self.classes
        if classes is None:
            y = y.reshape(len(y), -1)
            return np.ascontiguousarray(y if self.scale is None else self.scale.encode(y), dtype)
        if self.multilabel:
            targets = np.ascontiguousarray(y, dtype)
            if y.shape[1:] != classes.shape or (abs(targets - 0.5) > 0.5).any():
                raise XnnError("a matrix of labels must hold a column of 0s and 1s for each class")
            return targets
        numbers = np.searchsorted(classes, y).clip(max=len(classes) - 1)
        if (unknown := classes[numbers] != y).any():
            raise XnnError(f"the label {y[unknown].tolist()[0]!r} is not one of the classes")
        return numbers.astype(np.int32 if self.task == "classes" else dtype)[:, None]

    def decode(self, xp: Namespace, outputs: Array, is_softmax: bool, units: int) -> Array:
        """The output layer's values as probabilities, or as values in the targets' own units."""
        if self.classes is None:
            if self.head is not None and not self.head.takes_any_value:
                return xp.maximum(outputs, 0.0)  # the end of an interval may lie below
            return outputs if self.scale is None else self.scale.decode(xp, outputs)
        if self.multilabel:
            return outputs
        if not is_softmax:  # the outputs are sigmoids, which need not sum to 1
            if len(self.classes) == 2 and units == 1:
                outputs = xp.concat([1 - outputs, outputs], axis=1)
            else:
                tiny = float(xp.finfo(outputs.dtype).smallest_normal)  # all may have rounded to 0
                outputs = outputs + tiny
                outputs = outputs / xp.sum(outputs, axis=1, keepdims=True)
        if self.smoothing:
            outputs = outputs * (1 - self.smoothing) + self.smoothing / len(self.classes)
        return outputs

    def decode_jacobian(
        self, outputs: np.ndarray, decoded: np.ndarray, jacobian: np.ndarray
    ) -> np.ndarray:
        """The (rows, units, inputs) `jacobian` of `outputs`, carried through `decode`."""
        if self.classes is None and (scale := self.scale) is not None:
            slopes = scale.deviation
            if scale.logged is not None:
                slopes = slopes * np.where(scale.logged, decoded, 1)
            slopes = slopes * (decoded > (-np.inf if scale.floor is None else scale.floor))
            return jacobian * slopes[..., None]
        if self.classes is None or decoded is outputs:
            return jacobian
        if decoded.shape != outputs.shape:
            return np.concatenate([-jacobian, jacobian], axis=1)
        of_total = jacobian.sum(axis=1, keepdims=True)
        return (jacobian - decoded[..., None] * of_total) / outputs.sum(axis=1)[:, None, None]

    def bias(
        self, outputs: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> np.ndarray | float:
        """What to add to held-out `outputs` so that they sum to `y`, where a logarithm is learnt.

        The exponential of a mean logarithm is below the mean.
        """
        if (scale := self.scale) is None or scale.logged is None:
            return 0.0
        y = y.reshape(len(y), -1)
        wanted, found = (known_mean(one, weight, y) for one in (y, scale.decode(np, outputs)))
        ratio = np.divide(wanted, found, np.ones_like(found), where=scale.logged & (wanted > 0))
        return np.log(ratio) / scale.deviation

    def choose(self, xp: Namespace, probabilities: Array) -> Array:
        """Each example's place in `classes`, or its row of 0s and 1s if multilabel."""
        if self.threshold is not None:
            limit = xp.astype(xp.asarray(self.threshold), probabilities.dtype)
            if self.multilabel:
                return xp.astype(probabilities >= limit, xp.int64)
            is_flagged = xp.astype(probabilities[:, self.positive] >= limit[..., 0], xp.int64)
            return is_flagged if self.positive else 1 - is_flagged
        if self.multilabel:
            return xp.astype(probabilities > 0.5, xp.int64)
        return xp.argmax(probabilities, axis=1)


def abridged(names: Sequence[str], most: int) -> str:
    """A list of the first `most` names, which ends in dots if there are more."""
    return ", ".join([*names[:most], "..."] if len(names) > most else names)


def or_blank(predicted: np.ndarray, is_written: np.ndarray) -> np.ndarray:
    """`predicted`, with -1 or "blank" for the pictures that have nothing written on them."""
    blank = np.array(BLANK if predicted.dtype.kind == "U" else -1)
    return predicted if is_written.all() else np.where(is_written, predicted, blank)
