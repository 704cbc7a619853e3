"""Check xnn on a real GPU, offline, within eight minutes: python bench/gpu_check.py [--json FILE]

It runs the GPU tests, then times each workload beside JAX and PyTorch in full float32. The file is
rewritten after every part, and says which parts ran out of time. xnn need not be installed.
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

ROOT = Path(__file__).resolve().parent.parent
NEEDED = ["array_api_compat", "array_api_strict", "llvmlite", "matplotlib", "pytest", "sklearn"]
NEEDED += ["isal", "safetensors"]
TOTAL_SECONDS, TEST_SECONDS, WORKLOAD_SECONDS = 465, 200, 90
# Times the faster peer. One workload of each kind comes first, in case time runs out.
GOALS = {
    "online": 10,
    "batch32": 2,
    "wide": 1,
    "tabular": 2,
    "batch200": 2,
    "gestures": 10,
    "perceptron": 10,
}
DESCRIBE = """
from xnn_backends import DeviceError, get_backend
try:
    print(get_backend("cuda").description)
except DeviceError as error:
    raise SystemExit(str(error))
"""


def environment():
    folders = [ROOT, ROOT / "backends", ROOT / "data", os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in folders if folder),
        "XNN_TEST_REQUIRE": "gpu",
        "CUPY_TF32": "0",
        "NVIDIA_TF32_OVERRIDE": "0",
        # A run that fell back to plain CuPy must not pass for a timing of the kernels.
        "PYTHONWARNINGS": "error:the generated kernels failed",
    }


def run(seconds, *arguments):
    """Run Python on `arguments`. Returns how that went, and the end of what it printed."""
    if seconds < 5:
        return {"status": "out of time", "output": []}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command, started = [sys.executable, "-u", *map(str, arguments)], time.monotonic()
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment(), stdout=log, stderr=log, start_new_session=True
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


def time_workload(name, seconds):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "compare.json")
        options = "--device", "cuda", "--rounds", 2, "--patience", 1, "--json", path
        outcome = run(seconds, "bench/compare.py", *options, name)
        if not path.exists():
            return outcome
        report = json.loads(path.read_text())
    entry = report["workloads"][name] | {"goal": GOALS[name], "machine": report["machine"]}
    if "xnn" not in entry["results"]:
        outcome["status"] = "failed"
    both_peers = len(entry["results"]) == 3
    return outcome | entry | {"goal_met": entry["ratio"] >= GOALS[name] if both_peers else None}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("runs/gpu_check.json"))
    path, deadline = parser.parse_args().json, time.monotonic() + TOTAL_SECONDS
    if missing := [name for name in NEEDED if find_spec(name) is None]:
        parser.error(f"these must be installed, or in a folder on PYTHONPATH: {', '.join(missing)}")
    path.parent.mkdir(parents=True, exist_ok=True)
    report = {}

    def record(name, outcome):
        report[name] = outcome
        path.write_text(json.dumps(report, indent=1))
        goal = f", goal {GOALS[name]}x met: {outcome['goal_met']}" if "goal_met" in outcome else ""
        print(f"== {name}: {outcome['status']}{goal}", flush=True)

    record("device", run(60, "-c", DESCRIBE))
    if report["device"]["status"] != "passed":
        sys.exit(2)
    tests = "tests/test_equivalence.py", "-m", "gpu", "-q", "--tb=short"
    record("tests", run(TEST_SECONDS, "-m", "pytest", *tests))
    for name in GOALS:
        if name == "gestures" and "XNN_TEST_DATA" not in os.environ:
            record(name, {"status": "left out", "output": ["XNN_TEST_DATA is not set"]})
        else:
            record(name, time_workload(name, min(WORKLOAD_SECONDS, deadline - time.monotonic())))
    print(f"Results: {path}")
    sys.exit(any(part["status"] in ("failed", "out of time") for part in report.values()))


if __name__ == "__main__":
    main()
