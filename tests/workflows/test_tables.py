"""What the default makes of tables that are awkward in one way each."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, r2_score

import xnn

QUICK = {"recipe": "fast"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def signs(random):
    """Two amounts, and a label that their sum decides."""
    table = pd.DataFrame(random.normal(size=(1500, 2)), columns=["a", "b"])
    return table.assign(label=np.where(table.a + table.b > 0, "yes", "no"))


def test_a_column_that_never_varied_has_no_effect(signs):
    for options in (QUICK, {"refit": False}, {"hidden": ()}):
        model = xnn.train(signs.assign(fee=0), **options)
        assert_array_equal(*(model.predict_proba(signs.assign(fee=fee)) for fee in (0, 250)))


def test_one_wild_cell_costs_one_row_at_most(signs):
    wild = signs.copy()
    wild.loc[7, "a"] = 999_999
    assert xnn.train(wild, **QUICK).score(signs) > 0.985


@pytest.mark.parametrize("offset", [0, 1_700_000_000])
def test_a_large_offset_costs_no_precision(random, offset):
    seconds, share = random.integers(60, size=600), random.random(600)
    late = xnn.train(pd.DataFrame({"t": offset + seconds, "label": seconds >= 30}), **QUICK)
    assert late.summary["accuracy"] > 0.99
    model = xnn.train(pd.DataFrame({"a": share, "target": offset + 60 * share}), **QUICK)
    assert_allclose(model.predict([[0.25], [0.75]]) - offset, [15, 45], atol=0.5)


def test_a_gap_is_a_value_that_the_network_sees(random):
    kids = np.where(random.random(400) < 0.3, np.nan, random.integers(5, size=400))
    model = xnn.train(pd.DataFrame({"kids": kids, "label": np.isnan(kids)}), **QUICK)
    assert model.summary["accuracy"] == 1


def test_dates_give_their_trend_weekday_and_season(random):
    days = pd.date_range("2021-01-01", periods=900)
    sales = (
        30 * (days.day_of_week >= 5) + 20 * np.sin(days.day_of_year / 58.1) + np.arange(900) / 30
    )
    table = pd.DataFrame(
        {"date": days.strftime("%d/%m/%Y"), "target": sales + random.normal(size=900)}
    )
    assert xnn.train(table, **QUICK).summary["r2"] > 0.98


@pytest.mark.parametrize("effect", [0, 1])
def test_thousands_of_categories_are_learnt_from_and_scored_honestly(random, effect):
    worth, shops = random.normal(size=3000), random.integers(3000, size=30_000)
    y = effect * worth[shops] + 0.3 * random.normal(size=30_000)
    table = pd.DataFrame({"shop": [f"shop {n}x" for n in shops], "target": y})
    model = xnn.train(table[:24_000], min_category_rows=1, **QUICK)
    on_new = model.score(table[24_000:])
    assert on_new == pytest.approx(0.88 * effect, abs=0.04)
    assert model.summary["r2"] == pytest.approx(on_new, abs=0.03)
    assert len(model.members[0].layers[0].weights) < 200


def beams(random, rows):
    length, width, height, load = random.uniform(
        [0.5, 0.03, 0.05, 500], [2, 0.1, 0.15, 5000], (rows, 4)
    ).T
    table = pd.DataFrame({"L": length, "b": width, "h": height, "F": load})
    return table.assign(
        deflection=4 * load * length**3 / (2e11 * width * height**3),
        stress=6 * load * length / (width * height**2),
    )


def test_several_noise_free_targets_are_each_met_to_half_a_percent(random):
    model, new = xnn.train(beams(random, 4000), target=["stress", "deflection"]), beams(random, 500)
    errors = abs(model.predict(new) / new[["stress", "deflection"]].to_numpy() - 1)
    assert (np.median(errors, axis=0) < 0.005).all()


def test_a_matrix_of_targets_in_a_file_and_in_a_sweep(random, tmp_path):
    x = random.normal(size=(300, 3))
    np.savez(tmp_path / "two.npz", x=x, y=x[:, :2] * [1, 1000])
    swept = xnn.run_sweep(tmp_path / "two.npz", {"epochs": 40}).model
    for model in (swept, xnn.train(tmp_path / "two.npz", **QUICK)):
        assert r2_score(x[:, :2] * [1, 1000], model.predict(x)) > 0.98


@pytest.mark.parametrize("zeros", [0, 0.6])
def test_a_skewed_target_gets_no_negative_prediction(random, zeros):
    x = random.normal(size=(500, 3))
    y = np.exp(2 * x[:, 0] + random.normal(size=500)) * (random.random(500) >= zeros)
    model, far = xnn.train(x, y, **QUICK), 3 * random.normal(size=(2000, 3))
    assert model.predict(far).min() >= 0 and model.predict_interval(far)[0].min() >= 0


@pytest.mark.parametrize("options", [QUICK, {"refit": False, "validation_fraction": 0.3}])
def test_intervals_cover_their_share(random, options):
    x = random.normal(size=(6000, 3))
    y = x[:, 0] * x[:, 1] + random.laplace(size=6000)
    model = xnn.train(x[:3000], y[:3000], **options)
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(x[3000:], coverage)
        assert np.mean((low <= y[3000:]) & (y[3000:] <= high)) == pytest.approx(coverage, abs=0.035)
    with pytest.raises(xnn.XnnError, match="between 0 and 1"):
        model.predict_interval(x, 90)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("rows", [100, 600])
def test_it_is_not_behind_a_linear_model_where_the_truth_is_linear(random, rows):
    x = random.normal(size=(rows + 3000, 20))
    y = x @ random.normal(size=20) + 2 * random.normal(size=len(x))
    known, new = slice(rows), slice(rows, None)
    ours, theirs = xnn.train(x[known], y[known]), RidgeCV().fit(x[known], y[known])
    assert ours.score(x[new], y[new]) > theirs.score(x[new], y[new]) - 0.02
    assert ours.summary["linear"]["r2"] == pytest.approx(ours.summary["r2"], abs=0.03)
    ours = xnn.train(x[known], y[known] > 0)
    theirs = LogisticRegressionCV(scoring="neg_log_loss").fit(x[known], y[known] > 0)
    losses = [log_loss(y[new] > 0, model.predict_proba(x[new])) for model in (ours, theirs)]
    assert losses[0] < 1.1 * losses[1]


def test_the_out_of_fold_score_of_noise_is_chance(random):
    summary = xnn.train(random.normal(size=(600, 10)), np.arange(600) % 3, **QUICK).summary
    assert (summary["judged_on"], summary["folds"]) == ("validation", 4)
    assert summary["accuracy"] < 0.4 and summary["log_loss"] > 1.08


def test_the_report_ranks_the_columns_that_matter(random, tmp_path):
    table = pd.DataFrame(random.normal(size=(800, 3)), columns=["noise", "weak", "strong"])
    table["wood"] = random.choice(["ash", "elm", "oak"], 800)
    table["target"] = 3 * table.strong + table.weak + 4 * (table.wood == "oak")
    importance = xnn.train(table, out=tmp_path, **QUICK).summary["importance"]
    assert list(importance) == ["strong", "wood", "weak", "noise"]
    # Shuffling a column doubles the variance that it explains.
    assert importance["strong"] == pytest.approx(2 * 9 / table.target.var(), rel=0.15)
    assert "A linear model" in (tmp_path / "report.html").read_text("utf-8")


def test_a_table_too_large_to_encode_at_once_gives_the_same_model(signs, monkeypatch):
    options = QUICK | {"epochs": 3}  # a long run would magnify differences of rounding
    whole = xnn.train(signs, **options)
    monkeypatch.setattr("xnn.training.encoded.MOST_WHOLE_BYTES", 0)
    assert_allclose(
        xnn.train(signs, **options).predict_proba(signs), whole.predict_proba(signs), atol=1e-3
    )


@pytest.mark.parametrize("target", ["label", "amount"])
def test_an_ensemble_reaches_onnx_with_its_columns_named(random, signs, tmp_path, target):
    runtime = pytest.importorskip("onnxruntime")
    from xnn.export import export_onnx

    shops = random.integers(150, size=1500)
    table = signs.assign(shop=[f"s{n}x" for n in shops], amount=np.exp(signs.a + shops % 3))
    table.loc[::9, "b"] = np.nan
    model = xnn.train(table, target=target, **QUICK)
    export_onnx(model, tmp_path / "model.onnx")
    session, data = (
        runtime.InferenceSession(tmp_path / "model.onnx"),
        xnn.load_dataset(table, target=target),
    )
    assert '"a", "b"' in session.get_modelmeta().custom_metadata_map["columns"]
    wanted = model.predict_proba(table) if target == "label" else model.predict(table)[:, None]
    assert_allclose(session.run(None, {"x": data.x})[-1], wanted, rtol=1e-3, atol=1e-4)


def test_a_pipeline_cannot_be_exported(tmp_path):
    pytest.importorskip("ndonnx")
    from sklearn.pipeline import make_pipeline

    from xnn.export import export_onnx

    with pytest.raises(xnn.XnnError, match="not a Pipeline"):
        export_onnx(make_pipeline(xnn.MLPClassifier()), tmp_path / "model.onnx")


def test_a_scaled_table_is_not_taken_for_images_nor_does_one_cell_sway_others(random):
    y = random.integers(4, size=600)
    x = random.normal(size=(4, 256))[y] + random.normal(size=(600, 256))
    model = xnn.train((x - x.min(0)) / np.ptp(x, axis=0), y, epochs=1, hidden=4)
    assert model.inputs.image_shape is None
    images = random.random((200, 8, 8))
    model = xnn.train(images, images.mean(axis=(1, 2)) > 0.5, epochs=3)
    odd = images.copy()
    odd[0, 0, 0] = 1.2
    assert_array_equal(model.predict_proba(odd)[1:], model.predict_proba(images)[1:])


def test_dark_sixteen_bit_images_stay_dark(random, tmp_path):
    y = np.arange(200) % 2
    images = (random.random((200, 8, 8)) * np.where(y, 40_000, 200)[:, None, None]).astype("u2")
    np.savez(tmp_path / "dark.npz", x=images[y == 0], y=y[y == 0])
    model = xnn.train(images, y)
    assert (
        model.score(tmp_path / "dark.npz")
        == model.score(xnn.load_dataset(tmp_path / "dark.npz"))
        == 1
    )
