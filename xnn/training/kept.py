"""Keeping a loop between runs that are too short to repay making and filling a new one."""

from typing import Any

from xnn.maths.optimizers import Tick
from xnn.maths.step import Examples, State, Step
from xnn_backends import Backend, Loop


class KeptLoop:
    """Serves a series of runs of one recipe on one device. A copy or a pickle of it is empty."""

    def __init__(self) -> None:
        self._job: tuple[Any, ...] | None = None
        self._memory: object = None
        self._layers: list[bytes] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KeptLoop, ()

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
        """As `backend.loop`, but the last one again if it will do."""
        memory, self._memory = self._memory, None
        forms = [None if part is None else (part.shape[1], part.dtype) for part in examples]
        if (step, batch, forms) != self._job:
            self._loop = backend.loop(step, state, examples, ticks, batch, steps)
            self._job = (step, batch, forms)
        elif state.memory is not memory or _contents(state) != self._layers:
            self._loop.write(state)
        return self._loop

    def holds(self, state: State) -> None:
        """Note the `state` in which a run left the loop, so that it need not be sent back."""
        self._memory, self._layers = state.memory, _contents(state)


def _contents(state: State) -> list[bytes]:
    """The layers' bytes, since their owner may edit them in place between runs."""
    return [array.tobytes() for layer in state.layers for array in layer]
