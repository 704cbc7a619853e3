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
from xnn.workflows.plan.candidates import Candidate
from xnn.workflows.plan.plan import (
    VALIDATION_FRACTION,
    Plan,
    Scenario,
    metric_for,
    most_cautious,
    one_network,
    one_split,
    wants_refit,
)
from xnn.workflows.plan.recipes import fine_tuning_recipe
from xnn.workflows.plan.trials import Trial
from xnn.workflows.prepare.dependence import splitters
from xnn.workflows.prepare.problem import Setup, model_checksum
from xnn.workflows.prepare.rows import Sets, load_sets_as
from xnn.workflows.prepare.splits import Split, Splitter
from xnn.workflows.prepare.task import floor_of, with_options, with_outputs

FIXED_BY_A_MODEL = {
    *("hidden", "activation", "initial_range", "fitted_start", "input_scale", "features", "bins"),
    *("standardise", "frame", "categorical", "numeric", "text", "recipe", "folds"),
}
LEAST_NEW = 10  # rows, from which a share can be held out
UNKNOWN_ROWS = (
    "The starting model does not record which rows it has learnt. If some are in this data, the "
    "validation score is too good; give --test with new rows for a true one."
)


def plan_fine_tuning(start: Model, source: Data, options: TrainOptions) -> tuple[Sets, Plan]:
    """Read the `source` as the model does, and plan a short run of each member on it."""
    if fixed := options.keys() & FIXED_BY_A_MODEL:
        option = min(fixed).replace("_", "-")
        raise XnnError(f"--{option} cannot be given with --from, which keeps the model's own")
    if options.get("regression", start.classes is None) != (start.classes is None):
        raise XnnError(
            f"a model that is fine-tuned keeps its task, which is to predict {start.outputs}"
        )
    own = None if (place := start.inputs.exposure) is None else start.inputs.columns[place].source
    if str(options.get("exposure", own)) != str(own):
        raise XnnError(f"a model that is fine-tuned keeps its exposure, which is {own or 'none'}")
    sets = load_sets_as(start.inputs, start.imputes, source, options)
    sets = with_options(with_outputs(sets, start.outputs), options)
    if start.learnt is None and not sets.test:
        sets = replace(sets, train=sets.train.noting(UNKNOWN_ROWS))
    given, seed = pick(options, RecipeOptions), options.get("seed", 0)
    splitter = most_cautious(*splitters(sets, options, seed))
    split, members = _split_of_new_rows(start, sets, splitter, options), start.all_members
    recipes = [fine_tuning_recipe(sets, len(split.train), one, given) for one in members]
    outputs = replace(sets.outputs, head=head_for(start.outputs.task, recipes[0].loss))
    if outputs.scale is not None and outputs.scale.floor is not None:
        floor = np.minimum(outputs.scale.floor, floor_of(sets.y))
        outputs = replace(outputs, scale=outputs.scale._replace(floor=floor))
    refits = wants_refit(sets, splitter, split, options)
    metric, candidates = metric_for(sets, options, recipes[0].loss), []
    for place, (member, recipe) in enumerate(zip(members, recipes, strict=True)):
        encoder, own_seed = Encoder(member.preprocessing, bags=member.bags), (seed + place) % 2**32
        trial = Trial(recipe, Split(split.train), own_seed, encoder, outputs, str(place))
        trial = replace(trial, start=member.parameters)
        refit = replace(trial, split=sets.every_row) if refits else None
        if member.trend:
            candidates.append(_along_trend(sets, member.trend, trial, refit))
        else:
            candidates.append(one_network(sets, trial, refit, split.held, metric))
    recorded = {**options, "starting model": model_checksum(start)}
    setup = Setup.of(sets, outputs, metric, recorded, recipes[0])
    scenario = Scenario(None if sets.validation else splitter, (split,), tuple(candidates))
    return sets, Plan(setup, (scenario,), start=start)


def _split_of_new_rows(
    start: Model, sets: Sets, splitter: Splitter, options: TrainOptions
) -> Split:
    """The usual split, but no row that the model has learnt is held out."""
    split = one_split(sets, splitter, options, VALIDATION_FRACTION)
    if start.learnt is None:
        return split
    is_new = ~start.learnt.may_hold(sets.hashes)
    if sets.validation or splitter.kind in ("time", "group") or is_new.sum() < LEAST_NEW:
        held = split.held[is_new[split.held]]
    else:
        wanted = min(len(split.held) / is_new.sum(), max(len(split.held) / len(is_new), 0.25))
        held = sets.usable(splitter.hold_out(wanted, np.flatnonzero(is_new))).held
    # Where rows depend on each other, those that are held out stay out, scored or not.
    stay_out = split.held if splitter.kind in ("time", "group") and len(held) else held
    return Split(np.setdiff1d(sets.every_row.train, stay_out), held)


def _along_trend(sets: Sets, trend: Trend, trial: Trial, refit: Trial | None) -> Candidate:
    """The trials of a member with a trend, which holds only for rows from its start on."""
    assert trial.outputs.scale is not None
    x = sets.x[: len(sets.train)]
    gain, shift = trend.at(np, x)
    logits = (trial.outputs.encode(sets.y, np.float64) - shift) / gain
    labels = trial.outputs.scale._replace(floor=None).decode(np, logits)

    def later(one: Trial, name: str | None) -> Trial:
        rows = one.split.train[x[one.split.train, trend.column] >= trend.start]
        if not len(rows):  # then it stays as it is
            one, rows = (
                replace(one, recipe=replace(one.recipe, rate=0.0, epochs=1)),
                one.split.train,
            )
        return replace(one, split=Split(rows), labels=labels, trend=trend, name=name)

    refits = (later(refit, f"refit-{trial.name}"),) if refit else ()
    return Candidate((later(trial, trial.name),), refits)
