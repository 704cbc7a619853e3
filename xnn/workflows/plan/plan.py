"""A `Plan` is everything that decides the outcome of a run, settled before training starts.

`new_model.py`, `fine_tuning.py` and `sweep.py` each make one, with the functions that are here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model, Outputs
from xnn.model.metrics import check_metric
from xnn.model.predictions import labels_of
from xnn.model.specialist import Familiar
from xnn.options import TaskOptions, TrainOptions
from xnn.training import Recipe
from xnn.training.recipe import head_for
from xnn.training.validation import LOSS
from xnn.workflows.plan.record import Record
from xnn.workflows.plan.trials import Candidate, Trial, ValidationRows
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split, given_splits
from xnn.workflows.prepare.splitters import Given, Splitter
from xnn.workflows.series.finding import SeriesLayout

VALIDATION_FRACTION = 0.1
# With fewer examples than this the held-out ones would be missed, and training twice is cheap.
REFIT_BELOW = 10_000
THRESHOLD_METRICS = ("f1", "balanced_accuracy")


@dataclass(frozen=True, eq=False)
class Scenario:
    """One kind of row to be predicted, the `splits` that hold such rows out, and its candidates.

    A specialist answers for the rows that are not `familiar` by any of these rules. A scenario
    after the first that has none is only scored.
    """

    splitter: Splitter
    splits: tuple[Split, ...]
    candidates: tuple[Candidate, ...] = ()
    familiar: tuple[Familiar, ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    """The networks to train: the model's own in the first scenario, and specialists in any others.

    An ensemble weighs its candidates by their held-out predictions, and a sweep ranks them.
    Otherwise each candidate is one network: a new one, or a member of `start` that is fine-tuned.

    Attributes:
        outputs: the problem's outputs, with the loss and the target scale of the final model.
        quoted: the place of the scenario that is likeliest to be the user's job.
        leak: a caution about any column that gives the target away.
        metric: chooses among epochs, or among a sweep's candidates.
        wants_threshold: whether that metric was given, depends on a threshold, and got none.
    """

    problem: Problem
    scenarios: tuple[Scenario, ...]
    outputs: Outputs
    metric: str
    is_metric_given: bool
    wants_threshold: bool
    record: Record
    is_ensemble: bool = False
    start: Model | None = None
    quoted: int = 0
    series: SeriesLayout | None = None  # if the model is to read each series' past
    leak: str = ""

    @classmethod
    def of(
        cls,
        rows: Rows,
        scenarios: Sequence[Scenario],
        outputs: Outputs,
        metric: str,
        options: Mapping[str, Any],
    ) -> "Plan":
        """The plan of these `scenarios`, with what follows from the `options` that were given."""
        first = scenarios[0].candidates
        record = Record.of(rows, vars(first[0].trials[0].recipe) if first else {}, options)
        is_given = "metric" in options
        wants = is_given and metric in THRESHOLD_METRICS and "threshold" not in options
        return cls(rows.problem, tuple(scenarios), outputs, metric, is_given, wants, record)

    @property
    def chooses_threshold(self) -> bool:
        """Whether the threshold that is best for the metric is to be found."""
        return self.wants_threshold and self.outputs.takes_threshold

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


def one_split(rows: Rows, splitter: Splitter, options: TaskOptions, usual: float) -> Scenario:
    """The scenario that holds out the validation set, or else a fraction of the training set."""
    if rows.validation:
        split = Split(rows.whole.train, len(rows.train) + np.arange(len(rows.validation)))
        return Scenario(Given.overruling(splitter), (split,))
    split = splitter.hold_out(options.get("validation_fraction", usual))
    return Scenario(splitter, (split.without(rows.problem.left_out),))


def cross_validation(
    rows: Rows, splitter: Splitter, folds: Any, used: int | None = None
) -> Scenario:
    """The scenario with so many `folds`, or with the user's own."""
    if isinstance(folds, int | np.integer):
        splits = splitter.folds(int(folds), used)
    else:
        splits = given_splits(folds, labels_of(rows.train), splitter.groups)
        splitter = Given.overruling(splitter)
    usable = (split.without(rows.problem.left_out) for split in splits)
    if not (splits := [split for split in usable if len(split.train) and len(split.held)]):
        raise XnnError("too few rows have a weight above 0 to train on some and hold others out")
    return Scenario(splitter, tuple(splits))


def metric_for(problem: Problem, options: TaskOptions, loss: Any) -> str:
    """The metric that chooses epochs: the one given, or else the loss that is trained.

    The task's usual loss goes by the name of its metric, but images use the Brier score.
    """
    head = head_for(problem.outputs.task, loss)
    if "metric" in options:
        return check_metric(options["metric"], problem.is_regression, [head])
    if head != head_for(problem.outputs.task, None):
        return LOSS
    return "r2" if problem.is_regression else "brier" if problem.inputs.image_shape else "log_loss"


def epoch_metric(outputs: Outputs, metric: str) -> str:
    """The `metric`, or the log loss if that metric is best served by moving the threshold."""
    return "log_loss" if outputs.takes_threshold and metric in THRESHOLD_METRICS else metric


def wants_refit(rows: Rows, scenario: Scenario, options: TrainOptions) -> bool:
    """Whether to train one network anew on all rows: if they are few, or the latest are out."""
    are_missed = len(rows.train) < REFIT_BELOW or scenario.splitter.is_forward
    are_held_out = len(scenario.splits[0].train) < len(rows.whole.train)
    return are_held_out and options.get("refit", are_missed)


def one_network(
    rows: Rows, trial: Trial, refit: Trial | None, held: np.ndarray, metric: str
) -> Candidate:
    """A network that keeps its best epoch on the rows `held`. Any `refit` stops at that epoch."""
    metric = epoch_metric(rows.problem.outputs, metric)
    trial = replace(trial, monitor=ValidationRows.of(rows, held, metric))
    if refit is None:
        return Candidate((trial,))
    name = "refit" if trial.name == "0" else f"refit-{trial.name}"
    refit = replace(refit, name=name, recipe=replace(trial.recipe, patience=None))
    return Candidate((trial,), (refit,))
