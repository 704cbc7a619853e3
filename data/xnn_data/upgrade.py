"""Bringing a schema of 0.1.0 or 0.2.0 up to date, so that it reads a table as it did then."""

from xnn_data.schema import Column, Schema

# A schema in which any column has one of these keys was inferred by 0.3.0 or later.
_LATER_KEYS = frozenset(("unit", "zones", "rare", "terms"))


def upgrade(schema: Schema) -> Schema:
    """`schema` with a value for each thing that its release took for granted.

    Upgrading a schema twice changes nothing more.
    """
    columns = schema["columns"]
    is_old = all(map(_LATER_KEYS.isdisjoint, columns))
    is_numbered = is_old and all(one["name"] == str(n) for n, one in enumerate(columns))
    return Schema(columns=[_upgraded(column, is_old, is_numbered) for column in columns])


def _upgraded(column: Column, is_old: bool, is_numbered: bool) -> Column:
    if column["role"] != "input":
        return column
    if "categories" in column:
        return column if "kind" in column else column | {"kind": "category", "only_blanks": True}
    if column.get("kind") == "date" and "zones" not in column:
        return column | {"parts": column.get("parts", "date"), "zones": [0], "always_utc": True}
    if column.get("kind", "amount") == "amount" and is_old:
        column = column | {"ordinals": True}
        return column | {"by_position": True} if is_numbered else column
    return column
