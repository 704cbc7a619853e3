"""Each kind of run that 0.3.0 left unfinished ends as an unbroken run of 0.3.0 did."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xnn

FOLDER = Path(__file__).with_name("format-3")
ORDERS = FOLDER / "orders.csv"

SMALL = {"hidden": 4, "bins": 2, "epochs": 20}
CLAIMS = {"target": "claims", "ignore": ["late", "comment"], **SMALL}
LATE = {"target": "late", "ignore": ["claims", "comment", "date", "customer"], **SMALL}
HALVES = np.arange(120), np.arange(120, 240)
RUNS = {
    "large": {**CLAIMS, "recipe": "fast", "folds": 2},  # which was read in parts
    "tuning": {"from_": FOLDER / "claims.safetensors", "epochs": 20, "refit": True},
    "trend": {**CLAIMS, "target": "price", "split": "time", "recipe": "fast"},
    "validation": {**LATE, "validation": ORDERS, "class_weight": "balanced", "metric": "f1"},
    "given-folds": {**LATE, "folds": [HALVES, HALVES[::-1]], "weight": "years"},
}
SPACE = {"hidden": [(3,), (4,)], "epochs": 20, "bins": 2}
SWEEP = {"target": "claims", "ignore": ["late", "comment"], "folds": 2}


def expected(name):
    return np.load(FOLDER / "plans" / "expected.npz")[name]


def answers(model):
    return model.predict(ORDERS) if model.classes is None else model.predict_proba(ORDERS)


@pytest.mark.parametrize("name", RUNS)
def test_an_unfinished_run_finishes_by_its_plan(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XNN_SCRATCH", str(tmp_path / "scratch"))
    folder = shutil.copytree(FOLDER / "plans" / name, tmp_path / name)
    model = xnn.train(ORDERS, **RUNS[name], out=folder, resume=True)
    assert model.summary["notes"][-1] == f"Resumed the run in {folder}."
    assert model.summary["read_in_parts"] == (name == "large")
    assert_allclose(answers(model), expected(name), rtol=1e-2, atol=1e-2)


def test_a_sweep_keeps_the_runs_in_its_journal_and_takes_further_seeds(tmp_path):
    folder = shutil.copytree(FOLDER / "plans" / "sweep", tmp_path / "sweep")
    result = xnn.run_sweep(ORDERS, SPACE, **SWEEP, out=folder)
    assert result.resumed == 2
    assert_allclose(answers(result.model), expected("sweep"), rtol=1e-2, atol=1e-2)
    assert xnn.run_sweep(ORDERS, SPACE, **SWEEP, seeds=2, out=folder).resumed == 4


@pytest.mark.parametrize("name", ["claims", "text"])
def test_a_pickled_model_answers_as_its_file_does(name):
    model = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert_allclose(answers(model), answers(xnn.load(FOLDER / f"{name}.safetensors")))
