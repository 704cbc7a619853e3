"""Everything that decides the outcome of `xnn train`, settled before training starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xnn.errors import XnnError
from xnn.maths.activations import Activation
from xnn.model.serialization import deserialize, serialize
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe
from xnn.workflows.checkpoints import Record, checkpoint_path, checkpoints_in, read_record
from xnn.workflows.defaults import default_recipe
from xnn.workflows.features import choose_features
from xnn.workflows.problem import Problem, Trial, make_problem
from xnn.workflows.sources import Sets

VALIDATION_FRACTION = 0.1
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000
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
    """The networks to train. With `refit`, the only one is then trained anew on every example."""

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
    problem = make_problem(sets, options, {given.get("loss")}, "brier")
    problem = replace(problem, scaling=scaling or problem.scaling)
    problem = problem.holding_out(options.get("validation_fraction", VALIDATION_FRACTION))
    fold = 0 if problem.folds else None
    if not (problem.is_regression or problem.scaling != "none" or "features" in given):
        given["features"] = choose_features(problem.data, problem.training_rows(fold), problem.seed)
    recipe = problem.check(default_recipe(problem, given))
    if fold is None and "patience" not in given:
        recipe = replace(recipe, patience=None)
    is_held_out = fold is not None and not problem.validation
    refit = is_held_out and options.get("refit", len(problem.data) < REFIT_BELOW)
    return Plan(problem, [Trial(recipe, problem.seed, fold, monitored=True)], refit, options)


def resume_plan(sets: Sets, options: Any, folder: Path) -> Plan:
    """The plan of the unfinished run in `folder`. The `options` may only repeat its settings."""
    paths = checkpoints_in(folder)
    record, given = read_record(paths[0]), pick(options, RecipeOptions)
    custom = given.get("activation")
    custom = [
        g for g in (custom if isinstance(custom, list) else [custom]) if isinstance(g, Activation)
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
            for name in given:
                refuse_if_changed(
                    name, getattr(trials[place].recipe, name), getattr(trial.recipe, name)
                )
    return replace(plan, trials=trials)
