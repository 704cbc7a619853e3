"""Which rows of a file are its table."""

import csv
import io

import numpy as np
import openpyxl
import pytest

from xnn_data import Caution, DataError, load_dataset

ROWS = [f"{['hill', 'vale'][n % 2]},{n * 7 % 31}.5,{n % 9},{n}.25" for n in range(300)]
HEADER, UNITS = "field,rain,plots,crop", ",mm,,t/ha"
TOP, BOTTOM = ROWS[:20], ROWS[20:]
SUMS = ",".join(str(sum(float(row.split(",")[i]) for row in ROWS)) for i in (1, 2, 3))
TOP_SUMS = ",".join(str(sum(float(row.split(",")[i]) for row in TOP)) for i in (1, 2, 3))
FILES = {
    "units": ([HEADER, UNITS, *ROWS], "Row 2 "),
    "two more headers": ([HEADER, "Which field?,Rain?,Plots?,Crop?", UNITS, *ROWS], "Rows 2 to 3 "),
    "notes above": (["Log", "Kept by,us,do not sort,", "", HEADER, *ROWS], "Rows 1 to 2 "),
    "full notes above": (["Kept,by,the,office", "", HEADER, *ROWS], "Row 1 "),
    "settings above": ([*(f"key {n},{n},," for n in range(70)), HEADER, *ROWS], "Rows 1 to 70 "),
    "legend": ([HEADER, *ROWS, "", "rain,mm a day", "crop,tonnes"], "Rows 303 to 304 "),
    "source": ([HEADER, *ROWS, "Source: our own station"], "Row 302 "),
    "stamp": ([HEADER, *ROWS, ",,,", "Exported,2024,,"], "Row 303 "),
    "header again": ([HEADER, *ROWS[:250], HEADER, *ROWS[250:]], "Row 252 "),
    "short block first": ([HEADER, *TOP, "", "Site 2", HEADER, *BOTTOM], "Rows 23 to 24 "),
    "units again": ([HEADER, UNITS, *TOP, HEADER, UNITS, *BOTTOM], "Rows 2, 23 to 24 "),
    "section": ([HEADER, *TOP, "", "Later", *BOTTOM], "Row 23 "),
    "total and note": ([HEADER, *ROWS, f"Total,{SUMS}", "", "Checked by us"], "Row 302 is a total"),
    "subtotal": ([HEADER, *TOP, f"Hill total,{TOP_SUMS}", *BOTTOM], "Row 22 is a total"),
}
MAY_BE_READ = ("source", "stamp", "short block first", "section", "total and note", "subtotal")


def as_workbook(lines, path):
    book = openpyxl.Workbook()
    for row in csv.reader(lines):
        book.active.append([float(c) if c[:1].isdigit() else c or None for c in row])
    book.save(path)
    return path


@pytest.mark.parametrize("name", FILES)
def test_rows_outside_the_table_are_skipped_and_named(write, tmp_path, name):
    lines, note = FILES[name]
    clean = load_dataset(write("clean.csv", "\n".join([HEADER, *ROWS])), target="crop")
    for path in (write("t.csv", "\n".join(lines)), as_workbook(lines, tmp_path / "t.xlsx")):
        data = load_dataset(path, target="crop")
        assert (data.x.tolist(), data.y.tolist()) == (clean.x.tolist(), clean.y.tolist())
        assert any(note in each for each in data.notes)
        assert not any(isinstance(each, Caution) for each in data.notes)
        # A row that can be read is answered, even if it looks like a note or a total.
        again = load_dataset(path, schema=clean.schema, labelled=False)
        answered = dict(zip(again.names, again.x.tolist(), strict=True))
        assert [answered[row] for row in data.names] == clean.x.tolist()
        assert len(again) == len(data) or name in MAY_BE_READ


def test_a_surveys_second_header(write):
    rows = [f"{['Yes', 'No'][n % 2]},{['Town', 'Village', 'Farm'][n % 3]}" for n in range(30)]
    data = load_dataset(
        write("t.csv", "\n".join(["Car?,Home?", "Response,Response", *rows])), target=0
    )
    assert (len(data), set(data.y)) == (30, {"Yes", "No"})


def test_the_header_again_in_a_table_of_words(write):
    rows = ["cap,class", *["flat,p", "bell,e"] * 10]
    data = load_dataset(write("t.csv", "\n".join(rows * 2)))
    assert (len(data), data.columns, set(data.y)) == (40, ("cap=bell", "cap=flat"), {"p", "e"})


@pytest.mark.parametrize("place", [0, 1, 150, 300])
@pytest.mark.parametrize(
    ("row", "cause"), [("hill,wet,3,4", "'wet' is not a number"), ("hill,2", "has 2 cells")]
)
def test_a_faulty_row_of_data_is_an_error_wherever_it_is(write, place, row, cause):
    path = write("t.csv", "\n".join([HEADER, *ROWS[:place], row, *ROWS[place:]]))
    with pytest.raises(DataError, match=f"row {place + 2}.*{cause}"):
        load_dataset(path, target="crop")


def test_skipped_rows_that_look_like_data_are_a_caution(write):
    data = load_dataset(
        write("t.csv", "\n".join(["a,b,c,d", *TOP, "", HEADER, *BOTTOM])), target="crop"
    )
    assert len(data) == 280 and isinstance(data.notes[0], Caution)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,50\n,\n0,70\n", [1, np.nan, 0]),
        ("a,b\n,\n1,50\n\n0,70\n,\n", [np.nan, 1, 0, np.nan]),
        ("a,b\r\n1,50\r\n\r\n0,70\r\n\r\n", [1, 0]),
        ("a,b\n1,50\n,\n,\n,\n", [1]),
        ("a,b\n,\n", [np.nan]),
        ("a\n1\n\n0\n\n", [1, np.nan, 0]),
    ],
)
def test_a_row_of_empty_cells_gets_a_prediction(write, text, expected):
    schema = {"columns": [{"name": "a", "role": "input"}]}
    data = load_dataset(write("t.csv", text), schema=schema, labelled=False)
    np.testing.assert_array_equal(data.x[:, 0], expected)


@pytest.mark.parametrize("row", ["moor,,", "moor,1,", ",,3"])
def test_an_odd_row_at_either_end_gets_a_prediction(write, row):
    schema = load_dataset(write("t.csv", "\n".join([HEADER, *ROWS])), target="crop").schema
    rows = ["field,rain,plots", row, *(each.rpartition(",")[0] for each in TOP), row]
    assert len(load_dataset(write("t.csv", "\n".join(rows)), schema=schema, labelled=False)) == 22


def test_words_that_keep_coming_among_numbers_make_no_header(write):
    rows = ["1,2,a", "2,0,b", "3+,3+,a", "0,1,b", "1,1,a", "2,2,b", "0,0,a"] * 10
    assert len(load_dataset(write("t.csv", "\n".join(rows[2:])), target=-1)) == 68


def test_rows_that_are_all_sparse_are_no_notes(write):
    rows = [f"name {n}x,{n % 7},{n % 2}" + "," * 9 for n in range(30)]
    text = "\n".join(["name,a,label" + "," * 9, *rows[:25], "", *rows[25:]])
    assert len(load_dataset(write("t.csv", text))) == 30


def test_a_name_keeps_its_number_sign(write):
    data = load_dataset(write("t.csv", "# of rooms,# visits\n1,2\n3,5\n"), target="# visits")
    assert (data.columns, data.targets) == (("# of rooms",), ("# visits",))
    old = {"columns": [{"name": "of rooms", "role": "input"}]}
    assert load_dataset(data, schema=old).x.tolist() == [[1], [3]]


def test_a_quoted_line_break_keeps_the_numbers_of_later_rows(write):
    text = io.StringIO()
    csv.writer(text).writerows([["a", "c"], [1, "x\ny"], [], ["", ""], [2, "z"]])
    schema = {"columns": [{"name": "a", "role": "input"}]}
    data = load_dataset(write("t.csv", text.getvalue()), schema=schema, labelled=False)
    assert list(data.names) == ["t.csv:2", "t.csv:4", "t.csv:5"]
