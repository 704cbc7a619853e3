"""Models that each release pickled as their objects open, and answer as they did."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xnn.model

HERE = Path(__file__).parent


@pytest.mark.filterwarnings("ignore::xnn.DataWarning")
@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("0.1.0", "committee"),
        ("0.1.0", "digits"),
        ("format-2", "table"),
        ("format-2", "photographs"),
        ("format-3", "used"),  # with its summary, and with all that predicting had cached
    ],
)
def test_a_pickled_model_opens_whole(folder, name, tmp_path):
    case = pickle.loads((HERE / folder / "models.pickle").read_bytes())[name]
    data = HERE / case["x"] if isinstance(case["x"], str) else np.array(case["x"])
    model = pickle.loads(case["pickle"])
    model.save(tmp_path / "model.safetensors")
    for one in (model, pickle.loads(pickle.dumps(model)), xnn.load(tmp_path / "model.safetensors")):
        found = one.predict(data) if one.classes is None else one.predict_proba(data)
        assert_allclose(found, case["answers"], rtol=1e-4, atol=1e-5)


def test_a_pickled_model_keeps_its_summary_and_its_page():
    case = pickle.loads((HERE / "format-3/models.pickle").read_bytes())["used"]
    model = pickle.loads(case["pickle"])
    assert (model.summary["epochs"], model.html) == (3, "<p>")
