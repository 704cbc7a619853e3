"""Learning from text, from sparse matrices, and from few rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import xnn
from xnn.encoders.components import Reduction, fit_components
from xnn.export import export_onnx
from xnn.workflows.plan.new_model import make_plan
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.run.runner import Runner
from xnn.workflows.run.store import Store
from xnn_backends import get_backend

FILLER = [a + b + c for a in "bdkmtpvz" for b in ("a", "ee", "ou", "i") for c in "lnrs"]
QUICK = {"recipe": "fast"}


def reviews(rows, seed=0, good="superb", bad="<script>awful", filler=FILLER, space=" "):
    random = np.random.default_rng(seed)
    liked = random.random(rows) < 0.5
    words = np.c_[random.choice(filler, (rows, 5)), np.where(liked, good, bad)]
    texts = [space.join(row) for row in random.permuted(words, axis=1)]
    table = pd.DataFrame({"review": texts, "price": random.normal(size=rows)})
    return table, np.where(liked, "yes", "no")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("text")
    xnn.train(*reviews(400), out=out, **QUICK)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return xnn.load(folder / "model.safetensors")


def test_a_saved_model_reads_new_text_one_record_or_many(model):
    table, y = reviews(2000, seed=1)
    table.loc[0, "review"] = None
    assert model.score(table, y) > 0.98
    each = [model.predict_proba(record)[0] for record in table[:4].to_dict("records")]
    assert_allclose(each, model.predict_proba(table)[:4], atol=1e-5)
    assert model.predict({"review": "SUPERBLY", "price": 0}) == "yes"
    assert b"superb" not in model.to_bytes()


def test_explanations_credit_the_text(model):
    table, _ = reviews(20, seed=2)
    shares = model.explain(table)[:, 1]
    assert list(model.inputs.sources) == ["review", "price"]
    # The price gets some share: explanations start from an empty text, where nothing outweighs it.
    assert abs(shares[:, 0]).mean() > 3 * abs(shares[:, 1]).mean()
    assert np.ptp(model.predict_proba(table)[:, 1] - shares.sum(axis=1)) < 1e-4
    assert model.input_gradients(table).shape == (20, 2, 1)


def test_the_report_lists_the_words_as_text(folder):
    page = (folder / "report.html").read_text("utf-8")
    words = page[page.index("Which words matter") :]
    assert ">superb," in words and "&lt;," in words and "<script>awful" not in page


def test_export_names_the_text_column(model, tmp_path):
    pytest.importorskip("ndonnx")
    with pytest.raises(xnn.XnnError, match="'review' is read as text"):
        export_onnx(model, tmp_path / "model.onnx")


def test_fine_tuning_learns_what_known_words_now_mean(folder, model):
    table, y = reviews(400, seed=3, good="<script>awful", bad="superb")
    tuned = xnn.train(table, y, from_=folder / "model.safetensors", epochs=40, rate=0.02)
    assert model.score(table, y) < 0.1 and tuned.score(table, y) > 0.9


def test_later_dates_are_answered_from_the_text_too():
    table, y = reviews(500)
    table["day"] = pd.date_range("2020-01-01", periods=500)
    model = xnn.train(table[:400], y[:400], time="day", **QUICK)
    assert model.specialists and model.score(table[400:], y[400:]) > 0.95


def test_a_sweep_of_chinese_text_alone():
    filler = [chr(0x4E00 + 7 * n) for n in range(100)]
    table, y = reviews(300, good="好吃", bad="难吃", filler=filler, space="")
    assert xnn.train(table[["review"]], y, hidden=32, **QUICK).summary["accuracy"] > 0.95
    swept = xnn.run_sweep((table[["review"]], y), {"hidden": [(), (8,)]})
    assert swept.model.score(table, y) > 0.95


@pytest.mark.filterwarnings("ignore::xnn.DataWarning")
def test_an_unseen_job_title_lands_near_its_like():
    random = np.random.default_rng(0)
    titles = [f"{rank} {field}" for rank in ("senior", "junior") for field in FILLER[:60]]
    jobs = pd.DataFrame({"job": random.choice(titles, 900)})
    pay = 50 + 30 * jobs.job.str.startswith("senior") + random.normal(size=900)
    model = xnn.train(jobs, pay, weight=random.random(900), **QUICK)
    high, low = model.predict([{"job": "Senior-clerk"}, {"job": "juniors clerk"}])
    assert high > 70 and low < 60


def test_meaningless_text_scores_at_chance_and_does_no_harm():
    table, _ = reviews(600)
    random = np.random.default_rng(1)
    coin = xnn.train(table[["review"]], random.choice(["a", "b"], 600), **QUICK).summary
    assert 0.68 < coin["log_loss"] < 0.7
    y = table.price + 0.3 * random.normal(size=600)
    with_text, without = (xnn.train(x, y, **QUICK).summary for x in (table, table[["price"]]))
    assert with_text["rmse"] < 1.02 * without["rmse"]


def test_a_sparse_matrix_too_large_to_fill_out():
    random = np.random.default_rng(0)
    columns = random.choice(random.choice(10**9, 200), (800, 8))
    effects = random.normal(size=997)[columns % 997]
    values = random.normal(size=(800, 8))
    x = sparse.csr_array((values.ravel(), columns.ravel(), 8 * np.arange(801)), (800, 10**9))
    y = (effects * values).sum(axis=1)
    estimator = xnn.TabularRegressor(**QUICK).fit(x[:700], y[:700])
    assert estimator.score(x[700:], y[700:]) > 0.8
    assert_array_equal(estimator.predict(x[700:].tocoo()), estimator.predict(x[700:]))


@pytest.mark.parametrize("kind", ["text", "wide"])
def test_held_out_targets_change_no_member_that_is_scored_on_them(kind):
    x, y = reviews(60)
    x = x if kind == "text" else np.random.default_rng(0).normal(size=(60, 70))
    folds = list(KFold(2).split(y))
    options, cpu = {"folds": folds, "epochs": 2}, get_backend("cpu")

    def first_fold(labels):
        rows, plan = make_plan(read_rows((x, labels), options), options, cpu)
        trials = [trial for trial in plan.trials if trial.split.held[0] == 0]
        fits = Runner.of(rows, cpu, Store("train", None)).run(trials)
        return [fit.held_logits.tobytes() for fit in fits]

    assert first_fold(y) == first_fold(np.r_[y[:30][::-1], y[30:]])


def test_components_are_those_of_scikit_learn():
    x = np.random.default_rng(0).normal(size=(40, 60)).astype(np.float32)
    transform, arrays = fit_components(x, x[:, :1], Reduction(5))
    wanted = PCA(5, whiten=True).fit_transform(x) * np.sqrt(40 / 39)
    assert_allclose(abs(transform(np, arrays, x)), abs(wanted), atol=1e-3)


def test_spectra_are_learnt_as_well_as_by_ridge(tmp_path):
    random = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 6, 60) - np.arange(6)[:, None]) ** 2))
    amounts = random.normal(size=(400, 6)) * [30, 10, 0.1, 10, 3, 1]
    x, y = amounts @ peaks + 0.01 * random.normal(size=(400, 60)), amounts[:, 2]
    xnn.train(x[:100], y[:100]).save(tmp_path / "model")
    model, ridge = xnn.load(tmp_path / "model"), RidgeCV(np.logspace(-6, 2)).fit(x[:100], y[:100])
    assert model.score(x[100:], y[100:]) > ridge.score(x[100:], y[100:]) - 0.01
    assert model.input_gradients(x[:1])[0, 0] @ peaks[2] == pytest.approx(1, abs=0.2)


@pytest.mark.filterwarnings("ignore::xnn.DataWarning")
def test_few_rows_of_noise_give_no_confidence():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(1060, 200)), random.integers(2, size=60)
    model = xnn.train(x[:60], y)
    assert model.summary["log_loss"] > 0.6
    assert -np.log(model.predict_proba(x[60:])).mean() < 0.78
