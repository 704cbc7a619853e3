"""Categories and classes: their spellings, declared types, rare values and cautions."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from xnn_data import Caution, DataError, describe_columns, load_dataset


def cautions(data):
    return [note for note in data.notes if isinstance(note, Caution)]


@pytest.mark.parametrize("classes", [["hid", "hId"], ["polish", "Polish"]])
def test_classes_that_differ_in_case_are_kept_apart(read, classes):
    data = read({"a": [1, 2] * 10, "label": classes * 10})
    assert data.y.tolist() == classes * 10 and "kept apart" in data.notes[0]
    assert read({"a": [1, 2], "label": classes}, schema=data.schema).y.tolist() == classes


def test_a_rare_slip_joins_its_class_with_a_note(read):
    data = read({"a": [1] * 41, "label": ["yes", "no"] * 20 + ["Yes"]})
    assert set(data.y) == {"yes", "no"} and "first in row 42" in data.notes[0]


def test_only_the_plain_cases_of_an_input_join(read):
    data = read({"a": ["red", "Red", "RED", "hid", "hId"] * 5})
    assert data.columns == ("a=hId", "a=hid", "a=red")
    assert read({"a": ["HID"]}, schema=data.schema).x.tolist() == [[0, 0, 0]]


def test_rare_values_stay_out_of_the_schema(read):
    counts = {f"person{number}@example.org": 1 + number % 8 for number in range(400)}
    cells = [address for address, count in counts.items() for _ in range(count)]
    for options in ({}, {"categorical": "email"}):
        data = read({"email": cells, "a": [1] * len(cells)}, **options)
        stored = json.dumps([data.schema, data.notes])
        assert [address in stored for address in counts] == [n >= 5 for n in counts.values()]
        assert describe_columns(data.schema)[0] == ("email", "category, 200 values and 200 rare")
    new = read({"email": ["new@example.org"], "a": [1]}, schema=data.schema)
    np.testing.assert_array_equal(new.x[0], data.x[0])
    assert not cautions(data) and "too rare" in cautions(new)[0]


def test_small_tables_keep_their_categories_and_targets_every_class(read):
    outlook = ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5
    assert len(read({"outlook": outlook}).columns) == 3
    assert read({"a": [1] * 101, "label": ["x"] * 100 + ["z"]}).y[-1] == "z"


def test_which_notes_are_cautions(read):
    train = read({"id": range(20), "c": "xy" * 10, "a": range(20), "label": [0, ""] + [1] * 18})
    assert cautions(train) == [
        "Rows with an empty target were left out: 1, first row 3.",
        "Column 'id' was left out: row numbers.",
    ]
    data = read({"c": "xz", "a": ["", "NA"]}, schema=train.schema)
    assert cautions(pickle.loads(pickle.dumps(data))) == [
        "Column 'c' has a value outside its categories in 1 of its rows, first 'z' in row 3.",
        "Column 'a' has only missing values.",
    ]


@pytest.mark.parametrize("values", [[10, 20, 30], ["10", "20", "30"]])
def test_declared_categories_are_believed(tmp_path, values):
    frame = pd.DataFrame({"shop": values * 5, "label": values * 5}, dtype="category")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.feather")
    polars = pl.DataFrame(frame.astype(str).to_dict("list")).cast(pl.Categorical)
    for source in (frame, pa.table(frame), polars, *tmp_path.iterdir()):
        data = load_dataset(source)
        assert data.columns == ("shop=10", "shop=20", "shop=30")
        assert data.y.tolist() == [10, 20, 30] * 5
        assert data.schema["columns"][1]["kind"] == "category"
        assert load_dataset(source, schema=data.schema).y.tolist() == data.y.tolist()
        assert load_dataset(source, numeric="shop").columns == ("shop",)


def test_one_long_class_does_not_widen_the_others(read):
    labels = ["yes", "no"] * 500 + ["x" * 2000, "x" * 2001]
    data = read({"a": [1] * len(labels), "label": labels})
    assert data.y.nbytes <= 200 * len(labels) and len(set(data.y)) == 4
    assert "row 1002" in data.notes[0]
    assert read({"a": [1], "label": labels[-1:]}, schema=data.schema).y[0] == data.y[-1]
    assert load_dataset((np.ones((1002, 1)), pd.Series(labels))).y.tolist() == data.y.tolist()
    long = ["a" * 300, "b" * 300]
    assert read({"a": [1, 2], "label": long}).y.tolist() == long


@pytest.mark.parametrize("labels", [[2021, 2022, 2023], [0, 1, 2], [2, 0, 1]])
def test_integer_labels_are_matched_by_label(labels):
    frame = pd.DataFrame([[1.0, 2, 3], [4, 5, 7]], columns=labels)
    data = load_dataset((frame, [0, 1]))
    for order in (labels[::-1], sorted(labels)):
        assert load_dataset(frame[order], schema=data.schema).x.tolist() == data.x.tolist()
    assert load_dataset(frame, target=labels[0]).y.tolist() == [1, 4]
    with pytest.raises(DataError, match="lacks"):
        load_dataset(frame.set_axis([1, 2, 2022], axis=1), schema=data.schema)


def test_an_older_schema_takes_integer_labels_by_position():
    schema = {"columns": [{"name": name, "role": "input", "kind": "amount"} for name in "01"]}
    assert load_dataset(pd.DataFrame({2021: [1], 2022: [2]}), schema=schema).x.tolist() == [[1, 2]]


def test_a_frames_numbers_are_not_taken_for_x_by_their_width():
    frame = pd.DataFrame({"id": range(20), "zip": [10115, 80331] * 10, "area": np.arange(20.0)})
    data = load_dataset(frame)
    assert data.x.shape == frame.shape
    for array in (frame.to_numpy(), data.x):
        with pytest.raises(DataError, match="could be the table's own or the encoded"):
            load_dataset(array, schema=data.schema)
    own = load_dataset(frame.to_numpy().astype(object), schema=data.schema)
    np.testing.assert_array_equal(own.x, data.x)


@pytest.mark.parametrize("y", [[1.5, 2.5, 4], ["p", "q", "p"], [True, False, True]])
def test_the_labels_of_a_pair_are_no_input(y):
    frame = pd.DataFrame({"y": y, "a": [1, 2, 3]})
    data = load_dataset((frame, frame["y"]))
    assert (data.columns, data.targets, data.x.tolist()) == (("a",), ("y",), [[1], [2], [3]])
    assert cautions(data) == ["Column 'y' was left out: it is the target."]
    assert len(load_dataset((frame, frame["y"].shift(-1))).columns) > 1
