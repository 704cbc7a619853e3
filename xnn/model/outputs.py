"""What a model predicts: from labels to a network's targets, and from its outputs back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xnn.errors import XnnError
from xnn.maths import Array, Namespace
from xnn.maths.losses import Task
from xnn.preprocessing import moments

BLANK = "blank"  # among text classes, the prediction for a picture with nothing written on it


class TargetScale(NamedTuple):
    """The networks learn (y − mean) / deviation, for each target y."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, y: np.ndarray) -> "TargetScale":
        mean, deviation = moments(y)
        return cls(mean, np.where(deviation > 0, deviation, 1))

    def encode(self, y: np.ndarray) -> np.ndarray:
        return (y - self.mean) / self.deviation

    def decode(self, xp: Namespace, outputs: Array) -> Array:
        mean, deviation = (xp.astype(xp.asarray(array), xp.float64) for array in self)
        return xp.astype(outputs, xp.float64) * deviation + mean


@dataclass(frozen=True, eq=False)
class Outputs:
    """The sorted `classes`, or None for regression, and the `names` of the target columns.

    Two classes share one output, which is 1 for the second. A `multilabel` model says yes or no to
    each class.
    """

    classes: np.ndarray | None = None
    multilabel: bool = False
    names: tuple[str, ...] = ()
    scale: TargetScale | None = None

    def __str__(self) -> str:
        if self.classes is None:
            return f"values of {', '.join(self.names)}" if self.names else "values"
        shown = ", ".join(str(name)[:20] for name in self.classes[:6].tolist())
        kind = "labels" if self.multilabel else "classes"
        return f"{len(self.classes):,} {kind} ({shown}{', ...' * (len(self.classes) > 6)})"

    @property
    def task(self) -> Task:
        if self.classes is None:
            return "values"
        return "labels" if self.multilabel or len(self.classes) <= 2 else "classes"

    def units(self, y: np.ndarray) -> int:
        """The width of the output layer that learns the labels `y`."""
        if self.classes is None or self.multilabel:
            return y.shape[1] if y.ndim == 2 else 1
        return len(self.classes) if self.task == "classes" else 1

    def encode(self, y: np.ndarray, dtype: Any) -> np.ndarray:
        """The labels `y` as `Examples` holds them."""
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
            return outputs if self.scale is None else self.scale.decode(xp, outputs)
        if self.multilabel or is_softmax:
            return outputs
        if len(self.classes) == 2 and units == 1:
            return xp.concat([1 - outputs, outputs], axis=1)
        outputs = outputs + float(
            xp.finfo(outputs.dtype).smallest_normal
        )  # all may have rounded to 0
        return outputs / xp.sum(outputs, axis=1, keepdims=True)

    def choose(self, xp: Namespace, probabilities: Array) -> Array:
        """Each example's place in `classes`, or its row of 0s and 1s if multilabel."""
        if self.multilabel:
            return xp.astype(probabilities > 0.5, xp.int64)
        return xp.argmax(probabilities, axis=1)


def or_blank(predicted: np.ndarray, is_written: np.ndarray) -> np.ndarray:
    """`predicted`, with -1 or "blank" for the pictures that have nothing written on them."""
    blank = np.array(BLANK if predicted.dtype.kind == "U" else -1)
    return predicted if is_written.all() else np.where(is_written, predicted, blank)
