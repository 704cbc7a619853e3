"""How a table's columns are taken. A schema is plain data, so that it can be saved as JSON."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Kind = Literal["amount", "category", "code", "date", "text", "sparse"]
DateOrder = Literal["day first", "month first", "year first"]
DateParts = Literal["date", "date and time", "time of day"]

# The `unit` of a numeric column that holds lengths of time.
DURATION = "duration"
# Some of the `reason`s for which a column is no input.
WEIGHTS = "it holds the weights of the rows"
IDENTIFIES, ROW_NUMBERS = "it identifies the rows", "row numbers"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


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
        parts: whether a date column holds days, times or both.
        order: how dates such as 01/02/2024 are read.
        last_year: the latest year that two digits can stand for, if it is not 2068.
        zones: the minutes from UTC of the times that had a zone, the commonest first. Times in
            any other zone are converted to that one.
        output: the position of this target among several.
        terms: of text and of a category that is read as text too, the hashes of the n-grams that
            are learnt; of a sparse matrix, those columns. They are little-endian uint32 in base64.
        length: how many of its `terms` a row has room for.
        characters: whether the `terms` include character n-grams.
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
    parts: NotRequired[DateParts]
    order: NotRequired[DateOrder]
    last_year: NotRequired[int]
    zones: NotRequired[list[int]]
    output: NotRequired[int]
    terms: NotRequired[str]
    length: NotRequired[int]
    characters: NotRequired[bool]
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

    An index or a term has `size` values. A value belongs to a term of a sparse matrix.
    """

    name: str
    source: str
    kind: Literal["amount", "indicator", "index", "term", "value"]
    size: int = 0


def kind_of(column: Column) -> Kind:
    return column.get("kind", "amount")


def inputs_of(schema: Schema) -> list[Column]:
    return [column for column in schema["columns"] if column["role"] == "input"]


def targets_of(schema: Schema) -> list[Column]:
    targets = [column for column in schema["columns"] if column["role"] == "target"]
    return sorted(targets, key=lambda column: column.get("output", 0))


def left_out_for(schema: Schema, *reasons: str) -> list[str]:
    """The names of the columns that are ignored for one of these `reasons`."""
    return [column["name"] for column in schema["columns"] if column.get("reason") in reasons]


def input_columns(schema: Schema) -> list[InputColumn]:
    """The columns of `x`, in order."""
    return [each for column in inputs_of(schema) for each in expand(column)]


def with_codes(schema: Schema) -> Schema:
    """The schema whose matrix has one index for each categorical column, and no indicators."""
    columns = [
        column | {"categories": [], "values": column.get("values", column["categories"])}
        if column["role"] == "input" and "categories" in column
        else column
        for column in schema["columns"]
    ]
    return Schema(columns=columns)


def expand(column: Column) -> list[InputColumn]:
    """The columns of `x` that one input becomes."""
    name, kind = column["name"], kind_of(column)
    if kind == "amount":
        return [InputColumn(name, name, "amount")]
    if kind == "date":
        return _date_columns(name, column["parts"])
    made = [
        InputColumn(f"{name}={value}", name, "indicator") for value in column.get("categories", ())
    ]
    if "values" in column:
        made.append(InputColumn(f"{name} (index)", name, "index", len(column["values"])))
    slots, size = range(1, column.get("length", 0) + 1), count_terms(column)
    made += [InputColumn(f"{name} (term {n})", name, "term", size) for n in slots]
    if kind == "sparse":
        made += [InputColumn(f"{name} (value {n})", name, "value") for n in slots]
    return made


def count_terms(column: Column) -> int:
    return len(column.get("terms", "")) * 6 // 32  # a character holds 6 bits


def _date_columns(name: str, parts: DateParts) -> list[InputColumn]:
    def cycle(part: str) -> list[InputColumn]:
        labels = (part, f"{part}, sine", f"{part}, cosine")
        return [InputColumn(f"{name} ({label})", name, "amount") for label in labels]

    made = []
    if parts != "time of day":
        made.append(InputColumn(f"{name} (days)", name, "amount"))
        made += [InputColumn(f"{name}={day}", name, "indicator") for day in WEEKDAYS]
        made += cycle("day of year")
    return made if parts == "date" else made + cycle("hour")


def describe_columns(schema: Schema) -> list[tuple[str, str]]:
    """Each column's name, and how it was taken in a few words."""
    return [(column["name"], _describe(column)) for column in schema["columns"]]


def _describe(column: Column) -> str:
    if column["role"] == "target":
        return "target"
    if column.get("reason") == WEIGHTS:
        return "weights of the rows"
    if column["role"] == "ignored":
        return f"left out: {column['reason']}" if "reason" in column else "left out"
    kind: str = kind_of(column)
    if kind == "amount":
        unit = column.get("unit") or " or ".join(column.get("units", ()))
        if unit == DURATION:
            return "duration, in seconds"
        return f"numeric, in {unit}" if unit else "numeric"
    if kind == "date":
        return ", ".join(filter(None, (column["parts"], column.get("order"))))
    if kind == "text":
        return f"text, {count_terms(column):,} n-grams"
    if kind == "sparse":
        return f"sparse, {count_terms(column):,} of {column['width']:,} columns"
    kind += " and text" * ("terms" in column)
    count = len(column.get("values", column["categories"]))
    rare = f" and {column['rare']:,} rare" if "rare" in column else ""
    return f"{kind}, {count:,} value{'s' * (count != 1)}{rare}"
