"""Data on which a model could go wrong without a word: it does not, or it warns."""

import copy
import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xnn
from xnn.cli import main
from xnn.files import write_atomically
from xnn.workflows.prepare.targets import looks_like_regression, wild_rows

QUICK = {"recipe": "fast"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("skewed", [False, True])
def test_one_mistyped_target_costs_one_row_which_is_named(random, skewed):
    x = random.normal(size=(3000, 1))
    y = np.exp(10 + x[:, 0] + 0.2 * random.normal(size=3000)) if skewed else x[:, 0] + 5
    typed = np.where(np.arange(1000) == 7, 1000, 1) * y[:1000]
    with pytest.warns(xnn.DataWarning, match="row 7 .*--keep-outliers"):
        model = xnn.train(x[:1000], typed, **QUICK)
    assert np.median(model.predict(x[1000:]) / y[1000:]) == pytest.approx(1, abs=0.05)
    assert (
        model.summary["r2"]
        > 0.85
        > xnn.train(x[:1000], typed, keep_outliers=True, **QUICK).summary["r2"]
    )


@pytest.mark.parametrize("rows", [60, 2000])
def test_heavy_tails_are_not_taken_for_mistakes(random, rows):
    draws = (
        lambda: random.pareto(1.1, rows),
        lambda: random.standard_cauchy(rows),
        lambda: random.lognormal(0, 2, rows),
        lambda: random.poisson(0.2, rows) * 1.0,
        lambda: random.lognormal(7, 1.5, rows) * (random.random(rows) < 0.1),
    )
    for draw in draws:
        assert sum(bool(len(wild_rows(draw()))) for _ in range(200)) <= 5


@pytest.mark.parametrize("options", [{}, {"refit": False}, {"hidden": ()}])
def test_an_unknown_category_gets_an_average_answer_and_a_warning(random, options):
    table = pd.DataFrame({"c": random.choice(["red", "blue"], 200)})
    model = xnn.train(table, 10.0 * (table.c == "red") + random.normal(size=200), **options)
    with pytest.warns(xnn.DataWarning, match="'green'"):
        predicted = model.predict(pd.DataFrame({"c": ["red", "blue", "green"]}))
    assert_allclose(predicted, [10, 0, 5], atol=3)


@pytest.mark.parametrize(
    ("target", "is_regression"),
    [
        (lambda x, random: (-2000 + 300 * x[:, 0]).round(), True),
        (lambda x, random: random.poisson(np.exp(1 + x[:, 0] / 2)), True),
        (lambda x, random: (101 * (x[:, 0].argsort().argsort() / len(x))) // 1, True),
        (lambda x, random: (12 * (x[:, 0].argsort().argsort() / len(x))) // 1, True),
        (lambda x, random: (x @ random.normal(size=(8, 14))).argmax(axis=1), False),
        (lambda x, random: (x @ random.normal(size=(8, 40))).argmax(axis=1) * 10 + 100, False),
        (lambda x, random: random.integers(15, size=len(x)), False),
    ],
)
def test_whole_numbers_are_quantities_if_neighbouring_values_have_like_rows(
    random, target, is_regression
):
    x = random.normal(size=(1500, 8))
    data = xnn.load_dataset((x, target(x, random).astype(int)))
    assert looks_like_regression(data) == is_regression


def test_no_bound_of_a_count_is_negative(random):
    x = random.normal(size=(500, 1))
    model = xnn.train(x, random.poisson(np.exp(2 * x[:, 0] - 1)), loss="poisson", **QUICK)
    assert model.predict_interval(x)[0].min() == 0


def test_a_loss_may_see_the_targets_own_units(random):
    x = random.normal(size=(1500, 1))
    y = 1000 * np.exp(x[:, 0] / 2 + random.normal(size=1500))
    mape = xnn.Loss(
        "mape",
        lambda xp, a, y: xp.abs((a - y) / y),
        lambda xp, a, y: xp.sign(a - y) / xp.abs(y),
        own_units=True,
    )
    with warnings.catch_warnings(action="error"):  # it is compiled too
        own, usual = (xnn.train(x, y, loss=loss, **QUICK).predict(x) for loss in (mape, None))
    assert np.mean(abs(own / y - 1)) < 0.7 and np.mean(abs(usual / y - 1)) > 1.5


def test_the_gradient_by_a_flag_is_its_effect(random):
    table = pd.DataFrame(
        {"garage": random.integers(2, size=500), "area": random.uniform(30, 200, 500)}
    )
    model = xnn.train(table, 5000 * table.garage + 100 * table.area, **QUICK)
    gradients = model.input_gradients(pd.DataFrame({"garage": [0, 1], "area": 99.5}))
    assert_allclose(gradients[:, 0, 0], 5000, rtol=0.03)


def test_a_frames_numbers_are_not_taken_for_the_encoded_matrix_by_chance(random):
    table = pd.DataFrame({"id": range(300), "zip": random.choice([1101, 2134], 300)})
    table["a"] = random.normal(size=300)
    model = xnn.train(table, table.a + (table.zip > 2000), **QUICK)
    assert model.inputs.width == 3
    for numbers in (table.to_numpy(), model.inputs.matrix(table)[:]):
        assert_allclose(model.predict(numbers), model.predict(table), atol=1e-5)


def test_values_far_outside_the_range_and_lost_columns_are_warned_of(tmp_path, capsys):
    table = pd.DataFrame({"x": np.arange(100.0) ** 1.1, "name": [f"n{n}x" for n in range(100)]})
    with pytest.warns(xnn.DataWarning, match="'name' was left out"):
        model = xnn.train(table, 5 * table.x, out=tmp_path, **QUICK)
    with warnings.catch_warnings(action="error"):
        model.predict(table.assign(x=170.0))
    for x, words in (400, "'x' lie far outside"), (np.nan, "only missing values"):
        with pytest.warns(xnn.DataWarning, match=words):
            model.predict(table.assign(x=x))
        table.assign(x=x).to_csv(tmp_path / "new.csv", index=False)
        with pytest.raises(SystemExit, match="0"):
            main(["predict", str(tmp_path / "model.safetensors"), str(tmp_path / "new.csv")])
        assert capsys.readouterr().err.count(words) == 1


def test_a_trained_model_can_be_pickled_and_copied(random):
    x = random.normal(size=(100, 2))
    model = xnn.train(x, x[:, 0] > 0, **QUICK)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(other.predict_proba(x), model.predict_proba(x))
        assert other.summary == model.summary


@pytest.mark.filterwarnings("ignore::xnn.DataWarning")
def test_a_model_file_holds_no_rare_value_nor_its_target(random):
    people = [f"p{n}@example.org" for n in [*random.integers(110, size=1500), *range(200, 300)]]
    table, y = pd.DataFrame({"email": people}), random.normal(size=1600)
    model = xnn.train(table, y, **QUICK)
    assert b"p250@" not in model.to_bytes() and np.ptp(model.predict(table[1500:])) < 1e-5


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


def test_a_killed_runs_draft_is_removed_by_the_next(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    abandoned, live = (tmp_path / f".xnn-{pid}-00.part" for pid in (ended.pid, os.getpid()))
    abandoned.touch()
    with live.open("wb"):
        write_atomically(tmp_path / "model", b"")
    assert live.exists() and not abandoned.exists()
