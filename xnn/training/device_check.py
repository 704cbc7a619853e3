"""A device's compiled code against the plain loop on the host, for `xnn devices --check`."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xnn.training.fit import fit
from xnn.training.recipe import Recipe
from xnn_backends import Backend, Plain
from xnn_backends.tree import leaves

CLASSES, ROWS = 10, 100
# Smooth units and a large epsilon, since ReLU and Adam would magnify rounding.
ADAM = Recipe(hidden=(64,), activation="tanh", epochs=2, batch_size=32, epsilon=1e-3)
SGD = replace(ADAM, hidden=(16,), solver="sgd", momentum=0, rate=0.02, batch_size=1)
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}  # of an array's largest entry


class Case(NamedTuple):
    name: str
    recipe: Recipe
    inputs: int
    dtype: str = "float32"


BATCHES = Case("mini-batches", ADAM, 256)
CASES = (Case("one example a step", SGD, 40), BATCHES, Case("float64", ADAM, 20, "float64"))
TIMED_ROWS, TIMED_EPOCHS = 3200, 10


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str


def check(backend: Backend) -> Iterator[Finding]:
    """Train and predict in each of the `CASES`, then time one. An error or a fall-back fails."""
    trials = [(case.name, _compared, case) for case in CASES]
    for name, trial, case in [*trials, ("timing", _timed, BATCHES)]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                passed, detail = trial(case, backend)
            except Exception as error:  # whatever it is, the report must show it
                passed, detail = False, f"{type(error).__name__}: {error}"
        faults = dict.fromkeys(str(one.message) for one in caught if one.category is RuntimeWarning)
        yield Finding(name, passed and not faults, "; ".join([detail, *faults]))


def _examples(case: Case, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(rows, case.inputs)).astype(case.dtype)
    return x, x[:, :CLASSES].argmax(axis=1)


def _compared(case: Case, backend: Backend) -> tuple[bool, str]:
    x, y = _examples(case, ROWS)

    def results(device: Backend) -> list[np.ndarray]:
        model, _ = fit(case.recipe, x, y, device=device)
        return [*leaves(model.members[0].parameters), model.predict_proba(x)]

    pairs = zip(results(backend), results(Plain()), strict=True)
    error = np.max([abs(found - right).max() / abs(right).max() for found, right in pairs])
    allowed = TOLERANCES[case.dtype]
    return bool(error <= allowed), f"differs from NumPy by {error:.0e}, and may by {allowed:.0e}"


def _timed(case: Case, backend: Backend) -> tuple[bool, str]:
    """The comparison has compiled this step already."""
    (x, y), recipe = _examples(case, TIMED_ROWS), replace(case.recipe, epochs=TIMED_EPOCHS)
    started = time.perf_counter()
    fit(recipe, x, y, device=backend)
    rate = TIMED_ROWS * TIMED_EPOCHS / (time.perf_counter() - started)
    shape = "-".join(map(str, (case.inputs, *recipe.hidden, CLASSES)))
    return True, f"{rate:,.0f} examples a second through {shape}, in batches of {recipe.batch_size}"
