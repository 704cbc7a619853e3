"""Members that answer for rows unlike the training rows: of later dates, or of new groups."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from xnn.maths import Array, Namespace
from xnn.maths.bins import searchsorted
from xnn.model.intervals import Spread
from xnn.model.member import Member

LOWEST = -1e30  # stands for a missing value


class Familiar(NamedTuple):
    """The values of a `column` that training met, as intervals: `edges` 0 to 1, 2 to 3, etc."""

    column: int
    edges: np.ndarray

    @classmethod
    def up_to(cls, column: int, values: np.ndarray) -> "Familiar":
        """Every time up to the last of the `values`, and a missing one."""
        before, last = np.unique(values[~np.isnan(values)])[-2:].tolist()
        return cls(column, np.array([2 * LOWEST, last + (last - before) / 4]))

    @classmethod
    def among(cls, column: int, values: np.ndarray) -> "Familiar":
        """Each of the `values`, within a margin for rounding."""
        known = np.unique(values[~np.isnan(values)]).astype(np.float64)
        margin = np.diff(known).min() / 4
        return cls(column, np.stack([known - margin, known + margin], axis=1).ravel())

    def excludes(self, xp: Namespace, rows: Array) -> Array:
        """A column that is true for each of some prepared `rows` that is unfamiliar."""
        value = xp.astype(rows[:, self.column], xp.float64)
        value = xp.where(xp.isnan(value), LOWEST, value)
        return (searchsorted(xp, xp.asarray(self.edges), value) % 2 == 0)[:, None]


@dataclass(frozen=True, eq=False)
class Specialist:
    """The `members` for rows that are not `familiar` in the time or group `column`.

    Held-out rows of that kind gave the members' weights and calibration, and the `residuals` and
    the `spread` for intervals. With a second rule, `also`, a row must be unfamiliar by both.
    """

    kind: Literal["time", "group", "time and group"]
    column: str
    familiar: Familiar
    members: tuple[Member, ...]
    residuals: np.ndarray | None = None
    spread: Spread | None = None
    also: Familiar | None = None

    def answers_for(self, xp: Namespace, rows: Array) -> Array:
        """A column that is true for each of some prepared `rows` that is of this kind."""
        is_unfamiliar = self.familiar.excludes(xp, rows)
        return is_unfamiliar if self.also is None else is_unfamiliar & self.also.excludes(xp, rows)
