"""A grid or random search, from the data to the best model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.files import StrPath
from xnn.jobs.defaults import looks_like_regression
from xnn.jobs.digits import for_any_picture
from xnn.jobs.plan import make_plan
from xnn.sweep.journal import add_to_journal, read_journal
from xnn.sweep.problem import Problem, Trial
from xnn.sweep.results import Run, SweepResult, rank
from xnn.sweep.space import settings_in
from xnn.sweep.together import Report
from xnn.sweep.trainer import Runner, Trainer
from xnn_backends import Backend
from xnn_data import Dataset
from xnn_data.dataset import NumberedNames

Examples = Dataset | tuple[Any, Any]

VALIDATION_FRACTION = 0.2


def run_sweep(
    data: Examples,
    space: Mapping[str, Any],
    *,
    out: StrPath | None = None,
    scheduler: str | None = None,
    device: str | Backend = "auto",
    report: Report | None = None,
    **options: Any,
) -> SweepResult:
    """Train and score a network for each choice of settings, and keep the best.

    `data` is a `Dataset` or a pair (x, y). `space` gives fields of `Recipe`, or "size", a value, a
    list of values or a `Range`. Runs are noted in the folder `out` as they finish, and those found
    there are not repeated. `scheduler` is the address of a Dask scheduler. `report` is told the
    fraction done. The `options` are those of `plan_sweep`.
    """
    folder = None if out is None else Path(out)
    return carry_out(*plan_sweep(data, space, **options), folder, scheduler, device, report)


def plan_sweep(
    data: Examples,
    space: Mapping[str, Any],
    *,
    samples: int | None = None,
    seeds: int = 1,
    folds: int | None = None,
    validation: Examples | float | None = None,
    regression: bool | None = None,
    class_weight: str | Mapping[str, float] | None = None,
    standardise: bool | None = None,
    seed: int = 0,
) -> tuple[Problem, list[Trial]]:
    """Check everything, and list the runs: each choice of settings, on each seed and fold.

    `samples` turns the grid into a random search. `validation` is a set of examples or the fraction
    to hold out; `folds` cross-validates instead. `seed` decides the split and the samples, and is
    the first of the `seeds`. The rest are as in `make_plan`.
    """
    if folds is not None and validation is not None:
        raise XnnError("give --folds or a validation set or fraction, not both")
    data, settings = _as_dataset(data), settings_in(space, samples, seed)
    own = _as_dataset(validation) if isinstance(validation, Dataset | tuple) else None
    if regression is None:
        regression = any(looks_like_regression(data, x) for x in {s.get("loss") for s in settings})
    choices: dict[str, Any] = {"class_weight": class_weight, "standardise": standardise}
    choices |= {"regression": regression, "validation": own or 0, "seed": seed}
    plan = make_plan(data, {"features": "pixels"}, **choices)
    for part in filter(None, (data, own)):
        _check_inputs(part, data.x.shape[1], gaps_allowed=plan.standardise)
    fraction = validation if isinstance(validation, int | float) else VALIDATION_FRACTION
    problem = Problem.split(plan, folds, fraction)
    return problem, problem.trials(settings, seeds)


def carry_out(
    problem: Problem,
    trials: list[Trial],
    folder: Path | None,
    scheduler: str | None,
    device: str | Backend,
    report: Report | None,
) -> SweepResult:
    """Run the trials that the folder's journal lacks, rank them all, and train the best model."""
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    outcomes = {} if folder is None else read_journal(folder)
    keys = [problem.key(trial) for trial in trials]
    missing = [place for place, key in enumerate(keys) if key not in outcomes]
    resumed = len(trials) - len(missing)

    def share(before: int, count: int) -> Report:
        return lambda done: report((before + done * count) / (len(trials) + 1)) if report else None

    with _runner(problem, scheduler, device) as run:
        arrivals = run([trials[place] for place in missing], share(resumed, len(missing)))
        with closing(arrivals):
            for number, outcome in arrivals:
                place = missing[number]
                outcomes[keys[place]] = outcome
                if folder is not None:
                    add_to_journal(folder, keys[place], trials[place], outcome)
        candidates = rank([Run(t, outcomes[key]) for t, key in zip(trials, keys, strict=True)])
        model = None
        if candidates[0].scores:
            last = replace(candidates[0].best_trial(), fold=None)
            [(_, outcome)] = run([last], share(len(trials), 1))
            model = outcome.model and for_any_picture(outcome.model, problem.plan.train)
    if model is not None and scheduler is None:
        model = replace(model, device=device)
    return SweepResult(problem, candidates, model, resumed)


def _runner(
    problem: Problem, scheduler: str | None, device: str | Backend
) -> AbstractContextManager[Runner]:
    if scheduler is not None:
        from xnn.sweep.cluster import on_cluster

        return on_cluster(scheduler, problem, device if isinstance(device, str) else device.name)
    return nullcontext(Trainer(problem, device).run_all)


def _as_dataset(data: Examples) -> Dataset:
    if isinstance(data, Dataset):
        return data
    x, y = np.ascontiguousarray(data[0], np.float32), np.asarray(data[1])
    if x.ndim != 2 or y.shape != (len(x),) or not x.size:
        raise XnnError(f"x must be a matrix and y a label a row, not {x.shape} and {y.shape}")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise XnnError("the labels contain NaN or infinity")
    return Dataset(
        x, y.astype(str) if y.dtype == object else y, NumberedNames("row ", range(len(x)))
    )


def _check_inputs(data: Dataset, inputs: int, gaps_allowed: bool) -> None:
    """Faults that would otherwise be taken for divergence, or show only after a whole run."""
    if data.x.shape[1] != inputs:
        raise XnnError(f"the validation set has {data.x.shape[1]} inputs, and the data {inputs}")
    faults = (np.isinf(data.x) if gaps_allowed else ~np.isfinite(data.x)).any(axis=1)
    if faults.any():
        raise XnnError(f"{data.names[faults.argmax()]} has a value that is missing or infinite")
