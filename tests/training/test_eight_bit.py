"""A lone unit trains on 8-bit images as bytes, with the same result."""

import numpy as np
import pytest

from problems import CLASSIC, assert_close
from xnn.errors import XnnError
from xnn.training import Recipe, begin, eight_bit
from xnn_backends.cpu.backend import Cpu

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LEVELS = np.random.default_rng(0).permutation(300 * 77).reshape(300, 77) % 256
X, Y = np.divide(LEVELS, 255, dtype=np.float32), LEVELS[:, 0] > 100
RECIPE = Recipe(hidden=(), rate=0.1, batch_size=1, epochs=5, **CLASSIC)


def test_bytes_give_the_same_bits_as_floats(monkeypatch):
    _, with_floats = begin(RECIPE, X, Y, device=Cpu(always=True))
    monkeypatch.setattr(eight_bit, "LEAST_BYTES", 0)
    _, with_bytes = begin(RECIPE, X, Y, device=Cpu(always=True))
    np.testing.assert_array_equal(with_bytes._examples.x, LEVELS)
    assert_close(*(run.finish().members[0].parameters for run in (with_bytes, with_floats)), 0)


@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize("value", [0.5, -1 / 255, 256 / 255, 2.0, 1e30, np.nan])
def test_any_other_value_keeps_the_floats(row, value):
    x = X.copy()
    x[row, -1] = value
    assert eight_bit.as_bytes(x, Cpu(always=True)) is x


def test_targets_that_are_not_finite_are_still_told_from_divergence(monkeypatch):
    monkeypatch.setattr(eight_bit, "LEAST_BYTES", 0)
    with pytest.raises(XnnError, match="contains NaN"):
        begin(RECIPE, X, np.where(Y, np.nan, 0), regression=True)[1].finish()
