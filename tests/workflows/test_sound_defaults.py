"""What training gets right without being told: tasks, classes, intervals and sparse numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import average_precision_score, roc_auc_score

import xnn
from xnn.encoders.dates import fit_level
from xnn.model.predictions import labels_only
from xnn.workflows.prepare.targets import looks_like_regression
from xnn_data import Dataset

QUICK = {"recipe": "fast", "hidden": ()}


@pytest.mark.parametrize(
    ("values", "are_quantities"),
    [
        ([1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 36, 48, 72, 96, 144], True),
        ([5, 10, 15, 20, 25, 30, 40, 50, 60, 75, 100, 150, 200], True),
        ([2**n for n in range(12)], True),
        ([*range(1, 13), 77, 88, 99], False),
        ([100 * block + n for block in (1, 2, 3, 4) for n in (1, 2, 3)], False),
        ([200, 201, 204, 301, 302, 304, 400, 401, 403, 404, 500, 502, 503], False),
    ],
)
def test_numbers_that_thin_out_are_quantities(values, are_quantities):
    random = np.random.default_rng(0)
    y = random.choice(values, 1000)
    data = Dataset(random.normal(size=(1000, 2)), y, labels_only(y).names)
    assert looks_like_regression(data) == are_quantities


def mostly(common, rare):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 1))
    return x, np.where(x[:, 0] + random.normal(size=200) > -0.7, common, rare)


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("Positive", "Negative", "Positive"),
        ("present", "absent", "present"),
        ("churned", "not churned", "churned"),
        ("smoker", "non-smoker", "smoker"),
        ("ham", "spam", "spam"),
    ],
)
def test_the_positive_class_is_the_yes_or_else_the_rarer(common, rare, positive):
    assert xnn.train(*mostly(common, rare), **QUICK).summary["positive"] == positive


@pytest.mark.parametrize(("classes", "given"), [(("ham", "spam"), "Ham"), ((0, 1), "0")])
def test_a_given_positive_class_has_the_threshold_and_the_precision(classes, given):
    x, y = mostly(*classes)
    model = xnn.train(x, y, positive=given, threshold=0.8, test=(x, y), **QUICK)
    probability, is_positive = model.predict_proba(x)[:, 0], y == classes[0]
    assert model.summary["positive"] == classes[0]
    np.testing.assert_array_equal(model.predict(x) == classes[0], probability >= 0.8)
    assert model.summary["average_precision"] == pytest.approx(
        average_precision_score(is_positive, probability)
    )
    estimator = xnn.TabularClassifier(positive=given, threshold=0.8, **QUICK).fit(x, y)
    np.testing.assert_array_equal(estimator.predict(x), model.predict(x))
    tuned = xnn.train(x, y, from_=model, positive=classes[1], epochs=1)
    assert tuned.summary["threshold"] == pytest.approx(0.2)


def test_a_positive_class_must_be_one_of_two():
    x, y = mostly("ham", "spam")
    with pytest.raises(xnn.XnnError, match=r"'eggs' is not one of the 2 classes \(ham, spam\)"):
        xnn.train(x, y, positive="eggs")
    with pytest.raises(xnn.XnnError, match="--positive is for two classes"):
        xnn.train(x, x[:, 0] + 0.5, positive=1)


def test_an_interval_beyond_the_held_out_errors_is_wider_than_they_are():
    covered = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.normal(size=(40, 1))
        model = xnn.train(x, 3 * x[:, 0] + random.normal(size=40), **QUICK)
        low, high = model.predict_interval(x, 0.999)
        covered.append(stats.norm.cdf(high - 3 * x[:, 0]) - stats.norm.cdf(low - 3 * x[:, 0]))
    assert np.mean(covered) > 0.99  # The errors' own range covers 39 in 41.


def test_a_forecasts_level_takes_weights_for_repeated_rows():
    random = np.random.default_rng(0)
    times, counts = np.arange(60.0), random.integers(1, 9, 60)
    y = (10 + times + 5 * random.normal(size=60) + counts)[:, None]
    repeated = fit_level(times.repeat(counts), y.repeat(counts, axis=0), None, True)
    weighted = fit_level(times, y, None, True, counts / counts.mean())
    np.testing.assert_allclose(weighted.values, repeated.values)


def test_numbers_in_a_sparse_matrix_are_learnt_as_in_a_dense_one():
    random, count = np.random.default_rng(0), 3000
    town, kind = random.integers(200, size=count), random.integers(3, size=count)
    age, income = random.normal(50, 10, count), random.lognormal(8, 1, count)
    odds = 2 * np.sin(age / 5) + 2 * (kind - 1) * (np.log(income) - 8) + np.sin(town)
    y, age[::20] = odds + random.logistic(size=count) > 0, np.nan
    x = np.c_[np.eye(200)[town], np.eye(3)[kind], age, income]
    dense, thin = (
        roc_auc_score(y[2000:], xnn.train(one[:2000], y[:2000]).predict_proba(one[2000:])[:, 1])
        for one in (x, sparse.csr_array(x))
    )
    assert thin > max(dense - 0.01, 0.8)


@pytest.mark.parametrize("labels", [["v", "a", "a.b", "p"], [3, 2, 1, 0]])
def test_importances_are_of_the_frames_own_columns(labels):
    v, w, a, b, p = np.random.default_rng(0).normal(size=(5, 200))
    columns = [np.c_[v, w].tolist(), a, b, [{"x": one, "y": 1 - one} for one in p]]
    frame = pd.DataFrame(dict(zip(labels, columns, strict=True)))
    found = xnn.TabularRegressor(**QUICK).fit(frame, 2 * a + w).feature_importances_
    np.testing.assert_allclose(found, [0.2, 0.8, 0, 0], atol=0.08)


@pytest.mark.parametrize("options", [{}, {"exposure": "years"}])
def test_tweedies_intervals_cover_each_fifth_of_the_risk(options, tmp_path):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"risk": random.normal(size=9000), "years": random.uniform(0.2, 2, 9000)})
    claims = random.poisson(np.exp(x.risk) * x.years)
    y = random.gamma(2 * np.maximum(claims, 1), 250) * (claims > 0)
    xnn.train(x[:4000], y[:4000], loss="tweedie", **QUICK, **options).save(tmp_path / "model")
    model, x, y = xnn.load(tmp_path / "model"), x[4000:], y[4000:]
    low, high = model.predict_interval(x, 0.9)
    fifths = pd.qcut(model.predict(x), 5, labels=False)
    covered = pd.Series((low <= y) & (y <= high)).groupby(fifths).mean()
    np.testing.assert_allclose(covered, 0.9, atol=0.045)
    assert low[fifths == 4].mean() > 0
