"""Launching a program's kernels, and the library's products between them."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from xnn_backends.base import Array
from xnn_backends.compiled import ALIGNMENT, Compiled, CompiledLoop
from xnn_backends.compiler.entries import SCRATCH
from xnn_backends.compiler.graph import Node
from xnn_backends.compiler.trace import Trace
from xnn_backends.cuda.card import Card
from xnn_backends.cuda.program import Program
from xnn_backends.cuda.source import OPTIONS, kernel_name, write_source
from xnn_backends.limits import WARP
from xnn_backends.tree import Tree


@lru_cache(maxsize=64)
def load_kernels(card: Card, program: Program, cooperative: bool) -> dict[int, Any]:
    """The kernels by stage. CuPy compiles them, and keeps the result on disk."""
    module = card.cupy.RawModule(
        code=write_source(program), options=OPTIONS, enable_cooperative_groups=cooperative
    )
    numbers = [n for n, stage in enumerate(program.stages) if not isinstance(stage, Node)]
    kernels = {number: module.get_function(kernel_name(number)) for number in numbers}
    for kernel in kernels.values():
        kernel.max_dynamic_shared_size_bytes = program.shared_bytes
    return kernels


class KernelLoop(CompiledLoop):
    """A program and its memory. Use it while the card is `working`."""

    def __init__(
        self, backend: Compiled, card: Card, program: Program, traced: Trace, state: Tree
    ) -> None:
        super().__init__(backend, program.sequence, traced, state)
        self._card, self._program = card, program
        self.pace = program.launch_steps(program.blocks)
        copies = 0 if SCRATCH in program.on_chip else program.blocks if program.independent else 1
        self._scratch = self.allocate(copies * self.sequence.scratch.size)
        self._arrivals = self.allocate(8)  # the two words of `wait_for_grid`
        self._products = {n: self._matrices(n) for n in program.stages if isinstance(n, Node)}

    def address(self, array: Array) -> int:
        return array.data.ptr

    def _store(self, state: Tree) -> None:
        """Send the whole `state` in one copy, since each array would take launches of its own."""
        arena = np.zeros(self.state.shape, np.uint8)
        self._pack(state, arena)
        self.state.set(arena)

    def put_together(self, arrays: list[np.ndarray]) -> list[Array]:
        """Send all the `arrays` to the card in one copy."""
        sizes = [-(-array.nbytes // ALIGNMENT) * ALIGNMENT for array in arrays]
        starts, packed = np.cumsum([0, *sizes]).tolist(), np.zeros(sum(sizes), np.uint8)
        for array, start in zip(arrays, starts, strict=False):
            packed[start : start + array.nbytes] = np.frombuffer(array.tobytes(), np.uint8)
        placed = self._card.put(packed)
        return [
            placed[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
            for array, start in zip(arrays, starts, strict=False)
        ]

    def launch(self, order: Array, data: list[Array], per_step: list[Array]) -> None:
        """If a grid's blocks do not all run at once, half as many repeat the steps."""
        program = self._program
        while (blocks := self._blocks(len(order))) > 1 and program.grid:
            before = self.state.copy()
            self._launch(blocks, order, data, per_step)
            if not self._card.get(self._arrivals)[4:].any():
                return
            self.state[...], self._scratch[...], self._arrivals[...] = before, 0, 0
            program.resident_blocks = blocks // 2
            fault = f"{self._card.description} did not run {blocks} thread blocks at once"
            remedy = f"The steps are repeated with {blocks // 2}, which is slower"
            warnings.warn(f"{fault}. {remedy}", RuntimeWarning, stacklevel=2)
        self._launch(blocks, order, data, per_step)

    def _launch(self, blocks: int, order: Array, data: list[Array], per_step: list[Array]) -> None:
        program, steps = self._program, len(order)
        kernels = load_kernels(self._card, program, program.grid and blocks > 1)
        shape = (blocks,), (program.limits.warps * WARP,)
        arrays = self._arrivals, self.state, self._scratch, order, *data, *per_step
        length = 1 if self._products else program.launch_steps(blocks)
        for first in range(0, steps, length):
            arguments = np.int64(first), np.int64(min(length, steps - first)), *arrays
            for number, stage in enumerate(program.stages):
                if isinstance(stage, Node):
                    left, right, result = self._products[stage]
                    self._card.cupy.matmul(left, right, out=result)
                else:
                    kernels[number](*shape, arguments, shared_mem=program.shared_bytes)

    def _blocks(self, steps: int) -> int:
        """Models that train at once share the multiprocessors. No result depends on the number."""
        program = self._program
        if program.independent:
            return min(program.blocks, steps)
        threads = self._card.active_threads(program.tuning.launch_seconds)
        return max(1, min(program.resident_blocks, program.limits.multiprocessors // threads))

    def _matrices(self, product: Node) -> tuple[Array, Array, Array]:
        """A product's operands and result, within the arenas.

        Only the inner dimension is cut to size. Padding elsewhere reaches nothing but padding, and
        keeps the matrices contiguous, which spares the library a copy.
        """
        left, right, result = map(self._padded, (*product.args, product))
        depth = product.args[1].shape[0]
        left = left[:depth].T if product.detail else left[: product.shape[0], :depth]
        return left, right[:depth], result[: len(left)]

    def _padded(self, node: Node) -> Array:
        lasting = node in self.sequence.state.buffers
        buffer = (self.sequence.state if lasting else self.sequence.scratch).buffers[node]
        return buffer.view(self.state if lasting else self._scratch).reshape(buffer.padded[0], -1)
