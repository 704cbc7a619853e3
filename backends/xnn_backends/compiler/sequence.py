"""A step's kernels in phases, and the memory that they share."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from xnn_backends.compiler.fusion import Kernel, fuse
from xnn_backends.compiler.graph import Node
from xnn_backends.compiler.layout import Arena
from xnn_backends.compiler.regions import Part
from xnn_backends.compiler.sparsity import skip_masked, skip_zeros
from xnn_backends.compiler.splitting import split_columns
from xnn_backends.compiler.target import Target
from xnn_backends.compiler.tiling import cycles
from xnn_backends.compiler.trace import Trace


@dataclass
class Phase:
    """The work between two barriers.

    The first team of workers (a CPU thread, a GPU block) runs the `solo` kernels in order. Then all
    workers divide each of the `shared` kernels, which depend on nothing else in the phase.
    """

    solo: list[Kernel] = field(default_factory=list)
    shared: list[Kernel] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class KernelSequence:
    trace: Trace
    target: Target
    phases: list[Phase]
    state: Arena  # lasts from step to step, and holds the constants too
    scratch: Arena
    solo_cycles: float
    shared_cycles: float

    def kernels(self) -> list[Kernel]:
        return [kernel for phase in self.phases for kernel in phase.solo + phase.shared]


def make_sequence(
    trace: Trace, target: Target, sparse: frozenset[int] = frozenset()
) -> KernelSequence:
    """Fuse and order `trace`. The data matrices numbered in `sparse` are mostly zeros."""
    kernels = fuse(trace.nodes, target.leaves_to_library)
    kernels = skip_masked(skip_zeros(kernels, sparse, target), target)
    kernels = _loops(split_columns(kernels, target))
    cost = {kernel: cycles(kernel, target) for kernel in kernels}
    solo = {kernel for kernel in kernels if cost[kernel] < target.solo_cycles and not kernel.split}
    solo |= {kernel for kernel in kernels if kernel.region.part != Part.BEFORE}
    constants = [node for node in trace.nodes if node.op == "constant"]
    return KernelSequence(
        trace,
        target,
        _phases(kernels, solo),
        state=Arena(trace.state + constants, target),
        scratch=Arena(
            [*dict.fromkeys(node for kernel in kernels for node in kernel.stored)], target
        ),
        solo_cycles=sum(cost[kernel] for kernel in kernels if kernel in solo),
        shared_cycles=sum(cost[kernel] for kernel in kernels if kernel not in solo),
    )


def _loops(kernels: list[Kernel]) -> list[Kernel]:
    """Gather the body of each inner loop into one kernel, which stores all that they write."""
    gathered = []
    for region, group in groupby(kernels, key=lambda kernel: kernel.region):
        parts = list(group)
        if region.part == Part.BODY:
            nodes = [node for kernel in parts for node in kernel.nodes]
            stored = [node for kernel in parts for node in kernel.stored]
            stored += [node.detail for node in nodes if node.op == "assign"]
            body = [phase.shared for phase in _phases(parts, set())]
            parts = [Kernel((1, 1), nodes, stored, region=region, body=body)]
        gathered += parts
    return gathered


def _phases(kernels: list[Kernel], solo: set[Kernel]) -> list[Phase]:
    """Put each kernel in the earliest phase that follows all that it must wait for."""
    phases: list[Phase] = []
    number: dict[Kernel, int] = {}
    makers: dict[Node, Kernel] = {}
    readers: dict[Node, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        reads = kernel.reads()
        awaited = [makers[node] for node in reads if node in makers]
        awaited += [reader for node in kernel.assigned() for reader in readers[node]]
        number[kernel] = max(
            (number[earlier] + (not {earlier, kernel} <= solo) for earlier in awaited), default=0
        )
        makers |= dict.fromkeys(kernel.stored, kernel)
        for node in reads:
            readers[node].append(kernel)
        if number[kernel] == len(phases):
            phases.append(Phase())
        phase = phases[number[kernel]]
        (phase.solo if kernel in solo else phase.shared).append(kernel)
    return phases
