"""Back-propagation: a network of sigmoid units learns to see a thumbs-down gesture.

    python backprop.py FOLDER    # which holds the two downgesture lists and their PGM files

It needs only NumPy. The maths keeps to the Array API, so --device cuda swaps in CuPy as `xp`.
"""

import argparse
import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # an array of `xp`, which may be any Array API library
Network = list[Array]  # a matrix a layer: W[j, i] is the weight to unit j from its input i
HIDDEN_UNITS, RATE, INITIAL_RANGE = 100, 0.1, 0.01


def with_bias(xp: Any, a: Array) -> Array:
    """A layer's inputs: the vector `a`, and then the bias input, which is fixed at −1."""
    return xp.concat([a, -xp.ones_like(a[:1])])


def forward(xp: Any, network: Network, x: Array) -> list[Array]:
    """The example `x`, and then each layer's outputs a = g(z), where g is the sigmoid."""
    a = [x]
    for w in network:
        z = w @ with_bias(xp, a[-1])
        a.append(1 / (1 + xp.exp(-z)))
    return a


def learn(xp: Any, network: Network, x: Array, y: Array, rate: float) -> None:
    """Move the weights, in place, down the gradient of ½ Σ (y − a)² for one example.

    δ[k] = (y[k] − a[k]) · g'(z[k])       at an output k, where g'(z) = a · (1 − a)
    δ[j] = g'(z[j]) · Σ W[k, j] · δ[k]    at a hidden unit j, over the units k that it feeds
    W[j, i] ← W[j, i] + α · δ[j] · a[i]
    """
    a = forward(xp, network, x)
    error = y - a[-1]
    for layer in reversed(range(len(network))):
        inputs, outputs = with_bias(xp, a[layer]), a[layer + 1]
        delta = error * outputs * (1 - outputs)
        if layer > 0:  # The error goes back through the weights as they were, but not the bias.
            error = delta @ network[layer][:, :-1]
        network[layer] += rate * delta[:, None] * inputs


def read_pgm(path: Path) -> np.ndarray:
    """The grey levels of a binary PGM file, from 0 to 1, as one vector."""
    content = path.read_bytes()
    header = re.match(rb"P5" + 3 * rb"(?:\s|#.*\n)+(\d+)" + rb"\s", content)
    if header is None or int(header[3]) > 255:
        raise ValueError(f"{path} is not a binary PGM file of one byte a pixel")
    width, height, white = map(int, header.groups())
    return np.frombuffer(content, np.uint8, width * height, header.end()) / np.float32(white)


def read_list(xp: Any, path: Path) -> list[tuple[str, Array, int]]:
    """Each image's name, its pixels, and its label: 1 if the file's own name says "down"."""
    names = filter(None, map(str.strip, path.read_text("utf-8").splitlines()))
    return [(n, xp.asarray(read_pgm(path.parent / n)), int("down" in Path(n).name)) for n in names]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Train a network on the gestures, and test it.")
    parser.add_argument("folder", type=Path, help="holds the two downgesture lists")
    parser.add_argument("--epochs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args(arguments)
    try:
        xp = import_module("cupy" if options.device == "cuda" else "numpy")
        train = read_list(xp, options.folder / "downgesture_train.list")
        test = read_list(xp, options.folder / "downgesture_test.list")
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))

    random, pixels = np.random.default_rng(options.seed), train[0][1].shape[0]
    network = [
        xp.asarray(random.uniform(-INITIAL_RANGE, INITIAL_RANGE, shape), dtype=xp.float32)
        for shape in [(HIDDEN_UNITS, pixels + 1), (1, HIDDEN_UNITS + 1)]
    ]
    for _ in range(options.epochs):
        for _name, x, y in train:
            learn(xp, network, x, y, RATE)

    right = 0
    for name, x, y in test:
        is_down = bool(forward(xp, network, x)[-1][0] > 0.5)
        right += is_down == y
        print(f"{name}: {'down' if is_down else 'not down'}{'' if is_down == y else ' (wrong)'}")
    print(f"Test accuracy: {right}/{len(test)}")


if __name__ == "__main__":
    main()
