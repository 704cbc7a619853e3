import numpy as np
import pytest
import scipy.io
from PIL import Image

from xnn_data import DataError, as_images, as_pictures, load_dataset, load_split, read_picture

BYTES = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
BYTES[:, 0, :2] = 0, 255
UNIT = (BYTES / 255).astype(np.float32)


def test_bytes_stay_bytes_and_record_their_range():
    data = load_dataset(BYTES)
    assert (data.values.dtype, data.levels) == (np.uint8, (0, 255))
    assert load_dataset(data, levels=[0, 255]) is data
    assert load_dataset(data, levels=(0, 510)).x.max() == 0.5
    assert as_images(load_dataset(UNIT.reshape(6, 64) * 2 - 1), "a").levels == (-1, 1)


@pytest.mark.parametrize("cell", [1.2, -0.2, -0.9, 50])
def test_one_wild_cell_changes_only_itself(cell):
    rows = UNIT.reshape(6, 64).copy()
    rows[0, 5] = cell
    found = as_images(load_dataset(rows), "a", (0, 1)).x
    np.testing.assert_array_equal(found, rows.clip(0, 1))
    np.testing.assert_array_equal(as_pictures(rows)[1:], UNIT[1:])


@pytest.mark.parametrize("levels", [(0, 1), (0, 255), (0, 65535), "each"])
@pytest.mark.parametrize(
    "images", [BYTES, UNIT, UNIT * 2 - 1, BYTES.astype(np.uint16) * 257], ids=lambda a: str(a.min())
)
def test_images_that_are_plainly_in_another_range(images, levels):
    np.testing.assert_allclose(
        load_dataset(images, levels=levels).x, UNIT.reshape(6, 64), atol=1e-6
    )


def test_each_picture_is_judged_by_itself():
    mixed = np.stack([UNIT[0], BYTES[0], UNIT[0] * 2 - 1, UNIT[0] * 3.24 - 0.42])
    np.testing.assert_allclose(as_pictures(mixed), [UNIT[0]] * 4, atol=1e-6)


def test_dark_16_bit_images_stay_dark(tmp_path):
    dark = BYTES.astype(np.uint16)
    assert load_dataset(dark, levels=(0, 65535)).x.max() == np.float32(255 / 65535)
    np.savez(tmp_path / "a.npz", x_train=dark * 257, y_train=range(6), x_test=dark, y_test=range(6))
    assert load_split(tmp_path / "a.npz")[1].x.max() < 0.01
    for name, picture in (("bright.png", dark[0] * 257), ("dark.png", dark[0])):
        Image.fromarray(picture).save(tmp_path / name)
    data = load_dataset(tmp_path)
    assert data.levels == (0, 65535) and data.x[1].max() < 0.01
    assert load_dataset(tmp_path / "dark.png", levels=data.levels).x.max() < 0.01


def test_colour_arrays_record_their_own_range():
    colours = np.stack([BYTES > 127] * 3, axis=-1).astype(float)
    data = load_dataset(colours)
    assert data.levels == (0, 1)
    np.testing.assert_array_equal(load_dataset(colours, levels=data.levels).x, data.x)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("a.tif", BYTES[0].astype(np.float32)),
        ("a.tif", UNIT[0]),
        ("a.tif", BYTES[0].astype(np.int32)),
        ("a.png", BYTES[0].astype(np.uint16)),
    ],
)
def test_deep_pictures_are_scaled_as_arrays_are(tmp_path, name, picture):
    Image.fromarray(picture).save(tmp_path / name)
    Image.fromarray(BYTES[0]).save(tmp_path / "b.png")
    np.testing.assert_array_equal(read_picture(tmp_path / name), UNIT[0])
    np.testing.assert_array_equal(as_pictures(Image.fromarray(picture))[0], UNIT[0])
    np.testing.assert_array_equal(load_dataset(tmp_path / name).x[0], UNIT[0].ravel())
    np.testing.assert_array_equal(load_dataset(tmp_path).x, [UNIT[0].ravel()] * 2)


def test_transpose_applies_to_square_rows(tmp_path):
    rows = BYTES.swapaxes(1, 2).reshape(6, 64)
    np.savetxt(tmp_path / "a.csv", rows, "%d", ",")
    np.savez(tmp_path / "a.npz", x=rows)
    scipy.io.savemat(tmp_path / "a.mat", {"X": rows})
    for path in tmp_path.iterdir():
        data = as_images(load_dataset(path, transpose=True), path)
        np.testing.assert_array_equal(data.x, UNIT.reshape(6, 64))
    with pytest.raises(DataError, match="not a square image"):
        load_dataset(rows[:, 1:], transpose=True)
