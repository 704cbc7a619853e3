"""Optimizers: rules that move one array of parameters `w` against its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from xnn.errors import XnnError
from xnn.maths import Array, Namespace, cast_like

Slots = tuple[Array, ...]  # an optimizer's state for one array of parameters


class Tick(NamedTuple):
    """The scalars that change every step: its rate, its number from 1, and a uint32 noise key.

    Any `decay` multiplies the weight decay.
    """

    rate: Array
    number: Array
    key: Array
    decay: Array | None = None


class Rule(Protocol):
    """An immutable rule that keeps `slot_count` arrays for each `w`, all zero at the start."""

    @property
    def slot_count(self) -> int: ...

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]: ...


@dataclass(frozen=True)
class Descent:
    """w ← w − rate·g"""

    slot_count: ClassVar[int] = 0

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]:
        return w - tick.rate * gradient, ()


@dataclass(frozen=True)
class Momentum:
    """v ← μv − rate·g, then w ← w + v. Nesterov's form moves by the next v instead."""

    momentum: float = 0.9
    nesterov: bool = True
    slot_count: ClassVar[int] = 1

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]:
        push = tick.rate * gradient
        velocity = self.momentum * slots[0] - push
        move = self.momentum * velocity - push if self.nesterov else velocity
        return w + move, (velocity,)


@dataclass(frozen=True)
class Adam:
    """w ← w − rate·m / (√v + ε), for bias-corrected running means m of g and v of g²."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    slot_count: ClassVar[int] = 2

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]:
        mean = self.beta_1 * slots[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * slots[1] + (1 - self.beta_2) * gradient**2
        rate = tick.rate * xp.sqrt(1 - self.beta_2**tick.number) / (1 - self.beta_1**tick.number)
        return w - rate * (mean / (xp.sqrt(square) + self.epsilon)), (mean, square)


@dataclass(frozen=True)
class Optimizer:
    """A rule of one's own: `step(xp, w, gradient, slots, tick)` gives the next w and slots."""

    name: str
    step: Callable[[Namespace, Array, Array, Slots, Tick], tuple[Array, Slots]]
    slot_count: int = 0

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]:
        moved, kept = self.step(xp, w, gradient, slots, tick)
        is_sequence = isinstance(kept, tuple | list)
        if not is_sequence or [x.shape for x in (moved, *kept)] != [w.shape] * (
            1 + self.slot_count
        ):
            raise XnnError(
                f"the optimizer {self.name!r} must return w and a tuple of {self.slot_count} slots"
                ", all in the shape of w"
            )
        return cast_like(xp, w, moved), tuple(cast_like(xp, w, slot) for slot in kept)


@dataclass(frozen=True)
class Averaged:
    """Another optimizer, with one more slot: the mean of w over about the last `steps` steps."""

    optimizer: Rule
    steps: float

    @property
    def slot_count(self) -> int:
        return self.optimizer.slot_count + 1

    def update(
        self, xp: Namespace, w: Array, gradient: Array, slots: Slots, tick: Tick
    ) -> tuple[Array, Slots]:
        w, own = self.optimizer.update(xp, w, gradient, slots[:-1], tick)
        share = xp.maximum(1 / tick.number, 1 / self.steps)
        return w, (*own, slots[-1] + share * (w - slots[-1]))
