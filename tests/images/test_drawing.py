"""The digits that xnn draws, judged by real ones."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from xnn.images.drawing import draw_digits, holds_digits
from xnn.images.frames import frames_of
from xnn_data import Dataset, load_mnist

MNIST = load_mnist("test").take(slice(3000))


def test_each_digit_is_most_often_nearest_to_real_ones_of_its_kind():
    frames, digits = draw_digits(600, 0)
    nearest = KNeighborsClassifier(1).fit(MNIST.x, MNIST.y).predict(frames)
    assert [np.bincount(nearest[digits == digit]).argmax() for digit in range(10)] == [*range(10)]


def test_they_have_the_ink_of_real_frames_and_follow_the_seed():
    frames, _ = draw_digits(200, 3)
    assert (frames.min(), frames.max()) == (0, 1)
    assert frames.mean() == pytest.approx(MNIST.x.mean(), rel=0.25)
    assert np.array_equal(frames, draw_digits(200, 3)[0])
    assert not np.array_equal(frames, draw_digits(200, 4)[0])


def test_digits_are_told_from_other_sets():
    def holds(x, y):
        return holds_digits(Dataset(x, y, [""] * len(y), (28, 28)))

    small = load_digits()
    assert holds(frames_of(list(small.images[:200] / 16)), small.target[:200])
    assert holds(MNIST.x[:100], MNIST.y[:100])
    assert not holds(1 - MNIST.x, MNIST.y)
    assert not holds(MNIST.x.reshape(-1, 28, 28).mT.reshape(-1, 784), MNIST.y)
    for labels in ((MNIST.y + 1) % 10, MNIST.y % 5, MNIST.y + 1, MNIST.y.astype(str)):
        assert not holds(MNIST.x, labels)
