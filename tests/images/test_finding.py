"""Neither a tight crop, a border nor a ruled line changes what is taken for the ink."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from xnn.images.frames import frame_of
from xnn_data import load_mnist
from xnn_data.levels import image_levels

IMAGES = load_mnist("test").take(slice(10)).x.reshape(-1, 28, 28)
STROKES = {
    "1": [[(20, 35), (50, 0), (49, 100)]],
    "2": [[(0, 20), (15, 2), (40, 0), (55, 20), (45, 50), (0, 100), (62, 100)]],
    "4": [[(50, 100), (50, 0), (0, 55), (65, 55)]],
    "open 4": [[(5, 0), (0, 55), (65, 55)], [(50, 10), (50, 100)]],
    "7": [[(0, 2), (55, 0), (45, 100)]],
    "9": [[(50, 5), (25, 0), (3, 10), (0, 30), (20, 45), (50, 35), (50, 5), (50, 100)]],
}


def written(digit, pen):
    """The ink of a digit 200 pixels high, with no margin."""
    image = Image.new("L", (240, 240))
    for stroke in STROKES[digit]:
        ImageDraw.Draw(image).line([(20 + 2 * u, 20 + 2 * v) for u, v in stroke], 255, pen, "curve")
    return np.asarray(image.crop(image.getbbox()), np.float32) / 255


def assert_same_ink(picture, plain):
    found, expected = frame_of(picture), frame_of(plain)
    # Centring rounds to whole pixels, so the frames may be one apart.
    moved = [np.roll(found, (v, u), (0, 1)).ravel() for v in (-1, 0, 1) for u in (-1, 0, 1)]
    assert np.corrcoef(expected.ravel(), moved)[0, 1:].max() > 0.85


@pytest.mark.parametrize("digit", STROKES)
@pytest.mark.parametrize("pen", [3, 10])
@pytest.mark.parametrize("margins", [(0, 0), (9, 40), (0, 60), (40, 0)])
def test_a_tight_crop_keeps_every_stroke(digit, pen, margins):
    ink = written(digit, pen)
    tight = np.pad(ink, [(margin, margin) for margin in margins])
    assert_same_ink(0.85 - 0.75 * tight, 0.85 - 0.75 * np.pad(ink, 80))


@pytest.mark.parametrize("digit", STROKES)
@pytest.mark.parametrize("spacing", [50, 400])
def test_dark_ruled_lines_through_a_digit_are_erased(digit, spacing):
    plain = 0.9 - 0.75 * np.pad(written(digit, 9), 100)
    lines = [np.arange(side) % spacing // 3 == 170 % spacing // 3 for side in plain.shape]
    assert_same_ink(plain * (1 - 0.45 * np.logical_or.outer(*lines)), plain)


@pytest.mark.parametrize("level", [0.8, 0.5, 0])
@pytest.mark.parametrize("widths", [((1, 1), (0, 1)), ((0, 0), (2, 0)), 3, ((0, 0), (9, 9))])
def test_a_border_is_not_ink(level, widths):
    for image in IMAGES:
        assert_same_ink(np.pad(1 - image, widths, constant_values=level), 1 - image)


def test_a_faint_border_may_touch_the_digit():
    for image in IMAGES:
        cropped = 1 - image[image.any(axis=1)]
        assert_same_ink(np.pad(cropped, 1, constant_values=0.8), 1 - image)


def test_a_border_alone_is_blank():
    assert not frame_of(np.pad(np.ones((30, 30), np.float32), 1, constant_values=0.8)).any()


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (0, 255), (190, 60)])
@pytest.mark.parametrize("opacity", [0, 190])
def test_a_clear_margin_is_more_of_the_paper(paper, ink, opacity):
    grey, alpha = np.uint8(paper + (ink - paper) * IMAGES[0]), np.full((28, 28), 255, np.uint8)
    alpha[:, [0, 1, -2, -1]] = opacity
    found = image_levels(Image.fromarray(np.dstack([grey, alpha])))
    np.testing.assert_allclose(found, grey / 255, atol=0.005)


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("shape", [IMAGES[0], np.pad(np.ones((20, 3)), ((4, 4), (12, 13)))])
def test_ink_on_nothing_stands_out(ink, shape):
    layers = np.dstack([np.full((28, 28), ink), 255 * shape]).astype(np.uint8)
    found = image_levels(Image.fromarray(layers))
    np.testing.assert_allclose(found, shape if ink else 1 - shape, atol=0.01)
