"""The data of the two exercises: the bundled MNIST, and the gesture lists."""

from pathlib import Path

import numpy as np

from xnn_data.dataset import Dataset, NumberedNames
from xnn_data.errors import DataError, StrPath
from xnn_data.files import base_name
from xnn_data.idx import read_idx
from xnn_data.lists import read_list
from xnn_data.pictures import stack_pictures, wrong_size

MNIST_FOLDER = Path(__file__).parent / "mnist"
MNIST_PREFIXES = {"train": "train", "test": "t10k"}


def load_mnist(part: str = "train") -> Dataset:
    """MNIST's 60,000 "train" or 10,000 "test" digits."""
    if part not in MNIST_PREFIXES:
        raise ValueError(f"part must be 'train' or 'test', not {part!r}")
    images = read_idx(MNIST_FOLDER / f"{MNIST_PREFIXES[part]}-images-idx3-ubyte.gz")
    labels = read_idx(MNIST_FOLDER / f"{MNIST_PREFIXES[part]}-labels-idx1-ubyte.gz")
    x = np.divide(images.reshape(len(images), -1), 255, dtype=np.float32)
    names = NumberedNames(f"mnist-{part}#", np.arange(len(x)))
    return Dataset(x, labels.astype(np.int64), names, (28, 28))


def load_gestures(folder: StrPath) -> tuple[Dataset, Dataset]:
    """The training and test lists in `folder`. A label is 1 if the file's own name says "down"."""
    parts = []
    for part in ("train", "test"):
        names, files = read_list(_find_list(Path(folder), f"downgesture_{part}.list"))
        images = stack_pictures(files)
        y = np.array(["down" in base_name(name).lower() for name in names], np.int64)
        parts.append(Dataset(images.reshape(len(y), -1), y, names, images.shape[1:]))
    train, test = parts
    if train.image_shape != test.image_shape:
        raise wrong_size(test.names[0], test.image_shape, train.names[0], train.image_shape)
    return train, test


def _find_list(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise DataError(folder, "no such folder")
    for path in sorted(folder.iterdir()):
        if path.name.lower() in (name, f"{name}.txt"):
            return path
    raise DataError(folder / name, "no such file")
