"""Files as programs really write them open whole, and every row gets its answer."""

import csv
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import xnn
from xnn_data import DataError, describe_columns, load_dataset
from xnn_data.request import Request
from xnn_data.table_files import open_table, read_in_parts
from xnn_data.tables.formats import csv_records

RANDOM = np.random.default_rng(0)
WORDS = ["good", "bad", "fine", "tasty", "awful", "slow"]
PRICES = RANDOM.lognormal(5, 1, 300).round(2)
QUICK = {"hidden": (4,), "epochs": 2, "folds": 2}


def reviews(count):
    texts = [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(count)]
    return pd.DataFrame({"stars": RANDOM.integers(1, 6, count), "review": texts})


@pytest.fixture
def whole_and_in_parts(monkeypatch):
    """Gives a file's rows, which must be the same however it is read."""

    def read_rows(path, schema):
        whole = load_dataset(path, schema=schema, labelled=False).x
        monkeypatch.setattr(csv_records, "BLOCK_BYTES", 150)
        request = Request(schema=schema, labelled=False)
        parts = [part.x for part in read_in_parts(open_table(path, request), request, "")]
        assert len(parts) > 2
        assert_array_equal(np.vstack(parts), whole)
        return whole

    return read_rows


def test_a_review_is_no_total(tmp_path, whole_and_in_parts):
    frame = reviews(80)
    frame.loc[:2, "stars"] = 1, 2, 3
    frame.loc[[2, 79], "review"] = "a total waste of money", "average"
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    schema = (data := load_dataset(path)).schema
    assert len(data) == 80
    frame.loc[10::3, "review"] = "Total"
    frame.to_csv(path, index=False)
    assert_array_equal(whole_and_in_parts(path, schema), load_dataset(frame, schema=schema).x)


def test_stray_quotes_between_tabs_are_text(write, whole_and_in_parts):
    frame = reviews(120)
    frame.loc[[0, 10, 60, 90], "review"] = '"Good, he said', '"Ten minutes', 'for a 14"', '"bad'
    lines = [f"{stars}\t{review}\n" for stars, review in frame.to_numpy()]
    data = load_dataset(path := write("t.tsv", "".join(["stars\treview\n", *lines])))
    assert_array_equal(data.x, load_dataset(frame).x)
    assert len(whole_and_in_parts(path, data.schema)) == 120
    with pytest.raises(DataError, match="row 11 opens a quote"):
        load_dataset(write("t.csv", "".join(["stars\treview\n", *lines[1:80]]).replace("\t", ",")))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("style", [{}, {"doublequote": False, "escapechar": "\\"}])
def test_quotes_that_are_doubled_or_escaped(tmp_path, whole_and_in_parts, separator, style):
    values = ['say "hi", then go', '12"', "C:\\dir\\", "two\nlines", '"so"\tit is']
    frame = pd.DataFrame({"a": values * 12, "n": range(60)})
    frame.to_csv(
        path := tmp_path / "t.csv",
        sep=separator,
        index=False,
        quoting=csv.QUOTE_NONNUMERIC,
        **style,
    )
    expected = load_dataset(frame)
    assert load_dataset(path).columns == expected.columns
    assert_array_equal(whole_and_in_parts(path, expected.schema), expected.x)


@pytest.mark.parametrize("share", [0.1, 0.9, 1])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_last_empty_cells_may_be_left_off(write, share, end):
    frame = pd.DataFrame(RANDOM.normal(size=(1500, 4)).round(1), columns=list("abcd"))
    frame.loc[RANDOM.random(1500) < share, "d"] = np.nan
    lines = [line.rstrip(";") for line in frame.to_csv(sep=";", index=False).splitlines()]
    data, expected = (
        load_dataset(one, target="c") for one in (write("t.csv", end.join(lines)), frame)
    )
    assert_array_equal(data.x, expected.x)
    assert_array_equal(data.y, expected.y)
    assert len(load_dataset(write("u.csv", "a;b;c;d\n1;2;3\n"), schema=data.schema)) == 1


def test_tabs_that_pad_cells_are_no_separator(write):
    rows = [f"2025-02-{n:02} 12:00\t,Books,{n}.5,R{n % 2}\t,B{n % 2}\t," for n in range(1, 25)]
    data = load_dataset(write("t.csv", "\n".join(["time,seller,total,a,b", *rows])), target="total")
    assert data.y.tolist() == [n + 0.5 for n in range(1, 25)]


@pytest.mark.parametrize("count", [12, 48])
def test_a_long_block_of_notes_below_a_sheet(tmp_path, count):
    book = openpyxl.Workbook()
    notes = [["Wheat" * (n % 6 == 0), f"Topic {n}", f"see part {n}"] for n in range(40)]
    rows = [[f"shop {n % 3}", PRICES[n], n * 7 % 11, 1.5] for n in range(count)]
    for row in [["Shop", "Wheat", "Tonnes", "Rate"], *rows, [], ["Remarks"], *notes]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_array_equal(load_dataset(tmp_path / "t.xlsx", target="Wheat").y, PRICES[:count])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["754.91K", "1.20M", "3B"], [754_910, 1_200_000, 3e9]),
        (["950", "1.2k", "12k"], [950, 1200, 12_000]),
        (["$950", "$1.1m", "$2bn"], [950, 1_100_000, 2e9]),
    ],
)
def test_thousands_and_millions_are_read_in_full(read, cells, numbers):
    data = read({"a": cells * 5})
    assert data.rows[:3][:, 0].tolist() == numbers
    assert load_dataset([{"a": cells[1]}], schema=data.schema).rows[:][0, 0] == numbers[1]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (
            [f"{n}{unit}" for n in range(1, 12) for unit in "dm"],
            "'1m' may be in minutes or in months",
        ),
        ([*range(1, 80)] * 9 + ["11m", "5d"] * 2, "'11m' is not a number"),
        (["2 GB", "8 GB", "512 GB"] * 9 + ["300"], "'300' has no GB"),
        (["2 kg", "8 kg"] * 9 + ["3000"], "'3000' has no kg"),
        ([*PRICES, "soon"], "'soon' is not a number"),
        ([*PRICES, "5 kg", "5 kg"], "'5 kg' is not a number"),
    ],
)
def test_a_doubtful_cell_is_named(read, cells, cause):
    with pytest.raises(DataError, match=cause):
        read({"a": cells})


def test_words_that_recur_among_codes_make_a_category(read):
    codes = [*RANDOM.choice(RANDOM.integers(100, 99_999, 30), 290), *["SHIP"] * 6, "V66", "V57"]
    references = [str(10**39 + 7919**7 * n) for n in range(len(codes))]
    kinds = dict(describe_columns(read({"item": codes, "payment": references}).schema))
    assert kinds["item"].startswith("category") and kinds["payment"].startswith("left out")
    assert len(read({"size": ["32B", "36M", "34B", "38M"] * 9}).columns) == 4


@pytest.mark.parametrize(
    "cells", [PRICES, np.arange(300) % 80, pd.date_range("2024", periods=300).strftime("%Y-%m-%d")]
)
def test_words_that_recur_among_measurements_or_dates_are_missing(read, cells):
    data, blank = (read({"a": [*cells, *[word] * 9], "b": range(309)}) for word in ("unknown", ""))
    assert_array_equal(data.x, blank.x)
    assert "in 9 of its rows, first 'unknown' in row 302" in data.notes[0]
    assert np.isnan(load_dataset([{"a": "none yet", "b": 1}], schema=data.schema).x[0, 0])


def test_a_record_a_series_and_a_batch_are_read_alike():
    frame = pd.DataFrame({"wait": [f"{n // 60}h {n % 60}m" for n in range(90)], "b": PRICES[:90]})
    frame.index = pd.date_range("2024", periods=90)
    model = xnn.train(frame, np.arange(90.0), **QUICK)
    assert_allclose(model.predict(frame.iloc[5]), model.predict(frame)[5:6], rtol=1e-4)
    for rows in ({"index": "2024-01-01", "wait": 45, "b": 0.0}, frame[:2].assign(wait=45)):
        with pytest.raises(DataError, match="'45' is not a duration"):
            model.predict(rows)


def test_whatever_drops_or_changes_a_row_or_a_cell_warns(write):
    rows = [f"{['red', 'blue'][n % 2]},{n * 7 % 31},{n}" for n in range(60)]
    lines = ["colour,a,y", *rows, "RED,3,4", "Total,900,1774", "", "Source: us"]
    with warnings.catch_warnings(record=True, action="always") as raised:
        xnn.train(write("t.csv", "\n".join(lines)), target="y", **QUICK)
    said = " ".join(str(one.message) for one in raised if one.category is xnn.DataWarning)
    assert all(part in said for part in ("is a total", "heading or a note", "another spelling"))


def test_a_zone_that_the_system_lacks_is_named():
    table = pa.table({"t": pa.array([0, 10**9], pa.timestamp("s", "Mars/Olympus"))})
    with pytest.raises(DataError, match=r"'Mars/Olympus'.*tzdata"):
        load_dataset(table)


def test_a_zone_with_several_meanings_keeps_its_clock_time(read):
    schema = read({"t": ["2024-01-05 09:30+08:00"]}).schema
    assert read({"t": ["2024-01-05 09:30 CST"]}, schema=schema).x[0, 11] == 9.5
