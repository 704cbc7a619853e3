"""Keeping a loop between runs that are too short to repay making and filling a new one."""

from typing import Any

from xnn.maths.optimizers import Tick
from xnn.maths.step import Examples, State, Step
from xnn_backends import Backend, Loop
from xnn_backends.purity import is_pure
from xnn_backends.tree import leaves


class KeptLoop:
    """Serves a series of runs of one recipe on one device."""

    def __init__(self) -> None:
        self._job: tuple[Any, ...] | None = None
        self._slots: object = None
        self._parameters: list[bytes] = []

    def loop(
        self,
        backend: Backend,
        step: Step,
        state: State,
        examples: Examples,
        ticks: Tick,
        batch: int,
        steps: float,
    ) -> Loop:
        """The loop that `backend.loop` would make, or the previous one if it can be reused."""
        slots, self._slots = self._slots, None
        specs = [None if part is None else (part.shape[1], part.dtype) for part in examples]
        if (job := (backend.name, step, batch, specs)) != self._job:
            self._loop = backend.loop(step, state, examples, ticks, batch, steps)
            # Custom code may read anything, which may change before the next run.
            self._job = job if is_pure(step) else None
        elif state.slots is not slots or _contents(state) != self._parameters:
            self._loop.write(state)
        return self._loop

    def remember_state(self, state: State) -> None:
        """Note the `state` in which a run left the loop, so that it need not be sent back."""
        self._slots, self._parameters = state.slots, _contents(state)


def _contents(state: State) -> list[bytes]:
    """The parameters' bytes, since their owner may edit them in place between runs."""
    return [array.tobytes() for array in leaves(state.parameters)]
