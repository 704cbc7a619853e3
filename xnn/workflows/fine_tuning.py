"""Planning `--from`: each member of a saved model goes on from its weights."""

from dataclasses import replace

import numpy as np

from xnn.encoders import Encoder
from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.learnt import row_hashes
from xnn.options import Data, TrainOptions
from xnn.preprocessing import chain
from xnn.settings import RecipeOptions, pick
from xnn.training.recipe import head_for
from xnn.workflows.defaults import fine_tuning_recipe
from xnn.workflows.plan import (
    VALIDATION_FRACTION,
    Plan,
    every_row,
    metric_for,
    one_network,
    one_split,
    wants_refit,
)
from xnn.workflows.setup import Setup, model_checksum
from xnn.workflows.sources import Sets, load_sets_as
from xnn.workflows.splits import Split, Splitter
from xnn.workflows.task import floor_of, with_class_weights, with_outputs
from xnn.workflows.trials import Trial

FIXED_BY_A_MODEL = {
    *("hidden", "activation", "initial_range", "fitted_start", "input_scale", "features", "bins"),
    *("standardise", "frame", "categorical", "numeric", "recipe", "folds"),
}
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
    imputes = all(chain(member.preprocessing)[0].imputes for member in start.members)
    sets = load_sets_as(start.inputs, imputes, source, options)
    sets = with_class_weights(with_outputs(sets, start.outputs), options)
    if start.learnt is None and not sets.test:
        sets = replace(sets, train=sets.train.noting(UNKNOWN_ROWS))
    given, seed = pick(options, RecipeOptions), options.get("seed", 0)
    split = _split_of_new_rows(start, sets, options)
    recipes = [fine_tuning_recipe(sets, len(split.train), one, given) for one in start.members]
    outputs = replace(start.outputs, head=head_for(start.outputs.task, recipes[0].loss))
    if outputs.scale is not None and outputs.scale.floor is not None:
        floor = np.minimum(outputs.scale.floor, floor_of(sets.y))
        outputs = replace(outputs, scale=outputs.scale._replace(floor=floor))
    metric, candidates = metric_for(sets, options, recipes[0].loss), []
    for place, (member, recipe) in enumerate(zip(start.members, recipes, strict=True)):
        encoder, own_seed = Encoder(member.preprocessing), (seed + place) % 2**32
        trial = Trial(recipe, Split(split.train), own_seed, encoder, outputs, str(place))
        trial = replace(trial, start=member.parameters)
        refit = replace(trial, split=every_row(sets)) if wants_refit(sets, split, options) else None
        candidates.append(one_network(sets, trial, refit, split.held, metric))
    recorded = {**options, "starting model": model_checksum(start)}
    setup = Setup.of(sets, outputs, metric, recorded, recipes[0])
    return sets, Plan(setup, (split,), tuple(candidates), start=start)


def _split_of_new_rows(start: Model, sets: Sets, options: TrainOptions) -> Split:
    """The usual split, but no row that the model has learnt is held out."""
    splitter = Splitter(sets.y, not sets.is_regression, options.get("seed", 0))
    split = one_split(sets, splitter, options, VALIDATION_FRACTION)
    if start.learnt is None:
        return split
    is_new = ~start.learnt.may_hold(row_hashes(sets.x))
    if sets.validation or not is_new.any():
        held = split.held[is_new[split.held]]
    else:
        wanted = min(len(split.held) / is_new.sum(), max(len(split.held) / len(is_new), 0.25))
        held = splitter.hold_out(wanted, np.flatnonzero(is_new)).held
    return Split(np.setdiff1d(every_row(sets).train, held), held)
