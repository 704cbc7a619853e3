"""The host's side of the CUDA back end, on an emulated card: forms, launches and falling back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from emulated_cupy import FORMS, CudaError, Kernel, OnCard, OutOfMemoryError, emulated, planned
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import xnn
from problems import assert_close, make_problem
from xnn import MLPClassifier
from xnn.exercises.method import set_up
from xnn.exercises.perceptron import RECIPE
from xnn.model import Inputs
from xnn.workflows.prepare.splits import Split
from xnn_backends import DeviceError, Plain, base
from xnn_backends.compiler.entries import SCRATCH, STATE
from xnn_backends.cuda.launch import KernelLoop
from xnn_backends.cuda.program import Program
from xnn_backends.tree import map_leaves
from xnn_data import Dataset

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PROBLEM = make_problem((37, 34, 3), 5, 43, activation="tanh", solver="sgd")
EXPECTED = PROBLEM.solve(Plain())
LAPTOP = {"MultiProcessorCount": 16, "MaxThreadsPerBlock": 1024}


def solved_on(backend):
    """Check that the backend solves PROBLEM, and return its record of calls."""
    assert_close(PROBLEM.solve(backend), EXPECTED, 1e-9)
    return backend.card.cupy


@pytest.mark.parametrize(
    ("sizes", "batch", "grid", "library"),
    [
        ((784, 2), 1, False, False),
        ((784, 128, 10), 32, True, False),
        ((784, 1024, 1024, 10), 512, True, True),
    ],
)
def test_the_form_suits_the_size(sizes, batch, grid, library):
    program = planned(make_problem(sizes, batch, batch, dtype="float32"), **LAPTOP)
    assert (program.grid, len(program.stages) > 1) == (grid, library)
    assert program.blocks == (16 if grid else 1)


@pytest.mark.parametrize(
    ("kilobytes", "arenas"), [(4, set()), (100, {SCRATCH}), (227, {SCRATCH, STATE})]
)
def test_what_fits_goes_to_shared_memory(kilobytes, arenas):
    room = dict.fromkeys(
        ["MaxSharedMemoryPerBlock", "MaxSharedMemoryPerBlockOptin"], kilobytes << 10
    )
    problem = make_problem((200, 64, 3), 1, 3, solver="sgd", momentum=0)
    assert set(planned(problem, "block", **room).on_chip) == arenas
    assert_close(problem.solve(emulated("block", **room)), problem.solve(Plain()), 1e-9)


def test_small_kernels_in_a_grid_talk_through_shared_memory():
    problem = make_problem((300, 70, 10), 32, 40, dtype="float32", epsilon=1e-3)
    program = planned(problem, **LAPTOP)
    assert program.grid and len(program.moved) >= 5
    assert_close(problem.solve(emulated(None)), problem.solve(Plain()), 1e-5)


def test_float64_is_spread_further_on_a_card_that_is_poor_at_it():
    def blocks(dtype, ratio):
        problem = make_problem((64, 64, 3), 32, 32, dtype=dtype)
        return planned(problem, **LAPTOP, SingleToDoublePrecisionPerfRatio=ratio).blocks

    assert blocks("float32", 64) == blocks("float64", 2) < blocks("float64", 64)


def test_a_small_fit_takes_a_launch_for_many_epochs():
    backend, (x, y) = emulated(None), load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning):
        MLPClassifier(8, random_state=0, device=backend).fit(x, y)
    assert 0 < backend.card.cupy.calls["launch"] < 50


def test_models_at_once_share_one_copy_of_the_data(monkeypatch):
    backend, sent = emulated(None), []
    monkeypatch.setattr("xnn.training.training_set.on_gpu", lambda array: isinstance(array, OnCard))
    monkeypatch.setattr(OnCard, "set", lambda to, array: sent.append(array) or np.copyto(to, array))
    x, subsets = PROBLEM.examples.x, [np.arange(n, 40) for n in range(6)]
    maker, runner = set_up(Dataset(x, (x[:, 0] > 0).astype(int), []), (0, 1), Inputs(37), backend)
    runner.run([maker.trial(replace(RECIPE, epochs=2), Split(rows), 0) for rows in subsets])
    assert sorted(array.shape for array in sent if array.ndim == 2) == [(43, 1), (43, 37)]


def test_a_card_without_cooperative_launches_uses_one_block():
    cupy = solved_on(emulated("library", CooperativeLaunch=0))
    assert {launch.blocks for launch in cupy.launches} == {1}
    assert cupy.calls["matmul"]


@pytest.mark.parametrize("form", ["block", "grid"])
def test_a_run_is_cut_into_short_launches(form):
    program = planned(PROBLEM, form)
    tuning = replace(FORMS[form], launch_seconds=4.5 * program.step_seconds(program.blocks))
    launches = solved_on(emulated(tuning)).launches
    assert [launch.steps for launch in launches[-3:]] == [4, 4, 1]


def test_models_at_once_get_a_stream_and_a_share_of_the_card_each(monkeypatch):
    monkeypatch.setattr("xnn_backends.cuda.card.BUSY_SECONDS", 1000)
    program = planned(PROBLEM, "grid")
    backend = emulated(replace(FORMS["grid"], launch_seconds=9.5 * program.step_seconds(3)))
    launches = solved_on(backend).launches
    alone, before = launches[-1], len(launches)
    other = threading.Thread(target=solved_on, args=[backend])
    other.start()
    other.join()
    assert (alone.blocks, launches[-1].blocks) == (3, 1)
    assert len(launches) > before + 1  # with fewer blocks, fewer steps fit in a launch
    assert launches[-1].stream is not alone.stream


def on_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_new_thread_takes_over_the_stream_of_one_that_has_ended():
    backend = emulated()
    first, second = (on_a_thread(lambda: solved_on(backend).launches[-1].stream) for _ in range(2))
    assert first is second


def test_threads_count_as_active_while_their_launches_may_last(monkeypatch):
    card, clock = emulated().card, SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("xnn_backends.cuda.card.time", clock)
    on_a_thread(lambda: card.active_threads(launch_seconds=1))
    clock.monotonic = lambda: 2.0
    assert card.active_threads(launch_seconds=1) == 2
    clock.monotonic = lambda: 9.0
    assert card.active_threads(launch_seconds=1) == 1


def test_a_full_card_says_to_try_the_cpu():
    with pytest.raises(DeviceError, match=r"is full.*--device cpu"), emulated().card.working():
        raise OutOfMemoryError


@pytest.mark.parametrize(("form", "copies"), [("block", 0), ("grid", 1)])
def test_a_verified_program_copies_back_only_whether_its_grid_met(form, copies):
    backend = emulated(form)
    cupy, data = solved_on(backend), map_leaves(backend.put_rows, PROBLEM.examples)
    loop = backend.loop(PROBLEM.step, PROBLEM.state, data, PROBLEM.ticks, 5, 9)
    cupy.calls.clear()
    loop.run(data, PROBLEM.order, PROBLEM.ticks)
    assert (cupy.calls["launch"], cupy.calls["asnumpy"]) == (1, copies)
    assert not cupy.calls.keys() & {"synchronize", "compile"}


def double(xp, _, x):
    return 2.0 * x


def test_rows_too_large_for_the_card_are_streamed(monkeypatch):
    monkeypatch.setattr(base, "STREAM_BYTES", 4000)
    backend, x = emulated("grid", free_bytes=10_000), PROBLEM.examples.x
    assert isinstance(backend.put_rows(x), base.Streamed)
    assert max(launch.steps for launch in solved_on(backend).launches) == 2
    assert_close(backend.get(backend.map(double, None, x)), 2 * x, 0)


def test_strided_rows_on_the_card_are_read_rightly():
    backend = emulated()
    x = backend.put(PROBLEM.examples.x)[::2, ::3]
    assert_close(backend.get(backend.map(double, None, x)), 2 * PROBLEM.examples.x[::2, ::3], 0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tanh(", "sin(", "outputs differ"),
        ("copy_arena(home,", "// ", "state differs"),
        ("p2 += first", "steps = 1; p2 += first", "different results each time"),
        ("__global__", "nonsense", "failed"),
    ],
)
def test_faulty_kernels_are_reported_and_plain_cupy_trains(old, new, cause):
    room = {"MaxSharedMemoryPerBlockOptin": 227 * 1024}
    backend = emulated("block", edit=lambda source: source.replace(old, new), **room)
    for _ in range(2):
        backend.card.cupy.calls.clear()
        with pytest.warns(RuntimeWarning, match=f"{cause}.*plain CuPy"):
            cupy = solved_on(backend)
    assert not cupy.calls["launch"]  # the verdict is remembered


def test_kernels_are_kept_with_a_warning_if_plain_cupy_differs_from_the_host_too():
    backend = emulated("block", edit=lambda source: source.replace("tanh(", "sin("))
    backend.xp.tanh = np.sin
    with pytest.warns(RuntimeWarning, match="Plain CuPy fails too"):
        PROBLEM.solve(backend)
    assert backend.card.cupy.launches[-1].steps == len(PROBLEM.order)


def refuse_launches(monkeypatch, ruin=False):
    def refuse(kernel, *_, **__):
        kernel.cupy.ruined = ruin
        raise CudaError(701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES")

    monkeypatch.setattr(Kernel, "__call__", refuse)


def test_a_launch_failure_is_reported_and_plain_cupy_trains_and_maps(monkeypatch):
    refuse_launches(monkeypatch)
    backend, x = emulated("block"), PROBLEM.examples.x
    with pytest.warns(RuntimeWarning, match="OUT_OF_RESOURCES"):
        solved_on(backend)
    with pytest.warns(RuntimeWarning, match="OUT_OF_RESOURCES"):
        assert_close(backend.get(backend.map(double, None, x)), 2 * x, 0)


def test_a_fault_that_ruins_the_process_is_an_error_with_a_remedy(monkeypatch):
    refuse_launches(monkeypatch, ruin=True)
    with pytest.raises(DeviceError, match="device cupy or cpu"):
        PROBLEM.solve(emulated("block"))


def test_a_failure_after_verification_is_an_error_that_names_the_card(monkeypatch):
    backend = emulated("block")
    solved_on(backend)
    refuse_launches(monkeypatch)
    with pytest.raises(DeviceError, match=r"Emulated card.*OUT_OF_RESOURCES"):
        PROBLEM.solve(backend)


def test_bad_data_is_not_blamed_on_the_kernels():
    broken = PROBLEM.examples._replace(x=PROBLEM.examples.x * np.nan)
    backend = emulated("block")
    _, losses = replace(PROBLEM, examples=broken).solve(backend)
    assert np.isnan(losses).all()
    solved_on(backend)


def test_rounding_that_adam_magnifies_is_not_blamed_on_the_kernels():
    """As many targets lie above the outputs as below, so the biases' gradients are only noise."""
    problem = make_problem((5, 8, 2), 50, 50, "values", "float32", loss="absolute_error")
    y = np.tile(np.float32([[9, -9], [-9, 9]]), (25, 1))
    backend = emulated("block")
    replace(problem, examples=problem.examples._replace(y=y)).solve(backend)
    assert len(backend.card.cupy.launches) == 3  # verification's two, then the real one


def test_an_ensemble_on_the_second_card_never_opens_the_first():
    backend, (x, y) = emulated(None, index=1), load_iris(return_X_y=True)
    model = xnn.train(x, y, hidden=4, epochs=10, device=backend)
    assert model.score(x, y) > 0.6 and backend.card.cupy.opened == {1}
    assert backend.card.cupy.calls["synchronize"] < 50


def test_a_card_that_was_open_is_current_again_afterwards(monkeypatch):
    backend = emulated(None, index=1)
    monkeypatch.setattr("xnn_backends.cuda.card.is_open", lambda index: True)
    backend.put(np.zeros(1))
    assert backend.card.cupy.current.device == 0


@pytest.mark.parametrize("form", ["grid", "library"])
@pytest.mark.parametrize("sound_launches", [0, 3])
def test_a_grid_that_is_not_all_resident_warns_and_goes_on_with_fewer_blocks(
    monkeypatch, form, sound_launches
):
    """The card runs one block after another: from the start, or from partway through a run."""
    wanted, launch = PROBLEM.solve(emulated(form)), Kernel.__call__
    backend = emulated(form, edit=lambda source: source.replace("1u << 22", "1000"))
    cupy = solved_on(backend) if sound_launches else backend.card.cupy
    cupy.launches.clear()

    def in_turn(kernel, *arguments, **options):
        kernel.cooperative = len(cupy.launches) < sound_launches
        launch(kernel, *arguments, **options)

    monkeypatch.setattr(Kernel, "__call__", in_turn)
    monkeypatch.setattr(Program, "launch_steps", lambda program, blocks: 1)
    monkeypatch.setattr(KernelLoop, "pace", property(lambda _: 100, lambda *_: None), raising=False)
    with pytest.warns(RuntimeWarning, match="did not run 3 thread blocks at once") as caught:
        assert_close(PROBLEM.solve(backend), wanted, 0)
    assert len(caught) == 1
    assert (cupy.launches[sound_launches].blocks, cupy.launches[-1].blocks) == (3, 1)
