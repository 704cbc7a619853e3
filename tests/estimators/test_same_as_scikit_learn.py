"""With the same seed, the estimators end where scikit-learn's do."""

import inspect

import numpy as np
import pytest
import scipy.sparse
import sklearn
import sklearn.neural_network as theirs
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import xnn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(90, 5)
SIGNALS = X @ RANDOM.randn(5, 3)
WEIGHTS = RANDOM.rand(90) + 0.1
TASKS = {
    "two classes": ("MLPClassifier", SIGNALS[:, 0] > 0, {}),
    "words": ("MLPClassifier", np.array(["ant", "bee", "cat"])[SIGNALS.argmax(axis=1)], {}),
    "numbers": ("MLPClassifier", 10 * SIGNALS.argmax(axis=1), {}),
    "multilabel": ("MLPClassifier", (SIGNALS > 0).astype(int), {}),
    "one value": ("MLPRegressor", SIGNALS[:, 0], {}),
    "three values": ("MLPRegressor", SIGNALS, {}),
    "counts": ("MLPRegressor", RANDOM.poisson(np.exp(X[:, :2] / 2)), {"loss": "poisson"}),
}
# scikit-learn 1.8 cannot stop early on words.
LABELS = "numbers" if sklearn.__version__.startswith("1.8.") else "words"
COMMON = {"hidden_layer_sizes": (7, 4), "max_iter": 5, "random_state": 3, "alpha": 0.01}


def pair(task, **parameters):
    name, y, own = TASKS[task]
    parameters = {**COMMON, **own, **parameters}
    return getattr(xnn, name)(**parameters), getattr(theirs, name)(**parameters), y


def assert_same(ours, reference, tolerance=1e-9):
    for name, wanted in vars(reference).items():
        if name in ("coefs_", "intercepts_"):
            for got, array in zip(getattr(ours, name), wanted, strict=True):
                assert_allclose(got, array, atol=tolerance, err_msg=name)
        elif name == "classes_":
            assert_array_equal(ours.classes_, wanted)
        elif name.endswith("_"):
            assert getattr(ours, name) == pytest.approx(wanted, abs=tolerance), name
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(reference, method):
            got, wanted = getattr(ours, method)(X), getattr(reference, method)(X)
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            assert got.ravel().tolist() == pytest.approx(wanted.ravel().tolist(), abs=1e-6)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_parameter_has_the_same_place_and_default(name):
    ours, wanted = (inspect.signature(getattr(home, name)).parameters for home in (xnn, theirs))
    for place, parameter in enumerate(wanted.values()):
        assert ours[parameter.name].default == parameter.default
        assert ours[parameter.name].kind == parameter.kind
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours)[place] == parameter.name


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_five_epochs(task, solver):
    ours, reference, y = pair(task, solver=solver, batch_size=32)
    assert_same(ours.fit(X, y), reference.fit(X, y))
    assert ours.score(X, y, WEIGHTS) == pytest.approx(reference.score(X, y, WEIGHTS))


@settings(phases=[Phase.generate], max_examples=25, derandomize=True, deadline=None)
@given(
    task=st.sampled_from(list(TASKS)),
    weighted=st.booleans(),
    parameters=st.fixed_dictionaries(
        {
            "solver": st.sampled_from(["sgd", "adam"]),
            "activation": st.sampled_from(["identity", "logistic", "tanh", "relu"]),
            "hidden_layer_sizes": st.sampled_from([(), 3, [4, 2]]),
            "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
            "batch_size": st.sampled_from([1, 7, 64, "auto"]),
            "momentum": st.sampled_from([0, 0.5]),
            "nesterovs_momentum": st.booleans(),
            "shuffle": st.booleans(),
            "early_stopping": st.booleans(),
            "n_iter_no_change": st.sampled_from([1, np.inf]),
            "tol": st.sampled_from([1e-4, 0.1]),
        }
    ),
)
def test_any_mix_of_parameters(task, weighted, parameters):
    ours, reference, y = pair(task, **parameters)
    weight = WEIGHTS if weighted else None
    assert_same(ours.fit(X, y, weight), reference.fit(X, y, weight))


@pytest.mark.parametrize("early_stopping", [False, True])
def test_adaptive_rate_falls_until_training_stops(early_stopping):
    settings = {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.5, "n_iter_no_change": 2}
    ours, reference, y = pair(LABELS, max_iter=99, early_stopping=early_stopping, **settings)
    assert_same(ours.fit(X, y), reference.fit(X, y))
    assert 15 < ours.n_iter_ < 99


@pytest.mark.parametrize(
    "parameters",
    [{}, {"solver": "sgd", "learning_rate": "invscaling"}, {"early_stopping": True}],
)
def test_warm_start(parameters):
    ours, reference, y = pair(LABELS, warm_start=True, batch_size=32, **parameters)
    for _ in range(3):
        assert_same(ours.fit(X, y), reference.fit(X, y))


@pytest.mark.parametrize("task", ["words", "multilabel", "three values"])
@pytest.mark.parametrize("parameters", [{}, {"solver": "sgd", "learning_rate": "invscaling"}])
def test_partial_fit(task, parameters):
    ours, reference, y = pair(task, batch_size=8, **parameters)
    classes = {"words": ["cat", "ant", "bee"], "multilabel": [0, 1, 2]}
    extra = {"classes": classes[task]} if task in classes else {}
    for rows in np.array_split(np.arange(90), 4):
        for estimator in (ours, reference):
            estimator.partial_fit(X[rows], y[rows], WEIGHTS[rows], **extra)
        assert_same(ours, reference)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_inputs(solver, form):
    ours, reference, y = pair("words", solver=solver, batch_size=32)
    sparse = form(np.maximum(X, 0))
    assert_same(ours.fit(sparse, y), reference.fit(sparse, y))
    assert_array_equal(ours.predict(sparse), reference.predict(sparse))


def test_lbfgs_over_several_batches_some_without_weight():
    random = np.random.RandomState(1)
    x, y, weight = random.randn(900, 5), random.randn(900), random.rand(900)
    weight[200:600] = 0
    ours, reference, _ = pair("one value", solver="lbfgs", alpha=5.0)
    assert_same(ours.fit(x, y, weight), reference.fit(x, y, weight))


def test_warnings_point_at_the_caller():
    with pytest.warns((ConvergenceWarning, UserWarning)) as caught:
        xnn.MLPRegressor(max_iter=2, batch_size=500).fit(X, SIGNALS)
        xnn.MLPRegressor(max_iter=2, solver="lbfgs").fit(X, SIGNALS)
    starts = ["Got `batch_size`", "Stochastic Optimizer: Maximum iterations (2)", "lbfgs failed"]
    for warning, start in zip(caught, starts, strict=True):
        assert str(warning.message).startswith(start)
        assert warning.filename == __file__
