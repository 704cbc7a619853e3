"""Each operation that the compiler covers, against NumPy."""

import math
import operator

import numpy as np
import pytest
import scipy.special

from problems import assert_close, cpu_with_vectors
from xnn_backends import Plain, in_batches
from xnn_backends.cpu.backend import Cpu

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(45, 37))
TABLE = RANDOM.normal(size=(37, 19))
PICKS = RANDOM.integers(-37, 37, size=(45, 21), dtype=np.int32)
BACKENDS = {"host": Cpu(always=True), "narrow": cpu_with_vectors(16, 32)}

CASES = {
    "arithmetic": lambda xp, t, x, i: (1 - x, x / 3 - x * x, 2 / x, -x + x**3, 2.5**x, abs(x) ** x),
    "choices": lambda xp, t, x, i: (xp.sign(x), xp.clip(x, -0.5, 0.3), xp.minimum(x, x * x)),
    "rounding": lambda xp, t, x, i: (xp.floor(x), xp.ceil(x), xp.astype(3 * x, xp.int32)),
    "library": lambda xp, t, x, i: (xp.sin(x), xp.cos(x), xp.atan(x), xp.logaddexp(x, 0.0)),
    "logic": lambda xp, t, x, i: ((x > 0) & ~(x >= 1) | (x == -x), xp.logical_xor(x < 0, x <= 1)),
    "integers": lambda xp, t, x, i: (abs(i) * 3 - (i >> 1), -i << 2, xp.astype(i, xp.uint32) >> 9),
    "widths": lambda xp, t, x, i: xp.astype(xp.astype(x, xp.float32), xp.float64) + i[:, :1],
    "sums": lambda xp, t, x, i: (xp.sum(x, axis=1), xp.mean(x * x, axis=-1, keepdims=True)),
    "extremes": lambda xp, t, x, i: (xp.max(-x * x, axis=1), xp.min(x * x + 1, axis=1)),
    "whole tables": lambda xp, t, x, i: x * xp.max(t) + xp.sum(t.mT, axis=0) - xp.min(t, axis=1),
    "products": lambda xp, t, x, i: (x @ t @ t.mT, x @ t[:, 3:4], x[:, :1] @ t[:, :5].mT[:, :1].mT),
    "slices": lambda xp, t, x, i: (x[:, 5:30] - x[:, :25], x[:, 16:], x[:, -1], x[:, 2:3] * x),
    "takes": lambda xp, t, x, i: (
        xp.take_along_axis(x, i, axis=1),
        xp.take_along_axis(x, i[:, :1], axis=1),
        xp.take(x, 36 - xp.arange(37, dtype=xp.int32), axis=1),
    ),
    "joins": lambda xp, t, x, i: xp.concat([x[:, :1], x @ t, x[:, 3:4], xp.exp(x)], axis=1),
    "fills": lambda xp, t, x, i: (xp.zeros_like(x), xp.full_like(x[:, :1], 0.3), x),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_an_operation_matches_numpy(case, backend):
    def function(xp, table, rows):
        return CASES[case](xp, table, *rows)

    found = BACKENDS[backend].map(function, TABLE, (X, PICKS))
    assert_close(found, function(np, TABLE, (X, PICKS)), 1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p", "sqrt"])
def test_a_function_is_right_to_a_few_places_over_its_whole_range(name, dtype):
    info = np.finfo(dtype)
    sizes = np.geomspace(info.tiny * 100, info.max / 2, 4000, dtype=np.float64)
    edges = [0, 1, -1, np.inf, -np.inf, np.nan, np.log(info.max) - 0.01, np.log(info.max) + 0.01]
    x = np.concatenate([sizes, -sizes, np.linspace(-30, 30, 7992), edges]).astype(dtype)
    x = x.reshape(-1, 16)
    found = Cpu(always=True).map(lambda xp, _, rows: getattr(xp, name)(rows), None, x)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(found, expected, rtol=5 * info.eps, atol=4 * info.tiny)


def test_nan_survives_maxima():
    x = np.array([[np.nan, 1.0], [1.0, np.nan]])

    def function(xp, _, rows):
        return xp.maximum(rows, 0.0), xp.maximum(0.0, rows), xp.max(rows, axis=1)

    np.testing.assert_equal(Cpu(always=True).map(function, None, x), function(np, None, x))


def test_an_index_out_of_range_never_reads_outside_its_row():
    wild = np.tile(np.array([2**31 - 1, -(2**31)], np.int32), (45, 1))
    found = Cpu(always=True).map(lambda xp, _, r: xp.take_along_axis(*r, axis=1), None, (X, wild))
    np.testing.assert_array_equal(found, X[:, [-1, 0]])


@pytest.mark.parametrize("threads", [1, 3])
def test_state_that_is_swapped_or_read_late_keeps_its_old_value(threads):
    def step(xp, state, x, mask, given):
        a, b, square, count = state
        following = count + 1
        return (b, a * count, square @ square.mT + square.mT, following), xp.sum(a * x) + count

    state = TABLE[:, 0], TABLE[:, 1], RANDOM.normal(size=(150, 150)) / 20, np.array(1.0)
    results = []
    for backend in (Cpu(always=True, threads=threads), Plain()):
        loop = backend.loop(step, state, X, None, 1, 3)
        results.append((loop.run(X, in_batches(np.arange(3), 1)), loop.read()))
    assert_close(*results, 1e-13)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, _, x: xp.cumulative_sum(x, axis=1),
        lambda xp, _, x: np.tanh(x),
        lambda xp, _, x: x[:, ::2],
        lambda xp, _, x: x if xp.sum(x * x) > 0 else -x,
        lambda xp, _, x: xp.exp(x, dtype=x.dtype),
        lambda xp, _, x: xp.exp(x, x * 0),
        lambda xp, _, x: xp.sum(x, axis=1, dtype=x.dtype),
        lambda xp, _, x: xp.sum(x, axis=(1,)),
        lambda xp, _, x: xp.asarray(x, copy=True),
        lambda xp, _, x: xp.astype(x, np.float16),
        lambda xp, _, x: x * xp.arange(1, 38),
        lambda xp, _, x: x * xp.max(TABLE),
        lambda xp, _, x: TABLE[:, 0] * x,
        lambda xp, _, x: x * ([2.0] * 37),
        lambda xp, _, x: x * float(xp.max(x)),
        lambda xp, _, x: x * math.exp(xp.min(x)),
        lambda xp, _, x: x * round(xp.max(x)),
        lambda xp, _, x: x * len(x),
        lambda xp, _, x: x + sum(row for row in x),
        lambda xp, _, x: x % 2,
        lambda xp, _, x: 7 // x,
        lambda xp, _, x: (y := 2 * x, operator.setitem(y, y < 0, 0))[0],
        lambda xp, _, x: scipy.special.erf(x),
        lambda xp, _, x: x * memoryview(x).ndim,
    ],
)
def test_code_beyond_the_compiler_runs_plainly_and_says_so(function):
    with pytest.warns(RuntimeWarning, match="cannot be compiled"):
        found = Cpu(always=True).map(function, None, X)
    np.testing.assert_array_equal(found, function(np, None, X))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "function", [lambda xp, _, x: x * len(3), lambda xp, _, x: x * (None + 1), lambda xp, x: x]
)
def test_a_mistake_in_a_step_is_not_taken_for_a_limit_of_the_compiler(function):
    with pytest.raises(TypeError):
        Cpu(always=True).map(function, None, X)
