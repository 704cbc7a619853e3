"""What every back end promises about padding, outside code, mixed types and memory."""

import functools
import tracemalloc
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

from problems import OPTIMIZERS, assert_close, make_problem, on
from xnn.maths.activations import relu
from xnn_backends import Plain, base, in_batches, purity
from xnn_backends.compiler import trace
from xnn_backends.cpu.backend import Cpu

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(11, 70))
ORDER = in_batches(np.arange(11)[::-1][:10], 4)  # the last batch holds rows 2 and 1


every_backend = on("strict", "cpu", "emulated", "cupy", "cuda")
compiled = on("cpu", "emulated", "cuda")


def run(backend, step, data):
    data = backend.put_rows(data)
    outputs = backend.loop(step, None, data, None, 4, 3).run(data, ORDER)
    return tuple(map(backend.get, outputs))


def means(xp, state, x, mask, given):
    return state, (xp.mean(x, axis=0), xp.astype(mask, x.dtype) * x)


MEANS = (
    X[[[10, 9, 8, 7], [6, 5, 4, 3], [2, 1, 0, 0]]].mean(axis=1),
    np.concatenate([X[:0:-1], np.zeros((2, 70))]).reshape(3, 4, 70),
)


@every_backend
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_a_short_batch_is_padded_with_row_0_and_masked(backend, store):
    assert_close(run(backend, means, store(X)), MEANS, 1e-14)


@dataclass(frozen=True)
class CountRows:
    helper: object = None
    ignores_padding = True

    def __call__(self, xp, state, x, mask, given):
        return state, (xp.asarray(x.shape[0]),)


def test_only_a_pure_step_may_spare_the_plain_loop_the_padding(monkeypatch):
    monkeypatch.setattr(CountRows, "__module__", "xnn.steps")
    assert run(Plain(), CountRows(relu), X)[0].tolist() == [4, 4, 2]
    assert run(Plain(), CountRows(lambda: None), X)[0].tolist() == [4, 4, 4]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_is_the_same_with_and_without_the_padding(optimizer, monkeypatch):
    problem = make_problem(weighted=True, alpha=0.1, dropout=0.3, **OPTIMIZERS[optimizer])
    results = []
    for ignores in (False, True):
        monkeypatch.setattr(type(problem.step), "ignores_padding", ignores, raising=False)
        results.append(problem.solve(Plain()))
    assert_close(*results, 1e-13)


SLOPE = 0.0


def read_global():
    return SLOPE


@dataclass
class Unhashable:
    slope: float = 0.0

    def __call__(self, xp, _, x):
        return x * self.slope


@pytest.mark.parametrize("place", ["global", "closure", "attribute", "list", "array", "self"])
def test_outside_code_is_compiled_with_the_values_that_it_reads_now(place, monkeypatch):
    holder, listed, array, own = SimpleNamespace(), [0.0], np.zeros(1), Unhashable()
    function = {
        "global": lambda xp, _, x: x * read_global(),
        "closure": lambda xp, _, x: x * slope,
        "attribute": functools.wraps(relu)(lambda xp, _, x: x * holder.slope),
        "list": lambda xp, _, x: x * listed[0],
        "array": lambda xp, _, x: array[0] * x,
        "self": own,
    }[place]
    for slope in (0.25, 0.5, 2.0, 3.0):
        monkeypatch.setitem(globals(), "SLOPE", slope)
        holder.slope = listed[0] = array[0] = own.slope = slope
        assert_close(Cpu(always=True).map(function, None, X), X * slope, 0)


def test_code_that_differs_at_each_call_is_not_frozen():
    random = np.random.default_rng(0)

    def noisy(xp, state, x, mask, given):
        return state, (0 * xp.sum(x) + random.random(),)

    with pytest.warns(RuntimeWarning, match="at each call"):
        assert len(set(run(Cpu(always=True), noisy, X)[0])) == 3


def test_a_built_in_step_is_traced_once():
    make_problem(dropout=0.1).solve(Cpu(always=True))
    misses = trace._record_once.cache_info().misses
    problem = make_problem(dropout=0.1)
    problem.solve(Cpu(always=True))
    assert purity.is_pure(problem.step)
    assert trace._record_once.cache_info().misses == misses


ROOT = np.sqrt(2 / np.pi)


def mixed(xp, weights, x):
    z = x @ weights
    wide = (
        xp.tanh(ROOT * z),
        xp.where(z > 0, 1.0, 0.0),
        xp.where(z < ROOT, 1, 0) * z,
        (z > 0) * 1.0 + ((z > 0) + (z > 1)),
        z ** np.float64(2) - np.float64(1.5) ** z,
        xp.maximum(z, ROOT) / xp.sum(ROOT + z * z, axis=1, keepdims=True),
        xp.where(ROOT < z, z, np.float32(0.1) * z),  # noqa: SIM300
    )
    return *wide, *(xp.astype(value, z.dtype) @ weights.mT for value in wide)


@compiled
@pytest.mark.parametrize("units", [1, 3, 40])
def test_float32_code_with_float64_parts_agrees_with_numpy(backend, units):
    x, weights = X.astype(np.float32), (X.T[:, np.arange(units) % 11] / 50).astype(np.float32)
    found = tuple(map(backend.get, backend.map(mixed, weights, x)))
    assert_close(found, mixed(np, weights, x), 1e-5)


@on("cpu", "emulated-block", "emulated-grid", "emulated-library", "cuda")
@pytest.mark.parametrize("batch", [1, 4])
def test_float32_training_with_float64_parts_agrees_with_the_plain_loop(backend, batch):
    def step(xp, weights, x, mask, given):
        z = x @ weights
        a = xp.astype(xp.tanh(ROOT * z), z.dtype)
        delta = xp.astype(mask, z.dtype) * a * xp.astype(xp.where(z > 0, 1.0, 0.0), z.dtype)
        return weights - 0.01 * (x.mT @ delta), xp.sum(delta)

    def solve(each):
        x = each.put_rows(X.astype(np.float32))
        loop = each.loop(step, X.T.astype(np.float32) / 50, x, None, batch, 11)
        losses = loop.run(x, in_batches(np.arange(11), batch))
        return each.get(losses), each.get(loop.read())

    assert_close(solve(backend), solve(Plain()), 1e-5)


class Computed(base.Streamed):
    """X, a few rows at a time."""

    def __init__(self, put=np.asarray):
        self.shape, self.dtype, self.put = X.shape, X.dtype, put

    def __getitem__(self, rows):
        return self.put(X[rows])


@every_backend
@pytest.mark.parametrize("on_device", [False, True])
def test_rows_may_be_computed_on_demand(backend, on_device):
    rows = Computed(backend.put) if on_device else Computed()
    assert backend.put_rows(rows) is rows
    assert_close(run(backend, means, rows), MEANS, 1e-14)
    assert_close(backend.get(backend.map(lambda xp, _, x: 2.0 * x, None, rows)), 2 * X, 0)


def test_too_few_computed_rows_never_reach_generated_code():
    with pytest.raises(ValueError, match="streamed matrix gave the shape"):
        run(Cpu(always=True), means, Computed(lambda rows: rows[:1]))


@pytest.mark.parametrize("backend", [Plain(), Cpu(always=True)], ids=["plain", "cpu"])
def test_the_memory_of_map_does_not_grow_with_rows_times_width(backend, monkeypatch):
    monkeypatch.setattr(base, "INTERMEDIATE_ENTRIES", 2**16)
    random = np.random.default_rng(0)
    x, first, second = (random.normal(size=size) for size in [(300, 4), (4, 20000), (20000, 3)])

    def network(xp, weights, rows):
        return xp.maximum(rows @ weights[0], 0.0) @ weights[1]

    backend.map(network, (first, second), x[:1])  # the compiler's own memory does not count
    tracemalloc.start()
    try:
        found, peak = backend.map(network, (first, second), x), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60 * 20000 * 8
    assert_close(found, network(np, (first, second), x), 1e-12)
