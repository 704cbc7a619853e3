"""Valid files as libraries write them. Each is read as pandas reads it, whole and in parts."""

import gzip
import json
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from xnn_data import DataError, limits, load_dataset
from xnn_data.errors import decoding
from xnn_data.request import Request
from xnn_data.table_files import open_table, read_in_parts
from xnn_data.tables.formats import arrow_files

ROWS = 300


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(arrow_files, "PART_VALUES", 500)


def frame(seed=0, **columns):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"a": random.normal(size=ROWS), "target": np.arange(ROWS) % 2, **columns})


def assert_read_as(path, expected):
    whole, expected = load_dataset(path), load_dataset(expected)
    assert whole.columns == expected.columns
    np.testing.assert_array_equal(whole.x, expected.x)
    request = Request(schema=whole.schema, labelled=True)
    table = open_table(path, request)
    parts = [part.x for part in read_in_parts(table, request, "")]
    np.testing.assert_array_equal(np.concatenate(parts), expected.x)
    assert len(table.select(table.first_row + np.arange(0, ROWS, 7), request)[0]) == 43


def in_files(folder, frames):
    for number, one in enumerate(frames):
        one.to_parquet(folder / f"part-{number}.parquet")
    return folder


def test_categories_that_outgrow_their_indices(tmp_path):
    shops = ([f"s{k}_{n % 60}" for n in range(ROWS)] for k in range(3))
    frames = [frame(k, shop=pd.Categorical(own)) for k, own in enumerate(shops)]
    assert_read_as(in_files(tmp_path, frames), pd.concat(frames))
    table = pa.concat_tables(map(pa.Table.from_pandas, frames))
    np.testing.assert_array_equal(load_dataset(table).x, load_dataset(pd.concat(frames)).x)
    parquet.write_table(table, tmp_path / "one.parquet")
    assert_read_as(tmp_path / "one.parquet", pd.concat(frames))


def test_dictionaries_that_hold_a_null():
    chunks = [pa.array([word, None] * 10).dictionary_encode("encode") for word in ("up", "down")]
    data = load_dataset(pa.table({"way": pa.chunked_array(chunks), "a": [0.5, 2.5] * 20}))
    assert data.columns == ("way=down", "way=up", "a")
    assert np.isnan(data.x[1::2, :2]).all()


def test_parts_that_differ_in_index_and_types(tmp_path):
    words, days = ["up", "down"] * (ROWS // 2), pd.date_range("2020-01-01", periods=ROWS)
    frames = [
        frame(0, way=np.nan, day=np.nan, size=1).sample(frac=1, random_state=0),
        frame(1, way=pd.Categorical(words), day=days, size=2.5),
        frame(2, way=words, day=days, size=3),
    ]
    expected = pd.concat(frames, ignore_index=True).astype({"way": object, "day": "M8[us]"})
    assert_read_as(in_files(tmp_path, frames), expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_partition_column_with_a_space(tmp_path, suffix):
    for seed, region in enumerate(["far%20east", "west"]):
        (folder := tmp_path / f"sales%20region={region}").mkdir()
        getattr(frame(seed), f"to_{suffix}")(folder / f"part.{suffix}", index=False)
    assert {"sales region=far east", "sales region=west"} < set(load_dataset(tmp_path).columns)


def test_lists_count_by_their_entries_and_may_be_null_for_a_whole_part(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(ROWS, 30))
    matrix[100:200] = np.nan
    frame(v=[None if np.isnan(row[0]) else row for row in matrix]).to_parquet(
        tmp_path / "t.parquet"
    )
    assert_read_as(tmp_path / "t.parquet", frame(**{f"v[{n}]": matrix[:, n] for n in range(30)}))
    assert open_table(tmp_path / "t.parquet", Request(), 20 * ROWS)


def test_string_views(tmp_path):
    plain = frame(way=["up", "down", "over"] * 100)
    table = pa.Table.from_pandas(plain)
    try:
        views = table.set_column(2, "way", table["way"].cast(pa.string_view()))
        parquet.write_table(views, tmp_path / "t.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow writes no views")
    assert_read_as(tmp_path / "t.parquet", plain)


@pytest.mark.parametrize(
    ("name", "pack"),
    [("t.csv.gz", bytes), ("t.csv", gzip.compress), ("t.csv.xz", lzma.compress)],
)
def test_packing_goes_by_the_content(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(frame().to_csv(index=False).encode()))
    for path in (tmp_path / name, tmp_path):
        assert_read_as(path, frame())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_first_version_of_feather(tmp_path):
    feather.write_feather(frame(), tmp_path / "t.feather", version=1)
    np.testing.assert_array_equal(load_dataset(tmp_path / "t.feather").x, load_dataset(frame()).x)


@pytest.mark.parametrize("late", [[None, 2.5], {"x": None, "y": 2.5}])
@pytest.mark.parametrize("nulls", [0, 200])
def test_json_whose_nested_values_begin_with_nulls(tmp_path, monkeypatch, late, nulls):
    monkeypatch.setattr(arrow_files, "JSON_BLOCK_BYTES", 500)
    full = [1.5, 3.5] if isinstance(late, list) else {"x": 1.5, "y": 3.5}
    records = ({"a": n % 7, "v": v} for n, v in enumerate([None] * nulls + [late, full] * 50))
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    expected = [[np.nan, np.nan]] * nulls + [[np.nan, 2.5], [1.5, 3.5]] * 50
    np.testing.assert_array_equal(load_dataset(tmp_path / "t.jsonl").x[:, 1:], expected)


def test_arff_with_comments_white_space_and_bare_dates(tmp_path):
    header = "@relation r\n@attribute a numeric % it's long\n@attribute b date {}\n"
    header += "@attribute share {{5%,'9 % x'}}\n@attribute class {}\n@data\n"
    clean = header.format("yyyy-MM-dd", "{u,v}") + "1,2024-03-01,5%,u\n2,2023-01-02,'9 % x',v\n" * 9
    loose = header.format("yyyyMMdd % day", "{u v} % which")
    loose += "1\t20240301\t5%,u% first\n2 , 20230102 '9 % x'  v % Bob's\n" * 9
    read = []
    for text in (clean, loose):
        (tmp_path / "t.arff").write_text(text)
        read.append(load_dataset(tmp_path / "t.arff"))
    assert read[0].schema == read[1].schema
    assert "share=9 % x" in read[1].columns
    assert (read[1].x.tolist(), read[1].y.tolist()) == (read[0].x.tolist(), ["u", "v"] * 9)


def test_a_hudi_table_is_refused_for_its_old_rows(tmp_path):
    (in_files(tmp_path, [frame()]) / ".hoodie").mkdir()
    with pytest.raises(DataError, match="Hudi"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (pa.ArrowNotImplementedError("no such codec"), DataError),
        (PermissionError(13, "Permission denied"), DataError),
        (pa.ArrowException("Failed to launch worker thread"), MemoryError),
    ],
)
def test_a_file_is_not_blamed_for_what_the_system_lacks(error, raised):
    with pytest.raises(raised) as caught, decoding("t.parquet", "Parquet"):
        raise error
    assert str(error) in str(caught.value)
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("5000\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    assert list(limits._group_limits()) == [5000]
