"""What was stored in format version 2 opens, and goes on. The files are never remade."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.training import load_checkpoint
from xnn_data import load_mnist

FOLDER, DATA = Path(__file__).with_name("format-2"), Path(__file__).with_name("0.1.0")
EXPECTED = np.load(FOLDER / "expected.npz")


def test_an_ensemble_on_dates_codes_and_many_categories_gives_its_intervals():
    found = xnn.load(FOLDER / "shops.safetensors").predict_interval(DATA / "shops.csv")
    assert_allclose(found, EXPECTED["interval"], atol=1e-4)


def test_a_pickled_ensemble_predicts():
    estimator = pickle.loads((FOLDER / "tabular.pickle").read_bytes())
    frame = pd.read_csv(DATA / "table.csv").drop(columns="label")
    assert_allclose(estimator.predict_proba(frame), EXPECTED["tabular"], atol=1e-5)


def test_models_of_digits_and_of_colour_pictures_predict():
    for name, pictures in ("digits", load_mnist("test").x[:20]), ("colour", EXPECTED["pictures"]):
        found = xnn.load(FOLDER / f"{name}.safetensors").predict_proba(pictures)
        assert_allclose(found, EXPECTED[name], atol=1e-4)


def test_an_unfinished_ensemble_finishes_with_its_recorded_settings(tmp_path):
    folder = shutil.copytree(FOLDER / "unfinished", tmp_path / "unfinished")
    model = xnn.train(DATA / "table.csv", out=folder, resume=True)
    assert_allclose(model.predict_proba(DATA / "table.csv"), EXPECTED["unbroken"], atol=1e-2)


def test_an_unfinished_ensemble_with_a_target_encoding_finishes(tmp_path):
    folder = shutil.copytree(FOLDER / "unfinished-shops", tmp_path / "unfinished")
    before, _ = load_checkpoint(folder / "checkpoint.safetensors")
    options = {"target": "price", "hidden": 4, "epochs": 40, "bins": 2}
    summary = xnn.train(DATA / "shops.csv", **options, out=folder, resume=True).summary
    assert summary["losses"][:20] == before.losses and summary["epochs"] == 40
    assert summary["r2"] == pytest.approx(0.789, abs=0.01)  # as an unbroken run of 0.2.0 scored


def test_a_sweep_keeps_the_runs_in_its_journal(tmp_path):
    folder = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    result = xnn.run_sweep(DATA / "table.csv", {"hidden": 8, "epochs": 10000}, seeds=2, out=folder)
    assert (result.resumed, result.results[1]["log_loss"]) == (1, 0.03101560819610791)
