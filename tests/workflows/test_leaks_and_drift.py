"""A leak is named before training, and drift after it. A model knows what it promised."""

import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn import datasets, metrics

import xnn
from xnn.cli import main
from xnn.model.metrics import METRICS

QUICK = {"recipe": "fast"}


def weather(seed, rows=1200):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "humidity": random.uniform(20, 100, rows).round(1),
            "pressure": random.normal(1010, 8, rows).round(1),
            "wind": random.choice(["north", "south", "west"], rows),
            "idle": random.exponential(size=rows),
        }
    )
    z = (table.humidity - 85) / 10 - (table.pressure - 1010) / 8 + (table.wind == "west")
    return table.assign(target=np.where(z + random.logistic(size=rows) > 1, "yes", "no"))


def heard(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", xnn.DataWarning)
        return function(*arguments, **keywords), " ".join(str(one.message) for one in caught)


def command(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))
    return capsys.readouterr()


@pytest.fixture(scope="module")
def model():
    return xnn.train(weather(0), **QUICK)


@pytest.mark.parametrize("twin", [{"yes": 1, "no": 0}, {"yes": "wet", "no": "dry"}])
def test_the_target_under_another_name_is_left_out(model, twin):
    table = weather(0).assign(code=lambda t: t.target.map(twin))
    found, said = heard(xnn.train, table, **QUICK)
    assert "'code' was left out: it is the target under another name" in said
    assert np.array_equal(found.predict_proba(weather(1)), model.predict_proba(weather(1)))


def test_a_copy_of_a_quantity_is_left_out_unless_it_is_asked_for():
    table = weather(0).drop(columns="target").assign(again=lambda t: t.humidity)
    assert "again" not in heard(xnn.train, table, target="humidity", **QUICK)[0].inputs.sources
    kept, said = heard(xnn.train, table, target="humidity", numeric="again", **QUICK)
    assert "again" in kept.inputs.sources and "'again' gives a nearly perfect" in said


@pytest.mark.parametrize("dry", [0, np.nan], ids=["by its value", "by being missing"])
def test_a_column_that_is_known_only_afterwards_is_named(model, dry, tmp_path):
    table = weather(0).assign(rain=lambda t: np.where(t.target == "yes", 1 + t.idle, dry))
    leaky, said = heard(xnn.train, table, out=tmp_path, **QUICK)
    assert leaky.summary["auc"] > 0.999 and "Column 'rain' gives a nearly perfect answer" in said
    without = float(said.partition("the AUC is about ")[2][:6])
    assert without == pytest.approx(model.summary["auc"], abs=0.02)
    assert (tmp_path / "report.html").read_text("utf-8").count("nearly perfect") == 2


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_an_easy_table_raises_no_alarm(load):
    table = load(as_frame=True).frame
    for rows in (table, table[table.target < 2]):
        assert not heard(xnn.train, rows, **QUICK)[1]


def test_a_saved_model_knows_its_training(model, tmp_path):
    model.save(tmp_path / "model")
    summary = xnn.load(tmp_path / "model").summary
    assert (summary["rows"], summary["split"], summary["release"]) == (
        1200,
        "random",
        xnn.__version__,
    )
    assert summary == {name: model.summary[name] for name in summary} and summary["auc"] > 0.85
    assert xnn.train(weather(0), **QUICK).to_bytes() == model.to_bytes()


@pytest.mark.parametrize("rows", [100, 3000])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"humidity": lambda t: t.humidity / 100}, "'humidity' are lower than in training"),
        ({"pressure": 1009.0}, "'pressure' are spread otherwise"),
        ({"humidity": lambda t: t.humidity.where(t.idle > 1.5)}, "'humidity' are missing"),
        ({"wind": "west"}, "'wind' are spread otherwise"),
    ],
)
def test_a_change_that_moves_the_answers_is_named(model, change, words, rows):
    said = heard(model.predict, weather(1, rows).assign(**change))[1]
    assert words in said and said.count("moves the answers") == 1


def test_fresh_rows_and_changes_that_move_nothing_raise_no_warning(model):
    x = model.inputs.matrix(weather(1, 60_000))
    alarms = [heard(model.predict, rows)[1] for n in (300, 20) for rows in np.split(x, 2 * n)[:n]]
    assert np.mean(["moves" in said for said in alarms]) < 0.02
    assert not heard(model.predict, weather(1).assign(idle=lambda t: t.idle / 10))[1]
    assert "moves" not in heard(model.predict, weather(1, 99).assign(pressure=1009.0))[1]


def test_a_column_that_repeats_in_a_cycle_is_no_drift():
    table = pd.DataFrame({"shift": np.resize(list("abcd"), 10_000), "x": np.arange(10_000) % 7})
    y = 3 * (table["shift"] == "a") + table.x + np.random.default_rng(0).normal(size=10_000)
    with warnings.catch_warnings(action="error"):
        model = xnn.train(table, y, split="random", recipe="fast", epochs=2)
        for count in (200, 400, 700, 4000):
            assert np.ptp(model.predict(table[:count])) > 3


def test_one_season_is_no_drift_for_a_forecast():
    random, day = np.random.default_rng(0), np.repeat(np.arange(800), 4)
    warmth = 10 * np.sin(day / 58.1) + random.normal(size=len(day))
    table = pd.DataFrame({"date": pd.to_datetime(day, unit="D"), "warmth": warmth})
    forecaster = xnn.train(table[:2920], (warmth + day / 50)[:2920], **QUICK)
    assert "moves" not in heard(forecaster.predict, table[3000:3150])[1]


def test_evaluate_leads_with_the_metric_of_training_and_draws_drift(model, tmp_path, capsys):
    names = [tmp_path / name for name in ("good", "same", "timid")]
    others = (
        xnn.train(weather(0), seed=1, **QUICK),
        xnn.train(weather(0)[["idle", "target"]], **QUICK),
    )
    for one, name in zip((model, *others), names, strict=True):
        one.save(name)
    weather(1).to_csv(data := tmp_path / "new.csv", index=False)
    for pair, is_clear in ((names[:2], False), (names[::-2], True)):
        found = json.loads(command(capsys, "evaluate", *pair, "--data", data, "--json").out)
        assert (found["metric"], found["clear_winner"]) == ("auc", is_clear)
    assert found["results"][0]["promised"] == model.summary["auc"]
    weather(1).assign(humidity=lambda t: t.humidity / 100).to_csv(data, index=False)
    shown = command(capsys, "evaluate", names[0], "--data", data).out
    assert "Promised" in shown and "humidity" in shown and "██" + "··" * 9 in shown


def test_a_workbook_has_the_positive_probability_and_reasons_with_values(tmp_path, capsys):
    table = weather(0).assign(note=lambda t: np.where(t.idle > 1, "dark clouds", "a clear sky"))
    table["note"] += [f" seen at post {n}" for n in range(len(table))]
    table["target"] = np.where(table.idle > 1, "yes", table.target)
    model = xnn.train(table := table.drop(columns="idle"), text="note", **QUICK)
    model.save(tmp_path / "model")
    table[:60].to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "answers.xlsx"
    command(
        capsys, "predict", tmp_path / "model", tmp_path / "new.csv", "--explain", 4, "--out", out
    )
    answers, sheet = pd.read_excel(out), openpyxl.load_workbook(out).active
    wanted = model.predict_proba(table[:60])[:, 1]
    assert answers["probability yes"].to_numpy() == pytest.approx(wanted, abs=1e-6)
    printed = command(capsys, "predict", tmp_path / "model", tmp_path / "new.csv", "--json").out
    in_json = [one["probability yes"] for one in json.loads(printed)["predictions"]]
    assert in_json == pytest.approx(wanted, abs=1e-6)
    for row in answers[table.note[:60].str.contains("dark")].index:
        reasons = answers.loc[row, [f"reason {n}" for n in "1234"]].tolist()
        assert f"wind = {table.wind[row]}" in reasons
        assert reasons[0].startswith(("note: dark", "note: clouds"))
    assert sheet.auto_filter.ref == sheet.dimensions and sheet["D2"].number_format == "0.0%"


def test_several_targets_are_each_scored_in_their_own_units():
    x = np.random.default_rng(0).normal(size=(600, 3))
    y = (x[:, :2] + 0.3 * x[:, 2:]) * [1, 1000]
    model = xnn.train(x[:400, :2], y[:400], test=(x[400:, :2], y[400:]), **QUICK)
    predicted = model.predict(x[400:, :2])
    wanted = metrics.root_mean_squared_error(y[400:], predicted, multioutput="raw_values")
    assert [one["rmse"] for one in model.summary["by_target"].values()] == pytest.approx(wanted)


def test_large_scores_are_written_as_small_ones_are():
    assert [METRICS["rmse"].show(x) for x in (566_841.2, 94_918.3)] == ["566840", "94918"]
