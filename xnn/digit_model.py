"""A model of handwritten digits, which takes anybody's pictures of them."""

from dataclasses import fields
from typing import Any

import numpy as np

from xnn.images.frames import frames_of
from xnn.model import Model, on_gpu, on_host
from xnn_data import as_pictures


class DigitModel(Model):
    """A classifier that learnt from frames, and first redraws each picture as one, on the host.

    It takes whatever `as_pictures` does. A blank picture has the answer -1, or "blank" among text
    classes, and a probability of 0 for each class.
    """

    @classmethod
    def of(cls, model: Model) -> "DigitModel":
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    def frames(self, images: Any) -> np.ndarray:
        """What the network sees: 28 x 28 grey levels for each picture, in a row."""
        return frames_of(as_pictures(on_host(images) if on_gpu(images) else images))

    def predict(self, x: Any) -> np.ndarray:
        frames = self.frames(x)
        return or_blank(super().predict(frames), frames.any(axis=1))

    def predict_proba(self, x: Any) -> np.ndarray:
        frames = self.frames(x)
        return super().predict_proba(frames) * frames.any(axis=1, keepdims=True)


def or_blank(answers: np.ndarray, written: Any) -> np.ndarray:
    blank = np.array("blank" if answers.dtype.kind == "U" else -1)
    return answers if written.all() else np.where(written, answers, blank)
