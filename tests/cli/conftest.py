import json
from typing import NamedTuple

import numpy as np
import pytest

from xnn.cli import main
from xnn_data import load_mnist


class Ran(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `xnn` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code, *self.capsys.readouterr())

    def json(self, *arguments):
        ran = self(*arguments, "--json")
        assert ran.status == 0, ran.err
        results = json.loads(ran.out)
        assert results["device"]
        return results

    def error(self, *arguments):
        ran = self(*arguments)
        messages = [line for line in ran.err.splitlines() if line.startswith("xnn: ")]
        assert (ran.status, len(messages)) == (2, 1), ran.err
        return messages[0]


@pytest.fixture
def xnn(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture(scope="session")
def digits():
    """400 images as bytes, and their labels."""
    data = load_mnist("test").take(slice(5000, 5400))
    return np.rint(data.x * 255).astype(np.uint8).reshape(-1, 28, 28), data.y


@pytest.fixture(scope="session")
def digits_file(digits, tmp_path_factory):
    (images, labels), path = digits, tmp_path_factory.mktemp("digits") / "digits.npz"
    parts = {"x_train": images[:300], "y_train": labels[:300]}
    np.savez(path, **parts, x_test=images[300:], y_test=labels[300:])
    return path


@pytest.fixture
def table(tmp_path):
    """A CSV whose label is "high" where 1000 a + b / 1000 is positive, but for a margin."""
    a, b = np.random.default_rng(0).normal(size=(2, 300)) * [[0.001], [1000]]
    rows = [
        f"{x},{y},{'high' if total > 0 else 'low'}\n"
        for x, y in zip(a, b, strict=True)
        if abs(total := 1000 * x + y / 1000) > 0.3
    ]
    (tmp_path / "table.csv").write_text("a,b,label\n" + "".join(rows))
    return tmp_path / "table.csv"
