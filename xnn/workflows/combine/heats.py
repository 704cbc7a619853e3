"""Heats: challengers are trained on the first splits, and only those that help on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xnn.workflows.combine.ensemble import weigh
from xnn.workflows.plan.plan import Plan, Scenario
from xnn.workflows.plan.trials import Candidate, Fit, Trial
from xnn.workflows.prepare.rows import Rows

# To go on, a challenger needs this weight in the blend of the heats, and more than an even share.
LEAST_WEIGHT = 0.15
ENOUGH_ROWS = 1000  # held out by one split, for that to be the only heat

# Trains groups of trials under a title, and gives their fits in the same groups.
Run = Callable[[Sequence[Sequence[Trial]], str], list[list[Fit]]]


def train_candidates(rows: Rows, plan: Plan, run: Run) -> tuple[Plan, list[list[Fit]]]:
    """The plan without the challengers that fell behind, and the fits of its candidates."""
    started = run([_first_trials(one) for one in plan.candidates], "Training")
    fits = dict(zip(plan.candidates, started, strict=True))
    scenarios = tuple(_after_heats(rows, plan, one, fits) for one in plan.scenarios)
    plan = replace(plan, scenarios=scenarios)
    rest = run([one.trials[len(fits[one]) :] for one in plan.candidates], "Training the leaders")
    return plan, [fits[one] + own for one, own in zip(plan.candidates, rest, strict=True)]


def _first_trials(candidate: Candidate) -> tuple[Trial, ...]:
    """A challenger's heats are a third of its trials, or on a large table the first."""
    trials = candidate.trials
    if not candidate.is_challenger:
        return trials
    return trials[: 1 if len(trials[0].split.held) >= ENOUGH_ROWS else max(len(trials) // 3, 1)]


def _after_heats(
    rows: Rows, plan: Plan, scenario: Scenario, fits: dict[Candidate, list[Fit]]
) -> Scenario:
    if not any(one.is_challenger for one in scenario.candidates):
        return scenario
    heats = min(len(fits[one]) for one in scenario.candidates)
    weighed = weigh(rows, plan, scenario, [fits[one][:heats] for one in scenario.candidates])
    pairs = zip(scenario.candidates, weighed.weights, strict=True)
    least = max(LEAST_WEIGHT, 1 / len(scenario.candidates))
    leaders = (one for one, weight in pairs if weight > least or not one.is_challenger)
    return replace(scenario, candidates=tuple(leaders))
