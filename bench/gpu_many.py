"""Time many models at once, on the GPU and on the CPU: python bench/gpu_many.py JOB FILE"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import xnn
from workloads import Workload
from xnn.exercises import perceptron
from xnn_backends import get_backend
from xnn_data import load_mnist


def learning_curve(rehearsal):
    """The perceptron exercise's 25 runs."""
    train, test, options = load_mnist("train"), load_mnist("test"), {}
    if rehearsal:
        train, test = train.take(slice(200)), test.take(slice(64))
        options = {"sizes": [40], "runs": 2, "recipe": replace(perceptron.RECIPE, epochs=1)}

    def run(device):
        return (
            perceptron.run_perceptron(train, test, device=device, **options).accuracies[-1].mean()
        )

    return run


def table(rehearsal):
    """The default table recipe on 50,000 made-up rows."""
    data = Workload("softmax", (20, 3), 1, 1, "dense", 60 if rehearsal else 50_000).load()
    options = {"epochs": 1, "hidden": (4,)} if rehearsal else {}

    def run(device):
        model = xnn.train(data["x"], data["y"], device=device, **options)
        return model.score(data["test_x"], data["test_y"])

    return run


JOBS = {"learning-curve": learning_curve, "table": table}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="shrink the job")
    options = parser.parse_args()
    run, found = JOBS[options.job](options.rehearse), {}
    # The first run on each device compiles.
    for name in ("cuda first", "cuda", "cpu first", "cpu", "auto"):
        started = time.perf_counter()
        backend = get_backend(name.split()[0])
        score = float(run(backend))
        found[name] = {"seconds": time.perf_counter() - started, "score": score}
        found[name] |= {"device": backend.name, "reason": backend.reason}
        if "cpu" in found:
            found["cpu_ratio"] = found["cpu"]["seconds"] / found["cuda"]["seconds"]
        options.file.write_text(json.dumps(found, indent=1))
        print(name, found[name])


if __name__ == "__main__":
    main()
