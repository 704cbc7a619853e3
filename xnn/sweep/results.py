"""A finished sweep: its runs, ranked by settings, and the best model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from xnn.model import Model
from xnn.sweep.problem import Problem, Trial
from xnn.sweep.space import Settings
from xnn.sweep.trainer import Outcome


class Run(NamedTuple):
    trial: Trial
    outcome: Outcome


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of settings, and its runs over the seeds and folds."""

    settings: Settings
    runs: list[Run]

    @property
    def scores(self) -> list[float]:
        """Those of the runs that did not diverge."""
        return [outcome.score for _, outcome in self.runs if outcome.score is not None]

    @property
    def diverged(self) -> int:
        return len(self.runs) - len(self.scores)

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of the scores."""
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else None

    def best_trial(self) -> Trial:
        return max(self.runs, key=lambda run: _or_worst(run.outcome.score)).trial


def rank(runs: list[Run]) -> list[Candidate]:
    """Highest mean first; but the fewer divergences the better, whatever the survivors scored."""
    groups: dict[str, Candidate] = {}
    for run in runs:
        settings = run.trial.settings
        groups.setdefault(repr(settings), Candidate(settings, [])).runs.append(run)
    return sorted(groups.values(), key=lambda one: (one.diverged, -_or_worst(one.mean)))


def _or_worst(score: float | None) -> float:
    return -np.inf if score is None else score


@dataclass(frozen=True, eq=False)
class SweepResult:
    """`model` has the best settings and was trained with nothing held out, or None if it diverged.

    `resumed` counts the runs that were read from the journal.
    """

    problem: Problem
    candidates: list[Candidate]  # best first
    model: Model | None
    resumed: int

    @property
    def is_regression(self) -> bool:
        return self.problem.plan.classes is None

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
                "accuracy": None,
                "r2" if self.is_regression else "accuracy": outcome.score,
                "diverged": outcome.score is None,
            }
            for candidate in self.candidates
            for trial, outcome in candidate.runs
        ]

    @property
    def devices(self) -> list[str]:
        return sorted({outcome.device for one in self.candidates for _, outcome in one.runs})
