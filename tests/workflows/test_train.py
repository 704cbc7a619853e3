"""`xnn.train` as a caller meets it: its keywords, its defaults and the model that it gives."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import datasets
from sklearn.neural_network import MLPClassifier, MLPRegressor

import xnn
from problems import dataset
from xnn_data import load_mnist

QUICK = {"recipe": "fast"}
SMALL = {"hidden": (8,), "epochs": 8}


def small_table():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"width": random.normal(size=120), "wood": ["ash", "elm"] * 60})
    return table.assign(grade=np.where(table.width > 0, "keep", "cull"))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_misspelt_or_unfit_keyword_is_named():
    for options, message in [
        ({"epoch": 3}, "'epoch' is not a setting"),
        ({"dropout": 2}, "dropout must be below 1"),
        ({"metric": "r2"}, "the metric for classes"),
        ({"folds": 3, "refit": True}, "not both"),
    ]:
        with pytest.raises(xnn.XnnError, match=message):
            xnn.train(small_table(), target="grade", **options)
    with pytest.raises(xnn.XnnError, match="write target='grade'"):
        xnn.train(small_table(), "grade")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["images", "wine", "friedman"])
def test_the_defaults_match_scikit_learns(name):
    if name == "images":
        mnist = load_mnist("test")
        known, new = mnist.take(slice(300)), mnist.take(slice(300, 3000))
    else:
        x, y = datasets.load_wine(return_X_y=True)
        if name == "friedman":
            x, y = datasets.make_friedman1(600, noise=1, random_state=7)
        known, new = dataset(y[::2], x[::2]), dataset(y[1::2], x[1::2])
    peer = (MLPRegressor if name == "friedman" else MLPClassifier)(random_state=0)
    assert xnn.train(known).score(new) >= peer.fit(known.x, known.y).score(new.x, new.y)


def test_a_model_is_shown_in_a_few_lines():
    model = xnn.train(small_table(), target="grade", **SMALL)
    assert len(repr(model).splitlines()) == 5
    assert "width, wood" in repr(model) and "cull, keep" in repr(model)


def test_a_trained_model_can_be_pickled_and_copied(random):
    x = random.normal(size=(100, 2))
    model = xnn.train(x, x[:, 0] > 0, **QUICK)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(other.predict_proba(x), model.predict_proba(x))
        assert other.summary == model.summary


def test_the_bytes_of_a_model_do_not_depend_on_the_threads(random, tmp_path):
    table = pd.DataFrame(random.normal(size=(3000, 30))).add_prefix("x")
    table.assign(target=np.exp(table.x0), c=random.choice(list("abc"), 3000)).to_csv(
        tmp_path / "t.csv"
    )
    models = []
    for threads in "12":
        line = [sys.executable, "-m", "xnn", "train", "t.csv", "--recipe", "fast", "--out", threads]
        environment = os.environ | {"OMP_NUM_THREADS": threads}
        subprocess.run(line, cwd=tmp_path, env=environment, check=True, capture_output=True)
        models.append((tmp_path / threads / "model.safetensors").read_bytes())
    assert models[0] == models[1]


def test_predicting_takes_memory_for_a_part_at_a_time(monkeypatch):
    import tracemalloc

    random = np.random.default_rng(0)
    table = pd.DataFrame({"word": random.choice([f"w{n}x" for n in range(100)], 40_000)})
    model = xnn.train(table[:2000], random.integers(50, size=2000).astype(str), **SMALL)
    data = xnn.load_dataset(table, schema=model.inputs.schema, labelled=False)
    wanted = model.predict(data)
    monkeypatch.setattr("xnn.model.member.PART_ENTRIES", 2**16)
    tracemalloc.start()
    found = model.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.mean(found == wanted) > 0.999
    assert peak < 40_000 * 100 * 4 / 4  # a quarter of the one-hot matrix alone
