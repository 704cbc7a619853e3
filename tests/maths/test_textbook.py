"""The maths against things that share no code with it: the examples and finite differences."""

import numpy as np
import pytest

from problems import (
    CLASSIC,
    HIDDEN_ACTIVATIONS,
    OPTIMIZERS,
    TASKS_AND_LOSSES,
    Strict,
    assert_close,
    by_the_textbook,
    make_problem,
    random_problem,
    with_bias_weight,
)
from xnn.maths.network import Layer, Parameters
from xnn.maths.noise import uniform_like
from xnn.maths.optimizers import Averaged, Descent, Tick
from xnn.maths.schedules import cosine, one_cycle
from xnn_backends import Plain
from xnn_backends.cpu.backend import Cpu
from xnn_backends.tree import leaves, rebuild

BACKENDS = pytest.mark.parametrize("backend", [Plain(), Cpu(always=True)], ids=["plain", "cpu"])


@BACKENDS
@pytest.mark.parametrize("sizes", [(21, 1), (6, 5, 3)], ids=["perceptron", "back-propagation"])
def test_single_steps_follow_the_rule_weight_by_weight(backend, sizes):
    problem = make_problem(sizes, 1, 60, "labels", **CLASSIC)
    state, _ = problem.solve(backend)
    for layer, expected in zip(state.parameters.layers, by_the_textbook(problem), strict=True):
        np.testing.assert_allclose(with_bias_weight(layer), expected, atol=1e-13)


@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
@pytest.mark.parametrize(("task", "loss"), TASKS_AND_LOSSES)
def test_gradients_match_finite_differences(activation, task, loss):
    smoothing = 0 if task == "values" else 0.1
    problem = make_problem(
        (4, 6, 5, 3), task=task, loss=loss, activation=activation, weighted=True,
        alpha=0.3, dropout=0.25, label_smoothing=smoothing,
    )  # fmt: skip
    layers, mask = problem.state.parameters.layers, np.arange(10)[:, None] < 8

    def objective(layers):
        return problem.step.objective(np, Parameters(layers), problem.examples, mask, np.uint32(5))

    def nudged(depth, part, place, amount):
        copy = [Layer(w.copy(), b.copy()) for w, b in layers]
        copy[depth][part][place] += amount
        return objective(copy)[0]

    for depth, gradients in enumerate(objective(layers)[1].layers):
        for part, gradient in enumerate(gradients):
            for place in np.ndindex(gradient.shape):
                rise = nudged(depth, part, place, 1e-6) - nudged(depth, part, place, -1e-6)
                assert gradient[place] == pytest.approx(rise / 2e-6, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("device", "dtype"), [("device1", "float64"), ("no_float64", "float32")])
def test_the_maths_keeps_to_the_standard_and_to_its_device(seed, device, dtype):
    problem = random_problem(seed, dtype, widest=12)
    assert_close(problem.solve(Strict(device)), problem.solve(Plain()), 1e-6)


def test_weight_decay_shrinks_weights_and_spares_biases():
    plain, decayed = (make_problem(batch=10, weight_decay=decay) for decay in (0, 0.5))
    (without, _), (with_decay, _) = plain.solve(Plain()), decayed.solve(Plain())
    for start, one, other in zip(
        plain.state.parameters.layers,
        without.parameters.layers,
        with_decay.parameters.layers,
        strict=True,
    ):
        np.testing.assert_allclose(one.weights - other.weights, 0.02 * 0.5 * start.weights)
        np.testing.assert_array_equal(one.biases, other.biases)


def test_noise_is_uniform_and_unrelated_between_keys_and_neighbours():
    first, second = (uniform_like(np, np.zeros((300, 200)), np.uint32(key)) for key in (1, 2))
    counts, _ = np.histogram(first, bins=10, range=(0, 1))
    np.testing.assert_allclose(counts, 6000, rtol=0.05)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02


def test_schedules_pass_through_their_corners():
    np.testing.assert_allclose(cosine(np, np.array([0, 0.5, 1])), [1, 0.5, 0], atol=1e-15)
    corners = one_cycle(np, np.array([0, 0.25, 0.625, 1]))
    np.testing.assert_allclose(corners, [0.04, 1, 0.5, 0], atol=1e-15)


def test_the_input_scales_gradient_matches_finite_differences():
    problem = make_problem(input_scale=True, activation="tanh")
    parameters = problem.state.parameters._replace(scale=np.linspace(-1, 2, 7))

    def objective(parameters):
        return problem.step.objective(np, parameters, problem.examples, np.ones((10, 1), bool))

    random = np.random.default_rng(0)
    for _ in range(5):
        direction = [random.normal(size=array.shape) for array in leaves(parameters)]
        above, below = (
            objective(
                rebuild(parameters, map(np.add, leaves(parameters), [h * d for d in direction]))
            )[0]
            for h in (1e-6, -1e-6)
        )
        slope = sum(map(np.vdot, leaves(objective(parameters)[1]), direction))
        assert slope == pytest.approx((above - below) / 2e-6, abs=1e-7)


def test_each_group_moves_at_its_own_rate():
    usual, grouped = (
        make_problem(batch=10, input_scale=True, layer_rates=flag, **OPTIMIZERS["descent"])
        for flag in (False, True)
    )
    ends = (leaves(problem.solve(Plain())[0].parameters) for problem in (usual, grouped))
    factors = [16 / 7**0.5, 4.8, 48 / 5**0.5, 4.8, 64]
    for start, one, other, factor in zip(
        leaves(usual.state.parameters), *ends, factors, strict=True
    ):
        np.testing.assert_allclose(other - start, factor * (one - start), atol=1e-12)


def test_averaging_is_a_mean_at_first_and_then_a_moving_average():
    optimizer, w, slots, seen = Averaged(Descent(), 3), np.zeros(1), (np.zeros(1),), []
    for number in range(1, 6):
        w, slots = optimizer.update(np, w, np.array([number**2]), slots, Tick(1.0, number, 0))
        seen.append((w[0], slots[0][0]))
    assert seen[2][1] == pytest.approx(np.mean([w for w, _ in seen[:3]]))
    assert seen[4][1] == pytest.approx(2 / 3 * seen[3][1] + 1 / 3 * seen[4][0])
