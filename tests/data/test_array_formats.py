import gzip
import pickle
import struct

import numpy as np
import pytest
import scipy.io
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from xnn_data import DataError, as_pictures, load_dataset, load_split
from xnn_data.arrays.idx import read_idx
from xnn_data.pictures.java import read_java

quick = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
IDX_CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}


def idx(array, kind="u1"):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def java(matrix, order=">"):
    return struct.pack(f"{order}{2 + matrix.size}i", *matrix.shape, *matrix.ravel())


@quick
@given(st.sampled_from(list(IDX_CODES)), st.booleans(), st.data())
def test_idx_round_trips_and_any_cut_is_refused(write, kind, packed, draw):
    array = draw.draw(arrays(kind, array_shapes(max_dims=4, max_side=3)))
    content = gzip.compress(idx(array, kind)) if packed else idx(array, kind)
    np.testing.assert_array_equal(read_idx(write("a", content)), array)
    with pytest.raises(DataError):
        read_idx(write("a", content[: draw.draw(st.integers(0, len(content) - 1))]))


@quick
@given(arrays("i4", array_shapes(min_dims=2, max_dims=2)), st.sampled_from("<>"), st.data())
def test_java_round_trips_and_any_cut_is_refused(write, matrix, order, draw):
    content = java(matrix, order)
    np.testing.assert_array_equal(read_java(write("a", content)), matrix)
    with pytest.raises(DataError):
        read_java(write("a", content[: draw.draw(st.integers(0, len(content) - 1))]))


@settings(quick, max_examples=200)
@given(
    st.sampled_from(
        [b"", b"\0\0\x08\2", b"P5 ", b"P2 2 1 9 ", b"\x93NUMPY", b"\x1f\x8b", b"a,b\n"]
    ),
    st.binary(max_size=40),
    st.sampled_from(["a", "a.csv", "a.mat", "a.npz", "a.png", "a.list"]),
)
def test_any_bytes_give_data_or_a_message_with_the_name(write, start, rest, name):
    path = write(name, start + rest)
    try:
        assert load_dataset(path).x.dtype == np.float32
    except DataError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("images_name", "labels_name", "pack"),
    [
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", gzip.compress),
        ("train-images.idx3-ubyte", "train-labels.idx1-ubyte", gzip.compress),
        ("Train-Images-idx3-ubyte.gz", "train-labels-idx1-ubyte", bytes),
        ("t10k-images-idx3-ubyte/" * 2, "t10k-labels-idx1-ubyte/" * 2, bytes),
    ],
)
def test_idx_labels_are_found_beside_the_images(
    write, tmp_path, images, labels, assert_holds, images_name, labels_name, pack
):
    write(labels_name, pack(idx(labels)))
    assert_holds(load_dataset(write(images_name, pack(idx(images)))))
    assert_holds(load_dataset(tmp_path))


@pytest.mark.parametrize("prefix", ["", "emnist-digits-", "raw/"])
def test_a_folder_of_the_four_files(write, tmp_path, images, labels, assert_holds, prefix):
    stored = images.swapaxes(1, 2) if "emnist" in prefix else images
    for part, count in (("train", 12), ("t10k", 3)):
        write(f"{prefix}{part}-images-idx3-ubyte", idx(stored[:count]))
        write(f"{prefix}{part}-labels-idx1-ubyte", idx(labels[:count]))
    train, test = load_split(tmp_path)
    assert_holds(train)
    assert test.y.tolist() == [7, 2, 1]


def test_transpose(write, images, assert_holds):
    assert_holds(load_dataset(write("a", idx(images.swapaxes(1, 2))), transpose=True), None)


@pytest.mark.parametrize("order", "<>")
def test_java_files_are_ordered_by_number(write, images, labels, assert_holds, order):
    for number, image in enumerate(images, 1):
        write(f"java/img{number}.bin", java(image, order))
    answers = write("java/answers.bin", java(labels[:, None], order))
    assert_holds(load_dataset(answers.parent, answers))


def test_java_labels_whose_count_looks_like_idx(write):
    labels = np.arange(2049) % 10
    source = write("a", idx(np.zeros((2049, 1, 1))))
    assert load_dataset(source, write("b", java(labels[:, None]))).y.tolist() == labels.tolist()


@pytest.mark.parametrize(("suffix", "scale", "packed"), [("", 1, False), ("12", 255, True)])
def test_mat(tmp_path, images, labels, assert_holds, suffix, scale, packed):
    path = tmp_path / "digits.mat"
    variables = {
        f"train_images{suffix}": np.moveaxis(images, 0, 2) / scale,
        f"train_labels{suffix}": labels[:, None].astype(float),
        "test_images": images[0],
        "test_labels": 7,
    }
    scipy.io.savemat(path, variables, do_compression=not packed)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    train, test = load_split(path)
    assert_holds(train)
    assert (test.y.tolist(), test.x.tolist()) == ([7], train.x[:1].tolist())


def test_the_last_axis_of_a_cube_counts_the_images(tmp_path, images):
    cube = images[:5, :, :5]
    scipy.io.savemat(tmp_path / "a.mat", {"images": np.moveaxis(cube, 0, 2), "labels": range(5)})
    found = load_dataset(tmp_path / "a.mat").x * 255
    np.testing.assert_allclose(found, cube.reshape(5, 25), atol=1e-4)


def test_mat_from_python_with_text_labels(tmp_path, images, assert_holds):
    names = ["cat", "horse"] * 6
    scipy.io.savemat(tmp_path / "a.mat", {"X": images, "y": np.array(names, object)})
    assert_holds(load_dataset(tmp_path / "a.mat"), names)


def test_mat_v73_has_reversed_axes_and_follows_no_link(tmp_path, images, labels, assert_holds):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["secret"] = images
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["train_images"], file["train_labels"] = images.swapaxes(1, 2), labels[None] * 1.0
        file["test_images"] = h5py.ExternalLink(tmp_path / "other.h5", "secret")
        file["test_labels"] = labels[None]
    train, test = load_split(tmp_path / "a.mat")
    assert_holds(train)
    assert test is None


@pytest.mark.parametrize(
    "store",
    [
        lambda x: x[..., None],
        lambda x: x[:, None],
        lambda x: np.stack([x] * 3, axis=-1),
        lambda x: x / 255,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: np.asfortranarray(x, ">i4"),
    ],
)
def test_npz_images_in_any_convention(tmp_path, images, labels, assert_holds, store):
    np.savez(tmp_path / "a.npz", classes=np.arange(10), x=store(images), y=np.eye(10)[labels])
    assert_holds(load_dataset(tmp_path / "a.npz"))


def test_levels_around_zero(tmp_path):
    np.save(tmp_path / "a.npy", [[[-1.0, 0.0, 1.0]]])
    assert load_dataset(tmp_path / "a.npy").x.tolist() == [[0, 0.5, 1]]
    np.save(tmp_path / "a.npy", [[[-0.03, 0.5, 1.02]]])
    assert load_dataset(tmp_path / "a.npy").x.tolist() == [[0, 0.5, 1]]
    np.save(tmp_path / "a.npy", [[[-0.42, 0.0, 2.82]]])
    with pytest.raises(DataError, match=r"from -0\.42 to 2\.82"):
        load_dataset(tmp_path / "a.npy")


def test_npz_with_a_test_part(tmp_path, images, labels, assert_holds):
    np.savez(tmp_path / "a.npz", x_test=images[:2], y_test=[1, 2], x_train=images, y_train=labels)
    train, test = load_split(tmp_path / "a.npz")
    assert_holds(train)
    assert test.y.tolist() == [1, 2]


def test_npy_rows_stand_as_they_are_with_targets_beside_them(tmp_path):
    np.save(tmp_path / "X_train.npy", [[300, -2.5], [np.nan, 4]])
    np.save(tmp_path / "y_train.npy", [0.5, 2])
    data = load_dataset(tmp_path / "X_train.npy")
    np.testing.assert_array_equal(data.x, [[300, -2.5], [np.nan, 4]])
    assert (data.y.tolist(), data.image_shape) == ([0.5, 2], None)


@pytest.mark.parametrize(
    "store",
    [
        lambda x: x,
        lambda x: x / 127.5 - 1,
        lambda x: x[0],
        lambda x: x[0].ravel(),
        lambda x: x.reshape(12, 81),
        lambda x: x.reshape(12, 81).tolist(),
        lambda x: [x[0], x[1, :4]],
        lambda x: x[:, None],
        lambda x: np.stack([x[0]] * 3, axis=-1),
        lambda x: Image.fromarray(x[0]).convert("RGB"),
    ],
)
def test_pictures_in_memory(store):
    images = np.random.default_rng(0).integers(256, size=(12, 9, 9), dtype=np.uint8)
    np.testing.assert_allclose(as_pictures(store(images))[0] * 255, images[0], atol=1e-4)


def test_objects_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([[{}]]))
    with pytest.raises(DataError, match="pickled objects"):
        load_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a-ubyte", idx(np.zeros((2, 3, 3)))[:-1], "cut short"),
        ("a-ubyte", idx(np.zeros((2, 3, 3))) + b"\0", "too long"),
        ("a-ubyte", struct.pack(">4I", 0x803, 2**31, 28, 28), "over the limit"),
        ("a-ubyte.gz", b"<!DOCTYPE html><title>403</title>", "web page"),
        ("a.mat", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.mat", b"# Created by Octave 9.2\n", "save -v7"),
        ("a.mat", b"MATLAB 5.0 MAT-file", "damaged"),
        ("a.npy", pickle.dumps([1]), "pickle"),
        ("a.xlsx", b"PK\3\4", "damaged or cut-short workbook"),
        ("a.parquet", b"PAR1", "damaged or cut-short Parquet"),
        ("a.zip", b"PK\3\4", "cut-short zip"),
        ("a.csv", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(write, name, content, cause):
    with pytest.raises(DataError, match=f"{name}: .*{cause}"):
        load_dataset(write(name, content))


def test_an_error_survives_pickling():
    assert str(pickle.loads(pickle.dumps(DataError("a.csv", "is empty")))) == "a.csv: is empty"


def test_a_matrix_of_targets(tmp_path):
    x, y = np.arange(15.0).reshape(5, 3), np.arange(10).reshape(5, 2)
    np.savez(tmp_path / "a.npz", x=x, y=y)
    scipy.io.savemat(tmp_path / "a.mat", {"x": x, "y": y})
    scipy.io.savemat(tmp_path / "b.mat", {"x": x.T, "y": y.T})
    for path in tmp_path.iterdir():
        data = load_dataset(path)
        np.testing.assert_array_equal(data.x, x)
        np.testing.assert_array_equal(data.y, y.astype(float), strict=True)
