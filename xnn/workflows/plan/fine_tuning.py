"""Planning `--from`: each member of a saved model goes on from its weights."""

from dataclasses import replace

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.dates import Trend
from xnn.errors import XnnError
from xnn.model import Model
from xnn.options import Data, TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.training.recipe import head_for
from xnn.workflows.plan.plan import (
    VALIDATION_FRACTION,
    Plan,
    Scenario,
    metric_for,
    one_network,
    one_split,
    wants_refit,
)
from xnn.workflows.plan.recipes import fine_tuning_recipe
from xnn.workflows.plan.trials import Candidate, Trial
from xnn.workflows.prepare.reading import read_rows_as
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import Splitters, find_splitters
from xnn.workflows.prepare.task import floor_of, with_task

FIXED_BY_A_MODEL = {
    *("hidden", "activation", "initial_range", "fitted_start", "input_scale", "features", "bins"),
    *("standardise", "frame", "categorical", "numeric", "text", "recipe", "folds"),
    *("series", "horizon"),
}
LEAST_NEW = 10  # rows, from which a share can be held out
UNKNOWN_ROWS = (
    "The starting model does not record which rows it has learnt. If some are in this data, the "
    "validation score is too good; give --test with new rows for a true one."
)


def plan_fine_tuning(start: Model, source: Data, options: TrainOptions) -> tuple[Rows, Plan]:
    """Read the `source` as the model does, and plan a short run of each member on it."""
    _refuse_changes(start, options)
    rows = read_rows_as(start.inputs, start.imputes, source, options)
    rows = with_task(rows, start.outputs, options)
    if start.learnt is None and not rows.test:
        rows = rows.noting(UNKNOWN_ROWS)
    rows, splitters = find_splitters(rows, options)
    rows = rows.with_problem(inputs=start.inputs)  # to which no stage may be added
    problem, given = rows.problem, pick(options, RecipeOptions)
    scenario = _scored_on_new_rows(start, rows, splitters, options)
    [split], members = scenario.splits, start.all_members
    recipes = [fine_tuning_recipe(problem, len(split.train), one, given) for one in members]
    outputs = replace(problem.outputs, head=head_for(start.outputs.task, recipes[0].loss))
    if outputs.scale is not None and outputs.scale.floor is not None:
        floor = np.minimum(outputs.scale.floor, floor_of(rows.y))
        outputs = replace(outputs, scale=outputs.scale._replace(floor=floor))
    metric, candidates = metric_for(problem, options, recipes[0].loss), []
    for place, (member, recipe) in enumerate(zip(members, recipes, strict=True)):
        encoder = Encoder(member.preprocessing, bags=member.bags)
        seed = (problem.seed + place) % 2**32
        trial = Trial(
            recipe, Split(split.train), seed, encoder, outputs, str(place), start=member.parameters
        )
        refit = replace(trial, split=rows.whole) if wants_refit(rows, scenario, options) else None
        if member.trend:
            candidates.append(_along_trend(rows, member.trend, trial, refit))
        else:
            candidates.append(one_network(rows, trial, refit, split.held, metric))
    scenario = replace(scenario, candidates=tuple(candidates))
    return rows, replace(Plan.of(rows, [scenario], outputs, metric, options), start=start)


def _refuse_changes(start: Model, options: TrainOptions) -> None:
    """Refuse any of the `options` that would change what the model `start` has learnt."""
    if fixed := options.keys() & FIXED_BY_A_MODEL:
        option = min(fixed).replace("_", "-")
        raise XnnError(f"--{option} cannot be given with --from, which keeps the model's own")
    if options.get("regression", start.classes is None) != (start.classes is None):
        raise XnnError(
            f"a model that is fine-tuned keeps its task, which is to predict {start.outputs}"
        )
    if str(options.get("exposure", name := start.inputs.exposure_name)) != str(name):
        raise XnnError(f"a model that is fine-tuned keeps its exposure, which is {name or 'none'}")


def _scored_on_new_rows(
    start: Model, rows: Rows, splitters: Splitters, options: TrainOptions
) -> Scenario:
    """The usual split, but no row that the model has learnt is held out."""
    splitter = splitters.leading
    scenario = one_split(rows, splitter, options, VALIDATION_FRACTION)
    if start.learnt is None:
        return scenario
    usual, is_new = scenario.splits[0].held, ~start.learnt.may_hold(rows.hashes)
    if rows.validation or splitter.is_unfamiliar or is_new.sum() < LEAST_NEW:
        held = usual[is_new[usual]]
    else:
        wanted = min(len(usual) / is_new.sum(), max(len(usual) / len(is_new), 0.25))
        held = splitter.hold_out(wanted, np.flatnonzero(is_new)).without(rows.problem.left_out).held
    # Where rows depend on each other, those that are held out stay out, scored or not.
    stay_out = usual if splitter.is_unfamiliar and len(held) else held
    return replace(scenario, splits=(Split(np.setdiff1d(rows.whole.train, stay_out), held),))


def _along_trend(rows: Rows, trend: Trend, trial: Trial, refit: Trial | None) -> Candidate:
    """The trials of a member with a trend, which holds only for rows from its start on."""
    assert trial.outputs.scale is not None
    x = rows.x[: len(rows.train)]
    gain, shift = trend.at(np, x)
    logits = (trial.outputs.encode(rows.y, np.float64) - shift) / gain
    labels = trial.outputs.scale._replace(floor=None).decode(np, logits)

    def on_later_rows(one: Trial, name: str | None) -> Trial:
        one = replace(one, labels=labels, trend=trend, name=name)
        later = one.split.train[x[one.split.train, trend.column] >= trend.start]
        if not len(later):  # then the member stays as it is
            return replace(one, recipe=replace(one.recipe, rate=0.0, epochs=1))
        return replace(one, split=Split(later))

    refits = (on_later_rows(refit, f"refit-{trial.name}"),) if refit else ()
    return Candidate((on_later_rows(trial, trial.name),), refits)
