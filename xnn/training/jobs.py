"""Training runs as a `Job`, from which `auto` chooses their device."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from xnn.arrays import is_sparse
from xnn.maths import Array
from xnn.training.recipe import Recipe
from xnn_backends.costs import Job, Work

PATIENCES = 3  # a run that may stop early is assumed to last this many times its patience
LBFGS_ITERATIONS = 50  # the most that L-BFGS is assumed to take


class Planned(NamedTuple):
    """A run on so many `rows`, which may be `validated` after each epoch."""

    recipe: Recipe
    rows: int
    validated: bool = False


def training_job(runs: Iterable[tuple[Planned, int]], x: Array, outputs: int) -> Job:
    """The work of some `runs`, by which `auto` chooses a device. Each has its input width."""
    loops, programs = [], set()
    for (recipe, rows, validated), inputs in runs:
        batch, epochs = min(recipe.batch_size, rows), recipe.epochs
        if recipe.solver == "lbfgs":
            batch, epochs = rows, min(epochs, LBFGS_ITERATIONS)
        elif recipe.patience is not None:
            epochs = min(epochs, PATIENCES * (recipe.patience + 1))
        weights = [m * n for m, n in pairwise((inputs, *recipe.hidden, outputs))]
        terms = batch * (3 * sum(weights) - weights[0])  # no gradient reaches the inputs
        pauses = epochs if validated or recipe.solver == "lbfgs" else 1
        loops.append(Work(epochs * rows / batch, terms, 3 * len(weights), pauses))
        programs.add((inputs, recipe.hidden, batch, str((recipe.activation, recipe.solver))))
    itemsize = x.dtype.itemsize
    # Sparse rows are filled out and sent again in each epoch.
    passes = epochs * len(loops) if is_sparse(x) else 1
    return Job(tuple(loops), passes * x.shape[0] * x.shape[1] * itemsize, itemsize, len(programs))
