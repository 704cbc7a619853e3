import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from xnn_data import DataError, load_dataset
from xnn_data.tables.spelling.numbers import parse_number

CLEAN = "size,colour,label\n1.5,red,3\n-2000.25,blé,4\n3,red,3\n4,blé,4\n"
X = [[1.5, 0, 1], [-2000.25, 1, 0], [3, 0, 1], [4, 1, 0]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal comma": GERMAN,
    "thousands point": GERMAN.replace("2000", "2.000"),
    "thousands space": GERMAN.replace("2000", "2\xa0000"),
    "accounting": CLEAN.replace("-2000.25", '"($2,000.25)"'),
    "minus sign": CLEAN.replace("-", "−"),
    "title": "Paint, in stock\n\n" + CLEAN,
    "padded title": "Paint,,\nExported,2024,\n,,\n" + CLEAN,
    "group names": "Measured,,Answer\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "comment header": "# " + CLEAN,
    "blank rows": CLEAN.replace("\n3,", "\n\n  \n,,\n3,") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in data": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("label", "LABEL").replace("3,red", "3,Red"),
    "decomposed accent": CLEAN.replace("é", unicodedata.normalize("NFD", "é"), 1),
    "labels with a point": CLEAN.replace(",3\n", ",3.0\n"),
    "total": CLEAN + "-1991.75,Total,\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_one_table_in_many_spellings(write, name):
    data = load_dataset(write("t.csv", SPELLINGS[name]))
    np.testing.assert_array_equal(data.x, np.float32(X), strict=True)
    np.testing.assert_array_equal(data.y, np.int64([3, 4, 3, 4]), strict=True)
    assert data.columns == ("size", "colour=blé", "colour=red")
    assert data.x.flags.c_contiguous


@settings(
    max_examples=80,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(
        st.tuples(
            st.floats(width=32, allow_infinity=False),
            st.integers(-(10**6), 10**6),
            st.sampled_from(["a,b", 'say "x"', "c;d", "None", "=1+z"]),
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_what_the_csv_module_writes_is_read_back(write, rows, separator, end, quoting):
    rows = [(0.5, 1, "a,b"), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([("a", "b", "class"), *rows])
    data = load_dataset(write("t.csv", text.getvalue()))
    np.testing.assert_array_equal(data.x, np.float32([row[:2] for row in rows]))
    assert data.y.tolist() == [row[2] for row in rows]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(-(10**9), 10**9), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_grouped_numbers_round_trip(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert parse_number(f"{text} €", marks[0]) == (cents / 100, "€")


def test_empty_cells_are_nan(write):
    data = load_dataset(write("t.csv", "a,b,label\n,x,0\n?,,1\n#DIV/0!,y,0\n2,x,1\n N/A,y,1\n"))
    nan = np.nan
    expected = [[nan, 1, 0], [nan, nan, nan], [nan, 0, 1], [2, 1, 0], [nan, 0, 1]]
    np.testing.assert_array_equal(data.x, expected)


def test_a_regression_target_keeps_its_precision(write):
    data = load_dataset(write("t.csv", "Rooms,Price\n3,123456.789\n4,2\n"), target="price")
    assert data.y.tolist() == [123456.789, 2]


def test_identifiers_and_free_text_are_left_out_and_named(write):
    rows = "".join(f"{i},{900 + i},person {i}x,{i % 2},{i % 3}\n" for i in range(30))
    data = load_dataset(write("t.csv", ",PassengerId,name,paid,label\n" + rows))
    assert data.columns == ("paid",)
    assert "'PassengerId'" in data.notes[1] and "'name'" in data.notes[2]


def test_a_scale_with_one_word_is_categories(write):
    rows = "".join(f"{value},0\n" for value in ["0", "1", "2", "3+"] * 5)
    assert load_dataset(write("t.csv", "kids,label\n" + rows)).columns[-1] == "kids=3+"


def test_odd_cells_below_the_first_rows(write):
    header = ",".join("abcdefghijkl") + ",label\n"
    text = header + ("1," * 12 + "0\n") * 100 + '"1,200",' * 12 + "1\n"
    assert load_dataset(write("t.csv", text)).x[-2:].tolist() == [[1] * 12, [1200] * 12]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("1,2,5\n3,4,6\n", -1),
        ("1.0e+00 2.0e+00 5\n3.0e+00 4.0e+00 6\n", "2"),
        ("0,1,2\n1,2,5\n3,4,6\n", 2),
        ("2019,2020,2021\n1,2,5\n3,4,6\n", "2021"),
        ('"a","b","y"\n"r1",1,2,5\n"r2",3,4,6\n', "y"),
    ],
)
def test_odd_and_absent_headers_lose_no_row(write, text, target):
    data = load_dataset(write("t.csv", text), target=target)
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 2], [3, 4]], [5, 6])


def test_mnist_without_a_header(write):
    pixels = "0," * 400 + "255," + "0," * 382 + "0"
    for text in (f"7,{pixels}\n2,{pixels}\n", f"{pixels},7\n{pixels},2\n"):
        data = load_dataset(write("t.csv", text))
        assert (data.y.tolist(), data.x.argmax(axis=1).tolist()) == ([7, 2], [400, 400])
    assert load_dataset(write("t.csv", f"{pixels}\n{pixels}\n")).y is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\n\na,label\n1,\n\n2,?\n", "column 'label': the target is empty in every"),
        ("a,label\n1,0\n \n2,inf\n", "row 4, column 'label': the target is infinite"),
        ("a,label\n1,0\n-inf,1\n", "row 3, column 'a': the number is infinite"),
        ("a,label\n1,0\nabout 2,1\n3,0\n", "row 3, column 'a': 'about 2' is not a number"),
        ("a,label\n1 kg,0\n2 kg,1\n300 g,0\n", "row 4, column 'a': '300 g'"),
        ("a,label\n1,0\n1e60,1\n", "row 3, column 'a': .* too large"),
        ("a;label\n1,200;0\n3;1\n", "row 2, column 'a': '1,200' may have a thousands mark"),
        ("a;label\n1.200;0\n3;1\n", "row 2, column 'a': '1.200' may have a thousands mark"),
        ("a,b,label\n1,2,0\n3,4,1\n5,6", "row 4 has 2 cells, but the others have 3"),
        ("a,b,label\n1,2\n3,4,1\n5,6,0\n", "row 2 has 2 cells"),
        ('a,label\n1,x\n2,"y\n3,x\n4,y\n', "row 3.*quote"),
        ("a,label\n", "has a header but no rows"),
        ("a,b\n1,2\n", "has no column named label.*'a', 'b'"),
        ("class,label\n1,2\n", "has several label columns"),
        ("a,label\n1,blé\n".encode("cp1252"), "line 2 is not UTF-8.*--encoding"),
    ],
)
def test_faults_are_named_with_their_row(write, text, cause):
    with pytest.raises(DataError, match=f"t.csv: {cause}"):
        load_dataset(write("t.csv", text), labelled=True)


@pytest.fixture
def schema(write):
    return json.loads(json.dumps(load_dataset(write("train.csv", CLEAN)).schema))


@pytest.mark.parametrize(
    "text",
    [
        "note;COLOUR ;Size\nhello;RED;7,5\n",
        "label,colour,size\n,red,7.5\n",
        "7.5,red\n",
        "7.5,red,3\n",
    ],
)
def test_a_saved_schema_matches_columns_by_name(write, schema, text):
    data = load_dataset(write("t.csv", text), schema=schema, labelled=False)
    assert (data.x.tolist(), data.y) == ([[7.5, 0, 1]], None)


def test_a_saved_schema_names_what_it_does_not_know(write, schema):
    data = load_dataset(write("t.csv", "size,colour\n1,red\n2,green\n"), schema=schema)
    assert data.x.tolist() == [[1, 0, 1], [2, 0, 0]]
    assert "'green' in row 3" in data.notes[0]
    for text, cause in [
        ("size,label\n1,3\n", "lacks 'colour'"),
        ("size,colour\n1,red\n", "lacks 'label'"),
        ("size,colour,label\nbig,red,3\n", "row 2, column 'size': 'big'"),
    ]:
        with pytest.raises(DataError, match=cause):
            load_dataset(write("t.csv", text), schema=schema, labelled=True)


def test_a_saved_schema_keeps_text_as_text(write):
    train = load_dataset(write("a.csv", "grade,label\n" + "1,3\nx,cat\ny,dog\n" * 3))
    test = load_dataset(write("b.csv", "grade,label\n1,3\n"), schema=train.schema)
    assert (test.x.tolist(), test.y.tolist()) == ([[1, 0, 0]], ["3"])
