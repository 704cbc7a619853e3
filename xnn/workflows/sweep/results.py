"""A finished sweep: its runs, ranked by settings, and the best model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.model import Model
from xnn.model.metrics import METRICS, metrics_for
from xnn.workflows.problem import Problem, Trial
from xnn.workflows.sweep.space import Settings
from xnn.workflows.trainer import Outcome


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of settings, and its runs over the seeds and folds."""

    settings: Settings
    metric: str
    runs: list[tuple[Trial, Outcome]]

    @property
    def scores(self) -> list[float]:
        """The metric of each run that did not diverge."""
        values = (outcome.scores[self.metric] for _, outcome in self.runs if outcome.scores)
        return [value for value in values if value is not None]

    @property
    def diverged(self) -> int:
        return sum(not outcome.scores for _, outcome in self.runs)

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of the scores."""
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else None

    def best_trial(self) -> Trial:
        return min(self.runs, key=lambda run: _badness([run[1]], self.metric))[0]


def rank(runs: list[tuple[Trial, Outcome]], metric: str) -> list[Candidate]:
    """The best mean first; but the fewer divergences the better, whatever the survivors scored."""
    groups: dict[str, Candidate] = {}
    for trial, outcome in runs:
        candidate = groups.setdefault(repr(trial.settings), Candidate(trial.settings, metric, []))
        candidate.runs.append((trial, outcome))
    return sorted(groups.values(), key=lambda one: _badness([o for _, o in one.runs], metric))


def _badness(outcomes: list[Outcome], metric: str) -> tuple[float, ...]:
    """A sort key. The log loss breaks ties between classifiers."""
    scored = [outcome.scores for outcome in outcomes if outcome.scores]
    totals = (
        -METRICS[name].sign * sum(scores.get(name) or 0 for scores in scored)
        for name in (metric, "log_loss")
    )
    return len(outcomes) - len(scored), *totals


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """`model` has the best settings and was trained with nothing held out, or None if it diverged.

    `resumed` counts the runs that were read from the journal.
    """

    problem: Problem
    candidates: list[Candidate]  # best first
    model: Model | None
    resumed: int

    def __repr__(self) -> str:
        best = f"{self.problem.metric} {self.candidates[0].mean}"
        return (
            f"SweepResult({len(self.candidates):,} settings; the best, {self.params}, has {best})"
        )

    @property
    def params(self) -> Settings:
        """The best settings."""
        return self.candidates[0].settings

    @property
    def ranking(self) -> list[dict[str, Any]]:
        """A record for each choice of settings, best first."""
        return [
            {
                "params": one.settings,
                "mean": one.mean,
                "spread": one.spread,
                "runs": len(one.runs),
                "diverged": one.diverged,
            }
            for one in self.candidates
        ]

    @property
    def results(self) -> list[dict[str, Any]]:
        """A record for each run, in the order of the ranking."""
        return [
            {
                "params": trial.settings,
                "seed": trial.seed,
                "fold": trial.fold,
                **dict.fromkeys(["accuracy", *metrics_for(self.problem.is_regression)]),
                **(outcome.scores or {}),
                "diverged": not outcome.scores,
            }
            for candidate in self.candidates
            for trial, outcome in candidate.runs
        ]

    @property
    def devices(self) -> list[str]:
        return sorted({outcome.device for one in self.candidates for _, outcome in one.runs})
