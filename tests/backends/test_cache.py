"""Compiled code on disk: reused when it is the right code, and otherwise compiled afresh."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import xnn_backends
from problems import assert_close, cpu_with_vectors, make_problem
from xnn_backends import Plain
from xnn_backends.cpu import cache, fingerprint, library, machine, module
from xnn_backends.cpu.backend import Cpu, compile_program
from xnn_backends.cpu.machine import Machine

pytestmark = pytest.mark.filterwarnings("error")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX owners and modes")
PROBLEM = make_problem((4, 3))
OBJECTS = [b"first", b"second"]
TANH = """
import numpy as np
from xnn_backends.cpu.backend import Cpu
{before}
def function(xp, fixed, rows):
    return xp.tanh(rows) + fixed
print(Cpu(always=True).map(function, np.ones((1, 2)), np.array([[0.25, 0.5]]))[0, 1])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XNN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "cpu"


@pytest.fixture
def solve(monkeypatch):
    """Solves as a new process would, and gives the result and whether LLVM had to compile."""
    calls, original = [], Machine.compile
    monkeypatch.setattr(Machine, "compile", lambda *given: calls.append(1) or original(*given))

    def solve(problem=PROBLEM, backend=None):
        compile_program.cache_clear()
        library._LIBRARIES.clear()
        calls.clear()
        return problem.solve(backend or Cpu(always=True)), bool(calls)

    return solve


def tanh_in_new_process(before="", **options):
    command = [sys.executable, "-B", "-W", "error", "-c", TANH.format(before=before)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return float(done.stdout)


def test_a_program_of_many_modules_gives_the_same_bits_cold_warm_and_uncached(solve, monkeypatch):
    monkeypatch.setattr(module, "MODULE_BYTES", 2**13)
    problem = make_problem((9, 21, 3), 50, 120, activation="tanh")
    cold, warm = solve(problem), solve(problem)
    monkeypatch.setenv("XNN_CACHE_DIR", "off")
    results, compiled = zip(cold, warm, solve(problem), strict=True)
    assert compiled == (True, False, True)
    assert_close(results, (results[0],) * 3, 0)
    assert_close(results[0], problem.solve(Plain()), 1e-9)


@pytest.mark.parametrize("inputs", [37, 38])
def test_other_sizes_need_no_new_code_in_a_later_process_and_get_the_same_bits(
    solve, monkeypatch, inputs
):
    solve(make_problem((35, 24, 19), 40, 100, dtype="float32"))
    problem = make_problem((inputs, 24, 21), 40, 100, dtype="float32")
    found, compiled = solve(problem)
    assert not compiled
    assert_close(found, problem.solve(Plain()), 1e-5)
    monkeypatch.setenv("XNN_CACHE_DIR", "off")
    assert_close(solve(problem)[0], found, 0)


def test_a_full_library_is_begun_anew_and_its_programs_still_run(solve, monkeypatch):
    backend = Cpu(always=True)
    loop = backend.loop(PROBLEM.step, PROBLEM.state, PROBLEM.examples, PROBLEM.ticks, 4, 1)
    monkeypatch.setattr(library, "MOST_BYTES", 100)
    expected, compiled = solve()
    assert compiled
    loop.run(PROBLEM.examples, PROBLEM.order, PROBLEM.ticks)
    assert_close(loop.read(), expected[0], 0)


def test_an_entry_serves_other_settings(solve):
    solve(make_problem((4, 3), alpha=0.1))
    problem = make_problem((4, 3), alpha=0.3)
    found, compiled = solve(problem)
    assert not compiled
    assert_close(found, problem.solve(Plain()), 1e-9)


@pytest.mark.parametrize("change", [{"activation": "tanh"}, {"batch": 1}, {"dtype": "float32"}])
def test_another_program_is_a_miss(solve, change):
    solve(make_problem((64, 2, 3)))
    problem = make_problem((64, 2, 3), **change)
    found, compiled = solve(problem)
    assert compiled
    assert_close(found, problem.solve(Plain()), 1e-5)


def test_another_processor_or_llvm_is_a_miss(solve, monkeypatch):
    host = Machine.host()
    solve()
    assert solve(backend=Cpu(True, machine=replace(host, cpu="")))[1]
    assert solve(backend=Cpu(True, machine=replace(host, features="")))[1]
    assert solve(backend=cpu_with_vectors(host.vector_bytes, 24))[1]
    monkeypatch.setattr(machine.llvm, "llvm_version_info", (99, 0, 0))
    assert solve()[1]


def test_processes_fill_one_cache_at_once_and_a_later_one_needs_no_compiler(folder):
    with ThreadPoolExecutor(3) as pool:
        results = set(pool.map(tanh_in_new_process, [""] * 3))
    results.add(tanh_in_new_process("import sys; sys.modules['xnn_backends.cpu.module'] = None"))
    assert list(results) == pytest.approx([np.tanh(0.5) + 1])
    assert len(list(folder.iterdir())) == 2  # the library, and the program's table


def test_an_edited_checkout_never_gets_stale_code(tmp_path, folder):
    copy = shutil.copytree(Path(xnn_backends.__file__).parent, tmp_path / "xnn_backends")
    source = copy / "cpu" / "functions.py"
    original, edit = source.read_bytes(), "\nFUNCTIONS['tanh'] = lambda b, x: x\n"
    editing = f"with open({str(source)!r}, 'a') as file: file.write({edit!r})"
    assert tanh_in_new_process(editing, cwd=tmp_path) == 1.5
    assert not folder.exists()  # that process imported a mixture of two versions

    assert tanh_in_new_process(cwd=tmp_path) == 1.5
    status = source.stat()
    source.write_bytes(original)
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert tanh_in_new_process(cwd=tmp_path) == pytest.approx(np.tanh(0.5) + 1)


def test_nothing_is_cached_without_source_to_identify_the_version(solve, folder, monkeypatch):
    monkeypatch.setattr(fingerprint, "PACKAGE", folder)
    monkeypatch.setattr(fingerprint, "AT_IMPORT", fingerprint.fingerprint())
    monkeypatch.setattr(fingerprint, "is_unchanged", fingerprint.is_unchanged.__wrapped__)
    assert solve()[1] and not folder.exists()


def test_a_damaged_entry_is_compiled_afresh_and_replaced(solve, folder):
    expected, _ = solve()
    entry = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:-100] + bytes(100))
    found, compiled = solve()
    assert compiled and not solve()[1]
    assert_close(found, expected, 0)


def test_any_changed_or_missing_byte_is_noticed(folder):
    cache.store("key", OBJECTS)
    assert cache.load("key") == OBJECTS
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert cache.load("key") is None


def test_an_entry_under_another_name_is_refused(folder):
    cache.store("one", OBJECTS)
    cache.store("other", OBJECTS[:1])
    first, second = folder.iterdir()
    first.replace(second)
    assert cache.load("one") is cache.load("other") is None


@posix
@pytest.mark.parametrize("bit", [0o020, 0o002], ids=["group", "others"])
@pytest.mark.parametrize("part", ["folder", "entry"])
def test_what_others_can_write_is_refused(folder, part, bit):
    cache.store("key", OBJECTS)
    path = folder if part == "folder" else next(folder.iterdir())
    path.chmod(path.stat().st_mode | bit)
    assert cache.load("key") is None


@posix
def test_another_users_cache_is_neither_read_nor_written(folder, monkeypatch):
    cache.store("key", OBJECTS)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.store("other", OBJECTS)
    assert cache.load("key") is None and len(list(folder.iterdir())) == 1


@posix
def test_the_cache_is_private_whatever_the_umask():
    umask = os.umask(0)
    try:
        cache.store("key", OBJECTS)
    finally:
        os.umask(umask)
    assert cache.load("key") == OBJECTS


def test_a_cache_that_cannot_be_made_changes_nothing(solve, folder):
    folder.parent.write_text("a file is in the way")
    assert_close(solve()[0], PROBLEM.solve(Plain()), 1e-9)


def test_an_entry_held_open_on_windows_is_left_alone(folder, monkeypatch):
    cache.store("held", OBJECTS)
    (held,) = folder.iterdir()

    def refusing(function):
        def call(*paths):
            if held in map(Path, paths):
                raise PermissionError("the file is being used by another process")
            return function(*paths)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refusing(os.replace))
        patch.setattr(os, "unlink", refusing(os.unlink))
        patch.setattr(cache, "MAX_BYTES", 0)
        cache.store("held", [b"newer"])
        cache.store("other", OBJECTS)
    assert list(folder.iterdir()) == [held] and cache.load("held") == OBJECTS


def test_an_entry_that_is_being_read_can_be_stored_again_and_evicted(folder, monkeypatch):
    cache.store("held", OBJECTS)
    (held,) = folder.iterdir()
    with held.open("rb"):
        cache.store("held", OBJECTS)
        assert cache.load("held") == OBJECTS and list(folder.iterdir()) == [held]
        monkeypatch.setattr(cache, "MAX_BYTES", 0)
        cache.store("other", OBJECTS)
    cache.store("other", OBJECTS)
    assert not list(folder.iterdir())


def test_the_least_recently_used_entries_are_evicted_and_no_other_files(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    for key in "abc":
        cache.store(key, [bytes(1000)])
        for entry in folder.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 100))
    (folder / "notes.txt").write_bytes(bytes(5000))
    cache.load("a")
    cache.store("d", [bytes(1000)])
    cache.store("e", [bytes(4000)])
    assert [key for key in "abcde" if cache.load(key)] == ["a", "c", "d"]
    assert len(list(folder.iterdir())) == 4 and (folder / "notes.txt").exists()


def test_readers_see_whole_entries_while_others_write_and_evict(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 35_000)

    def use(number):
        key = str(number % 5)
        cache.store(key, objects := [key.encode() * 10_000])
        return cache.load(key) in (None, objects)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(200)))
    cache.store("last", OBJECTS)
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 35_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is sure to obey XDG_CACHE_HOME")
@pytest.mark.parametrize(("value", "made"), [(None, ["xnn"]), ("", ["xnn"]), ("OFF", [])])
def test_the_default_is_the_users_cache_folder(value, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("XNN_CACHE_DIR")
    if value is not None:
        monkeypatch.setenv("XNN_CACHE_DIR", value)
    cache.store("key", OBJECTS)
    assert [path.name for path in tmp_path.iterdir()] == made
