"""One table gets the same predictions, whichever way it goes in."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import xnn
from xnn.cli import main

QUICK = {"recipe": "fast"}
SMALL = {"hidden": (8,), "epochs": 8}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def random_table(seed, rows=120):
    """Amounts with gaps, text with gaps, codes, dates and a large offset."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "width": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows).round(3)),
            "wood": random.choice(["ash", "elm", "oak", None], rows),
            "zip": random.choice(["01101", "02134", "98298"], rows),
            "cut": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(700, size=rows), "D"),
            "clock": 1_700_000_000 + random.integers(60, size=rows) / 4,
        }
    )
    is_good = (table.width.fillna(1) > 0) ^ (table.wood == "oak")
    return table.assign(grade=np.where(is_good, "keep", "cull"))


def command(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def forms(table, folder):
    """The table in each form that a model takes."""
    shuffled = table.sample(frac=1, axis=1, random_state=1)
    table.to_csv(folder / "table.csv", index=False)
    shuffled.to_csv(folder / "shuffled.csv", index=False, sep=";", decimal=",")
    shuffled.to_parquet(folder / "table.parquet")
    table.to_excel(folder / "table.xlsx", index=False)
    files = [folder / f"table.{suffix}" for suffix in ("csv", "parquet", "xlsx")]
    frames = [table, shuffled, pl.from_pandas(shuffled), pa.Table.from_pandas(table)]
    return [
        *files,
        str(folder / "shuffled.csv"),
        *frames,
        xnn.load_dataset(files[0], target="grade"),
    ]


@pytest.mark.parametrize("one_network", [False, True])
def test_every_way_in_gives_the_same_predictions(tmp_path, capsys, one_network):
    table = random_table(0)
    every, file = forms(table, tmp_path), tmp_path / "table.csv"
    options = ["--target", "grade", "--hidden", 8, "--epochs", 8, "--out", tmp_path / "out"]
    keywords = {"target": "grade", **SMALL} | ({"validation_fraction": 0} if one_network else {})
    trained = command(capsys, "train", file, *options, *["--validation-fraction", 0] * one_network)
    models = [xnn.load(trained["model"])]
    models += [xnn.train(form, **keywords) for form in (*every[:1], every[2], table, every[-2])]
    if one_network:  # which is what a sweep saves
        models.append(xnn.run_sweep(table, SMALL, target="grade").model)
        models.append(xnn.load(command(capsys, "sweep", file, *options)["model"]))
    else:
        estimator = xnn.TabularClassifier(settings=SMALL).fit(table.iloc[:, :-1], table.grade)
        assert_allclose(estimator.predict_proba(table), models[0].predict_proba(file), atol=1e-6)

    wanted = models[0].predict_proba(file)
    assert wanted[:, 0].std() > 0.01
    for model in models:
        for form in every:
            assert_array_equal(model.predict_proba(form), wanted)
        alone = [model.predict_proba(table.iloc[[row]])[0] for row in range(0, 120, 17)]
        assert_allclose(alone, wanted[::17], atol=1e-5)
    said = command(capsys, "predict", trained["model"], every[3], "--probabilities")["predictions"]
    assert_array_equal([one["probability"] for one in said], wanted)
    assert_allclose(models[0].predict_proba(table.iloc[:, :-1].to_numpy()), wanted, atol=1e-6)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 999), rows=st.lists(st.integers(0, 59), min_size=1, max_size=9))
def test_predictions_depend_on_neither_the_form_nor_the_other_rows(tmp_path_factory, seed, rows):
    model, new = xnn.train(random_table(seed), target="grade", **SMALL), random_table(seed + 1, 60)
    wanted = model.predict_proba(new)[rows]
    for form in forms(new.iloc[rows].reset_index(drop=True), tmp_path_factory.mktemp("forms"))[:-1]:
        assert_allclose(model.predict_proba(form), wanted, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimators_model_matches_a_files_columns_by_name(tmp_path, capsys):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    label = np.where(table.a > table.b, "yes", "no")
    xnn.MLPClassifier(random_state=0).fit(table, label).save(tmp_path / "model")
    table.assign(label=label)[["label", "b", "a"]].to_csv(tmp_path / "swapped.csv", index=False)
    results = command(capsys, "evaluate", tmp_path / "model", "--data", tmp_path / "swapped.csv")
    assert results["results"][0]["accuracy"] > 0.97


def test_a_frames_numbers_are_not_taken_for_the_encoded_matrix_by_chance(random):
    table = pd.DataFrame({"id": range(300), "zip": random.choice([1101, 2134], 300)})
    table["a"] = random.normal(size=300)
    model = xnn.train(table, table.a + (table.zip > 2000), **QUICK)
    assert model.inputs.width == 3
    with pytest.raises(ValueError, match="could be the table's own or the encoded"):
        model.predict(table.to_numpy())
    assert_allclose(model.predict(table.to_numpy(object)), model.predict(table), atol=1e-5)
