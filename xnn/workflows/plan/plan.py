"""Everything that decides the outcome of `xnn train`, settled before training starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.metrics import check_metric
from xnn.model.predictions import labels_of
from xnn.model.specialist import Familiar
from xnn.options import TaskOptions, TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.training.validation import LOSS
from xnn.workflows.combine.thresholds import epoch_metric
from xnn.workflows.plan.candidates import Candidate, Candidates
from xnn.workflows.plan.recipes import EFFORTS, default_recipe, usual_folds
from xnn.workflows.plan.trials import Monitor, Trial, TrialMaker
from xnn.workflows.prepare.dependence import familiar_values, splitters
from xnn.workflows.prepare.features import with_features
from xnn.workflows.prepare.problem import Setup
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Split, Splitter, given_splits, trained_on
from xnn.workflows.prepare.task import choose_task, fit_outputs, with_logarithms
from xnn_backends import Backend

VALIDATION_FRACTION = 0.1
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000
MOST_OUT_OF_FOLD = 2**24  # logits, of all examples and classes
FORWARD_STEPS = 2
ONE_NETWORK = {"validation", "validation_fraction", "refit"}  # the options that ask for one


@dataclass(frozen=True, eq=False)
class Scenario:
    """One kind of row to be predicted, the `splits` that hold such rows out, and its candidates.

    The rows of a model's specialist are those that are not `familiar`. There is no `splitter` for
    splits that the user gave.
    """

    splitter: Splitter | None
    splits: tuple[Split, ...]
    candidates: tuple[Candidate, ...]
    familiar: Familiar | None = None

    @property
    def kind(self) -> str:
        return self.splitter.kind if self.splitter else "given"


@dataclass(frozen=True, eq=False)
class Plan:
    """The networks to train: the model's own in the first scenario, and specialists in any others.

    An ensemble weighs its candidates by their held-out predictions. Otherwise each candidate is
    one network: a new one, or a member of the model `start` that is fine-tuned.
    """

    setup: Setup
    scenarios: tuple[Scenario, ...]
    is_ensemble: bool = False
    start: Model | None = None

    @property
    def candidates(self) -> list[Candidate]:
        return [one for scenario in self.scenarios for one in scenario.candidates]

    @property
    def trials(self) -> list[Trial]:
        return [trial for candidate in self.candidates for trial in candidate.trials]

    @property
    def dtype(self) -> np.dtype:
        return self.start.dtype if self.start else np.dtype(np.float32)

    @property
    def recipe(self) -> Recipe:
        """The first network's recipe."""
        return self.trials[0].recipe


def make_plan(sets: Sets, options: TrainOptions, backend: Backend) -> tuple[Sets, Plan]:
    """Fill in whatever the `options` leave open. Features of photographs use the `backend`."""
    given, seed = pick(options, RecipeOptions), options.get("seed", 0)
    effort = options.get("recipe", "default")
    sets = choose_task(sets, options, [given.get("loss")])
    if "recipe" in options and not sets.encodes_table:
        raise XnnError("--recipe applies to a table that is standardised")
    usual, unfamiliar = splitters(sets, options, seed)
    if is_ensemble := _wants_ensemble(sets, options):
        scenarios = _cross_validations(sets, usual, unfamiliar, options, effort)
    else:
        splitter = most_cautious(usual, unfamiliar)
        split = one_split(sets, splitter, options, VALIDATION_FRACTION)
        scenarios = [Scenario(None if sets.validation else splitter, (split,), ())]
    first, groups = scenarios[0], "".join(one.column for one in unfamiliar if one.kind == "group")
    sets, given = with_features(sets, given, first.splits[0], seed, backend)
    if is_ensemble and sets.is_regression and "loss" not in given:  # its bias is corrected later
        sets = with_logarithms(sets, trained_on(first.splits))
    metric, candidates = (
        metric_for(sets, options, given.get("loss")),
        Candidates(sets, given, effort, groups),
    )
    if is_ensemble:
        scenarios = [
            replace(one, candidates=tuple(candidates.on(one.splitter or usual, one.splits)))
            for one in scenarios
        ]
    else:
        recipe, maker = (
            default_recipe(sets, sets.in_source(len(split.train)), given, effort),
            TrialMaker(sets, splitter),
        )
        if not len(split.held) and "patience" not in given:
            recipe = replace(recipe, patience=None)
        trial, refit = maker.trial(recipe, Split(split.train), seed, name="0"), None
        if wants_refit(sets, splitter, split, options):
            refit = maker.trial(recipe, sets.every_row, seed)
        scenarios = [
            replace(first, candidates=(one_network(sets, trial, refit, split.held, metric),))
        ]
    rows = sets.every_row.train
    outputs = fit_outputs(sets.outputs, sets.y[rows], given.get("loss"), sets.row_weights(rows))
    if is_ensemble and not sets.is_regression:  # as if one more row had been of any class
        outputs = replace(outputs, smoothing=1 / (sets.in_source(usual.most_folds) + 1))
    setup = Setup.of(sets, outputs, metric, options, scenarios[0].candidates[0].trials[0].recipe)
    return sets, Plan(setup, tuple(scenarios), is_ensemble)


def most_cautious(usual: Splitter, unfamiliar: Sequence[Splitter]) -> Splitter:
    """The splitter to use where there can be only one: by time, or else by group."""
    return unfamiliar[0] if unfamiliar else usual


def metric_for(sets: Sets, options: TaskOptions, loss: Any) -> str:
    """The metric that chooses epochs: the one given, or else the loss that is trained.

    The task's usual loss goes by the name of its metric, but images use the Brier score.
    """
    if "metric" in options:
        return check_metric(
            options["metric"], sets.is_regression, [head_for(sets.outputs.task, loss)]
        )
    if head_for(sets.outputs.task, loss) != head_for(sets.outputs.task, None):
        return LOSS
    return "r2" if sets.is_regression else "brier" if sets.inputs.image_shape else "log_loss"


def one_split(sets: Sets, splitter: Splitter, options: TaskOptions, usual: float) -> Split:
    """The split that holds out the validation set, or else a fraction of the training set."""
    if sets.validation:
        return Split(sets.every_row.train, len(sets.train) + np.arange(len(sets.validation)))
    return sets.usable(splitter.hold_out(options.get("validation_fraction", usual)))


def cross_validation(
    sets: Sets, splitter: Splitter, folds: Any, used: int | None = None
) -> list[Split]:
    """The splits that the option `folds` asks for."""
    if isinstance(folds, int | np.integer):
        splits = splitter.folds(int(folds), used)
    else:
        groups = splitter.keys if splitter.kind == "group" else None
        splits = given_splits(folds, np.empty((len(sets.y), 0)), labels_of(sets.train), groups)
    usable = [split for split in map(sets.usable, splits) if len(split.train) and len(split.held)]
    if not usable:
        raise XnnError("too few rows have a weight above 0 to train on some and hold others out")
    return usable


def wants_refit(sets: Sets, splitter: Splitter, split: Split, options: TrainOptions) -> bool:
    """Whether to train one network anew on all rows: if they are few, or the latest are out."""
    is_missed = len(sets.train) < REFIT_BELOW or splitter.kind == "time"
    return len(split.train) < len(sets.every_row.train) and options.get("refit", is_missed)


def one_network(
    sets: Sets, trial: Trial, refit: Trial | None, held: np.ndarray, metric: str
) -> Candidate:
    """A network that keeps its best epoch on the rows `held`. Any `refit` stops at that epoch."""
    trial = replace(trial, monitor=monitor_of(sets, held, metric))
    if refit is None:
        return Candidate((trial,))
    name = "refit" if trial.name == "0" else f"refit-{trial.name}"
    return Candidate(
        (trial,), (replace(refit, name=name, recipe=replace(trial.recipe, patience=None)),)
    )


def monitor_of(sets: Sets, rows: np.ndarray, metric: str, every: int = 1) -> Monitor | None:
    metric = epoch_metric(sets.outputs, metric)
    return (
        Monitor(rows, sets.labels(rows), sets.weights(rows), metric, every) if len(rows) else None
    )


def _wants_ensemble(sets: Sets, options: TrainOptions) -> bool:
    wants_one, rows, classes = options.keys() & ONE_NETWORK, len(sets.train), sets.outputs.classes
    is_too_large = classes is not None and rows * len(classes) > MOST_OUT_OF_FOLD
    if "folds" not in options:
        return sets.encodes_table and rows >= 4 and not (wants_one or is_too_large)
    if wants_one:
        raise XnnError(f"give --folds or --{min(wants_one).replace('_', '-')}, not both")
    if is_too_large:
        raise XnnError(f"--folds takes at most {MOST_OUT_OF_FOLD:,} examples times classes")
    return True


def _cross_validations(
    sets: Sets, usual: Splitter, unfamiliar: list[Splitter], options: TrainOptions, effort: str
) -> list[Scenario]:
    """The scenarios of an ensemble, without their candidates yet.

    If the model could not tell unfamiliar rows from the rest, every row is taken for such.
    """
    if not isinstance(options.get("folds", 0), int | np.integer):
        by_group = next((one for one in unfamiliar if one.kind == "group"), usual)
        return [Scenario(None, tuple(cross_validation(sets, by_group, options["folds"])), ())]

    def scenario(splitter: Splitter, familiar: Familiar | None = None) -> Scenario:
        folds, used = usual_folds(sets.count, effort)
        if splitter.kind in ("time", "group"):
            folds = used = FORWARD_STEPS if splitter.kind == "time" else EFFORTS[effort].folds
        count = max(min(folds, splitter.most_folds, len(sets.train) // 2), 2)
        splits = cross_validation(
            sets, splitter, options.get("folds", count), None if "folds" in options else used
        )
        return Scenario(splitter, tuple(splits), (), familiar)

    told = {one: familiar_values(sets, one) for one in unfamiliar}
    own = most_cautious(usual, [one for one in unfamiliar if told[one] is None])
    return [scenario(own), *(scenario(one, rule) for one, rule in told.items() if rule)]
