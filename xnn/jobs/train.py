"""Carrying out a `Plan`, in a way that can be broken off and resumed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xnn.errors import DivergenceError
from xnn.jobs.answers import Answers, answer, in_common, labels_of
from xnn.jobs.checkpoints import FIRST, REFIT, Checkpoints, Run
from xnn.jobs.digits import for_any_picture
from xnn.jobs.plan import Plan
from xnn.maths.network import Layer
from xnn.model import Model
from xnn.preprocessing import standardiser
from xnn.training import Progress, begin
from xnn_backends import Backend
from xnn_data import Dataset

# A few held-out examples can favour a network that has hardly begun, so a refit takes at least:
LEAST_REFIT_STEPS = 100


@dataclass(frozen=True, eq=False)
class Trained:
    plan: Plan
    model: Model
    losses: list[float]  # on the training set, one an epoch
    scores: list[float]  # on the validation set, one an epoch
    best_epoch: int
    refit_epochs: int | None
    answers: dict[str, Answers]  # on those of the "test", "validation" and "training" sets it had

    @property
    def judged_on(self) -> str:
        """The set whose score is the fairest one to quote."""
        return next(iter(self.answers))

    def summary(self) -> dict[str, Any]:
        return {
            **self.answers[self.judged_on].scores(),
            "judged_on": self.judged_on,
            "task": "regression" if self.plan.classes is None else "classes",
            "scores": {name: answers.score() for name, answers in self.answers.items()},
            "epochs": len(self.losses),
            "best_epoch": self.best_epoch,
            "losses": self.losses,
            "validation_scores": self.scores,
            "recipe": vars(self.plan.recipe),
        }


def train(
    plan: Plan,
    test: Dataset | None,
    checkpoints: Checkpoints,
    device: str | Backend = "auto",
    watch: Callable[[str], Callable[[float], None]] = lambda title: lambda done: None,
) -> Trained:
    """Train, going on from any checkpoints. `watch(title)` gives a stage its progress report."""
    try:
        model, progress, scores = _first_stage(plan, checkpoints, device, watch("Training"))
        answers = {} if plan.validation is None else {"validation": answer(model, plan.validation)}
        best_epoch = int(np.argmax(progress.scores)) + 1 if len(scores) > 1 else progress.epoch
        refit_epochs = None
        if plan.everything is not None:
            steps = math.ceil(len(plan.everything) / plan.recipe.batch_size)
            epochs = max(best_epoch, LEAST_REFIT_STEPS // steps)
            model, refit_epochs = _refit(plan, epochs, checkpoints, device, watch("Refitting"))
    except DivergenceError:
        checkpoints.remove()  # they lead nowhere, and would stand in the way of a new attempt
        raise
    if test is not None:
        answers = {"test": answer(model, test), **answers}
    answers["training"] = answer(model, plan.everything or plan.train)
    model = for_any_picture(model, plan.train)
    return Trained(plan, model, progress.losses, scores, best_epoch, refit_epochs, answers)


def _first_stage(
    plan: Plan, checkpoints: Checkpoints, device: str | Backend, report: Callable[[float], None]
) -> tuple[Model, Progress, list[float]]:
    progress, scores = checkpoints.load(FIRST)

    def judge(layers: tuple[Layer, ...]) -> float:
        score, merit = _validate(plan, replace(model, layers=layers))
        scores.append(score)
        return merit

    score = None if plan.validation is None else judge
    model, training = _begin(plan, plan.train, device=device, progress=progress, score=score)
    checkpoints.keep_up(FIRST, training, scores)
    for done in training:
        report(done)
        checkpoints.keep_up(FIRST, training, scores)
    report(1)
    training.progress.converged = True
    checkpoints.save(FIRST, training, scores)
    return replace(model, layers=training.layers()), training.progress, scores


def _refit(
    plan: Plan,
    epochs: int,
    checkpoints: Checkpoints,
    device: str | Backend,
    report: Callable[[float], None],
) -> tuple[Model, int]:
    """Follow the same schedule on every example, until about `epochs`. Also gives those run."""
    plan = replace(plan, recipe=replace(plan.recipe, patience=None))
    progress, _ = checkpoints.load(REFIT)
    data = plan.everything or plan.train
    model, training = _begin(plan, data, device=device, progress=progress, each_epoch=True)
    for done in training:
        if training.progress.epoch >= epochs:
            break
        report(done * max(plan.recipe.epochs / epochs, 1))
        checkpoints.keep_up(REFIT, training, [])
    report(1)
    return replace(model, layers=training.layers()), training.progress.epoch


def _begin(plan: Plan, data: Dataset, **options: Any) -> tuple[Model, Run]:
    return begin(
        plan.recipe,
        data.x,
        data.y,
        classes=plan.classes,
        regression=plan.classes is None,
        weight=plan.weights(labels_of(data)),
        seed=plan.seed,
        preprocessing=[standardiser(data.x, impute=True)] if plan.standardise else [],
        scale_targets=plan.recipe.loss != "poisson",
        image_shape=data.image_shape,
        metadata={"schema": data.schema} if data.schema else {},
        resumable=True,
        **options,
    )


def _validate(plan: Plan, model: Model) -> tuple[float, float]:
    """The score on the validation set, and the merit by which the best epoch is chosen.

    Accuracy on a small set moves in jumps, so classes are judged by the squared error of their
    probabilities (the Brier score), which follows accuracy more closely than the log loss does.
    """
    data = plan.validation or plan.train
    if model.classes is None:
        answers = answer(model, data)
        return answers.score(), -((answers.rmse() / (labels_of(plan.train).std() or 1)) ** 2)
    classes, labels = in_common(model.classes, labels_of(data))
    probabilities = model.predict_proba(data.x)
    errors = np.square(probabilities - (labels[:, None] == classes)).sum(axis=1)
    weights = plan.weights(labels)
    merit = -np.mean(errors if weights is None else errors * weights)
    return float(np.mean(classes[probabilities.argmax(axis=1)] == labels)), float(merit)
