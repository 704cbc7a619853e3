"""Heats: challengers are trained on the first splits, and only those that help on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xnn.workflows.combine.ensemble import weigh
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.plan.trials import Candidate, Fit, Trial
from xnn.workflows.prepare.rows import Rows

# To go on, a challenger needs this weight in the blend of the heats, and more than an even share.
LEAST_WEIGHT = 0.15
ENOUGH_ROWS = 1000  # held out by one split, for that to be a lone challenger's only heat

# Trains groups of trials under a title, and gives their fits in the same groups.
Run = Callable[[Sequence[Sequence[Trial]], str], list[list[Fit]]]


def train_candidates(rows: Rows, plan: Plan, run: Run) -> tuple[Plan, list[list[Fit]]]:
    """The plan without the challengers that fell behind, and the fits of its candidates."""
    first = [
        one.trials[: _heats(scenario) if one.is_challenger else None]
        for scenario in plan.scenarios
        for one in scenario.candidates
    ]
    fits = dict(zip(plan.candidates, run(first, "Training"), strict=True))
    scenarios = tuple(_after_heats(rows, plan, one, fits) for one in plan.scenarios)
    plan = replace(plan, scenarios=scenarios)
    rest = run([one.trials[len(fits[one]) :] for one in plan.candidates], "Training the leaders")
    return plan, [fits[one] + own for one, own in zip(plan.candidates, rest, strict=True)]


def _heats(scenario: Scenario) -> int:
    """How many of the splits are heats: usually a third."""
    is_lone = sum(one.is_challenger for one in scenario.candidates) == 1
    if is_lone and len(scenario.splits[0].held) >= ENOUGH_ROWS:
        return 1
    return max(len(scenario.splits) // 3, 1)


def _after_heats(
    rows: Rows, plan: Plan, scenario: Scenario, fits: dict[Candidate, list[Fit]]
) -> Scenario:
    if not any(one.is_challenger for one in scenario.candidates):
        return scenario
    heats = [fits[one][: _heats(scenario)] for one in scenario.candidates]
    pairs = zip(scenario.candidates, weigh(rows, plan, scenario, heats).weights, strict=True)
    least = max(LEAST_WEIGHT, 1 / len(scenario.candidates))
    leaders = (one for one, weight in pairs if weight > least or not one.is_challenger)
    return replace(scenario, candidates=tuple(leaders))
