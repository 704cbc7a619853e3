"""A trained model with its scores, and which of them is the one to quote."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from xnn import __version__
from xnn.arrays import sample_of
from xnn.model import Model
from xnn.model.metrics import (
    METRICS,
    by_target,
    row_losses,
    score,
    score_name,
    scores,
    usual_metric,
)
from xnn.model.predictions import Predictions
from xnn.model.serialization import serialize
from xnn.training import Progress
from xnn.workflows.combine.importance import held_out_samples, permutation_importance
from xnn.workflows.combine.thresholds import decision_summary
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters import ByColumn
from xnn.workflows.series.backtests import Backtests
from xnn_backends import Backend

MOST_SCORED = 2000  # of the training examples, evenly spaced
LEAST_GAP = 0.05  # of the loss, below which two scores say the same
LEAST_SKILL = 0.05  # the share of a constant's squared error that a model must explain
NO_NEW_ROWS = (
    "The starting model had learnt from these rows already, so none of them can score it. Give "
    "--test with new rows for a score."
)


@dataclass(frozen=True, eq=False)
class Validated:
    """The `predictions` for the rows that a scenario `held` out, and a `linear` model's.

    `by_split` holds, for each split, the model that predicted its rows.
    """

    scenario: Scenario
    held: np.ndarray
    predictions: Predictions
    by_split: list[Model]
    linear: Predictions | None = None

    def summary(self) -> dict[str, Any]:
        splitter = self.scenario.splitter
        about = {"split": splitter.kind, "column": splitter.column or None}
        return {**about, "folds": len(self.scenario.splits), **scores(self.predictions)}


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A trained model, and its `validations`: the scores worth quoting, the likeliest job first.

    `predictions` are for those of "test", "validation" and "training" that it has, in that order.
    """

    rows: Rows
    plan: Plan
    model: Model
    history: Progress  # of the first network
    validations: list[Validated]
    refit_epochs: int | None = None
    predictions: dict[str, Predictions] = field(default_factory=dict)
    importance: Callable[[], dict[str, float]] = dict  # of a table's columns, found when asked for
    notes: list[str] = field(default_factory=list)
    backtests: Backtests | None = None  # of a model that reads each series' past

    @property
    def judged_on(self) -> str:
        """The set whose score is the fairest one to quote."""
        return next(iter(self.predictions))

    @property
    def scenario(self) -> Scenario:
        """The scenario whose score is quoted."""
        return self.validations[0].scenario if self.validations else self.plan.scenarios[0]

    @property
    def learnt_rows(self) -> np.ndarray:
        """The rows that the final model was trained on."""
        is_whole = self.plan.is_ensemble or self.refit_epochs is not None
        return (self.rows.whole if is_whole else self.plan.scenarios[0].splits[0]).train

    @property
    def has_score(self) -> bool:
        """False if a model was fine-tuned on rows that it had all learnt before."""
        start = self.plan.start
        return start is None or start.learnt is None or self.judged_on != "training"

    @property
    def leading_metric(self) -> str:
        plan = self.plan
        return (
            plan.metric if plan.is_metric_given else usual_metric(self.predictions[self.judged_on])
        )

    @property
    def best_epoch(self) -> int:
        history = self.history
        return history.best_epoch or (
            int(np.argmax(history.scores)) + 1 if len(history.scores) > 1 else history.epoch
        )

    def promise(self) -> dict[str, Any]:
        """What the model's file says of its training."""
        predictions = self.predictions[self.judged_on]
        quoted, validations = scores(predictions), [one.summary() for one in self.validations]
        return {
            **(quoted if self.has_score else dict.fromkeys(quoted)),
            "judged_on": self.judged_on,
            "leading_metric": self.leading_metric,
            "by_target": by_target(predictions) if self.has_score else {},
            "split": validations[0]["split"] if validations else None,
            "validations": validations,
            **about_training(self.plan.problem),
        }

    def summary(self) -> dict[str, Any]:
        """The scores and settings as JSON data, without the slow `importance`."""
        plan, history = self.plan, self.history
        first = self.validations[0] if self.validations else None
        return {
            **self.model.training,
            "metric": plan.metric,
            "scores": {name: score(one) for name, one in self.predictions.items()},
            "folds": len(first.scenario.splits) if first else 0,
            "linear": first and first.linear and scores(first.linear),
            "forecast": plan.series
            and self.backtests
            and plan.series.summary() | self.backtests.summary(),
            "importance": None,
            **decision_summary(self.model.outputs),
            "epochs": len(history.losses),
            "best_epoch": self.best_epoch,
            "losses": history.losses,
            "validation_scores": history.scores,
            "recipe": serialize(plan.recipe)[0],
            "notes": self.notes,
            "seed": plan.problem.seed,
            "data": plan.record.values.get("data"),
            "read_in_parts": self.rows.table is not None,
        }


def about_training(problem: Problem) -> dict[str, Any]:
    task = "regression" if problem.is_regression else "classes"
    return {"task": task, "rows": problem.size, "release": __version__}


def scored(result: TrainingResult, backend: Backend) -> TrainingResult:
    """The `result` with its model on the `backend`, its predictions for each set, and its notes."""
    rows, model = result.rows, replace(result.model, device=backend)
    validations, learnt = _worth_quoting(result.validations, result.plan), result.learnt_rows
    predictions = {"test": model.predictions(rows.test)} if rows.test else {}
    samples = []
    if validations:
        predictions["validation"] = validations[0].predictions
        # A model that has learnt nothing about new groups cannot tell which columns matter.
        telling = next((one for one in validations if _has_learnt(one)), validations[0])
        samples = held_out_samples(rows, telling.by_split, telling.scenario.splits)
    predictions["training"] = model.predictions(
        rows.take(learnt[sample_of(len(learnt), MOST_SCORED)])
    )
    result = replace(
        result,
        model=model,
        validations=validations,
        predictions=predictions,
        importance=cache(partial(permutation_importance, samples, backend)),
        notes=rows.notes + result.notes,
    )
    if (start := result.plan.start) is not None:
        result.notes.append(
            _starting_score(start, predictions) if result.has_score else NO_NEW_ROWS
        )
    return replace(result, model=replace(model, training=result.promise()))


def _worth_quoting(validations: list[Validated], plan: Plan) -> list[Validated]:
    """The score for the likeliest job, then the others, the worst first.

    Of two scores that say the same, one on random folds and one on unfamiliar rows, one will do.
    """
    if len(validations) < 2:
        return validations
    usual, quoted = validations[0], validations[plan.quoted]

    def says_more(one: Validated) -> bool:
        if usual.scenario.splitter.is_unfamiliar or usual not in (one, quoted):
            return True
        return _is_clearly_better(usual, quoted if one is usual else one)

    others = [one for one in validations if one is not quoted and says_more(one)]
    return [quoted, *sorted(others, key=lambda one: -row_losses(one.predictions).mean())]


def _has_learnt(validated: Validated) -> bool:
    found = scores(validated.predictions)
    return max(found.get("r2") or 0, 2 * (found.get("auc") or 0) - 1) > LEAST_SKILL


def _is_clearly_better(usual: Validated, cautious: Validated) -> bool:
    """Whether `usual` has a lower loss on the same rows, by two standard errors and `LEAST_GAP`."""
    both, in_usual, in_cautious = np.intersect1d(usual.held, cautious.held, return_indices=True)
    if not len(both):
        return True
    splitter, losses = cautious.scenario.splitter, row_losses(cautious.predictions)[in_cautious]
    assert isinstance(splitter, ByColumn)
    gaps, blocks = (
        losses - row_losses(usual.predictions)[in_usual],
        splitter.independent_blocks(both),
    )
    error = np.linalg.norm(np.bincount(blocks, gaps - gaps.mean())) / len(gaps)
    return bool(gaps.mean() > max(min(2 * error, losses.mean() / 2), LEAST_GAP * losses.mean()))


def _starting_score(start: Model, predictions: dict[str, Predictions]) -> str:
    name, fairest = next(iter(predictions.items()))
    metric, before = METRICS[score_name(start.classes is None)], start.predictions(fairest.data)
    shown = metric.show(score(before))
    return f"On the {name} set, the starting model's {metric.title} was {shown}."
