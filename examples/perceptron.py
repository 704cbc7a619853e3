"""The perceptron rule: one sigmoid unit learns to tell one digit from the rest.

    python perceptron.py FOLDER    # which holds MNIST's four .gz files

It needs only NumPy. The maths keeps to the Array API, so --device cuda swaps in CuPy as `xp`.
"""

import argparse
import gzip
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # an array of `xp`, which may be any Array API library
RATE = 0.1  # α
INITIAL_RANGE = 0.05


def g(xp: Any, z: Array) -> Array:
    """The sigmoid. Its derivative is g'(z) = g(z) · (1 − g(z))."""
    return 1 / (1 + xp.exp(-z))


def train(xp: Any, w: Array, xs: Array, ys: Array, rate: float, epochs: int) -> Array:
    """The weights `w` after training on each row of `xs` in turn, with its 0 or 1 in `ys`.

    Err = y − g(W·x)
    W ← W + α · Err · g'(W·x) · x
    """
    for _ in range(epochs):
        for n in range(xs.shape[0]):
            x, y = xs[n, :], ys[n]
            output = g(xp, w @ x)
            error = y - output
            w = w + rate * error * output * (1 - output) * x
    return w


def accuracy(xp: Any, w: Array, xs: Array, ys: Array) -> float:
    """The share of right answers. The unit says yes when g(W·x) exceeds 0.5."""
    is_right = (g(xp, xs @ w) > 0.5) == (ys == 1)
    return int(xp.count_nonzero(is_right)) / xs.shape[0]


def read_mnist(folder: Path, part: str, digit: int) -> tuple[np.ndarray, np.ndarray]:
    """A row for each image, and 1 for each that shows the `digit`.

    A row holds the pixels from 0 to 1, and then the bias input, which is fixed at −1.
    """

    def read(name: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    labels = read("labels-idx1", 8)
    pixels = read("images-idx3", 16).reshape(len(labels), -1) / np.float32(255)
    xs = np.pad(pixels, [(0, 0), (0, 1)], constant_values=-1)
    return xs, (labels == digit).astype(np.float32)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Print a perceptron's learning curve on MNIST.")
    parser.add_argument("folder", type=Path, help="holds MNIST's four .gz files")
    parser.add_argument("--digit", type=int, choices=range(10), default=7)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 300, 1000, 3000, 10_000])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args(arguments)
    try:
        xp = import_module("cupy" if options.device == "cuda" else "numpy")
        xs, ys = read_mnist(options.folder, "train", options.digit)
        test_xs, test_ys = map(xp.asarray, read_mnist(options.folder, "t10k", options.digit))
    except (ImportError, OSError) as error:
        parser.error(str(error))
    if options.runs < 1 or not all(0 < size <= len(xs) for size in options.sizes):
        parser.error(f"--runs must be at least 1, and --sizes from 1 to {len(xs)}")

    random = np.random.default_rng(options.seed)
    print("Examples    Mean  Test accuracy of each run")
    for size in options.sizes:
        scores = []
        for _ in range(options.runs):
            rows = random.choice(len(xs), size, replace=False)
            start = random.uniform(-INITIAL_RANGE, INITIAL_RANGE, xs.shape[1])
            w = xp.asarray(start, dtype=xp.float32)
            w = train(xp, w, xp.asarray(xs[rows]), xp.asarray(ys[rows]), RATE, options.epochs)
            scores.append(accuracy(xp, w, test_xs, test_ys))
        print(f"{size:8} {np.mean(scores):7.1%} ", *(f"{score:.1%}" for score in scores))
    print(f"Never saying {options.digit} scores {1 - float(xp.mean(test_ys)):.1%}.")


if __name__ == "__main__":
    main()
