"""The functions that have been compiled on this machine, and programs that are made of them.

Everything here but `Program.run` must be called while holding `COMPILING`.
"""

import ctypes
import weakref
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
import numpy as np

from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.cpu import cache, fingerprint
from xnn_backends.cpu.machine import Machine

if TYPE_CHECKING:
    from xnn_backends.cpu.builder import Entry

MOST_BYTES = 2**22  # of machine code, some thousands of functions; a fuller library is begun anew

_LIBRARIES: dict[Machine, "Library"] = {}

# The code of libraries that are gone. It is freed when the next is made, because a finalizer can
# run in any thread at any time, and a fork must never find LLVM's own lock held.
_UNUSED: list[Any] = []


class Library:
    """Object files, each under the names of its functions. They are linked when first needed.

    The whole library is one entry of the disk cache. No two of its files define the same name.
    """

    def __init__(self, machine: Machine) -> None:
        while _UNUSED:
            _UNUSED.pop().close()
        self._machine = machine
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.generator())
        weakref.finalize(self, _UNUSED.append, self._engine).atexit = False
        self._files: dict[tuple[str, ...], bytes] = {}
        self._names: dict[str, tuple[str, ...]] = {}  # of all the functions in each one's file
        self._linked: set[tuple[str, ...]] = set()

    @classmethod
    def of(cls, machine: Machine) -> "Library":
        if machine not in _LIBRARIES or _is_full(_LIBRARIES[machine]._files):
            _LIBRARIES[machine] = cls(machine)
        return _LIBRARIES[machine]

    def program(self, sequence: KernelSequence, sparse: frozenset[int]) -> "Program":
        """Link a program. If its table is cached too, it is not even lowered."""
        program = sequence.trace.signature, sequence.target, sorted(sparse)
        key = program, list(sequence.state.buffers.values()), sequence.scratch.size
        table = self._load(key)
        if table is None or self._missing(names_in(table)):
            table = self._compile(sequence)
            self._store(key, table)
        return Program(sequence, self, table)

    def addresses(self, names: list[str]) -> dict[str, int]:
        for file in {self._names[name] for name in names} - self._linked:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._files[file]))
            self._linked.add(file)
        self._engine.finalize_object()
        return {name: self._engine.get_function_address(name) for name in names}

    def _compile(self, sequence: KernelSequence) -> list["Entry"]:
        """Lower a program, and compile those of its functions that are new. Return its table."""
        from xnn_backends.cpu.module import write_source

        source = write_source(sequence, self._machine.triple)
        if missing := self._missing(names_in(source.table)):
            for names, text in source.modules(missing):
                self._add(tuple(names), self._machine.compile(text))
            self._store("library", self._files)
        return source.table

    def _missing(self, names: list[str]) -> list[str]:
        """Those of the `names` that neither this process nor any other has compiled."""
        if not all(name in self._names for name in names):
            stored = self._load("library") or {}
            for file, code in {} if _is_full(stored) else stored.items():
                if self._names.keys().isdisjoint(file):
                    self._add(file, code)
        return [name for name in names if name not in self._names]

    def _add(self, names: tuple[str, ...], code: bytes) -> None:
        self._files[names] = code
        self._names |= dict.fromkeys(names, names)

    def _load(self, key: Any) -> Any:
        return fingerprint.AT_IMPORT and cache.load(self._whole_key(key))

    def _store(self, key: Any, value: Any) -> None:
        if fingerprint.is_unchanged():
            cache.store(self._whole_key(key), value)

    def _whole_key(self, key: Any) -> str:
        return repr((fingerprint.AT_IMPORT, self._machine.toolchain, key))


def _is_full(files: dict[Any, bytes]) -> bool:
    return sum(map(len, files.values())) > MOST_BYTES


def names_in(table: list["Entry"]) -> list[str]:
    """The functions that a program with this `table` needs."""
    return ["run", *dict.fromkeys(value for _, value in table if isinstance(value, str))]


class Program:
    """A step as a table of the functions to call, with their sizes and buffers."""

    def __init__(self, sequence: KernelSequence, library: Library, table: list["Entry"]) -> None:
        self.sequence, self._library = sequence, library  # which keeps the code in memory
        addresses: dict[Any, int] = library.addresses(names_in(table))
        self._arguments = np.array([argument for argument, _ in table])
        self._values = np.array([addresses.get(value, value) for _, value in table], np.int64)
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(addresses["run"])

    def run(self, steps: int, worker: int, workers: int, *pointers: int) -> None:
        """Take so many `steps`, without the GIL."""
        arguments = np.array([0, steps, worker, workers, *pointers], np.int64)
        self._run((self._values + arguments[self._arguments]).tobytes())
