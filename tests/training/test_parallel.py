import _thread
import threading
from dataclasses import replace

import numpy as np
import pytest

from xnn.encoders import Encoder
from xnn.model import Inputs, Outputs
from xnn.training import Recipe, begin, fit
from xnn.training.parallel import run_in_parallel
from xnn.training.run import LoopOptions
from xnn.training.training_set import TrainingSet
from xnn_backends import get_backend
from xnn_backends.cpu.backend import Cpu
from xnn_backends.cpu.library import Library
from xnn_backends.tree import leaves

X = np.random.default_rng(0).normal(size=(300, 7)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
RECIPE = Recipe(hidden=(9,), epochs=4, batch_size=16)


class FourAtOnce(Cpu):
    loops_at_once = 4


def job(recipe, **options):
    def train(tell):
        _, run = begin(recipe, X, Y, **options)
        for done in run:
            tell(done)
        return run.model()

    return train


def assert_same(one, other):
    for a, b in zip(leaves(one.members[0].layers), leaves(other.members[0].layers), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    "changes", [{}, {"solver": "lbfgs"}, {"solver": "sgd", "batch_size": 1}, {"shuffle": False}]
)
def test_training_on_rows_equals_training_on_a_copy_of_them(changes):
    recipe, random = replace(RECIPE, **changes), np.random.default_rng(1)
    rows, weight = random.choice(len(X), 70, replace=False), random.integers(0, 4, len(X))
    copied = fit(recipe, X[rows], Y[rows], weight=weight[rows])[0]
    examples = TrainingSet(Inputs(7), X, Y, get_backend("auto"), weight)
    run = examples.start(recipe, Outputs(np.arange(3)), Encoder(), 0, LoopOptions(rows))
    assert_same(run.finish(), copied)


def test_threads_compile_once_and_give_the_models_of_lone_runs(monkeypatch):
    compiled, original = [], Library.program
    monkeypatch.setattr(Library, "program", lambda *given: compiled.append(1) or original(*given))
    device, told = FourAtOnce(always=True), []
    recipes = [replace(RECIPE, hidden=(11,), rate=n / 100, alpha=n / 70) for n in range(1, 7)]
    jobs = [job(recipe, seed=seed, device=device) for seed, recipe in enumerate(recipes)]
    models = dict(run_in_parallel(jobs, device, told.append, costs=range(1, 7)))
    assert len(compiled) == 1
    assert told == sorted(told) and told[-1] == 1
    for place, one in enumerate(jobs):
        assert_same(models[place], one(lambda done: None))


def test_jobs_run_at_once_and_results_come_as_they_finish():
    second_has_arrived = threading.Event()
    jobs = [lambda tell: second_has_arrived.wait(30), lambda tell: "quick"]
    results = run_in_parallel(jobs, FourAtOnce())
    assert next(results) == (1, "quick")
    second_has_arrived.set()
    assert list(results) == [(0, True)]


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_ctrl_c_stops_the_running_jobs_and_starts_no_more(solver):
    endless, started, ended = replace(RECIPE, solver=solver, epochs=10**9, tolerance=0), [], []

    def work(tell):
        started.append(1)
        for _ in range(10**6):
            job(endless)(tell)
        ended.append(1)

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        list(run_in_parallel([work] * 9, FourAtOnce(), lambda done: _thread.interrupt_main()))
    assert len(started) <= 4 and not ended
    assert threading.active_count() == threads


def test_an_error_in_one_job_stops_the_others():
    with pytest.raises(ZeroDivisionError):
        list(
            run_in_parallel([job(replace(RECIPE, epochs=10**9)), lambda tell: 1 / 0], FourAtOnce())
        )
