"""A grid or random search, from the data to the best model."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from xnn.errors import XnnError
from xnn.options import Data, SweepOptions
from xnn.settings import check_options, describe
from xnn.training.parallel import Arrivals, run_in_parallel, shares
from xnn.training.run import Report
from xnn.training.splits import check_sizes
from xnn.workflows.defaults import default_recipe
from xnn.workflows.problem import Problem, Trial, make_problem
from xnn.workflows.sizing import picture_settings
from xnn.workflows.sources import load_sets
from xnn.workflows.sweep.journal import add_to_journal, read_journal
from xnn.workflows.sweep.results import SweepResult, rank
from xnn.workflows.sweep.space import Settings, check_count, settings_in
from xnn.workflows.trainer import Outcome, Runner, Trainer
from xnn_backends import Backend

VALIDATION_FRACTION = 0.2
# Plain accuracy would crown a model that always names a class that is far the commonest.
CLASS_METRIC = "balanced_accuracy"


def run_sweep(
    data: Data,
    space: Mapping[str, Any],
    *,
    report: Report | None = None,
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
    folder = Path(given["out"]) if "out" in given else None
    return carry_out(*plan_sweep(data, space, given), folder, given, report)


run_sweep.__doc__ = f"{run_sweep.__doc__}{describe(SweepOptions.__annotations__)}"


def plan_sweep(data: Data, space: Mapping[str, Any], options: Any) -> tuple[Problem, list[Trial]]:
    """Check everything, and list the runs: each choice of settings, on each seed and fold.

    They come fold by fold, so that few folds are in use at once.
    """
    if "folds" in options and options.keys() & {"validation", "validation_fraction"}:
        raise XnnError("give --folds or a validation set or fraction, not both")
    seed, seeds = options.get("seed", 0), options.get("seeds", 1)
    choices = settings_in(space, options.get("samples"), seed)
    losses = {one.get("loss") for one in choices}
    sets = load_sets(data, options | picture_settings(choices))
    problem = _split(make_problem(sets, options, losses, CLASS_METRIC), options)
    check_count(len(choices) * seeds * problem.folds)
    if sizes := [one["size"] for one in choices if one.get("size") is not None]:
        check_sizes(sizes, len(problem.training_rows(0)))  # no fold is larger than the first
    firsts = [_trial(problem, settings) for settings in choices]
    return problem, [
        replace(first, seed=(seed + number) % 2**32, fold=fold)
        for fold in range(problem.folds)
        for first in firsts
        for number in range(seeds)
    ]


def _split(problem: Problem, options: Any) -> Problem:
    if "folds" in options:
        return problem.with_folds(options["folds"])
    fraction = options.get("validation_fraction", VALIDATION_FRACTION)
    problem, least = problem.holding_out(fraction), 2 if problem.is_regression else 1  # for R²
    if not (problem.validation or least <= np.sum(problem.fold_of == 0) < len(problem.data)):
        raise XnnError(
            f"holding out {fraction:g} of {len(problem.data):,} examples leaves too few to train "
            "or score on: change --validation-fraction, or give --folds or --validation"
        )
    return problem


def _trial(problem: Problem, settings: Settings) -> Trial:
    """The defaults of `xnn train`, but no early stop: the fold must not choose the epoch."""
    given = {name: value for name, value in settings.items() if name != "size"}
    recipe = replace(problem.check(default_recipe(problem, given)), patience=given.get("patience"))
    return Trial(recipe, problem.seed, 0, size=settings.get("size"), settings=settings)


def journal_keys(problem: Problem, trials: Sequence[Trial]) -> list[str]:
    """For each trial, a digest of everything that decides its result."""
    common = repr(problem.fingerprint) + hashlib.sha256(problem.fold_of.data).hexdigest()
    texts = (repr((common, t.recipe, t.size, t.seed, t.fold)) for t in trials)
    return [hashlib.sha256(text.encode()).hexdigest()[:24] for text in texts]


def carry_out(
    problem: Problem, trials: list[Trial], folder: Path | None, options: Any, report: Report | None
) -> SweepResult:
    """Run the trials that the folder's journal lacks, rank them all, and train the best model."""
    scheduler, device = options.get("scheduler"), options.get("device", "auto")
    outcomes: list[Any] = [None] * len(trials)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        keys = journal_keys(problem, trials)
        outcomes = [*map(read_journal(folder).get, keys)]
    missing = [place for place, outcome in enumerate(outcomes) if outcome is None]
    resumed = len(trials) - len(missing)
    _, of_missing, of_last = shares(report, [resumed, len(missing), 1])

    with _runner(problem, trials, scheduler, device) as run:
        with closing(run([trials[place] for place in missing], of_missing)) as arrivals:
            for number, outcome in arrivals:
                place = missing[number]
                outcomes[place] = outcome
                if folder is not None:
                    add_to_journal(folder, keys[place], trials[place], outcome)
        candidates, model = rank(list(zip(trials, outcomes, strict=True)), problem.metric), None
        if candidates[0].scores:
            [(_, outcome)] = run([replace(candidates[0].best_trial(), fold=None)], of_last)
            model = outcome.model
    if model is not None and scheduler is None:
        model = replace(model, device=device)
    return SweepResult(problem, candidates, model, resumed)


@contextmanager
def _runner(
    problem: Problem, planned: list[Trial], scheduler: str | None, device: str | Backend
) -> Iterator[Runner]:
    if scheduler is not None:
        from xnn.workflows.cluster import on_cluster

        with on_cluster(scheduler, problem, device) as run:
            yield run
        return
    trainer = Trainer(problem, device)
    trainer.choose_device(planned)

    def run_here(trials: Sequence[Trial], report: Report) -> Arrivals[Outcome]:
        jobs = [partial(trainer.run, one) for one in trials]
        return run_in_parallel(jobs, trainer.backend, report)

    yield run_here
