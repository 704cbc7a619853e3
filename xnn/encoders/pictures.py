"""Photographs: smaller planes, and a pretrained network's embedding beside them."""

from dataclasses import dataclass

from xnn.images.backbone import Backbone
from xnn.images.dinov2 import SIDE
from xnn.images.features import Layout
from xnn.maths import Array, Namespace
from xnn.maths.planes import pool
from xnn.preprocessing import Arrays
from xnn_backends import Backend


@dataclass(frozen=True)
class Photographs:
    """The means of squares `pooling` pixels wide, followed by any `backbone`'s embedding."""

    pooling: int
    backbone: Backbone | None = None

    def __call__(
        self, xp: Namespace, arrays: Arrays, x: Array, backend: Backend | None = None
    ) -> Array:
        """The embeddings of rows on the host are computed on the `backend`."""
        planes = pool(xp, x, SIDE, self.pooling)
        if self.backbone is None:
            return planes
        return xp.concat([planes, xp.astype(self.backbone.embed(xp, x, backend), x.dtype)], axis=1)

    def layout(self, channels: int) -> Layout:
        side = SIDE // self.pooling
        return Layout((side, side), channels, self.backbone.width if self.backbone else 0)
