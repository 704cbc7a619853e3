"""What was stored in format version 4 opens, and goes on. The files are never remade."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import xnn

FOLDER = Path(__file__).with_name("format-4")
EXPECTED, ORDERS = np.load(FOLDER / "expected.npz"), FOLDER.with_name("format-3") / "orders.csv"


def test_a_model_of_series_forecasts_from_the_past_that_it_holds():
    model = xnn.load(FOLDER / "sales.safetensors")
    later = pd.DataFrame({"date": "2024-03-13", "shop": ["north", "south", "east"]})
    assert model.forecaster is not None
    assert_allclose(model.predict(later), EXPECTED["forecast"], rtol=1e-4)


def test_a_model_of_two_targets_gives_its_intervals_from_a_file_and_a_pickle():
    pickled = pickle.loads((FOLDER / "orders.pickle").read_bytes())
    for model in xnn.load(FOLDER / "orders.safetensors"), pickled:
        assert model.distributions is not None and model.training["release"] == "0.4.0"
        assert_allclose(model.predict_interval(ORDERS), EXPECTED["interval"], rtol=1e-4, atol=1e-4)


def test_an_unfinished_ensemble_with_whitening_and_a_challenger_finishes_by_its_plan(tmp_path):
    folder = shutil.copytree(FOLDER / "unfinished", tmp_path / "unfinished")
    options = {"ignore": ["comment", "date", "customer"], "bins": 2, "epochs": 20, "folds": 3}
    model = xnn.train(ORDERS, target="late", **options, out=folder, resume=True)
    assert model.summary["notes"][-1] == f"Resumed the run in {folder}."
    assert_allclose(model.predict_proba(ORDERS), EXPECTED["unbroken"], atol=1e-2)
