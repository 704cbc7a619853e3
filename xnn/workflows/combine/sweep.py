"""A grid or random search: run its trials, rank their settings, and train the best model."""

import json
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from xnn.files import locking
from xnn.model import Model
from xnn.model.inputs import warn_of
from xnn.model.learnt import LearntRows
from xnn.model.metrics import METRICS, metrics_for, scores
from xnn.options import Data, SweepOptions
from xnn.settings import check_options, describe
from xnn.training.parallel import shares
from xnn.training.run import ProgressCallback
from xnn.workflows.combine.result import about_training
from xnn.workflows.combine.thresholds import best_thresholds
from xnn.workflows.combine.train import distributions_of
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.space import Settings, spelled
from xnn.workflows.plan.sweep import Search, Sweep
from xnn.workflows.plan.trials import Fit, Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.run.devices import local_backend, open_runner
from xnn.workflows.run.resume import plan_sweep
from xnn.workflows.run.store import Store
from xnn_data import Dataset


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One run of a sweep. It has no `scores` if it diverged."""

    settings: Settings
    fold: int
    trial: Trial
    scores: dict[str, Any] | None
    seconds: float
    device: str


@dataclass(frozen=True, eq=False)
class Choice:
    """One choice of settings, and its runs over the seeds and folds."""

    settings: Settings
    metric: str
    runs: list[ScoredRun]

    @property
    def scores(self) -> list[float]:
        """The metric of each run that did not diverge."""
        values = (run.scores.get(self.metric) for run in self.runs if run.scores)
        return [value for value in values if value is not None]

    @property
    def diverged(self) -> int:
        return sum(not run.scores for run in self.runs)

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of the scores."""
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else None

    def best_trial(self) -> Trial:
        return min(self.runs, key=lambda run: _badness([run], self.metric)).trial


def rank(runs: list[ScoredRun], metric: str) -> list[Choice]:
    """The choices in order: the fewest diverged runs first, and among those the best mean."""
    choices: dict[str, Choice] = {}
    for run in runs:
        choices.setdefault(repr(run.settings), Choice(run.settings, metric, [])).runs.append(run)
    return sorted(choices.values(), key=lambda one: _badness(one.runs, metric))


def _badness(runs: list[ScoredRun], metric: str) -> tuple[float, ...]:
    """A sort key. The log loss breaks ties between classifiers."""
    scored = [run.scores for run in runs if run.scores]
    totals = (
        -METRICS[name].sign * sum(scores.get(name) or 0 for scores in scored)
        for name in (metric, "log_loss")
    )
    return len(runs) - len(scored), *totals


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """A sweep's ranked `candidates`, and the `model` with the best settings.

    That was trained with nothing held out, and is None if it diverged.
    `resumed` counts the runs that were read from the journal.
    """

    rows: Rows
    plan: Plan
    candidates: list[Choice]  # best first
    model: Model | None
    resumed: int

    def __repr__(self) -> str:
        best = f"{self.metric} {self.candidates[0].mean}"
        return (
            f"SweepResult({len(self.candidates):,} settings; the best, {self.params}, has {best})"
        )

    @property
    def metric(self) -> str:
        return self.plan.metric

    @property
    def splits(self) -> tuple[Split, ...]:
        return self.plan.scenarios[0].splits

    @property
    def params(self) -> Settings:
        """The best settings."""
        return self.candidates[0].settings

    @property
    def ranking(self) -> list[dict[str, Any]]:
        """A record for each choice of settings, best first."""
        return [
            {
                "params": one.settings,
                "mean": one.mean,
                "spread": one.spread,
                "runs": len(one.runs),
                "diverged": one.diverged,
            }
            for one in self.candidates
        ]

    @property
    def results(self) -> list[dict[str, Any]]:
        """A record for each run, in the order of the ranking."""
        return [
            {
                "params": run.settings,
                "seed": run.trial.seed,
                "fold": run.fold,
                **dict.fromkeys(["accuracy", *metrics_for(self.plan.problem.is_regression)]),
                **{name: x for name, x in (run.scores or {}).items() if name in METRICS},
                "diverged": not run.scores,
            }
            for candidate in self.candidates
            for run in candidate.runs
        ]

    @property
    def devices(self) -> list[str]:
        return sorted({run.device for one in self.candidates for run in one.runs})


def run_sweep(
    data: Data,
    space: Mapping[str, Any],
    *,
    report: ProgressCallback | None = None,
    **options: Unpack[SweepOptions],
) -> SweepResult:
    """Train and score a network for each choice of settings, and keep the best.

    `data` is what `xnn.train` takes. `space` gives fields of `Recipe`, or "size", a value, a list
    of values or a `Range`. Runs are noted in the folder `out` as they finish, and those found there
    are not repeated. `report` is told the fraction done.
    """
    given = check_options(options, SweepOptions)
    store = Store("sweep", Path(given["out"]) if "out" in given else None)
    sweep, _ = plan_sweep(Search.of(data, space, given), [store])
    warn_of(sweep.rows.notes)
    with locking(store.folder) if store.folder else nullcontext():
        return finish_sweep(sweep, store, given, report)


run_sweep.__doc__ = f"{run_sweep.__doc__}{describe(SweepOptions.__annotations__)}"


def finish_sweep(
    sweep: Sweep, store: Store, options: SweepOptions, report: ProgressCallback | None
) -> SweepResult:
    """Run the trials that the store's journal lacks, rank them all, and train the best model."""
    rows, plan, outcomes = sweep.rows, sweep.plan, store.finished(sweep.runs)
    missing, resumed = [trial for trial in sweep.runs if trial not in outcomes], len(outcomes)
    _, of_missing, of_last = shares(report, [resumed, len(missing), 1])
    held_out = [rows.take(split.held) for split in sweep.scenario.splits]
    store.save_plan(plan)
    with open_runner(rows, plan, missing, options, local_backend(options), store) as runner:
        with closing(runner.stream(missing, of_missing)) as fits:
            for fit in fits:
                trial, (settings, fold) = fit.trial, sweep.runs[fit.trial]
                found = _scores(plan, fit, held_out[fold])
                outcomes[trial] = {"scores": found, "seconds": fit.seconds, "device": fit.device}
                about = {"key": trial.name, "params": settings, "seed": trial.seed, "fold": fold}
                store.add_to_journal(trial, json.dumps(about | outcomes[trial], default=spelled))
        runs = [ScoredRun(*run, trial, **outcomes[trial]) for trial, run in sweep.runs.items()]
        choices, model = rank(runs, plan.metric), None
        if choices[0].scores:
            [fit] = runner.stream([sweep.on_all_rows(choices[0].best_trial())], of_last)
            device = "auto" if "scheduler" in options else options.get("device", "auto")
            model = (
                None if fit.error else replace(_model(rows, plan, fit, choices[0]), device=device)
            )
    return SweepResult(rows, plan, choices, model, resumed)


def _scores(plan: Plan, fit: Fit, held: Dataset) -> dict[str, Any] | None:
    """A fit's scores on its `held` examples, with any thresholds; None if it diverged."""
    if fit.held_logits is None:
        return None
    predictions = fit.model(plan.problem.inputs).predictions_from(held, [fit.held_logits])
    if not plan.chooses_threshold:
        return scores(predictions)
    threshold, [decided] = best_thresholds([predictions], [fit.trial.split.held], plan.metric)
    return {**scores(decided), "thresholds": threshold.tolist()}


def _model(rows: Rows, plan: Plan, fit: Fit, best: Choice) -> Model:
    """The model of a `fit` on all rows, with the mean of any thresholds that the runs chose."""
    model = fit.model(replace(rows.problem.inputs, typical=rows.typical))
    chosen = [one for run in best.runs if run.scores and (one := run.scores.get("thresholds"))]
    if chosen:
        model = replace(model, outputs=replace(model.outputs, threshold=np.mean(chosen, axis=0)))
    training = {plan.metric: best.mean, "judged_on": "validation", "leading_metric": plan.metric}
    training |= {"split": plan.scenarios[0].splitter.kind, **about_training(plan.problem)}
    return replace(
        model,
        learnt=LearntRows().adding(rows.hashes[fit.trial.split.train]),
        distributions=distributions_of(rows, plan),
        training=training,
        summary=dict(training),
    )
