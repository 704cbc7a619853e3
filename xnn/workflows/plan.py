"""Everything that decides the outcome of `xnn train`, settled before training starts."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.serialization import deserialize, serialize
from xnn.options import Data
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe
from xnn.workflows.checkpoints import Record, checkpoint_path, checkpoints_in, read_record
from xnn.workflows.defaults import (
    EFFORTS,
    default_recipe,
    ensemble_recipes,
    further_recipe,
    linear_recipes,
)
from xnn.workflows.features import with_features
from xnn.workflows.problem import Problem, Trial, make_problem
from xnn.workflows.sources import Sets
from xnn.workflows.version_1 import sets_of_version_1

VALIDATION_FRACTION = 0.1
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000
MOST_OUT_OF_FOLD = 2**24  # logits, of all examples and classes
ONE_NETWORK = {"validation", "validation_fraction", "refit"}  # the options that ask for one
FIXED_BY_A_MODEL = {
    *("hidden", "activation", "initial_range", "fitted_start", "input_scale", "features", "bins"),
    *("standardise", "frame", "categorical", "numeric", "recipe", "folds"),
}
RECORDED = (
    "regression",
    "standardise",
    "metric",
    "folds",
    "validation_fraction",
    "refit",
    "recipe",
)


@dataclass(frozen=True, eq=False)
class Plan:
    """The networks to train. With `refit`, each is then trained anew on every example."""

    problem: Problem
    trials: list[Trial]
    refit: bool
    options: dict[str, Any]

    @property
    def recipe(self) -> Recipe:
        """That of the first network."""
        return self.trials[0].recipe

    def record(self, trial: Trial) -> Record:
        options = {name: self.options[name] for name in RECORDED if name in self.options}
        return Record(
            fingerprint=self.problem.fingerprint | {"refit": str(self.refit)},
            options=options,
            scaling=self.problem.scaling,
            recipe=serialize(trial.recipe)[0],
        )


def make_plan(sets: Sets, options: Any, scaling: Any = None) -> Plan:
    """Fill in whatever the `TrainOptions` leave open."""
    given = pick(options, RecipeOptions)
    is_table = sets.inputs.image_shape is None
    problem = make_problem(sets, options, {given.get("loss")}, "log_loss" if is_table else "brier")
    problem = replace(problem, scaling=scaling or problem.scaling)
    if problem.start is not None:
        return _further_plan(problem, problem.start, options)
    effort = options.get("recipe", "default")
    if "recipe" in options and problem.scaling != "table":
        raise XnnError("--recipe applies to a table that is standardised")
    if folds := _folds(problem, options, EFFORTS[effort].folds):
        problem = replace(problem.with_folds(folds), ensemble=True)
        problem, given = with_features(problem, given, None, options)
        return Plan(problem, _members(problem, given, effort), False, options)
    problem = problem.holding_out(options.get("validation_fraction", VALIDATION_FRACTION))
    fold = 0 if problem.folds else None
    problem, given = with_features(problem, given, fold, options)
    recipe = problem.check(default_recipe(problem, given, effort))
    if fold is None and "patience" not in given:
        recipe = replace(recipe, patience=None)
    trial = Trial(recipe, problem.seed, fold, monitored=True)
    return Plan(problem, [trial], _refits(problem, options), options)


def _refits(problem: Problem, options: Any) -> bool:
    is_held_out = bool(problem.folds and not problem.validation)
    return is_held_out and options.get("refit", len(problem.data) < REFIT_BELOW)


def _further_plan(problem: Problem, start: Model, options: Any) -> Plan:
    """Train each member of the model on."""
    if fixed := options.keys() & FIXED_BY_A_MODEL:
        option = min(fixed).replace("_", "-")
        raise XnnError(f"--{option} cannot be given with --from, which keeps the model's own")
    if options.get("regression", problem.is_regression) != problem.is_regression:
        raise XnnError(
            f"a model that is trained on keeps its task, which is to predict {start.outputs}"
        )
    problem = problem.holding_out(options.get("validation_fraction", VALIDATION_FRACTION))
    given, fold = pick(options, RecipeOptions), 0 if problem.folds else None
    trials = [
        Trial(
            further_recipe(problem, member, given),
            (problem.seed + place) % 2**32,
            fold,
            True,
            member=place,
        )
        for place, member in enumerate(start.members)
    ]
    return Plan(problem, trials, _refits(problem, options), options)


def _folds(problem: Problem, options: Any, usual: int) -> int:
    """The number of folds of an ensemble, or 0 to train one network."""
    wants_one, count = options.keys() & ONE_NETWORK, len(problem.data)
    classes = problem.outputs.classes
    is_too_large = classes is not None and count * len(classes) > MOST_OUT_OF_FOLD
    if "folds" not in options:
        is_usual = problem.scaling == "table" and not (wants_one or is_too_large)
        return min(usual, count // 2) if is_usual and count >= 4 else 0
    if wants_one:
        raise XnnError(f"give --folds or --{min(wants_one).replace('_', '-')}, not both")
    if is_too_large:
        raise XnnError(f"--folds takes at most {MOST_OUT_OF_FOLD:,} examples times classes")
    return options["folds"]


def _members(problem: Problem, given: dict[str, Any], effort: str) -> list[Trial]:
    """Each recipe on each fold. A table also gets linear models, which need no monitoring."""
    networks = [problem.check(recipe) for recipe in ensemble_recipes(problem, given, effort)]
    # Whoever chooses the layers gets just those.
    is_open = problem.scaling == "table" and "hidden" not in given
    linear = linear_recipes(problem, given.get("loss"), effort) if is_open else []
    places = product(networks + linear, range(problem.folds))
    return [
        Trial(recipe, (problem.seed * 1000 + number) % 2**32, fold, monitored=recipe in networks)
        for number, (recipe, fold) in enumerate(places)
    ]


def resume_plan(source: Data, sets: Sets, options: Any, folder: Path) -> Plan:
    """The plan of the unfinished run in `folder`. The `options` may only repeat its settings."""
    paths = checkpoints_in(folder)
    record, given = read_record(paths[0]), pick(options, RecipeOptions)
    values = [
        x for value in given.values() for x in (value if isinstance(value, list) else [value])
    ]
    custom = values + [
        g for m in (sets.start.members if sets.start else ()) for g in m.network.activations
    ]

    def recorded(path: Path) -> Recipe:
        try:
            return deserialize(Recipe, read_record(path)["recipe"], {}, custom)
        except (TypeError, LookupError) as error:
            raise XnnError(f"{path}: is a damaged xnn checkpoint ({error!r})") from error

    def refuse_if_changed(name: str, before: Any, now: Any) -> None:
        if before != now:
            raise XnnError(
                f"{paths[0]}: belongs to another run: its {name} was {before}, and is now {now}. "
                "To resume it, repeat its command with --resume added"
            )

    if "number of folds" not in record["fingerprint"]:
        sets = sets_of_version_1(source, options, sets)
    plan = make_plan(sets, record["options"] | options, record["scaling"])
    now = plan.record(plan.trials[0])
    for name, before in record["fingerprint"].items():
        refuse_if_changed(name, before, now["fingerprint"][name])
    for name, before in record["options"].items():
        refuse_if_changed(name, before, now["options"][name])
    trials = list(plan.trials)
    for place, trial in enumerate(trials):
        if (path := checkpoint_path(folder, place)) in paths:
            trials[place] = replace(trial, recipe=recorded(path))
            for name in given if trial.monitored else ():
                refuse_if_changed(
                    name, getattr(trials[place].recipe, name), getattr(trial.recipe, name)
                )
    return replace(plan, trials=trials)
