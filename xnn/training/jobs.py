"""Training runs as a `Job`, from which `auto` chooses their device."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from xnn.arrays import is_sparse
from xnn.encoders import Encoder
from xnn.encoders.inputs import spared_terms
from xnn.maths import Array
from xnn.preprocessing import Stage
from xnn.training.encoded import MOST_WHOLE_BYTES, width_after
from xnn.training.recipe import Recipe
from xnn_backends.base import STREAM_BYTES
from xnn_backends.costs import Job, Work

PATIENCES = 3  # a run that may stop early is assumed to last this many times its patience
LBFGS_ITERATIONS = 50  # the most that L-BFGS is assumed to take
# What a step costs the CPU for each weight, in multiply-adds, as `bench/gpu_choice.py` measures it:
UPDATE_TERMS = 50  # to update the weight and its moments
TABLE_TERMS = 120  # to scale and sum a weight that is looked up, and its gradient


class Planned(NamedTuple):
    """A run on so many `rows`, which may be `validated` after each epoch."""

    recipe: Recipe
    rows: int
    validated: bool = False

    @property
    def epochs(self) -> int:
        """How many the run is expected to take."""
        recipe = self.recipe
        if recipe.solver == "lbfgs":
            return min(recipe.epochs, LBFGS_ITERATIONS)
        if recipe.patience is None:
            return recipe.epochs
        return min(recipe.epochs, PATIENCES * (recipe.patience + 1))


def training_job(runs: Mapping[Encoder, list[Planned]], x: Array, outputs: int) -> Job:
    """The work of some `runs` on `x`, by which `auto` chooses a device."""
    loops, programs = [], set()
    for encoder, own in runs.items():
        inputs = width_after(encoder.stages, x)
        for run in own:
            loops.append(_work(run, encoder.stages, inputs, outputs, x))
            recipe, batch = run.recipe, min(run.recipe.batch_size, run.rows)
            programs.add((inputs, recipe.hidden, batch, str((recipe.activation, recipe.solver))))
    itemsize = x.dtype.itemsize
    # Sparse rows are filled out and sent again in each epoch.
    passes = sum(run.epochs for own in runs.values() for run in own) if is_sparse(x) else 1
    return Job(tuple(loops), passes * x.shape[0] * x.shape[1] * itemsize, itemsize, len(programs))


def _work(run: Planned, stages: Sequence[Stage], inputs: int, outputs: int, x: Array) -> Work:
    """A card multiplies by all the `inputs` that the `stages` give. The CPU may look them up."""
    recipe, is_lbfgs = run.recipe, run.recipe.solver == "lbfgs"
    batch = run.rows if is_lbfgs else min(recipe.batch_size, run.rows)
    steps, units = run.epochs * run.rows / batch, (*recipe.hidden, outputs)
    weights = [m * n for m, n in pairwise((inputs, *units))]
    terms = batch * (3 * sum(weights) - weights[0])  # no gradient reaches the inputs
    pauses: float = run.epochs if run.validated or is_lbfgs else 1
    if stages and x.shape[0] * inputs * x.dtype.itemsize > MOST_WHOLE_BYTES:
        pauses += steps / max(1, STREAM_BYTES // (8 * inputs * batch))  # to encode each part anew
    spared = 0 if is_lbfgs or batch == 1 else spared_terms(stages, inputs, units[0])
    update = 1 if recipe.solver == "sgd" and not recipe.momentum else UPDATE_TERMS
    on_cpu = terms - 2 * batch * spared + update * sum(weights)
    on_cpu += TABLE_TERMS * weights[0] if spared else 0
    return Work(steps, terms, 3 * len(units), pauses, on_cpu)
