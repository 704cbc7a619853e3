"""Checking a plan for a leak: a column that gives an answer which the others cannot approach."""

from dataclasses import replace

import numpy as np

from xnn.model.metrics import METRICS, relative_loss, usual_metric
from xnn.model.outputs import abridged
from xnn.model.predictions import Predictions
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.plan.recipes import default_recipe
from xnn.workflows.plan.trials import TrialMaker
from xnn.workflows.prepare.leaks import telling_columns
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends import Backend
from xnn_data import Caution

# The others cannot approach a column if they leave this share of a constant's loss, and so many
# times what the column leaves.
LEAST_LEFT, LEAST_FACTOR = 0.25, 10.0
MOST_ROWS = 20_000  # on which the others are tried


def with_any_leak(rows: Rows, plan: Plan, backend: Backend) -> tuple[Rows, Plan]:
    """The `rows` and the `plan` with a caution, if they seem to have a leak."""
    scenario = plan.scenarios[plan.quoted]
    if plan.start or not len(scenario.splits[0].held):
        return rows, plan
    if not (telling := telling_columns(rows, scenario.splitter)):
        return rows, plan
    without = _predictions_without(rows, plan, scenario, list(telling), backend)
    if relative_loss(without) < max(LEAST_LEFT, LEAST_FACTOR * min(telling.values())):
        return rows, plan
    names, metric = (
        abridged([repr(name[:40]) for name in telling], 5),
        METRICS[usual_metric(without)],
    )
    subject, them = (
        ("Columns {} each give", "them") if len(telling) > 1 else ("Column {} gives", "it")
    )
    leak = Caution(
        f"{subject.format(names)} a nearly perfect answer alone, as a value that is known only "
        f"afterwards would. Without {them}, the {metric.title} is about "
        f"{metric.show(metric.function(without))}. If you will not have {them} when you predict, "
        "give --ignore."
    )
    record = replace(plan.record, notes=(*plan.record.notes, leak))
    return rows.noting(leak), replace(plan, record=record, leak=leak)


def _predictions_without(
    rows: Rows, plan: Plan, scenario: Scenario, names: list[str], backend: Backend
) -> Predictions:
    """The held-out predictions of a quick network on each split, which sees no such column."""
    problem, maker = rows.problem, TrialMaker(rows, scenario.splitter.for_encoders)
    places = [place for name in names for place in problem.columns_of(name)]
    splits = [
        Split(
            one.train[:: -(-len(one.train) // MOST_ROWS)],
            one.held[:: -(-len(one.held) // MOST_ROWS)],
        )
        for one in scenario.splits
    ]
    size = len(splits[0].train)
    recipe = default_recipe(replace(problem, size=size), size, {"loss": plan.recipe.loss}, "fast")
    trials = [maker.trial(recipe, split, problem.seed, without=places) for split in splits]
    parts = []
    for fit in Runner.of(rows, backend, Store("train", None)).run(trials):
        held, model = rows.take(fit.trial.split.held), fit.model(problem.inputs)
        found = model.predictions_from(held, [np.asarray(fit.held_logits)])
        parts.append(np.asarray(found.predicted if problem.is_regression else found.probabilities))
    held = rows.take(np.concatenate([split.held for split in splits]))
    return Predictions.gather(held, plan.outputs, [one.reshape(len(one), -1) for one in parts])
