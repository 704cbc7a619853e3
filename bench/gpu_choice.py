"""Test the CPU's side of `auto`'s choice against measured times: python bench/gpu_choice.py

It needs no GPU. Each job runs on one core, a short one twice so that compiling is left out, and its
CPU time is set beside the estimate for one core. The exit status is 1 if any is off by over twice.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time
from functools import cache, partial

import numpy as np
import pandas as pd

import xnn
from xnn.training import Recipe, fit
from xnn.workflows.run.resume import new_plan
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends.costs import cpu_seconds
from xnn_backends.cpu.backend import Cpu

MOST_ERROR = 2.0
SHORT_SECONDS = 4


class Priced(Cpu):
    """The CPU, which notes the estimate for the job that it is given."""

    def for_job(self, describe):
        self.estimate = cpu_seconds(describe(), cores=1)
        return Cpu()


@cache
def table(rows, numbers, categorical, values):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, numbers), np.float32)
    frame, z = pd.DataFrame(x).add_prefix("x"), np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2]
    for column in range(categorical):
        codes = random.integers(values, size=rows)
        frame[f"c{column}"] = pd.Categorical.from_codes(codes, [f"v{n}x" for n in range(values)])
        z += random.normal(size=values)[codes]
    return frame.assign(target=z + random.normal(size=rows) > 0)


def ensemble(*shape):
    """One fold of each kind of member in the default recipe."""
    rows, plan = new_plan(table(*shape), {"split": "random"}, Cpu())
    trials = [one.trials[0] for scenario in plan.scenarios for one in scenario.candidates]
    return lambda cpu: Runner.of(rows, cpu, Store("train", None), plan.dtype).run(trials)


def prediction(*shape):
    """From rows that are prepared already, since that is the host's work on any device."""
    model = xnn.train(table(*shape), split="random", epochs=1, folds=2, device="cpu")
    rows = np.tile(
        model.inputs.prepare(np, model.inputs.matrix(table(*shape)), model.dtype), (10, 1)
    )
    return lambda cpu: model.answers_on(cpu.for_job(lambda: model.job(rows.shape)), rows)


def network(sizes, batch_size, epochs, dtype=np.float32, **recipe):
    random = np.random.default_rng(0)
    x, y = random.random((10_000, sizes[0])).astype(dtype), random.integers(sizes[-1], size=10_000)
    recipe = Recipe(hidden=sizes[1:-1], batch_size=batch_size, epochs=epochs, **recipe)
    return lambda cpu: fit(recipe, x, y, device=cpu)


JOBS = {
    "table, 16 numbers": partial(ensemble, 50_000, 16, 0, 0),
    "table, 8 x 30 categories": partial(ensemble, 30_000, 4, 8, 30),
    "table, 3,000 categories": partial(ensemble, 500_000, 16, 1, 3000),
    "table, 3 x 3,000 categories": partial(ensemble, 500_000, 16, 3, 3000),
    "predicting, 16 numbers": partial(prediction, 30_000, 16, 0, 0),
    "predicting, 8 x 100 categories": partial(prediction, 30_000, 4, 8, 100),
    "784-100-10, batches of 1, SGD": partial(
        network, (784, 100, 10), 1, 5, solver="sgd", momentum=0
    ),
    "784-128-10, batches of 32": partial(network, (784, 128, 10), 32, 6),
    "784-128-10, batches of 200, float64": partial(network, (784, 128, 10), 200, 5, np.float64),
    "784-1024-1024-10, batches of 512": partial(network, (784, 1024, 1024, 10), 512, 1),
}


def measured(job, cpu):
    started = time.process_time()
    job(cpu)
    return time.process_time() - started


def main():
    errors, cpu = [], Priced()
    print(f"{'Job':38}{'Estimate':>9}{'Measured':>9}{'Ratio':>7}")
    for name, prepare in JOBS.items():
        job = prepare()
        if (seconds := measured(job, cpu)) < SHORT_SECONDS:
            seconds = min(seconds, measured(job, cpu))
        errors.append(max(ratio := cpu.estimate / seconds, 1 / ratio))
        print(f"{name:38}{cpu.estimate:9.2f}{seconds:9.2f}{ratio:7.2f}", flush=True)
    return int(max(errors) > MOST_ERROR)


if __name__ == "__main__":
    sys.exit(main())
