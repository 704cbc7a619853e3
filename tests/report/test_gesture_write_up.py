"""The write-up says what a run met and used, and nothing that it did not."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from xnn.exercises.gestures import METHODS, run_gestures
from xnn.exercises.library import is_quick, run_library
from xnn.exercises.method import choose
from xnn.exercises.plateau import Plateau
from xnn.report.exercises.gestures import gestures_section
from xnn_backends import Plain
from xnn_data import Dataset, load_gestures


def images(count, every, seed, signal=0.5):
    """Noise, which is brighter below in every so many images: the thumbs-down ones."""
    x = np.random.default_rng(seed).random((count, 48), np.float32) / 2
    y = (np.arange(count) % every == 0).astype(int)
    x[y == 1, 24:] += signal
    return Dataset(x, y, [f"{n}.pgm" for n in range(count)], (6, 8))


TRAIN, TEST = images(12, 4, 0), images(8, 4, 1)


def run(train=TRAIN, test=TEST, **changes):
    changes = {"hidden": (4,), "rate": 2, "epochs": 40, "batch_size": 4} | changes
    return run_gestures(train, test, choose(METHODS, "classic", changes), device=Plain())


def text(result):
    blocks = gestures_section(result).blocks
    return " ".join(str(getattr(b, key, "")) for b in blocks for key in ("text", "rows", "lines"))


def test_a_plateau_ends_a_tenth_below_the_constant_guess():
    assert Plateau(1.0, [1.2, 0.95, 0.9, 0.89, 1.0]).epochs == 3
    assert not Plateau(1.0, [1.2, 0.95]).has_ended


def test_a_slow_start_is_put_down_to_tiny_weights_by_a_run_from_larger_ones():
    result, larger = run(), run(initial_range=None)
    level = 0.5 * 0.25 * 0.75
    slow, quick = (np.argmax(np.array(one.losses) < 0.9 * level) + 1 for one in (result, larger))
    assert result.plateau.constant_loss == pytest.approx(level)
    assert f"10% below that in epoch {slow}. The weights began within ±0.01" in text(result)
    assert f"got there in epoch {quick}, so the tiny weights held training back" in text(result)
    assert "tiny" not in text(larger)


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({"hidden": ()}, "The start was not slow", "second run"),
        ({"rate": 1e-4}, "does not show that the small weights were the cause", "tiny"),
        (
            {"rate": 1e-4, "initial_range": 2},
            "In 40 epochs, the network's loss never",
            "second run",
        ),
        ({"solver": "lbfgs", "tolerance": 10}, "The classes are unequal", "constant guess"),
    ],
)
def test_tiny_weights_are_not_blamed_without_evidence(changes, said, unsaid):
    written = text(run(**changes))
    assert said in written
    assert unsaid not in written


@pytest.mark.parametrize(
    ("every", "said"),
    [
        (4, "unequal: 3 of the 12 training images (25.0%) show a thumbs-down. Always saying no"),
        (2, "about equal: 6 of the 12"),
        (1, "only one class: 12 of the 12"),
    ],
)
def test_the_classes_are_called_unequal_only_if_they_are(every, said):
    assert said in text(run(images(12, every, 0), epochs=1))


def test_a_gap_is_reported_only_if_there_is_one():
    assert "does no worse on new images: it scores 100.0% on the training list" in text(run())
    written = text(run(test=images(40, 2, 1, signal=0)))
    assert "a gap of 50.0 points. That is more than two standard errors" in written
    assert "right on 0 of the 20 thumbs-down images (0.0%) and 20 of the 20 others" in written
    assert "may be chance" in text(run(test=images(4, 4, 1, signal=0)))


def test_only_the_arrays_and_optimisations_of_the_run_are_listed():
    plain, in_span = text(run()), text(run(hidden=(16,), momentum=0.5))
    assert "['Hidden layer 1: weights', '48 × 4', 'float32', '768 B']" in plain
    assert "not compiled" in plain
    assert not any(word in plain for word in ("span", "Blocks", "Fusion", "running averages"))
    assert "with 12 inputs in place of 48" in in_span
    assert "running averages\", '1 × 801'" in in_span


def test_the_equations_are_those_of_the_runs_loss_layers_and_optimizer():
    classic = text(run(batch_size=1, epochs=1))
    other = text(run(loss="log_loss", solver="adam", hidden=(), epochs=1))
    for line in ("(y[k] − a[k]) · g'(z[k])", "Σ_k", "W[j, i] ← W[j, i] + α"):
        assert line in classic and line not in other
    for line in ("δ[k] = y[k] − a[k]", "Adam moves the weights"):
        assert line in other and line not in classic


def test_only_improvements_that_the_run_lacks_are_suggested():
    test = images(40, 2, 1, signal=0)
    classic = text(run(test=test))
    other = text(run(test=test, loss="log_loss", solver="lbfgs", alpha=0.01, initial_range=None))
    for option in ("--loss log_loss", "--solver lbfgs", "--initial-range", "--alpha"):
        assert option in classic and option not in other
    assert "--alpha" not in text(run())


@pytest.mark.parametrize(("ours", "theirs"), [("logistic", "logistic"), ("silu", "relu")])
def test_the_library_trains_the_same_network_on_the_same_lists(ours, theirs):
    train, test = images(12, 4, 0, signal=0.1), images(200, 2, 1, signal=0.1)
    result = run(train, test, activation=ours, epochs=1)
    library = run_library(train, test, result.model, result.method.recipe, seed=3)
    alone = MLPClassifier((4,), theirs, solver="lbfgs", random_state=3).fit(train.x, train.y)
    assert (library.accuracy, library.iterations) == (alone.score(test.x, test.y), alone.n_iter_)
    written = text(replace(result, library=library))
    assert f"MLPClassifier scores {round(200 * library.accuracy)}/200" in written
    assert ("Its hidden units are ReLU" in written) == (ours != theirs)
    assert is_quick(result.model, 12)
    assert not is_quick(result.model, 10**7)


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_exercise_starts_slowly_and_trains_in_blocks_in_the_span():
    parts = load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures"))
    result = run_gestures(*parts, choose(METHODS, "classic", {"epochs": 100}), device="cpu")
    assert (result.plateau.epochs, result.plateau.control.epochs) == (22, 8)
    for claim in ("184 inputs in place of 960", "16 examples at a time", "as machine code"):
        assert claim in text(result)
