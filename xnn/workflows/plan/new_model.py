"""Planning `xnn train`: an ensemble over folds, or one network with a validation set."""

from dataclasses import replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.options import TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.workflows.plan.candidates import Candidates
from xnn.workflows.plan.plan import (
    VALIDATION_FRACTION,
    Plan,
    Scenario,
    cross_validation,
    metric_for,
    one_network,
    one_split,
    wants_refit,
)
from xnn.workflows.plan.recipes import EFFORTS, default_recipe, usual_folds
from xnn.workflows.plan.series import plan_for_series
from xnn.workflows.plan.trials import TrialMaker
from xnn.workflows.prepare.pictures import with_features
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split, trained_on
from xnn.workflows.prepare.splitters import (
    ByColumn,
    Given,
    Splitter,
    Splitters,
    Time,
    find_splitters,
)
from xnn.workflows.prepare.task import choose_task, fit_outputs, with_logarithms
from xnn.workflows.series.finding import find_series
from xnn_backends import Backend

MOST_OUT_OF_FOLD = 2**24  # logits, of all examples and classes
ONE_NETWORK = {"validation", "validation_fraction", "refit"}  # the options that ask for one


def make_plan(rows: Rows, options: TrainOptions, backend: Backend) -> tuple[Rows, Plan]:
    """Fill in whatever the `options` leave open. Features of photographs use the `backend`."""
    given = pick(options, RecipeOptions)
    rows = choose_task(rows, options, [given.get("loss")])
    if "recipe" in options and not rows.problem.encodes_table:
        raise XnnError("--recipe applies to a table that is standardised")
    rows, time, series = find_series(rows, options) or (rows, None, None)
    if time and series and series.stands_alone:
        return rows, plan_for_series(rows, time, series, options)
    rows, splitters = find_splitters(rows, options | {"time": time.columns} if time else options)
    if is_ensemble := _wants_ensemble(rows, options):
        scenarios = _cross_validations(rows, splitters, options)
    else:
        scenarios = [one_split(rows, splitters.leading, options, VALIDATION_FRACTION)]
    rows, given = with_features(rows, given, scenarios[0].splits[0], backend)
    problem, loss = rows.problem, given.get("loss")
    outputs, metric = problem.outputs, metric_for(problem, options, loss)

    if is_ensemble:
        if problem.is_regression and "loss" not in given:  # the blend corrects a logarithm's bias
            outputs = with_logarithms(outputs, rows.y, trained_on(scenarios[0].splits))
        candidates = Candidates(rows, outputs, given, _effort(options), splitters.unfamiliar)
        scenarios = [
            replace(one, candidates=candidates.on(one.splitter.for_encoders, one.splits))
            for one in scenarios
        ]
        if not problem.is_regression:  # as if one more distinct row had been of any class
            distinct = splitters.usual.most_folds * problem.size // len(rows.train)
            outputs = replace(outputs, smoothing=1 / (distinct + 1))
    else:
        scenarios = [_with_one_network(rows, scenarios[0], given, metric, options)]
    whole = rows.whole.train
    outputs = fit_outputs(outputs, rows.y[whole], loss, rows.weights(whole))
    plan = Plan.of(rows, scenarios, outputs, metric, options)
    used = [scenario.splitter for scenario in scenarios]
    quoted = next((used.index(one) for one in splitters.unfamiliar if one in used), 0)
    series = series if type(used[quoted]) is Time else None
    return rows, replace(plan, is_ensemble=is_ensemble, quoted=quoted, series=series)


def _effort(options: TrainOptions) -> str:
    return options.get("recipe", "default")


def _wants_ensemble(rows: Rows, options: TrainOptions) -> bool:
    wants_one, count = options.keys() & ONE_NETWORK, len(rows.train)
    classes = rows.problem.outputs.classes
    is_too_large = classes is not None and count * len(classes) > MOST_OUT_OF_FOLD
    if "folds" not in options:
        return rows.problem.encodes_table and count >= 4 and not (wants_one or is_too_large)
    if wants_one:
        raise XnnError(f"give --folds or --{min(wants_one).replace('_', '-')}, not both")
    if is_too_large:
        raise XnnError(f"--folds takes at most {MOST_OUT_OF_FOLD:,} examples times classes")
    return True


def _cross_validations(rows: Rows, splitters: Splitters, options: TrainOptions) -> list[Scenario]:
    """The scenarios of an ensemble, without their candidates yet. The most specific come last.

    If the model could not tell whether a row's time or group is new, it takes each for new.
    """
    if not isinstance(options.get("folds", 0), int | np.integer):
        splits = cross_validation(rows, splitters.for_given_folds, options["folds"]).splits
        return [Scenario(Given.overruling(splitters.usual), splits)]

    def scenario(splitter: Splitter) -> Scenario:
        folds, used = usual_folds(rows.problem.size, _effort(options))
        if isinstance(splitter, ByColumn):
            folds = used = splitter.usual_folds or EFFORTS[_effort(options)].folds
        folds = max(min(folds, splitter.most_folds, len(rows.train) // 2), 2)
        counts = (options["folds"], None) if "folds" in options else (folds, used)
        return cross_validation(rows, splitter, *counts)

    rules = {part: part.familiar(rows) for one in splitters.unfamiliar for part in one.parts}
    always_new = {part for part, rule in rules.items() if rule is None}
    answered = [
        replace(scenario(one), familiar=tuple(filter(None, map(rules.get, one.parts))))
        for one in sorted([splitters.usual, *splitters.unfamiliar], key=lambda x: len(x.parts))
        if always_new <= {*one.parts}
    ]
    return answered + [scenario(one) for one in splitters.doubtful]


def _with_one_network(
    rows: Rows, scenario: Scenario, given: dict[str, Any], metric: str, options: TrainOptions
) -> Scenario:
    [split], seed = scenario.splits, rows.problem.seed
    recipe = default_recipe(rows.problem, rows.stands_for(split), given, _effort(options))
    if not len(split.held) and "patience" not in given:
        recipe = replace(recipe, patience=None)
    maker = TrialMaker(rows, scenario.splitter.for_encoders)
    trial = maker.trial(recipe, Split(split.train), seed, name="0")
    refit = maker.trial(recipe, rows.whole, seed) if wants_refit(rows, scenario, options) else None
    return replace(scenario, candidates=(one_network(rows, trial, refit, split.held, metric),))
