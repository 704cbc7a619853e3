"""Whole workflows on a GPU, and with arrays that are on one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn_backends import Plain

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("backend", ["cuda"], indirect=True)]
SMALL = {"hidden": (4,), "epochs": 2, "folds": 2, "bins": 2, "epsilon": 1e-3}
X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
Y = X[:, 0] + 0.5 * X[:, 1]


def test_every_entry_point_takes_arrays_on_the_card(backend):
    x, y = backend.put(X), backend.put(Y)
    wanted = xnn.train(X, Y, device="cpu", **SMALL)
    model = xnn.train(x, y, weight=backend.put(np.ones(60)), device=backend.name, **SMALL)
    assert_allclose(backend.get(model.predict(x)), wanted.predict(X), atol=1e-2)
    assert_allclose(
        backend.get(model.predict_interval(x)[0]), model.predict_interval(X)[0], atol=1e-3
    )
    assert_allclose(model.explain(x), model.explain(X), atol=1e-4)
    assert model.score(x, y) == pytest.approx(model.score(X, Y), abs=1e-4)
    estimator = xnn.TabularRegressor(settings=SMALL, device="cpu").fit(x, y)
    assert estimator.score(x, y) == pytest.approx(wanted.score(X, Y), abs=1e-4)
    swept = xnn.run_sweep((x, y), {"hidden": 4, "epochs": 2}, device="cpu")
    assert swept.results == xnn.run_sweep((X, Y), {"hidden": 4, "epochs": 2}, device="cpu").results


def test_a_forecaster_with_categories_and_an_exposure_agrees_with_the_cpu(backend):
    table = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=60), "years": 1 + X[:, 2] ** 2}
    )
    table = table.assign(wood=np.resize(list("abcde"), 60), target=np.exp(Y).round())
    options = {"loss": "tweedie", "exposure": "years", "time": "day", **SMALL}
    found, wanted = (xnn.train(table[:50], device=one, **options) for one in (backend, Plain()))
    assert found.specialists
    assert_allclose(found.predict(table), wanted.predict(table), rtol=2e-2)
    on_card = found.predict(backend.put(np.asarray(found.inputs.matrix(table))))
    assert_allclose(backend.get(on_card), found.predict(table), rtol=1e-4)
