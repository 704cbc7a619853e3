"""How a table's columns are taken. A schema is plain data, so that it can be saved as JSON."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Kind = Literal["amount", "category", "code", "date", "text", "sparse"]
DateOrder = Literal["day first", "month first", "year first"]
DateParts = Literal["date", "date and time", "time of day"]
Notation = Literal[
    "year",
    "year and quarter",
    "year and month",
    "year and week",
    "year, month and day",
    "month and short year",
    "Unix seconds",
    "Unix milliseconds",
    "Unix microseconds",
    "Unix nanoseconds",
]

# The `unit` of a numeric column that holds lengths of time.
DURATION = "duration"
# Some of the `reason`s for which a column is no input. Saved models are read by the wording of
# those for weights, ids and row numbers, so it is part of the file format.
AS_ASKED = "as asked"
HARDLY_REPEATS = "its values hardly repeat"
IDENTIFIES = "it identifies the rows"
IS_EMPTY = "it is empty"
IS_TARGET = "it is the target"
ROW_NUMBERS = "row numbers"
WEIGHTS = "it holds the weights of the rows"


class TextBackbone(TypedDict):
    """A pretrained model that gives each text an embedding of `width` numbers."""

    name: str
    revision: str
    sha256: str
    width: int


class Column(TypedDict):
    """One column of a table.

    Attributes:
        kind: "amount" is a numeric column. A target of kind "category" without `categories` has
            numbers for classes. Without a kind, only the name is known: an input is then read as
            numbers however they are spelled, and so is a target that holds numbers.
        reason: why the column is ignored.
        categories: a target's classes, or the values of an input that have an indicator.
        values: every stored value of an input that has more than its `categories`.
        rare: how many further values were in too few rows to be stored.
        decimal: a numeric column's decimal mark, where its spelling could be in doubt.
        unit: the unit or currency of a numeric column; "" for none, or "duration" for seconds.
        multiples: whether a number may be short for thousands or millions, as 1.2K is.
        has_words: whether a word among these numbers or dates, such as "unknown", is missing.
        parts: whether a date column holds days, times or both.
        order: how dates such as 01/02/2024 are read.
        notation: how cells such as 202101, Jan-12 or 1710000000 stand for dates.
        last_year: the latest year that two digits can stand for, if it is not 2068.
        zones: the minutes from UTC of the times that had a zone, the commonest first. Times in
            any other zone are converted to that one.
        level: the place of this input in the index of a frame. A later table may lack it.
        output: the position of this target among several.
        terms: of text and of a category that is read as text too, the hashes of the n-grams that
            are learnt; of a sparse matrix, those columns. They are little-endian uint32 in base64.
        length: how many of its `terms` a row has room for.
        characters: whether the `terms` include character n-grams.
        backbone: the model whose embedding of a text follows its terms.
        width: the number of a sparse matrix's columns.

    Inference sets none of the following. `upgrade` describes an older schema by them.

        units: in place of `unit`, all the units that a cell may have, in any letter case.
        ordinals: whether a file's pandas periods are read as their ordinal numbers.
        by_position: whether the name is a position, even in a frame that has integer labels.
        only_blanks: whether only an empty cell is a missing category, so that NA is an unknown one.
        always_utc: whether UTC is the rule for every table, so that converting needs no note.
    """

    name: str
    role: Literal["input", "target", "ignored"]
    kind: NotRequired[Kind]
    reason: NotRequired[str]
    categories: NotRequired[list[str]]
    values: NotRequired[list[str]]
    rare: NotRequired[int]
    decimal: NotRequired[str]
    unit: NotRequired[str]
    multiples: NotRequired[bool]
    has_words: NotRequired[bool]
    parts: NotRequired[DateParts]
    order: NotRequired[DateOrder]
    notation: NotRequired[Notation]
    last_year: NotRequired[int]
    zones: NotRequired[list[int]]
    level: NotRequired[int]
    output: NotRequired[int]
    terms: NotRequired[str]
    length: NotRequired[int]
    characters: NotRequired[bool]
    backbone: NotRequired[TextBackbone]
    width: NotRequired[int]
    units: NotRequired[list[str]]
    ordinals: NotRequired[bool]
    by_position: NotRequired[bool]
    only_blanks: NotRequired[bool]
    always_utc: NotRequired[bool]


class Schema(TypedDict):
    """A table's columns in their order."""

    columns: list[Column]


class InputColumn(NamedTuple):
    """A column of `x`, made from the table's column `source`.

    An "index" is a category's code, and a "term" is an n-gram or a sparse matrix's column. Both
    are below `size`. A "value" is the entry that a sparse matrix has for a term.
    """

    name: str
    source: str
    kind: Literal["amount", "indicator", "index", "term", "value", "embedding"]
    size: int = 0


def kind_of(column: Column) -> Kind:
    return column.get("kind", "amount")


def inputs_of(schema: Schema) -> list[Column]:
    """The inputs in the order of `x`. Those from an index lead, as after `reset_index`."""
    inputs = [column for column in schema["columns"] if column["role"] == "input"]
    return sorted(inputs, key=lambda column: "level" not in column)


def targets_of(schema: Schema) -> list[Column]:
    targets = [column for column in schema["columns"] if column["role"] == "target"]
    return sorted(targets, key=lambda column: column.get("output", 0))


def left_out(name: str, reason: str) -> Column:
    return Column(name=name, role="ignored", reason=reason)


def left_out_for(schema: Schema, *reasons: str) -> list[str]:
    """The names of the columns that are ignored for one of these `reasons`."""
    return [column["name"] for column in schema["columns"] if column.get("reason") in reasons]


def stored_values(column: Column) -> list[str]:
    """Every value that a categorical column stores. A value's code is its position among them."""
    return column.get("values", column["categories"])


def with_codes(schema: Schema) -> Schema:
    """The schema whose matrix has one index for each categorical column, and no indicators."""
    columns = [
        column | {"categories": [], "values": stored_values(column)}
        if column["role"] == "input" and "categories" in column
        else column
        for column in schema["columns"]
    ]
    return Schema(columns=columns)
