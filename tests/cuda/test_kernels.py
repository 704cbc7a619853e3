"""The generated CUDA C: NVIDIA's compiler takes it, and on the CPU it is right and has no race."""

import re
import warnings

import numpy as np
import pytest
from emulated_cupy import FORMS, emulated, planned
from requirements import lacking

from problems import (
    STEP_TOLERANCE,
    assert_close,
    lookup_problems,
    make_problem,
    random_problem,
    with_embedding,
)
from xnn_backends import Plain
from xnn_backends.compiler.namespace import REAL
from xnn_backends.cuda.builder import GRID_BARRIER
from xnn_backends.cuda.source import OPTIONS, write_source

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LARGE_CARD = {
    "MultiProcessorCount": 132,
    "MaxThreadsPerBlock": 1024,
    "MaxSharedMemoryPerBlockOptin": 227 * 1024,
}
TWO_WARPS = {"MultiProcessorCount": 2, "MaxThreadsPerBlock": 64}
BATCHES = make_problem((37, 34, 3), 6, 10, dtype="float32", dropout=0.2, epsilon=1e-3)
ONE_BY_ONE = make_problem((90, 34, 1), 1, 2, "labels", density=0.2, solver="sgd", momentum=0)
LOOKUPS = with_embedding(lookup_problems((34,), 1, 6, "float32", 10)[0], width=2)
LINEAR_LOOKUPS = with_embedding(lookup_problems((), 1, 6, "float32", 10)[0])
TRAINING = [(ONE_BY_ONE, "block"), (BATCHES, "grid"), (BATCHES, "library")]
TRAINING += [(LOOKUPS, "grid"), (LINEAR_LOOKUPS, "block")]
FIXED, ROWS = np.arange(40, dtype=np.int32) % 7, np.linspace(0.1, 0.9, 70 * 35).reshape(70, 35)


def every_function(xp, places, x):
    x = xp.concat([x[:, 2:30], xp.take(x, places, axis=1)], axis=1)
    unary = [name for name in REAL if name not in ("divide", "power")]
    both = (x, xp.astype(x, xp.float32))
    values = [getattr(xp, name)(each) for name in unary for each in both]
    values += [xp.pow(each, each) for each in both]
    whole = xp.astype(x * 100.0, xp.int32) - 50
    return (
        *values,
        xp.astype(x * 255, xp.uint8) + 200,
        xp.abs(whole) >> 1,
        (-whole << 2) ^ 5,
        xp.isfinite(x) & (x < 0.5),
    )


def compile_with_nvrtc(source, architecture):
    """CuPy's own route to NVRTC needs a card. These are the options that it would add."""
    try:
        from cupy.cuda import nvrtc

        program = nvrtc.createProgram(source, "kernels.cu", (), ())
    except (ImportError, RuntimeError):
        lacking("tools", "compiling CUDA C needs cupy-cuda13x and nvidia-cuda-nvrtc")
    added = "-ftz=true", "--device-as-default-execution-space", f"-arch=sm_{architecture}"
    try:
        nvrtc.compileProgram(program, [*OPTIONS, *added])
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize(("problem", "form"), TRAINING)
def test_nvrtc_compiles_training(problem, form, architecture):
    source = write_source(planned(problem, form, **LARGE_CARD))
    assert b"stage0" in compile_with_nvrtc(source, architecture)


@pytest.mark.parametrize("architecture", [75, 90])
def test_every_function_is_right_and_nvrtc_compiles_it(architecture):
    sources = []
    backend = emulated(edit=lambda source: sources.append(source) or source)
    found = tuple(map(backend.get, backend.map(every_function, FIXED, ROWS)))
    assert_close(found, every_function(np, FIXED, ROWS), 1e-6)
    assert b"stage0" in compile_with_nvrtc(sources[0], architecture)


@pytest.mark.parametrize("seed", range(9))
def test_random_problems_on_various_cards(seed):
    card = [{}, LARGE_CARD | {"MultiProcessorCount": 4}, TWO_WARPS][seed // 3]
    problem, backend = random_problem(seed, "float64"), emulated(list(FORMS)[seed % 3], **card)
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE["float64"])


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
@pytest.mark.parametrize(("problem", "form"), TRAINING)
def test_the_sanitizers_find_nothing_in_training(problem, form, sanitizer):
    backend = emulated(form, sanitizer, **TWO_WARPS)
    assert_close(problem.solve(backend), problem.solve(Plain()), 1e-5)


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_the_sanitizers_find_nothing_in_map(sanitizer):
    no_room = {"MaxSharedMemoryPerBlock": 0, "MaxSharedMemoryPerBlockOptin": 0}
    backend = emulated("block", sanitizer, **TWO_WARPS, **no_room)
    found = tuple(map(backend.get, backend.map(every_function, FIXED, ROWS)))
    assert_close(found, every_function(np, FIXED, ROWS), 1e-6)


def without(call, which):
    """An edit that takes one of the generated calls out of a kernel."""

    def edit(source):
        start = [found.start() for found in re.finditer(re.escape(call), source)][which]
        return source[:start] + source[start + len(call) :]

    return edit


@pytest.mark.parametrize(
    ("form", "call", "which"),
    [("block", "__syncthreads();", 3), ("grid", GRID_BARRIER, 1)],
)
def test_removing_a_barrier_gives_wrong_results(form, call, which):
    """The one after the batch is gathered. The prelude has the first three `__syncthreads`."""
    with pytest.warns(RuntimeWarning, match="differ"):
        BATCHES.solve(emulated(form, edit=without(call, which)))


@pytest.mark.parametrize("call", [GRID_BARRIER, "__threadfence();"])
def test_the_thread_sanitizer_sees_a_missing_barrier_or_fence(call):
    def is_seen():
        with warnings.catch_warnings(record=True, action="always") as caught:
            BATCHES.solve(emulated("grid", "thread", edit=without(call, -2), **TWO_WARPS))
        return any("ThreadSanitizer: data race" in str(warning.message) for warning in caught)

    assert any(is_seen() for _ in range(20))  # some orders of the threads hide a race


def test_the_address_sanitizer_sees_a_missing_guard():
    def edit(source):
        return re.sub(r"LANE < \S+( long\)\S+)? \? (__ldg\(.*\]\)) : 0", r"\2", source)

    with pytest.warns(RuntimeWarning, match="AddressSanitizer: heap-buffer-overflow"):
        BATCHES.solve(emulated("block", "address", edit=edit, **TWO_WARPS))
