import numpy as np
import pytest

from xnn_data import load_dataset


@pytest.fixture
def images():
    """Twelve random pictures, wider than high so that any transposition shows."""
    return np.random.default_rng(0).integers(0, 256, (12, 5, 7), np.uint8)


@pytest.fixture
def labels():
    return np.array([7, 2, 1, 0, 4, 1, 4, 9, 5, 9, 0, 3])


@pytest.fixture
def assert_holds(images, labels):
    def check(data, y=labels):
        assert data.x.dtype == np.float32 and data.x.flags.c_contiguous and data.x.flags.writeable
        np.testing.assert_array_equal(data.x, (images / 255).astype(np.float32).reshape(12, 35))
        assert data.image_shape == (5, 7)
        assert len(data.names) == 12
        if y is None:
            assert data.y is None
        else:
            np.testing.assert_array_equal(data.y, np.array(y), strict=True)

    return check


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(write):
    def read_columns(columns, separator=",", **options):
        rows = [columns, *zip(*columns.values(), strict=True)]
        text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        return load_dataset(write("t.csv", text), **options)

    return read_columns
