"""How training scales: python bench/scaling.py [rows] [together] [shapes] [peak]

`rows` takes ten times the rows, `together` runs two processes at once, `shapes` looks for leaked
code over a thousand networks, and `peak` holds the wide workload against NumPy's matrix product.
Memory is read from Linux's /proc.
"""

import argparse
import math
import multiprocessing
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from compare import peak_megabytes
from contestants import with_xnn_core
from workloads import WORKLOADS
from xnn.training import Recipe, fit
from xnn_backends.cpu.backend import Cpu

SPAWN = multiprocessing.get_context("spawn")


def seconds(function, repeats=3):
    """The best of several calls, after one that compiles."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def training(name):
    workload, data = WORKLOADS[name], WORKLOADS[name].load()
    train = with_xnn_core.prepare(workload, "cpu")
    return lambda: train(data["x"], data["y"], workload.epochs)


def fit_rows(count):
    import xnn

    model = xnn.MLPClassifier(max_iter=5, tol=0, callback=lambda model: model.n_iter_ == 4)
    x = np.random.default_rng(0).random((count, 100), np.float32)
    y = x[:, :3].argmax(axis=1)
    return seconds(lambda: model.fit(x, y)), x.nbytes / 2**20, peak_megabytes()


def rows():
    with SPAWN.Pool(1, maxtasksperchild=1) as pool:
        few, many = np.array(pool.map(fit_rows, [200_000, 2_000_000], chunksize=1))
    print(f"10x the rows: {many[0] / few[0]:.1f}x the time ({few[0]:.2f} s to {many[0]:.2f} s)")
    print(f"  peak memory grows by {(many[2] - few[2]) / (many[1] - few[1]):.2f}x the added data")


def fit_in_step(name, start, results):
    train = training(name)
    train()
    start.wait()
    results.put(seconds(lambda: [train() for _ in range(3)], repeats=1))


def together():
    def longest(name, count):
        start, results = SPAWN.Barrier(count), SPAWN.Queue()
        for _ in range(count):
            SPAWN.Process(target=fit_in_step, args=(name, start, results)).start()
        return max(results.get() for _ in range(count))

    for name in ("batch32", "batch200", "tabular"):
        share = longest(name, 2) / (2 * longest(name, 1))
        print(f"{name}: two at once take {share:.2f}x as long as one after the other")


def shapes():
    x, y = np.random.default_rng(0).random((8, 4), np.float32), np.arange(8) % 2
    for count in range(1, 1001):
        recipe = Recipe((count % 40 + 1, count // 40 + 1), solver="sgd", momentum=0, epochs=1)
        fit(recipe, x, y, device=Cpu(always=True))
        if count % 250 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"after {count} shapes: {pages / 256:.0f} MB", flush=True)


def peak():
    wide, square = WORKLOADS["wide"], np.ones((4096, 4096), np.float32)
    sizes = [math.prod(pair) for pair in pairwise(wide.sizes)]
    work = 2 * 60_000 * (3 * sum(sizes) - sizes[0])  # no gradient goes back to the inputs
    data = wide.load()
    dense, train = data["x"] + np.float32(0.01), with_xnn_core.prepare(wide, "cpu")
    ours = work / seconds(lambda: train(dense, data["y"], 1)) / 1e9
    best = 2 * len(square) ** 3 / seconds(lambda: square @ square) / 1e9
    print(
        f"wide, with no zeros to skip: {ours:.0f} GFLOP/s, {ours / best:.0%} of NumPy's {best:.0f}"
    )


def main():
    cases = {case.__name__: case for case in (rows, together, shapes, peak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    for name in parser.parse_args().cases:
        cases[name]()


if __name__ == "__main__":
    main()
