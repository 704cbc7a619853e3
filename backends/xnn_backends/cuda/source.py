"""The CUDA C around lowered code: each kernel's parameters, steps and shared memory."""

import math
from importlib.resources import files
from itertools import count

from xnn_backends.compiler.entries import DATA, ORDER, SCRATCH, STATE, AddressSpace
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import INDEX
from xnn_backends.compiler.lower import lower, lower_kernel
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.compiler.share import Share
from xnn_backends.compiler.trace import ArraySpec
from xnn_backends.cuda.builder import GRID_BARRIER, CudaBuilder
from xnn_backends.cuda.program import Program
from xnn_backends.limits import WARP
from xnn_backends.tree import leaves

# The trace says where to fuse a multiplication with an addition.
OPTIONS = ("--std=c++17", "--fmad=false")

KERNEL = """
extern "C" __global__ void __launch_bounds__({threads}, 1) {name}(
    long long first, long long steps, unsigned* arrivals{pointers}) {{
  {lines}
}}
"""
OWN_STEPS = [
    "const long long skipped = steps * blockIdx.x / gridDim.x;",
    "steps = steps * (blockIdx.x + 1) / gridDim.x - skipped;",
    "first += skipped;",
]


def kernel_name(stage: int) -> str:
    return f"stage{stage}"


def write_source(program: Program) -> str:
    """A kernel for each stage but the library's. It takes `steps` steps, from number `first` on."""
    kernels = [
        _kernel(program, stage, kernel_name(number))
        for number, stage in enumerate(program.stages)
        if isinstance(stage, KernelSequence)
    ]
    return files(__package__).joinpath("prelude.cuh").read_text("utf-8") + "".join(kernels)


def _kernel(program: Program, sequence: KernelSequence, name: str) -> str:
    b = CudaBuilder(program.limits.warps, program.grid, frozenset(program.on_chip), program.moved)
    turns = count()

    def write(memory: AddressSpace, kernel: Kernel, share: Share) -> None:
        if kernel in program.long_sums:
            program.long_sums[kernel].lower(b, memory, share)
        else:
            # Each kernel numbers the workers from another start, so that small ones run abreast.
            worker = (share.worker + next(turns)) % share.workers
            lower_kernel(memory, kernel, Share(worker, share.workers))

    lower(sequence, b, write)
    strides = _step_bytes(sequence)
    before, after = _arenas(program)
    advance = [f"p{place} += first * {size}LL;" for place, size in strides.items() if size]
    # A grid meets first, so that it never works on what an abandoned launch left half done.
    opening = OWN_STEPS if program.independent else [GRID_BARRIER] if program.grid else []
    lines = [*opening, *advance, *before]
    # Threads talk through the arenas, and `restrict` would let loads move across their barriers.
    pointers = [f"char* p{STATE}", f"char* p{SCRATCH}"]
    pointers += [f"char* __restrict__ p{place}" for place in strides]
    return KERNEL.format(
        threads=b.warps * WARP,
        name=name,
        pointers="".join(f", {pointer}" for pointer in pointers),
        lines="\n  ".join([*lines, *b.declarations, *b.body, *after]),
    )


def _step_bytes(sequence: KernelSequence) -> dict[int, int]:
    """For each pointer after the arenas, by position: how far it moves from a step to the next."""
    traced = sequence.trace

    def size(spec: ArraySpec) -> int:
        return math.prod(spec.shape) * spec.dtype.itemsize

    sizes = [0] * len(traced.data) + list(map(size, leaves((traced.given, traced.outputs))))
    return {ORDER: traced.batch * INDEX.itemsize, **dict(enumerate(sizes, DATA))}


def _arenas(program: Program) -> tuple[list[str], list[str]]:
    """The lines that point a block at its own arenas, and those that store the state at the end."""
    sequence, on_chip, before, after = program.sequence, program.on_chip, [], []
    if SCRATCH in on_chip:
        before.append(f"p{SCRATCH} = on_chip + {on_chip[SCRATCH]};")
    elif program.independent:
        before.append(f"p{SCRATCH} += blockIdx.x * {sequence.scratch.size}LL;")
    if STATE in on_chip:
        before += [
            f"char* const home = p{STATE};",
            f"p{STATE} = on_chip + {on_chip[STATE]};",
            f"copy_arena(p{STATE}, home, {sequence.state.size});",
        ]
        after.append(f"copy_arena(home, p{STATE}, {sequence.state.size});")
    return before, after
