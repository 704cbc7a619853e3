import gzip
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from xnn_data import DataError, as_digits, load_dataset, load_gestures, load_mnist, load_split
from xnn_data.exercises import MNIST_FOLDER


def test_the_bundled_files_are_the_published_ones():
    sums = {hashlib.md5(path.read_bytes()).hexdigest()[:8] for path in MNIST_FOLDER.glob("*.gz")}
    assert sums == {"f68b3c2d", "d53e105e", "9fb629c4", "ec29112d"}


def test_mnist_matches_a_plain_reading():
    train, test = load_split("mnist")
    raw = gzip.decompress((MNIST_FOLDER / "t10k-images-idx3-ubyte.gz").read_bytes())
    np.testing.assert_array_equal(np.rint(test.x * 255).ravel(), np.frombuffer(raw[16:], np.uint8))
    assert train.x.shape == (60_000, 784)
    assert train.y[:5].tolist() == [5, 0, 4, 1, 9]
    assert test.y[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("picked", [[2, 4], slice(2, 5, 2), np.isin(np.arange(10_000), [2, 4])])
def test_take_keeps_rows_labels_and_names_together(picked):
    data = load_mnist("test")
    part = data.take(picked)
    np.testing.assert_array_equal(part.x, data.x[[2, 4]])
    assert (part.y.tolist(), list(part.names)) == ([1, 4], ["mnist-test#2", "mnist-test#4"])


@pytest.fixture
def gestures(write):
    for name in ("A_DOWN_1", "A_up_1", "B_down_2"):
        write(f"Downloads/down/{name}.pgm", b"P5 3 2 255 " + bytes(6))
    write("Downloads/downgesture_train.list.txt", "down/A_DOWN_1.pgm\r\ndown\\A_up_1.pgm\r\n")
    listed = "down/A_up_1.pgm\ndown/B_down_2.pgm\ndown/B_down_2.pgm"
    return write("Downloads/downgesture_test.list", listed).parent


@pytest.mark.parametrize("load", [load_gestures, load_split])
def test_gesture_labels_come_from_the_base_name_and_repeats_stay(gestures, load):
    train, test = load(gestures)
    assert (train.y.tolist(), test.y.tolist(), test.image_shape) == ([1, 0], [0, 1, 1], (2, 3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"P5 3 2 255 abc", "cut short"), (b"P5 1 1 255 a", "1 wide")],
)
def test_a_bad_gesture_file_is_named(gestures, content, cause):
    path = gestures / "down" / "B_down_2.pgm"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(DataError, match=f"B_down_2.pgm.*{cause}"):
        load_gestures(gestures)


def test_a_missing_gesture_list_is_named(gestures):
    (gestures / "downgesture_test.list").unlink()
    with pytest.raises(DataError, match=r"downgesture_test\.list: no such file"):
        load_gestures(gestures)


@pytest.mark.skipif("XNN_TEST_DATA" not in os.environ, reason="XNN_TEST_DATA is not set")
def test_the_real_gestures():
    train, test = load_gestures(Path(os.environ["XNN_TEST_DATA"], "gestures"))
    assert (train.x.shape, train.y.sum(), len(test), test.y.sum()) == ((184, 960), 49, 83, 19)


def test_only_as_digits_takes_ten_for_zero_and_rows_for_images(write):
    path = write("digits.csv", "label,a,b,c,d\n10,0,51,255,0\n1,0,0,0,102\n")
    table = load_dataset(path)
    digits = as_digits(table, path)
    assert (table.y.tolist(), digits.y.tolist(), digits.image_shape) == ([10, 1], [0, 1], (2, 2))
    np.testing.assert_allclose(digits.x, [[0, 0.2, 1, 0], [0, 0, 0, 0.4]])
    assert "10" in digits.notes[0]


def test_heavy_libraries_are_imported_only_when_needed(write):
    script = """
import sys, xnn_data
assert not {"PIL", "pyarrow", "scipy", "h5py"} & set(sys.modules)
xnn_data.load_dataset(sys.argv[1])
assert "pandas" not in sys.modules
"""
    table = write("t.csv", "a,b,label\n1,x,0\n,x,1\n")
    assert subprocess.run([sys.executable, "-c", script, table], check=False).returncode == 0
