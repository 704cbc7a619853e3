"""The jobs that every contestant is timed on."""

import math
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

CLASSIC_RATE, ADAM_RATE = 0.1, 0.001


@dataclass(frozen=True)
class Workload:
    """`classic` is sigmoid units, half the squared error and SGD; the other kinds use Adam.

    `softmax` has ReLU units and cross-entropy; `regression` has tanh units and squared error.
    """

    kind: str
    sizes: tuple[int, ...]
    batch: int
    epochs: int
    source: str  # "mnist", "sevens", "gestures", or "dense" or "sparse" made-up rows
    rows: int = 0  # of made-up data
    goal: float = 2.0  # times the fastest peer
    dtype: str = "float32"
    predict: bool = False  # time predicting the test rows, and not training

    @property
    def shuffle(self) -> bool:
        return self.source != "gestures" and self.batch != self.rows

    @property
    def label(self) -> str:
        network = "-".join(map(str, self.sizes))
        return f"{network} {self.kind}, batch {self.batch}, {self.source}, {self.dtype}"

    def initial_parameters(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Starting weights for the peers that have no rule of their own: scikit-learn's rule."""
        random, layers = np.random.RandomState(0), []
        for fan_in, fan_out in pairwise(self.sizes):
            bound = math.sqrt((2 if self.kind == "classic" else 6) / (fan_in + fan_out))
            bound = 0.01 if self.source == "gestures" else bound
            shapes = (fan_in, fan_out), fan_out
            w, b = (random.uniform(-bound, bound, shape).astype(self.dtype) for shape in shapes)
            layers.append((w, b))
        return layers

    def targets(self, y: np.ndarray) -> np.ndarray:
        """The wanted outputs, as a matrix."""
        if self.kind == "regression" or self.sizes[-1] == 1:
            return y.reshape(len(y), -1).astype(self.dtype)
        return np.eye(self.sizes[-1], dtype=self.dtype)[y]

    def score(self, outputs: np.ndarray, y: np.ndarray) -> float:
        """Accuracy, or R² for regression."""
        if self.kind == "regression":
            return float(1 - np.mean((outputs.reshape(y.shape) - y) ** 2) / y.var())
        if self.sizes[-1] == 1:
            return float(np.mean((outputs[:, -1] > 0.5) == y))
        return float(np.mean(outputs.argmax(axis=1) == y))

    def load(self) -> dict[str, np.ndarray]:
        """The training rows `x` and `y`, and the held-out `test_x` and `test_y`."""
        import xnn_data

        if self.source in ("dense", "sparse"):
            return self._make_up()
        if self.source == "gestures":
            train, test = xnn_data.load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures"))
        else:
            train, test = xnn_data.load_mnist("train"), xnn_data.load_mnist("test")
        y, test_y = (1 * (d.y == 7) if self.source == "sevens" else d.y for d in (train, test))
        return {"x": train.x, "y": y, "test_x": test.x, "test_y": test_y}

    def _make_up(self) -> dict[str, np.ndarray]:
        """Random rows, labelled by a small random network."""
        random, (inputs, *_, outputs) = np.random.default_rng(0), self.sizes
        x = random.standard_normal((self.rows + (10_000 if self.predict else 2000), inputs))
        if self.source == "sparse":
            x *= random.random(x.shape) < 0.1
        hidden = np.tanh(x @ random.standard_normal((inputs, 16)) / (x.std() * inputs**0.5))
        y = hidden @ random.standard_normal((16, outputs)) / 4
        if self.kind == "regression":
            y = y.astype(self.dtype)
        else:
            y = 1 * (y[:, 0] > 0) if outputs == 1 else y.argmax(axis=1)
        x, rows = x.astype(self.dtype), self.rows
        return {"x": x[:rows], "y": y[:rows], "test_x": x[rows:], "test_y": y[rows:]}


WORKLOADS = {
    "perceptron": Workload("classic", (784, 1), 1, 20, "sevens"),
    "gestures": Workload("classic", (960, 100, 1), 1, 1000, "gestures", goal=10),
    "online": Workload("classic", (784, 100, 10), 1, 3, "mnist", goal=4),
    "batch32": Workload("softmax", (784, 128, 10), 32, 5, "mnist"),
    "batch200": Workload("softmax", (784, 100, 10), 200, 10, "mnist"),
    "dense64": Workload("softmax", (784, 123, 77, 10), 64, 5, "dense", 20_000),
    "tabular": Workload("softmax", (20, 64, 64, 3), 32, 50, "dense", 20_000),
    "wide": Workload("softmax", (784, 1024, 1024, 10), 512, 1, "mnist", goal=1),
    "full-batch": Workload("regression", (4, 32, 16, 4), 10_000, 1000, "dense", 10_000),
    "predict-mnist": Workload("softmax", (784, 100, 10), 200, 1, "mnist", 0, 1.5, predict=True),
    "predict-table": Workload("softmax", (20, 64, 64, 3), 32, 1, "dense", 5000, 1.5, predict=True),
}
# One example a step on made-up rows with no zeros, in the shapes of small images and of tables.
DENSE = {
    "-".join(map(str, sizes)): Workload("classic", sizes, 1, epochs, "dense", 20_000, goal=4)
    for sizes, epochs in [
        ((784, 16, 10), 5),
        ((784, 24, 16, 10), 5),
        ((784, 33, 47, 10), 4),
        ((784, 100, 10), 3),
        ((784, 500, 10), 1),
        ((20, 16, 3), 20),
        ((54, 100, 7), 10),
        ((128, 500, 10), 2),
    ]
}


def random_workloads(seed: int, count: int = 20) -> dict[str, Workload]:
    """Shapes that nothing was tuned to, each sized to take the fastest peer about half a second."""
    random, workloads = np.random.default_rng(seed), {}

    def spread(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    for number in range(count):
        batch = 1 if random.random() < 0.25 else spread(2, 1024)
        hidden = [spread(8, 500) | 1 for _ in range(random.integers(1, 5))]
        sizes = (spread(4, 4000), *hidden, spread(3, 20))
        weights = sum(a * b for a, b in pairwise(sizes))
        steps = 0.5 / (5e-6 * len(sizes) + 4e-11 * weights * (batch + 12))
        rows = int(min(max(steps * batch, 4 * batch), 20_000, 2e7 / sizes[0]))
        workloads[f"random-{seed}-{number}"] = Workload(
            kind="classic" if batch == 1 else "softmax",
            sizes=sizes,
            batch=batch,
            epochs=max(1, round(steps * batch / rows)),
            source="sparse" if random.random() < 0.3 else "dense",
            rows=rows,
            goal=2 if batch == 1 else 1.3,
            dtype="float64" if random.random() < 0.3 else "float32",
        )
    return workloads
