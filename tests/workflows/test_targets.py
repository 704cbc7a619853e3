"""Telling quantities from classes, and mistyped targets from heavy tails."""

import numpy as np
import pytest

import xnn
from problems import dataset
from xnn.workflows.prepare.targets import looks_like_regression, wild_rows

QUICK = {"recipe": "fast"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("labels", "regression"),
    [
        (np.arange(300) % 10, False),
        (np.arange(3000) % 100, False),
        (np.arange(3000) % 70 + 18, True),
        (np.arange(300), True),
        (np.arange(12) * 1500 + 90_000, True),
        (np.random.default_rng(0).poisson(15, 3000), True),
        (np.arange(300) / 2, True),
        (np.arange(300).astype(str), False),
    ],
)
def test_amounts_are_told_from_class_numbers(labels, regression):
    assert looks_like_regression(dataset(labels)) == regression


@pytest.mark.parametrize(
    ("target", "is_regression"),
    [
        (lambda x, random: (-2000 + 300 * x[:, 0]).round(), True),
        (lambda x, random: random.poisson(np.exp(1 + x[:, 0] / 2)), True),
        (lambda x, random: (101 * (x[:, 0].argsort().argsort() / len(x))) // 1, True),
        (lambda x, random: (12 * (x[:, 0].argsort().argsort() / len(x))) // 1, True),
        (lambda x, random: (x @ random.normal(size=(8, 14))).argmax(axis=1), False),
        (lambda x, random: (x @ random.normal(size=(8, 40))).argmax(axis=1) * 10 + 100, False),
        (lambda x, random: random.integers(15, size=len(x)), False),
    ],
)
def test_whole_numbers_are_quantities_if_neighbouring_values_have_like_rows(
    random, target, is_regression
):
    x = random.normal(size=(1500, 8))
    data = xnn.load_dataset((x, target(x, random).astype(int)))
    assert looks_like_regression(data) == is_regression


@pytest.mark.parametrize("skewed", [False, True])
def test_one_mistyped_target_costs_one_row_which_is_named(random, skewed):
    x = random.normal(size=(3000, 1))
    y = np.exp(10 + x[:, 0] + 0.2 * random.normal(size=3000)) if skewed else x[:, 0] + 5
    typed = np.where(np.arange(1000) == 7, 1000, 1) * y[:1000]
    with pytest.warns(xnn.DataWarning, match="row 7 .*--keep-outliers"):
        model = xnn.train(x[:1000], typed, **QUICK)
    assert np.median(model.predict(x[1000:]) / y[1000:]) == pytest.approx(1, abs=0.05)
    assert (
        model.summary["r2"]
        > 0.85
        > xnn.train(x[:1000], typed, keep_outliers=True, **QUICK).summary["r2"]
    )


@pytest.mark.parametrize("rows", [60, 2000])
def test_heavy_tails_are_not_taken_for_mistakes(random, rows):
    draws = (
        lambda: random.pareto(1.1, rows),
        lambda: random.standard_cauchy(rows),
        lambda: random.lognormal(0, 2, rows),
        lambda: random.poisson(0.2, rows) * 1.0,
        lambda: random.lognormal(7, 1.5, rows) * (random.random(rows) < 0.1),
    )
    for draw in draws:
        assert sum(bool(len(wild_rows(draw()))) for _ in range(200)) <= 5
