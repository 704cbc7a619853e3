"""How a step is laid out on a card: on one block, on a grid, or around the library's products."""

import math
from dataclasses import dataclass, replace

from xnn_backends.compiled import widest_float
from xnn_backends.compiler.entries import SCRATCH, STATE
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import Node
from xnn_backends.compiler.layout import ALIGNMENT
from xnn_backends.compiler.row_operations import walked_indices
from xnn_backends.compiler.sequence import KernelSequence, Phase, make_sequence
from xnn_backends.compiler.target import Target, round_up
from xnn_backends.compiler.trace import Trace
from xnn_backends.cuda.long_sums import TILE_ROWS, LongSum
from xnn_backends.limits import WARP, Limits
from xnn_backends.locks import Lock

BLOCK_BARRIER_SECONDS = 3e-7
HOST_CALL_SECONDS = 2e-5
WALK_SECONDS = 5e-7  # for each index that a warp must go through on its own
BUSY_SHARE = 0.25  # of a block's time in which its float32 units work; the rest is waiting
MAP_SCRATCH_BYTES = 2**27


@dataclass(frozen=True)
class Tuning:
    """Estimates from which a form is chosen. They bear on speed and the order of sums alone.

    They are guesses, which `bench/gpu_check.py constants` measures on a card.
    """

    cycle_seconds: float = 2e-9  # a block's time for one of the cycles that `tiling` estimates
    barrier_seconds: float = 2.5e-6  # across a grid, with the cache misses that follow it
    library_terms: float = 2**19  # a multiprocessor; larger products go to the library
    part_terms: int = 8  # the fewest that are worth a warp of their own in a long sum
    launch_seconds: float = 0.05  # a display's watchdog allows two seconds
    grid: bool | None = None  # forces or forbids spreading a step over blocks


class Program:
    """A trace laid out for a card.

    `stages` are what a step runs in turn: a kernel's sequence, or a product for the library. A
    lone kernel holds the loop over steps. It may spread each step over a `grid` of up to `blocks`;
    or, if the steps are `independent`, each block takes its own steps.
    """

    def __init__(
        self,
        traced: Trace,
        sparse: frozenset[int],
        independent: bool,
        limits: Limits,
        tuning: Tuning,
    ) -> None:
        self.independent, self.limits, self.tuning = independent, limits, tuning
        ratio = limits.double_ratio if widest_float(traced) == 8 else 1
        self._cycle_seconds = tuning.cycle_seconds * max(1, ratio * BUSY_SHARE)
        self.sequence, self.grid, self.blocks = self._choose_form(traced, sparse)
        self.resident_blocks = self.blocks  # fewer, once so many have failed to run at once
        self.stages = _stages(self.sequence)
        self.long_sums = self._long_sums()
        self.on_chip, self.shared_bytes = self._place_arenas()
        self.moved, self.shared_bytes = self._move_buffers(self.shared_bytes)
        self.verifying = Lock()
        self.verified = False
        self.fault: str | None = None

    def step_seconds(self, blocks: int) -> float:
        """A cautious guess at a step's time, in a launch of `blocks`."""
        if self.independent:
            return self._seconds(self.sequence, 1) / blocks
        calls = HOST_CALL_SECONDS * (len(self.stages) - 1)
        return self._seconds(self.sequence, blocks) + calls

    def launch_steps(self, blocks: int) -> int:
        return max(1, int(self.tuning.launch_seconds / self.step_seconds(blocks)))

    def _seconds(self, sequence: KernelSequence, blocks: int) -> float:
        work = (sequence.solo_cycles + sequence.shared_cycles / blocks) * self._cycle_seconds
        barrier = self.tuning.barrier_seconds if blocks > 1 else BLOCK_BARRIER_SECONDS
        solos = sum(
            len(one.body) * one.region.turns or 1 for p in sequence.phases for one in p.solo
        )
        work += WALK_SECONDS * sum(map(walked_indices, sequence.trace.nodes))
        return work + barrier * max(len(sequence.phases), 1) + BLOCK_BARRIER_SECONDS * solos

    def _choose_form(
        self, traced: Trace, sparse: frozenset[int]
    ) -> tuple[KernelSequence, bool, int]:
        limits, tuning = self.limits, self.tuning
        target = Target(WARP, TILE_ROWS, 1, solo_cycles=0, strip_major=False)
        alone = make_sequence(traced, target, sparse)
        if self.independent:
            room = MAP_SCRATCH_BYTES // max(alone.scratch.size, 1)
            return alone, False, max(1, min(limits.multiprocessors, room))

        terms = tuning.library_terms * limits.multiprocessors
        solo_cycles = min(tuning.barrier_seconds / self._cycle_seconds, terms / (8 * WARP))
        target = replace(target, solo_cycles=solo_cycles, library_terms=terms)
        library = any(map(target.leaves_to_library, traced.nodes))
        spread = make_sequence(traced, target, frozenset() if library else sparse)
        # More blocks only help while each has a fair part of a barrier's time to work.
        useful = math.ceil(8 * spread.shared_cycles / max(solo_cycles, 1))
        blocks = max(1, min(limits.multiprocessors, useful)) if limits.cooperative else 1
        quicker = blocks > 1 and self._seconds(spread, blocks) < self._seconds(alone, 1)
        grid = library or quicker if tuning.grid is None else tuning.grid
        return (spread, True, blocks) if grid else (alone, False, 1)

    def _long_sums(self) -> dict[Kernel, LongSum]:
        found = {}
        for phase in (
            p for stage in self.stages if isinstance(stage, KernelSequence) for p in stage.phases
        ):
            for kernel in (one for each in phase.solo + phase.shared for one in each.passes()):
                blocks = self.blocks if self.grid and kernel in phase.shared else 1
                if long := LongSum.of(kernel, self.limits.warps, blocks, self.tuning.part_terms):
                    found[kernel] = long
        return found

    def _place_arenas(self) -> tuple[dict[int, int], int]:
        """Where each arena that fits starts in shared memory, and the bytes used in all.

        Partial sums come first. Blocks that work together need their arenas in common, and a state
        that is only read is as well off in the cache.
        """
        sizes = [long.shared_bytes(self.limits.warps) for long in self.long_sums.values()]
        used, starts = max(sizes, default=0), {}
        arenas = {} if self.grid else {SCRATCH: self.sequence.scratch, STATE: self.sequence.state}
        for position, arena in arenas.items():
            wanted = position == SCRATCH or not self.independent
            if wanted and used + arena.size <= self.limits.shared_bytes:
                starts[position], used = used, used + arena.size
        return starts, used

    def _move_buffers(self, used: int) -> tuple[dict[tuple[int, int], int], int]:
        """Move scratch buffers that only one block uses into shared memory, the smallest first.

        Half of the memory is left to serve as a cache.
        """
        nodes = [] if SCRATCH in self.on_chip else self._kept_to_one_block()
        buffers, moved = map(self.sequence.scratch.buffers.__getitem__, nodes), {}
        for size, start in sorted({(one.end - one.start, one.start) for one in buffers}):
            if used + size <= self.limits.shared_bytes // 2:
                moved[SCRATCH, start], used = used, used + round_up(size, ALIGNMENT)
        return moved, used

    def _kept_to_one_block(self) -> list[Node]:
        """The values that no other block, and no other launch, reads or writes."""
        if not self.grid:
            return list(self.sequence.scratch.buffers)
        everyone = set(self.sequence.kernels())
        kept = []
        for stage in self.stages:
            if isinstance(stage, KernelSequence):
                team = {one for phase in stage.phases for one in phase.solo}
                others = {node for one in everyone - team for node in (*one.reads(), *one.stored)}
                kept += [node for one in team for node in one.stored if node not in others]
        return kept


def _stages(sequence: KernelSequence) -> list[KernelSequence | Node]:
    """Cut the sequence after each phase that has products for the library."""
    stages: list[KernelSequence | Node] = []
    phases: list[Phase] = []
    for phase in sequence.phases:
        products = {
            kernel: kernel.anchor
            for kernel in phase.shared
            if kernel.anchor and sequence.target.leaves_to_library(kernel.anchor)
        }
        rest = replace(phase, shared=[kernel for kernel in phase.shared if kernel not in products])
        if rest.solo or rest.shared:
            phases.append(rest)
        if phases and (products or phase is sequence.phases[-1]):
            stages.append(replace(sequence, phases=phases))
            phases = []
        stages += products.values()
    return stages
