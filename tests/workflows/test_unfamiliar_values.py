"""Values that training did not meet, or met too seldom to keep."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.cli import main

QUICK = {"recipe": "fast"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("options", [{}, {"refit": False}, {"hidden": ()}])
def test_an_unknown_category_gets_an_average_answer_and_a_warning(random, options):
    table = pd.DataFrame({"c": random.choice(["red", "blue"], 200)})
    y = 10.0 * (table.c == "red") + random.normal(size=200)
    models = [xnn.train(table, y, seed=seed, **options) for seed in range(4)]
    with pytest.warns(xnn.DataWarning, match="'green'"):
        predicted = [one.predict(pd.DataFrame({"c": ["red", "blue", "green"]})) for one in models]
    assert_allclose(np.mean(predicted, axis=0), [10, 0, 5], atol=3)  # one network's answer varies


def test_values_far_outside_the_range_and_lost_columns_are_warned_of(tmp_path, capsys):
    table = pd.DataFrame({"x": np.arange(100.0) ** 1.1, "name": [f"n{n}x" for n in range(100)]})
    with pytest.warns(xnn.DataWarning, match="'name' was left out"):
        model = xnn.train(table, 5 * table.x, out=tmp_path, **QUICK)
    with warnings.catch_warnings(action="error"):
        model.predict(table[:50].assign(x=170.0))  # too few rows to show drift
    for x, words in (400, "'x' lie far outside"), (np.nan, "only missing values"):
        with pytest.warns(xnn.DataWarning, match=words):
            model.predict(table.assign(x=x))
        table.assign(x=x).to_csv(tmp_path / "new.csv", index=False)
        with pytest.raises(SystemExit, match="0"):
            main(["predict", str(tmp_path / "model.safetensors"), str(tmp_path / "new.csv")])
        assert capsys.readouterr().err.count(words) == 1


@pytest.mark.filterwarnings("ignore::xnn.DataWarning")
def test_a_model_file_holds_no_rare_value_nor_its_target(random):
    people = [f"p{n}@example.org" for n in [*random.integers(110, size=1500), *range(200, 300)]]
    table, y = pd.DataFrame({"email": people}), random.normal(size=1600)
    model = xnn.train(table, y, **QUICK)
    assert b"p250@" not in model.to_bytes() and np.ptp(model.predict(table[1500:])) < 1e-5
