"""Prediction and preprocessing, against scikit-learn's scalers and metrics."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import StandardScaler

from problems import raw_outputs
from xnn.encoders import Encoder
from xnn.errors import XnnError
from xnn.model import Inputs, Outputs
from xnn.model.outputs import TargetScale
from xnn.preprocessing import standardiser
from xnn.training import Recipe, fit
from xnn.training.run import LoopOptions
from xnn.training.training_set import TrainingSet
from xnn_backends import get_backend

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(40, 3) * [1, 50, 0.01] + [0, 1000, 5]
Y = RANDOM.randint(3, size=40)
RECIPE = Recipe(hidden=(5,), epochs=4, batch_size=16, rate=0.02)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # scikit-learn's, on a column of only NaN
@settings(max_examples=30, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), rows=st.integers(1, 30), missing=st.sampled_from([0, 0.4]))
def test_standardising_matches_scikit_learn(seed, rows, missing):
    random = np.random.RandomState(seed)
    x = random.randn(rows, 4) * [1e-9, 1, 1e9, 0] + [0, 1e4, 0, 0.1]
    x[random.rand(*x.shape) < missing] = np.nan
    transform, arrays = standardiser(x)
    wanted = np.nan_to_num(StandardScaler().fit_transform(x))
    assert_allclose(transform(np, arrays, x), wanted, atol=1e-8)


def test_preprocessing_equals_scaling_by_hand_in_training_validation_and_prediction():
    def train(x, **options):
        return fit(RECIPE, x, Y, validation=(x, Y), **options)

    scaled = StandardScaler().fit_transform(X)
    (inside, progress), (outside, wanted) = train(X, preprocessing=[standardiser(X)]), train(scaled)
    assert_allclose(inside.predict_proba(X), outside.predict_proba(scaled), atol=1e-9)
    assert progress.scores == wanted.scores


def test_scaled_targets_come_back_in_their_own_units():
    scaler = StandardScaler().fit(X[:, 1:])
    outputs = Outputs(scale=TargetScale.fit(X[:, 1:]))
    examples = TrainingSet(Inputs(1), X[:, :1], X[:, 1:], get_backend("cpu"))
    inside = examples.start(RECIPE, outputs, Encoder(), 0, LoopOptions()).finish()
    outside, _ = fit(RECIPE, X[:, :1], scaler.transform(X[:, 1:]), regression=True)
    assert_allclose(inside.predict(X[:, :1]), scaler.inverse_transform(outside.predict(X[:, :1])))


def test_a_missing_value_is_the_mean_only_for_a_model_trained_so():
    gap, filled = np.array([[0.5, np.nan, 5]]), np.array([[0.5, X[:, 1].mean(), 5]])
    imputing, strict = (
        fit(RECIPE, X, Y, preprocessing=[standardiser(X, impute)])[0] for impute in (True, None)
    )
    assert_allclose(imputing.predict_proba(gap), imputing.predict_proba(filled))
    with pytest.raises(XnnError, match="example 0 contains NaN"):
        strict.predict(gap)
    with pytest.raises(XnnError, match="example 1 contains"):
        imputing.predict([[0, np.nan, 0], [0, np.inf, 0]])


@pytest.mark.parametrize("y", [Y, Y > 0, np.eye(3, dtype=int)[Y], X[:, 0], X, np.ones(40)])
def test_scores_match_scikit_learn(y):
    regression, weight = y.dtype == float, np.arange(40)
    model, _ = fit(RECIPE, X, y, regression=regression, preprocessing=[standardiser(X)])
    metric = r2_score if regression else accuracy_score
    wanted = metric(y, model.predict(X), sample_weight=weight)
    assert model.score(X, y, weight) == pytest.approx(wanted)


@pytest.mark.parametrize("loss", ["log_loss", "squared_error"])
@pytest.mark.parametrize("classes", [1, 2, 3])
def test_probabilities_have_a_column_a_class_and_agree_with_predictions(classes, loss):
    model, _ = fit(Recipe(hidden=(), epochs=1, loss=loss), X, Y % classes + 10)  # saturated units
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (40, classes)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes[probabilities.argmax(axis=1)], model.predict(X))


def test_unusable_inputs_are_refused():
    model, _ = fit(RECIPE, X, X, regression=True)
    for call, message in [
        (lambda: model.predict(X[:, :2]), "takes 3 inputs an example, not 2"),
        (lambda: model.predict(X[0]), "not 1-D"),
        (lambda: model.predict_proba(X), "not probabilities"),
        (lambda: model.score(X, Y), "labels have shape"),
    ]:
        with pytest.raises(XnnError, match=message):
            call()


@pytest.mark.parametrize("density", [0.01, 0.5])
@pytest.mark.parametrize("form", ["csr", "csc", "lil"])
def test_sparse_inputs_get_the_answers_of_dense_ones(density, form):
    x = scipy.sparse.random_array((30, 200), density=density, format="lil", rng=0)
    model, _ = fit(Recipe(hidden=(5,), activation="tanh", epochs=1), x.toarray(), np.arange(30) % 3)
    assert_allclose(
        raw_outputs(model, x.asformat(form)), raw_outputs(model, x.toarray()), atol=1e-12
    )
    x[7, 3] = np.inf
    with pytest.raises(ValueError, match="example 7"):
        raw_outputs(model, x.asformat(form))
