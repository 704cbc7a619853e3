"""Building generated CUDA C with g++, and launching it on the CPU."""

import atexit
import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
from requirements import lacking

HERE = Path(__file__).parent
SIGNATURE = re.compile(r"__launch_bounds__\((\d+), 1\) (\w+)\((.*?)\) \{", re.DOTALL)
FLAGS = {
    None: ["-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none"],
    "thread": ["-DREAL_THREADS", "-fsanitize=thread"],
    "address": ["-DREAL_THREADS", "-fsanitize=address,signed-integer-overflow,shift,bounds,bool"],
}
_NUMBERS = count()


@cache
def _folder():
    folder = tempfile.mkdtemp(prefix="xnn-kernels-")
    atexit.register(shutil.rmtree, folder)
    return folder


def _gcc(sanitizer, source, *options):
    output = Path(_folder(), f"built{next(_NUMBERS)}")
    common = ["-std=c++17", "-pthread", "-pipe", "-fno-strict-aliasing", "-fno-sanitize-recover"]
    command = ["g++", *common, *FLAGS[sanitizer], f"-I{HERE}", *options, "-o", output]
    done = subprocess.run([*command, "-xc++", "-"], input=source, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed: {done.stderr}")
    return output


@cache
def _runtime(sanitizer):
    return _gcc(sanitizer, (HERE / "emulation.cpp").read_text(), "-c", "-O1")


@cache
def _obstacle(sanitizer):
    if sys.platform != "linux" or not shutil.which("g++"):
        return "emulating CUDA needs Linux and g++"
    try:
        ctypes.CDLL(str(_gcc(None, "int nothing;", "-shared")))
    except OSError:
        return "g++ builds for another processor than this Python's"
    try:
        if sanitizer:
            subprocess.run([_gcc(sanitizer, "int main() {}")], check=True, capture_output=True)
    except (RuntimeError, subprocess.CalledProcessError):
        return f"g++'s {sanitizer} sanitizer does not work on this machine"
    return None


def require_tools(sanitizer=None):
    if reason := _obstacle(sanitizer):
        lacking("tools", reason)


def signatures(source):
    """Each kernel's name, with its most threads a block and its parameters."""
    found = SIGNATURE.findall(source)
    return {name: (int(threads), parameters.split(",")) for threads, name, parameters in found}


@cache
def build(source, sanitizer):
    """A function that launches a kernel of `source`, given its shape and its arguments."""
    calls = [
        f"if (number == {number}) {name}({', '.join(f'a[{i}]' for i in range(len(parameters)))});"
        for number, (name, (_, parameters)) in enumerate(signatures(source).items())
    ]
    caller = f"void call_kernel(int number, const Word* a) {{ {' '.join(calls)} }}"
    options = [_runtime(sanitizer)] + ([] if sanitizer else ["-shared"])
    path = _gcc(sanitizer, f'#include "emulation.h"\n{source}\n{caller}', *options)
    return _in_a_process(path) if sanitizer else _in_fibres(path)


def _in_fibres(path):
    function = ctypes.CDLL(str(path)).launch
    function.restype = ctypes.c_bool

    def launch(shape, arguments):
        words = [x.ctypes.data if x.ndim else x for x in arguments]
        if not function(*(np.array(part, np.int64).ctypes for part in (shape, words))):
            raise RuntimeError("the kernel's threads wait for each other for ever")

    return launch


def _in_a_process(path):
    def launch(shape, arguments):
        parts = [np.array(shape, np.int64)]
        for x in arguments:
            parts += [np.int64(x.nbytes if x.ndim else -1), x]
        message = b"".join(part.tobytes() for part in parts)
        done = subprocess.run([path], input=message, capture_output=True, timeout=60)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        start = 0
        for x in (x for x in arguments if x.ndim):
            x.flat = np.frombuffer(done.stdout[start : start + x.nbytes], x.dtype)
            start += x.nbytes

    return launch
