"""Compiled training steps against the plain loop."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from problems import (
    OPTIMIZERS,
    STEP_TOLERANCE,
    assert_close,
    cpu_with_vectors,
    make_problem,
    random_problem,
)
from xnn_backends import Plain, base
from xnn_backends.cpu import module
from xnn_backends.cpu.backend import Cpu, CpuLoop, compile_program
from xnn_backends.cpu.machine import Machine, llvm
from xnn_backends.cpu.module import write_source
from xnn_backends.plain import PlainLoop
from xnn_backends.tree import leaves

WIDTHS = {"AVX-512": (64, 32), "AVX2": (32, 16), "NEON": (16, 32)}


def make_loop(problem, backend=None, steps=1):
    backend, batch = backend or Cpu(always=True), problem.order.shape[1]
    return backend.loop(problem.step, problem.state, problem.examples, problem.ticks, batch, steps)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", STEP_TOLERANCE)
@pytest.mark.parametrize("width", WIDTHS)
def test_random_networks_agree_with_the_plain_loop(width, dtype, seed):
    problem = random_problem(100 * WIDTHS[width][0] + 10 * seed + (dtype == "float32"), dtype)
    found = problem.solve(cpu_with_vectors(*WIDTHS[width]))
    assert_close(found, problem.solve(Plain()), STEP_TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("sizes", "batch", "density", "optimizer"),
    [
        ((900, 150, 90, 10), 1, 1.0, "descent"),
        ((1500, 300, 1), 1, 0.15, "descent"),
        ((300, 130, 200, 7), 3, 1.0, "nesterov"),
        ((300, 130, 200, 7), 24, 0.1, "adam"),
        ((33, 70, 18, 3), 530, 1.0, "adam"),
        ((5, 20, 9, 2), 5003, 1.0, "adam"),
    ],
)
def test_threads_share_the_work_and_never_change_a_bit(sizes, batch, density, optimizer):
    problem = make_problem(
        sizes, batch, 3 * batch + batch // 2, "labels", "float32",
        density=density, activation="tanh", **OPTIMIZERS[optimizer],
    )  # fmt: skip
    assert any(phase.shared for phase in make_loop(problem).sequence.phases)
    alone = problem.solve(Cpu(always=True, threads=1))
    assert_close(alone, problem.solve(Plain()), 1e-5)
    for threads in (2, 3, 16):
        assert_close(problem.solve(Cpu(always=True, threads=threads)), alone, 0)


@pytest.mark.parametrize(
    ("machine", "instruction"),
    [
        (Machine("x86_64-pc-windows-msvc", "haswell", "", 32, 16), "ymm"),
        (Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "", 64, 32), "zmm"),
        (Machine("x86_64-unknown-linux-gnu", "nehalem", "", 16, 16), "mulps"),
        (Machine("arm64-apple-darwin", "apple-m1", "", 16, 32), "fmla"),
        (Machine("aarch64-pc-windows-msvc", "generic", "", 16, 32), "fmla"),
    ],
    ids=lambda value: getattr(value, "cpu", ""),
)
def test_code_is_generated_for_other_processors(machine, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    problem = make_problem((70, 20, 3), dtype="float32", density=0.1)
    sequence = make_loop(
        problem, cpu_with_vectors(machine.vector_bytes, machine.registers)
    ).sequence
    context, generator = llvm.create_context(), machine.generator()
    source = write_source(sequence, machine.triple)
    modules = (
        machine.optimized(ir, context, generator) for _, ir in source.modules(source.functions)
    )
    assert any(instruction in generator.emit_assembly(part) for part in modules)


@pytest.mark.parametrize(("batch", "lists"), [(1, 2), (16, 2)])
def test_both_passes_over_the_first_layer_skip_zeros(batch, lists):
    problem = make_problem((200, 40, 3), batch, 40, density=0.1, **OPTIMIZERS["descent"])
    phases = make_loop(problem).sequence.phases
    assert sum(k.nonzeros is not None for p in phases for k in p.solo + p.shared) == lists


def test_an_update_that_moves_every_weight_skips_none():
    problem = make_problem((200, 40, 3), 1, density=0.1, alpha=0.5, **OPTIMIZERS["descent"])
    assert_close(problem.solve(Cpu(always=True)), problem.solve(Plain()), 1e-9)


def test_a_very_deep_network_agrees_with_the_plain_loop():
    problem = make_problem((5, *[9, 20] * 110, 3), 12, 30, activation="tanh", alpha=0.1)
    expected = problem.solve(Plain())
    for threads in (1, 2):
        assert_close(problem.solve(Cpu(always=True, threads=threads)), expected, 1e-9)


def modules_of(hidden):
    problem = make_problem((5, *hidden, 3), 200, 200, alpha=0.1)
    source = write_source(make_loop(problem).sequence, Machine.host().triple)
    return [ir for _, ir in source.modules(source.functions)]


def test_like_layers_share_their_code():
    few, many = ("".join(modules_of([32] * depth)).count("fmuladd") for depth in (5, 30))
    assert many < 1.5 * few


def test_a_later_program_compiles_only_the_kernels_that_are_new(monkeypatch):
    monkeypatch.setenv("XNN_CACHE_DIR", "off")
    monkeypatch.setattr("xnn_backends.cpu.library._LIBRARIES", {})
    texts, optimized = [], Machine.optimized
    monkeypatch.setattr(Machine, "optimized", lambda *a: texts.append(a[1]) or optimized(*a))
    compile_program.cache_clear()
    make_loop(make_problem((7, 45, 35, 3), 50, 120))
    texts.clear()
    problem = make_problem((7, 45, 35, 3), 50, 120, activation="tanh")
    source = write_source(make_loop(problem).sequence, Machine.host().triple)
    assert 0 < "".join(texts).count("define ") < len(source.functions) / 2
    assert_close(problem.solve(Cpu(always=True, threads=2)), problem.solve(Plain()), 1e-9)


def test_llvm_gets_a_long_program_in_parts_so_that_ctrl_c_is_heard(monkeypatch):
    monkeypatch.setattr(module, "MODULE_BYTES", 2**16)
    sizes = list(map(len, modules_of(range(40, 50))))
    assert len(sizes) > 3 and max(sizes) < 2**17
    problem = make_problem((5, 41, 42, 43, 3), 200, 300, activation="tanh")
    assert_close(problem.solve(Cpu(always=True, threads=2)), problem.solve(Plain()), 1e-9)


def test_settings_are_data_so_a_program_serves_them_all():
    first, second = make_problem(alpha=0.1, beta_1=0.8), make_problem(alpha=0.3, beta_1=0.7)
    assert make_loop(first).sequence is make_loop(second).sequence
    assert_close(second.solve(Cpu(always=True)), second.solve(Plain()), 1e-9)


def test_only_jobs_that_repay_it_are_compiled_whatever_is_cached():
    problem = make_problem()
    assert isinstance(make_loop(problem, Cpu(), steps=10**5), CpuLoop)
    assert isinstance(make_loop(problem, Cpu(), steps=3), PlainLoop)


@pytest.mark.parametrize("backend", [Plain(), Cpu(always=True)], ids=["plain", "cpu"])
def test_a_sparse_matrix_is_streamed_in_parts(backend, monkeypatch):
    monkeypatch.setattr(base, "STREAM_BYTES", 8000)
    dense = make_problem((90, 5, 3), 4, 39, density=0.1, weighted=True)
    x = scipy.sparse.csc_array(dense.examples.x)
    sparse = replace(dense, examples=dense.examples._replace(x=x))
    assert_close(sparse.solve(backend), dense.solve(backend), 0)


def test_views_of_any_layout_are_read_as_their_values():
    problem = make_problem()
    x = np.asfortranarray(np.repeat(problem.examples.x, 2, axis=1))[:, ::2]
    strided = replace(problem, examples=problem.examples._replace(x=x))
    assert_close(strided.solve(Cpu(always=True)), problem.solve(Cpu(always=True)), 0)


def test_nothing_reaches_generated_code_unchecked():
    problem = make_problem()
    loop, data, order, ticks = make_loop(problem), problem.examples, problem.order, problem.ticks
    for error, arguments in [
        (IndexError, (data, order + 1, ticks)),
        (IndexError, (data, order - 2, ticks)),
        (ValueError, (data, order.astype(np.int64), ticks)),
        (ValueError, (data, order[:, :3], ticks)),
        (ValueError, (data, order[:2], ticks)),
        (ValueError, (data._replace(y=data.y[:5]), order, ticks)),
        (ValueError, (data._replace(x=data.x[:, :6]), order, ticks)),
        (ValueError, (data._replace(x=data.x.astype(np.float32)), order, ticks)),
        (ValueError, (data, order, ticks._replace(rate=ticks.rate.astype(np.float32)))),
    ]:
        with pytest.raises(error):
            loop.run(*arguments)
    with pytest.raises(ValueError, match="shapes and types"):
        loop.write(make_problem((7, 6, 3)).state)
    assert_close(loop.read(), problem.state, 0)


def test_a_run_leaves_the_floating_point_mode_and_its_arguments_alone():
    problem = make_problem()
    before = [array.copy() for array in leaves(problem.state)]
    problem.solve(Cpu(always=True))
    assert np.float32(1e-30) * np.float32(1e-10) > 0
    assert_close(problem.state, tuple(before), 0)
