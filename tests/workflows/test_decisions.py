"""Thresholds, yes-or-no labels, intervals that follow the row, and explanations."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import xnn
from xnn.workflows.combine import result

QUICK = {"recipe": "fast", "folds": 2}
pytestmark = pytest.mark.filterwarnings("ignore::xnn.errors.DataWarning")


def loans(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["debt", "age"])
    defaults = random.random(rows) < 1 / (1 + np.exp(3.4 - table.debt))
    return table.assign(target=np.where(defaults, "default", "repaid"))


def test_a_threshold_is_chosen_and_saved_and_leaves_the_probabilities_alone(tmp_path):
    plain = xnn.train(loans(), out=tmp_path / "plain", **QUICK)
    page = (tmp_path / "plain/report.html").read_text()
    assert "The AUC is" in page and "The accuracy is" not in page
    drawn = {path.stem for path in (tmp_path / "plain/figures").iterdir()}
    assert drawn >= {"precision-recall", "calibration", "effect-1"}

    xnn.train(loans(), metric="f1", **QUICK).save(tmp_path / "m")
    model, new = xnn.load(tmp_path / "m"), loans(seed=1)
    assert_array_equal(model.predict_proba(new), plain.predict_proba(new))
    flagged = model.predict_proba(new)[:, 0] >= model.outputs.threshold
    assert_array_equal(model.predict(new) == "default", flagged)
    assert metrics.f1_score(new.target == "default", flagged) > 0.2 > plain.summary["f1"]
    assert xnn.train(new[:500], from_=model).outputs.threshold == model.outputs.threshold


def test_a_threshold_can_be_given_or_chosen_by_a_sweep():
    table = loans()
    model = xnn.train(table, threshold=0.1, **QUICK)
    assert (model.summary["positive"], model.summary["threshold"]) == ("default", 0.1)
    assert_array_equal(model.predict(table) == "default", model.predict_proba(table)[:, 0] >= 0.1)
    sweep = xnn.run_sweep(table, {"hidden": [()]}, metric="balanced_accuracy")
    assert sweep.ranking[0]["mean"] > 0.6 and sweep.model.outputs.threshold < 0.15


def test_a_threshold_gains_nothing_on_noise():
    found = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        x, y = random.normal(size=(200, 3)), random.random(200) < 0.2
        model = xnn.train(x, y, metric="balanced_accuracy", hidden=(), **QUICK)
        found.append(model.summary["balanced_accuracy"])
    assert np.mean(found) < 0.54


def test_several_yes_or_no_targets_are_labels(tmp_path):
    table = loans(1500).drop(columns="target")
    truth = np.stack([table.debt > 1, table.age < 0], axis=1)
    table[["risky", "young"]] = np.where(truth, "yes", "no")
    model = xnn.train(table, target=["risky", "young"], metric="f1", out=tmp_path, **QUICK)
    assert model.classes.tolist() == ["risky", "young"] and len(model.summary["threshold"]) == 2
    assert np.mean(xnn.load(tmp_path / "model.safetensors").predict(table) == truth) > 0.98
    chances = model.predict_proba(table)
    assert metrics.roc_auc_score(truth, chances) == pytest.approx(model.summary["auc"], abs=0.01)
    assert xnn.train(table[["debt", "age"]], truth, regression=True, **QUICK).classes is None


def uneven(rows, seed, dated=False):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["target"] = table.a + np.where(table.b > 0, 1, 0.1) * random.normal(size=rows)
    # Intervals widen far beyond training, so later rows fill 40 days after training's 400.
    days = pd.to_timedelta(np.arange(rows) // (100 if seed else 10) + 400 * seed, "D")
    return table.assign(day=pd.Timestamp("2020-01-01") + days) if dated else table


@pytest.mark.parametrize("dated", [False, True])
def test_intervals_cover_the_noisy_and_the_quiet_rows_alike(dated, tmp_path):
    xnn.train(uneven(4000, 0, dated), time="day" if dated else None, recipe="fast").save(
        tmp_path / "m"
    )
    model, new = xnn.load(tmp_path / "m"), uneven(4000, 1, dated)
    assert bool(model.specialists) == dated
    low, high = model.predict_interval(new, 0.9)
    for covered in ((low <= new.target) & (new.target <= high)).groupby(new.b > 0).mean():
        assert 0.87 <= covered <= (0.97 if dated else 0.93)


def test_intervals_on_even_noise_are_even():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(3000, 10)), random.normal(size=3000)
    low, high = xnn.train(x[:1000], y[:1000], **QUICK).predict_interval(x[1000:])
    assert np.mean((low <= y[1000:]) & (y[1000:] <= high)) == pytest.approx(0.9, abs=0.03)
    assert np.std(high - low) < 0.1 * np.mean(high - low)


@pytest.fixture(scope="module")
def additive():
    random, rows = np.random.default_rng(0), 3000
    table = pd.DataFrame(
        {
            "size": random.uniform(-2, 2, rows),
            "wood": random.choice(["ash", "elm", "oak"], rows),
            "cut": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) // 3, "D"),
            "noise": random.normal(size=rows),
        }
    )
    woods = table.wood.map({"ash": -1, "elm": 0, "oak": 2})
    parts = np.stack([table["size"] ** 2, woods, 2 * (table.cut.dt.day_of_week == 6), 0 * woods], 1)
    return table, parts, xnn.train(table, parts.sum(axis=1), time="cut", recipe="fast")


def test_the_shares_are_the_terms_of_an_additive_function(additive):
    table, parts, model = additive
    shares = model.explain(table[::10])
    assert shares.shape == (300, 1, 4) and list(model.inputs.sources) == list(table)
    assert (shares[:, 0] - parts[::10]).std(axis=0).max() < 0.08
    assert_allclose(model.explain(table[10:11].to_dict("records")), shares[1:2], atol=1e-5)


def test_the_shares_add_up_for_specialists_and_for_classes(additive):
    table, parts, model = additive
    later = table[:40].assign(cut=table.cut[:40] + pd.Timedelta(days=1100))
    rows = pd.concat([table[:40], later])
    assert model.specialists
    assert np.ptp(model.predict(rows) - model.explain(rows)[:, 0].sum(axis=1)) < 1e-4
    classes = xnn.train(table, np.digitize(parts.sum(axis=1), [1, 3]), split="random", **QUICK)
    rest = classes.predict_proba(rows) - classes.explain(rows).sum(axis=2)
    assert np.ptp(rest, axis=0).max() < 1e-5


@pytest.mark.parametrize(
    "read",
    [
        lambda summary: summary,
        lambda summary: {**summary},
        lambda summary: summary.copy(),
        lambda summary: summary | {},
        lambda summary: {} | summary,
        lambda summary: json.loads(json.dumps(summary)),
        lambda summary: pickle.loads(pickle.dumps(summary)),
    ],
)
def test_importance_is_found_once_and_only_when_it_is_read(read, monkeypatch):
    calls, original = [], result.permutation_importance
    monkeypatch.setattr(
        result, "permutation_importance", lambda *a: calls.append(1) or original(*a)
    )
    summary = xnn.train(uneven(200, 0), hidden=(), **QUICK).summary
    assert summary["r2"] > 0.3 and not calls
    assert next(iter(read(summary)["importance"])) == next(iter(summary.get("importance"))) == "a"
    assert len(calls) == 1
