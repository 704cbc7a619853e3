"""Training a network on examples that are drawn from a set of series as it goes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from xnn.errors import DivergenceError
from xnn.maths.past import Differences, Lags, Logarithms, Past, Ratios
from xnn.maths.step import Examples
from xnn.model import Inputs, Member, Model, Outputs
from xnn.model.forecaster import PART_ROWS, Questions, Reader, inputs_of, view_of
from xnn.training.feeds import Feed
from xnn.training.initial import SAMPLE_ROWS, fitted_parameters, with_embedding
from xnn.training.parallel import run_in_parallel
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe, head_for
from xnn.training.run import LoopOptions, ProgressCallback
from xnn.training.stochastic import Training
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_backends.tree import map_leaves

EPOCH_EXAMPLES = 2**13
VISITS_A_ROW, LEAST_VISITS, MOST_VISITS = 8, 40_000, 240_000  # by one network, in both its runs
NETWORKS = {"fast": (1, 0.5), "default": (1, 1.0), "best": (4, 1.5)}  # of each form; their length
FEW_ROWS, FEW_VISITS = 5000, 120_000  # shorter runs are made up for by more networks
HIDDEN_CODES = 0.5  # the share of codes that are left out, so that no network leans on them


@dataclass(frozen=True, eq=False)
class Targets:
    """The rows that have a past, in the order of time, as questions one step ahead.

    `numbers` are their numbers in the table, and `y` their targets.
    """

    asked: Questions
    numbers: np.ndarray
    y: np.ndarray
    past: Past
    lags: Lags
    horizon: int
    embedded: int

    def before(self, place: int) -> int:
        """How many targets come before this `place` in the `past`."""
        return int(np.searchsorted(self.asked.last, place - 1))

    def ahead(self, rows: np.ndarray, steps: np.ndarray) -> Questions:
        """The questions whose answers are these `rows`, asked so many `steps` before."""
        asked = self.asked.take(rows)
        return asked._replace(last=asked.last + 1 - steps, steps=steps)

    def ages(self, rows: np.ndarray) -> np.ndarray:
        """The number of periods that come before each of the `rows` in its series."""
        return self.asked.last[rows] + 1 - self.past.first[self.asked.series[rows]]

    def steps(self, random: np.random.Generator, most: np.ndarray) -> np.ndarray:
        """Some steps ahead, each up to its `most`. At least half are within the horizon."""
        most = np.where(random.random(len(most)) < 0.5, np.minimum(most, self.horizon), most)
        return 1 + (random.random(len(most)) * most).astype(np.int64)


@dataclass(eq=False)
class SeriesFeed(Feed):
    """Draws `count` examples for each epoch from the first `known` targets, most of them recent."""

    targets: Targets
    known: int
    past: Past  # on the device
    form: Differences
    seed: list[int]
    backend: Backend
    count: int = EPOCH_EXAMPLES

    def epoch(self, number: int) -> Examples:
        targets, random = self.targets, np.random.default_rng([*self.seed, number])
        rows = np.sort((self.known * np.sqrt(random.random(self.count))).astype(np.int64))
        most = np.clip(targets.ages(rows) * 3 // 4, 1, targets.lags.reach)
        asked = targets.ahead(rows, targets.steps(random, most))
        asked.codes[random.random(asked.codes.shape) < HIDDEN_CODES] = -1
        starts = range(0, self.count, PART_ROWS)
        wanted = (targets.y[rows[start : start + PART_ROWS]] for start in starts)
        with self.backend.working():
            parts = map(self._examples, asked.parts(), wanted)
            return concatenate(self.backend.xp, parts, self.count)

    def _examples(self, asked: Questions, y: np.ndarray) -> Examples:
        xp, form, asked = self.backend.xp, self.form, map_leaves(self.backend.put, asked)
        view = view_of(xp, self.targets.lags, self.past, asked)
        wanted, weight = form.target(
            xp, view, xp.astype(self.backend.put(y) - view.level, xp.float32)
        )
        return Examples(
            inputs_of(xp, form, view, asked), wanted.T, (weight * xp.ones_like(wanted)).T
        )


@dataclass(frozen=True, eq=False)
class Readers:
    """Trains the networks that forecast the mean of some `targets`, or a `quantile`."""

    targets: Targets
    quantile: float | None
    effort: str
    seed: int
    backend: Backend

    @cached_property
    def _past(self) -> Past:
        *arrays, length = self.targets.past
        return Past._make([*map(self.backend.put, arrays), length])

    def train(
        self, known: int, report: ProgressCallback, earlier: tuple[Reader, ...] = ()
    ) -> tuple[Reader, ...]:
        """The networks after a run on the first `known` targets, from where any `earlier` ended."""
        (copies, length), rows = NETWORKS[self.effort], len(self.targets.y)
        visits = length * min(max(VISITS_A_ROW * rows, LEAST_VISITS), MOST_VISITS)
        forms = [one.form for one in earlier] or self._forms(known) * max(
            copies, int(FEW_VISITS // visits)
        )
        loss = "squared_error" if self.quantile is None else f"quantile:{self.quantile}"
        jobs = []
        for place, form in enumerate(forms):
            recipe = Recipe(
                hidden=(96, 48),
                loss="poisson" if isinstance(form, Ratios) else loss,
                rate=0.003 if self.quantile is None else 0.006,
                schedule="trapezoid",
                beta_2=0.99,
                epochs=max(round(visits / 2 / EPOCH_EXAMPLES), 1),
                batch_size=256 if rows > FEW_ROWS else 64,
                weight_decay=0.4 if rows > FEW_ROWS else 2.0,
                dropout=0.0 if rows > FEW_ROWS else 0.1,
                layer_rates=True,
                averaging=0.3 if self.quantile is None else 0.1,
            )
            seed = [self.seed, place, known]
            feed = SeriesFeed(self.targets, known, self._past, form, seed, self.backend)
            jobs.append(partial(_train, recipe, feed, earlier[place] if earlier else None))
        found = dict(run_in_parallel(jobs, self.backend, report))
        return tuple(found[place] for place in range(len(jobs)))

    def _forms(self, known: int) -> list[Differences]:
        """One form that adds, and one that multiplies unless the series are often negative."""
        if np.mean(self.targets.y[:known] < 0) > 0.01:
            return [Differences(), Differences()]
        return [Differences(), Ratios() if self.quantile is None else Logarithms()]


def _train(
    recipe: Recipe, feed: SeriesFeed, start: Reader | None, report: ProgressCallback
) -> Reader:
    random, backend = np.random.RandomState([n % 2**32 for n in feed.seed]), feed.backend
    if start is None:
        sample = backend.get(replace(feed, count=SAMPLE_ROWS).epoch(0).x.values)
        head = head_for("values", recipe.loss)
        parameters = fitted_parameters(
            recipe, sample, np.full(1, head.link == "exp", float), head, random
        )
        parameters = with_embedding(parameters, feed.targets.embedded, random)
    else:
        parameters = start.parameters
    step = recipe.step("values", recipe.epochs * feed.count // recipe.batch_size)
    inputs, member = (
        Inputs(len(parameters.layers[0].weights)),
        Member(step.objective.network, parameters),
    )
    untrained = Model(inputs, (member,), Outputs(), device=backend)
    progress = Progress.start(recipe, parameters, random)
    options = LoopOptions(report=report, one_of_many=True)
    with suppress(DivergenceError):  # The network stays as it was, and the backtests weigh that.
        [member] = Training(recipe, step, untrained, progress, options, feed).finish().members
    return Reader(feed.form, member.network, member.parameters)
