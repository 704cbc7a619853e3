"""Row weights, exposure, and the losses for counts, amounts and quantiles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import TweedieRegressor

import xnn
from xnn.encoders.categorical import as_columns, fit_target_encoding
from xnn.model.metrics import scores
from xnn.model.outputs import TargetScale
from xnn.workflows.run import runner
from xnn_data import DataError

QUICK = {"recipe": "fast", "folds": 2}


def survey(rows=1500, seed=0):
    """Rows of weight 9 follow x, and as many of weight 1 go against it."""
    random = np.random.default_rng(seed)
    x, heavy = random.normal(size=rows), random.random(rows) < 0.5
    y = np.where(heavy, x, -x) + 0.1 * random.normal(size=rows)
    return pd.DataFrame({"x": x, "w": np.where(heavy, 9, 1), "target": y})


def policies(rows=3000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"age": random.normal(size=rows), "urban": random.integers(2, size=rows)})
    table["years"] = random.uniform(0.1, 4, rows)
    table["claims"] = random.poisson(table.years * np.exp(0.5 * table.age + table.urban - 1))
    table["cost"] = random.gamma(2 * table.claims + 1e-12, 50) * (table.claims > 0)
    return table


@pytest.mark.parametrize(
    "how", [QUICK, {"recipe": "fast", "validation_fraction": 0.5, "refit": False}]
)
def test_whole_weights_act_like_repeated_rows(how):
    table, probe = survey(), [{"x": -1.0}, {"x": 1.0}]
    model = xnn.train(table, weight="w", **how)
    assert list(model.inputs.sources) == ["x"]
    assert_allclose(model.predict(probe), [-0.8, 0.8], atol=0.15)
    new = survey(seed=1)
    repeated = new.loc[new.index.repeat(new.w)].drop(columns="w")
    assert model.score(new) == pytest.approx(model.score(repeated))
    assert model.summary["r2"] == pytest.approx(model.score(new), abs=0.1)
    low, high = model.predict_interval(repeated, 0.8)
    assert np.mean((low <= repeated.target) & (repeated.target <= high)) == pytest.approx(
        0.8, abs=0.06
    )


def test_every_class_metric_is_weighted_as_scikit_learn_weighs_it():
    table = survey().assign(target=lambda t: (t.target > 0.5).astype(int))
    model = xnn.train(table, weight="w", **QUICK)
    found = scores(model.predictions(model.inputs.read(table, labelled=True)))
    said, chance = model.predict(table), model.predict_proba(table)[:, 1]
    for name, function, answers in [
        ("accuracy", metrics.accuracy_score, said),
        ("balanced_accuracy", metrics.balanced_accuracy_score, said),
        ("f1", metrics.f1_score, said),
        ("auc", metrics.roc_auc_score, chance),
        ("average_precision", metrics.average_precision_score, chance),
        ("log_loss", metrics.log_loss, chance),
    ]:
        wanted = function(table.target, answers, sample_weight=table.w)
        assert found[name] == pytest.approx(wanted, rel=1e-5), name
    assert np.average(chance - table.target, weights=table.w) == pytest.approx(0, abs=0.02)


def test_the_scale_and_the_target_encoding_are_weighted():
    random = np.random.default_rng(0)
    codes, weight = random.integers(5, size=200), random.integers(1, 9, 200)
    y = random.normal(size=(200, 1)) + weight[:, None]
    scale, repeated = TargetScale.fit(y, weight=weight), np.repeat(y, weight)
    assert_allclose([*scale.mean, *scale.deviation], [repeated.mean(), repeated.std()])
    targets, folds = as_columns(y, weight), np.arange(200) % 4
    stage, _ = fit_target_encoding({0: codes * 1.0}, targets, folds, 1e-9, weight=weight)
    wanted = pd.Series(repeated).groupby(np.repeat(codes, weight)).mean()
    found = stage.transform(np, stage.arrays, np.arange(5.0)[:, None])[:, 1]
    assert_allclose(found * repeated.std() + repeated.mean(), wanted, rtol=1e-4)


def test_rows_of_no_weight_teach_nothing():
    table = survey(400).assign(w=lambda t: t.w - 1)
    model = xnn.train(table[["x"]], table.target, weight=table.w, **QUICK)
    assert model.summary["r2"] > 0.95


@pytest.mark.parametrize("weight, word", [(-1, "-1"), (np.nan, "missing"), (np.inf, "inf")])
def test_a_bad_weight_is_an_error_that_names_its_row(weight, word):
    table = survey(50).astype(float)
    table.loc[17, "w"] = weight
    with pytest.raises(DataError, match=f"row 17, column 'w': the weight is {word}"):
        xnn.train(table, weight="w")
    with pytest.raises(xnn.XnnError, match=f"row 17: the weight is {word}"):
        xnn.train(table[["x", "target"]], weight=table.w)


def test_the_weights_of_an_arff_file_count(tmp_path):
    lines = (f"{x},{y},{{{w}}}\n" for x, w, y in survey().itertuples(index=False))
    header = "@relation r\n@attribute x numeric\n@attribute target numeric\n@data\n"
    (tmp_path / "a.arff").write_text(header + "".join(lines))
    assert xnn.train(tmp_path / "a.arff", target="target", **QUICK).predict({"x": 1}) > 0.6


@pytest.mark.parametrize(
    "target, power, options", [("claims", 1, {}), ("cost", 1.3, {"power": 1.3})]
)
def test_a_linear_model_with_exposure_is_scikit_learns_glm(target, power, options, tmp_path):
    table, inputs = policies(), ["age", "urban"]
    own = table[[*inputs, "years", target]]
    settings = {"hidden": (), "solver": "lbfgs", "alpha": 0, "validation_fraction": 0}
    xnn.train(own, target=target, exposure="years", **settings, **options).save(tmp_path / "m")
    model = xnn.load(tmp_path / "m")
    glm = TweedieRegressor(power=power, alpha=0, link="log", tol=1e-8, max_iter=1000)
    glm.fit(table[inputs], table[target] / table.years, sample_weight=table.years)
    predicted = model.predict(own)
    assert_allclose(predicted, glm.predict(table[inputs]) * table.years, rtol=0.01)
    found = scores(model.predictions(model.inputs.read(own, labelled=True)))["deviance"]
    assert found == pytest.approx(
        metrics.mean_tweedie_deviance(own[target], predicted, power=power)
    )


def test_exposure_reaches_the_ensemble_its_intervals_and_fine_tuning():
    table, new = (policies(seed=seed).drop(columns="cost") for seed in (0, 1))
    model = xnn.train(table, target="claims", exposure="years", **QUICK)
    for one in (model, xnn.train(policies(600, 2).drop(columns="cost"), from_=model)):
        assert one.predict(new).sum() == pytest.approx(new.claims.sum(), rel=0.1)
        assert_allclose(
            one.predict(new.assign(years=100 * new.years)), 100 * one.predict(new), 1e-5
        )
        low, high = one.predict_interval(new)
        assert 0.85 < np.mean((low <= new.claims) & (new.claims <= high)) < 0.99
    slopes = model.input_gradients(new)[:, 0, 2]
    assert_allclose(slopes, model.predict(new) / new.years, rtol=1e-4)
    with pytest.raises(xnn.XnnError, match="row 0: the exposure is missing"):
        model.predict({"age": 0, "urban": 1, "years": None})
    with pytest.raises(xnn.XnnError, match="row 1: the exposure is -2"):
        model.predict(np.array([[0.5, 1, 1], [0.5, 1, -2]]))


def test_the_quantile_loss_finds_that_quantile():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (4000, 1))
    y = random.exponential(1 + 4 * x[:, 0])
    model = xnn.train(x, y, quantile=0.9, **QUICK)
    assert_allclose(model.predict([[0.25], [0.75]]), np.log(10) * np.array([2, 4]), rtol=0.15)
    wanted = metrics.mean_pinball_loss(y, model.predict(x), alpha=0.9)
    assert model.summary["pinball"] == pytest.approx(wanted, rel=0.05)
    assert xnn.train(x[:300] / 2, y[:300], from_=model).outputs.head.quantile == 0.9


@pytest.mark.parametrize(
    "options, message",
    [
        ({"exposure": "years", "loss": "huber"}, "poisson or tweedie"),
        ({"exposure": "age"}, "the exposure is -"),
        ({"exposure": "urban"}, "the exposure is 0"),
        ({"quantile": 0.9, "loss": "poisson"}, "goes with the quantile loss"),
        ({"loss": "tweedie:3"}, "power must be below 2"),
        ({"metric": "pinball", "regression": True}, "for models with the quantile loss"),
        ({"threshold": 0.3, "regression": True}, "a threshold is for two classes"),
        ({"weight": [1, 2]}, "one value for each of 60 rows"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(xnn.XnnError, match=message):
        xnn.train(policies(60), target="claims", **options)


def test_a_weighted_run_with_exposure_resumes(tmp_path, monkeypatch):
    table = policies(400).rename(columns={"cost": "w"}).assign(w=lambda t: t.w // 100)
    options = {"target": "claims", "exposure": "years", "weight": "w", "power": 1.2, **QUICK}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner.Runner, "run", interrupt)
        xnn.train(table, out=tmp_path, **options)
    with pytest.raises(xnn.XnnError, match="holds another run"):
        xnn.train(table.assign(w=table.w + 1), out=tmp_path, resume=True)
    resumed = xnn.train(table, out=tmp_path, resume=True)
    assert_array_equal(resumed.predict(table), xnn.train(table, **options).predict(table))


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_sweep_takes_weights_and_exposure():
    result = xnn.run_sweep(survey(), {"hidden": [()]}, weight="w")
    assert result.ranking[0]["mean"] > 0.4
    table = policies().drop(columns="cost")
    options = {"target": "claims", "exposure": "years", "metric": "deviance"}
    assert xnn.run_sweep(table, {"hidden": [()]}, **options).ranking[0]["mean"] < 1.3


def test_no_bound_of_a_count_is_negative():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 1))
    model = xnn.train(x, random.poisson(np.exp(2 * x[:, 0] - 1)), loss="poisson", recipe="fast")
    assert model.predict_interval(x)[0].min() == 0
