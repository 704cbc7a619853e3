"""A program as LLVM functions, and the table by which one fixed `run` function calls them."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from xnn_backends.compiler.builder import Builder, Index
from xnn_backends.compiler.entries import AddressSpace
from xnn_backends.compiler.lower import Task, call_kernel, lower_kernel, lower_tasks, tasks_of
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.cpu.builder import (
    ARRIVALS,
    NOTHING,
    STEPS,
    WORKERS,
    YIELD,
    Entry,
    LLVMBuilder,
    Source,
)

MODULE_BYTES = 2**18  # LLVM cannot be interrupted, so it gets a part of a second's work at a time
SECTION_TASKS = 100  # kernels and barriers; compiling is slow on a longer function
SPINS = 300  # a few microseconds, after which a waiting worker offers its core to others

# Each arrival takes a ticket and waits until the count reaches the end of its round. A negative
# count cancels the run.
BARRIER = """
define i1 @barrier(ptr %arrivals, i64 %workers, ptr %yield) noinline nounwind {{
start:
  %ticket = atomicrmw add ptr %arrivals, i64 1 acq_rel
  %early = urem i64 %ticket, %workers
  %round = sub i64 %ticket, %early
  %goal = add i64 %round, %workers
  br label %look
look:
  %spins = phi i64 [0, %start], [%more, %spin], [%spins, %rest]
  %count = load atomic i64, ptr %arrivals acquire, align 8
  %going = icmp sge i64 %count, 0
  %short = icmp slt i64 %count, %goal
  %waiting = and i1 %going, %short
  br i1 %waiting, label %wait, label %done
wait:
  %patient = icmp ult i64 %spins, {spins}
  br i1 %patient, label %spin, label %rest
spin:
  {pause}
  %more = add i64 %spins, 1
  br label %look
rest:
  call void %yield()
  br label %look
done:
  ret i1 %going
}}
"""

# The table starts with the `HEAD`. Then each section of a step has its length in the table, its
# function, and that function's own entries. A length of 0 ends the step.
HEAD: list[Entry] = [(STEPS, 0), (NOTHING, "barrier"), (ARRIVALS, 0), (WORKERS, 0), (YIELD, 0)]
RUN = """
define void @run(ptr %table) nounwind {{
start:
  {entry}
  %head = load {{i64, ptr, ptr, i64, ptr}}, ptr %table
  %steps = extractvalue {{i64, ptr, ptr, i64, ptr}} %head, 0
  %barrier = extractvalue {{i64, ptr, ptr, i64, ptr}} %head, 1
  %arrivals = extractvalue {{i64, ptr, ptr, i64, ptr}} %head, 2
  %workers = extractvalue {{i64, ptr, ptr, i64, ptr}} %head, 3
  %yield = extractvalue {{i64, ptr, ptr, i64, ptr}} %head, 4
  %first = getelementptr i64, ptr %table, i64 5
  %gathered = call i1 %barrier(ptr %arrivals, i64 %workers, ptr %yield)
  br i1 %gathered, label %work, label %done
work:
  {enter}
  br label %steps.loop
steps.loop:
  %step = phi i64 [0, %work], [%later, %section]
  %later = add i64 %step, 1
  %more = icmp slt i64 %step, %steps
  br i1 %more, label %section, label %finished
section:
  %place = phi ptr [%first, %steps.loop], [%next, %section]
  %length = load i64, ptr %place
  %name = getelementptr i64, ptr %place, i64 1
  %function = load ptr, ptr %name
  %own = getelementptr i64, ptr %place, i64 2
  call void %function(ptr %own, i64 %step)
  %next = getelementptr i64, ptr %place, i64 %length
  %following = load i64, ptr %next
  %last = icmp eq i64 %following, 0
  br i1 %last, label %steps.loop, label %section
finished:
  {leave}
  br label %done
done:
  ret void
}}
"""

# Numbers too small to be normal are very slow on many x86 cores, so they count as zero meanwhile.
X86 = {
    "declarations": """
declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)""",
    "entry": "%saved = alloca i32\n%mode = alloca i32",
    "pause": "call void @llvm.x86.sse2.pause()",
    "enter": """call void @llvm.x86.sse.stmxcsr(ptr %saved)
  %flags = load i32, ptr %saved
  %flushing = or i32 %flags, u0x8040
  store i32 %flushing, ptr %mode
  call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
    "leave": "call void @llvm.x86.sse.ldmxcsr(ptr %saved)",
}


class ProgramIR(NamedTuple):
    """A program's `functions` by name, the `declarations` that they need, and its `table`."""

    functions: dict[str, str]
    declarations: list[str]
    table: list[Entry]

    def modules(self, names: Iterable[str]) -> Iterator[tuple[list[str], str]]:
        """The named functions in modules of limited size: each module's names, and its IR."""
        part, size = list[str](), 0
        for name in names:
            if part and size + len(self.functions[name]) > MODULE_BYTES:
                yield part, self._module(part)
                part, size = [], 0
            part.append(name)
            size += len(self.functions[name])
        if part:
            yield part, self._module(part)

    def _module(self, names: list[str]) -> str:
        return "\n".join([*self.declarations, *map(self.functions.__getitem__, names)])


def write_source(sequence: KernelSequence, triple: str) -> ProgramIR:
    """The IR of a program.

    Each kernel is a section of its own, and reads its sizes from the table, so that a new shape of
    data seldom needs new code. But steps on one example, and the turns of an inner loop, are too
    short for that. They get long sections, with their sizes in the code.
    """
    general = sequence.trace.batch > 1 and not any(kernel.body for kernel in sequence.kernels())
    b, tasks = LLVMBuilder(sequence.target.lanes, Source(), general), tasks_of(sequence)

    def write(section: list[Task], b: Builder, step: Index) -> None:
        lower_tasks(
            AddressSpace(b, sequence, step), section, lower_kernel if general else call_kernel
        )

    table, length = list(HEAD), 1 if general else SECTION_TASKS
    for start in range(0, max(len(tasks), 1), length):
        entries = b.function(partial(write, tasks[start : start + length]), 0)
        table += [(NOTHING, 1 + len(entries)), *entries]
    machine = X86 if triple.startswith("x86") else dict.fromkeys(X86, "")
    fixed = {"barrier": BARRIER.format(spins=SPINS, **machine), "run": RUN.format(**machine)}
    declarations = [machine["declarations"], *b.source.declarations.values()]
    return ProgramIR(fixed | b.source.functions, declarations, [*table, (NOTHING, 0)])
