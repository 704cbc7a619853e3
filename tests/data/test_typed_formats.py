"""Parquet, Feather, JSON lines and ARFF, and compressed files."""

import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from xnn_data import DataError, is_input, load_dataset, load_split

FRAME = pd.DataFrame(
    {"x": np.arange(6) + 0.5, "zip": ["01101"] * 3 + ["98298"] * 3, "label": list("pq") * 3}
)


def assert_same(found, expected):
    np.testing.assert_array_equal(found.rows[:], expected.rows[:])
    assert (found.columns, found.y.tolist()) == (expected.columns, expected.y.tolist())


def save_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number in (2, 10):
        FRAME[3 * (number > 2) :][:3].to_parquet(path / f"part-{number}.parquet", index=False)


def save_stream(path):
    table = pa.table(FRAME)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def save_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data/t.parquet", FRAME.to_parquet())
        archive.writestr("__MACOSX/._t.parquet", "litter")
        archive.writestr("README.txt", "about")


WRITERS = {
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.json.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.feather": FRAME.to_feather,
    "t.arrow": save_stream,
    "t.zip": save_zip,
    "parts.parquet": save_parts,
    "partitioned": lambda path: FRAME.to_parquet(path, partition_cols=["zip"], index=False),
    "delta.parquet": lambda path: FRAME.to_parquet(
        path, use_dictionary=False, column_encoding={"zip": "DELTA_BYTE_ARRAY"}
    ),
    **{
        f"t.csv.{end}": lambda path: FRAME.to_csv(path, index=False) for end in ("zip", "bz2", "xz")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_frame(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_same(load_dataset(tmp_path / name), load_dataset(FRAME))


def test_folders_of_parquet_files_that_are_not_one_table(tmp_path):
    for part in ("train", "test"):
        save_parts(tmp_path / part)
    assert [len(part) for part in load_split(tmp_path)] == [6, 6]
    assert is_input(tmp_path / "test/part-2.parquet", tmp_path)
    FRAME[["x"]].to_parquet(tmp_path / "train/part-3.parquet")
    with pytest.raises(DataError, match=r"part-3.parquet: differs .* 'label', 'zip'"):
        load_dataset(tmp_path / "train")
    (tmp_path / "train/part-3.parquet").rename(tmp_path / "train/test.parquet")
    with pytest.raises(DataError, match="training and test files"):
        load_dataset(tmp_path / "train")


def test_a_zip_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, FRAME.to_csv())
    with pytest.raises(DataError, match="of 2 files; unpack it"):
        load_dataset(tmp_path / "t.zip")


def test_what_pandas_wrote_is_read_as_its_frame(tmp_path):
    frame = FRAME.assign(
        month=pd.period_range("2024-01", periods=6, freq="M"),
        band=pd.cut(FRAME["x"], [0, 3, 6]),
        key=[3, 1, 4, 15, 9, 2],
    ).set_index("key")
    frame.to_feather(tmp_path / "t.feather")
    frame.drop(columns="band").to_parquet(tmp_path / "t.parquet")
    assert_same(load_dataset(pa.table(frame)), load_dataset(frame))
    data = load_dataset(tmp_path / "t.parquet")
    assert_same(data, load_dataset(frame.drop(columns="band")))
    assert "'key'" in data.notes[0] and "month (days)" in data.columns
    script = "import sys, xnn_data; print(xnn_data.load_dataset(sys.argv[1]).columns)"
    without_pandas_yet = [sys.executable, "-c", script, tmp_path / "t.feather"]
    assert subprocess.check_output(without_pandas_yet, text=True).strip() == str(
        load_dataset(frame).columns
    )
    old = [{"name": name, "role": "input", "kind": "amount"} for name in ("key", "month")]
    assert load_dataset(tmp_path / "t.parquet", schema={"columns": old}).x[0].tolist() == [3, 648]


def test_json_lines_as_python_writes_them(write):
    data = load_dataset(write("t.jsonl", '{"a": NaN, "label": "NaN\\"s"}\n{"a": 2, "label": "b"}'))
    np.testing.assert_array_equal(data.x, [[np.nan], [2]])
    assert data.y.tolist() == ['NaN"s', "b"]


def test_sparks_far_dates(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), datetime(1970, 1, 2)]})
    parquet.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    for source in (tmp_path / "t.parquet", tmp_path):
        assert load_dataset(source).x[:, 0].tolist() == [2_932_896, 1]


def test_lists_of_numbers_and_structs_become_columns(tmp_path):
    points = [{"x": 1, "y": "p"}, None, {"x": 3, "y": "q"}]  # older pyarrow sorts the keys
    frame = pd.DataFrame({"v": [[1.5, 2], None, [3, None]], "point": points, "label": 1})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for source in (frame, pl.from_pandas(frame), *tmp_path.iterdir()):
        data = load_dataset(source)
        assert data.columns == ("v[0]", "v[1]", "point.x", "point.y=p", "point.y=q")
        np.testing.assert_array_equal(
            data.x, [[1.5, 2, 1, 1, 0], [np.nan] * 5, [3, np.nan, 3, 0, 1]]
        )
        assert load_dataset(source, ignore="point").columns == ("v[0]", "v[1]")


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="an older Polars")
def test_polars_types_that_arrow_lacks():
    assert load_dataset(pl.DataFrame({"a": [1, 5]}).cast(pl.Int128)).x.tolist() == [[1], [5]]
    with pytest.raises(DataError, match="column 'a' holds objects"):
        load_dataset(pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)}))


ARFF = """% A comment
@RELATION 'two cafés'
@ATTRIBUTE\t"drink name"\t{café,"thé vert"}
@attribute size {10,20,30}
@attribute note string
@attribute seen date
@attribute day date "dd/MM/yyyy"
@attribute count integer
@attribute class {0,1}
@data
café,10,'it\\'s, fine',2024-01-05T10:00:00,01/02/2024,1.5,0
"thé vert", 30, plain, "2024-01-06T11:00:00", 01/03/2024, ?, 1, {2.5}
"""


def test_arff_with_accents_quotes_strings_dates_and_weights(write):
    data = load_dataset(write("t.arff", ARFF))
    expected = {
        "drink name": ["café", "thé vert"],
        "size": pd.Categorical([10, 30]),
        "note": ["it's, fine", "plain"],
        "seen": ["2024-01-05 10:00", "2024-01-06 11:00"],
        "day": ["2024-02-01", "2024-03-01"],
        "count": [1.5, None],
        "class": [0, 1],
    }
    assert_same(data, load_dataset(pd.DataFrame(expected)))
    assert data.weight.tolist() == [1, 2.5]
    assert load_dataset(write("t.arff", ARFF), target=-1).targets == ("class",)


def test_sparse_arff(write):
    text = "@relation r\n@attribute a real\n@attribute class {p,q}\n@data\n{0 2}\n{1 q}\n"
    data = load_dataset(write("t.arff", text))
    assert (data.x.tolist(), data.y.tolist()) == ([[2], [0]], ["p", "q"])
