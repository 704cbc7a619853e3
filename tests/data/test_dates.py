import numpy as np
import pandas as pd
import polars as pl
import pytest

from xnn_data import DataError, describe_columns, input_columns, load_dataset

# A Friday, a leap day and a Wednesday of the last century.
STAMPS = pd.to_datetime(["2024-01-05 00:15:30", "2024-02-29 12:00:00", "1999-12-01 18:45:00"])
DAYS = [19727, 19782, 10926]


@pytest.fixture
def read(write):
    def read_cells(cells, name="when", **options):
        rows = "".join(f'"{cell}",{index % 2}\n' for index, cell in enumerate(cells))
        return load_dataset(write("t.csv", f"{name},label\n{rows}"), **options)

    return read_cells


def test_the_inputs_that_a_date_gives(read):
    data = read([*STAMPS, ""])
    day, hour = 2 * np.pi * 60 / 365.25, np.pi
    expected = [19782.5, 0, 0, 0, 1, 0, 0, 0, 60, np.sin(day), np.cos(day), 12, np.sin(hour), -1]
    np.testing.assert_allclose(data.rows[:][1], expected, atol=1e-12)
    assert np.isnan(data.x[3]).all() and data.columns[4] == "when=Thursday"
    kinds = [column.kind for column in input_columns(data.schema)]
    assert kinds == ["amount"] + ["indicator"] * 7 + ["amount"] * 6


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y-%m-%d 00:00:00", "%Y%m%d"),
        *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d. %m. %Y", "%d.%m.%y", "%m/%d/%y"),
        *("%d %B %Y", "%B %d, %Y", "%b. %dth, %Y", "%d-%b-%y", "%d%b%Y", "%Y-%b-%d"),
        *("%A, %B %d, %Y", "%a %d/%m/%Y", "%y/%m/%d"),
    ],
)
def test_dates_in_every_spelling(read, form):
    data = read(STAMPS.strftime(form), name="order_date")
    assert data.x[:, 0].tolist() == DAYS and data.x.shape[1] == 11


@pytest.mark.parametrize(
    ("form", "hours"),
    [
        ("%Y-%m-%dT%H:%M:%S", 0),
        ("%Y-%m-%dT%H:%M:%S.000Z", 0),
        ("%Y-%m-%d %H:%M:%S+02:00", 2),
        ("%Y-%m-%d %H:%M:%S.000000000-0530", -5.5),
        ("%Y-%m-%d %H:%M:%S UTC", 0),
        ("%Y%m%dT%H%M%SZ", 0),
        ("%Y-%m-%d-%H:%M:%S", 0),
        ("%Y-%m-%d-%H.%M.%S.000000", 0),
        ("%Y-%m-%d_%H-%M-%S", 0),
        ("%Y:%m:%d %H:%M:%S", 0),
        ("%d%b%Y:%H:%M:%S", 0),
        ("%d/%b/%Y:%H:%M:%S +0300", 3),
        ("%m/%d/%Y %I:%M:%S %p", 0),
        ("%d.%m.%Y, %H:%M:%S", 0),
        ("%B %d, %Y at %I:%M:%S%p EST", -5),
        ("%a %b %d %H:%M:%S %Y", 0),
        ("%a, %d %b %Y %H:%M:%S +0100", 1),
    ],
)
def test_times_in_every_spelling(read, form, hours):
    expected = read(STAMPS).rows[:]
    np.testing.assert_array_equal(read(STAMPS.strftime(form)).rows[:], expected)
    # A schema without zones is one of 0.2.0, which converted to UTC.
    old = {"columns": [{"name": "when", "role": "input", "kind": "date", "parts": "date and time"}]}
    cells = (STAMPS + pd.Timedelta(hours=hours)).strftime(form)
    np.testing.assert_array_equal(read(cells, schema=old).rows[:], expected)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%HZ", "%Y-%m-%dT%H", "%Y-%m-%d %H", "%Y-%m-%d-%H", "%d/%m/%Y %Hh%M"]
)
def test_times_that_are_whole_hours(read, form):
    hours = STAMPS.floor("h")
    np.testing.assert_array_equal(read(hours.strftime(form)).rows[:], read(hours).rows[:])


def clocks(zone, tmp_path):
    """The same clock times in a `zone`, in every form that can hold one."""
    times = pd.DatetimeIndex(["2024-01-05 09:30", "2024-07-05 23:00", None]).tz_localize(zone)
    frame = pd.DataFrame({"when": times, "n": [1, 2, 3]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    text = frame.assign(when=times.strftime("%Y-%m-%dT%H:%M:%S%z"))
    text.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    files = [tmp_path / name for name in ("t.csv", "t.parquet", "t.jsonl")]
    return [frame, frame.astype(object), text, pl.from_pandas(frame), *files]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Berlin", "UTC"])
def test_the_same_clock_times_give_the_same_rows_with_and_without_a_zone(tmp_path, zone):
    naive = clocks(None, tmp_path)[0]
    plain = load_dataset(naive)
    for source in clocks(zone, tmp_path):
        zoned = load_dataset(source)
        np.testing.assert_array_equal(zoned.rows[:], plain.rows[:])
        np.testing.assert_array_equal(load_dataset(naive, schema=zoned.schema).x, plain.x)
        np.testing.assert_array_equal(load_dataset(source, schema=plain.schema).x, plain.x)


def test_times_in_another_zone_are_converted_to_that_of_training(read):
    train = read(["2024-01-05T09:30+09:00"])
    data = read(["2024-01-05T00:30Z"], schema=train.schema)
    assert data.x.tolist() == train.x.tolist() and "UTC+09:00" in data.notes[0]
    winter = read(["2024-01-05T09:30+01:00"]).schema
    assert read(["2024-07-05T09:30+02:00"], schema=winter).x[0, 11] == 9.5


@pytest.mark.parametrize(
    ("name", "cells", "years"),
    [
        ("dob", ["3/1/45", "3/21/52"], [1945, 1952]),
        ("hired", ["3/1/68", "3/21/75", "3/1/01"], [2068, 1975, 2001]),
        ("matures", ["3/1/24", "3/21/64"], [2024, 2064]),
    ],
)
def test_two_digit_years_lie_in_the_likely_century(read, name, cells, years):
    data = read(cells, name)
    assert (data.x[:, 0].astype("M8[D]").astype("M8[Y]").astype(int) + 1970).tolist() == years
    assert read(cells[:1], name, schema=data.schema).x[0, 0] == data.x[0, 0]


def test_a_time_of_day_alone(read):
    data = read(["12:30 AM", "6 pm", "09:45:00", "n/a"])
    np.testing.assert_array_equal(data.x[:, 0], [0.5, 18, 9.75, np.nan])
    assert data.x.shape[1] == 3 and describe_columns(data.schema)[0] == ("when", "time of day")


def test_many_timestamps_are_read_by_their_halves(read):
    stamps = pd.date_range("2023-01-01", periods=12_000, freq="47min")
    cells = [*stamps.strftime("%d/%m/%Y %I:%M %p"), "", "5 Jan 2024 10:00"]
    expected = read([*stamps, "", "2024-01-05 10:00"])
    frame = pl.DataFrame({"when": cells, "label": 1})
    frames = (frame, frame.to_pandas())
    for data in (read(cells), *map(load_dataset, frames)):
        np.testing.assert_array_equal(data.rows[:], expected.rows[:])


@pytest.mark.parametrize(
    ("name", "cells", "how"),
    [
        ("Date", [45296, 45351, 36495], "date"),
        ("day", [45296, 45351, 36495], "date"),
        ("month", ["2024-01", "2024-02", "2024-03"], "date"),
        ("month", ["Jan 2024", "Feb 2024", "März 2024"], "date"),
        ("revenue", [20240105, 20240229, 19991201], "numeric"),
        ("sales to date", [45296, 45351, 36495], "numeric"),
        ("sold at", [45296, 45351, 36495], "numeric"),
        ("created_at", [20240105, 20240229, 19991201], "date"),
        ("candidate", [45296, 45351, 36495], "numeric"),
        ("date", [45296.125, 45351.125, 3], "numeric"),
        ("version", ["1.2.10", "1.3.11"] * 2, "category, 2 values"),
        ("season", ["2010-11", "2011-12", "2012-13"] * 2, "category, 3 values"),
        ("lap", ["12:30", "13:10", "45:10"] * 2, "category, 3 values"),
        ("month", ["May", "June"] * 2, "category, 2 values"),
    ],
)
def test_what_is_a_date(read, name, cells, how):
    assert describe_columns(read(cells, name).schema)[0] == (name, how)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/01/2024", "01/02/2024"], "row 3, .*'01/02/2024' may have the day or the month first"),
        (["13/01/2024", "14/01/2024", "01/13/2024"], "row 4, .* in another order"),
        (["2024-01-30", "2024-02-30", "2024-03-30"], "row 3, .*'2024-02-30' is not a date"),
    ],
)
def test_doubtful_dates_are_named(read, cells, cause):
    with pytest.raises(DataError, match=cause):
        read(cells)


def test_another_column_tells_day_from_month(write):
    data = load_dataset(write("t.csv", "from,to\n01/02/2024,13/02/2024\n01/03/2024,02/03/2024\n"))
    assert [how for _, how in describe_columns(data.schema)] == ["date, day first"] * 2


def test_the_schema_keeps_the_order_and_names_the_row_that_breaks_it(read):
    schema = read(["13/01/2024", "05/01/2024"]).schema
    for cells in (
        ["05/01/2024"],
        ["2024-01-05"],
        [20240105],
        [45296],
    ):
        assert read(cells, schema=schema).x[0, 0] == DAYS[0]
    with pytest.raises(DataError, match=r"row 3, .*'01/13/2024' is no date with the day first"):
        read(["01/05/2024", "01/13/2024"], schema=schema)
    with pytest.raises(DataError, match="may have the day or the month first"):
        read(["05/01/2024"], schema=read(STAMPS).schema)
    with pytest.raises(DataError, match="'soon' is not a date"):
        read(["soon"], schema=schema)


def test_dates_that_an_old_schema_has_as_categories():
    column = {"name": "when", "role": "input", "categories": ["2024-01-05", "2024-02-29"]}
    data = load_dataset(pd.DataFrame({"when": STAMPS.normalize()}), schema={"columns": [column]})
    assert data.x.tolist() == [[1, 0], [0, 1], [0, 0]]
