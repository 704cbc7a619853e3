"""Times xnn's estimators against scikit-learn's, with default settings and float64 data.

    python bench/estimators.py [digits] [table] [lbfgs] [first-call] [partial-fit] [predict]

Both sides get the same data and seed, and take turns. Each time is the best of `--repeats`.
"""

import argparse
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import sklearn.neural_network
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning

import xnn

LIBRARIES = (xnn, sklearn.neural_network)
CALLS = 1000  # in one timing of a quick method
FIRST_CALL = """
from sklearn.datasets import load_{data}
from {library} import MLPClassifier
x, y = load_{data}(return_X_y=True)
MLPClassifier(random_state=0).fit(x, y).predict(x)
"""


def best_times(jobs, repeats):
    times = np.empty((repeats, len(jobs)))
    for turn, side in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[side]()
        times[turn, side] = time.perf_counter() - start
    return times.min(axis=0)


def many_times(call):
    return lambda: [call() for _ in range(CALLS)]


def show(title, times, goal, unit="s"):
    ours, theirs = times
    print(
        f"{title:<40} xnn {ours:8.3f} {unit:<2}  scikit-learn {theirs:8.3f} {unit:<2}  "
        f"{theirs / ours:5.1f}x  goal: {goal}",
        flush=True,
    )


def time_fit(title, x, y, repeats):
    models = [library.MLPClassifier(random_state=0) for library in LIBRARIES]
    models[0].fit(x, y)  # compiles
    times = best_times([partial(model.fit, x, y) for model in models], repeats)
    show(f"fit, {title}", times, "3x")
    print(*(f"  {m.n_iter_} epochs to a loss of {m.loss_:.6f}" for m in models), sep=";")


def digits(repeats):
    time_fit("digits", *load_digits(return_X_y=True), repeats)


def table(repeats):
    x, y = make_classification(20_000, 20, n_informative=10, n_classes=3, random_state=0)
    time_fit("20,000 rows of 20 columns", x, y, repeats)


def lbfgs(repeats):
    """Ten seeds, since rounding sends the two searches different ways."""

    def fit(library, x, y):
        for seed in range(10):
            library.MLPClassifier(solver="lbfgs", random_state=seed).fit(x, y)

    for name, load in (("iris", load_iris), ("digits", load_digits)):
        jobs = [partial(fit, library, *load(return_X_y=True)) for library in LIBRARIES]
        show(f"L-BFGS, {name}", best_times(jobs, repeats) / 10, "1x")


def first_call(repeats):
    """A whole new process: importing, compiling, fitting and predicting."""
    for data in ("iris", "digits"):
        scripts = [FIRST_CALL.format(data=data, library=library.__name__) for library in LIBRARIES]
        commands = [[sys.executable, "-W", "ignore", "-c", script] for script in scripts]
        times = best_times([partial(subprocess.check_call, line) for line in commands], repeats)
        show(f"new process, {data}", times, "at most 0.5 s behind")


def time_calls(title, prepare, repeats):
    """`prepare(model, x, y)` gives the call to time, for an estimator fitted to the digits."""
    x, y = load_digits(return_X_y=True)
    for kind in ("MLPClassifier", "MLPRegressor"):
        models = [getattr(library, kind)(random_state=0).fit(x, y) for library in LIBRARIES]
        jobs = [many_times(prepare(model, x, y)) for model in models]
        jobs[0]()  # compiles
        show(f"{kind}.{title}", best_times(jobs, repeats) / CALLS * 1000, "2x", "ms")


def partial_fit(repeats):
    for rows in (32, 200):
        time_calls(
            f"partial_fit, {rows} rows",
            lambda model, x, y, rows=rows: partial(model.partial_fit, x[:rows], y[:rows]),
            repeats,
        )


def predict(repeats):
    time_calls("predict, one row", lambda model, x, y: partial(model.predict, x[:1]), repeats)


def main():
    cases = (digits, table, lbfgs, first_call, partial_fit, predict)
    by_name = {case.__name__.replace("_", "-"): case for case in cases}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(by_name)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(by_name):
        parser.error(f"there is no case {unknown.pop()}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in arguments.cases or by_name:
        by_name[name](arguments.repeats)


if __name__ == "__main__":
    main()
