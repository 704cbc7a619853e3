"""Time each format at MNIST's size beside the bare library call.

    python bench/reading.py [FORMAT...] [--folder DIR] [--repeats N]

Both sides end with the same float32 array. The bare side is told the format, the layout and the
order of the files, and checks nothing. Files stay in --folder, so a second run need not write them.
"""

import argparse
import gzip
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import scipy.io
from PIL import Image
from pyarrow import csv

from xnn_data import load_dataset, load_mnist, write_pgm

GOAL = 1.5


class Format(NamedTuple):
    name: str
    write: Callable[[Path, np.ndarray, np.ndarray], object]
    bare: Callable[[Path], np.ndarray]


def scaled(images: np.ndarray) -> np.ndarray:
    return np.divide(images, 255, dtype=np.float32, order="C").reshape(-1, 784)


def idx_bytes(images: np.ndarray) -> bytes:
    return struct.pack(">4I", 0x803, *images.shape) + images.tobytes()


def write_csv(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    header = ",".join(["label", *(f"pixel{index}" for index in range(784))])
    rows = np.column_stack([labels, images.reshape(-1, 784)])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def bare_csv(path: Path) -> np.ndarray:
    batches = csv.read_csv(path).drop_columns("label").to_batches()
    return np.concatenate([batch.to_tensor().to_numpy() for batch in batches], dtype=np.float32)


def write_mat(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    arrays = {"train_images": np.moveaxis(images, 0, 2).astype(float), "train_labels": labels}
    scipy.io.savemat(path, arrays, do_compression=True)


def bare_mat(path: Path) -> np.ndarray:
    return scaled(np.moveaxis(scipy.io.loadmat(path)["train_images"], 2, 0))


def write_hdf5(path: Path, images: np.ndarray, labels: np.ndarray) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        file["train_images"], file["train_labels"] = images.swapaxes(1, 2), labels[np.newaxis]


def bare_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return scaled(file["train_images"][()].swapaxes(1, 2))


def write_java(path: Path, image: np.ndarray) -> None:
    path.write_bytes(np.concatenate([image.shape, image.ravel()]).astype(">i4").tobytes())


def small_files(
    suffix: str, write: Callable[[Path, np.ndarray], object], read: Callable[[str], np.ndarray]
) -> Format:
    def write_all(folder: Path, images: np.ndarray, labels: np.ndarray) -> None:
        folder.mkdir()
        for number, image in enumerate(images):
            write(folder / f"img{number}.{suffix}", image)

    def read_all(folder: Path) -> np.ndarray:
        files = (f"{folder}/img{number}.{suffix}" for number in range(60_000))
        return scaled(np.stack([read(file) for file in files]))

    return Format(suffix, write_all, read_all)


def save_picture(path: Path, image: np.ndarray) -> None:
    Image.fromarray(image).save(path)


def bare_picture(path: str) -> np.ndarray:
    return np.asarray(Image.open(path))


FORMATS = {
    "idx": Format(
        "images-idx3-ubyte",
        lambda path, images, _: path.write_bytes(idx_bytes(images)),
        lambda path: scaled(np.fromfile(path, np.uint8, offset=16)),
    ),
    "idx.gz": Format(
        "images-idx3-ubyte.gz",
        lambda path, images, _: path.write_bytes(gzip.compress(idx_bytes(images), 6)),
        lambda path: scaled(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)),
    ),
    "npy": Format(
        "images.npy",
        lambda path, images, _: np.save(path, images),
        lambda path: scaled(np.load(path)),
    ),
    "npz": Format(
        "arrays.npz",
        lambda path, images, labels: np.savez_compressed(path, x=images, y=labels),
        lambda path: scaled(np.load(path)["x"]),
    ),
    "mat": Format("v7.mat", write_mat, bare_mat),
    "mat73": Format("v73.mat", write_hdf5, bare_hdf5),
    "csv": Format("table.csv", write_csv, bare_csv),
    "java": small_files("bin", write_java, lambda path: np.fromfile(path, ">i4")[2:]),
    "pgm": small_files("pgm", write_pgm, bare_picture),
    "png": small_files("png", save_picture, bare_picture),
    "jpeg": small_files("jpg", save_picture, bare_picture),
}


def ensure_written(form: Format, folder: Path) -> Path:
    path = folder / form.name
    if not path.exists():
        digits = load_mnist("train")
        images = np.rint(digits.x * 255).astype(np.uint8).reshape(-1, 28, 28)
        unfinished = Path(tempfile.mkdtemp(dir=folder), form.name)
        form.write(unfinished, images, digits.y)
        unfinished.rename(path)
    return path


def best_times(form: Format, path: Path, repeats: int) -> tuple[float, float]:
    """The shortest time of xnn and of the bare call, taking turns."""
    ours, bare = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        found = load_dataset(path).x
        middle = time.perf_counter()
        expected = form.bare(path)
        ours.append(middle - start)
        bare.append(time.perf_counter() - middle)
        if not np.array_equal(found, expected):
            raise SystemExit(f"{path}: the two readers disagree")
        del found, expected
    return min(ours), min(bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{'format':8}{'xnn, s':>8}{'bare, s':>9}{'ratio':>7}  goal {GOAL}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.formats:
            path = ensure_written(FORMATS[name], folder)
            ours, bare = best_times(FORMATS[name], path, options.repeats)
            verdict = "met" if ours <= GOAL * bare else "missed"
            print(f"{name:8}{ours:8.2f}{bare:9.2f}{ours / bare:7.2f}  {verdict}", flush=True)


if __name__ == "__main__":
    main()
