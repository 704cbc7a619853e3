"""Tables that are sets of series: finding them, forecasting them, and never reading ahead."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score

import xnn
from xnn.cli import main
from xnn.export import export_onnx
from xnn.maths.past import Differences, Lags, Logarithms, Past, Ratios
from xnn.training import series as training
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.prepare.task import choose_task
from xnn.workflows.series.finding import find_series
from xnn_data import DataError

WEEK = np.array([1.0, 0.9, 0.8, 1.0, 1.3, 1.8, 0.5])


def panel(values, dates):
    """A row for each entry of a matrix of series by periods."""
    series, periods = np.indices(values.shape).reshape(2, -1)
    keys = {"shop": [f"s{n // 10}" for n in series], "item": series % 10 + 1}
    return pd.DataFrame({"date": dates[periods], **keys, "sales": values.ravel()})


def sales(count=80, days=134, seed=0):
    """Series of very different sizes, each a wandering level times a weekly pattern and noise."""
    random = np.random.default_rng(seed)
    walks = np.cumsum(random.normal(0, 0.03, (count, days)), axis=1)
    means = np.exp(np.linspace(1, 9, count)[:, None] + walks) * WEEK[np.arange(days) % 7]
    noise = random.gamma(100, 0.01, means.shape)
    return panel(means * noise, pd.date_range("2024-01-01", periods=days))


def cut(frame, periods):
    is_late = frame["date"] >= np.unique(frame["date"])[-periods]
    return frame[~is_late], frame[is_late]


def layout_of(frame, **options):
    options = {"target": ["sales"], **options}
    found = find_series(choose_task(read_rows(frame, options), options, [None]), options)
    return found and found[2]


@pytest.fixture(scope="module")
def shops():
    train, test = cut(sales(), 14)
    train = train.assign(floor=train["shop"].str[1:].astype(int) * 2.5)
    test = test.assign(floor=test["shop"].str[1:].astype(int) * 2.5)
    return xnn.train(train, target="sales", horizon=14), train, test


@pytest.mark.parametrize(
    ("frequency", "unit", "season"),
    [
        *[("h", "hour", 24), ("D", "day", 7), ("B", "day", 7), ("W", "week", 52)],
        *[("MS", "month", 12), ("ME", "month", 12), ("QE", "quarter", 4), ("YS", "year", 1)],
    ],
)
def test_the_calendar_and_the_keys_are_found_in_any_order(frequency, unit, season):
    dates = pd.date_range("1950-01-01", periods=80, freq=frequency)
    walks = np.random.default_rng(0).normal(size=(20, 70)).cumsum(axis=1)
    layout = layout_of(panel(walks, dates).sample(frac=0.95, random_state=0))
    assert (layout.keys, layout.count) == (("shop", "item"), 20)
    assert (layout.calendar.unit, layout.cycles[0]) == (unit, season)
    calendar, ahead = layout.calendar, np.arange(1, 20)
    ahead = ahead[~np.isin(ahead % calendar.week, calendar.closed)][:10]
    assert list(pd.DatetimeIndex(calendar.cells(ahead)["date"])) == list(dates[70:])


def test_other_tables_are_not_taken_for_series():
    frame, random = sales(20, 60), np.random.default_rng(0)
    assert layout_of(frame)
    assert not layout_of(frame, horizon=0)
    assert not layout_of(frame.assign(sales=random.normal(size=len(frame))))
    assert not layout_of(frame.assign(date=random.choice(frame["date"], len(frame))))
    levels = frame.assign(sales=frame["item"] + random.normal(size=len(frame)))
    assert layout_of(levels) and not layout_of(levels.assign(dose=random.random(len(frame))))
    people = frame.assign(patient=frame["shop"] + frame["item"].astype(str))
    people = people.assign(age=20 + np.arange(len(frame)) // 60).drop(columns=["shop", "item"])
    assert not layout_of(people)
    assert layout_of(people, series=["patient"]).count == 20


def test_repeated_dates_are_averaged_if_few_and_else_refused():
    frame = sales(20, 60)
    assert layout_of(pd.concat([frame, frame[:5]])).keys == ("shop", "item")
    with pytest.raises(xnn.XnnError, match="several rows for one time"):
        layout_of(frame, series=["shop"])
    with pytest.raises(xnn.XnnError, match="--split random is given"):
        layout_of(frame, horizon=3, split="random")


def test_it_beats_seasonal_naive_and_reports_its_true_error(shops):
    model, train, test = shops
    truth, past = (x["sales"].to_numpy().reshape(80, -1) for x in (test, train))
    scale = past[:, -28:].mean(axis=1, keepdims=True)
    own, naive = model.predict(test).reshape(80, -1), np.tile(past[:, -7:], 2)
    ratio = np.mean(abs(own - truth) / scale) / np.mean(abs(naive - truth) / scale)
    assert ratio < 0.9
    assert 0.8 < model.summary["forecast"]["relative_error"] / ratio < 1.25
    assert np.mean(own / scale) == pytest.approx(np.mean(truth / scale), rel=0.04)


def test_intervals_suit_each_series_and_widen(shops):
    model, _, test = shops
    low, high = (one.reshape(80, -1) for one in model.predict_interval(test))
    truth = test["sales"].to_numpy().reshape(80, -1)
    is_in = (low <= truth) & (truth <= high)
    for part in (is_in[:40], is_in[40:], is_in[:, :4], is_in[:, -4:]):
        assert 0.83 < part.mean() < 0.97
    assert np.mean((high - low)[:, 7:] / (high - low)[:, :7]) > 1.05


def test_no_answer_reads_a_target_from_its_own_time_onwards(shops):
    model, _, test = shops
    day = np.unique(test["date"])[5]
    asked, is_before = test[test["date"] == day], test["date"] < day
    expected = model.predict(asked, history=test[is_before])
    spoilt = test.assign(sales=test["sales"].where(is_before, 1e6))
    assert np.array_equal(model.predict(asked.assign(sales=0.0), history=spoilt), expected)
    stale, truth = model.predict(asked), asked["sales"]
    assert np.mean(abs(expected / truth - 1)) < np.mean(abs(stale / truth - 1))
    alone = [model.predict(asked[n : n + 1])[0] for n in (0, 41)]
    assert alone == pytest.approx(stale[[0, 41]], rel=1e-4)


@pytest.mark.parametrize("form", [Differences(), Logarithms(), Ratios()], ids=lambda x: x.kind)
def test_the_inputs_read_nothing_past_the_origin_and_need_only_the_array_api(form):
    strict, random = pytest.importorskip("array_api_strict"), np.random.default_rng(0)
    values, known = random.gamma(3, size=(3, 90)), random.normal(size=(3, 90, 2)).astype("f4")
    asked = np.arange(3), np.array([1, 20, 60]), np.array([1, 9, 40]), known[:, 0]

    def seen(xp, values, known):
        past = Past.of(xp, *map(xp.asarray, (values, known, np.ones(3, int))), 7)
        view = Lags((7, 28), 64, 30, 1.0).view(xp, past, *map(xp.asarray, asked))
        wanted = view.scale / 2
        back = form.decode(xp, view, form.target(xp, view, wanted)[0])
        assert np.asarray(back) == pytest.approx(np.asarray(wanted), rel=1e-3)
        return np.hstack([np.asarray(x) for x in (form.inputs(xp, view), view.rivals.T)])

    is_later = np.arange(90) > asked[1][:, None]
    spoilt = np.where(is_later, 99.0, values), np.where(is_later[..., None], 5, known)
    assert np.array_equal(seen(np, values, known), seen(np, *spoilt))
    assert seen(strict, values, known) == pytest.approx(seen(np, values, known), abs=1e-5)


@pytest.mark.parametrize("backend", ["strict"], indirect=True)
def test_the_networks_train_with_only_the_array_api(backend, monkeypatch):
    monkeypatch.setattr(training, "NETWORKS", {"fast": (1, 0.01)})
    monkeypatch.setattr(training, "FEW_VISITS", 0)
    monkeypatch.setattr(training, "FEW_ROWS", 0)
    frame = sales(10, 40)
    options = {"target": "sales", "recipe": "fast", "epochs": 1, "hidden": (4,), "bins": 0}
    one, other = (xnn.train(frame, device=x, **options).forecaster for x in (backend, "cpu"))
    for a, b in zip(one.readers, other.readers, strict=True):
        assert a.parameters.layers[-1][0] == pytest.approx(b.parameters.layers[-1][0], abs=5e-3)


def test_random_walks_score_no_better_than_their_last_value():
    walks = 100 + np.random.default_rng(0).normal(size=(200, 66)).cumsum(axis=1)
    train, test = cut(panel(walks, pd.date_range("2015", periods=66, freq="MS")), 6)
    model = xnn.train(train, target="sales", horizon=6)
    of_last = [np.sqrt(np.mean((walks[:, n + 1 : n + 7].T - walks[:, n]) ** 2)) for n in (53, 59)]
    assert 0.98 < model.summary["rmse"] / of_last[0] < 1.06
    assert 0.98 < np.sqrt(np.mean((model.predict(test) - test["sales"]) ** 2)) / of_last[1] < 1.06


def test_a_quantile_of_counts_follows_a_promotion_that_is_known_ahead():
    random = np.random.default_rng(0)
    deal = random.random((100, 90)) < 0.2
    means = np.linspace(20, 90, 100)[:, None] * WEEK[np.arange(90) % 7] * (1 + deal)
    frame = panel(random.poisson(means), pd.date_range("2024", periods=90))
    train, test = cut(frame.assign(deal=deal.ravel().astype(int)), 7)
    model = xnn.train(train, target="sales", quantile=0.8)
    is_below = test["sales"] <= model.predict(test)
    assert is_below.groupby(test["deal"]).mean().between(0.68, 0.92).all()
    shares = model.explain(test[test["deal"] == 1][:20])[:, 0]
    assert (shares[:, list(model.inputs.sources).index("deal")] > 5).all()
    with pytest.raises(xnn.XnnError, match="future values of 'deal'"):
        model.forecast()


def test_the_intervals_of_rare_sales_hold_their_zeros():
    counts = np.random.default_rng(0).poisson(0.5, (8, 42))
    train, test = cut(panel(counts, pd.date_range("2020", periods=42, freq="MS")), 12)
    low, high = xnn.train(train, target="sales", horizon=12, recipe="fast").predict_interval(test)
    assert not low.any() and np.mean(test["sales"] <= high) > 0.85


def test_forecast_gives_what_predict_does(shops, tmp_path):
    model, _, test = shops
    table = model.forecast()
    assert list(table) == ["shop", "item", "date", "predicted", "low", "high"]
    both = test.assign(own=model.predict(test)).merge(pd.DataFrame(table))
    assert len(both) == len(test)
    assert both["own"].to_numpy() == pytest.approx(both["predicted"].to_numpy(), rel=1e-4)
    model.save(tmp_path / "model")
    for copy in (xnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.forecast()["high"], table["high"])
    far = model.forecast(100, history=test)
    assert far["date"].min() == test["date"].max() + pd.Timedelta(days=1)
    assert np.isfinite(far["high"]).all()


def test_new_and_ended_series_and_a_faulty_history(shops):
    model, _, test = shops
    newer, asked = cut(test[test["shop"] == "s7"].assign(shop="new"), 3)
    with pytest.warns(xnn.DataWarning, match="outside its categories"):
        blind, told = model.predict(asked), model.predict(asked, history=newer)
    assert np.isfinite(blind).all()
    assert np.mean(abs(told / asked["sales"] - 1)) < 0.25
    with pytest.warns(xnn.DataWarning, match="10 series that have ended"):
        assert "s0" not in model.forecast(history=test[test["shop"] != "s0"])["shop"]
    for lacking in ("item", "sales"):
        with pytest.raises(DataError, match=lacking):
            model.predict(test, history=test.drop(columns=lacking))


def test_the_other_uses_of_a_model_work_or_are_refused_by_name(shops, tmp_path):
    model, train, test = shops
    assert model.score(train[train["date"] > "2024-01-14"]) > 0.9
    rest = model.predict(test[::97]) - model.explain(test[::97]).sum(axis=(1, 2))
    assert np.ptp(rest) < 0.1
    tuned = xnn.train(test, target="sales", from_=model)
    assert tuned.forecast(1)["date"].min() == test["date"].max() + pd.Timedelta(days=1)
    with pytest.raises(xnn.XnnError, match="--horizon 0"):
        model.input_gradients(test)
    if pytest.importorskip("ndonnx"):
        with pytest.raises(xnn.XnnError, match="--horizon 0"):
            export_onnx(model, tmp_path / "model.onnx")
    with pytest.raises(xnn.XnnError, match="train with --horizon"):
        replace(model, forecaster=None).forecast()


def test_the_estimator_is_cross_validated_on_shuffled_series():
    frame, folds = sales(120, 120), KFold(2, shuffle=True, random_state=0)
    estimator = xnn.TabularRegressor(recipe="fast")
    scores = cross_val_score(estimator, frame.drop(columns="sales"), frame["sales"], cv=folds)
    assert scores.min() > 0.85


def test_one_series_by_year_and_month_from_file_to_workbook(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    months = np.arange(126)
    truth = (100 + months) * (1 + 0.3 * np.sin(months * np.pi / 6))
    noisy = truth + np.random.default_rng(0).normal(0, 2, 126)
    frame = pd.DataFrame({"year": 2010 + months // 12, "month": months % 12 + 1, "sales": noisy})
    frame[:114].to_csv("sales.csv", index=False)
    main_ok(["train", "sales.csv", "--target", "sales", "--out", "run", "--json"])
    assert json.loads(capsys.readouterr().out)["forecast"]["period"] == "month"
    assert "seasonal naive" in (tmp_path / "run/report.html").read_text()
    main_ok(["forecast", "run/model.safetensors", "--out", "next.xlsx"])
    table = pd.read_excel("next.xlsx", engine="openpyxl")
    assert np.array_equal(table[["year", "month"]], frame[114:][["year", "month"]])
    assert table["predicted"].to_numpy() == pytest.approx(truth[114:], rel=0.06)
    assert "<svg" in (tmp_path / "next.xlsx.svg").read_text()


def test_a_run_that_is_stopped_resumes_to_the_same_forecasts(shops, tmp_path, monkeypatch):
    model, train, _ = shops

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training.Readers, "train", stop)
        xnn.train(train, target="sales", horizon=14, out=tmp_path)
    resumed = xnn.train(train, target="sales", out=tmp_path, resume=True)
    assert np.array_equal(resumed.forecast()["predicted"], model.forecast()["predicted"])


def main_ok(arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert not ended.value.code
