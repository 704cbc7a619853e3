"""Check xnn on a real GPU, offline, within nine minutes: python bench/gpu_check.py [PART ...]

The whole check is two such commands: one with no part, and then one with the part `rest`. The most
telling parts come first: a few tests, the constants that `auto` and `Tuning` assume, then timings
beside xnn's CPU path, JAX and PyTorch in full float32, and last all the other GPU tests. The file
is rewritten after every part, and says which ran out of time. xnn need not be installed, and the
small packages that a machine lacks are taken from `bench/wheels`.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).resolve().parent.parent
# These are needed besides the wheels.
NEEDED = ["cupy", "llvmlite", "matplotlib", "pytest", "safetensors", "sklearn"]
NEEDED += ["python_calamine", "reportlab"]
TOTAL_SECONDS, PART_SECONDS = 530, 80
MOST_STEPS = 200_000  # in a workload, or a peer's runs of the perceptron would use up the visit
LOOKUP_TESTS = "look_rows_up"
FIRST_TESTS = "full_size or at_once or weight_by_weight or gpu_workflows"
TESTS = {
    "first-tests": f"({FIRST_TESTS}) and not {LOOKUP_TESTS}",
    "lookup-tests": LOOKUP_TESTS,
    "tests": f"not ({FIRST_TESTS} or {LOOKUP_TESTS})",
}
TEST_FILES = [
    "tests/test_equivalence.py",
    "tests/backends",
    "tests/maths",
    "tests/images/test_dinov2.py",
    "tests/model/test_gradients.py",
    "tests/training/test_custom_maths.py",
    "tests/training/test_gpu_end_to_end.py",
    "tests/training/test_gpu_workflows.py",
    "tests/training/test_table_recipe.py",
]
# How many times as fast as the faster peer, and as xnn on the CPU, each should be.
GOALS = {
    "online": {"ratio": 10, "cpu_ratio": 1},
    "learning-curve": {"cpu_ratio": 1},
    "batch32": {"ratio": 2, "cpu_ratio": 1},
    "wide": {"ratio": 1, "cpu_ratio": 1},
    "table": {"cpu_ratio": 10},
    "tabular": {"ratio": 2, "cpu_ratio": 1},
    "batch200": {"ratio": 2, "cpu_ratio": 1},
    "full-batch": {"cpu_ratio": 1},
    "perceptron": {"ratio": 10},
    "gestures": {"ratio": 10},
}
PARTS = ["first-tests", "lookup-tests", "constants", "lookup", *GOALS, "tests"]
FIRST_PARTS = 9  # those of a command that names none
DESCRIBE = """
import array_api_strict, isal.igzip, xnn.training
from xnn_backends import DeviceError, get_backend
try:
    print(get_backend("cuda").description)
except DeviceError as error:
    raise SystemExit(str(error))
"""


def prepare_environment(folder):
    """Unpack the wheels that are needed into `folder`, and set what every part inherits."""
    for wheel in (ROOT / "bench/wheels").glob("*.whl"):
        if find_spec(wheel.name.partition("-")[0]) is None:
            with ZipFile(wheel) as archive:
                archive.extractall(folder / "packages")
    path = [ROOT, ROOT / "backends", ROOT / "data", folder / "packages", os.getenv("PYTHONPATH")]
    os.environ.update(
        PYTHONPATH=os.pathsep.join(str(part) for part in path if part),
        XNN_TEST_REQUIRE="gpu",
        XNN_CACHE_DIR=str(folder / "xnn"),
        CUPY_CACHE_DIR=str(folder / "cupy"),
        CUPY_TF32="0",
        NVIDIA_TF32_OVERRIDE="0",
        # A run that fell back to plain CuPy must not pass for a timing of the kernels.
        PYTHONWARNINGS="error:the generated kernels failed,error:this code cannot be compiled",
    )


def run(seconds, *arguments):
    """Run Python on `arguments`. Returns how that went, and the end of what it printed."""
    if seconds < 5:
        return {"status": "out of time", "output": []}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command, started = [sys.executable, "-u", *map(str, arguments)], time.monotonic()
        process = subprocess.Popen(
            command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        finally:
            stop(process)
        log.seek(0)
        output = log.read().splitlines()[-60:]
    print(*output, sep="\n", flush=True)
    return {"status": status, "seconds": round(time.monotonic() - started, 1), "output": output}


def stop(process):
    """End a process that is still running, with its children, which would keep the GPU busy."""
    if process.poll() is None:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], check=False)
        else:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_part(name, seconds, path, rehearse):
    """How a part went, with the results that it left in `path`."""
    if name in TESTS:
        chosen = "-m", "gpu", "-k", TESTS[name]
        return run(seconds, "-m", "pytest", *TEST_FILES, *chosen, "-q", "--tb=short")
    if name == "gestures" and "XNN_TEST_DATA" not in os.environ:
        return {"status": "left out", "output": ["XNN_TEST_DATA is not set"]}
    if name == "constants":
        os.environ["CUPY_CACHE_DIR"] += "-empty"
        outcome = run(seconds, "bench/gpu_costs.py", path, *["--rehearse"] * rehearse)
    elif name == "lookup":
        options = "--device", "cuda", "--json", path, *["--rehearse"] * rehearse
        outcome = run(seconds, "bench/lookup.py", *options)
    elif name in ("learning-curve", "table"):
        outcome = run(seconds, "bench/gpu_many.py", name, path, *["--rehearse"] * rehearse)
    else:
        options = "--device", "cuda", "--rounds", 2 - rehearse, "--patience", 1, "--json", path
        limit = "--most-rows" if rehearse else "--most-steps"
        outcome = run(
            seconds, "bench/compare.py", *options, limit, 40 if rehearse else MOST_STEPS, name
        )
    results = json.loads(path.read_text()) if path.exists() else {}
    if "workloads" in results:
        results = results["workloads"][name] | {"machine": results["machine"]}
        if "xnn" not in results["results"]:
            outcome["status"] = "failed"
        if not {"jax", "torch_graphs"} <= results["results"].keys():
            results["ratio"] = None  # the peer that is missing may be the faster
    goals = {
        key: {
            "goal": goal,
            "found": results.get(key),
            "met": results.get(key) and results[key] >= goal,
        }
        for key, goal in GOALS.get(name, {}).items()
    }
    return outcome | results | {"goals": goals}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*PARTS, "rest"]))
    parser.add_argument("--json", type=Path, default=Path("runs/gpu_check.json"))
    parser.add_argument("--rehearse", action="store_true", help="tiny jobs, for a mock GPU")
    options, deadline = parser.parse_args(), time.monotonic() + TOTAL_SECONDS
    is_rest = options.parts == ["rest"]
    if not is_rest and (unknown := set(options.parts) - set(PARTS)):
        parser.error(f"no such part: {', '.join(unknown)}")
    if missing := [name for name in NEEDED if find_spec(name) is None]:
        parser.error(f"these must be installed, or in a folder on PYTHONPATH: {', '.join(missing)}")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    parts = PARTS[FIRST_PARTS:] if is_rest else options.parts or PARTS[:FIRST_PARTS]
    report = json.loads(options.json.read_text()) if is_rest and options.json.exists() else {}

    def record(name, outcome):
        report[name] = outcome
        options.json.write_text(json.dumps(report, indent=1))
        print(f"== {name}: {outcome['status']}", outcome.get("goals") or "", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        prepare_environment(Path(folder))
        record("device", run(60, "-c", DESCRIBE))
        if report["device"]["status"] != "passed":
            sys.exit(2)
        for name in parts:
            seconds = deadline - time.monotonic()
            if name != "tests" and name not in options.parts:
                seconds = min(seconds, PART_SECONDS)
            record(name, run_part(name, seconds, Path(folder, f"{name}.json"), options.rehearse))
    print(f"Results: {options.json}")
    sys.exit(any(part["status"] in ("failed", "out of time") for part in report.values()))


if __name__ == "__main__":
    main()
