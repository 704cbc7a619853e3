"""The tabular estimators, in scikit-learn's tools and on data frames."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import xnn

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(300) < 0.1, np.nan, RANDOM.normal(size=300)),
        "wood": RANDOM.choice(["ash", "elm", None], 300),
        "cut": pd.date_range("2024-01-01", periods=300),
    }
)
PRICE = FRAME["size"].fillna(2) + 3 * (FRAME.wood == "ash") + 2 * (FRAME.cut.dt.day_of_week == 6)


@pytest.mark.parametrize("kind", [xnn.TabularClassifier, xnn.TabularRegressor])
def test_check_estimator(kind):
    estimator = kind(settings={"folds": 2, "hidden": (8,), "epochs": 30})
    checks = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    unequal = dict.fromkeys(checks, "the folds and batches differ")
    results = check_estimator(estimator, on_skip=None, expected_failed_checks=unequal)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_cross_validation_on_a_frame_with_text_dates_and_gaps():
    assert cross_val_score(xnn.TabularRegressor(recipe="fast"), FRAME, PRICE, cv=2).min() > 0.8
    assert (
        cross_val_score(xnn.TabularClassifier(recipe="fast"), FRAME, PRICE > 2, cv=2).min() > 0.85
    )


def test_they_have_the_defaults_of_train_and_survive_pickling():
    labels = np.where(PRICE > 2, "01", "1")
    estimator = pickle.loads(pickle.dumps(xnn.TabularClassifier().fit(FRAME, labels)))
    wanted = xnn.train(FRAME, labels).predict_proba(FRAME)
    assert_allclose(estimator.predict_proba(FRAME.iloc[:, ::-1]), wanted, atol=1e-5)
    assert estimator.classes_.tolist() == ["01", "1"]
    assert estimator.feature_names_in_.tolist() == ["size", "wood", "cut"]


@pytest.mark.parametrize("labels", [["1", "2"], [1.0, 2.0], [False, True], [" a", "A"]])
def test_the_classes_are_the_labels_as_they_were_given(labels):
    y = np.array(labels)[(PRICE > 2).to_numpy().astype(int)]
    estimator = xnn.TabularClassifier(recipe="fast").fit(FRAME, y)
    assert_array_equal(estimator.classes_, labels, strict=True)
    assert estimator.score(FRAME, y) > 0.9


def test_a_grid_search_sets_real_parameters():
    estimator = xnn.TabularRegressor(hidden=(), cv=2, split="random", ignore=["cut"])
    search = GridSearchCV(estimator, {"rate": [0.0, 0.05]}, cv=2).fit(FRAME, PRICE)
    assert search.best_params_ == {"rate": 0.05}
    shares = search.best_estimator_.feature_importances_
    assert shares.sum() == pytest.approx(1) and shares[1] > shares[0] > shares[2] == 0


def test_weights_groups_and_a_splitter_reach_the_model():
    groups, is_counted = np.arange(300) // 10, np.arange(300) % 2
    estimator = xnn.TabularRegressor(recipe="fast", cv=GroupKFold(3))
    estimator.fit(FRAME, np.where(is_counted, PRICE, -PRICE), is_counted, groups)
    assert (estimator.summary_["split"], estimator.summary_["folds"]) == ("given", 3)
    assert estimator.score(FRAME, PRICE) > 0.7
    record = FRAME.iloc[7].to_dict()
    assert_allclose(estimator.predict(record), estimator.predict(FRAME)[7:8])
