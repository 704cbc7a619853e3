"""A pretrained network that describes each photograph by a fixed vector: its embedding."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.images.dinov2 import FOLDER_VARIABLE, NAME, SIDE, find_weights, read_weights
from xnn.maths import Array, Namespace
from xnn.maths.transformer import CELLS, Transformer, embedding
from xnn_backends import Backend
from xnn_backends.blas import one_blas_thread
from xnn_backends.costs import Job, Work
from xnn_backends.tree import leaves, map_leaves

GPU_BATCH, PATCH = 64, 14  # pictures at once; pixels along a patch's side
MOST_REMEMBERED = 40_000


@dataclass(frozen=True)
class Backbone:
    """What a model file records of the weights, which it does not hold.

    Embeddings are slow, and a run asks for each several times, so they are remembered.
    """

    name: str
    sha256: str
    _known: dict[bytes, np.ndarray] = field(
        default_factory=dict, init=False, compare=False, repr=False, metadata={"saved": False}
    )

    @classmethod
    def find(cls) -> "Backbone":
        return cls(NAME, read_weights(find_weights())[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return Backbone, (self.name, self.sha256)

    @cached_property
    def weights(self) -> Transformer:
        if self.name != NAME:
            raise XnnError(f"uses {self.name}, which this xnn does not have; update xnn")
        weights, sha256 = read_weights(path := find_weights())
        if sha256 != self.sha256:
            raise XnnError(
                f"the model was trained on {NAME} with the SHA-256 {self.sha256}, but {path} has "
                f"{sha256}. Set {FOLDER_VARIABLE} to a folder that holds the former"
            )
        return weights

    @property
    def width(self) -> int:
        return (1 + CELLS**2) * len(self.weights.scale)

    def job(self, pictures: int) -> Job:
        """Embedding so many `pictures`. Each of a picture's patches meets every block's weights."""
        blocks = leaves(self.weights.blocks)
        terms = (SIDE // PATCH) ** 2 * sum(array.size for array in blocks)
        work = Work(pictures / GPU_BATCH, GPU_BATCH * terms, len(blocks), pictures / GPU_BATCH)
        return Job((work,), pictures * 3 * SIDE**2 * 4, 4)

    def embed(self, xp: Namespace, x: Array, backend: Backend | None = None) -> Array:
        """The embeddings of rows of pictures. The `backend` computes those of NumPy rows."""
        if xp is not np:
            return _embed(xp, map_leaves(xp.asarray, self.weights), x)
        x = np.ascontiguousarray(x, np.float32)
        keys = [hashlib.sha256(row).digest() for row in x]
        found = {key: known for key in keys if (known := self._known.get(key)) is not None}
        if new := {key: row for key, row in zip(keys, x, strict=True) if key not in found}:
            found.update(zip(new, self._compute([*new.values()], backend), strict=True))
        if len(self._known) < MOST_REMEMBERED:
            self._known.update(found)
        return np.array([found[key] for key in keys], np.float32).reshape(len(x), self.width)

    def _compute(self, rows: list[np.ndarray], backend: Backend | None) -> list[np.ndarray]:
        if backend is not None and backend.xp is not np:
            weights = map_leaves(backend.put, self.weights)
            starts = range(0, len(rows), GPU_BATCH)
            parts = (backend.put(np.stack(rows[start : start + GPU_BATCH])) for start in starts)
            with backend.working():
                return [row for x in parts for row in backend.get(_embed(backend.xp, weights, x))]

        def one(row: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return _embed(np, weights, row[None])[0]

        # A picture to a thread: all steps then run in parallel, and the bits never depend on it.
        weights = self.weights
        with one_blas_thread() as threads, ThreadPoolExecutor(threads) as pool:
            return list(pool.map(one, rows))


def _embed(xp: Namespace, weights: Transformer, x: Array) -> Array:
    pictures = xp.reshape(xp.astype(x, xp.float32), (-1, x.shape[1] // SIDE**2, SIDE, SIDE))
    is_grey = x.shape[1] == SIDE**2
    return embedding(xp, weights, xp.concat([pictures] * 3, axis=1) if is_grey else pictures)
