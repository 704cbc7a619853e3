"""Times a new process's first `fit` against scikit-learn's, with the cache empty and in use.

    python bench/first_fit.py [--repeats 7] [--cpu-time]

The job is 150 epochs through layers (40, 20) on the breast cancer table, 569 rows of 30 columns.
For "other shape", the cache holds only a fit of 25 of the columns through layers (50, 30).
The clock starts once the estimator is imported and the data loaded, so whatever `fit` itself
imports is counted. The sides take turns, and each time is a median.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

EPOCHS = 150
FIRST_FIT = """
import time
from sklearn.datasets import load_breast_cancer
from {library} import MLPClassifier
x, y = load_breast_cancer(return_X_y=True)
x = ((x - x.mean(axis=0)) / x.std(axis=0))[:, :{columns}]
start = time.{clock}()
model = MLPClassifier({hidden}, max_iter={epochs}, n_iter_no_change={epochs}, random_state=0)
model.fit(x, y)
print(time.{clock}() - start, model.loss_)
assert model.n_iter_ == {epochs}
"""
SIDES = {  # in this order, so that the cold run fills the cache for the warm one
    "scikit-learn": "sklearn.neural_network",
    "xnn, cold": "xnn",
    "xnn, warm": "xnn",
    "xnn, other shape": "xnn",
}


def first_fit(library, clock, cache, columns=30, hidden=(40, 20)):
    """The seconds that the fit took, and its last loss."""
    script = FIRST_FIT.format(
        library=library, clock=clock, epochs=EPOCHS, columns=columns, hidden=hidden
    )
    command = [sys.executable, "-W", "ignore", "-c", script]
    printed = subprocess.check_output(command, env={**os.environ, "XNN_CACHE_DIR": cache})
    return tuple(map(float, printed.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cpu-time", action="store_true", help="of all threads, not wall time")
    arguments = parser.parse_args()
    clock = "process_time" if arguments.cpu_time else "perf_counter"
    times, losses = {side: [] for side in SIDES}, {}
    for _ in range(arguments.repeats):
        with tempfile.TemporaryDirectory() as cache:
            for side, library in SIDES.items():
                if side == "xnn, other shape":
                    first_fit(library, clock, cache := f"{cache}/other", 25, (50, 30))
                seconds, losses[side] = first_fit(library, clock, cache)
                times[side].append(seconds)
    theirs = statistics.median(times["scikit-learn"])
    for side, found in times.items():
        median = statistics.median(found)
        ratio = f"  {theirs / median:4.1f}x"
        spread = f"({min(found):.3f} to {max(found):.3f})"
        print(f"{side:<17} {median:.3f} s {spread}  loss {losses[side]:.6f}{ratio}")


if __name__ == "__main__":
    main()
