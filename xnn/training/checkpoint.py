"""Saving a run's `Progress`, so that another process can resume it with the same bits."""

from typing import Any

from xnn.files import StrPath, write_atomically
from xnn.model.container import pack, reading_tensors
from xnn.model.serialization import deserialize, serialize
from xnn.training.progress import Progress


def save_checkpoint(path: StrPath, progress: Progress, metadata: Any = None) -> None:
    """Save a run's `snapshot()`, with any JSON-able `metadata` of the caller's."""
    description, tensors = serialize(progress)
    content = {"progress": description, "metadata": metadata}
    write_atomically(path, pack("checkpoint", content, tensors))


def load_checkpoint(path: StrPath) -> tuple[Progress, Any]:
    """The progress to pass to `begin` or `fit`, and the metadata that was saved with it."""
    with reading_tensors(path, "checkpoint") as (content, tensors):
        return deserialize(Progress, content["progress"], tensors), content["metadata"]
