"""The container of models and checkpoints: safetensors with a versioned JSON description.

An unfinished run's plan is kept in it too, as the fields of `Plan`. The samples in tests/released
and tests/model hold each release to reading every earlier version.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from xnn.errors import XnnError
from xnn.files import StrPath
from xnn.upgrade.files import migrate

VERSION = 4

Description = dict[str, Any]
Tensors = dict[str, np.ndarray]


def pack(kind: str, description: Description, tensors: Tensors) -> bytes:
    """The file of a "model", "checkpoint" or "plan". Equal content gives equal bytes."""
    tensors = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    try:
        content = json.loads(json.dumps(description, default=_plain_value))
    except (TypeError, ValueError) as error:
        raise XnnError(f"the {kind} cannot be saved: {error}") from error
    header = {"kind": kind, "version": VERSION, "sha256": _digest(content, tensors)}
    metadata = {"xnn": json.dumps({**header, "content": content})}
    return safetensors.numpy.save(tensors, metadata)


@contextmanager
def reading_tensors(path: StrPath, kind: str) -> Iterator[tuple[Description, Tensors]]:
    """What `pack` was given, in today's format.

    Any failure to make sense of it, here or inside the `with` block, becomes one error that names
    the file.
    """
    try:
        yield _read(path, kind)
    except XnnError as error:
        raise XnnError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise XnnError(f"{path}: no such file") from None
    except OSError as error:
        raise XnnError(f"{path}: cannot be read ({error.strerror or error})") from error
    except safetensors.SafetensorError as error:
        raise XnnError(f"{path}: is cut short, or is not an xnn {kind} ({error})") from error
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise XnnError(f"{path}: is a damaged xnn {kind} ({error!r})") from error


def _read(path: StrPath, kind: str) -> tuple[Description, Tensors]:
    if Path(path).is_dir():
        raise XnnError(f"is a folder, not an xnn {kind} file")
    with safetensors.safe_open(path, framework="numpy") as file:
        metadata = file.metadata() or {}
        if "xnn" not in metadata:
            raise XnnError(f"is a safetensors file from another program, not an xnn {kind}")
        header = json.loads(metadata["xnn"])
        if header["version"] > VERSION:
            raise XnnError(
                f"has format version {header['version']}, and this xnn reads up to version "
                f"{VERSION}; update xnn"
            )
        if header["kind"] != kind:
            raise XnnError(f"is an xnn {header['kind']}, not a {kind}")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if _digest(header["content"], tensors) != header["sha256"]:
        raise XnnError(f"is a damaged xnn {kind} (its checksum does not match)")
    return migrate(kind, header["content"], tensors, range(header["version"], VERSION)), tensors


def _digest(content: Description, tensors: Tensors) -> str:
    names = sorted(tensors)
    specs = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([content, specs]).encode())
    for name in names:
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _plain_value(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"JSON cannot hold {value!r}")
