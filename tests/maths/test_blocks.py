"""One example a step in blocks, against the textbook's loop and against single steps."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest
from emulated_cupy import emulated

from problems import (
    CLASSIC,
    HIDDEN_ACTIVATIONS,
    OPTIMIZERS,
    STEP_TOLERANCE,
    TASKS_AND_LOSSES,
    assert_close,
    by_the_textbook,
    cpu_with_vectors,
    make_problem,
    on,
    with_bias_weight,
)
from xnn.maths.blocks import BlockStep, fori_loop
from xnn.training import Recipe, begin, blocks, fit, span
from xnn_backends import Plain, in_batches
from xnn_backends.cpu.backend import Cpu
from xnn_backends.tree import map_leaves

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

every_form = on("strict", "cpu", "emulated-block", "emulated-grid", "emulated-library", "cuda")


def by_ones(*arguments, **settings):
    problem = make_problem(*arguments, **settings)
    rates = np.full_like(problem.ticks.rate, 0.05)
    return replace(problem, ticks=problem.ticks._replace(rate=rates))


def in_blocks(problem, size):
    order, ticks = (
        in_batches(problem.order[:, 0], size),
        map_leaves(lambda x: x[::size].copy(), problem.ticks),
    )
    return replace(problem, step=BlockStep(problem.step), order=order, ticks=ticks)


def assert_as_single_steps(problem, size, backend, tolerance):
    state, losses = in_blocks(problem, size).solve(backend)
    assert_close((state, losses.flatten()[: len(problem.order)]), problem.solve(Plain()), tolerance)


@every_form
@pytest.mark.parametrize(("sizes", "size"), [((21, 1), 32), ((6, 5, 3), 16), ((70, 33, 4, 2), 7)])
def test_blocks_follow_the_rule_weight_by_weight(backend, sizes, size):
    problem = by_ones(sizes, 1, 75, "labels", **CLASSIC)
    state, _ = in_blocks(problem, size).solve(backend)
    for layer, expected in zip(state.parameters.layers, by_the_textbook(problem), strict=True):
        np.testing.assert_allclose(with_bias_weight(layer), expected, atol=1e-13)


@pytest.mark.parametrize(("number", "head"), list(enumerate(TASKS_AND_LOSSES)))
def test_every_loss_activation_and_vector_width(number, head):
    dtype, hidden = list(STEP_TOLERANCE)[number % 2], [(), (1,), (40,), (9, 50)][number % 4]
    problem = by_ones(
        (80, *hidden, 3), 1, 21, head[0], dtype, loss=head[1], density=(1, 1, 0.05)[number % 3],
        activation=HIDDEN_ACTIVATIONS[number % len(HIDDEN_ACTIVATIONS)], **OPTIMIZERS["descent"],
    )  # fmt: skip
    problem.examples.x[...] /= 8
    backend = cpu_with_vectors(*[(16, 32), (32, 16), (64, 32)][number // 2 % 3])
    assert_as_single_steps(problem, 16, backend, STEP_TOLERANCE[dtype])


@on("cpu", "cuda")
@pytest.mark.parametrize("sizes", [(784, 1), (784, 100, 10)])
def test_blocks_at_full_size(backend, sizes):
    problem = by_ones(sizes, 1, 100, "labels", "float32", density=0.2, **CLASSIC)
    assert_as_single_steps(problem, 32, backend, STEP_TOLERANCE["float32"])


@pytest.mark.parametrize(
    ("sizes", "size", "dtype", "vectors"),
    [
        ((301, 33, 47, 10), 16, "float32", (64, 32)),
        ((290, 70, 9), 16, "float32", (32, 16)),
        ((257, 13, 3), 7, "float64", (16, 32)),
    ],
)
def test_wide_rows_are_divided_by_their_columns(sizes, size, dtype, vectors):
    problem, backend = by_ones(sizes, 1, 40, "labels", dtype, **CLASSIC), cpu_with_vectors(*vectors)
    blocked = in_blocks(problem, size)
    loop = backend.loop(blocked.step, blocked.state, blocked.examples, blocked.ticks, size, np.inf)
    assert sum(kernel.op == "partial_sums" for kernel in loop.sequence.kernels()) == 2
    assert_as_single_steps(problem, size, backend, STEP_TOLERANCE[dtype])


@pytest.mark.parametrize("sizes", [(301, 70, 3), (70, 301, 3)])
def test_the_bits_do_not_depend_on_the_threads(sizes):
    problem = in_blocks(by_ones(sizes, 1, 100, **CLASSIC), 16)
    alone = problem.solve(Cpu(True, threads=1))
    for threads in (2, 3, 41):
        assert_close(problem.solve(Cpu(True, threads=threads)), alone, 0)


@pytest.mark.parametrize("form", ["block", "grid"])
def test_an_inner_loop_has_no_race_on_a_card(form):
    backend = emulated(form, "thread", MultiProcessorCount=2, MaxThreadsPerBlock=64)
    assert_as_single_steps(by_ones((37, 34, 3), 1, 7, **CLASSIC), 4, backend, 1e-9)


def two_loops(xp, _, x):
    def fibonacci(t, pair):
        return pair[1], pair[0] + pair[1] * xp.astype(t + 1, x.dtype)

    _, last = fori_loop(xp, 5, fibonacci, (x, 2 * x))
    return fori_loop(xp, 2, lambda t, kept: (xp.tanh(kept[0]), kept[0]), (last / 900, x))


@on("cpu", "emulated")
def test_inner_loops_in_turn_whose_values_change_places(backend):
    x = np.random.default_rng(0).normal(size=(70, 19))
    found = map_leaves(backend.get, backend.map(two_loops, None, x))
    assert_close(found, two_loops(np, None, x), 1e-12)


X = np.random.default_rng(0).normal(size=(203, 130)) / 10
Y = X[:, :3].argmax(axis=1)
RECIPE = Recipe(hidden=(64,), rate=0.1, batch_size=1, epochs=4, **CLASSIC)


@pytest.fixture
def made(monkeypatch):
    """The block steps that are traced or run. Short runs are taken in blocks too."""
    steps = []
    monkeypatch.setattr(blocks, "LEAST_STEPS", 0)
    monkeypatch.setattr(blocks, "BlockStep", lambda step: steps.append(step) or BlockStep(step))
    return steps


@pytest.mark.parametrize(
    ("changes", "is_exact"),
    [
        ({}, True),
        ({"schedule": "invscaling", "label_smoothing": 0.1}, True),
        ({"schedule": "cosine"}, False),
        ({"momentum": 0.5}, False),
        ({"alpha": 0.01}, False),
        ({"weight_decay": 0.01}, False),
        ({"dropout": 0.1}, False),
        ({"input_scale": True}, False),
        ({"layer_rates": True}, False),
        ({"averaging": 0.1}, False),
        ({"weight": 1.0 + Y}, False),
    ],
)
def test_training_takes_blocks_only_where_they_are_exact(made, changes, is_exact):
    weight = changes.get("weight")
    recipe = replace(RECIPE, **({} if "weight" in changes else changes))
    (found, progress), (expected, plainly) = (
        fit(recipe, X, Y, weight=weight, device=device) for device in (Cpu(always=True), Plain())
    )
    assert len(made) == is_exact and progress.steps == plainly.steps
    assert progress.losses == pytest.approx(plainly.losses, rel=1e-9)
    assert_close(found.members[0].parameters, expected.members[0].parameters, 1e-9)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_an_unknown_setting_rules_the_shortcuts_out_once_it_is_used(made, noise):
    @dataclass(frozen=True)
    class Extended(Recipe):
        noise: float = 0.0

    recipe = Extended(**vars(RECIPE), noise=noise)
    _, run = begin(recipe, X, Y, device=Cpu(always=True))
    assert bool(made) == span.is_worthwhile(recipe, X[:4], run.progress.state) == (noise == 0)


def test_the_bits_do_not_depend_on_where_a_run_is_cut_or_resumed(made):
    whole, _ = fit(RECIPE, X, Y)
    _, run = begin(RECIPE, X, Y, each_epoch=True)
    run.loop.pace = 48
    for _ in zip(range(7), run, strict=False):
        progress = deepcopy(run.snapshot())
    resumed, _ = fit(RECIPE, X, Y, progress=progress)
    assert len(made) == 3
    assert_close(resumed.members[0].parameters, whole.members[0].parameters, 0)
