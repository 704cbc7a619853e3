"""MATLAB's .mat: v4 to v7 through SciPy, and v7.3, which is HDF5, through h5py."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from xnn_data.arrays.variables import Variables, read_variables
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath, decoding, require
from xnn_data.files import open_seekable, refuse_impostor
from xnn_data.limits import check_values
from xnn_data.request import Part, Request

MATLAB_MAGIC = b"MATLAB "
HDF5_MAGIC = b"\x89HDF"
# MATLAB puts its own header in the 512 bytes that HDF5 lets a program keep at the start.
HDF5_OFFSET = 512


def read_mat(path: StrPath, request: Request, part: Part) -> Dataset | None:
    with decoding(path, ".mat"), _open_variables(path) as variables:
        return read_variables(path, variables, request, part, _examples_first)


def read_mat_labels(path: StrPath) -> np.ndarray:
    """The array in a .mat file that holds nothing but labels."""
    with decoding(path, ".mat"), _open_variables(path) as (shapes, load):
        if len(shapes) != 1:
            raise DataError(path, f"holds {len(shapes)} arrays; a labels file holds one")
        [name] = shapes
        check_values(path, shapes[name])
        return load(name)


def _examples_first(array: np.ndarray, label_shape: tuple[int, ...]) -> np.ndarray:
    """`array` with its examples along the first axis.

    MATLAB counts images along the last axis and rows along the first. The other end is taken if
    only that matches the number of labels.
    """
    if array.ndim == 2 and label_shape == (1, 1) and len(array) > 1:
        return array[np.newaxis]  # MATLAB drops the last axis of 28 x 28 x 1.
    usual, other = (0, -1) if array.ndim == 2 else (-1, 0)
    counts = [size for size in label_shape if size > 1]
    overruled = array.shape[usual] not in counts and array.shape[other] in counts
    return np.moveaxis(array, other if overruled else usual, 0)


@contextmanager
def _open_variables(path: StrPath) -> Iterator[Variables]:
    """The variables in the file, with their shapes as MATLAB shows them."""
    with open_seekable(path) as file:
        start = file.read(HDF5_OFFSET + len(HDF5_MAGIC))
        refuse_impostor(path, start)
        if start.startswith(HDF5_MAGIC) or start.endswith(HDF5_MAGIC):
            require(path, "h5py")
            with _open_hdf5(file) as variables:
                yield variables
        else:
            yield _classic_variables(file)


def _classic_variables(file: BinaryIO) -> Variables:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> np.ndarray:
        array = loadmat(file, variable_names=[name])[name]
        if array.dtype == object:  # A cell array, the usual home of text labels.
            return np.array([cell.item() for cell in array.flat]).reshape(array.shape)
        return array

    listed = whosmat(file)
    return {name: shape for name, shape, kind in listed if kind not in ("struct", "sparse")}, load


@contextmanager
def _open_hdf5(file: BinaryIO) -> Iterator[Variables]:
    import h5py

    with h5py.File(file) as root:
        # Links and external storage would let a file pull in other files.
        own = [name for name in root if isinstance(root.get(name, getlink=True), h5py.HardLink)]
        arrays = {
            name: item
            for name in own
            if isinstance(item := root[name], h5py.Dataset)
            and not (item.external or item.is_virtual)
        }
        # HDF5 lists the axes in the opposite order.
        yield {name: item.shape[::-1] for name, item in arrays.items()}, lambda n: arrays[n][()].T
