"""A digit model reads digits however they are drawn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage

from photographs import PENS, photograph
from xnn.exercises.digits import run_digits
from xnn.images.frames import are_frames, frames_of
from xnn_data import DataError, load_mnist

MNIST = load_mnist("test")
DIGITS = MNIST.take(slice(5000, 5030))
IMAGES = DIGITS.x.reshape(-1, 28, 28)


@pytest.fixture(scope="module")
def model():
    return run_digits(load_mnist("train").take(slice(5000)), DIGITS, sizes=[5000]).model


def resized(image, width, height):
    return np.asarray(Image.fromarray(image).resize((width, height))).clip(0, 1)


def cropped(image):
    return image[ndimage.find_objects((image > 0).astype(int))[0]]


def test_mnist_is_left_as_it_is():
    images = MNIST.x.reshape(-1, 28, 28)
    assert np.shares_memory(frames_of(images), images)
    assert not are_frames(np.stack([1 - images[0], np.roll(images[0], 3), images[0] / 2])).any()


WAYS = {
    "dark on light": lambda x: 1 - x,
    "small": lambda x: resized(x, 14, 14),
    "large": lambda x: resized(1 - x, 150, 150),
    "no margin": cropped,
    "in a corner": lambda x: np.pad(x, ((40, 3), (2, 70))),
    "bold": lambda x: ndimage.grey_dilation(x, 2),
    "fine": lambda x: ndimage.grey_erosion(resized(x, 112, 112), 5),
    "grainy": lambda x: 0.2 + 0.6 * x + np.random.default_rng(0).normal(0, 0.03, x.shape),
    "colour": lambda x: np.uint8(255 - x[..., None] * [230, 200, 60]),
}


@pytest.mark.parametrize("way", WAYS)
def test_other_forms(model, way):
    assert model.score([WAYS[way](image) for image in IMAGES], DIGITS.y) >= 29 / 30


@pytest.mark.parametrize("pen", PENS)
def test_made_up_photographs(model, pen):
    random = np.random.default_rng(0)
    photographs = [photograph(image, pen, random, (240, 320)) for image in IMAGES[:10]]
    assert model.score(photographs, DIGITS.y[:10]) >= 0.9


@pytest.mark.parametrize("side", [16, 28, 300])
@pytest.mark.parametrize(("level", "grain"), [(0, 0), (1, 0), (0.7, 0.02)])
def test_a_blank_picture_is_called_blank(model, side, level, grain):
    pictures = [np.random.default_rng(0).normal(level, grain, (side, side)), IMAGES[0]]
    assert model.predict(pictures).tolist() == [-1, DIGITS.y[0]]
    assert model.predict_proba(pictures).sum(axis=1) == pytest.approx([0, 1])


def test_a_missing_pixel_is_an_error(model):
    with pytest.raises(DataError, match="NaN"):
        model.predict(np.where(IMAGES > 0.9, np.nan, IMAGES))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.floats(0, 1, width=32),
    )
)
def test_any_picture_gives_a_frame(picture):
    frame = frames_of([picture])
    assert frame.shape == (1, 784)
    assert 0 <= frame.min() <= frame.max() <= 1
