"""DINOv2's weights (Oquab and others, 2023): finding them, and arranging them for `tokens`."""

import hashlib
import logging
import math
import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from xnn.errors import XnnError
from xnn.maths.network import Layer
from xnn.maths.transformer import HEAD_WIDTH, Block, Transformer

NAME, FILE = "facebook/dinov2-small", "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
FOLDER_VARIABLE = "XNN_WEIGHTS_DIR"
SIDE = 224
# ImageNet's, of red, green and blue
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
REMEDY = (
    f"Set {FOLDER_VARIABLE} to a folder that holds its {FILE}, or train with --features edges, "
    "which needs no weights"
)


def find_weights() -> Path:
    """The file in the user's folder, or else in huggingface_hub's cache, downloaded if need be."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder, FILE)
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(NAME, FILE, revision=REVISION)
        if isinstance(cached, str) and _is_intact(Path(cached)):
            return Path(cached)
        logging.getLogger("xnn").warning(
            "Downloading %s (88 MB, Apache 2.0) from huggingface.co. This happens once.", NAME
        )
        is_damaged = isinstance(cached, str)
        path = Path(hf_hub_download(NAME, FILE, revision=REVISION, force_download=is_damaged))
        if not _is_intact(path):
            raise ValueError("the file arrived damaged")
        return path
    except Exception as error:  # each HTTP client that huggingface_hub has used has its own
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise XnnError(f"{NAME} could not be downloaded ({cause}). {REMEDY}") from error


def _is_intact(path: Path) -> bool:
    try:
        is_intact = read_weights(path)[1] == SHA256
    except XnnError:
        return False
    if not is_intact:
        read_weights.cache_clear()
    return is_intact


@lru_cache(maxsize=1)
def read_weights(path: Path) -> tuple[Transformer, str]:
    """The weights for pictures from 0 to 1 of `SIDE` pixels each way, and the file's SHA-256."""
    try:
        content = path.read_bytes()
        return _arranged(safetensors.numpy.load(content)), hashlib.sha256(content).hexdigest()
    except (OSError, safetensors.SafetensorError, LookupError, ValueError) as error:
        cause = getattr(error, "strerror", None) or repr(error)
        raise XnnError(f"{path}: cannot be read as {NAME} ({cause}). {REMEDY}") from error


def _arranged(tensors: dict[str, np.ndarray]) -> Transformer:
    """The weights, converted from the names and the layout of the transformers library."""

    def get(name: str) -> np.ndarray:
        return tensors[name].astype(np.float32, copy=False)

    def layer(name: str, norm: str = "", times: np.ndarray | float = 1.0) -> Layer:
        """A layer with the `norm` before it, and a factor after it, folded into its weights."""
        weights, biases = get(f"{name}.weight").T, get(f"{name}.bias")
        if norm:
            biases = biases + np.sum(get(f"{norm}.bias")[:, None] * weights, axis=0)
            weights = get(f"{norm}.weight")[:, None] * weights
        return Layer(np.ascontiguousarray(weights * times), biases * times)

    def block(at: str) -> Block:
        factors = {"query": HEAD_WIDTH**-0.5, "key": 1.0, "value": 1.0}
        qkv = [layer(f"{at}.attention.attention.{n}", f"{at}.norm1", x) for n, x in factors.items()]
        return Block(
            Layer(*(np.concatenate(parts, axis=-1) for parts in zip(*qkv, strict=True))),
            layer(f"{at}.attention.output.dense", times=get(f"{at}.layer_scale1.lambda1")),
            layer(f"{at}.mlp.fc1", f"{at}.norm2"),
            layer(f"{at}.mlp.fc2", times=get(f"{at}.layer_scale2.lambda1")),
        )

    kernel = get("embeddings.patch_embeddings.projection.weight") / DEVIATION[:, None, None]
    biases = get("embeddings.patch_embeddings.projection.bias") - kernel.sum(axis=(2, 3)) @ MEAN
    positions, width = get("embeddings.position_embeddings")[0], len(kernel)
    old = math.isqrt(len(positions) - 1)
    along = _bicubic(old, SIDE // kernel.shape[3])
    grid = np.einsum(
        "bj,ajw->abw",
        along,
        np.einsum("ai,ijw->ajw", along, positions[1:].reshape(old, old, width)),
    )
    patches = kernel.reshape(width, -1).T, grid.reshape(-1, width) + biases
    depth = sum(name.endswith(".norm1.weight") for name in tensors)
    return Transformer(
        Layer(*(np.ascontiguousarray(array, np.float32) for array in patches)),
        get("embeddings.cls_token")[0, 0] + positions[0],
        tuple(block(f"encoder.layer.{number}") for number in range(depth)),
        get("layernorm.weight"),
        get("layernorm.bias"),
    )


def _bicubic(old: int, new: int, a: float = -0.75) -> np.ndarray:
    """The (new, old) matrix of PyTorch's bicubic interpolation, which Pillow's is not."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = abs(taps - centres)
    shares = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), shares)
    return matrix
