"""Image maths against SciPy, and the properties that make it useful."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from problems import raw_outputs
from xnn import XnnError
from xnn.images.distortion import Distortion, distorted_inputs
from xnn.images.features import Features, Pose, places
from xnn.maths.edges import sobel, split
from xnn.maths.warping import sample
from xnn.preprocessing import chain
from xnn.training import Recipe, begin, fit
from xnn_backends import Plain

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((5, 9, 12))
ROWS = IMAGES.reshape(5, -1)


def through(stages, x):
    function, arrays = chain(stages)
    return function(np, arrays, x)


def test_sampling_is_bilinear_with_extended_edges():
    u, v = RANDOM.normal(0, 5, (2, 5, 30))
    expected = [
        ndimage.map_coordinates(image, [down + 4, right + 5.5], order=1, mode="nearest")
        for image, right, down in zip(IMAGES, u, v, strict=True)
    ]
    assert_allclose(sample(np, ROWS, (9, 12), u, v), expected, atol=1e-12)


def test_the_gradient_is_sobels():
    for found, axis in zip(sobel(ROWS[:1], 12), (1, 0), strict=True):
        inner = np.pad(found[0], 13).reshape(9, 12)[1:-1, 1:-1]
        assert_allclose(inner, ndimage.sobel(IMAGES[0], axis)[1:-1, 1:-1], atol=1e-12)


@pytest.mark.parametrize("directions", [4, 8, 12])
def test_a_gradient_is_the_sum_of_two_neighbouring_directions(directions):
    u, v = RANDOM.normal(size=(2, 200))
    shares = np.array(split(np, u, v, directions)) / np.sin(2 * np.pi / directions)
    units = np.exp(2j * np.pi * np.arange(directions) / directions)
    assert_allclose(units @ shares, u + 1j * v, atol=1e-12)
    assert ((shares > 0).sum(axis=0) == 2).all()


@pytest.mark.parametrize("seed", range(5))
def test_any_slanted_blob_takes_the_same_pose(seed):
    (u, v), random = places((40, 50)), np.random.default_rng(seed)
    left, top, slant, wide, tall = random.uniform([-4, -3, -0.5, 2, 2], [4, 3, 0.5, 4, 4])
    distance = np.hypot((u - left - slant * (v - top)) / wide, (v - top) / tall)
    pose = Pose(aspect=0, side=20, reach=3)
    expected = np.exp(-0.5 * np.hypot(*places((20, 20)) * 0.3) ** 2)
    found = through([pose.stage((40, 50))], np.exp(-0.5 * distance[None] ** 2))
    assert_allclose(found[0], expected, atol=0.06)


def test_edges_ignore_contrast_and_if_unsigned_polarity():
    signed, unsigned = (Features(signed=each).stages((9, 12)) for each in (True, False))
    assert_allclose(through(signed, 0.3 * ROWS + 0.2), through(signed, ROWS), atol=1e-6)
    assert_allclose(through(unsigned, 1 - ROWS), through(unsigned, ROWS), atol=1e-6)
    assert not np.allclose(through(signed, 1 - ROWS), through(signed, ROWS), atol=0.1)


def test_a_black_image_has_finite_features():
    assert not through(Features(Pose()).stages((9, 12)), 0 * ROWS).any()


def test_a_shift_has_its_stated_size_and_fades():
    (u, _), dot = places((21, 21)), np.tile(np.eye(1, 441, 220), (2000, 1))
    inputs = distorted_inputs(Distortion(0.1, 0, 0, 0, 0), dot, (21, 21), (), Plain(), 0, 10)
    spreads = [np.std(inputs(epoch) @ u) for epoch in (0, 4, 9)]
    assert_allclose(spreads, [2.1, 1.05, 0], atol=0.07)


def test_the_undistorted_epochs_share_their_features():
    stages = Features().stages((9, 12))
    inputs = distorted_inputs(Distortion(), ROWS, (9, 12), stages, Plain(), 0, 10)
    assert inputs(8) is inputs(9)
    assert_allclose(inputs(8), through(stages, ROWS))
    assert not np.allclose(inputs(7), inputs(8))


def test_a_set_of_distorted_images_serves_its_epochs():
    each, pairs = (
        distorted_inputs(Distortion(epochs=n).times(2), ROWS, (9, 12), (), Plain(), 0, 10)
        for n in (1, 2)
    )
    for epoch in (3, 0, 1, 2):
        assert np.array_equal(pairs(epoch), each(epoch // 2 * 2))


@pytest.mark.parametrize("distort", [1, Distortion(epochs=2)])
def test_a_run_with_distortions_resumes_with_the_same_bits(distort):
    recipe = Recipe(hidden=(4,), epochs=4, batch_size=2, features="edges", distort=distort)
    data, options = (ROWS, np.arange(5) % 2), {"image_shape": (9, 12), "device": "cpu"}
    _, training = begin(recipe, *data, **options)
    next(iter(training))
    resumed, _ = fit(recipe, *data, progress=training.snapshot(), **options)
    whole, _ = fit(recipe, *data, **options)
    assert np.array_equal(raw_outputs(resumed, ROWS), raw_outputs(whole, ROWS))


@pytest.mark.parametrize("settings", [{"features": "digit"}, {"distort": 1}])
@pytest.mark.parametrize(("shape", "cause"), [(None, "are not"), ((2, 54), "at least 3 pixels")])
def test_they_need_images(settings, shape, cause):
    with pytest.raises(XnnError, match=cause):
        fit(Recipe(**settings), ROWS, np.arange(5), image_shape=shape)
