"""Carrying out trials on one device. Threads and Dask workers both come here."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock
from typing import TypeAlias

import numpy as np

from xnn.errors import DivergenceError, NotFiniteError
from xnn.maths import Array
from xnn.maths.losses import Loss
from xnn.model import Model
from xnn.model.metrics import scores
from xnn.model.outputs import TargetScale
from xnn.model.predictions import labels_of
from xnn.preprocessing import chain, standardiser
from xnn.training import Progress, Run
from xnn.training.encoding import encode_table, prepared
from xnn.training.examples import TrainingSet, shared
from xnn.training.jobs import Planned
from xnn.training.parallel import Arrivals
from xnn.training.run import LoopOptions, Report
from xnn.training.splits import random_subset
from xnn.training.validation import LOSS, Validation
from xnn.workflows.checkpoints import Checkpoint
from xnn.workflows.problem import Problem, Trial
from xnn.workflows.sources import check_finite
from xnn_backends import Backend, get_backend
from xnn_backends.devices import Auto

VALIDATIONS, MOST_MONITORED = 10, 3000  # for each member of an ensemble: times, and examples


@dataclass(frozen=True)
class Outcome:
    """A trial that is only scored has `scores` on its fold; any other, a model and its progress.

    One that diverged has neither, and the `error` says so.
    """

    seconds: float
    device: str
    scores: dict[str, float | None] | None = None
    model: Model | None = None
    progress: Progress | None = None
    error: str = ""


Runner: TypeAlias = Callable[[Sequence[Trial], Report], Arrivals[Outcome]]


class Trainer:
    """Holds the data that all trials share. `run` may be called from many threads at once."""

    def __init__(self, problem: Problem, device: str | Backend) -> None:
        self.problem, self.backend = problem, get_backend(device)
        self._training_set, self._preparing = lru_cache(maxsize=3)(self._prepare), Lock()
        self._training_set_of = lru_cache(maxsize=2)(self._prepare_for)

    def choose_device(self, trials: Sequence[Trial]) -> None:
        """If the device is `auto`, choose one for all these trials together."""
        if isinstance(self.backend, Auto):
            rows = {
                fold: len(self.problem.training_rows(fold)) for fold in {t.fold for t in trials}
            }
            runs = [Planned(t.recipe, t.size or rows[t.fold], t.monitored) for t in trials]
            examples = self.training_set(trials[0])
            examples.backend = self.backend = examples.placed(runs).backend
            if self.backend.xp is not np:  # so that the data is prepared on the card
                self._training_set.cache_clear()

    def training_set(self, trial: Trial) -> TrainingSet:
        """All examples, through inputs and outputs that have not seen the trial's fold."""
        fold = None if self.problem.ensemble or self.problem.validation else trial.fold
        with self._preparing:
            if trial.member is not None:
                return self._training_set_of(trial.member)
            return self._training_set(fold, trial.recipe.loss)

    def run(self, trial: Trial, report: Report, checkpoint: Checkpoint | None = None) -> Outcome:
        """Train, from the `checkpoint` if it exists, and keep that up to date."""
        examples, started = self.training_set(trial), time.perf_counter()

        def outcome(**results: object) -> Outcome:
            return Outcome(time.perf_counter() - started, self.backend.name, **results)  # type: ignore[arg-type]

        try:
            origin = (checkpoint and checkpoint.load()) or self._origin(trial)
            run = examples.start(trial.recipe, origin, self._options(trial, examples, report))
            model = _finish(run, trial, checkpoint)
            if trial.fold is not None and not (trial.monitored or self.problem.ensemble):
                return outcome(scores=scores(model.predictions(self.problem.held_out(trial.fold))))
        except (DivergenceError, NotFiniteError) as error:
            return outcome(error=str(error))
        return outcome(model=replace(model, device="auto"), progress=run.progress)  # it may travel

    def _origin(self, trial: Trial) -> int | Progress:
        if trial.member is None or self.problem.start is None:
            return trial.seed
        parameters = self.problem.start.members[trial.member].parameters
        return Progress.start(trial.recipe, parameters, np.random.RandomState(trial.seed))

    def held_out(
        self, examples: TrainingSet, fold: int, most: int | None = None
    ) -> tuple[Array, np.ndarray]:
        """The prepared inputs and the labels of a fold, or of at `most` so many of its examples."""
        if own := self.problem.validation:
            return prepared(examples.inputs, own.rows), labels_of(own)
        rows = self.problem.held_rows(fold)
        rows = rows[:: -(-len(rows) // most)] if most else rows
        return examples.x[rows], examples.y[rows]

    def _options(self, trial: Trial, examples: TrainingSet, report: Report) -> LoopOptions:
        problem, validation = self.problem, None
        rows = problem.training_rows(trial.fold)
        if trial.size is not None:
            rows = rows[random_subset(len(rows), trial.size, trial.seed)]
        if trial.monitored and trial.fold is not None:
            # An ensemble is scored on all of them in the end.
            most = MOST_MONITORED if problem.ensemble else None
            x, y = self.held_out(examples, trial.fold, most)
            metric = LOSS if isinstance(trial.recipe.loss, Loss) else problem.metric
            is_patient = problem.ensemble and trial.recipe.patience is None
            every = max(trial.recipe.epochs // VALIDATIONS, 1) if is_patient else 1
            validation = Validation(x, y, problem.weights(y), metric, every=every)
        each_epoch = trial.last_epoch is not None
        return LoopOptions(
            rows, validation, report, each_epoch=each_epoch, resumable=True, one_of_many=True
        )

    def _prepare_for(self, member: int) -> TrainingSet:
        """The examples as one member of the starting model takes them."""
        problem, y = self.problem, labels_of(self.problem.data)
        assert problem.start is not None
        x = prepared(problem.inputs, problem.data.rows).astype(problem.start.dtype, copy=False)
        stages = problem.start.members[member].preprocessing
        check_finite(problem.data, x, gaps_allowed=chain(stages)[0].imputes)
        weight = problem.weights(y)
        return TrainingSet(problem.inputs, problem.outputs, x, y, self.backend, weight, stages)

    def _prepare(self, fold: int | None, loss: str | Loss | None) -> TrainingSet:
        problem, inputs, outputs = self.problem, self.problem.inputs, self.problem.outputs
        rows, y = problem.training_rows(fold), labels_of(problem.data)
        if problem.is_regression and loss != "poisson":
            may_log = problem.ensemble and loss is None  # its bias is corrected out of fold
            scale = TargetScale.fit(y[rows].reshape(len(rows), -1), may_log, may_floor=True)
            outputs = replace(outputs, scale=scale)
        statistics = None
        if problem.scaling == "table":
            targets = outputs.encode(y, np.float32)
            inputs, x, statistics = encode_table(
                inputs, problem.data.rows, rows, targets, problem.seed
            )
        elif inputs.pooling > 1:
            x = prepared(inputs, problem.data.rows, self.backend)
        else:
            x = problem.data.x
        gaps_allowed = problem.scaling != "none"
        check_finite(problem.data, x, gaps_allowed)
        for other in filter(None, (problem.validation, problem.test)):
            check_finite(other, prepared(inputs, other.rows, self.backend), gaps_allowed)
        stages = [standardiser(x[rows], impute=True)] if problem.scaling == "standard" else []
        x = x if statistics else shared(x, self.backend)
        weight = problem.weights(y)
        return TrainingSet(inputs, outputs, x, y, self.backend, weight, stages, statistics)


def _finish(run: Run, trial: Trial, checkpoint: Checkpoint | None) -> Model:
    try:
        for _ in run:
            if run.progress.epoch == trial.last_epoch:
                break
            if checkpoint and checkpoint.is_due():
                checkpoint.save(run.snapshot())
    except CancelledError:
        # L-BFGS keeps its history in SciPy, so it could not resume to the same bits.
        if checkpoint and trial.recipe.solver != "lbfgs":
            checkpoint.save(run.snapshot())
        raise
    run.progress.converged = True
    model = run.model()
    if checkpoint and (trial.monitored or trial.fold is None):  # any other is redone in a moment
        checkpoint.save(run.progress)
    return model
