"""The one way to train many networks: on threads, on a GPU, or on Dask's workers."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from xnn.encoders import Encoder
from xnn.errors import DivergenceError, NotFiniteError
from xnn.model import Inputs
from xnn.training import Progress, Run
from xnn.training.feeds import DiskFeed
from xnn.training.jobs import Planned
from xnn.training.optimisations import optimisations_of
from xnn.training.parallel import run_in_parallel
from xnn.training.run import LoopOptions, ProgressCallback
from xnn.training.training_set import TrainingSet
from xnn.training.validation import Validation
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.run.store import Checkpoint, Store
from xnn_backends import Backend, get_backend

HIDDEN_COST = 20  # of a network, roughly, in linear models

# Trains some trials elsewhere, and yields each one's fit as it ends.
Cluster = Callable[[Sequence[Trial], ProgressCallback | None], Generator[Fit, None, None]]


class Runner:
    """Trains trials on the rows `x`, as `inputs.prepare` gives them.

    With a `store`, which may have no folder, a run that is stopped and resumed ends with the bits
    of an unbroken one. If `x` is a sample of a large table, the `rest` of that is trained on too.
    """

    def __init__(
        self,
        inputs: Inputs,
        x: np.ndarray,
        y: np.ndarray,
        device: str | Backend,
        weight: np.ndarray | None = None,
        store: Store | None = None,
        rest: DiskRows | None = None,
    ) -> None:
        self.examples, self.store = TrainingSet(inputs, x, y, get_backend(device), weight), store
        self.rest = rest
        self.cluster: Cluster | None = None

    @classmethod
    def of(
        cls, rows: Rows, device: str | Backend, store: Store, dtype: np.dtype | None = None
    ) -> "Runner":
        """A runner for the training and validation examples of these `rows`."""
        x = rows.x if dtype is None else rows.x.astype(dtype, copy=False)
        # A validation set is never trained on, and may have labels that no class stands for.
        y = np.concatenate([rows.y, np.repeat(rows.y[:1], len(x) - len(rows.y), axis=0)])
        weight = rows.loss_weights(np.arange(len(rows.y)))
        weight = None if weight is None else np.pad(weight, (0, len(x) - len(weight)))
        return cls(rows.problem.inputs, x, y, device, weight, store)

    @property
    def backend(self) -> Backend:
        return self.examples.backend

    def run(self, trials: Sequence[Trial], report: ProgressCallback | None = None) -> list[Fit]:
        """Each trial's fit, in their order. If one diverges, so does the whole run."""
        fits = {}
        with closing(self.stream(trials, report)) as arrivals:
            for fit in arrivals:
                if fit.error:
                    raise DivergenceError(fit.error)
                if self.store:
                    self.store.keep(fit)
                fits[fit.trial] = fit
        return [fits[trial] for trial in trials]

    def stream(
        self, trials: Sequence[Trial], report: ProgressCallback | None = None
    ) -> Generator[Fit, None, None]:
        """Yield each trial's fit as it ends. Closing the generator stops the rest.

        A trial that has a checkpoint goes on here, since a cluster's workers cannot read it.
        """
        checkpoints = {
            trial: self.store.checkpoint(trial) if self.store else None for trial in trials
        }
        if self.cluster:
            begun = {trial for trial, one in checkpoints.items() if one and one.path.exists()}
            yield from self.cluster([trial for trial in trials if trial not in begun], report)
            trials = [trial for trial in trials if trial in begun]
        if not trials:
            return
        if self.rest:  # here, where it gets a progress bar
            self.rest.convert()
        self._choose_device(trials)
        first_use = {trial.encoder: place for place, trial in reversed(list(enumerate(trials)))}
        trials = sorted(trials, key=lambda trial: first_use[trial.encoder])  # few are kept at once
        jobs = [partial(self.fit, trial, checkpoint=checkpoints[trial]) for trial in trials]
        costs = [len(t.split.train) * (HIDDEN_COST if t.recipe.hidden else 1) for t in trials]
        with closing(run_in_parallel(jobs, self.backend, report, _rounded(costs))) as arrivals:
            yield from (fit for _, fit in arrivals)

    def fit(
        self, trial: Trial, report: ProgressCallback, checkpoint: Checkpoint | None = None
    ) -> Fit:
        """Train one trial in this thread, from its `checkpoint` if that exists."""
        started, progress = time.perf_counter(), checkpoint.load() if checkpoint else None
        fit = Fit(trial, 0.0, self.backend.name)
        try:
            if not (progress and progress.converged):
                run = self._start(trial, progress, report)
                progress = _to_the_end(run, trial, checkpoint)
                fit = replace(fit, optimisations=optimisations_of(run))
            fit = replace(fit, history=progress.finished(trial.recipe))
            fit = self.with_held_logits(fit)
        except (DivergenceError, NotFiniteError) as error:
            fit = Fit(trial, 0.0, self.backend.name, str(error))
        return replace(fit, seconds=time.perf_counter() - started)

    def with_held_logits(self, fit: Fit) -> Fit:
        if not len(held := fit.trial.split.held):
            return fit
        [logits] = self.examples.logits(fit.trial.encoder, [fit.as_trained()], held)
        return replace(fit, held_logits=logits)

    def _start(self, trial: Trial, progress: Progress | None, report: ProgressCallback) -> Run:
        if progress is None and trial.start is not None:
            progress = Progress.start(trial.recipe, trial.start, np.random.RandomState(trial.seed))
        validation = None
        if monitor := trial.monitor:
            rows, labels, weight, metric, every = monitor
            validation = Validation(self.examples.x[rows], labels, weight, metric, every=every)
        examples = self.examples if trial.labels is None else self.examples.relabelled(trial.labels)
        options = LoopOptions(
            trial.split.train,
            validation,
            report,
            each_epoch=trial.last_epoch is not None,
            resumable=self.store is not None,
            one_of_many=True,
            keeps_epochs=trial.keeps_epochs,
            feed=partial(DiskFeed, self.rest.blocks(trial, examples)) if self.rest else None,
        )
        origin = progress or trial.seed
        return examples.start(trial.recipe, trial.outputs, trial.encoder, origin, options)

    def _choose_device(self, trials: Sequence[Trial]) -> None:
        """If the device is `auto`, choose one for all these trials together."""

        def runs() -> dict[Encoder, list[Planned]]:
            by_encoder: dict[Encoder, list[Planned]] = {}
            for trial in trials:
                rows = self.rest.rows(trial.split) if self.rest else len(trial.split.train)
                run = Planned(trial.recipe, rows, trial.monitor is not None)
                by_encoder.setdefault(trial.encoder, []).append(run)
            return by_encoder

        self.examples = self.examples.on_device_for(runs, trials[0].outputs.units(self.examples.y))


def _rounded(costs: Sequence[int]) -> list[float]:
    """The `costs` rounded to powers of two, so that folds of nearly one size keep their order."""
    return [2.0 ** round(np.log2(cost / max(costs))) for cost in costs]


def _to_the_end(run: Run, trial: Trial, checkpoint: Checkpoint | None) -> Progress:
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
    return run.snapshot()
