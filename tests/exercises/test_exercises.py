import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import xnn
from xnn.exercises import digits, gestures, perceptron
from xnn.exercises.method import choose
from xnn.model.metrics import accuracy
from xnn.report.exercises.digits import digits_section
from xnn_data import load_gestures, load_mnist


@pytest.fixture(scope="module")
def mnist():
    return load_mnist("train"), load_mnist("test")


def test_the_perceptron_scores_as_expected(mnist):
    result = perceptron.run_perceptron(*mnist, sizes=[100, 1000], runs=15)
    np.testing.assert_allclose(result.accuracies.mean(axis=1), [0.959, 0.977], atol=0.01)
    assert result.baseline == 1 - 1028 / 10_000
    assert len(set(result.accuracies[0])) > 10


@pytest.mark.parametrize("available", [10, 16, 240, 12_499, 60_000])
def test_there_are_five_default_sizes_that_leave_room_to_differ(available):
    sizes = perceptron.default_sizes(available)
    assert len(set(sizes)) == 5
    assert 0 < min(sizes) < max(sizes) < available


@pytest.fixture(scope="module")
def fast(mnist):
    return digits.run_digits(*mnist, sizes=[60_000])


def test_the_fast_recipe_makes_under_60_mistakes(fast):
    assert fast.runs[0].accuracy > 0.994


@pytest.mark.parametrize(
    ("name", "digit"),
    [
        ("is4_height92", 4),
        ("is7_height92", 7),
        ("grey_edge_is7_0", 7),
        ("soft_edge_is7_0", 7),
        ("clear_margins_is7_0", 7),
        ("is1_upstroke", 1),
    ],
)
def test_tight_crops_borders_and_an_upstroke(fast, name, digit):
    path = Path(__file__).parent / "pictures" / f"{name}.png"
    assert fast.model.predict(path).tolist() == [digit]


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_fast_recipe_reads_continental_handwriting(fast):
    with np.load(Path(os.environ["XNN_TEST_DATA"], "handwriting", "continental.npz")) as scans:
        assert fast.model.score(scans["x"], scans["y"]) > 0.975


@pytest.mark.parametrize(
    ("name", "shift", "drawn"), [("fast", 0, [5, 20]), ("classic", 0, [0, 0]), ("fast", 1, [0, 0])]
)
def test_drawn_digits_join_only_digits_and_are_reported_but_not_scored(mnist, name, shift, drawn):
    train, test = (replace(p.take(slice(400)), y=(p.y[:400] + shift) % 10) for p in mnist)
    method = choose(digits.METHODS, name, {"epochs": 2})
    result = digits.run_digits(train, test, method, sizes=[100, 400])
    assert [run.drawn for run in result.runs] == drawn
    assert ("20 beside the 400 real" in str(digits_section(result).blocks)) == any(drawn)
    assert result.runs[1].train_accuracy == pytest.approx(result.model.score(train))
    assert result.runs[1].accuracy == pytest.approx(result.model.score(test))
    alone = digits.run_digits(train, test, method, sizes=[100])
    assert result.runs[0].accuracy == pytest.approx(alone.model.score(test))


def test_the_classic_recipe_is_784_100_10_with_sigmoids(mnist):
    method = choose(digits.METHODS, "classic", {"epochs": 3})
    result = digits.run_digits(*mnist, method, sizes=[1000])
    assert [layer.weights.shape for layer in result.model.members[0].layers] == [
        (784, 100),
        (100, 10),
    ]
    assert [g.name for g in result.model.members[0].network.activations] == ["logistic"] * 2
    assert result.runs[0].accuracy > 0.6


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_gesture_recipe_matches_an_independent_implementation():
    result = gestures.run_gestures(*load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures")))
    assert (accuracy(result.test), accuracy(result.train), result.baseline) == (73 / 83, 1, 64 / 83)


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_best_gesture_recipe_gets_80_of_83():
    parts = load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures"))
    assert accuracy(gestures.run_gestures(*parts, gestures.METHODS["best"]).test) >= 80 / 83


def test_an_ensemble_answers_with_the_mean_of_its_members(mnist, tmp_path):
    method = choose(digits.METHODS, "best", {"epochs": 3, "hidden": (16,), "batch_size": 16})
    train, test = mnist[0].take(slice(300)), mnist[1].take(slice(50))
    result = digits.run_digits(train, test, replace(method, poses=method.poses[-3:]), sizes=[300])
    result.model.save(tmp_path / "model.safetensors")
    model = xnn.load(tmp_path / "model.safetensors")
    alone = [replace(model, members=(member,)) for member in model.members]
    mean = np.mean([one.predict_proba(test.x) for one in alone], axis=0)
    assert [len(member.preprocessing) for member in model.members] == [2, 2, 2]
    np.testing.assert_allclose(result.model.predict_proba(test.x), mean, atol=1e-6)
    np.testing.assert_allclose(result.predictions.probabilities, mean, atol=1e-6)
    assert result.runs[0].accuracy > 0.8
