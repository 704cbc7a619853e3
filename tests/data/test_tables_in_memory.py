import json
import pickle
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from xnn_data import DataError, Dataset, describe_columns, input_columns, load_dataset, load_split

SIZES, COLOURS, LABELS = [1.5, None, 3, 4], ["red", "blue", None, "red"], [3, 4, 3, 4]
COLUMNS = {"size": SIZES, "colour": COLOURS, "label": LABELS}
X = np.float32([[1.5, 0, 1], [np.nan, 1, 0], [3, np.nan, np.nan], [4, 0, 1]])


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, index=list("wxyz"), dtype=object),
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        lambda columns: pd.DataFrame(columns).astype({"colour": "category"}),
        lambda columns: pl.DataFrame(columns, strict=False),
        lambda columns: pl.DataFrame(columns, strict=False).cast({"colour": pl.Categorical}),
        pa.table,
        pa.record_batch,
        lambda columns: pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
    ],
)
def test_a_frame_gives_the_same_dataset_as_its_csv(write, make):
    file = load_dataset(write("t.csv", "size,colour,label\n1.5,red,3\n,blue,4\n3,,3\n4,red,4\n"))
    data, test = load_split(make(COLUMNS))
    np.testing.assert_array_equal(data.x, X, strict=True)
    np.testing.assert_array_equal(data.y, file.y, strict=True)
    assert (data.schema, data.targets, test) == (file.schema, ("label",), None)
    assert list(data.names) == ["row 0", "row 1", "row 2", "row 3"]


@pytest.mark.parametrize("convert", [lambda f: f, pl.from_pandas, pa.Table.from_pandas])
def test_columns_of_every_type(tmp_path, convert):
    stamps = pd.date_range("2024-03-30 22:15", periods=6, freq="7h")
    frame = pd.DataFrame(
        {
            "flag": [True, False] * 3,
            "price": [Decimal("1.10"), None, Decimal("2.35")] * 2,
            "naive": stamps,
            "zoned": stamps.tz_localize("UTC").tz_convert("Europe/Berlin"),
            "day": [date(2024, 1, 5), None, date(1950, 2, 1)] * 2,
            "clock": [time(7, 30), time(18), None] * 2,
            "account_id": [2**60, 2**60 + 1] * 3,
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    data, file = load_dataset(convert(frame)), load_dataset(tmp_path / "t.csv")
    np.testing.assert_array_equal(data.rows[:], file.rows[:])
    assert data.schema == file.schema
    assert [how for _, how in describe_columns(data.schema)] == [
        *("category, 2 values", "numeric", "date and time", "date and time", "date"),
        *("time of day", "code, 2 values"),
    ]


def test_mixed_objects():
    rooms = [1, "4+", 2.0, True, pd.NA, "1", 2, "4+", pd.NaT, "True"]
    days = [datetime(2024, 1, 5), "2024-01-05", date(2024, 1, 5), None, np.nan] * 2
    data = load_dataset(pd.DataFrame({"rooms": rooms, "day": days, "n": [1, "2.5"] * 5}))
    assert data.columns[:5] == ("rooms=1", "rooms=2", "rooms=4+", "rooms=True", "day (days)")
    np.testing.assert_array_equal(data.x[:5, 4], [19727] * 3 + [np.nan] * 2)
    assert data.x[:2, -1].tolist() == [1, 2.5]


def test_objects_and_numbered_columns_have_no_header():
    rows = [list(row) for row in zip(SIZES, COLOURS, LABELS, strict=True)]
    schema = load_dataset(pd.DataFrame(COLUMNS)).schema
    for source in (rows, np.array(rows, object), pd.DataFrame(rows)):
        for options in ({"target": -1}, {"schema": schema}):
            data = load_dataset(source, **options)
            np.testing.assert_array_equal(data.x, X)
            assert data.y.tolist() == LABELS


def test_an_array_keeps_its_dtype():
    array = np.array([[1_700_000_000.25, 1], [1_700_000_000.5, 2]])
    data = load_dataset(array)
    assert data.rows is array and data.x.dtype == np.float32 and data.columns is None
    with pytest.raises(DataError, match="example 1 is infinite"):
        load_dataset(np.array([[1, np.nan], [np.inf, 2]]))


def test_an_array_of_codes_follows_the_schema():
    frame = pd.DataFrame({"zip": [10115, 80331] * 2, "area": [1.0, 2, 3, 4]})
    data = load_dataset(frame)
    np.testing.assert_array_equal(load_dataset(frame.to_numpy(), schema=data.schema).x, data.x)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (LABELS, np.int64(LABELS)),
        (np.float32(LABELS), np.float64(LABELS)),
        (pd.Series([True, False] * 2), np.array([True, False] * 2)),
        (pd.Series([True, False] * 2, dtype=object), np.array([True, False] * 2)),
        (pd.Series(list("abab"), dtype="category"), np.array(list("abab"))),
        (pl.Series(["1", "02"] * 2), np.array(["1", "02"] * 2)),
        (pa.chunked_array([LABELS]), np.int64(LABELS)),
        (pd.DataFrame({"y": LABELS}), np.int64(LABELS)),
        (pl.DataFrame({"p": LABELS, "q": LABELS}), np.float64([LABELS, LABELS]).T),
        (pa.table({"p": LABELS, "q": LABELS}), np.float64([LABELS, LABELS]).T),
    ],
)
def test_a_pair(y, expected):
    for x in (pd.DataFrame(COLUMNS), np.ones((4, 4))):
        data = load_dataset((x, y), labelled=True)
        np.testing.assert_array_equal(data.y, expected, strict=True)
        assert data.x.shape == (4, 4)


def test_the_labels_of_a_pair_are_checked_and_named():
    frame = pd.DataFrame(COLUMNS)
    data = load_dataset((frame[["size"]], frame["colour"]))
    assert (data.y.tolist(), data.targets) == (["red", "blue", "red"], ("colour",))
    assert data.notes == ("Rows with an empty target were left out: 1, first row 2.",)
    assert load_dataset(frame, schema=data.schema).y.tolist() == data.y.tolist()
    for y, cause in [
        ([1], "1 labels for 4"),
        (frame, "all be numbers"),
        ([np.inf] * 4, "infinite"),
    ]:
        with pytest.raises(DataError, match=cause):
            load_dataset((frame, y))
    for source in (frame[["size"]], np.ones((2, 2)), (frame, None)):
        with pytest.raises(DataError, match=r"has no (labels|column named)"):
            load_dataset(source, labelled=True)


def test_no_row_of_a_frame_is_lost_to_prediction():
    schema = load_dataset(pd.DataFrame(COLUMNS)).schema
    frame = pd.DataFrame(
        {"label": ["?", None, [1]], "colour": [None, "red", "Total"], "size": None}
    )
    assert len(load_dataset(frame, schema=schema, labelled=False, target="absent")) == 3


def test_a_dataset_is_conformed_anew_and_keeps_its_labels():
    data = load_dataset(pd.DataFrame(COLUMNS), ignore=["size"])
    assert load_dataset(data) is data is load_dataset(data, schema=data.schema, labelled=False)
    schema = {"columns": [{"name": name, "role": "input"} for name in ("label", "size")]}
    other = load_dataset(pickle.loads(pickle.dumps(data.take([3, 0]))), schema=schema)
    assert (other.x.tolist(), other.y.tolist()) == ([[4, 4], [3, 1.5]], [4, 3])
    assert (other.columns, list(other.names)) == (("label", "size"), ["row 3", "row 0"])
    np.testing.assert_array_equal(replace(data.take([3, 0]), schema=schema).x, other.x)


@pytest.mark.parametrize(
    "rows", [slice(1, 3), slice(None, None, -2), slice(0), np.array([3, -4, 3])]
)
def test_rows_are_made_without_the_matrix(rows):
    data = load_dataset(pd.DataFrame(COLUMNS))
    np.testing.assert_array_equal(data.rows[rows], np.float64(X[rows]), strict=True)
    assert data.rows.shape == (4, 3) and "x" not in vars(data)
    images = Dataset(np.uint8([[0], [51], [102], [255]]), None, "abcd", (1, 1), (0, 255))
    np.testing.assert_array_equal(images.rows[rows], np.float32([[0], [0.2], [0.4], [1]])[rows])


def test_the_schema_is_plain_data_that_describes_x():
    schema = load_dataset(pd.DataFrame(COLUMNS)).schema
    assert json.loads(json.dumps(schema)) == schema
    assert input_columns(schema) == [
        ("size", "size", "amount", 0),
        ("colour=blue", "colour", "indicator", 0),
        ("colour=red", "colour", "indicator", 0),
    ]


@pytest.mark.parametrize(
    ("source", "cause"),
    [(pd.DataFrame({"a": []}), "no rows"), ({1, 2}, "is a set"), ([[1], [1, 2]], "lengths")],
)
def test_what_holds_no_examples_is_refused(source, cause):
    with pytest.raises(DataError, match=cause):
        load_dataset(source)


def test_a_dataset_can_be_given_another_target():
    data = load_dataset(pd.DataFrame(COLUMNS))
    assert load_dataset(data, target=-1) is data
    other = load_dataset(data, target="colour")
    assert (other.y.tolist(), other.columns) == (["red", "blue", "red"], ("size", "label"))


def test_masked_values_are_empty():
    np.testing.assert_array_equal(load_dataset(np.ma.masked_equal([[1, 9]], 9)).x, [[1, np.nan]])
