"""Several targets with missing cells: each row teaches the labels that it has."""

import json
from dataclasses import replace

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import xnn
from problems import STEP_TOLERANCE, assert_close, make_problem, on
from xnn.encoders.categorical import as_columns, cross_fitted_means
from xnn.maths.step import Examples
from xnn.model import Outputs
from xnn.model.metrics import scores
from xnn.model.predictions import Predictions, labels_only
from xnn.model.tally import Tally
from xnn.training import Recipe
from xnn.training.initial import uniform_parameters
from xnn_backends import Plain
from xnn_backends.tree import leaves, map_leaves, rebuild

TARGETS = ["a", "b", "c"]


def table(count, seed, values=False, share=0.5):
    """Three targets of three inputs, with a `share` of their cells empty; and all their cells."""
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, count, 3))
    y = x + 0.3 * noise
    y = np.c_[100 + 10 * y[:, 0], np.exp(y[:, 1]), -y[:, 2]] if values else (y > 0.4) * 1.0
    frame = pd.DataFrame(x, columns=["u", "v", "w"])
    frame[TARGETS] = np.where(random.random(y.shape) < share, np.nan, y)
    return frame, y


def labelled(frame):
    return frame.dropna(subset=TARGETS, how="all")


@pytest.mark.parametrize(
    ("task", "loss"),
    [("labels", None), ("values", None), ("values", "poisson"), ("values", "tweedie")],
)
def test_the_masked_gradient_matches_finite_differences(task, loss):
    random, xp = np.random.RandomState(0), array_api_strict
    recipe = Recipe(hidden=(4,), activation="tanh", loss=loss, alpha=0.1)
    objective = replace(recipe.step(task).objective, skips_missing=True)
    start = uniform_parameters(recipe, 2, 3, np.float64, random)
    y = np.where(random.rand(9, 3) < 0.4, np.nan, random.randint(2, size=(9, 3)))
    batch = map_leaves(xp.asarray, Examples(random.randn(9, 2), y, random.rand(9, 1)))
    direction = [random.randn(*one.shape) for one in leaves(start)]

    def at(step):
        moved = (xp.asarray(w + step * d) for w, d in zip(leaves(start), direction, strict=True))
        return objective(xp, rebuild(start, moved), batch, xp.ones((9, 1), dtype=xp.bool))

    pairs = zip(leaves(at(0)[1]), direction, strict=True)
    slope = sum(np.sum(np.from_dlpack(gradient) * d) for gradient, d in pairs)
    assert slope == pytest.approx(float(at(1e-6)[0] - at(-1e-6)[0]) / 2e-6, rel=1e-6)


def test_a_linear_model_equals_one_for_each_label_on_its_own_rows():
    frame = labelled(table(300, 0)[0])
    settings = {"hidden": (), "solver": "lbfgs", "alpha": 1.0, "tolerance": 1e-7}
    model = xnn.train(frame, target=TARGETS, validation_fraction=0, standardise=False, **settings)
    x = frame[["u", "v", "w"]]
    for name, found in zip(TARGETS, model.predict_proba(x).T, strict=True):
        known = frame[name].notna()
        peer = LogisticRegression(tol=1e-8).fit(x[known], frame[name][known])
        np.testing.assert_allclose(found, peer.predict_proba(x)[:, 1], atol=2e-3)


def test_labels_are_learnt_scored_and_reported(tmp_path):
    (frame, _), (new, truth) = table(600, 0), table(500, 1)
    frame.to_csv(tmp_path / "assays.csv", index=False)
    with pytest.warns(xnn.DataWarning, match=f"left out: {600 - len(labelled(frame))},"):
        model = xnn.train(
            tmp_path / "assays.csv", target=TARGETS, metric="f1", out=tmp_path / "out"
        )
    auc = metrics.roc_auc_score(truth, model.predict_proba(new))
    assert auc > 0.96
    assert model.summary["auc"] == pytest.approx(auc, abs=0.02)
    # Had a missing label been taken for a no, half as many would be flagged.
    np.testing.assert_allclose(model.predict_proba(new).mean(axis=0), truth.mean(axis=0), atol=0.05)
    assert metrics.f1_score(truth, model.predict(new), average=None).min() > 0.8
    assert np.isfinite(list(model.summary["importance"].values())).all()
    records = model.predictions(model.inputs.read(labelled(new), labelled=True)).records()
    assert "null" in json.dumps([one["label"] for one in records], allow_nan=False)


@pytest.mark.parametrize("options", [{}, {"validation_fraction": 0.4, "refit": False}])
def test_values_are_learnt_with_their_intervals(options):
    frame, (new, truth) = labelled(table(1200, 0, True)[0]), table(2000, 1, True)
    model = xnn.train(frame, target=TARGETS, recipe="fast", **options)
    each = metrics.r2_score(truth, model.predict(new), multioutput="raw_values")
    assert each.min() > 0.65
    assert model.summary["r2"] == pytest.approx(each.mean(), abs=0.07)
    low, high = model.predict_interval(new, 0.9)
    np.testing.assert_allclose(((low <= truth) & (truth <= high)).mean(axis=0), 0.9, atol=0.05)


@pytest.mark.parametrize("kind", ["time", "group"])
def test_later_dates_and_new_groups(kind):
    frame, y = table(500, 0, True)
    frame["when"] = np.arange(500) // (1 if kind == "time" else 20)
    model = xnn.train(labelled(frame), target=TARGETS, recipe="fast", **{kind: "when"})
    assert model.summary["split"] == kind
    assert model.summary["r2"] > 0.6
    later = frame.assign(when=frame.when + 500)
    assert metrics.r2_score(y, model.predict(later)) > 0.6
    assert np.isfinite(model.predict_interval(later)).all()


def test_copies_and_many_categories_score_at_chance_on_noise():
    random = np.random.default_rng(0)
    frame = labelled(table(400, 0)[0])
    frame[["u", "v", "w"]] = random.normal(size=(len(frame), 3))
    frame["shop"] = [f"s{n}" for n in random.integers(150, size=len(frame))]
    model = xnn.train(pd.concat([frame] * 5), target=TARGETS, recipe="fast")
    assert model.summary["auc"] < 0.58


def test_a_target_encoding_is_the_mean_of_the_labels_that_there_are():
    random = np.random.default_rng(0)
    codes = random.integers(4, size=200)
    y = np.where(random.random((200, 2)) < [[0.2, 0.7]], np.nan, random.normal(size=(200, 2)))
    means, _ = cross_fitted_means(codes, 4, as_columns(y), np.arange(200) % 5, prior=1e-9)
    expected = pd.DataFrame((y - np.nanmean(y, 0)) / np.nanstd(y, 0)).groupby(codes).mean()
    np.testing.assert_allclose(means[:4], expected, atol=1e-5)


@pytest.mark.parametrize("values", [False, True])
def test_scores_are_means_of_each_targets_own_whole_or_in_parts(values):
    frame, random = labelled(table(400, 0, values)[0]), np.random.default_rng(1)
    y, weight = frame[TARGETS].to_numpy(copy=True), random.random(len(frame))
    y[:100, 0], y[:, 2] = np.nan, np.nan  # one part lacks a target, and all lack another
    said = random.random(y.shape)
    outputs = Outputs() if values else Outputs(np.array(TARGETS), multilabel=True)
    peers = {
        "auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
        "brier": lambda *pair, **more: 2 * metrics.brier_score_loss(*pair, **more),
        "f1": lambda own, p, **more: metrics.f1_score(own, p > 0.5, **more),
    }
    if values:
        peers = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error}
        peers["mae"] = metrics.mean_absolute_error

    def of(rows):
        return Predictions.gather(labels_only(y[rows], weight[rows]), outputs, [said[rows]])

    tally, known = Tally(), ~np.isnan(y.T[:2])
    for rows in (slice(100), slice(100, None)):
        tally.add(of(rows))
    for name, peer in peers.items():
        each = [peer(y[k, n], said[k, n], sample_weight=weight[k]) for n, k in enumerate(known)]
        assert scores(of(slice(None)))[name] == pytest.approx(np.mean(each))
        assert tally.scores()[name] == pytest.approx(np.mean(each), rel=1e-3)


def test_a_target_that_is_always_empty_is_refused():
    frame = table(50, 0, share=0)[0].assign(b=np.nan)
    with pytest.raises(xnn.XnnError, match="'b' is empty in every row"):
        xnn.train(frame, target=TARGETS)


@on("strict", "cpu", "cupy", "emulated-block", "cuda-block", "cuda-grid", "cuda-library")
@pytest.mark.filterwarnings("error::RuntimeWarning")  # which says that a step was not compiled
def test_every_back_end_skips_the_missing_targets(backend):
    problem = make_problem((9, 6, 3), 5, 11, "labels", "float32", weighted=True)
    problem.examples.y.flat[::4] = np.nan
    objective = replace(problem.step.objective, skips_missing=True)
    problem.step = replace(problem.step, objective=objective)
    state, losses = problem.solve(backend)
    assert np.isfinite(losses).all()
    assert_close((state, losses), problem.solve(Plain()), STEP_TOLERANCE["float32"])


def test_a_pair_of_values_is_learnt_and_reported(tmp_path):
    frame = labelled(table(400, 0, values=True)[0])
    x = frame[["u", "v", "w"]].assign(when=np.arange(len(frame)) // 2)
    model = xnn.train(x, frame[TARGETS], time="when", recipe="fast", hidden=(), out=tmp_path)
    assert model.summary["data"].startswith(f"{len(frame)} examples")
    assert model.score(x, frame[TARGETS]) > 0.6
    page = (tmp_path / "report.html").read_text()
    assert "Errors in c" in page and ">nan<" not in page
