"""The parts of the recipe for tables, against literal loops and on every back end."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from problems import STEP_TOLERANCE, assert_close, make_problem
from xnn.encoders.categorical import as_columns, fit_target_encoding
from xnn.encoders.numeric import BIN_HEIGHT
from xnn.encoders.table import TableStatistics
from xnn.maths.losses import HEADS
from xnn.model import Inputs
from xnn.preprocessing import sources_after
from xnn.training import Recipe
from xnn.training.initial import fitted_parameters
from xnn.workflows.plan.new_model import make_plan
from xnn.workflows.prepare.reading import read_rows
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
    transform, arrays = TableStatistics(x, np.arange(6), Inputs(1).columns).stage(4, linear=False)
    new = np.array([[-5], [1.5], [4], [7], [99], [np.nan]])
    flag, scaled, *bins = transform(np, arrays, new).T
    places = np.interp(new[:5, 0], [1, 2, 4, 8, 16], [-2, -1, 0, 1, 2])
    assert_allclose(sum(bins), BIN_HEIGHT * np.append(places, 0), rtol=1e-6)
    z = np.append((new[:5, 0] - 4) / 6, 0)
    assert_allclose(scaled, z / np.sqrt(1 + (z / 3) ** 2), rtol=1e-6)
    assert flag.tolist() == [0, 0, 0, 0, 0, 1]


def test_target_encoding_equals_a_literal_loop():
    shops, folds = RANDOM.choice([0.0, 1, 2, 5, np.nan], 200), np.arange(200) % 4
    y = as_columns(RANDOM.normal(size=(200, 1)))
    (transform, arrays), cross_fitted = fit_target_encoding({0: shops}, y, folds, prior=10)

    def mean(rows):
        return y[rows].sum() / (rows.sum() + 10)

    outside = [
        mean((shops == shop) & (folds != fold)) for shop, fold in zip(shops, folds, strict=True)
    ]
    assert_allclose(cross_fitted[:, 0], outside, atol=1e-6)
    new = np.array([[0], [5], [3], [4], [9], [np.nan]])
    wanted = [mean(shops == shop) for shop in new[:, 0]]
    assert_allclose(transform(np, arrays, new)[:, 1], wanted, atol=1e-6)


@pytest.mark.parametrize("spread", [0, 0.3, 1])
def test_means_are_shrunk_by_the_noise_within_categories_over_the_spread_between(spread):
    shops = np.repeat(np.arange(2000.0), 5)
    y = as_columns(
        RANDOM.normal(size=(10_000, 1)) + spread * RANDOM.normal(size=2000).repeat(5)[:, None]
    )
    (_, (_, table)), _ = fit_target_encoding({0: shops}, y, np.arange(10_000) % 5)
    kept = table[1:2001, 0] / y.reshape(2000, 5).mean(axis=1)
    assert_allclose(kept, 5 * spread**2 / (5 * spread**2 + 1), atol=0.06)


def test_only_a_numeric_column_whose_values_each_act_in_their_own_way_is_target_encoded():
    x = RANDOM.integers(50, size=(3000, 2)).astype(float)
    y = np.sin(x[:, 0] / 8) + RANDOM.normal(size=50)[x[:, 1].astype(int)]
    stages = xnn.train(x, y, hidden=4, epochs=1, folds=2, bins=0).members[0].preprocessing
    assert sources_after(stages, np.array(["a", "b"])).tolist() == ["a", "b", "b"]
    transform, arrays = stages[0]
    exact, near = transform(np, arrays, np.array([[0, 7], [0, 7.3]]))[:, -1]
    assert exact == near != 0


def test_a_fitted_start_has_units_of_variance_one_and_predicts_the_prior():
    x, recipe = RANDOM.normal(3, 50, (200, 9)), Recipe(hidden=(6, 5))
    prior = np.array([0.7, 0.2, 0.1])
    parameters = fitted_parameters(
        recipe, x, prior, HEADS["classes"]["log_loss"], np.random.RandomState(0)
    )
    *hidden, last = recipe.step("classes").objective.network.forward(np, parameters, x)
    assert_allclose(np.concatenate([signals.z.std(axis=0) for signals in hidden]), 1)
    assert_allclose(last.a, np.tile(prior, (200, 1)))


@pytest.mark.parametrize(("columns", "bins"), [(200, 4), (1500, 2), (4100, 0)])
def test_a_wide_table_gets_fewer_bins(columns, bins):
    x = np.random.default_rng(0).normal(size=(12, columns))
    _, plan = make_plan(read_rows((x, np.arange(12) % 2), {}), {}, Plain())
    assert plan.recipe.bins == bins


@pytest.fixture(scope="module")
def mixed():
    """Numbers with missing values, categories of 2, 9 and 150 values, and a model of them."""
    random, rows = np.random.default_rng(0), 6000
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    shops = np.minimum(random.geometric(0.02, rows), 150)
    table = table.assign(
        a=table.a.mask(random.random(rows) < 0.1),
        side=random.choice(["left", "right"], rows),
        wood=random.choice([*"abcdefghi", None], rows),
        shop=[f"s{n}x" for n in shops],
    )
    y = table.a.fillna(2) * (shops % 2 - 0.5) + (table.wood == "c") + 0.1 * random.normal(size=rows)
    return table, xnn.train(table, y, recipe="fast")


@pytest.mark.filterwarnings("ignore::xnn.DataWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("backend", ["cpu", "emulated", *GPU], indirect=True)
def test_looking_rows_up_equals_the_dense_form(mixed, backend):
    table, model = mixed
    table = table[:2500].assign(wood=table.wood[:2500].replace("b", "unknown"))
    rows = model.inputs.prepare(np, np.asarray(model.inputs.matrix(table)[:]), np.float32)
    dense = 0
    for member in model.members:
        function, fixed = member.forward(logits=True)
        dense += member.weight * function(np, fixed, member.look_up(np, rows))
    wanted = model.decode(np, dense)[:, 0]
    assert_allclose(replace(model, device=backend).predict(table), wanted, atol=1e-4)


def test_common_values_of_a_large_category_get_rows_of_their_own(mixed):
    assert mixed[1].summary["r2"] > 0.5  # their mean targets alone would give about 0.3


@pytest.mark.parametrize("detail", [0, 1])
def test_a_pair_of_columns_gets_grids_only_for_local_detail(detail):
    random = np.random.default_rng(0)
    x, plots = random.random((12_000, 3)), random.normal(size=(24, 24))
    y = detail * plots[(24 * x[:, 0]).astype(int), (24 * x[:, 2]).astype(int)]
    model = xnn.train(x[:10_000], (y + 0.3 * random.normal(size=12_000))[:10_000], recipe="fast")
    pairs = {getattr(stage.transform, "columns", ()) for stage in model.members[0].preprocessing}
    assert {frozenset(pair) for pair in pairs if pair} == ({frozenset((0, 2))} if detail else set())
    assert model.summary["r2"] > 0.5 if detail else abs(model.summary["r2"]) < 0.01
    assert np.std(model.predict(x[10_000:]) - y[10_000:]) < (0.7 if detail else 0.03)
