"""Random training problems, and the back ends that must agree on them."""

from dataclasses import dataclass, replace
from itertools import pairwise

import array_api_strict
import numpy as np
import pytest

import backprop
from xnn.encoders.numeric import Ramps
from xnn.encoders.sparse_ramps import sparse_inputs, split_ramps
from xnn.maths.embedding import Embedding
from xnn.maths.lookup import SparseInputs
from xnn.maths.losses import HEADS
from xnn.maths.optimizers import Tick
from xnn.maths.rows import Lookups
from xnn.maths.step import Examples, Group, State, Step
from xnn.model.outputs import TargetScale
from xnn.training import Progress, Recipe
from xnn.training.initial import uniform_parameters
from xnn_backends import Plain, in_batches
from xnn_backends.cpu.backend import Cpu
from xnn_backends.cpu.machine import Machine
from xnn_backends.tree import leaves, map_leaves
from xnn_data import Dataset

HIDDEN_ACTIVATIONS = ["identity", "logistic", "tanh", "relu", "leaky_relu", "silu"]
TASKS_AND_LOSSES = [(task, loss) for task, heads in HEADS.items() for loss in heads]
OPTIMIZERS = {
    "descent": {"solver": "sgd", "momentum": 0},
    "momentum": {"solver": "sgd", "nesterov": False},
    "nesterov": {"solver": "sgd"},
    "adam": {"solver": "adam", "epsilon": 1e-3},  # a tiny epsilon magnifies rounding near g = 0
}
CLASSIC = {"activation": "logistic", "loss": "squared_error", **OPTIMIZERS["descent"]}
STEP_TOLERANCE = {"float32": 1e-5, "float64": 1e-9}


def on(*names):
    gpu = pytest.mark.gpu
    cases = [pytest.param(name, marks=gpu if name.startswith("cu") else ()) for name in names]
    return pytest.mark.parametrize("backend", cases, indirect=True)


class Strict(Plain):
    """array-api-strict, which allows only the standard, on one of its fake devices."""

    def __init__(self, device="device1"):
        super().__init__(array_api_strict, array_api_strict.Device(device), device)

    def get(self, array):
        return np.asarray(array.to_device(array_api_strict.Device("CPU_DEVICE")))


def cpu_with_vectors(size, registers):
    """This machine's own instructions, planned as for another's vectors."""
    return Cpu(True, machine=replace(Machine.host(), vector_bytes=size, registers=registers))


@dataclass
class Problem:
    step: Step
    state: State
    examples: Examples
    order: np.ndarray
    ticks: Tick

    def solve(self, backend):
        """The final state and each step's loss, on the host."""
        data = map_leaves(backend.put_rows, self.examples)
        steps, batch = self.order.shape
        loop = backend.loop(self.step, self.state, data, self.ticks, batch, steps)
        losses = loop.run(data, self.order, self.ticks)
        return map_leaves(backend.get, (loop.read(), losses))


def make_problem(
    sizes=(7, 5, 3), batch=4, rows=10, task="classes", dtype="float64", *,
    density=1.0, weighted=False, seed=0, **settings,
):  # fmt: skip
    random = np.random.RandomState(seed)
    inputs, *hidden, outputs = sizes
    recipe = Recipe(hidden=tuple(hidden), **settings)
    x = random.normal(size=(rows, inputs)) * (random.rand(rows, inputs) < density)
    y = {
        "classes": random.randint(outputs, size=(rows, 1)).astype(np.int32),
        "labels": random.randint(2, size=(rows, outputs)).astype(dtype),
        "values": random.poisson(1.5, size=(rows, outputs)).astype(dtype),
    }[task]
    weight = random.uniform(0.1, 2, (rows, 1)).astype(dtype) if weighted else None
    parameters = uniform_parameters(recipe, inputs, outputs, dtype, random)
    order = in_batches(random.permutation(rows), batch)
    numbers = np.arange(1, len(order) + 1)
    keys = random.randint(2**32, size=len(order), dtype=np.uint32)
    ticks = Tick((0.02 / numbers).astype(dtype), numbers.astype(dtype), keys)
    state = Progress.start(recipe, parameters, random).state
    return Problem(recipe.step(task), state, Examples(x.astype(dtype), y, weight), order, ticks)


def random_problem(seed, dtype, widest=70):
    """Any depth, odd widths, a short last batch, and any mix of options."""
    random = np.random.RandomState(seed)

    def pick(*choices):
        return choices[random.randint(len(choices))]

    def width():
        return pick(1, 2, 16, *random.randint(3, widest, size=5).tolist())

    task, loss = pick(*TASKS_AND_LOSSES)
    hidden = [width() for _ in range(random.randint(4))]
    batch = pick(1, 1, 2, 5, 16, 33, widest)
    density = pick(1.0, 1.0, 0.1)
    inputs = width() + (64 if density < 1 else 0)
    return make_problem(
        (inputs, *hidden, width() + 2 * (task == "classes")),
        batch, 2 * batch + random.randint(batch + 1), task, dtype,
        density=density, weighted=pick(True, False), seed=seed, loss=loss,
        activation=[pick(*HIDDEN_ACTIVATIONS) for _ in hidden],
        alpha=pick(0, 0, 0.1), weight_decay=pick(0, 0, 0.1), dropout=pick(0, 0, 0.3),
        label_smoothing=0 if task == "values" else pick(0, 0.1),
        **pick(OPTIMIZERS["descent"], *OPTIMIZERS.values()),
    )  # fmt: skip


def ramps_of_a_table(random, rows, columns, bins, dtype):
    """Skewed numeric columns with ties and missing values, and the arrays of their `Ramps`."""
    x = np.round(random.lognormal(size=(rows, columns)) * np.logspace(0, 2, columns), 1)
    x = np.where(random.rand(rows, columns) < 0.1 * (np.arange(columns) % 2), np.nan, x)
    ramps = []
    for column, values in enumerate(x.T):
        median = np.nanmedian(values)
        ramps += [(column, 0, 0, 0, 0, 0, 1), (column, median, 1 / median, -99, 99, 0.1, 0)]
        edges = np.unique(np.nanquantile(values, np.linspace(0.02, 0.98, bins + column + 1)))
        for low, high in pairwise(edges):
            centre, slope = min(max(median, low), high), 0.2 / (high - low)
            floor, ceiling = (low - centre) * slope, (high - centre) * slope
            ramps.append((column, centre, slope, floor, ceiling, 0, 0))
    source, *others = np.array(ramps).T
    return x.astype(dtype), (source.astype(np.int32), *(one.astype(dtype) for one in others))


def lookup_problems(hidden=(9,), outputs=3, batch=6, dtype="float64", rows=None, **settings):
    """One problem in two forms: with bins that are looked up, and with the dense matrix."""
    random, rows = np.random.RandomState(0), rows or 2 * batch + 3
    x, arrays = ramps_of_a_table(random, max(rows, 200), 3, 8, dtype)
    x = x[:rows]
    task = "classes" if outputs > 2 else "values"
    settings = {"activation": "silu", "input_scale": True, "epsilon": 1e-3, **settings}
    dense = make_problem((len(arrays[0]), *hidden, outputs), batch, rows, task, dtype, **settings)
    parameters = dense.state.parameters
    if parameters.scale is not None:
        parameters.scale[:] = random.uniform(0.5, 1.5, len(parameters.scale))
    layout, ramps = split_ramps(np, arrays)
    objective = dense.step.objective
    objective = replace(objective, network=replace(objective.network, layout=layout))
    step = replace(dense.step, objective=objective)
    return tuple(
        replace(dense, step=step, examples=dense.examples._replace(x=inputs))
        for inputs in (sparse_inputs(np, ramps, x), Ramps()(np, arrays, x))
    )


def with_embedding(problem, count=50, lookups=5, width=None):
    """`problem` with a table of `count` rows, and a projection if that has a `width` of its own."""
    random, parameters, x = np.random.RandomState(1), problem.state.parameters, problem.examples.x
    (units,), dtype = parameters.layers[0].biases.shape, parameters.layers[0].biases.dtype
    shape = len(problem.examples.y), lookups
    weights = (random.rand(*shape) * (random.rand(*shape) < 0.8)).astype(dtype)
    embedded = Lookups(random.randint(count, size=shape, dtype=np.int32), weights)
    embedding = Embedding(
        random.normal(0, 0.1, (count, width or units)).astype(dtype),
        random.normal(size=(width, units)).astype(dtype) if width else None,
    )
    x = (x if isinstance(x, SparseInputs) else SparseInputs(x))._replace(embedded=embedded)
    step = replace(problem.step, groups=(*problem.step.groups, Group(".table", weight_decay=0.5)))
    state = State.start(np, step.optimizer, parameters._replace(embedding=embedding))
    return replace(problem, step=step, state=state, examples=problem.examples._replace(x=x))


def random_lookup_problem(seed):
    """Any widths and batch, with or without an embedding, and any mix of options."""
    random = np.random.RandomState(seed)

    def pick(*choices):
        return choices[random.randint(len(choices))]

    hidden = [pick(1, 2, 6, 16, 33, 140) for _ in range(random.randint(3))]
    problem, _ = lookup_problems(
        hidden, pick(1, 2, 7, 26), pick(1, 2, 6, 16, 33, 130), input_scale=pick(True, False),
        weighted=pick(True, False), alpha=pick(0, 0.1), dropout=pick(0, 0.3),
        averaging=pick(0, 0.5), **pick(*OPTIMIZERS.values()),
    )  # fmt: skip
    embedding = pick(1, 2, 6, 32, 500), pick(1, 1, 2, 3, 20), pick(None, None, 1, 2, 16)
    return pick(problem, *[with_embedding(problem, *embedding)] * 2)


def with_bias_weight(layer):
    """A row of weights for each unit, the last being for an input fixed at -1."""
    return np.vstack([layer.weights, -layer.biases]).T


def by_the_textbook(problem):
    """The layers, `with_bias_weight`, after the steps of `examples/backprop.py`."""
    network = [with_bias_weight(layer) for layer in problem.state.parameters.layers]
    for (row,), rate in zip(problem.order, problem.ticks.rate, strict=True):
        backprop.learn(np, network, problem.examples.x[row], problem.examples.y[row], rate)
    return network


def assert_close(found, expected, tolerance):
    """Each array must match in shape and type, and in value to `tolerance` of its scale."""
    for one, other in zip(leaves(found), leaves(expected), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        scale = max(float(np.abs(other).max()), 0.1)
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * scale, equal_nan=False)


def raw_outputs(model, x):
    """The output layer's values."""
    return np.concatenate(list(model.forward(model.inputs.matrix(x))))


def with_target_scale(model, y):
    """A regression whose outputs are taken as standardised values of `y`."""
    return replace(model, outputs=replace(model.outputs, scale=TargetScale.fit(y)))


def dataset(y, x=None):
    x = np.arange(len(y))[:, None] if x is None else x
    return Dataset(np.float32(x), np.asarray(y), [str(row) for row in range(len(y))])
