"""The members of a table's ensemble: whitened inputs, bins that start at zero, and heats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.encoders.inputs import without_bins
from xnn.encoders.table import TableStatistics
from xnn.encoders.whitening import DEVIATION, Whitening, with_whitening, without_whitening
from xnn.maths.network import Layer, Parameters
from xnn.model import Inputs
from xnn.preprocessing import chain
from xnn.workflows.run.runner import Runner

pytestmark = pytest.mark.filterwarnings("ignore::xnn.errors.DataWarning")


def encoded(stages, x):
    function, arrays = chain(stages)
    return function(np, arrays, x)


def nearly_alike(rows, seed):
    """Four columns that differ little, one with gaps, and a target that is a difference."""
    random = np.random.default_rng(seed)
    x = np.float32(random.normal(size=(rows, 1)) + 0.05 * random.normal(size=(rows, 4)))
    y = np.sin(20 * (x[:, 0] - x[:, 1]))
    x[::7, 3] = np.nan
    return x, y


def table_stage(x, bins):
    return TableStatistics(x, np.arange(len(x)), Inputs(x.shape[1]).columns).stage(bins, False)


def test_whitened_components_are_uncorrelated_and_of_one_size():
    x, _ = nearly_alike(500, 0)
    components = encoded(with_whitening([table_stage(x, 3)], x, 4), x)[:, -4:]
    assert_allclose(np.cov(components.T) / DEVIATION**2, np.eye(4), atol=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_a_network_answers_the_same_once_its_components_are_folded_in(seed):
    (x, _), random = nearly_alike(300, seed), np.random.default_rng(seed)
    stages, new = with_whitening([plain := table_stage(x, 3)], x, 4), 9 * nearly_alike(50, 9)[0]
    inputs = encoded(stages, new)
    weights, scale = random.normal(size=(inputs.shape[1], 5)), random.normal(size=inputs.shape[1])
    folded_stages, folded = without_whitening(
        stages, Parameters((Layer(weights, np.ones(5)),), scale)
    )
    [(own_weights, biases)] = folded.layers
    assert_allclose(encoded(folded_stages, new), encoded([plain], new))
    found = encoded(folded_stages, new) * folded.scale @ own_weights + biases
    assert_allclose(found, inputs * scale @ weights + 1, atol=1e-3)


def test_a_small_difference_of_columns_is_learnt_and_the_model_holds_no_components():
    (x, y), (new, wanted) = nearly_alike(2000, 0), nearly_alike(500, 1)
    model, plain = xnn.train(x, y, recipe="fast"), xnn.train(x, y, recipe="fast", refit=False)
    assert np.std(model.predict(new) - wanted) < 0.5 * np.std(plain.predict(new) - wanted)
    stages = [stage for member in model.members for stage in member.preprocessing]
    assert not any(isinstance(stage.transform, Whitening) for stage in stages)


def test_without_bins_the_other_inputs_are_left():
    x, _ = nearly_alike(100, 0)
    stages, is_left = without_bins([binned := table_stage(x, 5)])
    assert_allclose(encoded(stages, x), encoded([table_stage(x, 0)], x))
    assert_allclose(encoded(stages, x), encoded([binned], x)[:, is_left])


def borehole(rows, seed):
    """The flow of water through a borehole (Harper and Gupta, 1983), without noise."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    x = np.random.default_rng(seed).uniform(low, high, (rows, 8))
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = x.T
    log = np.log(reach / radius)
    resistance = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return x, 2 * np.pi * upper * (upper_head - lower_head) / (log * resistance)


def test_a_smooth_function_gets_the_network_without_bins():
    model, (new, wanted) = xnn.train(*borehole(200, 2)), borehole(1000, 9)
    assert "8-32-32-1" in {member.structure for member in model.members}
    assert np.sqrt(np.mean((model.predict(new) - wanted) ** 2)) < 0.7


def test_a_challenger_that_does_not_help_is_trained_on_a_third_of_the_folds(monkeypatch):
    trained, fit = [], Runner.fit

    def noting(self, trial, *others, **named):
        trained.append(trial.recipe.hidden)
        return fit(self, trial, *others, **named)

    monkeypatch.setattr(Runner, "fit", noting)
    x = np.random.default_rng(0).uniform(size=(1500, 2))
    model = xnn.train(x, np.sin(60 * x[:, 0]) + x[:, 1])
    assert (trained.count((96, 48)), trained.count((32, 32))) == (6, 2)
    assert all(len(member.layers[0].biases) != 32 for member in model.members)


@pytest.mark.parametrize("recipe", ["default", "best"])
def test_noise_scores_at_chance(recipe):
    x, _ = nearly_alike(900, 0)
    model = xnn.train(x, np.random.default_rng(1).normal(size=900), recipe=recipe)
    assert abs(model.summary["r2"]) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_counts_of_one_two_valued_column_do_not_diverge(seed):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": random.choice(["a", "b"], 200)})
    table["visits"] = random.poisson(
        np.where(table.shop == "a", 400, 300) * random.gamma(5, 0.2, 200)
    )
    model = xnn.train(table, target="visits", loss="poisson", recipe="fast", seed=seed)
    assert_allclose(model.predict(table), table.groupby("shop").visits.transform("mean"), rtol=0.1)
