import gzip
import subprocess
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from xnn_data import DataError, load_dataset

ROWS = [[1.5, "01101", date(2024, 1, 5), "x"], [None, "98298", None, "y"]] * 2
CSV = "size,zip,day,label\n" + "1.5,01101,2024-01-05,x\n,98298,,y\n" * 2
HEADER = ["size", "zip", "day", "label"]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.rows[:], expected.rows[:], strict=True)
    np.testing.assert_array_equal(found.y, expected.y)
    assert found.schema == expected.schema


def save_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_title_a_total_and_other_sheets(write, tmp_path):
    rows = [[], ["Stock"], [], HEADER, *ROWS[:2], [], *ROWS[2:], [3, "Total"]]
    path = save_workbook(tmp_path / "t.xlsx", About=[["a", "b"]] * 30, Data=rows, Empty=[])
    data = load_dataset(path)
    assert_same(data, load_dataset(write("t.csv", CSV)))
    assert list(data.names) == [f"t.xlsx:{row}" for row in (5, 6, 8, 9)]
    assert data.notes == (
        "The sheet 'Data' was read, not 'About'.",
        "Row 2 was skipped as a heading or a note: 'Stock'.",
        "Row 10 is a total and was left out.",
    )


def test_parquet_without_the_index_of_pandas(write, tmp_path):
    pd.DataFrame(ROWS, [7, 1, 5, 2], HEADER).to_parquet(tmp_path / "t.parquet", row_group_size=3)
    packed = write("t.gz", gzip.compress((tmp_path / "t.parquet").read_bytes()))
    for path in (tmp_path / "t.parquet", packed):
        assert_same(load_dataset(path), load_dataset(write("t.csv", CSV)))


def test_no_file_needs_pandas(write, tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).assign(
        flag=True, at=pd.Timestamp("2024-01-05 10:00")
    )
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    many = pd.date_range("2023-01-01", periods=11_000, freq="h").strftime("%d/%m/%Y %H:%M")
    write("t.csv", "\n".join(["at", *many]))
    script = """
import sys, xnn_data
for path in sys.argv[1:]:
    xnn_data.load_dataset(path).x
assert not {"pandas", "polars", "openpyxl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)


@pytest.mark.parametrize(
    "text",
    [
        "  1.5   2  0\n 30    ?  1 \n",
        "1.5 2 0\r\n30 ? 1",
        "1.5   2\t0\n30   NaN\t1\n",
        'a b label\n1.5 2 "0"\n30 NA "1"\n',
        '"a" "b" "label"\n"first one" 1.5 2 0\n"second  one" 30 NA 1\n',
        "@RELATION r\n@attribute a real\n@attribute b real\n@attribute c {0,1}\n"
        "@data\n1.5,2,0\n30,?,1\n",
    ],
)
def test_runs_of_spaces_and_arff(write, text):
    data = load_dataset(write("t.data", text), target=-1)
    np.testing.assert_array_equal(data.x, [[1.5, 2], [30, np.nan]])
    assert data.y.tolist() == [0, 1]


@pytest.mark.parametrize(
    "cells", [["4 kg", "5 kg"], ["type 1", "type 2"], ["5 Jan 2024", "6 Jan 2024"]]
)
def test_spaces_inside_a_lone_column(write, cells):
    data = load_dataset(write("t.csv", "\n".join(["a", *cells * 2])))
    assert [column["name"] for column in data.schema["columns"]] == ["a"]


@pytest.mark.parametrize(
    ("header", "last"),
    [("400,410,420,grade", "high low"), ("2019,2020,grade", "a b"), ("0.5,1,1.5,fat", "1.5 2.5")],
)
def test_a_header_of_numbers(write, header, last):
    values = np.random.default_rng(0).normal(size=(20, header.count(","))).round(2)
    rows = [",".join([*map(str, row), last.split()[i % 2]]) for i, row in enumerate(values)]
    for lines, target in (([header, *rows], header.split(",")[-1]), (rows, -1)):
        data = load_dataset(write("t.csv", "\n".join(lines)), target=target)
        np.testing.assert_array_equal(data.rows[:], values)


def test_a_rare_class_in_the_first_row_is_no_header(write):
    rows = ["1,2,3,rare"] + [f"{i},{i + 2},{i + 4},usual" for i in range(12)]
    assert len(load_dataset(write("t.csv", "\n".join(rows)), target=-1)) == 13


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32"])
def test_an_encoding_is_given_and_never_guessed(write, encoding):
    path = write("t.csv", "°C;label\r\n0,5;blé\r\n".encode(encoding))
    data = load_dataset(path, encoding=encoding)
    assert (data.columns, data.x.tolist(), data.y.tolist()) == (("°C",), [[0.5]], ["blé"])
    for wrong in ("ascii", "no such", None)[: 2 if encoding == "utf-32" else 3]:
        with pytest.raises(DataError, match="--encoding"):
            load_dataset(path, encoding=wrong)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("0 1:0.5 3:0.04\n1 2:0.5\n", "LIBSVM"),
        ("@relation r\n@attribute a relational\n@data\nx\n", "ARFF"),
        ('{"a": 1}\n{"a": "x"}\n', "JSON lines"),
        ('[{"a": 1}, {"a": 2}]', "one JSON array"),
    ],
)
def test_formats_that_are_not_read_are_named(write, text, form):
    with pytest.raises(DataError, match=form):
        load_dataset(write("t.data", text))


def random_frame(rng):
    count = int(rng.integers(30, 300))
    start = pd.Timestamp("2021-01-01")
    makers = {
        "amount": lambda: rng.normal(0, 10.0 ** rng.integers(5), count).round(3),
        "count": lambda: rng.integers(10, 99, count),
        "offset": lambda: 1_700_000_000 + rng.integers(100, size=count) / 4,
        "zip": lambda: rng.choice(["01101", "07779", "98298", "54435"], count),
        "shop_id": lambda: rng.integers(5, size=count),
        "rooms": lambda: rng.choice(["1", "2", "3+", "4+"], count),
        "item": lambda: [f"item {value}, boxed" for value in rng.integers(count // 2, size=count)],
        "flag": lambda: rng.random(count) < 0.5,
        "day": lambda: start + pd.to_timedelta(rng.integers(900, size=count), "D"),
        "seen": lambda: start + pd.to_timedelta(rng.integers(10**8, size=count), "s"),
    }
    names = ["amount", *rng.permutation(list(makers)[1:])[: rng.integers(3, 10)].tolist()]
    frame = pd.DataFrame({name: makers[name]() for name in names}).convert_dtypes()
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame.assign(label=rng.choice(["yes", "no"], count))


def in_every_format(frame, folder):
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False)
    yield from (folder / f"t.{suffix}" for suffix in ("csv", "parquet", "xlsx"))
    yield from (frame, frame.astype(object), pl.from_pandas(frame))
    yield pa.Table.from_pandas(frame)


@pytest.mark.parametrize("seed", range(8))
def test_x_depends_on_neither_format_nor_column_order_nor_other_rows(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng)
    train = load_dataset(frame)
    for source in in_every_format(frame, tmp_path):
        assert_same(load_dataset(source), train)
    for count in (1, 1, 2, 20):
        rows = rng.choice(len(frame), count, replace=False)
        for source in in_every_format(frame.iloc[rows, rng.permutation(frame.shape[1])], tmp_path):
            assert_same(load_dataset(source, schema=train.schema), train.take(rows))
