"""Which column is which: the targets, and the columns that a saved schema names."""

from xnn_data.errors import DataError
from xnn_data.request import Request, as_list
from xnn_data.schema import Column, Schema, inputs_of, targets_of
from xnn_data.tables.names import TARGET_NAMES
from xnn_data.tables.table import Header, listed, name_key

# Columns of a schema, each with its position in the table.
Placed = list[tuple[int, Column]]


def known_names(request: Request) -> list[str]:
    """The names that the header is expected to hold."""
    saved = request.schema["columns"] if request.schema else []
    given = (as_list(request.target) or TARGET_NAMES, request.ignore)
    names = [
        name
        for each in (*given, request.categorical, request.numeric, request.text, request.weight)
        for name in as_list(each)
    ]
    return [*map(str, names), *(column["name"] for column in saved if column["name"])]


def find_targets(header: Header, request: Request) -> Placed:
    """The target columns in the order of the outputs; none if the table has none."""
    if request.paired:
        return []
    saved = targets_of(request.schema) if request.schema else []
    if wanted := as_list(request.target):
        positions = list(dict.fromkeys(map(header.find, wanted)))
        if saved and len(saved) != len(positions):
            names = listed([column["name"] for column in saved])
            raise DataError(header.source, f"needs one --target for each of {names}")
    elif saved and request.schema:
        found = _positions(header, request.schema, request)
        absent = [column["name"] for column in saved if id(column) not in found]
        if absent and request.labelled:
            raise header.error(f"lacks {listed(absent)}")
        positions = [] if absent else [found[id(column)] for column in saved]
    else:
        positions = _named_like_targets(header, request)
    if saved and positions:
        return list(zip(positions, saved, strict=True))
    return [(index, Column(name=header.names[index], role="target")) for index in positions]


def _named_like_targets(header: Header, request: Request) -> list[int]:
    taken = {name_key(c["name"]) for c in inputs_of(request.schema)} if request.schema else set()
    keys = map(name_key, header.titles or ())
    found = [index for index, key in enumerate(keys) if key in TARGET_NAMES and key not in taken]
    if len(found) > 1:
        choices = listed([header.names[index] for index in found])
        cause = f"has several label columns ({choices}); choose one with --target"
        raise DataError(header.source, cause)
    return found


def match_inputs(header: Header, schema: Schema, request: Request) -> Placed:
    """Where each of the schema's inputs lies in the table. Only an index may be absent."""
    found, inputs = _positions(header, schema, request), inputs_of(schema)
    if absent := [c["name"] for c in inputs if id(c) not in found and "level" not in c]:
        raise header.error(f"lacks {listed(absent)}")
    return [(found[id(column)], column) for column in inputs if id(column) in found]


def _positions(header: Header, schema: Schema, request: Request) -> dict[int, int]:
    """The position of each saved column that the table has, under the column's `id`."""
    own = Schema(columns=[column for column in schema["columns"] if "level" not in column])
    by_position = _goes_by_position(header, own)
    found = _by_position(header, own, request) if by_position else {}
    named = [column for column in schema["columns"] if "level" in column or not by_position]
    for spelling in (str, name_key):  # Exact names come first.
        left = [column for column in named if id(column) not in found]
        if not left:
            break
        free: dict[str, list[int]] = {}
        for index in sorted(set(range(header.width)).difference(found.values())):
            free.setdefault(spelling(header.names[index]), []).append(index)
        for column in left:
            candidates = free.get(spelling(column["name"]), [])
            # An unnamed input must not lose its place to an unnamed index that is now absent.
            if len(candidates) > (column["role"] == "ignored"):
                found[id(column)] = candidates.pop(0)
    # The name of a frame's only index does not matter.
    levels, last = [column for column in named if "level" in column], header.width - 1
    if len(levels) == len(header.index) == 1 and last not in found.values():
        found.setdefault(id(levels[0]), last)
    return found


def _goes_by_position(header: Header, schema: Schema) -> bool:
    """Whether columns are matched by position, as they are in a table without a header.

    A frame's integer labels count as names, but only if some saved columns have numbers for names.
    """
    if not header.is_numbered:
        return header.titles is None
    saved, inputs = [column["name"] for column in schema["columns"]], inputs_of(schema)
    if not any(name.removeprefix("-").isdecimal() for name in saved):
        return True
    if any(column.get("by_position") for column in inputs):
        return True
    were_positions = saved == list(map(str, range(len(saved))))
    is_complete = {column["name"] for column in inputs}.issubset(header.names)
    return were_positions and header.titles is None and not is_complete


def _by_position(header: Header, schema: Schema, request: Request) -> dict[int, int]:
    """As `_positions`, for a table with all the saved columns in order, or all that it needs."""
    places = list(range(width := header.width - len(header.index)))
    if not targets_of(schema) and width > len(schema["columns"]):
        targets = set(map(header.find, as_list(request.target)))
        places = [index for index in places if index not in targets]
    for left_out in ((), ("target",), ("target", "ignored")):
        columns = [column for column in schema["columns"] if column["role"] not in left_out]
        if len(columns) == len(places):
            return dict(zip(map(id, columns), places, strict=True))
    needed = listed([column["name"] for column in inputs_of(schema)])
    cause = f"has {width} columns and no header, but the model needs {needed}"
    raise DataError(header.source, cause)
