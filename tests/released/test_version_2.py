"""What was stored in format version 2 opens, and goes on. The files are never remade."""

import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import xnn

FOLDER, DATA = Path(__file__).with_name("format-2"), Path(__file__).with_name("0.1.0")
EXPECTED = np.load(FOLDER / "expected.npz")


def test_an_ensemble_on_dates_codes_and_many_categories_gives_its_intervals():
    found = xnn.load(FOLDER / "shops.safetensors").predict_interval(DATA / "shops.csv")
    assert_allclose(found, EXPECTED["interval"], atol=1e-4)


def test_a_pickled_estimator_trains_on():
    estimator = pickle.loads((FOLDER / "estimator.pickle").read_bytes())
    x, y = (np.load(DATA / "expected.npz")[name] for name in "xy")
    assert_allclose(estimator.partial_fit(x, y).predict_proba(x), EXPECTED["after_partial_fit"])
