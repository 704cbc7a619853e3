"""A finished sweep: its runs, ranked by settings, and the best model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xnn.model import Model
from xnn.model.metrics import METRICS, metrics_for
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.space import Settings
from xnn.workflows.plan.trials import Trial
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """One run of a sweep. It has no `scores` if it diverged."""

    settings: Settings
    fold: int
    trial: Trial
    scores: dict[str, Any] | None
    seconds: float
    device: str


@dataclass(frozen=True, eq=False)
class Choice:
    """One choice of settings, and its runs over the seeds and folds."""

    settings: Settings
    metric: str
    runs: list[ScoredRun]

    @property
    def scores(self) -> list[float]:
        """The metric of each run that did not diverge."""
        values = (run.scores.get(self.metric) for run in self.runs if run.scores)
        return [value for value in values if value is not None]

    @property
    def diverged(self) -> int:
        return sum(not run.scores for run in self.runs)

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of the scores."""
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else None

    def best_trial(self) -> Trial:
        return min(self.runs, key=lambda run: _badness([run], self.metric)).trial


def rank(runs: list[ScoredRun], metric: str) -> list[Choice]:
    """The choices in order: the fewest diverged runs first, and among those the best mean."""
    choices: dict[str, Choice] = {}
    for run in runs:
        choices.setdefault(repr(run.settings), Choice(run.settings, metric, [])).runs.append(run)
    return sorted(choices.values(), key=lambda one: _badness(one.runs, metric))


def _badness(runs: list[ScoredRun], metric: str) -> tuple[float, ...]:
    """A sort key. The log loss breaks ties between classifiers."""
    scored = [run.scores for run in runs if run.scores]
    totals = (
        -METRICS[name].sign * sum(scores.get(name) or 0 for scores in scored)
        for name in (metric, "log_loss")
    )
    return len(runs) - len(scored), *totals


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """A sweep's ranked `candidates`, and the `model` with the best settings.

    That was trained with nothing held out, and is None if it diverged.
    `resumed` counts the runs that were read from the journal.
    """

    rows: Rows
    plan: Plan
    candidates: list[Choice]  # best first
    model: Model | None
    resumed: int

    def __repr__(self) -> str:
        best = f"{self.metric} {self.candidates[0].mean}"
        return (
            f"SweepResult({len(self.candidates):,} settings; the best, {self.params}, has {best})"
        )

    @property
    def metric(self) -> str:
        return self.plan.metric

    @property
    def splits(self) -> tuple[Split, ...]:
        return self.plan.scenarios[0].splits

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
                "params": run.settings,
                "seed": run.trial.seed,
                "fold": run.fold,
                **dict.fromkeys(["accuracy", *metrics_for(self.plan.problem.is_regression)]),
                **{name: x for name, x in (run.scores or {}).items() if name in METRICS},
                "diverged": not run.scores,
            }
            for candidate in self.candidates
            for run in candidate.runs
        ]

    @property
    def devices(self) -> list[str]:
        return sorted({run.device for one in self.candidates for run in one.runs})
