"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import zipfile
from math import prod
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from xnn_data.arrays.variables import read_variables
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath, decoding
from xnn_data.files import open_seekable
from xnn_data.limits import check_bytes, check_values
from xnn_data.request import Part, Request

NPY_MAGIC = b"\x93NUMPY"


def read_npy(path: StrPath) -> np.ndarray:
    with decoding(path, ".npy"), open_seekable(path) as file:
        return _read_array(path, file)


def read_npz(path: StrPath, request: Request, part: Part) -> Dataset | None:
    with decoding(path, ".npz"), open_seekable(path) as file, zipfile.ZipFile(file) as archive:
        members = {
            name.removesuffix(".npy"): archive.open(name)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        shapes = {name: _read_header(member)[0] for name, member in members.items()}
        variables = shapes, lambda name: _read_array(path, members[name])
        return read_variables(path, variables, request, part)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first_version = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, _, dtype = read(file)
    file.seek(0)
    return shape, dtype


def _read_array(path: StrPath, file: IO[bytes]) -> np.ndarray:
    shape, dtype = _read_header(file)
    if dtype.hasobject:
        raise DataError(path, "holds pickled objects, which could run code; save numbers or text")
    check_values(path, shape)
    check_bytes(path, prod(shape) * dtype.itemsize)
    return npy_format.read_array(file, allow_pickle=False)
