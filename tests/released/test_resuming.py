"""The pickled estimator and the checkpoint of each format version from 2 on train further."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from xnn.training import Recipe, fit, load_checkpoint

HERE = Path(__file__).parent
X, Y = (np.load(HERE / "0.1.0" / "expected.npz")[name] for name in "xy")

pytestmark = pytest.mark.parametrize("folder", ["format-2", "format-3"])


def expected(folder, name):
    return np.load(HERE / folder / "expected.npz")[name]


def test_a_pickled_estimator_trains_on(folder):
    estimator = pickle.loads((HERE / folder / "estimator.pickle").read_bytes())
    found = estimator.partial_fit(X, Y).predict_proba(X)
    assert_allclose(found, expected(folder, "after_partial_fit"))


def test_a_checkpoint_resumes(folder):
    progress, _ = load_checkpoint(HERE / folder / "checkpoint.safetensors")
    recipe = Recipe(hidden=(6,), epochs=10)
    assert 0 < progress.epoch < recipe.epochs
    model, _ = fit(recipe, X, Y, progress=progress, resumable=True)
    assert_allclose(model.predict_proba(X), expected(folder, "resumed"), atol=1e-5)
