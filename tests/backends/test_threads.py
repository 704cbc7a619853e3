"""How many threads run, and that training survives other threads and forks."""

import multiprocessing
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import Parallel, delayed, parallel_config

from problems import assert_close, make_problem
from xnn_backends import locks
from xnn_backends.compiler import trace
from xnn_backends.cpu import autotuner, threads
from xnn_backends.cpu.backend import Cpu, compile_program

PROBLEM = make_problem((60, 70, 3), 40, 400)
linux = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: 12.5)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("asked", "cores"), [("", 12), ("3", 3), ("4,2", 4), ("99", 12), ("x", 12)]
)
def test_the_lowest_limit_holds(sixteen_cores, monkeypatch, asked, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.core_limit() == cores


@linux
def test_affinity_limits_the_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads.core_limit() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 2.5),
        ({"cpu.max": "max 100000\n"}, float("inf")),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, float("inf")),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads._quota(tmp_path) == cores


def test_joblibs_limit_holds_in_its_workers():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(threads.core_limit)() for _ in range(2)) == [1, 1]


def test_runs_at_once_share_the_cores(sixteen_cores):
    pool = threads.ThreadPool()
    with pool.claim(99) as first, pool.claim(99) as second, pool.claim(2) as third:
        assert (first, second, third) == (12, 6, 2)


@pytest.mark.parametrize("best", [1, 4, 16])
def test_the_autotuner_spends_its_time_on_the_fastest_count(monkeypatch, best):
    clock, spent = [0.0], dict.fromkeys([1, 2, 4, 8, 16], 0.0)
    monkeypatch.setattr(autotuner.time, "perf_counter", lambda: clock[0])
    tuner = autotuner.Autotuner(1e-5)
    while clock[0] < 5:
        count, steps = tuner.choose(16)
        seconds = steps * 1e-5 * (best / count + count / best)
        clock[0] += seconds
        spent[count] += seconds
        tuner.record(count, steps, seconds)
    assert spent[best] > 4


def test_python_threads_train_at_once_with_the_same_bits():
    with ThreadPoolExecutor(4) as pool:
        results = tuple(pool.map(PROBLEM.solve, [Cpu(True, threads=2)] * 4))
    assert_close(results, (PROBLEM.solve(Cpu(True, threads=1)),) * 4, 0)


def test_threads_that_start_together_trace_and_compile_once():
    problem, caches = make_problem((61, 13, 3)), (trace._record_once, compile_program)
    before = [cache.cache_info().misses + 1 for cache in caches]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(problem.solve, [Cpu(True)] * 6))
    assert [cache.cache_info().misses for cache in caches] == before


def succeeds_in_a_fork(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_threads():
    expected = PROBLEM.solve(Cpu(True, threads=2))
    assert succeeds_in_a_fork(
        lambda: assert_close(PROBLEM.solve(Cpu(True, threads=2)), expected, 0)
    )


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("number", range(4))
def test_a_child_forked_while_a_thread_compiles_can_compile(number):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(make_problem((62, 14 + number, 3)).solve, Cpu(True))
        time.sleep(0.002 * 3**number)
        assert succeeds_in_a_fork(lambda: make_problem((63, 3)).solve(Cpu(True)))


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_finds_free_a_lock_that_another_thread_held():
    lock, held, forked = locks.Lock(), threading.Event(), threading.Event()

    def hold():
        with lock:
            held.set()
            forked.wait(60)

    threading.Thread(target=hold).start()
    held.wait()
    try:
        assert succeeds_in_a_fork(lock.__enter__)
    finally:
        forked.set()


def test_an_interrupt_releases_the_helpers():
    released = threading.Event()

    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.ThreadPool().run([interrupted, lambda: released.wait(30)], released.set)
    assert released.is_set()


def test_a_program_is_freed_once_it_leaves_the_cache():
    loop = Cpu(True).loop(PROBLEM.step, PROBLEM.state, PROBLEM.examples, PROBLEM.ticks, 40, 1)
    program = weakref.ref(loop._program)
    del loop
    compile_program.cache_clear()
    assert program() is None
