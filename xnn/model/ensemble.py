"""All that a model file holds, and the way from prepared rows to their answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from xnn.arrays import LARGEST_OFFSET, on_gpu
from xnn.encoders.inputs import spared_terms
from xnn.maths import Array, Namespace
from xnn.maths.activations import Activation
from xnn.model.drift import Distributions, Moved
from xnn.model.forecaster import Forecaster
from xnn.model.inputs import Inputs
from xnn.model.intervals import Spread, row_margins
from xnn.model.learnt import LearntRows
from xnn.model.member import Member
from xnn.model.outputs import Outputs
from xnn.model.ranges import excess
from xnn.model.specialist import Specialist
from xnn.preprocessing import chain
from xnn_backends import Backend, Plain
from xnn_backends.costs import Job, Work
from xnn_backends.tree import leaves

# Too small to repay any card. Embeddings have not been timed on one, so `auto` keeps them off it.
ON_THE_CPU = Job((Work(1, 1, 1),), 0, 4)
# Intervals widen by this many of the target's standard deviations, for an input that lies one
# whole training range outside it. That is a little more than a target moves over such a range.
WIDENING = 4.0

Results = tuple[Array, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """A model without its device or its reading of data. `rows` are as `inputs.prepare` gives."""

    inputs: Inputs
    members: tuple[Member, ...]
    outputs: Outputs
    metadata: dict[str, Any] = field(default_factory=dict)
    averages_logits: bool = False  # and not the outputs that they give
    specialists: tuple[Specialist, ...] = ()  # where several could answer a row, the last does
    learnt: LearntRows | None = None  # so that fine-tuning is not scored on those rows
    spread: Spread | None = None  # of a regression's errors, row by row
    forecaster: Forecaster | None = None  # answers the rows of series from their own past
    training: dict[str, Any] = field(default_factory=dict)  # its scores, split, rows and release
    distributions: Distributions | None = None  # of its columns, with which to compare new rows

    def __post_init__(self) -> None:
        precision = "float64" if self._needs_float64() else self.dtype.name
        if self.inputs.precision != precision:
            object.__setattr__(self, "inputs", replace(self.inputs, precision=precision))

    def _needs_float64(self) -> bool:
        """Whether float32 would blur an input or a target that lies far from zero."""
        scale = self.outputs.scale
        is_far = scale is not None and (abs(scale.mean) > LARGEST_OFFSET * scale.deviation).any()
        return bool(is_far or (self.inputs.stages and not self.inputs.photographs))

    @property
    def classes(self) -> np.ndarray | None:
        """The sorted classes, or None for regression."""
        return self.outputs.classes

    @property
    def dtype(self) -> np.dtype:
        return self.members[0].layers[0].weights.dtype

    @property
    def link(self) -> Activation:
        """The activation of the members' output layers."""
        return self.members[0].network.activations[-1]

    @property
    def all_members(self) -> tuple[Member, ...]:
        """The model's own members, then those of each specialist."""
        return self.members + tuple(one for each in self.specialists for one in each.members)

    @property
    def imputes(self) -> bool:
        """Whether every member takes NaN for a missing value."""
        return all(chain(member.preprocessing)[0].imputes for member in self.all_members)

    def with_members(self, change: Callable[[Member], Member]) -> Self:
        """The model with a `change` made to each of `all_members`, in their order."""
        members = tuple(map(change, self.members))
        others = (replace(one, members=tuple(map(change, one.members))) for one in self.specialists)
        return replace(self, members=members, specialists=tuple(others))

    def answers_on(self, backend: Backend, rows: np.ndarray, calls: int = 1) -> np.ndarray:
        """The probabilities or values for some `rows` on the host, computed by a `backend`."""
        return self.answers(np, rows, self.run(np, backend, rows, calls)[0])

    def moved_columns(self, rows: np.ndarray) -> list[Moved]:
        """The columns in which some `rows` on the host have drifted, so that the answers move."""
        if self.distributions is None:
            return []
        return self.distributions.moved(rows, lambda tried: self.answers_on(Plain(), tried))

    def run(self, xp: Namespace, backend: Backend, rows: Array, calls: int) -> Results:
        """The members' mean for the `rows`, and the column by which `Checked` marks faults.

        Rows on the host are averaged there. `calls` is as for `Backend.map`.
        """

        def of(member: Member) -> Results:
            results = member.run(backend, member.look_up(xp, rows), self.averages_logits, calls)
            outputs, faults = results if on_gpu(rows) else map(backend.get, results)
            return member.with_trend(xp, outputs, rows), faults

        return self.mean(xp, rows, of)

    def mean(
        self,
        xp: Namespace,
        rows: Array,
        results_of: Callable[[Member], Results],
        symbolic: bool = False,
    ) -> Results:
        """The weighted mean of the results of the members that answer for each of the `rows`.

        Members that answer for no row are not run, unless the rows are `symbolic`, as in an export.
        """
        members, teams = self.members, list[tuple[Array, Sequence[Member]]]()
        for specialist in self.specialists:
            is_unfamiliar = specialist.answers_for(xp, rows)
            if not symbolic and is_unfamiliar.all():
                members, teams = specialist.members, []
            elif symbolic or is_unfamiliar.any():
                teams.append((is_unfamiliar, specialist.members))
        means = weighted_mean(members, map(results_of, members))
        for chosen, team in teams:
            pairs = zip(weighted_mean(team, map(results_of, team)), means, strict=True)
            means = tuple(
                xp.where(chosen[..., None] if a.ndim > 2 else chosen, a, b) for a, b in pairs
            )
        return means

    def activate(self, xp: Namespace, mean: Array) -> Array:
        """The output layer's values, given the members' `mean`."""
        with np.errstate(over="ignore"):
            return self.link.forward(xp, mean) if self.averages_logits else mean

    def decode(self, xp: Namespace, outputs: Array) -> Array:
        """The output layer's values as probabilities, or as values in the targets' own units."""
        return self.outputs.decode(xp, outputs, self.link.name == "softmax", self.members[0].units)

    def answers(self, xp: Namespace, rows: Array, mean: Array) -> Array:
        """The probabilities or values for some `rows`, given the members' `mean`."""
        return self.inputs.times_exposure(self.decode(xp, self.activate(xp, mean)), rows)

    def bounds(self, xp: Namespace, rows: Array, mean: Array, coverage: float) -> Results:
        """The ends of a regression's interval for each of the `rows`, given the members' `mean`."""
        outputs = self.activate(xp, mean)

        def ends_by(residuals: np.ndarray | None, spread: Spread | None) -> list[Array]:
            return row_margins(xp, rows, outputs, residuals, spread, coverage)

        ends = ends_by(self.outputs.residuals, self.spread)
        for one in self.specialists:
            chosen = one.answers_for(xp, rows)
            ends = list(map(xp.where, (chosen, chosen), ends_by(one.residuals, one.spread), ends))
        unit = 1.0 if self.outputs.scale else outputs
        wider = WIDENING * unit * excess(xp, self.inputs.ranges, rows).sum(axis=1, keepdims=True)
        return tuple(
            self.inputs.times_exposure(self.decode(xp, outputs + end), rows)
            for end in (ends[0] - wider, ends[1] + wider)
        )

    def job(self, shape: tuple[int, ...]) -> Job:
        """Predicting for a matrix of this `shape`. Each member is sent its own copy of the rows."""
        if any(one.bags for one in self.all_members):
            return ON_THE_CPU
        itemsize, (rows, columns) = self.dtype.itemsize, shape
        if backbone := self.inputs.backbone:  # which is nearly all the work
            return backbone.job(rows)
        terms = sum(array.size for one in self.members for array in leaves(one.parameters))
        sent = len(self.members) * rows * columns * itemsize
        spared = sum(
            spared_terms(m.preprocessing, *m.layers[0].weights.shape) for m in self.members
        )
        return Job((Work(1, rows * terms, 1, cpu_terms=rows * (terms - spared)),), sent, itemsize)


def weighted_mean(members: Sequence[Member], results: Iterator[Results]) -> Results:
    """The mean of each of the `members`' `results`, by their weights."""
    if len(members) == 1:
        return next(results)
    total, sums = sum(member.weight for member in members), ()
    for member, result in zip(members, results, strict=True):
        terms = tuple(part * (member.weight / total) for part in result)
        sums = tuple(a + b for a, b in zip(sums, terms, strict=True)) if sums else terms
    return sums
