"""The size at which `xnn train` takes some pictures, and whether they count as photographs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.encoders.pictures import Photographs
from xnn.images.backbone import Backbone
from xnn.images.dinov2 import SIDE
from xnn.images.features import MOST_PIXELS, PRETRAINED
from xnn.model import Inputs
from xnn.preprocessing import Stage
from xnn_data import Dataset, with_size
from xnn_data.pictures.resizing import Size

LEAST_PHOTOGRAPH = 96  # pixels, along the shorter side
SHRUNK_PIXELS = 64 * 64  # the most, of pictures that are resized for any features but dinov2
POOLING = 4


@dataclass
class Sizing:
    """Chooses a size from the shapes of some pictures.

    `pretrained` says whether they go through a backbone. If it is None, the pictures settle it.
    """

    pretrained: bool | None
    size: Size | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Sizing":
        if "features" in options:
            return cls(options["features"] in PRETRAINED)
        return cls(False if options.get("distort") or options.get("standardise") else None)

    def __call__(self, shapes: list[tuple[int, ...]]) -> Size:
        sizes = [shape[:2] for shape in shapes]
        height, width = np.median(sizes, axis=0).tolist()
        can_stay = len(set(sizes)) == 1 and height * width <= MOST_PIXELS
        if self.pretrained is None:
            is_plain = can_stay and all(len(shape) == 2 for shape in shapes)
            self.pretrained = not is_plain and min(height, width) >= LEAST_PHOTOGRAPH
        scale = 1 if can_stay else min(math.sqrt(SHRUNK_PIXELS / (height * width)), 1)
        own = max(round(height * scale), 1), max(round(width * scale), 1)
        self.size = (SIDE, SIDE) if self.pretrained else own
        return self.size

    def apply(self, inputs: Inputs, data: Dataset) -> tuple[Inputs, Dataset]:
        """The inputs and the images at the size chosen. Picture files were read at it already."""
        size = self.size or self([data.pictures(slice(1)).shape[1:]])
        if size != data.image_shape:
            data = with_size(data, size, data.channels)
            inputs = replace(inputs, width=data.rows.shape[1], image_shape=size, schema=None)
        if self.pretrained:
            inputs = replace(inputs, stages=(Stage(Photographs(POOLING, Backbone.find()), ()),))
        return replace(inputs, resize=None if inputs.schema else "stretch"), data


def picture_settings(choices: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The settings under which pictures are read so as to serve all of a sweep's `choices`."""
    pretrained = any(one.get("features") in PRETRAINED for one in choices)
    distort = any(one.get("distort") for one in choices)
    return {"features": PRETRAINED[0] if pretrained else "pixels", "distort": distort}
