"""Carrying out a `Plan`, in a way that can be broken off and resumed."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from xnn.errors import DivergenceError
from xnn.model import Model
from xnn.model.metrics import METRICS, score, score_name, scores
from xnn.model.predictions import Predictions
from xnn.training import Progress
from xnn.training.parallel import run_in_parallel
from xnn.training.run import Report
from xnn.workflows.checkpoints import Checkpoint, checkpoint_path, remove_checkpoints
from xnn.workflows.ensemble import combine
from xnn.workflows.folders import MODEL, save_model
from xnn.workflows.importance import HeldOut, permutation_importance
from xnn.workflows.plan import Plan
from xnn.workflows.problem import Trial
from xnn.workflows.trainer import Outcome, Trainer
from xnn_backends import Backend

CHECKPOINT_SECONDS = 5
LEAST_RESIDUALS = 50
MOST_SCORED = 10_000  # of the training examples, evenly spaced
# A few held-out examples can favour a network that has hardly begun, so a refit takes at least:
LEAST_REFIT_STEPS = 100

# Starts a progress bar with a title, and gives the means to move it.
Bars = Callable[[str], Report]


@dataclass(frozen=True, eq=False)
class TrainingResult:
    plan: Plan
    model: Model
    history: Progress  # of the first network
    refit_epochs: int | None
    predictions: dict[str, Predictions]  # on those of "test", "validation" and "training" it had
    linear: Predictions | None  # a linear model's, on the validation examples
    importance: dict[str, float]  # of a table's columns, if there is a folder for the report
    notes: list[str]

    @property
    def judged_on(self) -> str:
        """The set whose score is the fairest one to quote."""
        return next(iter(self.predictions))

    @property
    def best_epoch(self) -> int:
        history = self.history
        return history.best_epoch or (
            int(np.argmax(history.scores)) + 1 if len(history.scores) > 1 else history.epoch
        )

    def summary(self) -> dict[str, Any]:
        plan, history = self.plan, self.history
        return {
            **scores(self.predictions[self.judged_on]),
            "judged_on": self.judged_on,
            "task": "regression" if plan.problem.is_regression else "classes",
            "metric": plan.problem.metric,
            "scores": {name: score(one) for name, one in self.predictions.items()},
            "folds": plan.problem.folds,
            "linear": self.linear and scores(self.linear),
            "importance": self.importance,
            "epochs": len(history.losses),
            "best_epoch": self.best_epoch,
            "losses": history.losses,
            "validation_scores": history.scores,
            "recipe": plan.record(plan.trials[0])["recipe"],
            "notes": self.notes,
        }


def carry_out(
    plan: Plan, folder: Path | None, device: str | Backend, bars: Bars | None = None
) -> TrainingResult:
    """Train, from any checkpoints in `folder`. The model is saved there before it is scored."""
    problem, scheduler = plan.problem, plan.options.get("scheduler")
    trainer = Trainer(problem, "cpu" if scheduler else device)
    predictor = trainer.backend
    trainer.choose_device(plan.trials)

    def run(trials: dict[int | str, Trial], title: str) -> list[Outcome]:
        report = bars(title) if bars else lambda done: None
        seconds = plan.options.get("checkpoint_seconds", CHECKPOINT_SECONDS)
        checkpoints = [
            Checkpoint(checkpoint_path(folder, name), plan.record(trial), seconds)
            if folder
            else None
            for name, trial in trials.items()
        ]
        outcomes = _run_all(trainer, [*trials.values()], checkpoints, scheduler, device, report)
        if error := next((one.error for one in outcomes if one.error), None):
            if folder:  # they lead nowhere, and would stand in the way of a new attempt
                remove_checkpoints(folder)
            raise DivergenceError(error)
        return outcomes

    outcomes: Any = run(dict(enumerate(plan.trials)), "Training")
    history, examples = outcomes[0].progress, trainer.training_set(plan.trials[0])
    model = _joined(problem.start, outcomes, predictor)
    by_fold, validation, linear, refit_epochs = [model] * problem.folds, None, None, None
    if problem.ensemble:
        models = [outcome.model for outcome in outcomes]
        model, validation, linear, by_fold = combine(problem, examples, plan.trials, models)
        model = replace(model, device=predictor)
    elif plan.refit:
        refits = map(partial(_refit, len(problem.data)), plan.trials, outcomes)
        names = ["refit", *(f"refit-{place}" for place in range(1, len(outcomes)))]
        outcomes = run(dict(zip(names, refits, strict=True)), "Refitting")
        model, refit_epochs = (
            _joined(problem.start, outcomes, predictor),
            outcomes[0].progress.epoch,
        )
    if problem.folds == 1 and problem.is_regression:
        validation = by_fold[0].predictions(problem.held_out(0))
        model = _with_residuals(model, validation)
    notes = problem.notes + (save_model(model, folder / MODEL) if folder else [])

    predictions = {"test": model.predictions(problem.test)} if problem.test else {}
    if problem.folds:
        predictions["validation"] = validation or by_fold[0].predictions(problem.held_out(0))
    rows = problem.training_rows(None if plan.refit or problem.ensemble else plan.trials[0].fold)
    rows = rows[:: -(-len(rows) // MOST_SCORED)]
    predictions["training"] = model.predictions(problem.data.take(rows))
    if problem.start is not None:
        fairest = next(iter(predictions.values()))
        metric, before = (
            METRICS[score_name(problem.is_regression)],
            problem.start.predictions(fairest.data),
        )
        notes.append(
            f"On the {next(iter(predictions))} set, the starting model's {metric.title} was "
            f"{metric.show(score(before))}."
        )
    importance = {}
    if folder and problem.folds and problem.inputs.image_shape is None:
        parts = [
            HeldOut(one, *trainer.held_out(examples, fold)) for fold, one in enumerate(by_fold)
        ]
        importance = permutation_importance(parts, problem.seed)
    return TrainingResult(
        plan, model, history, refit_epochs, predictions, linear, importance, notes
    )


def _joined(start: Model | None, outcomes: list[Any], device: Backend) -> Model:
    """The first outcome's model; or `start`, with each member's parameters from its outcome."""
    if start is None:
        return replace(outcomes[0].model, device=device)
    trained = (outcome.model.members[0].parameters for outcome in outcomes)
    members = [
        replace(old, parameters=new) for old, new in zip(start.members, trained, strict=True)
    ]
    return replace(start, members=tuple(members), device=device, html=None)


def _refit(examples: int, trial: Trial, outcome: Any) -> Trial:
    """The same schedule on all the `examples`, as far as the epoch that did best."""
    steps, progress = math.ceil(examples / trial.recipe.batch_size), outcome.progress
    last = max(progress.best_epoch or progress.epoch, LEAST_REFIT_STEPS // steps)
    recipe = replace(trial.recipe, patience=None)
    return replace(trial, recipe=recipe, fold=None, monitored=False, last_epoch=last)


def _with_residuals(model: Model, held_out: Predictions) -> Model:
    """A model that has some keeps them, unless enough examples were held out to replace them."""
    if model.outputs.residuals is not None and len(held_out.data) < LEAST_RESIDUALS:
        return model
    outputs = model.outputs.encode(held_out.predicted, np.float64)
    return replace(model, outputs=model.outputs.with_residuals(outputs, held_out.labels))


def _run_all(
    trainer: Trainer,
    trials: list[Trial],
    checkpoints: list[Checkpoint | None],
    scheduler: str | None,
    device: str | Backend,
    report: Report,
) -> list[Outcome]:
    """With a `scheduler`, the trials that have no checkpoint yet go to its workers."""
    outcomes: dict[int, Outcome] = {}
    begun = [bool(one and one.path.exists()) for one in checkpoints]
    if scheduler and not all(begun):
        from xnn.workflows.cluster import on_cluster

        places = [place for place in range(len(trials)) if not begun[place]]
        with on_cluster(scheduler, trainer.problem, device) as run:
            for number, outcome in run([trials[place] for place in places], report):
                outcomes[places[number]] = outcome
                if (checkpoint := checkpoints[places[number]]) and outcome.progress:
                    checkpoint.save(outcome.progress)
    places = [place for place in range(len(trials)) if place not in outcomes]
    jobs = [partial(trainer.run, trials[place], checkpoint=checkpoints[place]) for place in places]
    costs = [1 + 20 * bool(trials[place].recipe.hidden) for place in places]
    with closing(run_in_parallel(jobs, trainer.backend, report, costs)) as arrivals:
        outcomes |= {places[number]: outcome for number, outcome in arrivals}
    return [outcomes[place] for place in range(len(trials))]
