"""Numbers with units, currencies and bounds, durations, and what a saved schema makes of them."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from xnn_data import DataError, describe_columns, load_dataset
from xnn_data.tables.spelling.durations import parse_duration
from xnn_data.tables.spelling.numbers import parse_number


@pytest.mark.parametrize(
    ("form", "factor"),
    [
        *[(form, 1) for form in ("+ ${:,}.00", "R$ {:,}", "US${}", "EUR {}", "{} EUR", "Rs. {}")],
        *[(form, 1) for form in ("{} months", "{} kilometres", "CHF {}", "₩{:,}")],
        ("- ${:,}.00", -1),
    ],
)
def test_numbers_in_more_spellings(read, form, factor):
    numbers = range(900, 1900, 50)
    assert read({"a": [f'"{form.format(n)}"' for n in numbers]}).x[:, 0].tolist() == [
        factor * number for number in numbers
    ]


def test_bounds_and_placeholders_among_measurements(read):
    cells = [*range(20), *[">100"] * 40, "< 0.5", "≥7", "***"]
    np.testing.assert_array_equal(read({"a": cells}).x[-4:, 0], [100, 0.5, 7, np.nan])


def test_a_refusal_names_the_ways_out(read):
    with pytest.raises(DataError, match=r"row 22.*'refused'.*--categorical or --ignore"):
        read({"a": [*range(20), "refused"]})


def test_one_padded_target_makes_no_classes(read):
    pay = [*range(20_000, 90_000, 1000)] * 3
    assert read({"a": [1] * 211, "label": [*pay, "00"]}).y.tolist() == [*pay, 0]
    assert read({"a": [1] * 41, "label": [*["2.5", "3"] * 20, "2.50"]}).y.dtype == np.float64


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        *[("2:09:37", 7777), ("45:10.5", 2710.5), ("100:00:00", 360_000), ("-0:00:05", -5)],
        *[("5h 20m", 19_200), ("1 hr, 30 mins", 5400), ("PT1H0.5S", 3600.5), ("1d2h", 93_600)],
        *[("2 days 02:35:24", 182_124), ("1 day, 2:00:00", 93_600), ("-1 days +23:00:00", -3600)],
        *[("12", None), ("2:1", None), ("5 miles", None), ("p", None), ("", None)],
    ],
)
def test_durations_in_every_spelling(cell, seconds):
    assert parse_duration(cell) == seconds


@pytest.mark.parametrize(
    "spell", [timedelta, pd.Timedelta, lambda seconds: f"{seconds // 60}m {seconds % 60}s"]
)
@pytest.mark.parametrize("step", [607, 20_011])
def test_durations_are_numbers_as_inputs_and_targets(read, spell, step):
    seconds = list(range(step, 20 * step, step))
    cells = [f'"{spell(seconds=each)}"' for each in seconds]
    data = read({"finish": cells, "label": cells})
    assert data.x[:, 0].tolist() == data.y.tolist() == seconds
    assert describe_columns(data.schema)[0] == ("finish", "duration, in seconds")
    typed = pd.DataFrame({"finish": pd.to_timedelta(seconds, "s")})
    assert load_dataset(typed, schema=data.schema).x.tolist() == data.x.tolist()
    assert read({"finish": ["30:00:00"]}, schema=data.schema).x.tolist() == [[108_000]]
    with pytest.raises(DataError, match="'90' is not a duration"):
        read({"finish": [90]}, schema=data.schema)


@pytest.mark.parametrize(
    ("trained", "given", "cause"),
    [
        ("{}%", ["15%", "15"], "row 3, .*'15' has no %"),
        ("{}%", [15], "row 2, .*'15' has no %"),
        ("{}k", [5000], "row 2, .*'5000' has no k"),
        ("${}M", ["$5"], "row 2, .*'\\$5' is not a number in \\$M"),
        ("{} mW", ["5 mW", "5 MW"], "row 3, .*'5 MW' is in MW"),
        ("{}", ["15%"], "row 2, .*'15%' is in %"),
        ("{}", [f"{n}%" for n in range(1, 30)], "row 2, .*'1%' is in %"),
        ("${}", [f"€{n}" for n in range(1, 30)], "row 2, .*is in €"),
    ],
)
def test_a_number_on_another_scale_is_an_error(read, trained, given, cause):
    schema = read({"a": [trained.format(number) for number in range(1, 20)]}).schema
    with pytest.raises(DataError, match=cause):
        read({"a": given}, schema=schema)


@pytest.mark.parametrize("forms", [("{} mW", "{} MW"), ("{}%", "{}")])
def test_two_scales_in_training_are_an_error(read, forms):
    with pytest.raises(DataError, match="row 3, column 'a'"):
        read({"a": [form.format(number) for number in range(1, 20) for form in forms]})


def test_spellings_of_the_saved_unit_are_read(read, tmp_path):
    schema = read({"a": ["4 kg", "5 KG"], "b": ["€1", "EUR 2"], "c": ["5%", "0"]}).schema
    assert read({"a": ["6 Kg"], "b": [3], "c": [0]}, schema=schema).x.tolist() == [[6, 3, 0]]
    pd.DataFrame({"a": [6], "b": [3], "c": [0.5]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert load_dataset(tmp_path / "t.xlsx", schema=schema).x.tolist() == [[6, 3, 0.5]]


def test_a_lone_column_keeps_its_decimal_commas(read):
    schema = read({"a": ["1,5", "2"], "label": [0, 1]}, ";").schema
    assert read({"a": ["2,5", "1,250"]}, schema=schema).x.tolist() == [[2.5], [1.25]]


def test_an_older_schema_reads_its_units_as_before(read):
    columns = [
        {"name": name, "role": "input", "kind": "amount", "units": [unit]}
        for name, unit in (("a", "%"), ("b", "mw"))
    ]
    data = read({"a": ["50%", "0.25"], "b": ["1 MW", "2"]}, schema={"columns": columns})
    assert data.x.tolist() == [[0.5, 1], [0.25, 2]]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(("saved", "other"), [",.", ".,"])
def test_no_row_changes_the_decimal_mark_of_another(read, separator, saved, other):
    schema = read({"a": [f'"1{other}234{saved}5"', "2"], "n": [1, 2]}, separator).schema
    cells = [f'"1{other}234"', f'"2{other}5"']
    assert read({"a": cells[:1], "n": [1]}, separator, schema=schema).x[0, 0] == 1234
    assert read({"a": cells[1:], "n": [1]}, separator, schema=schema).x[0, 0] == 2.5
    with pytest.raises(DataError, match=rf"row 3, column 'a': '2{other}5' has no decimal"):
        read({"a": cells, "n": [1, 2]}, separator, schema=schema)


@pytest.mark.parametrize(
    "form", ["${:,.2f}", "({:,.1f} €)", "{:.3f}%", "- R$ {:,.0f}", "{:.2f} kg"]
)
def test_many_numbers_at_once_are_those_read_one_by_one(read, form):
    cells = [form.format(number) for number in np.random.default_rng(0).lognormal(8, 3, 7000)]
    cells[5:7] = "", "N/A"
    expected = [(parse_number(cell, ".") or [np.nan])[0] for cell in cells]
    file = read({"a": [f'"{cell}"' for cell in cells], "n": [1] * len(cells)})
    for data in (file, load_dataset(pd.DataFrame({"a": cells, "n": 1}))):
        np.testing.assert_array_equal(data.rows[:][:, 0], expected)
        assert data.schema["columns"][0]["unit"] == file.schema["columns"][0]["unit"]
        assert data.schema["columns"][0].get("decimal", ".") == "."
    with pytest.raises(DataError, match="row 7002, column 'a': 'soon'"):
        read({"a": [f'"{cell}"' for cell in [*cells, "soon"]], "n": [1] * 7001})
