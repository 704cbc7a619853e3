"""A `Trial` is one network to train, and a `Fit` is what came of it."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from xnn.arrays import sample_of
from xnn.encoders import Encoder
from xnn.encoders.bags import fit_bags
from xnn.encoders.categorical import (
    LEAST_ENCODED,
    fit_target_encoding,
    with_average_unknown,
)
from xnn.encoders.components import Reduction, fit_components
from xnn.encoders.dates import Level, Trend
from xnn.encoders.sentences import embedding_places
from xnn.encoders.table import TableStatistics
from xnn.encoders.whitening import MOST_ROWS, with_whitening, without_whitening
from xnn.maths.network import Parameters
from xnn.model import Inputs, Member, Model, Outputs
from xnn.preprocessing import standardiser
from xnn.settings import is_sentence_model
from xnn.training import Progress, Recipe
from xnn.training.optimisations import Optimisations
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import Splitter
from xnn.workflows.prepare.task import fit_outputs, target_columns

T = TypeVar("T")


class ValidationRows(NamedTuple):
    """Rows that are not trained on, and whose `metric` chooses the epoch that is kept."""

    rows: np.ndarray
    labels: np.ndarray
    weight: np.ndarray | None
    metric: str
    every: int = 1  # epochs

    @classmethod
    def of(
        cls, rows: Rows, held: np.ndarray, metric: str, every: int = 1
    ) -> "ValidationRows | None":
        if not len(held):
            return None
        return cls(held, rows.labels(held), rows.loss_weights(held), metric, every)


@dataclass(frozen=True, eq=False)
class Trial:
    """One network to train on `split.train`. Its `encoder` and `outputs` are fitted already.

    It begins from the parameters `start`, or else from random ones, and stops early at any
    `last_epoch`. If it `keeps_epochs`, its history has the parameters of some earlier ones too. A
    store knows it by its `name`.
    """

    recipe: Recipe
    split: Split
    seed: int
    encoder: Encoder
    outputs: Outputs
    name: str | None = None
    monitor: ValidationRows | None = None
    start: Parameters | None = None
    last_epoch: int | None = None
    keeps_epochs: bool = False
    labels: np.ndarray | None = None  # of all rows, in place of the true ones, if it has a trend
    trend: Trend | None = None
    level: Level | None = None  # which was taken out of those labels


@dataclass(frozen=True, eq=False)
class Candidate:
    """One kind of network: its trials on the splits, and any `refits` to replace them.

    A challenger is dropped after its first trials, unless they help the blend.
    """

    trials: tuple[Trial, ...]
    refits: tuple[Trial, ...] = ()
    is_challenger: bool = False


@dataclass(frozen=True, eq=False)
class Fit:
    """A finished trial. If it diverged, it has an `error` and no results."""

    trial: Trial
    seconds: float
    device: str
    error: str = ""
    history: Progress | None = None
    held_logits: np.ndarray | None = None  # for the rows `trial.split.held`
    optimisations: Optimisations | None = None

    @cached_property
    def member(self) -> Member:
        """The trained network as a model holds it."""
        member = self.as_trained()
        stages, parameters = without_whitening(member.preprocessing, member.parameters)
        return replace(member, preprocessing=stages, parameters=parameters)

    def as_trained(self, parameters: Parameters | None = None) -> Member:
        """The network on the encoder's inputs, with its last `parameters` or an earlier epoch's."""
        assert self.history is not None
        trial, parameters = self.trial, parameters or self.history.state.parameters
        network = trial.recipe.step(trial.outputs.task).objective.network
        parameters = with_average_unknown(parameters, trial.encoder.complete)
        return Member(
            network, parameters, trial.encoder.stages, trend=trial.trend, bags=trial.encoder.bags
        )

    def model(self, inputs: Inputs) -> Model:
        """The model of this one network."""
        return Model(inputs, (self.member,), self.trial.outputs)


class Scaling(NamedTuple):
    """How a table's numbers reach a network.

    They are `squashed` around their median, or else standardised. If `whitened`, their principal
    components join them. `bins_start_at_zero` is as for an `Encoder`.
    """

    squashed: bool = True
    whitened: bool = False
    bins_start_at_zero: bool = True


class TrialMaker:
    """Makes trials, fitting whatever reads a target on each one's own training rows.

    Trials that are fitted alike get the very same encoder, so that they share their encoded matrix.
    `outputs` take the place of the problem's. `codes` are numeric columns that are known to name
    things, and so are target-encoded.
    """

    def __init__(
        self,
        rows: Rows,
        splitter: Splitter,
        outputs: Outputs | None = None,
        codes: Collection[int] = (),
    ) -> None:
        self.rows, self._problem, self._splitter = rows, rows.problem, splitter
        self._outputs, self._codes = outputs or rows.problem.outputs, codes
        self._fitted: dict[Hashable, Any] = {}

    def trial(
        self,
        recipe: Recipe,
        split: Split,
        seed: int,
        scaled_on: Split | None = None,
        without: Collection[int] = (),
        level: tuple[int, Level] | None = None,
        inputs: Scaling | Reduction | None = None,
        **others: Any,
    ) -> Trial:
        """A trial whose encoder leaves out the columns `without`.

        Quantiles and scales, which read no target, come from the training rows of `scaled_on`.
        With a `level` along a time column, the network learns the targets with that taken out.
        A table's `inputs` are its columns with some scaling, or only their principal components.
        """
        rows, problem, weight = self.rows, self._problem, self.rows.weights(split.train)
        outputs = self._once(
            ("outputs", problem.is_regression and split, recipe.loss),
            lambda: fit_outputs(self._outputs, rows.y[split.train], recipe.loss, weight),
        )
        if level is not None:
            column, fitted = level
            labels = fitted.taken_out(rows.x[:, column], rows.y.reshape(len(rows.y), -1))
            outputs = fit_outputs(self._outputs, labels[split.train], recipe.loss, weight)
            assert outputs.scale is not None
            mean, deviation, logged, _ = outputs.scale
            trend = fitted.trend(column, mean, deviation, False if logged is None else logged)
            others |= {"labels": labels, "trend": trend, "level": fitted}
        exposure, scaled_on = problem.inputs.exposure, scaled_on or split
        if problem.encodes_table and not is_sentence_model(recipe.features):
            without = [*without, *embedding_places(problem.inputs.columns)]
        without = frozenset(without if exposure is None else [*without, exposure])
        if isinstance(inputs, Reduction):
            encoder = self._components(split, scaled_on, without, inputs)
        elif problem.encodes_table:
            scaling = inputs or Scaling(squashed=bool(recipe.hidden), bins_start_at_zero=False)
            encoder = self._table(recipe.bins, scaling, split, scaled_on, without)
        else:
            encoder = self._pictures(recipe, scaled_on)
        return Trial(recipe, split, seed % 2**32, encoder, outputs, **others)

    def _pictures(self, recipe: Recipe, scaled_on: Split) -> Encoder:
        standardise = self._problem.standardise

        def fit() -> Encoder:
            stages = recipe.image_stages(self._problem.inputs.layout)
            if standardise:
                stages += (standardiser(self.rows.x[scaled_on.train], impute=True),)
            return Encoder(tuple(stage.astype(np.float32) for stage in stages))

        return self._once(("pictures", recipe.features, standardise and scaled_on), fit)

    def _table(
        self, bins: int, scaling: Scaling, split: Split, scaled_on: Split, without: frozenset[int]
    ) -> Encoder:
        statistics = self._statistics(scaled_on)
        means = self._once(
            ("means", split, without), lambda: self._target_encoding(statistics, split, without)
        )

        def fit() -> Encoder:
            appended = 0 if means.cross_fitted is None else means.cross_fitted.shape[1]
            stages = *means.stages, statistics.stage(bins, not scaling.squashed, appended, without)
            if scaling.whitened:
                x = self.rows.x[scaled_on.train[sample_of(len(scaled_on.train), MOST_ROWS)]]
                stages = with_whitening(stages, x, x.shape[1] + appended)
            return replace(
                means,
                stages=stages,
                complete=statistics.complete_columns(stages[-1]),
                bins_start_at_zero=scaling.bins_start_at_zero,
            )

        own = split if means.stages or means.bags else None
        return self._once(("table", bins, scaling, scaled_on, without, own), fit)

    def _components(
        self, split: Split, scaled_on: Split, without: frozenset[int], reduction: Reduction
    ) -> Encoder:
        """The components of a linear model's inputs."""
        fitted_on = split if reduction.reads_targets else scaled_on
        first = self._once(
            ("scaled", scaled_on, without),
            lambda: self._statistics(scaled_on).stage(0, True, without=without),
        )

        def fit() -> Encoder:
            x = first.transform(np, first.arrays, self.rows.x[fitted_on.train])
            return Encoder(
                (
                    first,
                    fit_components(
                        x, target_columns(self.rows, fitted_on.train, self._outputs), reduction
                    ),
                )
            )

        return self._once(("components", fitted_on, scaled_on, without, reduction), fit)

    def _statistics(self, split: Split) -> TableStatistics:
        """A split's column statistics. A sample's categories get the whole table's shares."""
        rows, columns = self.rows, self._problem.inputs.columns
        shares = {} if self._splitter.is_forward and split is not rows.whole else rows.shares
        return self._once(
            ("statistics", split),
            lambda: TableStatistics(rows.x, split.train, columns, rows.stands_for(split), shares),
        )

    def _target_encoding(
        self, statistics: TableStatistics, split: Split, without: frozenset[int]
    ) -> Encoder:
        """The stages that read the targets: means of categories and of grids, weights of terms."""
        x, columns, train = self.rows.x, self._problem.inputs.columns, split.train
        targets, weight = target_columns(self.rows, train, self._outputs), self.rows.weights(train)
        folds, fitted = self._splitter.cross_fits(train), []
        if places := sorted({*statistics.to_target_encode(train, targets), *self._codes} - without):
            # The reader has dropped rare categories already, but not the rare values of numbers.
            least = {place: LEAST_ENCODED for place in places if columns[place].kind == "amount"}
            values = {place: x[train, place] for place in places}
            fitted.append(fit_target_encoding(values, targets, folds, None, least, weight))
        if not self._splitter.is_unfamiliar:  # a grid's local detail carries over to no others
            fitted += filter(None, [statistics.grids(train, targets, folds, without, weight)])
        bags = fit_bags(x, train, targets, columns, without)
        if not fitted:
            return Encoder(bags=bags)
        stages, cross_fitted = zip(*fitted, strict=True)
        return Encoder(stages, train, np.hstack(cross_fitted), bags=bags)

    def _once(self, key: Hashable, fit: Callable[[], T]) -> T:
        if key not in self._fitted:
            self._fitted[key] = fit()
        return self._fitted[key]
