import numpy as np
import pandas as pd
import pytest

from xnn_data import DataError, describe_columns, input_columns, load_dataset


@pytest.mark.parametrize(
    ("name", "cells", "how"),
    [
        ("district", ["07779", "98298", "NA"] * 10, "code, 2 values"),
        ("district", [98298, 54435] * 200 + ["07779"] * 5, "code, 3 values"),
        ("pay", [98000, 54000] * 200 + ["00"], "numeric"),
        ("age", [34, 56] * 200 + ["07"], "numeric"),
        ("invoice", [70000, 70001, "C70002", "***"] * 5, "code, 3 values"),
        ("OrderNo", [7, 12] * 50 + ["C7"], "code, 2 values and 1 rare"),
        ("rating", ["+", "++", "+++"] * 5, "category, 3 values"),
        ("band", ["<=50", ">50"] * 5, "category, 2 values"),
        ("tenor", ["1W", "3M", "2D"] * 5, "category, 3 values"),
        ("sku", ["ABC 1", "ABC 2"] * 5, "category, 2 values"),
        ("term", ["36 months", "60 months", "1 month"] * 5, "numeric, in months"),
        ("zip", [98298, 54435] * 10, "code, 2 values"),
        ("store_id", [1, 2, 3.0, ""] * 5, "code, 3 values"),
        ("ProductCode", [5, 1200] * 5, "code, 2 values"),
        ("lines_of_code", [5, 1200] * 5, "numeric"),
        ("paid", [5, 1200] * 5, "numeric"),
        ("zip", [1.5, 2.5] * 5, "numeric"),
        ("cents", [f"{value:06}" for value in range(0, 900, 7)], "numeric"),
        ("year", range(1990, 2020), "numeric"),
        ("km", range(1, 31), "numeric"),
        ("No.", range(1, 31), "left out: row numbers"),
        ("id", range(10, 40), "left out: row numbers"),
        ("id", range(10, 400, 7), "left out: it identifies the rows"),
        (
            "name",
            [f"n{value}x" for value in range(200)] + ["n1x"],
            "left out: its values hardly repeat",
        ),
        ("name", [f"n{value}x" for value in range(11_000)], "left out: its values hardly repeat"),
        ("weight", ["4 kg", "5", "6 kg"], "numeric, in kg"),
        ("kids", [1, 2, "None", 3] * 5, "numeric"),
    ],
)
def test_how_a_column_is_taken(read, name, cells, how):
    data = read({name: cells, "other": np.arange(len(cells)) % 3})
    assert describe_columns(data.schema)[0] == (name, how)


def test_the_choice_can_be_overruled(read):
    columns = {"zip": ["01", "02"] * 6, "grade": ["1.1", "1.10"] * 6, "id": range(12)}
    data = read(columns, numeric=["ZIP", 2], categorical="grade")
    assert data.columns == ("zip", "grade=1.1", "grade=1.10", "id")
    assert data.x[:2].tolist() == [[1, 1, 0, 0], [2, 0, 1, 1]]
    with pytest.raises(DataError, match="cannot be both"):
        read(columns, numeric=["zip"], categorical=[0])
    with pytest.raises(DataError, match="'x' is not a number"):
        read({"a": "xyxy"}, numeric=["a"])


def test_row_numbers_without_a_header(write):
    rows = [f"{number},{number * 7 % 5},{number // 8 or ''}\n" for number in range(1, 21)]
    data = load_dataset(write("t.data", "".join(rows)), target=-1)
    assert data.columns == ("1",) and "row numbers" in data.notes[-1]
    alone = "".join(f"{number},{2 * number}\n" for number in range(20))
    assert load_dataset(write("t.data", alone), target=-1).columns == ("0",)


def test_many_categories_get_an_index(read):
    cells = [f"v{value:04}x" for value in range(6000)] + ["v5999x"] * 4000
    data = read({"item": cells, "a": [1] * 10_000}, min_category_rows=1)
    assert input_columns(data.schema)[100] == ("item (index)", "item", "index", 6000)
    assert data.rows.shape == (10_000, 102) and not data.notes
    new = read({"item": ["v5999x", "V0500X", "new", ""], "a": [1] * 4}, schema=data.schema)
    np.testing.assert_array_equal(new.x[:, 100], [5999, 500, np.nan, np.nan])
    np.testing.assert_array_equal(new.x[:, :100].sum(axis=1), [1, 0, 0, np.nan])
    assert "in 1 of its rows, first 'new'" in new.notes[0]


def test_precision_is_kept_until_x(read):
    times = [1_700_000_000.2, 1_700_000_000.4]
    data = read({"t": times, "target": times})
    assert data.rows[:][:, 0].tolist() == data.y.tolist() == times


def test_the_schema_keeps_units_and_the_decimal_mark(read):
    schema = read({"w": ["1,5 kg", "2 kg"], "p": ["0,5", "3"], "n": [1, 2]}, ";").schema
    row = {"w": ["1.234 kg"], "p": ["1,234"], "n": [7]}
    assert read(row, ";", schema=schema).rows[:].tolist() == [[1234, 1.234, 7]]
    assert read(row | {"p": ["1.234"]}, ";", schema=schema).x.tolist() == [[1234, 1234, 7]]
    assert read({"w": [1.5], "p": [2.25], "n": [7]}, schema=schema).x.tolist() == [[1.5, 2.25, 7]]
    for change, cause in [({"w": ["300 g"]}, "not a number"), ({"n": ["2k"]}, "short for")]:
        with pytest.raises(DataError, match=cause):
            read(row | change, ";", schema=schema)


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        (["1", "3", "4+"], [1.0, 3.0], [[1, 0, 0], [0, 1, 0]]),
        (["True", "False"], [1, 0], [[0, 1], [1, 0]]),
        ([1, 0], [True, False], [[1], [0]]),
        (["01101", "98298"], [1101.0], [[1, 0]]),
        (["038", "38"], [38], [[0, 1]]),
    ],
)
def test_a_value_matches_in_another_spelling(read, trained, given, expected):
    schema = read({"a": trained * 3}).schema
    assert read({"a": given}, schema=schema).x.tolist() == expected
    assert load_dataset(pd.DataFrame({"a": given}), schema=schema).x.tolist() == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01101", "02134"], ["01101", "02134"]),
        (["1.1", "1.10", "2"], ["1.1", "1.10", "2"]),
        (["038", "38", "38.0"], ["038", "38", "38"]),
        (["3", "3.0", "4.00"], [3, 3, 4]),
        (["0", "0.5", "1.25"], [0, 0.5, 1.25]),
    ],
)
def test_labels_that_are_codes_keep_their_spelling(read, write, tmp_path, cells, expected):
    assert read({"a": [1] * len(cells), "label": cells}).y.tolist() == expected
    labels = write("labels.txt", "\n".join(cells))
    assert load_dataset(np.ones((len(cells), 2)), labels).y.tolist() == expected
    for cell in cells:
        write(f"set/{cell}/a.pgm", b"P5 1 1 255 a")
    assert sorted(load_dataset(tmp_path / "set").y.tolist()) == sorted(expected)


def test_saved_classes_are_found_without_their_zeros(read):
    schema = read({"a": [1, 2], "label": ["01101", "98298"]}).schema
    assert read({"a": [1, 2], "label": [98298, 1101]}, schema=schema).y.tolist() == [
        "98298",
        "01101",
    ]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["EU", "NA", "", "AS"], {}, ["EU", "NA", "AS"]),
        (["yes", "NA", "?", "None"], {}, ["yes", "None"]),
        (["Asia", "NA", "", "Asia"], {"categorical": ["label"]}, ["Asia", "NA", "Asia"]),
        ([1, "NA", "", 2], {}, [1, 2]),
    ],
)
def test_rows_without_a_target_are_left_out_and_counted(read, cells, options, expected):
    columns = {"a": [1, 2, 3, 4], "label": cells}
    data = read(columns, labelled=True, **options)
    assert data.y.tolist() == expected and len(data.x) == len(data.names) == len(expected)
    assert f"empty target were left out: {4 - len(expected)}," in data.notes[0]
    assert read(columns, schema=data.schema).y.tolist() == expected
    assert len(read(columns, schema=data.schema, labelled=False)) == 4


def test_several_targets(read):
    columns = {"p": [1, 2, ""], "a": [5, 6, 7], "q": [0.5, 1.5, 2], "c": "xyx"}
    data = read(columns, target=["q", "p"])
    assert (data.targets, data.columns) == (("q", "p"), ("a", "c=x", "c=y"))
    np.testing.assert_array_equal(
        data.y, np.float64([[0.5, 1], [1.5, 2], [2, np.nan]]), strict=True
    )
    np.testing.assert_array_equal(read(columns, schema=data.schema).y, data.y)
    with pytest.raises(DataError, match=r"column 'c'.*Several targets must all be numbers"):
        read(columns, target=["q", "c"])


def test_schemas_without_kinds(read):
    columns = {"b": ["02", "03"], "label": [1, 0], "c": ["NA", "x"], "a": ["1k", "2k"]}
    saved = [{"name": name, "role": "input"} for name in "abc"]
    saved[2]["categories"] = ["x", "y"]
    data = read(columns, schema={"columns": saved}, labelled=True)
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 2, 0, 0], [2, 3, 1, 0]], [1, 0])


def test_a_category_named_total_is_no_closing_row(read):
    schema = read({"brand": ["Total", "Shell"] * 2}).schema
    assert len(read({"brand": ["Shell", "Shell", "Total"]}, schema=schema)) == 3


def test_amounts_that_are_typed_in_two_ways_are_no_codes(read):
    cells = ["2.5", "2.50", "3.1", "4.75", "1.2", "8"]
    assert read({"a": range(6), "label": cells}).y.tolist() == list(map(float, cells))
