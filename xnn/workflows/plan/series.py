"""The members that read no past, for a large table whose series are better told by their own."""

from dataclasses import replace

import numpy as np

from xnn.options import TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.workflows.plan.plan import Plan, Scenario, metric_for
from xnn.workflows.plan.recipes import default_recipe
from xnn.workflows.plan.trials import Candidate, TrialMaker
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import Time
from xnn.workflows.prepare.task import fit_outputs, with_logarithms
from xnn.workflows.series.finding import SeriesLayout

TRAINED_ROWS, LEAST_HELD = 10_000, 1000


def plan_for_series(rows: Rows, time: Time, layout: SeriesLayout, options: TrainOptions) -> Plan:
    """One small network on a sample, which answers for new series. A horizon is held out."""
    problem, given, span = rows.problem, pick(options, RecipeOptions), 1 - layout.start
    _, _, periods, used = layout.cells(rows)
    length = max(min(layout.horizon, span // 3), min(LEAST_HELD // layout.count, span // 5), 1)
    is_held = periods[used] > -length
    train = np.sort(np.random.default_rng(problem.seed).permutation(used[~is_held])[:TRAINED_ROWS])
    split, loss, outputs = Split(train, used[is_held]), given.get("loss"), problem.outputs
    outputs = outputs if loss else with_logarithms(outputs, rows.y, train)
    recipe = default_recipe(replace(problem, size=len(train)), len(train), given, "fast")
    maker = TrialMaker(rows, time, outputs)
    trial = maker.trial(recipe, split, problem.seed, without=time.places(problem), name="0")
    scenario = Scenario(time, (split,), (Candidate((trial,)),))
    outputs = fit_outputs(outputs, rows.y[rows.whole.train], loss)
    plan = Plan.of(rows, [scenario], outputs, metric_for(problem, options, loss), options)
    return replace(plan, is_ensemble=True, series=layout)
