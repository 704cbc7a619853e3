import numpy as np
import pytest


@pytest.fixture(scope="session")
def examples():
    """Columns of very different scales, and three classes that a network can learn."""
    x = np.random.default_rng(0).normal(size=(240, 5))
    names = np.array(["ash", "elm", "oak"])[x[:, :3].argmax(axis=1)]
    return (x * [1, 100, 0.01, 1, 1] + 5).astype(np.float32), names


@pytest.fixture
def table(examples, tmp_path):
    rows = [",".join(map(str, [*row, label])) for row, label in zip(*examples, strict=True)]
    (tmp_path / "trees.csv").write_text("\n".join(["a,b,c,d,e,label", *rows]))
    return tmp_path / "trees.csv"
