"""The LLVM modules around lowered code: entry point, barrier and floating-point mode."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from xnn_backends.compiler.entries import DATA
from xnn_backends.compiler.lower import lower
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.cpu.builder import LLVMBuilder
from xnn_backends.tree import leaves

MODULE_BYTES = 2**18  # LLVM cannot be interrupted, so it gets a part of a second's work at a time
CALL = re.compile(r"call \w+ @(?!llvm\.)")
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

RUN = """
define void @run(i64 %steps, i64 %worker, i64 %workers, ptr %arrivals, ptr %yield{pointers})
  nounwind {{
start:
  {entry}
  %gathered = call i1 @barrier(ptr %arrivals, i64 %workers, ptr %yield)
  br i1 %gathered, label %work, label %done
work:
  {enter}
  {body}
  {leave}
  br label %done
done:
  ret void
}}
"""

CALLED = """
define void {name}({parameters}) nounwind {{
  {body}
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


def _count_pointers(sequence: KernelSequence) -> int:
    return DATA + len(leaves((sequence.trace.data, sequence.trace.given, sequence.trace.outputs)))


class ProgramIR(NamedTuple):
    """A program's IR: its `functions` by name, and the `declarations` that they need."""

    functions: dict[str, str]
    declarations: list[str]

    @property
    def kernels(self) -> list[str]:
        """The names of the functions that call no other, and so can serve any program."""
        return [name for name, text in self.functions.items() if not CALL.search(text)]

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
        others = (text for name, text in self.functions.items() if name not in names)
        heads = (text.strip().partition("\n")[0].removesuffix("{") for text in others)
        declared = [head.replace("define", "declare", 1) for head in heads]
        return "\n".join([*self.declarations, *declared, *map(self.functions.__getitem__, names)])


def write_source(sequence: KernelSequence, triple: str) -> ProgramIR:
    """The IR of a program, whose entry point is `run`."""
    b = LLVMBuilder(sequence.target.lanes)
    lower(sequence, b)
    machine = X86 if triple.startswith("x86") else dict.fromkeys(X86, "")
    run = RUN.format(
        pointers="".join(f", ptr %p{position}" for position in range(_count_pointers(sequence))),
        entry="\n  ".join([machine["entry"], *b.entry]),
        enter=machine["enter"],
        body="\n  ".join(b.body),
        leave=machine["leave"],
    )
    called = {name: CALLED.format(name=name, **f._asdict()) for name, f in b.functions.items()}
    barrier = BARRIER.format(spins=SPINS, pause=machine["pause"])
    declarations = [machine["declarations"], *b.declarations.values()]
    return ProgramIR({"@barrier": barrier, **called, "@run": run}, declarations)
