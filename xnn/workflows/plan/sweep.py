"""Planning a sweep: each choice of settings, on each seed and fold."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xnn.errors import XnnError
from xnn.model.metrics import check_metric
from xnn.options import Data, SweepOptions
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.upgrade.runs import AS_RELEASED, released_defaults, released_journal_keys
from xnn.workflows.plan.plan import cross_validation, most_cautious, one_split
from xnn.workflows.plan.recipes import default_recipe
from xnn.workflows.plan.space import Settings, check_count, settings_in
from xnn.workflows.plan.trials import Trial, TrialMaker
from xnn.workflows.prepare.dependence import splitters
from xnn.workflows.prepare.features import embed
from xnn.workflows.prepare.problem import Setup, as_text, own_maths
from xnn.workflows.prepare.rows import Sets, load_sets
from xnn.workflows.prepare.sizing import picture_settings
from xnn.workflows.prepare.splits import Split, Splitter, check_sizes, random_subset
from xnn.workflows.prepare.task import choose_task, implies_regression
from xnn.workflows.run.devices import local_backend
from xnn.workflows.run.store import Store
from xnn_data import DataError, Dataset

VALIDATION_FRACTION = 0.2
# Plain accuracy would crown a model that always names a class that is far the commonest.
CLASS_METRIC = "balanced_accuracy"


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """What a sweep's folder keeps. `asked` has each option that was given, as text."""

    setup: Setup
    asked: dict[str, str]
    splitter: Splitter
    splits: tuple[Split, ...]
    trials: tuple[Trial, ...]
    has_own_splits: bool  # and not those of the user's splitter or validation set
    is_released: bool = False  # whether 0.2.0 began it, whose defaults it then keeps


class Sweep:
    """The `runs` of a sweep: each one's trial, with its settings and its fold.

    Those that the `stored` plan of an earlier command holds are taken from it as they are.
    """

    def __init__(self, sets: Sets, stored: SweepPlan, store: Store | None = None) -> None:
        self.sets, self.setup, self.splits, self.store = sets, stored.setup, stored.splits, store
        self.runs: dict[Trial, tuple[Settings, int]] = {}
        self._stored, self._known = stored, {trial.name: trial for trial in stored.trials}
        self._maker = TrialMaker(sets, stored.splitter)
        self.splitter = stored.splitter if stored.has_own_splits else None
        self._subsets: dict[tuple[Split, int, int], Split] = {}

    def add(self, choices: Sequence[Settings], seeds: int) -> None:
        """Add the runs, fold by fold, so that few folds are in use at once."""
        check_count(len(choices) * seeds * len(self.splits))
        if sizes := [one["size"] for one in choices if one.get("size") is not None]:
            check_sizes(sizes, min(len(split.train) for split in self.splits))
        recipes = [self._recipe(settings) for settings in choices]
        for fold, split in enumerate(self.splits):
            common = hashlib.sha256(repr(self.setup.record).encode() + split.train.tobytes())
            for settings, recipe in zip(choices, recipes, strict=True):
                for seed in range(self.setup.seed, self.setup.seed + seeds):
                    digest = common.copy()
                    digest.update(repr((sorted(as_text(settings).items()), seed, fold)).encode())
                    name = digest.hexdigest()[:24]
                    trial = self._known.get(name) or self._trial(
                        recipe, settings, split, seed, name
                    )
                    self.runs[trial] = settings, fold

    def plan(self) -> SweepPlan:
        earlier = [trial for trial in self._stored.trials if trial not in self.runs]
        return replace(self._stored, trials=(*earlier, *self.runs))

    def finished(self, store: Store) -> dict[Trial, dict[str, Any]]:
        """The entry of each run that the store's journal holds."""
        if not (journal := store.journal()):
            return {}
        if not self._stored.is_released:
            return {trial: journal[trial.name] for trial in self.runs if trial.name in journal}
        runs = [(trial, own.get("size"), fold) for trial, (own, fold) in self.runs.items()]
        old_keys = released_journal_keys(self.sets, self.splits, self.setup.seed, runs)
        pairs = zip(self.runs, old_keys, strict=True)
        found = {trial: journal.get(str(trial.name)) or journal.get(old) for trial, old in pairs}
        return {trial: entry for trial, entry in found.items() if entry}

    @cached_property
    def held_out(self) -> list[Dataset]:
        return [self.sets.take(split.held) for split in self.splits]

    def on_all_rows(self, trial: Trial) -> Trial:
        """The same network with nothing held out."""
        return self._trial(trial.recipe, self.runs[trial][0], self.sets.every_row, trial.seed, None)

    def _recipe(self, settings: Settings) -> Recipe:
        """The defaults of `xnn train`, but no early stop: the fold must not choose the epoch."""
        given = {name: value for name, value in settings.items() if name != "size"}
        rows = len(self.splits[0].train)
        earlier = released_defaults(self.sets, rows, given) if self._stored.is_released else {}
        recipe = default_recipe(self.sets, rows, earlier | given)
        return replace(recipe, patience=given.get("patience"))

    def _trial(
        self, recipe: Recipe, settings: Settings, split: Split, seed: int, name: str | None
    ) -> Trial:
        own, seed = split, seed % 2**32
        if (size := settings.get("size")) is not None:
            rows = split.train[random_subset(len(split.train), size, seed)]
            own = self._subsets.setdefault((split, size, seed), Split(rows, split.held))
        return self._maker.trial(recipe, own, seed, scaled_on=split, name=name)


def plan_sweep(
    data: Data, space: Mapping[str, Any], options: SweepOptions, stores: Sequence[Store]
) -> Sweep:
    """Check everything, and list the runs.

    The plan is that of the first of the `stores` with some of them, on the same data and options.
    """
    if "folds" in options and options.keys() & {"validation", "validation_fraction"}:
        raise XnnError("give --folds or a validation set or fraction, not both")
    if "exposure" in options:
        space = {"loss": "poisson", **space}
    choices = settings_in(space, options.get("samples"), options.get("seed", 0))
    reading: Any = options | picture_settings(choices)
    losses = {one.get("loss") for one in choices}
    asked = as_text({**reading, "losses for values": implies_regression(losses)})
    custom, seeds = own_maths([list(one.values()) for one in choices]), options.get("seeds", 1)
    for store in (one for one in stores if one.has_plan):
        with suppress(XnnError, DataError):  # it is another sweep's
            if (stored := store.load_plan(SweepPlan, custom)).asked == asked:
                sweep = Sweep(stored.setup.read(data, options), stored, store)
                embed(sweep.sets, local_backend(options))
                sweep.add(choices, seeds)
                if len(stores) == 1 or sweep.finished(store):
                    return sweep

    def planned(options: SweepOptions, is_released: bool) -> Sweep:
        sweep = _new_sweep(data, options, choices, asked, is_released)
        sweep.add(choices, seeds)
        sweep.store = next((store for store in stores if sweep.finished(store)), None)
        return sweep

    if any(store.journal() and not store.has_plan for store in stores):
        with suppress(XnnError, DataError):
            if (sweep := planned(options | AS_RELEASED, True)).store:
                return sweep
    return planned(options, False)


def _new_sweep(
    data: Data,
    options: SweepOptions,
    choices: Sequence[Settings],
    asked: dict[str, str],
    is_released: bool,
) -> Sweep:
    reading: Any = options | picture_settings(choices)
    sets = choose_task(load_sets(data, reading), options, {one.get("loss") for one in choices})
    embed(sets, local_backend(options))
    usual = "r2" if sets.is_regression else CLASS_METRIC
    heads = {head_for(sets.outputs.task, one.get("loss")) for one in choices}
    usual = "pinball" if all(head.quantile for head in heads) else usual
    metric = check_metric(options.get("metric", usual), sets.is_regression, heads)
    setup = Setup.of(sets, sets.outputs, metric, options).with_checksums(sets)
    usual_splitter, unfamiliar = splitters(sets, options, setup.seed)
    is_own = isinstance(options.get("folds", 0), int) and not sets.validation
    splitter = most_cautious(usual_splitter, unfamiliar if is_own else unfamiliar[::-1])
    splits = tuple(_splits(sets, splitter, options))
    return Sweep(sets, SweepPlan(setup, asked, splitter, splits, (), is_own, is_released))


def _splits(sets: Sets, splitter: Splitter, options: SweepOptions) -> list[Split]:
    if "folds" in options:
        return cross_validation(sets, splitter, options["folds"])
    split = one_split(sets, splitter, options, VALIDATION_FRACTION)
    least = 2 if sets.is_regression else 1  # for R²
    if not (sets.validation or (len(split.held) >= least and len(split.train))):
        fraction = options.get("validation_fraction", VALIDATION_FRACTION)
        raise XnnError(
            f"holding out {fraction:g} of {len(sets.train):,} examples leaves too few to train "
            "or score on: change --validation-fraction, or give --folds or --validation"
        )
    return [split]
