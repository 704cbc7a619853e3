"""Rows that depend on each other: through time, in groups, or as copies."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xnn
from xnn.cli import main
from xnn.encoders.dates import fit_level
from xnn.workflows.prepare.splitters import Groups, Time

QUICK = {"recipe": "fast"}
DAYS = pd.date_range("2019-01-01", periods=1800)


def sales():
    """A growing series with a weekly pattern."""
    level, noise = 100 + np.arange(1800) / 10, np.random.default_rng(0).normal(1, 0.02, 1800)
    price = np.random.default_rng(1).uniform(1, 2, 1800)
    target = level * np.where(DAYS.day_of_week > 4, 1.5, 1) * noise / price**0.2
    return pd.DataFrame({"date": DAYS, "price": price, "target": target})


def patients(first, count, name=lambda n: f"p{n}"):
    """Twenty visits of each, whose own level is most of the target."""
    random, who = np.random.default_rng(first), np.repeat(np.arange(count), 20)
    dose, own = random.normal(size=len(who)), 2 * random.normal(size=count)[who]
    table = pd.DataFrame({"patient": [name(first + n) for n in who], "dose": dose})
    return table.assign(target=own + 2 * dose + 0.2 * random.normal(size=len(who)))


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.target) ** 2))


def coverage(model, table):
    return table.target.between(*model.predict_interval(table)).mean()


@pytest.fixture(scope="module")
def forecaster():
    return xnn.train(sales()[:1400], **QUICK)


def test_a_trend_goes_on_and_is_scored_on_later_dates(forecaster):
    past, future = sales()[:1400], sales()[1400:]
    assert forecaster.summary["split"] == "time"
    assert rmse(forecaster, future) < 0.7 * rmse(xnn.train(past, split="random", **QUICK), future)
    assert 0.5 < forecaster.summary["rmse"] / rmse(forecaster, future) < 2
    assert coverage(forecaster, future) > 0.8 and rmse(forecaster, past) < 6


def test_a_forecaster_is_saved_exported_and_differentiated_whole(tmp_path):
    forecaster = xnn.train(sales()[:1400], horizon=0, **QUICK)
    runtime, table = pytest.importorskip("onnxruntime"), sales()[1300:1500]
    from xnn.export import export_onnx

    wanted = forecaster.predict(table)
    forecaster.save(tmp_path / "model")
    assert_allclose(xnn.load(tmp_path / "model").predict(table), wanted, rtol=1e-6)
    alone = [forecaster.predict(table[row : row + 1])[0] for row in (0, 199)]
    assert_allclose(alone, wanted[[0, 199]], rtol=1e-5)
    export_onnx(forecaster, tmp_path / "model.onnx")
    x = np.float32(forecaster.inputs.matrix(table)[:])
    [values] = runtime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    assert_allclose(values[:, 0], wanted, rtol=1e-4)
    table = table.assign(price=table.price + 1e-4)  # off the edges of the bins
    exact = forecaster.with_members(lambda member: member.astype(np.float64))
    above, below = (exact.predict(table.assign(price=table.price + h)) for h in (1e-7, -1e-7))
    assert_allclose(exact.input_gradients(table)[:, 0, 0], (above - below) / 2e-7, atol=1e-3)


def test_a_forecaster_is_fine_tuned_on_later_rows(forecaster):
    later = sales()[1400:].assign(target=lambda table: table.target + 40)
    tuned = xnn.train(later[:300], from_=forecaster)
    assert rmse(tuned, later[300:]) < 0.5 * rmse(forecaster, later[300:])


@pytest.mark.parametrize("name", [lambda n: f"p{n}", lambda n: 3 * n], ids=["text", "numbers"])
@pytest.mark.parametrize("count", [60, 150])
def test_known_groups_keep_their_accuracy_and_new_ones_get_a_true_score(name, count):
    table, new = patients(0, count, name), patients(1000, 300, name)
    model = xnn.train(table[table.index % 5 > 0], **QUICK)
    cautious, usual = model.summary["validations"]
    assert (cautious["split"], cautious["column"], usual["split"]) == ("group", "patient", "random")
    assert model.summary["rmse"] == cautious["rmse"] == pytest.approx(rmse(model, new), rel=0.25)
    assert rmse(model, new) < 2.25 and coverage(model, new) == pytest.approx(0.9, abs=0.08)
    assert rmse(model, table[::5]) == pytest.approx(usual["rmse"], rel=0.5) and usual["rmse"] < 1.3


def test_scores_that_agree_are_said_once():
    table = patients(0, 50).assign(
        target=lambda t: t.dose + np.random.default_rng(5).normal(size=1000)
    )
    summary = xnn.train(table, group="patient", **QUICK).summary
    assert [one["split"] for one in summary["validations"]] == ["group"]


@pytest.mark.parametrize("options", [QUICK, {"validation_fraction": 0.3}])
def test_noise_stacked_five_times_scores_at_chance(options):
    x = np.tile(np.random.default_rng(0).normal(size=(150, 7)), (5, 1))
    summary = xnn.train(x[:, 1:], x[:, 0], **options).summary
    assert summary["split"] == "copies" and summary["r2"] < 0.1
    assert xnn.run_sweep((x[:, 1:], x[:, 0]), {}).ranking[0]["mean"] < 0.1


def test_copies_of_a_picture_are_held_out_together():
    random = np.random.default_rng(0)
    pictures, y = random.random((100, 8, 8)).repeat(4, axis=0), random.integers(2, size=100)
    summary = xnn.train(pictures, y.repeat(4), validation_fraction=0.4, epochs=30).summary
    assert summary["split"] == "copies" and summary["accuracy"] < 0.75


def test_a_column_that_is_no_input_splits_every_member():
    table = patients(0, 30)
    for model in (
        xnn.train(table, group="patient", ignore="patient", **QUICK),
        xnn.train(table[["dose"]].to_numpy(), table.target, group=table.patient, **QUICK),
    ):
        assert model.summary["split"] == "group" and not model.specialists
    dated = sales()[:200].astype({"date": str})
    assert xnn.train(dated, time="date", ignore="date", **QUICK).summary["split"] == "time"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "when"}, "no column 'when'"),
        ({"time": "ward"}, "neither dates nor numbers"),
        ({"time": "same"}, "the time column 'same' is constant"),
        ({"group": "same"}, "the group column 'same' is constant"),
        ({"group": "same", "refit": False}, "the group column 'same' is constant"),
        ({"group": "patient", "folds": 5}, "has only 4 values, too few for 5 folds"),
        ({"group": "target"}, "cannot be the target"),
        ({"group": [1, 2]}, "one value for each of 80 rows"),
        ({"split": "time"}, "none was found: give --time"),
    ],
)
def test_a_column_that_cannot_serve_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        xnn.train(patients(0, 4).assign(same=1, ward=["east", "west"] * 40), **options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(0, 12), min_size=5, max_size=60), st.integers(2, 4), st.floats(0.05, 0.9)
)
def test_no_split_parts_a_group_or_trains_on_the_future(keys, folds, fraction):
    keys = np.array([0, 1, 2, 3, 4, *keys], float)
    for kind in ("time", "group"):
        splitter = {"time": Time, "group": Groups}[kind](
            np.arange(len(keys)) % 3, True, 0, keys=keys
        )
        splits = splitter.folds(folds)
        for split in [*splits, splitter.hold_out(fraction)]:
            trained, held = keys[split.train], keys[split.held]
            assert len(trained) and len(held) and not set(trained) & set(held)
            assert kind == "group" or trained.max() < held.min()
        assert keys[np.concatenate([split.held for split in splits])].max() == keys.max()


@pytest.mark.parametrize("lowest", [-50, 50])
def test_the_level_of_a_line_with_seasons_is_the_line(lowest):
    times = np.arange(1461.0)
    line, seasons = lowest + times / 20, np.sin(2 * np.pi * times / 365.25)
    y = line * (1 + 0.2 * seasons) if lowest > 0 else line + 5 * seasons
    level = fit_level(times, y[:, None], day=1, with_slope=True)
    later = np.array([0.0, 700, 1460, 2000])
    flat = level.taken_out(later, lowest + later[:, None] / 20)
    assert_allclose(flat, line[-1], rtol=0.04)


def test_the_command_says_what_was_held_out_and_draws_the_forecast(tmp_path, capsys):
    sales()[:400].to_csv(tmp_path / "sales.csv", index=False)
    for command in ("train", "sweep"):
        with pytest.raises(SystemExit, match="0"):
            main([command, str(tmp_path / "sales.csv"), "--epochs", "5", "--out", str(tmp_path)])
        said, asides = (" ".join(text.split()) for text in capsys.readouterr())
        assert "Time runs by 'date', so the latest rows are held out" in asides
        assert "on later values of date" in said
    assert "2020-" in (tmp_path / "figures/forecast.svg").read_text("utf-8")


def test_few_rows_do_not_justify_certainty():
    x = np.random.default_rng(0).normal(size=(40, 3))
    probabilities = xnn.train(x + 9 * (x[:, :1] > 0), x[:, 0] > 0, **QUICK).predict_proba(30 * x)
    assert probabilities.min() == pytest.approx(1 / 82, rel=0.2)


def test_an_interval_widens_outside_the_training_range():
    x = np.arange(1.0, 101)[:, None]
    model = xnn.train(x, 5 * x[:, 0] + np.random.default_rng(0).normal(size=100), **QUICK)
    low, high = model.predict_interval([[50], [150], [500]])
    assert (low < [250, 750, 2500]).all() and (high > [250, 750, 2500]).all()
    assert high[0] - low[0] < 20
