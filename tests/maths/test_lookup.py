"""The first layer that looks rows up, against its dense form and against finite differences."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from problems import assert_close, lookup_problems, on, ramps_of_a_table, with_embedding
from xnn.encoders.numeric import Ramps
from xnn.encoders.sparse_ramps import sparse_inputs, split_ramps
from xnn.maths.bins import Bin, Bins, joined
from xnn.maths.embedding import RowGradient
from xnn.maths.lookup import InputLayout, SparseInputs
from xnn.maths.rows import Lookups, gather_rows
from xnn.model.serialization import deserialize, serialize
from xnn_backends import Plain
from xnn_backends.tree import leaves, map_leaves, rebuild

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def between(edges):
    """The bins between neighbouring `edges`, which must rise."""
    return [Bin(low, 1 / (high - low)) for low, high in pairwise(edges)]


def one_hot(xp, codes, first, count):
    """One lookup a column, whose `count` categories begin at the input `first`.

    `codes` are floats. One that is NaN or not in range(count) gives a row of zeros.
    """
    is_known = (codes >= 0) & (codes < xp.astype(count, codes.dtype))
    numbers = xp.astype(xp.where(is_known, codes, 0.0), xp.int32)
    return Lookups(first + numbers, xp.astype(is_known, codes.dtype))


def grid(xp, down, across, first, width):
    """Four lookups for each pair of columns: the corners of its cell, weighted bilinearly.

    A grid has an input for each corner, row by row from `first`. `width` is the corners in a row,
    which is one more than the bins `across`.
    """
    corner = first + down.number * width + across.number
    corners = [
        Lookups(corner + i * width + j, vertical * horizontal)
        for i, vertical in enumerate((1 - down.fraction, down.fraction))
        for j, horizontal in enumerate((1 - across.fraction, across.fraction))
    ]
    return joined(xp, *corners)


def expanded(arrays, x, **options):
    """The layout, and the dense inputs, which are the gradient when the deltas are the identity."""
    layout, ramps = split_ramps(np, arrays, **options)
    deltas = np.eye(len(x), dtype=x.dtype)
    return layout, layout.gradient(np, sparse_inputs(np, ramps, x), deltas, len(arrays[0])).T


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
def test_lookups_stand_for_the_results_of_ramps(dtype, tolerance):
    x, arrays = ramps_of_a_table(np.random.RandomState(0), 300, 5, 14, dtype)
    edges = np.tile(arrays[1][:, None], 5)
    x = np.concatenate([x, edges, np.full((3, 5), [[-1e30], [1e30], [np.nan]], dtype)])
    layout, found = expanded(arrays, x)
    assert (len(layout.runs), len(layout.dense)) == (10, 10)
    assert_close(found, Ramps()(np, arrays, x), tolerance)


@pytest.mark.parametrize(("field", "change"), [(1, -0.3), (2, -9.0), (4, 0.1), (5, 1.0), (6, 0.5)])
def test_a_ramp_that_is_unlike_its_neighbours_breaks_their_run(field, change):
    x, arrays = ramps_of_a_table(np.random.RandomState(0), 300, 2, 14, "float64")
    arrays[field][24] += change
    layout, found = expanded(arrays, x, least_bins=2)
    assert not any(min(run) < 24 < max(run) for run in layout.runs)
    assert_close(found, Ramps()(np, arrays, x), 1e-14)


@pytest.mark.parametrize("zero", [0.0, 0.25, 3.0, 7.9, 8.0])
def test_bins_may_be_zero_anywhere_from_their_first_edge_to_their_last(zero):
    lows, x = np.arange(8.0), np.append(np.linspace(-1, 9, 41), np.nan)[:, None]
    centre, nothing = np.clip(zero, lows, lows + 1), np.zeros(8)
    arrays = np.zeros(8, np.int32), centre, nothing + 1, lows - centre, lows + 1 - centre
    layout, found = expanded((*arrays, nothing, nothing), x)
    assert not layout.dense
    assert_close(found, Ramps()(np, (*arrays, nothing, nothing), x), 1e-14)


@on("cpu", "emulated")
def test_a_bin_that_no_example_reaches_has_a_gradient_of_exactly_zero(backend):
    """Adam would turn a rounding error there into a move."""
    sparse, dense = lookup_problems(batch=3, rows=3, dtype="float32", epsilon=1e-8)
    idle = ~dense.examples.x.any(axis=0)
    before, after = (
        one.parameters.layers[0].weights for one in (sparse.state, sparse.solve(backend)[0])
    )
    assert idle.sum() > 8
    np.testing.assert_array_equal(after[idle], before[idle])


def test_columns_of_few_bins_stay_dense():
    x, arrays = ramps_of_a_table(np.random.RandomState(0), 50, 2, 3, "float64")
    layout, found = expanded(arrays, x)
    assert layout == InputLayout(tuple(range(len(arrays[0]))))
    assert_close(found, Ramps()(np, arrays, x), 1e-14)


def categories_and_a_grid(xp, fixed, x):
    first, count, down, across, corner, width = fixed
    cells = grid(xp, down.locate(xp, x[:, 2:3]), across.locate(xp, x[:, 3:4]), corner, width)
    return joined(xp, one_hot(xp, x[:, :2], first, count), cells)


@on("strict", "cpu", "emulated")
def test_categories_pick_a_row_and_a_grid_interpolates_four(backend):
    random, axes = np.random.RandomState(0), ([0.0, 0.1, 0.5, 1.0], [0.0, 0.3, 0.4, 0.6, 0.9, 1.0])
    x = np.hstack([random.choice([0, 1, 2, 3, -1, np.nan], (60, 2)), random.rand(60, 2)])
    first, count, corner, width = (np.array(a, np.int32) for a in ([0, 3], [3, 4], [7], [6]))
    down, across = (Bins.of(np, [between(edges)], [0.5], np.float64) for edges in axes)
    lookups = backend.map(categories_and_a_grid, (first, count, down, across, corner, width), x)
    table = random.normal(size=(7 + 4 * 6, 2))
    expected = (x[:, :1] == np.arange(3)) @ table[:3] + (x[:, 1:2] == np.arange(4)) @ table[3:7]
    expected += RegularGridInterpolator(axes, table[7:].reshape(4, 6, 2))(x[:, 2:])
    assert_close(gather_rows(np, map_leaves(backend.get, lookups), table), expected, 1e-14)


@pytest.mark.parametrize("dense_columns", [0, 4])
def test_bags_need_no_layout_if_their_rows_follow_the_dense_ones(dense_columns):
    _, dense = lookup_problems(alpha=0.1)
    network = replace(dense.step.objective.network, layout=None)
    step = replace(dense.step, objective=replace(dense.step.objective, network=network))
    random, x = np.random.RandomState(0), dense.examples.x
    indices = random.randint(dense_columns, x.shape[1], (len(x), 30), np.int32)
    bags = Lookups(indices, random.rand(*indices.shape))
    x[:, dense_columns:] = 0
    np.add.at(x, (np.arange(len(x))[:, None], indices), bags.weights)
    inputs = SparseInputs(x[:, :dense_columns] if dense_columns else None, bags)
    sparse = replace(dense, step=step, examples=dense.examples._replace(x=inputs))
    assert_close(sparse.solve(Plain()), dense.solve(Plain()), 1e-12)


def in_full(gradients, parameters):
    """`gradients`, with that of the embedding's table as a whole matrix."""
    table, rows = np.zeros_like(parameters.embedding.table), gradients.embedding.table
    assert isinstance(rows, RowGradient)
    named = rows.rows[:, 0] >= 0
    table[rows.rows[named, 0]] = rows.values[named]
    return gradients._replace(embedding=gradients.embedding._replace(table=table))


@pytest.mark.parametrize(("hidden", "width"), [((), None), ((6, 5), None), ((6,), 2)])
def test_every_gradient_matches_finite_differences(hidden, width):
    problem = with_embedding(lookup_problems(hidden, alpha=0.1)[0], width=width)
    parameters, random = problem.state.parameters, np.random.RandomState(2)
    mask = np.arange(len(problem.examples.y))[:, None] < 12

    def objective(arrays):
        return problem.step.objective(np, rebuild(parameters, arrays), problem.examples, mask)

    arrays = leaves(parameters)
    for number, gradient in enumerate(leaves(in_full(objective(arrays)[1], parameters))):
        nudge = 1e-6 * random.normal(size=gradient.shape)
        higher, lower = (
            objective([*arrays[:number], arrays[number] + change, *arrays[number + 1 :]])[0]
            for change in (nudge, -nudge)
        )
        assert (higher - lower) / 2 == pytest.approx(np.sum(gradient * nudge), rel=1e-5)


def test_a_table_takes_adamw_steps_in_the_visited_rows_alone():
    problem = with_embedding(lookup_problems(batch=3, rows=11, averaging=0.5)[0], 60, 4)
    state, step, examples = problem.state, problem.step, problem.examples
    table = state.parameters.embedding.table.copy()
    mean, square, visited = np.zeros_like(table), np.zeros_like(table), set()
    for number, rows in enumerate(problem.order):
        batch, mask = map_leaves(lambda x, rows=rows: x[rows], examples), rows[:, None] >= 0
        tick = map_leaves(lambda x, number=number: x[number], problem.ticks)
        gradients = in_full(step.objective(np, state.parameters, batch, mask)[1], state.parameters)
        rate = tick.rate * np.sqrt(1 - 0.999**tick.number) / (1 - 0.9**tick.number)
        for row in set(batch.x.embedded.indices[mask & (batch.x.embedded.weights != 0)]):
            visited.add(row)
            mean[row] = 0.9 * mean[row] + 0.1 * gradients.embedding.table[row]
            square[row] = 0.999 * square[row] + 0.001 * gradients.embedding.table[row] ** 2
            table[row] *= 1 - 0.5 * tick.rate
            table[row] -= rate * mean[row] / (np.sqrt(square[row]) + 1e-3)
        state, _ = step(np, state, batch, mask, tick)
    assert 10 < len(visited) < 40
    assert_close(state.trained(step.optimizer).embedding.table, table, 1e-12)
    assert_close(state.trained(step.optimizer).layers, state.slots[-1].layers, 0)


def test_a_state_that_would_average_a_table_is_refused():
    problem = with_embedding(lookup_problems(averaging=0.5)[0])
    slots = (map_leaves(np.zeros_like, problem.state.parameters),) * 3
    with pytest.raises(ValueError, match="has no average"):
        replace(problem, state=problem.state._replace(slots=slots)).solve(Plain())


def test_a_layout_and_an_embedding_are_saved_by_their_type_hints():
    problem = with_embedding(lookup_problems(averaging=0.5)[0], width=2)
    state, network = problem.solve(Plain())[0], problem.step.objective.network

    def saved(value):
        description, tensors = serialize(value)
        return deserialize(type(value), json.loads(json.dumps(description)), tensors)

    assert saved(network) == network and network.layout.origin
    assert_close(saved(state), state, 0)


def test_an_embedding_needs_its_lookups():
    problem, _ = lookup_problems()
    with pytest.raises(ValueError, match="`embedded` lookups"):
        replace(with_embedding(problem), examples=problem.examples).solve(Plain())


@pytest.mark.parametrize(
    "layout", [InputLayout((9,)), InputLayout(runs=((0, 3), (5, 3))), InputLayout(runs=((4, 9),))]
)
def test_a_layout_that_does_not_fit_the_weights_is_refused(layout):
    with pytest.raises(IndexError, match="9 inputs"):
        layout.summed(np, np.ones((9, 2)), np.ones(2))
