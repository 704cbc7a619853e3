"""A kind of processor, and turning IR into its machine code through llvmlite."""

import ctypes
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.compiler.target import Target

SOLO_CYCLES = 4000
MOST_KERNELS = 1000  # a few megabytes of machine code

# For each machine, the object file that defines each kernel, by the kernel's name.
_KERNELS: dict["Machine", dict[str, bytes]] = {}

# The code of programs that are gone. It is freed when the next is made, because a finalizer can
# run in any thread at any time, and a fork must never find LLVM's own lock held.
_UNUSED: list[Any] = []


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @staticmethod
    @cache
    def host() -> "Machine":
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
        vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
        registers = 16 if triple.startswith("x86") and vector_bytes < 64 else 32
        return Machine(
            triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers
        )

    def target(self, itemsize: int) -> Target:
        """Three quarters of the registers hold a product's sums; the rest, its operands."""
        lanes = self.vector_bytes // itemsize
        return Target(lanes, self.registers // 4, 3, SOLO_CYCLES, strip_major=True)

    @property
    def toolchain(self) -> str:
        """All that decides which machine code some IR becomes."""
        return f"{self}, llvmlite {llvmlite.__version__}, LLVM {llvm.llvm_version_info}"

    def generator(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=1, jit=True)

    def compile(self, sequence: KernelSequence) -> list[bytes]:
        """The object files of a program. Call it while holding `COMPILING`.

        A kernel that this process has compiled for an earlier program is not compiled again.
        """
        from xnn_backends.cpu.module import write_source  # cached code needs no lowering

        source, known = write_source(sequence, self.triple), _KERNELS.setdefault(self, {})
        if len(known) > MOST_KERNELS:
            known.clear()  # all at once, so that no two object files define one name
        context = llvm.create_context()  # its own, or LLVM would keep its types for ever
        generator, kernels = self.generator(), source.kernels

        def emit(text: str) -> bytes:
            return generator.emit_object(self.optimized(text, context, generator))

        for names, text in source.modules([name for name in kernels if name not in known]):
            known.update(dict.fromkeys(names, emit(text)))
        callers = source.modules(name for name in source.functions if name not in kernels)
        return [*dict.fromkeys(known[name] for name in kernels), *(emit(ir) for _, ir in callers)]

    def optimized(self, text: str, context: Any, generator: Any) -> Any:
        """A module of IR, parsed and made ready for the code `generator`."""
        module = llvm.parse_assembly(text, context)
        module.triple, module.data_layout = self.triple, str(generator.target_data)
        options = llvm.create_pipeline_tuning_options()
        _passes().run(module, llvm.create_pass_builder(generator, options))
        return module


@cache  # llvmlite never frees one
def _passes() -> Any:
    """The lowering has already vectorised and tiled, so a few cheap passes are enough."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


class Program:
    """Kernels as machine code. `run` releases the GIL. Make it while holding `COMPILING`."""

    def __init__(self, sequence: KernelSequence, machine: Machine, objects: list[bytes]) -> None:
        self.sequence = sequence
        while _UNUSED:
            _UNUSED.pop().close()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.generator())
        weakref.finalize(self, _UNUSED.append, engine).atexit = False
        for code in objects:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        self._address = engine.get_function_address("run")

    def run(self, steps: int, worker: int, workers: int, *pointers: int | None) -> None:
        _signature(len(pointers))(self._address)(steps, worker, workers, *pointers)


@cache
def _signature(pointers: int) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * pointers)
