"""A kind of processor, and turning IR into its machine code through llvmlite."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from xnn_backends.compiler.target import Target

SOLO_CYCLES = 4000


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

    def compile(self, text: str) -> bytes:
        """The object file of a module of IR. Call it while holding `COMPILING`."""
        context = llvm.create_context()  # its own, or LLVM would keep its types for ever
        generator = self.generator()
        return generator.emit_object(self.optimized(text, context, generator))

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
