"""What was stored in format version 3 opens, and goes on. The files are never remade."""

import pickle
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import xnn

FOLDER = Path(__file__).with_name("format-3")
EXPECTED, ORDERS = np.load(FOLDER / "expected.npz"), FOLDER / "orders.csv"


def test_a_model_with_specialists_and_an_exposure_gives_its_intervals():
    model = xnn.load(FOLDER / "claims.safetensors")
    assert len(model.specialists) == 2
    assert_allclose(model.predict_interval(ORDERS), EXPECTED["interval"], rtol=1e-4, atol=1e-4)


def test_a_model_of_text_keeps_its_terms_and_its_threshold():
    model = xnn.load(FOLDER / "text.safetensors")
    assert_allclose(model.predict_proba(ORDERS), EXPECTED["text"], atol=1e-5)
    assert_array_equal(model.predict(ORDERS), EXPECTED["late"])


def test_a_pickled_ensemble_of_few_rows_predicts():
    estimator = pickle.loads((FOLDER / "tabular.pickle").read_bytes())
    assert_allclose(estimator.predict_proba(EXPECTED["wide"]), EXPECTED["tabular"], atol=1e-5)


def test_an_unfinished_ensemble_finishes_by_its_plan(tmp_path):
    folder = shutil.copytree(FOLDER / "unfinished", tmp_path / "unfinished")
    options = {"target": "claims", "ignore": ["late", "comment"], "recipe": "fast", "bins": 2}
    model = xnn.train(ORDERS, **options, hidden=4, epochs=20, out=folder, resume=True)
    assert_allclose(model.predict(ORDERS), EXPECTED["unbroken"], rtol=1e-2, atol=1e-2)
