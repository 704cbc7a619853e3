"""The loop: its schedules and decisions, and that how it is cut up never changes the result."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from problems import raw_outputs
from xnn.encoders import Encoder
from xnn.errors import DivergenceError, XnnError
from xnn.model import Inputs, Outputs
from xnn.training import Recipe, begin, fit, load_checkpoint, save_checkpoint, span
from xnn.training.feeds import Feed
from xnn.training.run import LoopOptions
from xnn.training.training_set import TrainingSet
from xnn.training.validation import Validation
from xnn_backends import Plain
from xnn_backends.tree import leaves

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(50, 4).astype(np.float32)
Y = (X @ RANDOM.randn(4, 3)).argmax(axis=1)
RECIPE = Recipe(hidden=(6,), epochs=6, batch_size=8, rate=0.02)  # 7 steps an epoch, the last short

recipes = st.builds(
    replace,
    st.just(RECIPE),
    solver=st.sampled_from(["sgd", "adam"]),
    schedule=st.sampled_from(["constant", "invscaling", "adaptive", "cosine", "one_cycle"]),
    dropout=st.sampled_from([0, 0.3]),
    patience=st.sampled_from([None, 0, 2]),
    tolerance=st.sampled_from([1e-4, 0.2]),
)
quickly = settings(max_examples=25, derandomize=True, deadline=None)


class Paced(Plain):
    """Returns to Python after a set number of steps, and notes the rate of each."""

    def __init__(self, pace=1000):
        super().__init__()
        self.pace, self.rates = pace, []

    def loop(self, step, *arguments):
        def noting(xp, state, batch, mask, tick):
            self.rates.append(float(tick.rate))
            return step(xp, state, batch, mask, tick)

        loop = super().loop(noting, *arguments)
        loop.pace = self.pace
        return loop


def assert_identical(progress, wanted):
    for name in ("losses", "scores", "rate", "steps", "converged"):
        assert getattr(progress, name) == getattr(wanted, name)
    got, expected = (leaves((run.state, run.best_parameters)) for run in (progress, wanted))
    for pair in zip(got, expected, strict=True):
        assert_array_equal(*pair, strict=True)


def rates(**changes):
    backend = Paced(pace=5)
    fit(replace(RECIPE, **changes), X, Y, device=backend)
    return np.array(backend.rates) / RECIPE.rate


def test_cosine_schedule():
    wanted = [math.cos(math.pi / 2 * step / 42) ** 2 for step in range(42)]
    assert_allclose(rates(schedule="cosine"), wanted, rtol=1e-6)


def test_one_cycle_peaks_after_a_quarter():
    shares = rates(schedule="one_cycle", epochs=4)
    assert (shares[0], shares[7]) == pytest.approx((1 / 25, 1))
    assert (np.diff(shares[:8]) > 0).all() and (np.diff(shares[7:]) < 0).all()
    assert shares[-1] < 0.01


def test_inverse_scaling_follows_the_examples_seen():
    wanted = np.repeat([(50 * epoch + 1) ** -0.3 for epoch in range(6)], 7)
    assert_allclose(rates(schedule="invscaling", power_t=0.3), wanted, rtol=1e-6)


def test_adaptive_rate_falls_to_a_fifth_when_patience_runs_out():
    wanted = np.repeat([1, 1, 1, 0.2, 0.2, 0.04], 7)
    assert_allclose(rates(schedule="adaptive", patience=1, tolerance=99), wanted, rtol=1e-6)


def test_training_stops_when_patience_runs_out_and_keeps_the_best_parameters(monkeypatch):
    scores = iter([0.1, 0.5, 0.4, 0.7, 0.2, 0.7, 0.6, 0.9])
    monkeypatch.setattr(Validation, "measure", lambda *_: (0, next(scores), None, 1.0))
    model, progress = fit(replace(RECIPE, epochs=20, patience=2), X, Y, validation=(X, Y))
    assert (progress.epoch, progress.converged, progress.best) == (7, True, 0.7)
    fourth, _ = fit(replace(RECIPE, epochs=4), X, Y)
    assert_array_equal(model.predict_proba(X), fourth.predict_proba(X))


def test_the_fraction_done_rises_to_one():
    fractions = list(begin(RECIPE, X, Y, device=Paced(3))[1])
    assert len(fractions) == 18 and fractions[-1] == 1 and (np.diff(fractions) > 0).all()


@quickly
@given(recipe=recipes, pace=st.sampled_from([1, 3, 7, 16]), each_epoch=st.booleans())
def test_the_grouping_of_steps_and_epochs_changes_nothing(recipe, pace, each_epoch):
    _, progress = fit(recipe, X, Y, device=Paced(pace), each_epoch=each_epoch)
    assert_identical(progress, fit(recipe, X, Y, device=Paced())[1])


@quickly
@given(recipe=recipes, stop=st.integers(1, 12), validated=st.booleans())
def test_a_run_resumed_from_a_file_ends_with_the_same_bits(
    tmp_path_factory, recipe, stop, validated
):
    path = tmp_path_factory.getbasetemp() / "checkpoint"
    options = {"resumable": True, "validation": (X[:9], Y[:9]) if validated else None}
    _, training = begin(recipe, X, Y, device=Paced(3), **options)
    for _ in zip(range(stop), training, strict=False):
        save_checkpoint(path, training.snapshot(), {"note": "kept"})
    progress, metadata = load_checkpoint(path)
    assert metadata == {"note": "kept"}
    fit(recipe, X, Y, device=Paced(5), progress=progress, **options)
    assert_identical(progress, fit(recipe, X, Y, device=Paced(), **options)[1])


def test_resuming_on_the_default_device():
    recipe = replace(RECIPE, dropout=0.2)
    _, training = begin(recipe, X, Y, each_epoch=True, resumable=True)
    next(iter(training))
    _, resumed = fit(recipe, X, Y, progress=training.snapshot(), resumable=True)
    assert_identical(resumed, fit(recipe, X, Y, resumable=True)[1])


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_the_span_shortcut_equals_the_direct_run(momentum):
    x, y = np.random.RandomState(1).randn(9, 40), np.arange(9) % 3
    x[5] = x[2]  # the span is smaller than the number of examples
    recipe = Recipe(hidden=(16,), solver="sgd", momentum=momentum, epochs=30, batch_size=4)
    (_, short), (_, direct) = (fit(recipe, x, y, resumable=flag) for flag in (False, True))
    assert span.is_worthwhile(recipe, x, direct.state)
    assert not span.is_worthwhile(replace(recipe, alpha=0.1), x, direct.state)
    assert_allclose(short.losses, direct.losses)
    for pair in zip(leaves(short.state), leaves(direct.state), strict=True):
        assert_allclose(*pair, atol=1e-12)


def test_sparse_inputs_train_like_dense_ones():
    x = np.maximum(X, 0)
    sparse, dense = (fit(RECIPE, form, Y)[0] for form in (scipy.sparse.csr_array(x), x))
    assert_allclose(raw_outputs(sparse, X), raw_outputs(dense, X), atol=1e-5)


def test_a_feed_is_asked_once_for_each_epoch():
    asked = []

    class Doubled(Feed):
        def __init__(self, fixed):
            self.count, self.examples = fixed.count, fixed.examples

        def epoch(self, number):
            asked.append(number)
            return self.examples._replace(x=2 * X)

    examples = TrainingSet(Inputs(4), X, Y, Paced(3))
    run = examples.start(RECIPE, Outputs(np.arange(3)), Encoder(), 0, LoopOptions(feed=Doubled))
    run.finish()
    assert asked == list(range(6))
    assert_identical(run.progress, fit(RECIPE, 2 * X, Y, device=Paced())[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lbfgs_solves_ridge_regression(dtype):
    random = np.random.RandomState(2)
    x, y, weight = random.randn(600, 4), random.randn(600), random.rand(600)
    recipe = Recipe(hidden=(), solver="lbfgs", alpha=50, tolerance=1e-7)
    model, progress = fit(recipe, x.astype(dtype), y, regression=True, weight=weight)
    assert_allclose(
        model.members[0].layers[0].weights[:, 0], Ridge(50).fit(x, y, weight).coef_, atol=1e-3
    )
    assert model.dtype == dtype and progress.epoch == len(progress.losses) > 1


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_bad_data_is_told_from_divergence(solver):
    recipe = replace(RECIPE, solver=solver)
    with pytest.raises(DivergenceError, match="cale the inputs"):
        fit(recipe, X * 1e30, Y, regression=True)
    with pytest.raises(XnnError, match="training data contains NaN"):
        fit(recipe, np.where(X > 2, np.nan, X), Y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y[:9], {}, "a label an example"),
        (Y, {"classes": [0, 1]}, "label 2 is not one of the classes"),
        (Y[:, None], {}, "0s and 1s"),
        (Y, {"weight": np.zeros(50)}, "sum must be above zero"),
        (Y, {"validation": (X * np.nan, Y)}, "example 0 contains NaN"),
    ],
)
def test_unusable_data_is_refused_before_training(y, options, message):
    with pytest.raises(XnnError, match=message):
        begin(RECIPE, X, y, **options)


def test_a_version_1_checkpoint_still_resumes():
    """The file, saved after two epochs, is never remade."""
    recipe = Recipe(hidden=(4,), epochs=4, batch_size=8, dropout=0.25)
    data = np.linspace(-1, 1, 60).reshape(20, 3), np.arange(20) % 3
    progress, metadata = load_checkpoint(
        Path(__file__).with_name("version1-checkpoint.safetensors")
    )
    assert (progress.epoch, metadata) == (2, {"note": "kept"})
    resumed, whole = (
        fit(recipe, *data, validation=data, progress=start, device="cpu")[1]
        for start in (progress, None)
    )
    np.testing.assert_allclose(resumed.losses, whole.losses, rtol=1e-12)
    np.testing.assert_allclose(
        resumed.state.parameters.layers[0].weights, whole.state.parameters.layers[0].weights
    )
