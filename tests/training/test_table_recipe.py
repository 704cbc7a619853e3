"""The parts of the recipe for tables, against literal loops and on every back end."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from problems import STEP_TOLERANCE, assert_close, make_problem
from xnn.model import Inputs
from xnn.training import Recipe
from xnn.training.encoding import BIN_HEIGHT, PRIOR_EXAMPLES, ColumnStatistics, encode_table
from xnn.training.initial import fitted_parameters
from xnn.workflows.plan import make_plan
from xnn.workflows.sources import load_sets
from xnn_backends import Plain

GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "cuda")]
RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("backend", ["strict", "cpu", "emulated", *GPU], indirect=True)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_step_of_it_agrees_on_every_back_end(backend):
    settings = {"input_scale": True, "layer_rates": True, "averaging": 0.5, "weight_decay": 0.5}
    problem = make_problem((37, 34, 3), 33, 70, activation="silu", epsilon=1e-3, **settings)
    problem = replace(problem, ticks=problem.ticks._replace(decay=np.array([1, 0.5, 0.25])))
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE["float64"])


@pytest.mark.parametrize("backend", ["cpu", "emulated", *GPU], indirect=True)
def test_an_ensemble_of_it_agrees_on_every_back_end(backend):
    x = np.where(RANDOM.random((80, 3)) < 0.1, np.nan, RANDOM.normal(size=(80, 3)))
    y, options = np.nansum(x, axis=1), {"folds": 2, "hidden": (8,), "epochs": 2, "epsilon": 1e-3}
    found, wanted = (xnn.train(x, y, device=each, **options) for each in (backend, Plain()))
    assert_allclose(found.predict(x), wanted.predict(x), atol=2e-3)


def test_the_bins_of_an_amount_add_up_to_its_place_among_the_edges():
    x = np.float32([[1], [2], [4], [8], [16], [np.nan]])
    transform, arrays = ColumnStatistics(x, np.arange(6), ["amount"]).encoder(4, linear=False)
    new = np.array([[-5], [1.5], [4], [7], [99], [np.nan]])
    flag, scaled, *bins = transform(np, arrays, new).T
    places = np.interp(new[:5, 0], [1, 2, 4, 8, 16], [-2, -1, 0, 1, 2])
    assert_allclose(sum(bins), BIN_HEIGHT * np.append(places, 0))
    z = np.append((new[:5, 0] - 4) / 6, 0)
    assert_allclose(scaled, z / np.sqrt(1 + (z / 3) ** 2))
    assert flag.tolist() == [0, 0, 0, 0, 0, 1]


def test_a_categorys_mean_target_leaves_out_a_training_rows_own():
    shops, y = RANDOM.integers(150, size=2000), RANDOM.normal(size=(2000, 1))
    data = xnn.load_dataset(pd.DataFrame({"shop": [f"s{n}x" for n in shops]}))
    inputs, seen, _ = encode_table(Inputs.of(data), data.rows, np.arange(2000), y, seed=0)
    standard = (y[:, 0] - y.mean()) / y.std()
    wanted = standard[shops == 7].sum() / (np.sum(shops == 7) + PRIOR_EXAMPLES)
    new = inputs.matrix(pd.DataFrame({"shop": ["s7x", "other", None]}))[:]
    assert_allclose(inputs.prepare(np, new, np.float32)[:, -1], [wanted, 0, 0], atol=1e-6)
    leaked = inputs.prepare(np, data.x, np.float32)[:, -1]
    assert (
        abs(np.corrcoef(seen[:, -1], standard)[0, 1]) < 0.08 < np.corrcoef(leaked, standard)[0, 1]
    )


def test_only_an_amount_whose_values_each_act_in_their_own_way_is_looked_up():
    x = RANDOM.integers(50, size=(3000, 2)).astype(float)
    y = np.sin(x[:, :1] / 8) + RANDOM.normal(size=50)[x[:, 1:].astype(int)]
    inputs, *_ = encode_table(Inputs(2), x, np.arange(3000), y, seed=0)
    assert [lookup.column for lookup in inputs.lookups] == [1]
    exact, near = inputs.prepare(np, np.array([[0, 7], [0, 7.3]]), np.float32)[:, -1]
    assert exact == near != 0


def test_a_fitted_start_has_units_of_variance_one_and_predicts_the_prior():
    x, recipe = RANDOM.normal(3, [0.01, 1, 50], (200, 3)), Recipe(hidden=(6, 5))
    prior = np.array([0.7, 0.2, 0.1])
    parameters = fitted_parameters(recipe, x, prior, "classes", np.random.RandomState(0))
    *hidden, last = recipe.step("classes").objective.network.forward(np, parameters, x)
    assert_allclose(np.concatenate([signals.z.std(axis=0) for signals in hidden]), 1)
    assert_allclose(last.a, np.tile(prior, (200, 1)))


@pytest.mark.parametrize(("columns", "bins"), [(200, 4), (1500, 2), (4100, 0)])
def test_a_wide_table_gets_fewer_bins(columns, bins):
    x = np.random.default_rng(0).normal(size=(12, columns))
    plan = make_plan(load_sets((x, np.arange(12) % 2), {}), {})
    assert plan.recipe.bins == bins
