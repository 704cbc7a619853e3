"""Saving a run's `Progress`, so that another process can go on from it with the same bits."""

from typing import Any

import numpy as np

from xnn.files import StrPath
from xnn.maths.network import Layer
from xnn.maths.step import State
from xnn.tensor_file import reading_tensors, write_tensors
from xnn.training.progress import Progress
from xnn_backends.tree import leaves, rebuild

# The fields of `Progress` that hold arrays. All others but `random` are plain JSON.
TREES = ("state", "best_layers", "order", "step_losses")


def save_checkpoint(path: StrPath, progress: Progress, metadata: Any = None) -> None:
    """Save a `Training.snapshot()`, with any JSON-able `metadata` of the caller's."""
    fields = dict(vars(progress))
    tensors = {
        f"{name}.{place}": array
        for name in TREES
        for place, array in enumerate(leaves(fields.pop(name)))
    }
    description = {
        "random": fields.pop("random").get_state(),
        "fields": fields,
        "layers": len(progress.state.layers),
        "slots": len(progress.state.memory[0][0]),
        "metadata": metadata,
    }
    write_tensors(path, "checkpoint", description, tensors)


def load_checkpoint(path: StrPath) -> tuple[Progress, Any]:
    """The progress to pass to `begin` or `fit`, and the metadata that was saved with it."""
    with reading_tensors(path, "checkpoint") as (description, tensors):
        depth, slots = description["layers"], (...,) * description["slots"]
        layers = (Layer(..., ...),) * depth
        forms = (State(layers, ((slots, slots),) * depth), layers, ..., ...)
        fields = description["fields"]
        for name, form in zip(TREES, forms, strict=True):
            if f"{name}.0" in tensors:
                arrays = [tensors[f"{name}.{place}"] for place in range(len(leaves(form)))]
                fields[name] = rebuild(form, arrays)
        random = np.random.RandomState(0)
        random.set_state(tuple(description["random"]))
        return Progress(random=random, **fields), description["metadata"]
