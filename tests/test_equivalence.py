"""Every back end must agree with the plain NumPy loop."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import xnn
from problems import (
    HIDDEN_ACTIVATIONS,
    OPTIMIZERS,
    STEP_TOLERANCE,
    TASKS_AND_LOSSES,
    assert_close,
    lookup_problems,
    make_problem,
    on,
    ramps_of_a_table,
    with_embedding,
)
from xnn.encoders.numeric import Ramps
from xnn.encoders.sparse_ramps import sparse_inputs, split_ramps
from xnn.exercises import digits, gestures, perceptron
from xnn.exercises.method import choose
from xnn.images.distortion import Distortion, distorted_inputs
from xnn.images.features import Features, Pose
from xnn_backends import Plain
from xnn_backends.tree import map_leaves
from xnn_data import load_gestures, load_mnist

# A compiled back end warns when it hands a job to the plain loop, which would prove nothing here.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EPOCH_TOLERANCE = 1e-4
FORMS = ["block", "grid", "library"]


every_backend = on("strict", "cpu", "emulated", "cupy", "cuda")
every_form = on(
    "strict", "cpu", "cupy", *(f"{kind}-{form}" for kind in ("emulated", "cuda") for form in FORMS)
)


@every_form
@pytest.mark.parametrize("dtype", STEP_TOLERANCE)
@pytest.mark.parametrize(
    ("number", "task", "loss"), [(number, *pair) for number, pair in enumerate(TASKS_AND_LOSSES)]
)
def test_steps_with_every_loss_activation_and_optimizer(backend, dtype, number, task, loss):
    """The activations and optimizers take turns beside the losses, of which there are most."""
    assert len(TASKS_AND_LOSSES) >= max(len(HIDDEN_ACTIVATIONS), len(OPTIMIZERS))
    batch = (5, 1, 33)[number % 3]
    problem = make_problem(
        (37, 34, 3), batch, 2 * batch + 1, task, dtype, seed=number, loss=loss,
        activation=HIDDEN_ACTIVATIONS[number % len(HIDDEN_ACTIVATIONS)],
        dropout=0.3 * (number % 4 == 2), weighted=number % 5 == 0,
        **list(OPTIMIZERS.values())[number % len(OPTIMIZERS)],
    )  # fmt: skip
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE[dtype])


@on("cupy", "cuda")
@pytest.mark.parametrize(
    ("sizes", "batch"),
    [((784, 100, 10), 1), ((784, 100, 10), 200), ((784, 1024, 1024, 10), 512), ((4, 32, 4), 9999)],
)
def test_steps_at_full_size(backend, sizes, batch):
    problem = make_problem(
        sizes, batch, 3 * batch, dtype="float32", activation="tanh", solver="sgd"
    )
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE["float32"])


TABLE_RECIPE = {"layer_rates": True, "weight_decay": 0.5, "averaging": 0.5, "alpha": 0.1}


@every_form
@pytest.mark.parametrize(
    ("hidden", "outputs", "batch", "dtype"),
    [((70, 9), 3, 35, "float32"), ((), 1, 35, "float64"), ((), 7, 1, "float64")],
)
def test_steps_that_look_rows_up_match_the_dense_form(backend, hidden, outputs, batch, dtype):
    sparse, dense = lookup_problems(hidden, outputs, batch, dtype, **TABLE_RECIPE)
    assert_close(sparse.solve(backend), dense.solve(Plain()), STEP_TOLERANCE[dtype])


@every_form
@pytest.mark.parametrize(("hidden", "width"), [((40,), None), ((40,), 3), ((), None)])
def test_steps_that_look_rows_up_in_an_embedding(backend, hidden, width):
    problem = with_embedding(lookup_problems(hidden, 1, **TABLE_RECIPE)[0], width=width)
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE["float64"])


@on("cuda")
def test_steps_that_look_rows_up_at_full_size(backend):
    problem, _ = lookup_problems((128, 128), 3, 256, "float32", **TABLE_RECIPE)
    problem = with_embedding(problem, 2**14, 24, 16)
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE["float32"])


def predict_from_cells(xp, fixed, x, network):
    ramps, parameters = fixed
    return network.forward(xp, parameters, sparse_inputs(xp, ramps, x))[-1].a


@every_backend
def test_predictions_that_look_rows_up_match_the_dense_form(backend):
    x, arrays = ramps_of_a_table(np.random.RandomState(0), 200, 3, 8, "float64")
    problem, _ = lookup_problems()
    network, parameters = problem.step.objective.network, problem.state.parameters
    expected = network.forward(np, parameters, Ramps()(np, arrays, x))[-1].a
    network, parameters = network.for_prediction(np, parameters)
    fixed = split_ramps(np, arrays)[1], parameters
    found = backend.map(partial(predict_from_cells, network=network), fixed, x)
    assert_close(backend.get(found), expected, 1e-12)


def rearrange(xp, places, x):
    taken = xp.take(x, places, axis=1)
    joined = xp.concat([x[:, 3:40], taken, x[:, 44:45] * 2.0], axis=1)
    return joined, xp.max(joined, axis=1, keepdims=True), x[:, 1:36] > 0.0


@every_backend
@pytest.mark.parametrize("rows", [1, 203])
def test_map_with_take_slices_and_concat(backend, rows):
    random = np.random.default_rng(0)
    x, places = random.normal(size=(rows, 45)), random.integers(45, size=70, dtype=np.int32)
    found = map_leaves(backend.get, backend.map(rearrange, places, x))
    assert_close(found, rearrange(np, places, x), 0)


@every_backend
def test_rows_that_stay_on_the_host(backend):
    problem = make_problem((80, 9, 3), 1, 12, density=0.1)
    sparse = problem.examples._replace(x=scipy.sparse.csr_array(problem.examples.x))
    found = replace(problem, examples=sparse).solve(backend)
    assert_close(found, problem.solve(Plain()), STEP_TOLERANCE["float64"])


@on("cpu", "emulated-block", "emulated-grid", "cupy", *(f"cuda-{form}" for form in FORMS))
def test_models_trained_at_once_on_shared_rows_get_the_same_bits_as_alone(backend):
    problems = [make_problem((37, 34, 3), 5, 40, seed=seed) for seed in range(6)]
    rows = map_leaves(backend.put_rows, problems[0].examples)

    def solve(problem):
        return replace(problem, examples=rows).solve(backend)

    with ThreadPoolExecutor(len(problems)) as pool:
        together = tuple(pool.map(solve, problems))
    assert_close(together, tuple(map(solve, problems)), 0)


@on("cupy")
def test_tf32_is_off_while_a_card_works_and_as_it_was_afterwards(backend, monkeypatch):
    core = backend.cupy._core
    kinds, before = core._routines_linalg, core.get_compute_type(np.float32)
    monkeypatch.setenv("CUPY_TF32", "1")
    core.set_compute_type(np.float32, kinds.COMPUTE_TYPE_TF32)
    try:
        with backend.working():
            assert core.get_compute_type(np.float32) == kinds.COMPUTE_TYPE_DEFAULT
        assert core.get_compute_type(np.float32) == kinds.COMPUTE_TYPE_TF32
    finally:
        core.set_compute_type(np.float32, before)


class Lent:
    """Another library's array on a GPU, which offers DLPack and nothing of CuPy's."""

    def __init__(self, array):
        self.shape, self.ndim = array.shape, array.ndim
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@on("cuda")
@pytest.mark.parametrize("device", ["auto", "cpu"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_arrays_on_a_card_stay_there_unless_the_cpu_is_asked_for(backend, device):
    x, y = make_problem(rows=40).examples.x, np.arange(40) % 3
    expected = xnn.MLPClassifier(5, max_iter=3, random_state=0, device=Plain()).fit(x, y)
    for given in (backend.put(x), Lent(backend.put(x))):
        model = xnn.MLPClassifier(5, max_iter=3, random_state=0, device=device).fit(given, y)
        found = model.predict_proba(given)
        assert isinstance(found, np.ndarray) == (device == "cpu")
        assert_close(backend.get(found), expected.predict_proba(x), 1e-9)


@every_backend
def test_distortions_and_features(backend):
    x = mnist()[1].x[:40, : 12 * 28].astype(np.float64) + 0.01
    stages = Features(Pose(side=10), directions=4, grid=3).stages((12, 28))
    found, expected = (
        each.get(distorted_inputs(Distortion(), x, (12, 28), stages, each, 0, 2)(0))
        for each in (backend, Plain())
    )
    assert_close(found, expected, 1e-7)  # square roots magnify rounding near 0


@cache
def mnist():
    return load_mnist("train").take(slice(400)), load_mnist("test").take(slice(64))


def assert_same_model(found, expected):
    assert_close(found.model.members[0].layers, expected.model.members[0].layers, EPOCH_TOLERANCE)


@every_backend
def test_the_perceptron_exercise(backend):
    options = {"sizes": [200], "runs": 2, "recipe": replace(perceptron.RECIPE, epochs=1)}
    found, expected = (
        perceptron.run_perceptron(*mnist(), device=each, **options) for each in (backend, Plain())
    )
    assert_same_model(found, expected)
    assert found.accuracies.tolist() == expected.accuracies.tolist()


@every_backend
def test_the_classic_digits_exercise_and_its_saved_model(backend, tmp_path):
    method, test = choose(digits.METHODS, "classic", {"epochs": 1}), mnist()[1]
    found, expected = (
        digits.run_digits(*mnist(), method, sizes=[100], device=each) for each in (backend, Plain())
    )
    assert_same_model(found, expected)
    for made, device in ((found, Plain()), (expected, backend)):
        made.model.save(tmp_path / "model.safetensors")
        loaded = xnn.load(tmp_path / "model.safetensors", device)
        assert_close(loaded.predict_proba(test.x), made.model.predict_proba(test.x), 1e-5)


@every_backend
def test_the_fast_digits_exercise_by_its_loss_and_accuracy(backend):
    changes = {"epochs": 2, "hidden": (32,), "batch_size": 32}
    method = choose(digits.METHODS, "fast", changes)
    [found], [expected] = (
        digits.run_digits(*mnist(), method, sizes=[200], device=each).runs
        for each in (backend, Plain())
    )
    assert found.losses == pytest.approx(expected.losses, rel=1e-3)
    assert found.accuracy == pytest.approx(expected.accuracy, abs=0.02)


@every_backend
@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_gestures_exercise(backend):
    data = load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures"))
    method = choose(gestures.METHODS, "classic", {"epochs": 1})
    found, expected = (
        gestures.run_gestures(*data, method, device=each) for each in (backend, Plain())
    )
    assert_same_model(found, expected)
    assert found.test.predicted.tolist() == expected.test.predicted.tolist()
