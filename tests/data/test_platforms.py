"""Reading where a library has no wheels, and where an open file cannot be replaced."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
from PIL import Image

from xnn_data import DataError, load_dataset

COLUMNS = {"a": [1.5, 2.5, 3.5, 4.5], "label": [0, 1, 0, 1]}
FRAME = pd.DataFrame(COLUMNS)
WRITERS = {
    "t.csv": lambda path, frame: frame.to_csv(path, index=False),
    "t.csv.gz": lambda path, frame: frame.to_csv(path, index=False),
    "t.parquet": lambda path, frame: frame.to_parquet(path),
    "t.feather": lambda path, frame: frame.to_feather(path),
    "t.csv.zip": lambda path, frame: frame.to_csv(path, index=False),
    "t.xlsx": lambda path, frame: frame.to_excel(path, index=False),
    "t.npy": lambda path, frame: np.save(path, frame),
    "t.npz": lambda path, frame: np.savez(path, x=frame),
    "t.mat": lambda path, frame: scipy.io.savemat(path, {"x": frame.to_numpy()}),
}


def assert_closed(path):
    """Linux lists the open files, and Windows refuses to rename one."""
    if sys.platform == "linux":
        assert str(path) not in map(os.path.realpath, Path("/proc/self/fd").glob("*"))
    path.rename(path.with_name("renamed"))


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_closed_once_it_is_read(tmp_path, name):
    WRITERS[name](tmp_path / name, FRAME)
    data = load_dataset(tmp_path / name)
    assert_closed(tmp_path / name)
    assert len(data.x) == 4


@pytest.mark.parametrize("name", WRITERS)
def test_a_refused_file_is_closed_while_its_traceback_lives_as_in_a_notebook(tmp_path, name):
    WRITERS[name](tmp_path / name, FRAME[:0])
    with pytest.raises(DataError) as refusal:
        load_dataset(tmp_path / name)
    assert_closed(tmp_path / name)
    assert name in str(refusal.value)


def test_a_picture_is_closed_once_it_is_read(tmp_path, images):
    Image.fromarray(images[0]).save(tmp_path / "a.bmp")  # a format that Pillow would map
    data = load_dataset(tmp_path / "a.bmp")
    assert_closed(tmp_path / "a.bmp")
    assert len(data.x) == 1


def test_without_isal_and_pyarrow_the_other_formats_are_read(tmp_path, write):
    for name in ("t.xlsx", "t.npy"):
        WRITERS[name](tmp_path / name, FRAME)
    write("t.npy.gz", gzip.compress((tmp_path / "t.npy").read_bytes()))
    script = """
import sys
sys.modules.update(isal=None, pyarrow=None)
import xnn_data
assert [len(xnn_data.load_dataset(path).x) for path in sys.argv[1:]] == [4, 4, 4]
"""
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)


def test_a_missing_library_is_named(write, monkeypatch):
    sources = [
        ("pyarrow", write("t.csv", "a,label\n1,x\n")),
        ("pyarrow", write("t.parquet", "PAR1")),
        ("pyarrow", pl.DataFrame(COLUMNS)),
        ("h5py", write("t.mat", b"\x89HDF")),
        ("pillow-heif", write("a.heic", b"\0\0\0\x18ftypheic\0\0\0\0")),
    ]
    for library, source in sources:
        monkeypatch.setitem(sys.modules, library.replace("-", "_"), None)
        with pytest.raises(DataError, match=f"needs {library}: run `pip install {library}`"):
            load_dataset(source)
