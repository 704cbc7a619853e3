"""Carrying out trials on one device. Threads and Dask workers both come here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple, TypeAlias

from xnn.errors import DivergenceError
from xnn.jobs.answers import answer, labels_of
from xnn.maths import Array
from xnn.model import Model, NotFiniteError
from xnn.preprocessing import Stage, chain, standardiser
from xnn.sweep.problem import Problem, Trial
from xnn.sweep.subsets import random_subset
from xnn.sweep.together import Arrivals, Report, run_together, shared
from xnn.training import fit
from xnn_backends import Backend, get_backend
from xnn_data import Dataset


@dataclass(frozen=True)
class Outcome:
    """`score` is the accuracy or R² on the trial's fold, and None if it diverged."""

    score: float | None
    seconds: float
    device: str
    model: Model | None = None  # only of a trial without a fold


Runner: TypeAlias = Callable[[Sequence[Trial], Report], Arrivals[Outcome]]


class Fold(NamedTuple):
    """`x` is every example after `preprocessing`, which has seen only the training `rows`."""

    x: Array
    preprocessing: tuple[Stage, ...]
    rows: Array
    held: Dataset


class Trainer:
    """Holds the data that all trials share. `run` may be called from many threads at once."""

    def __init__(self, problem: Problem, device: str | Backend) -> None:
        self.plan, self.backend = problem.plan, get_backend(device)
        self._weights = self.plan.weights(labels_of(self.plan.train))
        x = shared(self.plan.train.x, self.backend)
        self._fold = lru_cache(maxsize=3)(partial(_prepare, problem, x, self.backend))
        self._preparing = Lock()

    def run_all(self, trials: Sequence[Trial], report: Report) -> Arrivals[Outcome]:
        return run_together([partial(self.run, trial) for trial in trials], self.backend, report)

    def run(self, trial: Trial, report: Report) -> Outcome:
        with self._preparing:
            fold = self._fold(trial.fold)
        started, score, kept = time.perf_counter(), None, None
        try:
            model = self._train(trial, fold, report)
            if trial.fold is None:
                kept = replace(model, device="auto")  # it may travel to another machine
            else:
                score = answer(model, fold.held).score()
        except (DivergenceError, NotFiniteError):
            pass
        return Outcome(score, time.perf_counter() - started, self.backend.name, kept)

    def _train(self, trial: Trial, fold: Fold, report: Report) -> Model:
        data, rows = self.plan.train, fold.rows
        if trial.size is not None:
            rows = rows[random_subset(len(rows), trial.size, trial.seed)]
        x, y, weight = fold.x, labels_of(data), self._weights
        if trial.recipe.needs_images:  # it makes inputs of its own, so only of the rows it needs
            x, y, weight, rows = x[rows], y[rows], None if weight is None else weight[rows], None
        model, _ = fit(
            trial.recipe,
            x,
            y,
            rows=rows,
            classes=self.plan.classes,
            regression=self.plan.classes is None,
            weight=weight,
            scale_targets=trial.recipe.loss != "poisson",
            seed=trial.seed,
            device=self.backend,
            report=report,
            one_of_many=True,
            image_shape=data.image_shape,
            metadata={"schema": data.schema} if data.schema else {},
        )
        return replace(model, preprocessing=fold.preprocessing + model.preprocessing)


def _prepare(problem: Problem, x: Array, backend: Backend, number: int | None) -> Fold:
    plan, rows = problem.plan, problem.training_rows(number)
    held = plan.validation or plan.train.take(problem.fold_of == number)
    if not plan.standardise:
        return Fold(x, (), rows, held)
    stages = (standardiser(plan.train.x[rows], impute=True).astype(x.dtype),)
    return Fold(backend.map(*chain(stages), x), stages, rows, held)
