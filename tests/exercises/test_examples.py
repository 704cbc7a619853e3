"""The one-page examples stand alone, and xnn's compiled loop reaches the same weights."""

import os
import re
from dataclasses import replace
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
from PIL import Image

import backprop
import perceptron
from problems import Strict, with_bias_weight
from xnn.exercises.gestures import METHODS, run_gestures
from xnn.exercises.method import choose
from xnn.exercises.perceptron import RECIPE, run_perceptron
from xnn.workflows.prepare.splits import random_subset
from xnn_backends.cpu.backend import Cpu
from xnn_data import load_gestures, load_mnist
from xnn_data.exercises import MNIST_FOLDER

# The examples run on a fake device of array-api-strict, which allows only the standard.
xp, strict = array_api_strict, Strict()


@pytest.fixture
def hands(tmp_path):
    """Gesture lists in a folder whose own name says "down". A thumbs-down is bright below."""
    random = np.random.default_rng(0)
    (tmp_path / "down").mkdir()
    for part, count in (("train", 12), ("test", 6)):
        names = [f"down/{part} {'up' if n % 3 else 'down'} {n}.pgm" for n in range(count)]
        for n, name in enumerate(names):
            image = random.integers(0, 50, (6, 8), np.uint8)
            image[slice(0, 3) if n % 3 else slice(3, 6)] += 200
            Image.fromarray(image).save(tmp_path / name)
        (tmp_path / f"downgesture_{part}.list").write_text("\n".join(names) + "\n\n")
    return tmp_path


@pytest.mark.parametrize("example", [perceptron, backprop])
def test_an_example_fits_on_a_page_and_imports_nothing_of_xnn(example):
    source = Path(example.__file__).read_text("utf-8")
    assert len(source.splitlines()) <= 100
    assert "xnn" not in source


def test_the_compiled_perceptron_reaches_the_examples_weights():
    data, compiled = load_mnist("test").take(slice(100)), Cpu(always=True)
    start, end = (
        run_perceptron(data, data, sizes=[60], runs=1, recipe=recipe, device=compiled).weights
        for recipe in (replace(RECIPE, epochs=3, rate=0), replace(RECIPE, epochs=3))
    )
    xs, ys = (
        a[random_subset(100, 60, 0, 0)] for a in perceptron.read_mnist(MNIST_FOLDER, "t10k", 7)
    )
    w = perceptron.train(xp, *map(strict.put, (start, xs, ys)), perceptron.RATE, epochs=3)
    assert abs(end - start).max() > 0.05
    np.testing.assert_allclose(end, strict.get(w), atol=1e-5)


def test_the_compiled_network_reaches_the_examples_weights(hands):
    def layers(**changes):
        method = choose(METHODS, "classic", {"epochs": 5, **changes})
        result = run_gestures(*load_gestures(hands), method, device=Cpu(always=True))
        assert result.optimisations.compilation
        return [with_bias_weight(layer) for layer in result.model.members[0].layers]

    start, end = layers(rate=0), layers()
    assert len(start[0]) == backprop.HIDDEN_UNITS
    assert abs(start[0]).max() == pytest.approx(backprop.INITIAL_RANGE, rel=0.01)
    network = [strict.put(w.copy()) for w in start]
    for _name, x, y in 5 * backprop.read_list(np, hands / "downgesture_train.list"):
        backprop.learn(xp, network, strict.put(x), y, backprop.RATE)
    for before, after, found in zip(start, end, network, strict=True):
        assert abs(after - before).max() > 1e-3
        np.testing.assert_allclose(after, strict.get(found), atol=1e-6)


def test_the_perceptron_prints_its_learning_curve(capsys):
    perceptron.main([str(MNIST_FOLDER), "--sizes", "10", "500", "--runs", "2", "--epochs", "3"])
    _, few, many, never = capsys.readouterr().out.splitlines()
    few, many = ([float(x.rstrip("%")) for x in line.split()] for line in (few, many))
    assert (few[0], many[0], len(many)) == (10, 500, 4)
    assert few[1] < 95 < many[1] == pytest.approx(np.mean(many[2:]), abs=0.1)
    assert never == "Never saying 7 scores 89.7%."


@pytest.mark.parametrize(("epochs", "right"), [("1", 4), ("100", 6)])
def test_back_propagation_prints_each_prediction_and_the_score(hands, capsys, epochs, right):
    backprop.main([str(hands), "--epochs", epochs])
    printed = capsys.readouterr().out
    assert "down/test up 5.pgm: not down\n" in printed
    assert printed.count("(wrong)") == 6 - right
    assert printed.endswith(f"Test accuracy: {right}/6\n")


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_example_reads_the_gestures_as_xnn_does():
    folder = Path(os.environ["XNN_TEST_DATA"], "gestures")
    names, xs, ys = zip(*backprop.read_list(np, folder / "downgesture_test.list"), strict=True)
    _, test = load_gestures(folder)
    assert (list(names), list(ys)) == (list(test.names), test.y.tolist())
    np.testing.assert_allclose(xs, test.x, atol=1e-7)


@pytest.mark.parametrize("example", [perceptron, backprop])
def test_a_wrong_folder_gets_a_message(example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        example.main([str(tmp_path)])
    assert re.search("error: .*No such file", capsys.readouterr().err)
