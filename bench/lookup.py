"""Time the first layer that looks rows up beside its dense form: python bench/lookup.py

A step is a whole one of the table recipe. A prediction goes from raw cells to the output.
"""

import argparse
import json
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from xnn.encoders.numeric import Ramps
from xnn.encoders.sparse_ramps import sparse_inputs, split_ramps
from xnn.maths.network import Network
from xnn.maths.optimizers import Tick
from xnn.maths.step import Examples, State
from xnn.training import Recipe
from xnn.training.initial import uniform_parameters
from xnn_backends import get_backend, in_batches
from xnn_backends.compiled import RowStep
from xnn_backends.cpu.backend import Cpu
from xnn_backends.tree import map_leaves

# Columns, bins of each, and the batch.
SHAPES = [(8, 64, 256), (26, 19, 256), (57, 8, 64), (18, 28, 1024), (8, 192, 256)]
RECIPE = Recipe(
    activation="silu", input_scale=True, layer_rates=True, weight_decay=1.0, averaging=0.04
)


@dataclass(frozen=True)
class Predict:
    encode: object
    network: Network

    def __call__(self, xp, fixed, x):
        arrays, parameters = fixed
        return self.network.forward(xp, parameters, self.encode(xp, arrays, x))[-1].a


def binned(columns, bins):
    """The arrays of `Ramps` for columns from -1 to 1: each one's value, then its bins."""
    ramps = []
    for column in range(columns):
        ramps.append((column, 0, 1, -9, 9, 0.1, 0))
        for low, high in pairwise(np.linspace(-1, 1, bins + 1)):
            centre, slope = min(max(0, low), high), 0.2 / (high - low)
            floor, ceiling = (low - centre) * slope, (high - centre) * slope
            ramps.append((column, centre, slope, floor, ceiling, 0, 0))
    source, *others = np.array(ramps).T
    return source.astype(np.int32), *(array.astype(np.float32) for array in others)


def microseconds_a_step(backend, step, state, data, order, given, rounds):
    data, times = map_leaves(backend.put_rows, data), []
    loop = backend.loop(step, state, data, given, order.shape[1], np.inf)
    for _ in range(1 + rounds):  # the first may compile
        started = time.perf_counter()
        backend.get(loop.run(data, order, given))
        times.append(time.perf_counter() - started)
    return 1e6 * min(times[1:]) / len(order)


def measure(backend, columns, bins, batch, width, rows, rounds):
    random, recipe = np.random.RandomState(0), replace(RECIPE, hidden=(width, width))
    x, arrays = random.uniform(-1, 1, (rows, columns)).astype(np.float32), binned(columns, bins)
    layout, ramps = split_ramps(np, arrays)
    step = recipe.step("values", 1000)
    network = replace(step.objective.network, layout=layout)
    step = replace(step, objective=replace(step.objective, network=network))
    parameters = uniform_parameters(recipe, len(arrays[0]), 1, np.float32, random)
    order = in_batches(random.permutation(rows), batch)
    numbers = np.arange(1, len(order) + 1, dtype=np.float32)
    ticks = Tick(np.full_like(numbers, 1e-3), numbers, numbers.astype(np.uint32))
    forms = {
        "dense": (Ramps(), arrays, network, parameters),
        "lookup": (sparse_inputs, ramps, *network.for_prediction(np, parameters)),
    }
    found = {}
    for name, (encode, encoder, predicting, weights) in forms.items():
        state = State.start(np, step.optimizer, parameters)
        job = step, state, Examples(encode(np, encoder, x), x[:, :1])
        found[f"{name} step"] = microseconds_a_step(backend, *job, order, ticks, rounds)
        job = RowStep(Predict(encode, predicting)), (encoder, weights), x
        in_order = in_batches(np.arange(rows), backend.map_rows)
        a_batch = microseconds_a_step(backend, *job, in_order, None, rounds)
        found[f"{name} row"] = a_batch / backend.map_rows
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="on the CPU")
    parser.add_argument("--width", type=int, default=128, help="of the two hidden layers")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="a tiny job, for a mock GPU")
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    backend = Cpu(threads=options.threads) if on_cpu else get_backend(options.device)
    sizes = (8, 40, 1) if options.rehearse else (options.width, 2**14, 5)
    results = {}
    for shape in [(2, 8, 16)] if options.rehearse else SHAPES:
        name = "{} columns, {} bins, batch {}".format(*shape)
        results[name] = found = measure(backend, *shape, *sizes)
        print(f"{name}:", ", ".join(f"{key} {value:.4g} µs" for key, value in found.items()))
        if options.json:
            options.json.write_text(json.dumps({"microseconds": results}, indent=1))


if __name__ == "__main__":
    main()
