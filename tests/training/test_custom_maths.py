"""A user's own losses and optimizers, and the check of their derivatives."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import xnn
from problems import STEP_TOLERANCE, assert_close, make_problem
from xnn.maths.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from xnn.maths.losses import HEADS
from xnn.training import Recipe, fit
from xnn_backends import Plain

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 2))
Y = X[:, 0] + RANDOM.normal(size=3000) * (1 + (X[:, 1] > 0))
GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "cuda")]


def lion_step(xp, w, gradient, slots, tick):
    (mean,) = slots
    return w - tick.rate * xp.sign(0.9 * mean + 0.1 * gradient), (0.99 * mean + 0.01 * gradient,)


LION = xnn.Optimizer("lion", lion_step, slot_count=1)
QUANTILE = xnn.Loss(
    "quantile",
    lambda xp, a, y: xp.maximum(0.9 * (y - a), 0.1 * (a - y)),
    lambda xp, a, y: xp.where(a < y, -0.9, 0.1),
)


@pytest.mark.parametrize("backend", ["cpu", "emulated", *GPU], indirect=True)
@pytest.mark.parametrize("dtype", STEP_TOLERANCE)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_they_compile_for_every_back_end(backend, dtype):
    problem = make_problem((9, 7, 2), task="values", dtype=dtype, loss=QUANTILE, solver=LION)
    assert_close(problem.solve(backend), problem.solve(Plain()), STEP_TOLERANCE[dtype])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_quantile_loss_finds_its_quantile(tmp_path):
    models = [
        xnn.train(X, Y, loss=QUANTILE, recipe="fast", out=tmp_path),
        xnn.train(X, Y, loss=QUANTILE, solver=LION, rate=1e-3, epochs=15, refit=False),
        xnn.MLPRegressor(QUANTILE, solver=LION, max_iter=60, random_state=0).fit(X, Y),
    ]
    for model in models:
        assert np.mean(model.predict(X) > Y) == pytest.approx(0.9, abs=0.02)


def test_a_copy_of_a_built_in_loss_or_optimizer_trains_alike():
    def momentum(xp, w, gradient, slots, tick):
        velocity = 0.9 * slots[0] - tick.rate * gradient
        return w + velocity, (velocity,)

    log_loss = xnn.Loss("mine", lambda xp, a, y: -y * xp.log(a), lambda xp, a, y: -y / a)
    recipe = Recipe(hidden=(5,), solver="sgd", nesterov=False, rate=0.1, epochs=2)
    own = replace(recipe, loss=log_loss, solver=xnn.Optimizer("mine", momentum, 1))
    found, wanted = (fit(each, X, np.digitize(Y, [-1, 1]))[0] for each in (own, recipe))
    assert_allclose(found.predict_proba(X), wanted.predict_proba(X), atol=1e-9)


def test_an_optimizer_that_drops_a_slot_is_named():
    forgetful = xnn.Optimizer("forgetful", lambda xp, w, gradient, slots, tick: (w, ()), 1)
    with pytest.raises(xnn.XnnError, match="'forgetful' must return"):
        fit(Recipe(solver=forgetful), X, Y > 0)


def leaky(xp, z):
    return xp.where(z > 0, z, 0.01 * z)


@pytest.mark.parametrize(
    ("settings", "culprit"),
    [
        (
            {
                "activation": xnn.Activation(
                    "tanh", ACTIVATIONS["tanh"].forward, lambda xp, z, a: 1 - a
                )
            },
            "activation 'tanh'",
        ),
        (
            {
                "activation": [
                    "relu",
                    xnn.Activation("leaky", leaky, ACTIVATIONS["relu"].derivative),
                ]
            },
            "activation 'leaky'",
        ),
        (
            {"loss": replace(QUANTILE, derivative=lambda xp, a, y: xp.where(a < y, 0.9, -0.1))},
            "loss 'quantile'",
        ),
        (
            {"loss": xnn.Loss("square", lambda xp, a, y: (a - y) ** 2, lambda xp, a, y: a - y)},
            "loss 'square'",
        ),
    ],
)
def test_a_wrong_derivative_is_named(settings, culprit):
    with pytest.raises(xnn.XnnError, match=f"derivative of the {culprit} is .*check=False"):
        fit(Recipe(hidden=(4, 4), **settings), X, Y, regression=True)


def test_right_derivatives_pass_with_their_kinks_and_a_meant_difference_is_allowed():
    copies = [ACTIVATIONS[name]._replace(name=f"my {name}") for name in HIDDEN_ACTIVATIONS]
    through = xnn.Activation("sign", lambda xp, z: xp.sign(z), lambda xp, z, a: 1.0, check=False)
    recipes = [Recipe(hidden=(3,), activation=g) for g in (*copies, through)]
    recipes += [Recipe(loss=one.loss) for one in HEADS["values"].values() if one.takes_any_value]
    for recipe in recipes:
        _, progress = fit(replace(recipe, epochs=1), X[:50], Y[:50], regression=True)
        assert progress.epoch == 1


def test_a_loss_may_see_the_targets_own_units():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 1))
    y = 1000 * np.exp(x[:, 0] / 2 + random.normal(size=1500))
    mape = xnn.Loss(
        "mape",
        lambda xp, a, y: xp.abs((a - y) / y),
        lambda xp, a, y: xp.sign(a - y) / xp.abs(y),
        own_units=True,
    )
    with warnings.catch_warnings(action="error"):  # it is compiled too
        own, usual = (xnn.train(x, y, loss=loss, recipe="fast").predict(x) for loss in (mape, None))
    assert np.mean(abs(own / y - 1)) < 0.7 and np.mean(abs(usual / y - 1)) > 1.5
