"""The operations on whole rows, against literal loops."""

import numpy as np
import pytest

from problems import (
    assert_close,
    cpu_with_vectors,
    lookup_problems,
    on,
    random_lookup_problem,
    with_embedding,
)
from xnn.maths.rows import Lookups, distinct_rows, gather_rows, put_rows, running_sums, scatter_rows
from xnn_backends import Plain, in_batches
from xnn_backends.cpu.backend import Cpu
from xnn_backends.tree import map_leaves

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNT, RUNS = 37, ((3, 0), (4, 4), (33, 36), (9, 29))


def random_lookups(random, batch, length):
    indices = random.randint(COUNT, size=(batch, length), dtype=np.int32)
    return Lookups(indices, random.normal(size=indices.shape))


def one_step(backend, step, state, data):
    """The state and the outputs after a step on all rows of `data`."""
    batch = len(data[-1])
    data = map_leaves(backend.put_rows, data)
    loop = backend.loop(step, state, data, None, batch, 1)
    outputs = loop.run(data, in_batches(np.arange(batch), batch))
    return loop.snapshot(), map_leaves(lambda stacked: backend.get(stacked)[0], outputs)


def every_operation(xp, table, batch, mask, given):
    lookups, values = batch
    rows, places = distinct_rows(xp, lookups.indices - 1, COUNT)
    sums = scatter_rows(xp, rows.shape[0], [(Lookups(places, lookups.weights), values)])
    return put_rows(xp, table, rows, sums), (
        gather_rows(xp, lookups, table),
        scatter_rows(xp, COUNT, [(lookups, values), (lookups, 2 * values)]),
        running_sums(xp, table, RUNS),
    )


def entry_by_entry(table, lookups, values):
    gathered, scattered = np.zeros_like(values), np.zeros_like(table)
    summed, put = table.copy(), table.copy()
    for (i, _), index, weight in zip(
        np.ndindex(lookups.indices.shape), *map(np.ravel, lookups), strict=True
    ):
        gathered[i] += weight * table[index]
        scattered[index] += weight * values[i]
    for first, last in RUNS:
        step = 1 if first < last else -1
        for row in range(first + step, last + step, step):
            summed[row] += summed[row - step]
    for index in set(lookups.indices.flat) - {0}:
        put[index - 1] = scattered[index]
    return put, (gathered, 3 * scattered, summed)


def assert_right(backend, batch, length, width):
    random = np.random.RandomState(0)
    table, values = random.normal(size=(COUNT, width)), random.normal(size=(batch, width))
    data = random_lookups(random, batch, length), values
    assert_close(
        one_step(backend, every_operation, table, data), entry_by_entry(table, *data), 1e-13
    )


@on("strict", "cpu", "emulated-block", "emulated-grid", "cupy", "cuda")
@pytest.mark.parametrize(
    ("batch", "length", "width"), [(1, 1, 1), (21, 1, 2), (9, 35, 1), (40, 3, 70)]
)
def test_operations_that_look_rows_up_match_literal_loops(backend, batch, length, width):
    assert_right(backend, batch, length, width)


@pytest.mark.parametrize("width", [3, 21, 26, 47])
def test_rows_of_many_strips_and_an_odd_number_of_them(width):
    backend = cpu_with_vectors(16, 16)
    backend.threads = 3
    assert_right(backend, 150, 5, width)


@pytest.mark.parametrize("seed", range(12))
def test_random_problems_match_the_plain_loop(seed):
    problem, backend = random_lookup_problem(seed), cpu_with_vectors((16, 32, 64)[seed % 3], 16)
    backend.threads = 1 + seed % 2
    assert_close(problem.solve(backend), problem.solve(Plain()), 1e-9)


def test_the_bits_do_not_depend_on_the_threads():
    problem = with_embedding(lookup_problems((150, 20), 3, 200, "float32")[0], 900, 9)
    alone, *others = (problem.solve(Cpu(True, threads)) for threads in (1, 2, 5))
    for other in others:
        assert_close(other, alone, 0)


def look_up(xp, table, batch, mask, given):
    return table, gather_rows(xp, batch, table)


@on("strict", "cpu", "emulated")
@pytest.mark.parametrize("wild", [-1, COUNT])
def test_an_index_outside_the_table_is_refused(backend, wild):
    lookups = random_lookups(np.random.RandomState(0), 8, 3)
    lookups.indices[5, 1] = wild
    with pytest.raises(IndexError, match="outside the 37 rows"):
        one_step(backend, look_up, np.ones((COUNT, 4)), lookups)


def test_an_index_that_is_changed_after_the_check_stays_within_the_table():
    table, lookups = np.eye(COUNT), Lookups(np.zeros((2, 2), np.int32), np.ones((2, 2)))
    loop, order = Cpu(always=True).loop(look_up, table, lookups, None, 2, 2), in_batches([0, 1], 2)
    loop.run(lookups, order)
    lookups.indices[:] = -(2**31), 2**31 - 1
    np.testing.assert_array_equal(loop.run(lookups, order)[0], 2 * table[[-1, -1]])


def test_rows_put_into_a_copy_run_plainly_and_say_so():
    def step(xp, table, batch, mask, given):
        rows, values = batch
        return table, put_rows(xp, table, rows, values)

    data = np.array([[2], [0]], np.int32), np.ones((2, 3))
    with pytest.warns(RuntimeWarning, match="rows put into"):
        found = one_step(Cpu(always=True), step, np.zeros((4, 3)), data)
    assert_close(found, one_step(Plain(), step, np.zeros((4, 3)), data), 0)
    assert found[1][:, 0].tolist() == [1, 0, 1, 0]
