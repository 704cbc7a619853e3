"""A grid or random search, from the data to the best model."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from xnn.model.inputs import warn_of
from xnn.model.learnt import LearntRows
from xnn.model.metrics import scores
from xnn.options import Data, SweepOptions
from xnn.settings import check_options, describe
from xnn.training.parallel import shares
from xnn.training.run import ProgressCallback
from xnn.workflows.combine.ranking import ScoredRun, SweepResult, rank
from xnn.workflows.combine.thresholds import best_thresholds, chooses_threshold
from xnn.workflows.plan.space import spelled
from xnn.workflows.plan.sweep import Sweep, plan_sweep
from xnn.workflows.plan.trials import Fit
from xnn.workflows.run.devices import local_backend, open_runner
from xnn.workflows.run.store import Store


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
    are not repeated. `validation` may also be the fraction to hold out. `report` is told the
    fraction done.
    """
    given: Any = options
    if isinstance(given.get("validation"), int | float):
        given["validation_fraction"] = given.pop("validation")
    given = check_options(given, SweepOptions)
    store = Store("sweep", Path(given["out"]) if "out" in given else None)
    sweep = plan_sweep(data, space, given, [store])
    warn_of(sweep.sets.notes)
    return carry_out(sweep, store, given, report)


run_sweep.__doc__ = f"{run_sweep.__doc__}{describe(SweepOptions.__annotations__)}"


def carry_out(
    sweep: Sweep, store: Store, options: SweepOptions, report: ProgressCallback | None
) -> SweepResult:
    """Run the trials that the store's journal lacks, rank them all, and train the best model."""
    sets, metric, entries = sweep.sets, sweep.setup.metric, sweep.finished(store)
    missing = [trial for trial in sweep.runs if trial not in entries]
    resumed = len(entries)
    _, of_missing, of_last = shares(report, [resumed, len(missing), 1])
    if store.folder:
        store.folder.mkdir(parents=True, exist_ok=True)
        store.save_plan(sweep.plan())
    with open_runner(sets, missing, options, local_backend(options), store) as runner:
        with closing(runner.stream(missing, of_missing)) as fits:
            for fit in fits:
                entries[fit.trial] = _entry(sweep, fit)
                settings, fold = sweep.runs[fit.trial]
                about = {"key": fit.trial.name, "params": settings, "seed": fit.trial.seed}
                line = json.dumps(about | {"fold": fold} | entries[fit.trial], default=spelled)
                store.add_to_journal(fit.trial, line)
        runs = [ScoredRun(*run, trial, **entries[trial]) for trial, run in sweep.runs.items()]
        choices, model = rank(runs, metric), None
        if choices[0].scores:
            [fit] = runner.stream([sweep.on_all_rows(choices[0].best_trial())], of_last)
            model = None if fit.error else fit.model(sets.inputs)
    if model is not None:
        learnt = LearntRows().adding(sets.hashes[fit.trial.split.train])
        device = "auto" if "scheduler" in options else options.get("device", "auto")
        inputs, outputs = replace(model.inputs, typical=sets.typical), model.outputs
        chosen: Any = [(run.scores or {}).get("thresholds") for run in choices[0].runs]
        if any(chosen):
            outputs = replace(outputs, threshold=np.mean(list(filter(None, chosen)), axis=0))
        model = replace(model, inputs=inputs, outputs=outputs, learnt=learnt, device=device)
    return SweepResult(sets, sweep.splitter, sweep.splits, metric, choices, model, resumed)


def _entry(sweep: Sweep, fit: Fit) -> dict[str, Any]:
    """What is kept of a fit: its scores on the held-out rows, its time and its device."""
    found = None
    if fit.held_logits is not None:
        held = sweep.held_out[sweep.runs[fit.trial][1]]
        predictions = fit.model(sweep.sets.inputs).predictions_from(held, [fit.held_logits])
        about: Any = {}
        if chooses_threshold(sweep.setup):
            rows = [fit.trial.split.held]
            threshold, [predictions] = best_thresholds([predictions], rows, sweep.setup.metric)
            about = {"thresholds": threshold.tolist()}
        found = scores(predictions) | about
    return {"scores": found, "seconds": fit.seconds, "device": fit.device}
