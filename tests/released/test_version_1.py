"""What 0.1.0 stored opens, and goes on. The files are never remade."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.training import Recipe, fit, load_checkpoint
from xnn_data.upgrade import upgrade

FOLDER = Path(__file__).with_name("0.1.0")
EXPECTED = np.load(FOLDER / "expected.npz")
X, Y = EXPECTED["x"], EXPECTED["y"]


def command(*arguments):
    line = [sys.executable, "-m", "xnn", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(line))


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_of_a_table_predicts_as_it_did(tmp_path, saved_again):
    path = FOLDER / "table.safetensors"
    if saved_again:
        xnn.load(path).save(path := tmp_path / "model.safetensors")
    found = command("predict", path, FOLDER / "table.csv")["predictions"]
    wanted = json.loads((FOLDER / "table-predictions.json").read_text())["predictions"]
    as_then = [{key: one[key] for key in wanted[0]} for one in found]
    assert as_then == [pytest.approx(one, abs=1e-6) for one in wanted]
    frame = pd.read_csv(FOLDER / "table.csv").iloc[:, ::-1]
    assert xnn.load(path).predict(frame).tolist() == [one["predicted"] for one in wanted]


def test_an_unfinished_run_finishes_with_its_recorded_settings(tmp_path):
    folder = shutil.copytree(FOLDER / "unfinished", tmp_path / "unfinished")
    before, _ = load_checkpoint(folder / "checkpoint.safetensors")
    options = ["--hidden", 8, "--epochs", 20000, "--patience", 20000, "--no-refit"]
    results = command("train", FOLDER / "table.csv", *options, "--out", folder, "--resume")
    assert (results["epochs"], results["losses"][:47]) == (20000, before.losses)
    assert results["losses"][47] == pytest.approx(before.losses[-1], abs=0.05)
    assert (results["recipe"]["weight_decay"], results["recipe"]["dropout"]) == (0.3, 0.1)
    assert results["accuracy"] > 0.9


def resumed(folder, name, target, epochs):
    """Finish the run on that table in `folder`, which must keep the losses that it had."""
    shutil.copytree(FOLDER / f"unfinished-{name}", folder)
    before, _ = load_checkpoint(folder / "checkpoint.safetensors")
    options = {"hidden": 4, "epochs": epochs, "patience": epochs, "refit": False}
    model = xnn.train(FOLDER / f"{name}.csv", target=target, **options, out=folder, resume=True)
    assert model.summary["losses"][: len(before.losses)] == before.losses
    return model


def test_an_unfinished_run_reads_dates_codes_and_row_numbers_as_it_did(tmp_path):
    model = resumed(tmp_path / "run", "shops", "price", epochs=2000)
    assert model.score(FOLDER / "shops.csv") > 0.8


def test_an_unfinished_run_reads_labels_with_leading_zeros_as_it_did(tmp_path):
    model = resumed(tmp_path / "run", "padded", "code", epochs=200)
    assert model.classes.tolist() == [2, 7, 10]
    assert xnn.load(tmp_path / "run/model.safetensors").score(FOLDER / "padded.csv") > 0.9


def test_a_checkpoint_resumes():
    progress, _ = load_checkpoint(FOLDER / "checkpoint.safetensors")
    model, _ = fit(Recipe(hidden=(6,), epochs=10), X, Y, progress=progress, resumable=True)
    assert_allclose(model.predict_proba(X), EXPECTED["resumed"], atol=1e-6)


def test_a_pickled_estimator_predicts_and_trains_on():
    estimator = pickle.loads((FOLDER / "estimator.pickle").read_bytes())
    assert_allclose(estimator.predict_proba(X), EXPECTED["pickled"], atol=1e-12)
    assert_allclose(estimator.partial_fit(X, Y).predict_proba(X), EXPECTED["after_partial_fit"])


@pytest.mark.parametrize("name", ["classifier", "regressor", "perceptron", "multilabel"])
def test_each_kind_of_estimator_that_was_pickled_after_predicting(name):
    case = pickle.loads((FOLDER / "estimators.pickle").read_bytes())[name]
    frame = pd.DataFrame(np.linspace(-1, 1, 60).reshape(20, 3) ** [1, 2, 3], columns=list("abc"))
    estimator = pickle.loads(pickle.dumps(pickle.loads(case["pickle"])))
    predict = getattr(estimator, "predict_proba", estimator.predict)
    assert_allclose(predict(frame), case["before"], atol=1e-12)
    if case["after"] is not None:
        estimator.partial_fit(frame, np.array(case["y"]))
        assert_allclose(predict(frame), case["after"], atol=1e-12)


def test_a_schema_is_upgraded_once_and_a_current_one_not_at_all():
    schema = xnn.load(FOLDER / "table.safetensors").inputs.schema
    categorical = [c for c in schema["columns"] if c["role"] == "input" and "categories" in c]
    assert categorical and all(column["kind"] == "category" for column in categorical)
    for current in (schema, xnn.load_dataset(FOLDER / "shops.csv", target="price").schema):
        assert upgrade(current) == current
