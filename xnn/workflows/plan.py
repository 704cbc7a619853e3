"""Everything that decides the outcome of `xnn train`, settled before training starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.metrics import check_metric
from xnn.options import TaskOptions, TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.training.validation import LOSS
from xnn.workflows.defaults import EFFORTS, default_recipe, ensemble_recipes, linear_recipes
from xnn.workflows.features import with_features
from xnn.workflows.setup import Setup
from xnn.workflows.sources import Sets
from xnn.workflows.splits import Split, Splitter, given_splits
from xnn.workflows.task import choose_task, fit_outputs, with_logarithms
from xnn.workflows.trials import Monitor, Trial, TrialMaker
from xnn_backends import Backend

VALIDATION_FRACTION = 0.1
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000
MOST_OUT_OF_FOLD = 2**24  # logits, of all examples and classes
ONE_NETWORK = {"validation", "validation_fraction", "refit"}  # the options that ask for one


@dataclass(frozen=True, eq=False)
class Candidate:
    """One kind of member: a trial on each split, and any `refits` on all rows to replace them."""

    trials: tuple[Trial, ...]
    refits: tuple[Trial, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """The networks to train, and the `splits` that score them.

    An ensemble weighs its `candidates` by their held-out predictions. Otherwise each candidate is
    one network: a new one, or a member of the model `start` that is fine-tuned.
    """

    setup: Setup
    splits: tuple[Split, ...]
    candidates: tuple[Candidate, ...]
    is_ensemble: bool = False
    start: Model | None = None

    @property
    def trials(self) -> list[Trial]:
        return [trial for candidate in self.candidates for trial in candidate.trials]

    @property
    def dtype(self) -> np.dtype:
        return self.start.dtype if self.start else np.dtype(np.float32)

    @property
    def recipe(self) -> Recipe:
        """The first network's recipe."""
        return self.candidates[0].trials[0].recipe


def make_plan(sets: Sets, options: TrainOptions, backend: Backend) -> tuple[Sets, Plan]:
    """Fill in whatever the `options` leave open. Features of photographs use the `backend`."""
    given, seed = pick(options, RecipeOptions), options.get("seed", 0)
    effort = options.get("recipe", "default")
    sets = choose_task(sets, options, [given.get("loss")])
    if "recipe" in options and not sets.encodes_table:
        raise XnnError("--recipe applies to a table that is standardised")
    splitter = Splitter(sets.y, not sets.is_regression, seed)
    folds = _folds(sets, splitter, options, EFFORTS[effort].folds)
    splits = folds or [one_split(sets, splitter, options, VALIDATION_FRACTION)]
    sets, given = with_features(sets, given, splits[0], seed, backend)
    trained_on = np.unique(np.concatenate([split.train for split in splits]))
    if folds and sets.is_regression and "loss" not in given:  # its bias is corrected out of fold
        sets = with_logarithms(sets, trained_on)
    maker, metric = TrialMaker(sets, splitter), metric_for(sets, options, given.get("loss"))
    if folds:
        refits = len(trained_on) < len(sets.train)
        candidates = list(_ensemble(maker, splits, given, effort, refits))
    else:
        recipe = default_recipe(sets, len(splits[0].train), given, effort)
        if not len(splits[0].held) and "patience" not in given:
            recipe = replace(recipe, patience=None)
        trial = maker.trial(recipe, Split(splits[0].train), seed, name="0")
        refit = None
        if wants_refit(sets, splits[0], options):
            refit = maker.trial(recipe, every_row(sets), seed)
        candidates = [one_network(sets, trial, refit, splits[0].held, metric)]
    outputs = fit_outputs(sets.outputs, sets.y, given.get("loss"))
    setup = Setup.of(sets, outputs, metric, options, candidates[0].trials[0].recipe)
    return sets, Plan(setup, tuple(splits), tuple(candidates), is_ensemble=bool(folds))


def metric_for(sets: Sets, options: TaskOptions, loss: Any) -> str:
    """The metric that chooses epochs: the one given, or else the loss that is trained.

    The task's usual loss goes by the name of its metric, but images use the Brier score.
    """
    if "metric" in options:
        return check_metric(options["metric"], sets.is_regression)
    if head_for(sets.outputs.task, loss) != head_for(sets.outputs.task, None):
        return LOSS
    return "r2" if sets.is_regression else "brier" if sets.inputs.image_shape else "log_loss"


def every_row(sets: Sets) -> Split:
    return Split(np.arange(len(sets.train)))


def one_split(sets: Sets, splitter: Splitter, options: TaskOptions, usual: float) -> Split:
    """The split that holds out the validation set, or else a fraction of the training set."""
    if sets.validation:
        return Split(every_row(sets).train, len(sets.train) + np.arange(len(sets.validation)))
    return splitter.hold_out(options.get("validation_fraction", usual))


def cross_validation(sets: Sets, splitter: Splitter, folds: Any) -> list[Split]:
    """The splits that the option `folds` asks for."""
    if isinstance(folds, int | np.integer):
        return splitter.folds(int(folds))
    return given_splits(folds, np.empty((len(sets.y), 0)), sets.y, splitter.groups)


def wants_refit(sets: Sets, split: Split, options: TrainOptions) -> bool:
    is_held_out = len(split.train) < len(sets.train)
    return is_held_out and options.get("refit", len(sets.train) < REFIT_BELOW)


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
    labels = sets.labels(rows)
    return Monitor(rows, labels, sets.weights(labels), metric, every) if len(rows) else None


def _folds(sets: Sets, splitter: Splitter, options: TrainOptions, usual: int) -> list[Split]:
    """The splits of an ensemble; none, if one network is to be trained."""
    wants_one, rows, classes = options.keys() & ONE_NETWORK, len(sets.train), sets.outputs.classes
    is_too_large = classes is not None and rows * len(classes) > MOST_OUT_OF_FOLD
    if "folds" not in options:
        is_usual = sets.encodes_table and rows >= 4 and not (wants_one or is_too_large)
        return splitter.folds(min(usual, rows // 2)) if is_usual else []
    if wants_one:
        raise XnnError(f"give --folds or --{min(wants_one).replace('_', '-')}, not both")
    if is_too_large:
        raise XnnError(f"--folds takes at most {MOST_OUT_OF_FOLD:,} examples times classes")
    return cross_validation(sets, splitter, options["folds"])


def _ensemble(
    maker: TrialMaker,
    splits: Sequence[Split],
    given: dict[str, Any],
    effort: str,
    refits: bool,
) -> Iterator[Candidate]:
    """Each recipe on each split. A table also gets linear models, which always train to the end.

    No member is monitored: the rows that score it must not steer its training.
    """
    sets, splitter, whole = maker.sets, maker.splitter, every_row(maker.sets)
    rows, numbers = len(splits[0].train), count()
    networks = ensemble_recipes(sets, rows, given, effort)
    is_open = sets.encodes_table and "hidden" not in given  # whoever chooses layers gets just those
    linear = linear_recipes(rows, given.get("loss"), effort) if is_open else []

    def trial(recipe: Recipe, split: Split) -> Trial:
        number, keeps = next(numbers), recipe in networks and split is not whole
        seed = splitter.seed * 1000 + number
        return maker.trial(recipe, split, seed, whole, name=str(number), keeps_epochs=keeps)

    for recipe in networks + linear:
        trials = tuple(trial(recipe, split) for split in splits)
        copies = refits * (2 if recipe.hidden else 1)
        yield Candidate(trials, tuple(trial(recipe, whole) for _ in range(copies)))
