"""Measure the constants of `CardCosts` and `Tuning` on a GPU: python bench/gpu_costs.py FILE

Run it in a fresh process with an empty CUPY_CACHE_DIR, or starting and compiling look too quick.
"""

import argparse
import json
import time
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from xnn.maths.optimizers import Tick
from xnn.maths.step import Examples
from xnn.training import Progress, Recipe
from xnn.training.initial import uniform_parameters
from xnn_backends import get_backend, in_batches
from xnn_backends.costs import CardCosts
from xnn_backends.cuda.backend import Cuda
from xnn_backends.cuda.program import Tuning
from xnn_backends.limits import Limits

OWN_PRODUCTS = Tuning(grid=True, library_terms=1e15)
STEPS = 200  # in each timing
WIDTHS = (128, 256, 512, 1024)  # of the cubic products on which the library is raced


def timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


class Probe:
    """A loop of Adam's steps on random data, and the `seconds` that each takes."""

    def __init__(self, backend, sizes, batch, steps, dtype=np.float32):
        random, recipe = np.random.RandomState(0), Recipe(hidden=sizes[1:-1], activation="tanh")
        parameters = uniform_parameters(recipe, sizes[0], sizes[-1], dtype, random)
        state = Progress.start(recipe, parameters, random).state
        x, y = (random.normal(size=(4 * batch, sizes[end])).astype(dtype) for end in (0, -1))
        self.backend, self.data = backend, Examples(backend.put_rows(x), backend.put_rows(y))
        self.terms = batch * (3 * sum(m * n for m, n in pairwise(sizes)) - sizes[0] * sizes[1])
        self.stages = 3 * (len(sizes) - 1)
        job = recipe.step("values"), state, self.data, self._ticks(0), batch, np.inf
        making, self.loop = timed(backend.loop, *job)
        self.compile_seconds = making + self.run(1)
        self.seconds = max(min(self.run(1 + steps) for _ in range(2)) - self.run(1), 1e-9) / steps

    def _ticks(self, count):
        ones = np.ones(count, self.data.x.dtype)
        return Tick(ones / 1000, ones, np.zeros(count, np.uint32))

    def run(self, steps):
        """The seconds that so many steps take, with their launch."""
        batch = self.loop.batch
        order, ticks = in_batches(np.arange(steps * batch) % (4 * batch), batch), self._ticks(steps)
        return timed(lambda: self.backend.get(self.loop.run(self.data, order, ticks)))[0]


def measure(steps, widths):
    """Yield each constant as it is known: its owner, its name and its value."""
    opening, gpu = timed(get_backend, "cuda")
    yield "CardCosts", "open_seconds", opening
    limits = Limits.of(gpu.card.attributes)
    yield "card", "limits", asdict(limits)

    def probe(tuning, *shape, **options):
        return Probe(Cuda(gpu.card, tuning), *shape, steps, **options)

    small = probe(Tuning(grid=False), (8, 8, 8), 4)
    yield "CardCosts", "compile_seconds", small.compile_seconds
    yield "CardCosts", "stage_seconds", small.seconds / small.stages
    matrix = np.ones((2**14, 2**10), np.float32)
    yield "CardCosts", "copy_bytes", matrix.nbytes / timed(gpu.put_rows, matrix)[0]
    # A pause fetches the state, and then costs about two more such launches to validate it.
    pauses = [timed(small.loop.snapshot)[0] + 3 * small.run(1) for _ in range(5)]
    yield "CardCosts", "pause_seconds", float(np.median(pauses))

    shape = (widths[0],) * 3, widths[0]
    block, double = (probe(Tuning(grid=False), *shape, dtype=t) for t in (np.float32, np.float64))
    yield "Tuning", "cycle_seconds", block.seconds / block.loop.program.sequence.shared_cycles
    yield "card", "float64_slowdown_of_a_block", double.seconds / block.seconds
    # This tuning puts every kernel across all the blocks, so that the barriers are all its cost.
    idle = probe(replace(OWN_PRODUCTS, barrier_seconds=1e-12), (8, 8, 8), 4)
    yield "Tuning", "barrier_seconds", idle.seconds / len(idle.loop.program.sequence.phases)

    largest = 0  # product at which the generated kernels are still the quicker
    for width in widths:
        tunings = (
            OWN_PRODUCTS,
            Tuning(grid=True, library_terms=width**3 / 2 / limits.multiprocessors),
        )
        own, library = (probe(tuning, (width,) * 3, width) for tuning in tunings)
        yield "step_seconds", f"width {width}", {"own": own.seconds, "library": library.seconds}
        largest = width**3 if own.seconds < library.seconds else largest
        yield "Tuning", "library_terms", max(largest, widths[0] ** 3 / 8) / limits.multiprocessors
        for name, one in (("kernel_terms", own), ("library_terms", library)):
            yield "CardCosts", name, one.terms / one.seconds / limits.multiprocessors

    cpu = Probe(get_backend("cpu"), (widths[0],) * 3, widths[0], steps)
    yield "cpu", "terms_a_second", cpu.terms / cpu.seconds
    yield "cpu", "description", cpu.backend.description


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="shrink the probes")
    options = parser.parse_args()
    assumed = {"CardCosts": asdict(CardCosts()), "Tuning": asdict(Tuning())}
    found = {"assumed": assumed}
    for owner, name, value in measure(*((2, (32, 64)) if options.rehearse else (STEPS, WIDTHS))):
        found.setdefault(owner, {})[name] = value
        options.file.write_text(json.dumps(found, indent=1))
        was = assumed.get(owner, {}).get(name)
        print(f"{owner}.{name} = {value}" + (f"  (assumed {was:g})" if was else ""))


if __name__ == "__main__":
    main()
