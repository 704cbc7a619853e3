"""Carrying out a `Plan`: run its trials, combine their fits, and score the model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from xnn.model import Model
from xnn.model.learnt import LearntRows, row_hashes
from xnn.model.metrics import METRICS, score, score_name, scores
from xnn.model.predictions import Predictions
from xnn.model.serialization import serialize
from xnn.training import Progress
from xnn.training.run import ProgressCallback
from xnn.workflows.ensemble import at_best_epoch, blend
from xnn.workflows.importance import HeldOut, permutation_importance
from xnn.workflows.plan import Plan
from xnn.workflows.runner import Runner
from xnn.workflows.sources import Sets
from xnn.workflows.trials import Fit, Trial
from xnn_backends import Backend

LEAST_RESIDUALS = 50
MOST_SCORED = 10_000  # of the training examples, evenly spaced
# A few held-out examples can favour a network that has hardly begun, so a refit takes at least:
LEAST_REFIT_STEPS = 100
NO_NEW_ROWS = (
    "The starting model had learnt from these rows already, so none of them can score it. Give "
    "--test with new rows for a score."
)

# Starts a progress bar with a title, and gives the means to move it.
Bars = Callable[[str], ProgressCallback]


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """A trained model. `by_split` holds, for each split, a model that has not seen its held rows.

    `predictions` are for those of "test", "validation" and "training" that it has, in that order.
    """

    sets: Sets
    plan: Plan
    model: Model
    by_split: list[Model]
    history: Progress  # of the first network
    predictions: dict[str, Predictions]
    refit_epochs: int | None = None
    linear: Predictions | None = None  # a linear model's, for the validation rows
    importance: dict[str, float] = field(default_factory=dict)  # of a table's columns
    notes: list[str] = field(default_factory=list)

    @property
    def judged_on(self) -> str:
        """The set whose score is the fairest one to quote."""
        return next(iter(self.predictions))

    @property
    def has_score(self) -> bool:
        """False if a model was fine-tuned on rows that it had all learnt before."""
        return NO_NEW_ROWS not in self.notes

    @property
    def best_epoch(self) -> int:
        history = self.history
        return history.best_epoch or (
            int(np.argmax(history.scores)) + 1 if len(history.scores) > 1 else history.epoch
        )

    def summary(self) -> dict[str, Any]:
        plan, history, quoted = self.plan, self.history, scores(self.predictions[self.judged_on])
        return {
            **(quoted if self.has_score else dict.fromkeys(quoted)),
            "judged_on": self.judged_on,
            "task": "regression" if self.sets.is_regression else "classes",
            "metric": plan.setup.metric,
            "scores": {name: score(one) for name, one in self.predictions.items()},
            "folds": sum(bool(len(split.held)) for split in plan.splits),
            "linear": self.linear and scores(self.linear),
            "importance": self.importance,
            "epochs": len(history.losses),
            "best_epoch": self.best_epoch,
            "losses": history.losses,
            "validation_scores": history.scores,
            "recipe": serialize(plan.recipe)[0],
            "notes": self.notes,
            "seed": plan.setup.seed,
            "data": plan.setup.record.get("data"),
        }


def carry_out(sets: Sets, plan: Plan, runner: Runner, bars: Bars | None = None) -> TrainingResult:
    """Train the plan's networks and combine them. `scored` completes the result."""

    def run(groups: Sequence[Sequence[Trial]], title: str) -> list[list[Fit]]:
        trials = [trial for group in groups for trial in group]
        fits = iter(runner.run(trials, bars(title) if bars else None) if trials else ())
        return [list(islice(fits, len(group))) for group in groups]

    fits = run([candidate.trials for candidate in plan.candidates], "Training")
    fits = [at_best_epoch(sets, plan.setup, own, runner) for own in fits]
    result = (_ensemble if plan.is_ensemble else _networks)(sets, plan, fits, run)
    earlier = (plan.start and plan.start.learnt) or LearntRows()
    is_whole = plan.is_ensemble or result.refit_epochs is not None
    hashes = row_hashes(sets.x[: len(sets.train)])[
        slice(None) if is_whole else plan.splits[0].train
    ]
    learnt = None if plan.start and not plan.start.learnt else earlier.adding(hashes)
    return replace(result, model=replace(result.model, learnt=learnt))


# Trains groups of trials under a title, and gives their fits in the same groups.
Run = Callable[[Sequence[Sequence[Trial]], str], list[list[Fit]]]


def _ensemble(sets: Sets, plan: Plan, fits: list[list[Fit]], run: Run) -> TrainingResult:
    common, history = plan.setup.outputs, fits[0][0].history
    chosen = blend(sets, common, fits, plan.setup.seed)
    wanted = [
        [_as_far_as(own[0], refit) for refit in candidate.refits if weight]
        for candidate, own, weight in zip(plan.candidates, fits, chosen.weights, strict=True)
    ]
    refits = run(wanted, "Refitting")

    def model_of(fits: Sequence[Sequence[Fit]]) -> Model:
        return Model(
            sets.inputs, chosen.members(fits, common), chosen.outputs, averages_logits=True
        )

    model = model_of([again or first for again, first in zip(refits, fits, strict=True)])
    by_split = [model_of([[fit] for fit in column]) for column in zip(*fits, strict=True)]
    assert history is not None
    predictions = {"validation": chosen.held}
    return TrainingResult(sets, plan, model, by_split, history, predictions, linear=chosen.linear)


def _networks(sets: Sets, plan: Plan, fits: list[list[Fit]], run: Run) -> TrainingResult:
    """One network, or each member of the model that is fine-tuned."""
    first, history = _joined(sets, plan, fits), fits[0][0].history
    assert history is not None
    result = TrainingResult(sets, plan, first, [first], history, {})
    if plan.candidates[0].refits:
        pairs = zip(plan.candidates, fits, strict=True)
        refits = run([[_as_far_as(fit, one.refits[0])] for one, (fit,) in pairs], "Refitting")
        epochs = last.epoch if (last := refits[0][0].history) else None
        result = replace(result, model=_joined(sets, plan, refits), refit_epochs=epochs)
    if sets.is_regression and len(held := plan.splits[0].held):
        predictions = first.predictions(sets.take(held))
        model = _with_residuals(result.model, predictions)
        result = replace(result, model=model, predictions={"validation": predictions})
    return result


def _joined(sets: Sets, plan: Plan, fits: list[list[Fit]]) -> Model:
    """The one fit's model; or the starting model, with each member's parameters from its fit."""
    if plan.start is None:
        return fits[0][0].model(sets.inputs)
    members = [
        replace(old, parameters=fit.member.parameters)
        for old, (fit,) in zip(plan.start.members, fits, strict=True)
    ]
    return replace(plan.start, members=tuple(members), outputs=plan.setup.outputs, html=None)


def _as_far_as(fit: Fit, refit: Trial) -> Trial:
    """The `refit`, stopped at the epoch that did best in the first `fit`."""
    assert fit.history is not None
    steps = math.ceil(len(refit.split.train) / refit.recipe.batch_size)
    best = fit.history.best_epoch or fit.history.epoch
    return replace(refit, last_epoch=max(best, LEAST_REFIT_STEPS // steps))


def _with_residuals(model: Model, held: Predictions) -> Model:
    """A model that has residuals keeps them, unless enough rows were held out to replace them."""
    if model.outputs.residuals is not None and len(held.data) < LEAST_RESIDUALS:
        return model
    outputs = model.outputs.encode(held.predicted, np.float64)
    return replace(model, outputs=model.outputs.with_residuals(outputs, held.labels))


def scored(result: TrainingResult, backend: Backend, with_importance: bool) -> TrainingResult:
    """The `result` with its model on the `backend`, its predictions for each set, and its notes."""
    sets, plan, model = result.sets, result.plan, replace(result.model, device=backend)
    split, notes = plan.splits[0], sets.notes + result.notes
    predictions = {"test": model.predictions(sets.test)} if sets.test else {}
    if len(split.held):
        first = replace(result.by_split[0], device=backend)
        known = result.predictions.get("validation")
        predictions["validation"] = known or first.predictions(sets.take(split.held))
    rows = np.arange(len(sets.train)) if plan.is_ensemble or result.refit_epochs else split.train
    predictions["training"] = model.predictions(sets.take(rows[:: -(-len(rows) // MOST_SCORED)]))
    if plan.start is not None:
        is_unscored = len(predictions) == 1 and plan.start.learnt is not None
        notes.append(NO_NEW_ROWS if is_unscored else _starting_score(plan.start, predictions))
    importance = {}
    if with_importance and len(split.held) and sets.inputs.image_shape is None:
        parts = [
            HeldOut(model, sets.x[split.held], sets.labels(split.held))
            for model, split in zip(result.by_split, plan.splits, strict=True)
        ]
        importance = permutation_importance(parts, plan.setup.seed, backend)
    return replace(result, model=model, predictions=predictions, importance=importance, notes=notes)


def _starting_score(start: Model, predictions: dict[str, Predictions]) -> str:
    name, fairest = next(iter(predictions.items()))
    metric, before = METRICS[score_name(start.classes is None)], start.predictions(fairest.data)
    shown = metric.show(score(before))
    return f"On the {name} set, the starting model's {metric.title} was {shown}."
