"""`input_gradients` against finite differences of the model's own predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xnn
from xnn.preprocessing import standardiser
from xnn.training import Recipe, fit
from xnn_backends import Plain
from xnn_backends.tree import map_leaves

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "load": RANDOM.uniform(1e3, 5e3, 300),
        "wood": RANDOM.choice(["ash", "elm"], 300),
        "clock": 1.7e9 + RANDOM.uniform(0, 50, 300),
        "cut": pd.date_range("2024-01-01", periods=300),
    }
)
SIGNAL = (TABLE.load / 2e3 + (TABLE.clock - 1.7e9) / 25 + (TABLE.wood == "ash")).to_numpy()
GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "cuda")]


def in_float64(model):
    def widened(member):
        stages = tuple(stage.astype(np.float64) for stage in member.preprocessing)
        parameters = map_leaves(lambda array: array.astype(np.float64), member.parameters)
        return replace(member, parameters=parameters, preprocessing=stages)

    return replace(model, members=tuple(map(widened, model.members)))


def predicted(model, data):
    values = model.predict(data) if model.classes is None else model.predict_proba(data)
    return values.reshape(len(values), -1)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (SIGNAL, {}),
        (np.column_stack([np.exp(2 * SIGNAL), -SIGNAL]), {}),
        (SIGNAL, {"loss": "poisson"}),
        (SIGNAL > 3, {}),
        (np.digitize(SIGNAL, [2.5, 3.5]), {}),
        (np.digitize(SIGNAL, [2.5, 3.5]), {"loss": "squared_error", "refit": False}),
    ],
)
def test_through_a_tables_encoding_and_ensemble(y, options):
    model = in_float64(xnn.train(TABLE[:250], y[:250], recipe="fast", epochs=5, **options))
    new, step = TABLE[250:], 2.0**-14
    found = model.input_gradients(new)
    assert list(model.inputs.amounts) == ["load", "clock"]
    for column, name in enumerate(model.inputs.amounts):
        above, below = (
            predicted(model, new.assign(**{name: new[name] + h})) for h in (step, -step)
        )
        wanted = (above - below) / (2 * step)
        assert abs(wanted).max() > 0
        assert_allclose(found[..., column], wanted, rtol=1e-4, atol=1e-5 * abs(wanted).max())


def test_through_a_mean_of_outputs_and_a_standardiser():
    x, y = RANDOM.normal(5, [1, 30, 0.1], (40, 3)), np.arange(40) % 3
    stages, recipe = [standardiser(x)], Recipe(hidden=(6, 5), activation="tanh", epochs=3)
    first, second = (fit(recipe, x, y, seed=seed, preprocessing=stages)[0] for seed in (0, 1))
    model = replace(first, members=(*first.members, replace(second.members[0], weight=3.0)))
    moves = [predicted(model, x + h) - predicted(model, x - h) for h in 1e-6 * np.eye(3)]
    assert_allclose(model.input_gradients(x), np.stack(moves, axis=2) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("backend", ["cpu", "emulated", *GPU], indirect=True)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_on_every_back_end(backend):
    model = in_float64(xnn.train(TABLE, SIGNAL, folds=2, hidden=(9,), epochs=2, device="cpu"))
    table = TABLE.assign(load=TABLE.load.mask(TABLE.index == 3))
    found, wanted = (
        replace(model, device=each).input_gradients(table) for each in (backend, Plain())
    )
    assert_allclose(found, wanted, atol=1e-9)
    assert found[3, 0, 0] == 0 != found[3, 0, 1]


def test_image_features_are_refused():
    model = xnn.train(RANDOM.random((20, 8, 8)), np.arange(20) % 2, features="edges", epochs=1)
    with pytest.raises(xnn.XnnError, match="image features"):
        model.input_gradients(RANDOM.random((2, 8, 8)))


def test_the_gradient_by_a_flag_is_its_effect():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"garage": random.integers(2, size=500), "area": random.uniform(30, 200, 500)}
    )
    model = xnn.train(table, 5000 * table.garage + 100 * table.area, recipe="fast")
    gradients = model.input_gradients(pd.DataFrame({"garage": [0, 1], "area": 99.5}))
    assert_allclose(gradients[:, 0, 0], 5000, rtol=0.03)
