"""Every kind of data and every workflow, trained, scored and predicted on a GPU and on the CPU.

The thresholds under which work stays on the CPU are lowered, so that small data takes the ways of
large data. Each case returns a model and the data to ask it about.
"""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import xnn
from tiny_minilm import BAD, GOOD, write_model
from xnn.arrays import on_host
from xnn.training.series import SeriesFeed
from xnn_backends import Plain
from xnn_backends.cpu.backend import Cpu

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error::RuntimeWarning")]

ROWS = 64
ONE = {"hidden": (4,), "epochs": 2, "batch_size": 16, "epsilon": 1e-3, "bins": 2}
FOLDS = ONE | {"folds": 2}
X = np.random.default_rng(0).normal(size=(ROWS, 2)).astype(np.float32)
Y = X[:, 0] + 0.5 * X[:, 1]
LABELS = np.where(Y > 0, "yes", "no")
TABLE = pd.DataFrame({"a": X[:, 0], "wood": np.resize(list("vwxyz"), ROWS), "target": Y})


def trained(run, table, **options):
    return xnn.train(table, device=run.device, **FOLDS | options), table


def categories(run):
    return trained(run, TABLE.assign(a=TABLE.a.where(X[:, 1] < 1), target=LABELS))


def streamed_encoding(run):
    run.patch("xnn.training.encoded.MOST_WHOLE_BYTES", 0)
    return categories(run)


def dates_and_groups(run):
    table = TABLE.assign(day=pd.date_range("2024-01-01", periods=ROWS))
    table = table.assign(wood=[f"w{n % 8}" for n in range(ROWS)])
    model, _ = trained(run, table, time="day", group="wood")
    assert model.specialists
    later = table.assign(day=table.day + pd.Timedelta(days=30))
    return model, later.assign(wood=later.wood.where(Y > 0, "new"))


def year_and_month(run):
    table = TABLE.assign(year=2015 + np.arange(ROWS) // 12, month=1 + np.arange(ROWS) % 12)
    model, _ = trained(run, table, time=["year", "month"])
    return model, table.assign(year=table.year + 2)


def missing_targets(run):
    table = TABLE.assign(other=np.where(X[:, 1] < 0.5, X[:, 1], np.nan))
    return trained(run, table, target=["target", "other"])


def forecast(run):
    briefly = {"MOST_VISITS": 1, "FEW_VISITS": 0, "SAMPLE_ROWS": ROWS}
    for name, value in (briefly | {"SeriesFeed": partial(SeriesFeed, count=ROWS)}).items():
        run.patch(f"xnn.training.series.{name}", value)
    shop, day = np.indices((8, 40)).reshape(2, -1)
    level = np.random.default_rng(0).normal(0, 0.05, (8, 40)).cumsum(axis=1).ravel()
    table = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")})
    table = table.assign(shop=[f"s{n}" for n in shop], target=np.exp(level) * (5 + day % 7))
    options = {"horizon": 2, "hidden": (4,), "epochs": 1, "epsilon": 1e-3}
    model = xnn.train(table[day < 38], device=run.device, **options)
    assert model.forecaster
    return model, table[day >= 38]


def reviews():
    words = np.random.default_rng(0).choice(["the", "film", "was", "a", "long", "one"], (ROWS, 5))
    said = [" ".join([*some, "good" if y > 0 else "bad"]) for some, y in zip(words, Y, strict=True)]
    return pd.DataFrame({"review": said, "target": LABELS})


def text(run):
    return trained(run, reviews(), text="review")


def text_in_one_network(run):
    table, options = reviews(), ONE | {"text": "review", "validation_fraction": 0.25}
    return xnn.train(table, device=run.device, **options), table


def sentence_features(run):
    pytest.importorskip("tokenizers")
    (folder := run.folder / "tiny").mkdir(exist_ok=True)
    write_model(folder)
    said = [(GOOD if y > 0 else BAD)[n % 3] for n, y in enumerate(Y)]
    table = pd.DataFrame({"review": said, "target": LABELS})
    return trained(run, table, text="review", features=str(folder))


def sparse_matrix(run):
    x = sparse.random(ROWS, 110, 0.03, "csr", np.float32, np.random.default_rng(0))
    return xnn.train(x, LABELS, device=run.device, **FOLDS), x, LABELS


def pictures(run):
    x = np.random.default_rng(0).integers(200, size=(ROWS, 8, 8), dtype=np.uint8)
    x[Y > 0, :4] += 50
    options = {"hidden": (4,), "epochs": 2, "epsilon": 1e-3, "features": "pixels", "distort": 1}
    return xnn.train(x, LABELS, device=run.device, **options), x, LABELS


def sweep(run):
    grid = ONE | {"rate": [0.01, 0.03]}
    return xnn.run_sweep(TABLE, grid, target="target", device=run.device).model, TABLE


def fine_tuning(run):
    model, table = categories(run)
    new = table.assign(a=table.a + 0.1)
    return xnn.train(new, from_=model, epochs=2, device=run.device), new


def table_in_parts(run):
    run.patch("xnn.workflows.large.sample.MOST_WHOLE_BYTES", 100)
    run.patch("xnn.workflows.large.sample.SAMPLE_ROWS", (48, 48))
    run.patch("xnn.workflows.large.disk.BLOCK_BYTES", 400)
    TABLE.to_csv(path := run.folder / "table.csv", index=False)
    model, _ = trained(run, path)
    assert any("parts" in str(note) for note in model.summary["notes"])
    return model, TABLE


def arrays_on_the_card(run):
    x, y, weight = map(run.device.put, (X, Y, 1 + X[:, 0] ** 2))
    return xnn.train(x, y, weight=weight, device=run.device, **FOLDS), x, y, weight


def early_stopping(run):
    x, y = map(run.device.put, (X, Y))
    options = {"max_iter": 2, "early_stopping": True, "random_state": 0, "epsilon": 1e-3}
    return (
        xnn.MLPRegressor(hidden_layer_sizes=4, device=run.device, **options).fit(x, y).model_,
        x,
        y,
    )


CASES = [
    *(categories, streamed_encoding, dates_and_groups, year_and_month, missing_targets, forecast),
    *(text, text_in_one_network, sentence_features, sparse_matrix, pictures),
    *(sweep, fine_tuning, table_in_parts, arrays_on_the_card, early_stopping),
]


def answers(model, data, *labels):
    predict = model.predict if model.classes is None else model.predict_proba
    return on_host(predict(data)), model.score(data, *labels)


@pytest.mark.filterwarnings("ignore::xnn.DataWarning", "ignore:Stochastic Optimizer")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("backend", ["cuda", "cupy"], indirect=True)
def test_a_gpu_gives_the_answers_of_the_cpu(case, backend, monkeypatch, tmp_path):
    monkeypatch.setattr("xnn.training.training_set.LEAST_GPU_WORK", 0)
    monkeypatch.setattr("xnn.model.model.FEW_ROWS", 0)
    monkeypatch.setenv("XNN_SCRATCH", str(tmp_path))

    def on(device):
        return case(SimpleNamespace(device=device, patch=monkeypatch.setattr, folder=tmp_path))

    reference, *on_the_host = on(Plain())
    wanted, wanted_score = answers(reference, *on_the_host)
    for method in ("loop", "map"):  # so that any work that is left to the CPU fails
        monkeypatch.setattr(Cpu, method, None)
    model, *data = on(backend)
    found, score = answers(replace(model, device=backend), *data)
    assert np.ptp(wanted) > 0
    assert_allclose(found, wanted, atol=0.02 * np.ptp(wanted))
    assert score == pytest.approx(wanted_score, abs=0.04)
