"""One example a step, rearranged so that nearly all the work is matrix products.

Plain SGD moves the first layer's weights by x_sᵀ m_s and its biases by m_s, where m_s = −rate·δ_s
is example s's move. So within a block of examples

    z_t = x_t W + b + Σ_{s<t} (x_s · x_t + 1) m_s      and afterwards      W ← W + Xᵀ M

Only the sum, and the later layers, must go from one example to the next.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from xnn.maths import Array, Namespace
from xnn.maths.network import Layer, Parameters
from xnn.maths.optimizers import Tick
from xnn.maths.step import Examples, State, Step


class Carry(NamedTuple):
    """`table` has a row an example: x W + b until its turn, and from then on its move m."""

    table: Array
    later: tuple[Layer, ...]
    losses: Array


@dataclass(frozen=True)
class BlockStep:
    """Takes `step` on each example of a block in turn, at one rate, and gives each one's loss.

    `step` must be plain SGD: no momentum, penalty, decay, dropout, input scale or example weights.
    """

    step: Step

    def __call__(
        self, xp: Namespace, state: State, block: Examples, mask: Array, tick: Tick
    ) -> tuple[State, Array]:
        x, (first, *later) = block.x, state.parameters.layers
        places = xp.arange(x.shape[0], dtype=xp.int32, device=x.device)
        identity = xp.astype(places == places[:, None], x.dtype)
        factors = xp.where(places < places[:, None], x @ x.mT + 1, identity)
        rates = tick.rate * xp.astype(mask, x.dtype)

        def take_example(t: Array, carry: Carry) -> Carry:
            y, rate = xp.take(block.y, t, axis=0), xp.take(rates, t, axis=0)
            z = xp.take(factors, t, axis=0) @ carry.table
            # A layer with the biases z, whose lone input is 1, moves its weights from 0 to m.
            one, layers = xp.ones_like(rate), (Layer(xp.zeros_like(z), z), *carry.later)
            before, own = State(Parameters(layers), ()), tick._replace(rate=xp.sum(rate))
            after, loss = self.step(xp, before, Examples(one, y), one > 0, own)
            (move, _), *moved = after.parameters.layers
            table = xp.where(places[:, None] == t, move, carry.table)
            return Carry(table, tuple(moved), xp.where(places == t, loss, carry.losses))

        losses = xp.zeros_like(places, dtype=x.dtype)
        start = Carry(x @ first.weights + first.biases, tuple(later), losses)
        moves, moved, losses = fori_loop(xp, x.shape[0], take_example, start, x.device)
        first = Layer(first.weights + x.mT @ moves, first.biases + xp.sum(moves, axis=0))
        return State(Parameters((first, *moved)), ()), losses


def fori_loop(
    xp: Namespace, count: int, body: Callable[[Array, Any], Any], carry: Any, device: Any = None
) -> Any:
    """carry ← body([t], carry) for t in range(count). A compiler keeps it as a loop."""
    if hasattr(xp, "fori_loop"):
        return xp.fori_loop(count, body, carry)
    turns = xp.arange(count, dtype=xp.int32, device=device)
    for t in range(count):
        carry = body(turns[t : t + 1], carry)
    return carry
