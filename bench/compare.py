"""Time xnn beside its peers: python bench/compare.py [WORKLOAD ...] [--random SEED] [--device D]

Each contestant has a process of its own. They take turns, round after round, so that a change in
the machine's mood falls on all alike.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import platform
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from workloads import DENSE, WORKLOADS, random_workloads

PEERS = {
    "cpu": ["xnn_core", "jax", "torch", "torch_compile", "sklearn", "fann", "onnxruntime"],
    "cuda": ["xnn_cpu", "jax", "torch_graphs"],
}
# These spend the same time on every step, so a long run of theirs can be scaled from a short one.
STEADY = {"torch", "torch_compile", "torch_graphs", "sklearn", "fann", "plain"}
OURS = {"xnn", "xnn_core", "xnn_cpu", "plain"}
PREDICTIONS = 25  # calls in one round


class Contestant:
    """One library on one workload, within its own process."""

    def __init__(self, name, workload, folder, device, patience):
        self.workload, self.share = workload, 1.0
        self.data = {path.stem: np.load(path) for path in Path(folder).glob("*.npy")}
        started = time.perf_counter()
        self.fit = importlib.import_module(f"contestants.with_{name}").prepare(workload, device)
        self.first = time.perf_counter() - started
        if self.fit is not None:
            self._warm_up(patience if name in STEADY and not workload.predict else None)

    def _warm_up(self, patience):
        """Make the first call. Its time counts imports and compiling, but not reading the data."""
        if patience is None or self._steps() < 2000:
            self.first += self._train(1)
            return
        self.share = 200 / self._steps()
        cold, whole = self._train(self.share), self._train(self.share)
        self.first += max(cold - whole, 0) * self.share
        while self.share < 1 and self.share * whole < patience / 2:
            self.share = 1.0 if whole < 2 * patience else patience / whole
            whole = min(self._train(self.share) for _ in range(2))  # a new size may compile anew
        self.first += whole

    def _steps(self):
        return self.workload.epochs * len(self.data["x"]) / self.workload.batch

    def _train(self, share):
        """The seconds that the whole run takes, judging by about this `share` of it."""
        x, y, batch = self.data["x"], self.data["y"], self.workload.batch
        epochs = share * self.workload.epochs
        rows = len(x) if epochs >= 1 else max(1, round(epochs * len(x) / batch)) * batch
        epochs = max(1, round(epochs))
        started = time.perf_counter()
        self.predict = self.fit(x[:rows], y[:rows], epochs)
        return (time.perf_counter() - started) * self.workload.epochs * len(x) / (epochs * rows)

    def round(self):
        if not self.workload.predict:
            return self._train(self.share)
        times = []
        for _ in range(PREDICTIONS):
            started = time.perf_counter()
            self.predict(self.data["test_x"])
            times.append(time.perf_counter() - started)
        return statistics.median(times)

    def _score(self):
        return self.workload.score(self.predict(self.data["test_x"]), self.data["test_y"])

    def score_after(self, share):
        """What a peer that runs only this `share` should score too."""
        self._train(share)
        return self._score()

    def summary(self):
        return {
            "first": None if self.workload.predict else self.first,
            "score": self._score(),
            "share_run": self.share,
            "peak_mb": peak_megabytes(),
        }


def peak_megabytes():
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if "VmHWM" in line), None)


def serve(pipe, name, *details):
    try:
        contestant = Contestant(name, *details)
    except ImportError as error:
        print(f"  {name} is left out: {error}", file=sys.stderr)
        contestant = None
    able = contestant is not None and contestant.fit is not None
    pipe.send(able)
    while able:
        request, *arguments = pipe.recv()
        pipe.send(getattr(contestant, request)(*arguments))


def shortened(workload, rows, options):
    """The workload on so many `rows`, with no more whole epochs than the options allow."""
    batch = min(workload.batch, rows)
    epochs = (
        1
        if options.most_rows
        else int(max(1, min(workload.epochs, options.most_steps * batch / rows)))
    )
    return replace(workload, batch=batch, epochs=epochs)


def race(workload, names, options):
    """Each able contestant's results on one workload."""
    context, processes, pipes = multiprocessing.get_context("spawn"), {}, {}

    def ask(name, *request):
        time.sleep(0.15)  # for the last contestant's thread pools to stop spinning
        pipes[name].send(request)
        return pipes[name].recv()

    with tempfile.TemporaryDirectory() as folder:
        data = {key: array[: options.most_rows] for key, array in workload.load().items()}
        for key, array in data.items():
            np.save(Path(folder, key), array)
        workload = shortened(workload, len(data["x"]), options)
        del data
        for name in names:
            pipe, far_end = context.Pipe()
            details = far_end, name, workload, folder, options.device, options.patience
            processes[name] = context.Process(target=serve, args=details)
            processes[name].start()
            far_end.close()
            try:
                if pipe.recv():
                    pipes[name] = pipe
            except EOFError:
                print(f"  {name} failed, and is left out", file=sys.stderr)
    rounds = [{name: ask(name, "round") for name in pipes} for _ in range(options.rounds)]
    results = {}
    for name in pipes:
        times = [one[name] for one in rounds]
        spread = {"median": statistics.median(times), "least": min(times), "most": max(times)}
        results[name] = spread | ask(name, "summary")
    for result in results.values():
        if result["share_run"] < 1 and "xnn" in pipes:
            result["xnn_score"] = ask("xnn", "score_after", result["share_run"])
    for process in processes.values():
        process.kill()
        process.join()
    return results


def ratio(results, key):
    """The fastest peer's time over xnn's."""
    peers = [r[key] for name, r in results.items() if name not in OURS and r[key]]
    return min(peers) / results["xnn"][key] if peers and "xnn" in results else None


def cpu_ratio(results):
    """xnn's time on the CPU over its time on the device."""
    both = {"xnn", "xnn_cpu"} <= results.keys()
    return results["xnn_cpu"]["median"] / results["xnn"]["median"] if both else None


def show(name, entry):
    def cell(value, form):
        return "-" if value is None else format(value, form)

    print(
        f"{name} ({entry['workload']}): {cell(entry['ratio'], '.2f')}x, goal {entry['goal']}x; "
        f"first call {cell(entry['first_ratio'], '.2f')}x"
    )
    for contestant, r in entry["results"].items():
        scaled = ""
        if r["share_run"] < 1:
            ours = cell(r.get("xnn_score"), ".4f")
            scaled = f" after {r['share_run']:.1%} of the run, where xnn has {ours}"
        print(
            f"  {contestant:14}{r['median']:9.4g} s ({r['least']:.4g} to {r['most']:.4g})  first "
            f"{cell(r['first'], '.3g')} s  {cell(r['peak_mb'], '.0f')} MB  score "
            f"{cell(r['score'], '.4f')}{scaled}",
            flush=True,
        )


def draw(entries, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.4 + 0.36 * len(entries)), layout="constrained")
    axes = figure.subplots()
    names = dict.fromkeys(name for entry in entries.values() for name in entry["results"])
    for contestant, marker in zip([n for n in names if n not in OURS], "osD^vP*X", strict=False):
        points = [
            (entry["results"][contestant]["median"] / entry["results"]["xnn"]["median"], row)
            for row, entry in enumerate(entries.values())
            if {contestant, "xnn"} <= entry["results"].keys()
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), marker=marker, label=contestant, zorder=3)
    axes.axvline(1, color="black", linewidth=1.5, label="xnn")
    axes.set_yticks(range(len(entries)), list(entries))
    axes.set(xscale="log", xlabel="time, as a multiple of xnn's", ylim=(len(entries) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def describe_machine(device):
    from xnn_backends import get_backend

    versions = {"python": platform.python_version()}
    for package in ("numpy", "llvmlite", "jax", "torch", "scikit-learn", "onnxruntime"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return {"device": get_backend(device).description, "system": platform.platform()} | versions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--random", type=int, metavar="SEED", help="twenty random shapes instead")
    parser.add_argument(
        "--dense", action="store_true", help="one example a step on dense rows instead"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--peers", help="names in contestants/, with commas between")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--patience", type=float, default=2.0, help="seconds for a slow peer's run")
    parser.add_argument("--most-steps", type=float, default=np.inf, help="drop epochs beyond these")
    parser.add_argument("--most-rows", type=int, help="take one epoch of so many, to rehearse")
    parser.add_argument("--json", type=Path, default=Path("runs/compare.json"))
    options = parser.parse_args()

    offered = WORKLOADS if options.random is None else random_workloads(options.random)
    offered = DENSE if options.dense else offered
    if unknown := set(options.workloads) - set(offered):
        parser.error(f"no such workload: {', '.join(unknown)}")
    peers = options.peers.split(",") if options.peers else PEERS[options.device.partition(":")[0]]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the GPU is shared
    options.json.parent.mkdir(parents=True, exist_ok=True)
    report = {"machine": describe_machine(options.device), "workloads": {}}
    for name in options.workloads or offered:
        workload = offered[name]
        if workload.source == "gestures" and "XNN_TEST_DATA" not in os.environ:
            print(f"{name} is left out: set XNN_TEST_DATA to the folder that holds gestures/")
            continue
        results = race(workload, ["xnn", *peers], options)
        report["workloads"][name] = entry = {
            "workload": workload.label,
            "goal": workload.goal,
            "ratio": ratio(results, "median"),
            "cpu_ratio": cpu_ratio(results),
            "first_ratio": ratio(results, "first"),
            "results": results,
        }
        show(name, entry)
        options.json.write_text(json.dumps(report, indent=1))
    draw(report["workloads"], options.json.with_suffix(".png"))


if __name__ == "__main__":
    main()
