"""Carrying out a `Plan`, in a way that can be broken off and resumed."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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


class Trained(NamedTuple):
    """`by_fold` holds, for each fold, a model that has not seen it."""

    model: Model
    by_fold: list[Model]
    history: Progress
    validation: Predictions | None = None  # if they were needed to finish the model
    linear: Predictions | None = None
    refit_epochs: int | None = None


def carry_out(
    plan: Plan, folder: Path | None, device: str | Backend, bars: Bars | None = None
) -> TrainingResult:
    """Train, from any checkpoints in `folder`. The model is saved there before it is scored."""
    problem = plan.problem
    trainer = Trainer(problem, "cpu" if plan.options.get("scheduler") else device)
    trained = _train(plan, trainer, folder, device, bars)
    notes = problem.notes + (save_model(trained.model, folder / MODEL) if folder else [])
    predictions, importance = _predictions(plan, trained), {}
    if problem.start is not None:
        notes.append(_starting_score(problem.start, predictions))
    if folder and problem.folds and problem.inputs.image_shape is None:
        examples, models = trainer.training_set(plan.trials[0]), enumerate(trained.by_fold)
        parts = [HeldOut(model, *trainer.held_out(examples, fold)) for fold, model in models]
        importance = permutation_importance(parts, problem.seed)
    model, _, history, _, linear, refit_epochs = trained
    return TrainingResult(
        plan, model, history, refit_epochs, predictions, linear, importance, notes
    )


def _train(
    plan: Plan, trainer: Trainer, folder: Path | None, device: str | Backend, bars: Bars | None
) -> Trained:
    problem, predictor = plan.problem, trainer.backend
    trainer.choose_device(plan.trials)

    def run(trials: dict[int | str, Trial], title: str) -> list[Any]:
        report = bars(title) if bars else lambda done: None
        seconds = plan.options.get("checkpoint_seconds", CHECKPOINT_SECONDS)
        checkpoints = [
            Checkpoint(checkpoint_path(folder, name), plan.record(trial), seconds)
            if folder
            else None
            for name, trial in trials.items()
        ]
        scheduler = plan.options.get("scheduler")
        outcomes = _run_all(trainer, [*trials.values()], checkpoints, scheduler, device, report)
        if error := next((one.error for one in outcomes if one.error), None):
            if folder:  # they lead nowhere, and would stand in the way of a new attempt
                remove_checkpoints(folder)
            raise DivergenceError(error)
        return outcomes

    outcomes = run(dict(enumerate(plan.trials)), "Training")
    history = outcomes[0].progress
    if problem.ensemble:
        examples, models = trainer.training_set(plan.trials[0]), [one.model for one in outcomes]
        model, validation, linear, by_fold = combine(problem, examples, plan.trials, models)
        return Trained(replace(model, device=predictor), by_fold, history, validation, linear)
    model = _joined(problem.start, outcomes, predictor)
    trained = Trained(model, [model] * problem.folds, history)
    if plan.refit:
        refits = map(partial(_refit, len(problem.data)), plan.trials, outcomes)
        names = ["refit", *(f"refit-{place}" for place in range(1, len(outcomes)))]
        outcomes = run(dict(zip(names, refits, strict=True)), "Refitting")
        refitted = _joined(problem.start, outcomes, predictor)
        trained = trained._replace(model=refitted, refit_epochs=outcomes[0].progress.epoch)
    if problem.folds and problem.is_regression:
        held = model.predictions(problem.held_out(0))
        trained = trained._replace(model=_with_residuals(trained.model, held), validation=held)
    return trained


def _predictions(plan: Plan, trained: Trained) -> dict[str, Predictions]:
    """On each set that there is, the fairest first."""
    problem, model = plan.problem, trained.model
    found = {"test": model.predictions(problem.test)} if problem.test else {}
    if problem.folds:
        first = trained.by_fold[0]
        found["validation"] = trained.validation or first.predictions(problem.held_out(0))
    rows = problem.training_rows(None if plan.refit or problem.ensemble else plan.trials[0].fold)
    rows = rows[:: -(-len(rows) // MOST_SCORED)]
    return found | {"training": model.predictions(problem.data.take(rows))}


def _starting_score(start: Model, predictions: dict[str, Predictions]) -> str:
    name, fairest = next(iter(predictions.items()))
    metric, before = METRICS[score_name(start.classes is None)], start.predictions(fairest.data)
    shown = metric.show(score(before))
    return f"On the {name} set, the starting model's {metric.title} was {shown}."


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
