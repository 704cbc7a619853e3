"""The estimators fit into scikit-learn's tools, and fail without harm."""

import pickle
import pickletools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import xnn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_iris(return_X_y=True)
DIVERGING = {"solver": "sgd", "activation": "identity", "learning_rate_init": 1, "random_state": 0}


@pytest.mark.parametrize("kind", [xnn.MLPClassifier, xnn.MLPRegressor])
def test_check_estimator(kind):
    estimator = kind(hidden_layer_sizes=16, learning_rate_init=0.02, max_iter=40)
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_check_estimator_on_the_perceptron():
    reason = "one example at a time, repeating a row is not the same as weighting it"
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    expected = dict.fromkeys(names, reason)
    expected["check_class_weight_classifiers"] = "its inputs of about ±40 saturate the sigmoid"
    estimator = xnn.Perceptron(max_iter=4)
    results = check_estimator(estimator, on_skip=None, expected_failed_checks=expected)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_grid_search_in_two_processes_matches_one():
    pipeline = make_pipeline(StandardScaler(), xnn.MLPClassifier(max_iter=30, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [1e-6, 1e-2]}
    one, two = (GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs).fit(X, Y) for jobs in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert two.best_params_ == {"mlpclassifier__learning_rate_init": 1e-2}
    assert two.best_score_ > 0.9


def test_a_pickled_estimator_trains_on_as_the_original_does():
    original = xnn.MLPClassifier(random_state=0, dropout=0.2, batch_size=50)
    copy = pickle.loads(pickle.dumps(original.partial_fit(X, Y, classes=[0, 1, 2])))
    assert_array_equal(copy.partial_fit(X, Y).coefs_[0], original.partial_fit(X, Y).coefs_[0])
    assert not hasattr(clone(original), "coefs_")


def test_importing_xnn_loads_no_heavy_library():
    code = "import sys, xnn; print({'numpy', 'sklearn'} & set(sys.modules)); xnn.load; "
    code += "print('sklearn' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["set()", "False"]


def test_nothing_private_is_imported_from_scikit_learn():
    source = "".join(path.read_text("utf-8") for path in Path(xnn.__file__).parent.rglob("*.py"))
    imports = re.findall(r"(?:from|import) sklearn[^(\n]*(?:\([^)]*\))?", source)
    assert imports and not [line for line in imports if re.search(r"\b_", line)]


def test_every_exported_name_resolves():
    assert all(getattr(xnn, name).__name__ == name for name in xnn.__all__)
    assert set(xnn.__all__) <= set(dir(xnn))
    assert not hasattr(xnn, "MLP")


@pytest.mark.parametrize("kind", [xnn.MLPClassifier, xnn.MLPRegressor, xnn.Perceptron])
def test_help_lists_every_parameter(kind):
    for name, default in kind().get_params().items():
        assert f"{name} : default={default!r}" in kind.__doc__


def test_a_pickle_names_no_class_of_ours_but_the_estimator():
    estimator = xnn.MLPClassifier(max_iter=2).fit(X, Y).partial_fit(X, Y)
    estimator.predict(X)
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(estimator))]
    assert [w for w in words if str(w).startswith("xnn")] == [type(estimator).__module__]


def test_edited_weights_are_used():
    regressor = xnn.MLPRegressor(hidden_layer_sizes=(), max_iter=1).fit(X, Y)
    regressor.coefs_[0][:] = 0
    regressor.intercepts_[0][:] = 3
    assert regressor.predict(X[:2]).tolist() == [3, 3]
    regressor.intercepts_ = [[7]]
    assert regressor.predict(X[:2]).tolist() == [7, 7]
    assert regressor.partial_fit(X, Y).intercepts_[0] == pytest.approx([7], abs=0.01)


def test_a_data_frame_must_keep_its_columns_even_after_saving(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    classifier = xnn.MLPClassifier(max_iter=5).fit(frame, pd.Series(Y).map(str))
    classifier.save(tmp_path / "m")
    loaded = xnn.load(tmp_path / "m")
    assert_array_equal(loaded.predict(frame), classifier.predict(frame))
    assert_array_equal(loaded.predict_proba(frame[list("dcba")]), classifier.predict_proba(frame))
    with pytest.raises(ValueError, match="order"):  # as scikit-learn's own do
        classifier.predict(frame[list("dcba")])
    with pytest.warns(UserWarning, match="feature names"):
        classifier.predict(X)


def test_divergence_raises_and_leaves_no_model():
    regressor = xnn.MLPRegressor(**DIVERGING)
    with pytest.raises(xnn.DivergenceError, match="Lower the learning rate"):
        regressor.fit(X, Y)
    with pytest.raises(NotFittedError):
        regressor.predict(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_divergence_keeps_the_earlier_model(method):
    regressor = xnn.MLPRegressor(max_iter=3, batch_size=5).fit(X, Y)
    before = regressor.predict(X)
    with pytest.raises(xnn.DivergenceError):
        getattr(regressor.set_params(**DIVERGING), method)(X, Y)
    assert_array_equal(regressor.predict(X), before)
    assert len(regressor.loss_curve_) == 3


def test_divergence_under_early_stopping_falls_back_on_the_best_epoch():
    regressor = xnn.MLPRegressor(early_stopping=True, **DIVERGING)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        regressor.fit(X, Y)
    assert np.isnan(regressor.validation_scores_[-1])
    assert np.isfinite(regressor.predict(X)).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes must be > 0"),
        ({"hidden_layer_sizes": (2.5,)}, "whole numbers"),
        ({"activation": ["relu", "tanh"]}, "2 activations were given for 1 layers"),
        ({"activation": "softmax"}, "activation must be one of"),
        ({"dropout": 1}, "dropout must be below 1"),
        ({"solver": "lbfgs", "dropout": 0.5}, "need the solver sgd or adam"),
        ({"solver": "lbfgs", "callback": print}, "solver sgd or adam"),
        ({"loss": "poisson"}, "not negative"),
    ],
)
def test_unusable_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        xnn.MLPRegressor(**parameters).fit(X, Y - 1)


def test_partial_fit_notices_changed_parameters():
    regressor = xnn.MLPRegressor(random_state=0).partial_fit(X, Y).partial_fit(X, Y)
    before = regressor.coefs_[0]
    regressor.set_params(learning_rate_init=1e-12).partial_fit(X, Y)
    assert abs(regressor.coefs_[0] - before).max() < 1e-10
    for change, message in [
        ({"hidden_layer_sizes": 3}, "layers of sizes"),
        ({"learning_rate": "cosine"}, "use fit"),
        ({"alpha": -1}, "alpha must be at least 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            regressor.set_params(**change).partial_fit(X, Y)


def test_repeated_partial_fit_equals_starting_from_a_copy_each_time():
    """A copy has no loop kept from the last call, so it cannot be misled by one."""
    regressor = xnn.MLPRegressor(hidden_layer_sizes=4, random_state=0).partial_fit(X, Y)
    for turn in range(8):
        if turn == 3:
            regressor.coefs_[0][1, 2] = 5
        if turn == 5:
            with pytest.raises(xnn.DivergenceError):
                regressor.partial_fit(X * 1e200, Y)
        data = (X[:20], Y[:20], Y[:20] + 1) if turn == 6 else (X, Y)
        copy = pickle.loads(pickle.dumps(regressor))
        assert_array_equal(
            regressor.partial_fit(*data).coefs_[0], copy.partial_fit(*data).coefs_[0]
        )


def test_a_refused_first_partial_fit_fixes_no_classes():
    classifier = xnn.MLPClassifier()
    with pytest.raises(ValueError, match="classes not in"):
        classifier.partial_fit(X, Y, classes=[0, 1])
    assert classifier.partial_fit(X, Y, classes=[0, 1, 2]).classes_.tolist() == [0, 1, 2]
