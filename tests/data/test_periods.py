"""Dates that are spelled as periods or numbers, or are a frame's index."""

import numpy as np
import pandas as pd
import pytest

import xnn
from xnn_data import Caution, DataError, describe_columns, load_dataset

MONTHS = pd.date_range("2011-03-01", periods=30, freq="MS")
QUARTERS = pd.date_range("1998-01-01", periods=20, freq="QS")
WEEKS = pd.date_range("2019-10-07", periods=70, freq="7D")
HOURS = pd.date_range("2024-03-09 16:00", periods=900, freq="h")
SECONDS = (HOURS - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
RANDOM = np.random.default_rng(0)


def quarters(form):
    return [form.format(q=day.quarter, year=day.year, yy=day.strftime("%y")) for day in QUARTERS]


@pytest.mark.parametrize(
    ("dates", "cells"),
    [
        *(
            (QUARTERS, quarters(f))
            for f in ("{year}Q{q}", "Q{q} {year}", "{year}-Q{q}", "{q}Q{yy}")
        ),
        *(
            (MONTHS, MONTHS.strftime(f))
            for f in ("%b-%y", "%B %y", "%YM%m", "01/%m/%Y", "%m/01/%y")
        ),
        *((WEEKS, WEEKS.strftime(f)) for f in ("%G-W%V", "%GW%V", "Week %V %G", "%G-W%V-1")),
        (QUARTERS, list(map(int, quarters("{year}{q}")))),
        (QUARTERS, QUARTERS.strftime("%Y%m").astype(int)),
        (MONTHS, MONTHS.strftime("%Y%m").astype(int)),
        (WEEKS, WEEKS.strftime("%G%V").astype(int)),
        (WEEKS, WEEKS.strftime("%Y%m%d").astype(int)),
        (HOURS, HOURS.strftime("%Y%m%d%H").astype(int)),
        *((HOURS, SECONDS * 1000**power) for power in range(4)),
        *((each, each.to_period(f)) for each, f in ((QUARTERS, "Q"), (WEEKS, "W"), (MONTHS, "M"))),
    ],
)
def test_a_date_in_any_notation_is_that_date(tmp_path, dates, cells):
    order = RANDOM.permutation(len(dates))
    frame, plain = (pd.DataFrame({"t": each, "x": 1.5}).iloc[order] for each in (cells, dates))
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = load_dataset(plain).rows[:]
    for source in (frame, tmp_path / "t.csv"):
        data = load_dataset(source)
        np.testing.assert_array_equal(data.rows[:], expected)
        for later in (frame[:1].to_dict("records"), plain[:1], plain[:1].astype(str)):
            np.testing.assert_array_equal(load_dataset(later, schema=data.schema).x, data.x[:1])


@pytest.mark.parametrize(
    ("name", "cells", "is_date"),
    [
        ("created_utc", SECONDS + RANDOM.integers(60, size=900), True),
        ("t", [None, *SECONDS], True),
        ("month", [202101, 202102, 202107], True),
        ("fiscal_week", [202101, 202102, 202107], True),
        ("t", [202101, 202102, 202107], False),
        ("t", SECONDS + RANDOM.integers(60, size=900), False),
        ("cpu time", SECONDS + RANDOM.integers(60, size=900), False),
        ("id", 1_700_000_000 + np.arange(50), False),
        ("price", RANDOM.integers(400, 2000, 200) * 10**6, False),
        ("salary", RANDOM.integers(400, 2000, 200) * 12 * 10**5, False),
        ("population", 1_200_000_000 + 12_345_678 * np.arange(20), False),
        ("pin", [*range(201001, 201018), *range(201301, 201311)], False),
        (
            "product",
            [100 * kind + size for kind in range(2001, 2009) for size in range(1, 9)],
            False,
        ),
        ("t", pd.date_range("2023-01-01", periods=365).strftime("%b-%d"), False),
        ("t", pd.date_range("2023-01-20", periods=40).strftime("%b %d"), False),
    ],
)
def test_a_name_or_the_values_must_show_that_numbers_are_dates(name, cells, is_date):
    schema = load_dataset(pd.DataFrame({name: cells, "x": 1.5})).schema
    assert describe_columns(schema)[0][1].startswith("date") == is_date


def test_a_cell_outside_the_saved_notation_is_named():
    schema = load_dataset(pd.DataFrame({"t": SECONDS})).schema
    assert np.isnan(load_dataset([{"t": None}], schema=schema).x).all()
    with pytest.raises(DataError, match=r"row 1, .*'1710000000000' is not a date"):
        load_dataset([{"t": 1710000000}, {"t": 1710000000000}], schema=schema)


def test_a_saved_model_reads_such_columns_as_it_did():
    frame = pd.DataFrame({"a": SECONDS[:20], "b": QUARTERS.to_period("Q")})
    schema = load_dataset(frame, numeric="a", categorical="b", min_category_rows=1).schema
    rows = load_dataset(frame, schema=schema).rows[:]
    np.testing.assert_array_equal(rows, np.column_stack([SECONDS[:20], np.eye(20)]))


@pytest.mark.parametrize(
    "index",
    [
        MONTHS,
        MONTHS.tz_localize("Asia/Tokyo").rename("day"),
        pd.period_range("1990", periods=30, freq="Y"),
        pd.MultiIndex.from_product([["north", "south"], MONTHS[:15]], names=["shop", "day"]),
    ],
)
def test_an_index_of_dates_is_read_as_its_columns_would_be(tmp_path, index):
    frame = pd.DataFrame(RANDOM.normal(size=(30, 3)), index, ["a", "b", "y"])
    data, flat = load_dataset(frame, target=-1), load_dataset(frame.reset_index(), target="y")
    assert data.columns == flat.columns and any("(days)" in name for name in data.columns)
    frame.to_parquet(tmp_path / "t.parquet")
    saved = load_dataset(tmp_path / "t.parquet", target=-1)
    for later in (data, saved, load_dataset(frame.reset_index(), schema=data.schema)):
        np.testing.assert_array_equal(later.x, flat.x)
    inputs = frame[["a", "b"]]
    for source in (inputs.reset_index(drop=True), inputs.to_numpy(), inputs.to_dict("records")):
        later = load_dataset(source, schema=data.schema)
        assert np.isnan(later.x[:, :-2]).all() and (later.x[:, -2:] == data.x[:, -2:]).all()
        assert isinstance(later.notes[0], Caution) and "lack the index" in later.notes[0]


def test_an_estimator_counts_only_the_columns_of_a_frame_with_an_index():
    frame = pd.DataFrame(RANDOM.normal(size=(200, 2)), HOURS[:200].rename("hour"), ["a", "b"])
    model = xnn.TabularRegressor(recipe="fast", epochs=30).fit(frame, 5 * frame["b"])
    assert model.n_features_in_ == 2 and model.feature_names_in_.tolist() == ["a", "b"]
    assert model.feature_importances_.round().tolist() == [0, 1]
    np.testing.assert_array_equal(model.predict(frame.rename_axis(None)), model.predict(frame))
    for rows in (frame.to_numpy(), {"a": 0, "b": 1}):
        with pytest.warns(xnn.DataWarning, match="lack the index 'hour'"):
            assert np.isfinite(model.model_.predict(rows)).all()


def test_a_frame_with_positions_for_names_and_an_index():
    frame = pd.DataFrame(RANDOM.normal(size=(30, 3)), MONTHS)
    data = load_dataset(frame, target=0)
    later = load_dataset(pd.DataFrame(frame.to_numpy()[:, 1:], MONTHS), schema=data.schema)
    np.testing.assert_array_equal(later.x, data.x)
