"""`xnn train` with no options beside scikit-learn's default MLP: python bench/defaults.py"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

from xnn_data import load_mnist

SPLITS = range(100, 105)
MOST_TESTED = 5000


def collections():
    """Names, inputs, labels and the number of examples to train on."""
    mnist, small = load_mnist(), datasets.load_digits()
    for size in (300, 5000):
        yield "MNIST", mnist.x.reshape(-1, 28, 28), mnist.y, size
    yield "`load_digits`, as 8 × 8 images", small.images / 16, small.target, 300
    yield "`load_breast_cancer`", *datasets.load_breast_cancer(return_X_y=True), 400
    yield "`load_iris`", *datasets.load_iris(return_X_y=True), 100
    yield (
        "`load_diabetes`, unscaled (R²)",
        *datasets.load_diabetes(return_X_y=True, scaled=False),
        300,
    )
    yield "`make_friedman1` (R²)", *datasets.make_friedman1(3000, noise=1, random_state=0), 2000


def scores(x, y, size, seed, folder):
    tested = min(len(x) - size, MOST_TESTED)
    parts = train_test_split(x, y, train_size=size, test_size=tested, random_state=seed)
    path = folder / "data.npz"
    np.savez(path, **dict(zip(("x_train", "x_test", "y_train", "y_test"), parts, strict=True)))
    command = [sys.executable, "-m", "xnn", "train", path, "--out", folder, "--json"]
    ours = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    peer = (MLPRegressor if y.dtype.kind == "f" else MLPClassifier)(random_state=seed)
    x, test_x = (part.reshape(len(part), -1) for part in parts[:2])
    return ours["scores"]["test"], peer.fit(x, parts[2]).score(test_x, parts[3])


def main():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, x, y, size in collections():
            ours, theirs = np.mean([scores(x, y, size, n, Path(folder)) for n in SPLITS], axis=0)
            print(f"| {name} | {size:,} | {ours:.3f} | {theirs:.3f} |", flush=True)


if __name__ == "__main__":
    main()
