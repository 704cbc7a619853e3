"""Planning a sweep: a candidate for each choice of settings, with a trial on each fold and seed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xnn.errors import XnnError
from xnn.model.metrics import check_metric
from xnn.options import Data, SweepOptions
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.workflows.plan.plan import Plan, Scenario, cross_validation, one_split
from xnn.workflows.plan.recipes import default_recipe
from xnn.workflows.plan.record import as_text
from xnn.workflows.plan.space import Settings, check_count, settings_in
from xnn.workflows.plan.trials import Candidate, Trial, TrialMaker
from xnn.workflows.prepare.pictures import embed, picture_settings
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split, check_sizes, random_subset
from xnn.workflows.prepare.splitters import Splitters, find_splitters
from xnn.workflows.prepare.task import choose_task, implies_regression
from xnn_backends import Backend

VALIDATION_FRACTION = 0.2
# Plain accuracy would crown a model that always names a class that is far the commonest.
CLASS_METRIC = "balanced_accuracy"


@dataclass(frozen=True, eq=False)
class Search:
    """What a sweep is asked to do: the `choices` of settings to try on the `source`."""

    source: Data
    choices: Sequence[Settings]
    options: SweepOptions

    @classmethod
    def of(cls, source: Data, space: Mapping[str, Any], options: SweepOptions) -> "Search":
        if "folds" in options and options.keys() & {"validation", "validation_fraction"}:
            raise XnnError("give --folds or a validation set or fraction, not both")
        if "exposure" in options:
            space = {"loss": "poisson", **space}
        choices = settings_in(space, options.get("samples"), options.get("seed", 0))
        return cls(source, choices, options)

    @property
    def losses(self) -> set[Any]:
        return {settings.get("loss") for settings in self.choices}

    @property
    def reading(self) -> Any:
        """The options by which the source is read, so that pictures serve every choice."""
        return self.options | picture_settings(self.choices)

    @property
    def asked(self) -> dict[str, str]:
        """All that decides the problem and the splits, as text."""
        return as_text({**self.reading, "losses for values": implies_regression(self.losses)})


def plan_search(rows: Rows, search: Search, backend: Backend) -> tuple[Rows, Plan]:
    """Plan all but the trials. Embeddings of photographs use the `backend`."""
    options = search.options
    rows = choose_task(rows, options, search.losses)
    rows, splitters = find_splitters(rows, options)
    embed(rows, backend)
    problem = rows.problem
    heads = {head_for(problem.outputs.task, loss) for loss in search.losses}
    usual = "r2" if problem.is_regression else CLASS_METRIC
    usual = "pinball" if all(head.quantile for head in heads) else usual
    metric = check_metric(options.get("metric", usual), problem.is_regression, heads)
    plan = Plan.of(rows, [_scenario(rows, splitters, options)], problem.outputs, metric, options)
    return rows, replace(plan, record=replace(plan.record.with_checksums(rows), asked=search.asked))


def _scenario(rows: Rows, splitters: Splitters, options: SweepOptions) -> Scenario:
    if "folds" in options:
        is_number = isinstance(options["folds"], int)
        splitter = splitters.leading if is_number else splitters.for_given_folds
        return cross_validation(rows, splitter, options["folds"])
    scenario = one_split(rows, splitters.leading, options, VALIDATION_FRACTION)
    [split], least = scenario.splits, 2 if rows.problem.is_regression else 1  # R² needs two rows
    if not (rows.validation or (len(split.held) >= least and len(split.train))):
        fraction = options.get("validation_fraction", VALIDATION_FRACTION)
        raise XnnError(
            f"holding out {fraction:g} of {len(rows.train):,} examples leaves too few to train "
            "or score on: change --validation-fraction, or give --folds or --validation"
        )
    return scenario


class Sweep:
    """The `runs` of a search: each one's trial, with its settings and its fold.

    The `earlier` plan may hold trials of earlier commands. Those are kept as they are, and further
    seeds of a choice get its stored recipe, so that new defaults cannot change a sweep.
    """

    def __init__(self, rows: Rows, earlier: Plan, search: Search) -> None:
        [self.scenario], seeds = earlier.scenarios, search.options.get("seeds", 1)
        splits, choices, first_seed = self.scenario.splits, search.choices, rows.problem.seed
        check_count(len(choices) * seeds * len(splits))
        if sizes := [one["size"] for one in choices if one.get("size") is not None]:
            check_sizes(sizes, min(len(split.train) for split in splits))
        self.rows, self._maker = rows, TrialMaker(rows, self.scenario.splitter.for_encoders)
        self._subsets: dict[tuple[Split, int, int], Split] = {}
        common = repr(earlier.record.values).encode()
        self._digests = [hashlib.sha256(common + split.train.tobytes()) for split in splits]

        stored = {trial.name: trial for trial in earlier.trials}
        firsts = (stored.get(self._name(settings, first_seed, 0)) for settings in choices)
        recipes = [
            first.recipe if first else self.default_recipe(settings)
            for first, settings in zip(firsts, choices, strict=True)
        ]
        self.runs: dict[Trial, tuple[Settings, int]] = {}
        for fold, split in enumerate(splits):  # so that few folds are in use at once
            for settings, recipe in zip(choices, recipes, strict=True):
                for seed in range(first_seed, first_seed + seeds):
                    name = self._name(settings, seed, fold)
                    trial = stored.get(name) or self._trial(recipe, settings, split, seed, name)
                    self.runs[trial] = settings, fold

        by_choice: dict[str, list[Trial]] = {}
        for trial, (settings, _) in self.runs.items():
            by_choice.setdefault(repr(settings), []).append(trial)
        others = ([t for t in one.trials if t not in self.runs] for one in earlier.candidates)
        candidates = tuple(Candidate(tuple(one)) for one in (*others, *by_choice.values()) if one)
        self.plan = replace(earlier, scenarios=(replace(self.scenario, candidates=candidates),))

    def on_all_rows(self, trial: Trial) -> Trial:
        """The same network with nothing held out."""
        return self._trial(trial.recipe, self.runs[trial][0], self.rows.whole, trial.seed, None)

    def default_recipe(self, settings: Settings) -> Recipe:
        """The defaults of `xnn train`, but no early stop: the fold must not choose the epoch."""
        given = {name: value for name, value in settings.items() if name != "size"}
        recipe = default_recipe(self.rows.problem, len(self.scenario.splits[0].train), given)
        return replace(recipe, patience=given.get("patience"))

    def _name(self, settings: Settings, seed: int, fold: int) -> str:
        """A hash of all that decides a run, by which the journal knows it."""
        digest = self._digests[fold].copy()
        digest.update(repr((sorted(as_text(settings).items()), seed, fold)).encode())
        return digest.hexdigest()[:24]

    def _trial(
        self, recipe: Recipe, settings: Settings, split: Split, seed: int, name: str | None
    ) -> Trial:
        own, seed = split, seed % 2**32
        if (size := settings.get("size")) is not None:
            subset = split.train[random_subset(len(split.train), size, seed)]
            own = self._subsets.setdefault((split, size, seed), Split(subset, split.held))
        return self._maker.trial(recipe, own, seed, scaled_on=split, name=name)
