"""Small files that claim or unpack to gigabytes, read by a process that has only one."""

import gzip
import io
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pytest

from xnn_data import DataError, files, load_dataset

READ_UNDER_CAP = """
import resource, sys, xnn_data
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        xnn_data.load_dataset(path)
    except xnn_data.DataError as error:
        print(error.cause)
"""


def png_header(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def npz_header(shape):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    return buffer.getvalue()


def workbook(path, cell, value, repeats=1):
    """A workbook of two cells, the second of which holds `value` so many times."""
    book, plain = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active[cell] = "a", "VALUE"
    book.save(plain)
    with (
        zipfile.ZipFile(plain) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            before, found, after = old.read(name).partition(b"VALUE")
            with new.open(name, "w") as member:
                member.writelines([before, *[value] * (repeats if found else 0), after])
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_bombs_are_refused_under_a_memory_cap(write, tmp_path):
    zeros = gzip.compress(bytes(2**24)) * 300
    small_idx = gzip.compress(struct.pack(">4I", 0x803, 1, 28, 28))
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "sparse.mat", "w", userblock_size=512) as file:
        file.create_dataset("images", (10**8, 28, 28), "u1", chunks=(1, 28, 28))
    bombs = {
        write("a.csv.gz", gzip.compress(b"a,label\n1,2\n") + zeros): "limit of 4 GiB",
        write("a-ubyte.gz", small_idx + zeros): "too long",
        write("b-ubyte", struct.pack(">4I", 0x803, 2 * 10**6, 28, 28)): "cut short",
        write("a.png", png_header(13_000)): "over the limit",
        write("b.png", png_header(100_000)): "over the limit",
        write("a.npz", npz_header((10**8, 784))): "over the limit",
        write("b.npz", npz_header((10**6, 784))): "memory",
        workbook(tmp_path / "a.xlsx", "CQ1048576", b" "): "over the limit",
        workbook(tmp_path / "b.xlsx", "A2", b"x" * 2**20, repeats=70): "over the limit",
        tmp_path / "sparse.mat": "over the limit",
    }
    result = subprocess.run(
        [sys.executable, "-c", READ_UNDER_CAP, *bombs],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    for cause, line in zip(bombs.values(), result.stdout.splitlines(), strict=True):
        assert cause in line
    assert not result.stderr


def test_a_gzip_stream_that_must_be_measured_first_is_read_whole(write, monkeypatch):
    monkeypatch.setattr(files, "UNMEASURED_BYTES", 100)
    content = bytes(range(256)) * 2000
    path = write("a.gz", gzip.compress(content))
    assert files.read_bytes(path) == content
    assert files.read_bytes(path, 300) == content[:300]


def test_too_many_columns(write):
    with pytest.raises(DataError, match="100,001 columns, over the limit"):
        load_dataset(write("t.csv", "0," * 100_000 + "0\n"))
