"""How a table's columns are taken. A schema is plain data, so that it can be saved as JSON."""

from typing import Literal, NamedTuple, NotRequired, TypedDict

Kind = Literal["amount", "category", "code", "date"]
DateOrder = Literal["day first", "month first", "year first"]
DateParts = Literal["date", "date and time", "time of day"]

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Column(TypedDict):
    """One column of a table.

    Attributes:
        kind: without it, a column with `categories` is a category and any other an amount.
        reason: why the column is ignored.
        categories: a target's classes, or the values of an input that have an indicator.
        values: every value of an input that has more than its `categories`.
        decimal: an amount's decimal mark, where its spelling could be in doubt.
        units: the units and currencies that an amount was written with.
        parts: whether a date column holds days, times or both.
        order: how dates such as 01/02/2024 are read.
        output: the position of this target among several.
    """

    name: str
    role: Literal["input", "target", "ignored"]
    kind: NotRequired[Kind]
    reason: NotRequired[str]
    categories: NotRequired[list[str]]
    values: NotRequired[list[str]]
    decimal: NotRequired[str]
    units: NotRequired[list[str]]
    parts: NotRequired[DateParts]
    order: NotRequired[DateOrder]
    output: NotRequired[int]


class Schema(TypedDict):
    """A table's columns in their order."""

    columns: list[Column]


class InputColumn(NamedTuple):
    """A column of `x`, made from the table's column `source`. An index has `size` values."""

    name: str
    source: str
    kind: Literal["amount", "indicator", "index"]
    size: int = 0


def kind_of(column: Column) -> Kind:
    return column.get("kind", "category" if "categories" in column else "amount")


def inputs_of(schema: Schema) -> list[Column]:
    return [column for column in schema["columns"] if column["role"] == "input"]


def targets_of(schema: Schema) -> list[Column]:
    targets = [column for column in schema["columns"] if column["role"] == "target"]
    return sorted(targets, key=lambda column: column.get("output", 0))


def input_columns(schema: Schema) -> list[InputColumn]:
    """The columns of `x`, in order."""
    return [each for column in inputs_of(schema) for each in expand(column)]


def expand(column: Column) -> list[InputColumn]:
    """The columns of `x` that one input becomes."""
    name, kind = column["name"], kind_of(column)
    if kind == "amount":
        return [InputColumn(name, name, "amount")]
    if kind == "date":
        return _date_columns(name, column.get("parts", "date"))
    made = [InputColumn(f"{name}={value}", name, "indicator") for value in column["categories"]]
    if "values" in column:
        made.append(InputColumn(f"{name} (index)", name, "index", len(column["values"])))
    return made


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
    if column["role"] == "ignored":
        return f"left out: {column['reason']}" if "reason" in column else "left out"
    kind = kind_of(column)
    if kind == "amount":
        return f"amount, in {' or '.join(column['units'])}" if "units" in column else "amount"
    if kind == "date":
        return ", ".join(filter(None, (column.get("parts", "date"), column.get("order"))))
    count = len(column.get("values", column["categories"]))
    return f"{kind}, {count:,} value{'s' * (count != 1)}"
