"""Which column is which: names, the target, and matching a saved schema."""

from collections import Counter
from pathlib import Path

from xnn_data.dataset import Column, Schema
from xnn_data.errors import DataError
from xnn_data.request import Request
from xnn_data.tables.layout import TARGET_NAMES, Layout, name_key

# MNIST circulates without a header: a label, then 784 pixels.
LABELLED_MNIST_WIDTH = 785


def known_names(request: Request) -> list[str]:
    """The names that the header is expected to hold."""
    saved = request.schema["columns"] if request.schema else []
    target = TARGET_NAMES if request.target is None else [str(request.target)]
    return [*target, *request.ignore, *(column["name"] for column in saved if column["name"])]


def plan_columns(path: Path, layout: Layout, request: Request) -> dict[int, Column]:
    """What is known of each column before its cells are read, by its position in the file."""
    names = _column_names(layout)
    if request.schema:
        return _match_schema(path, layout, names, request.schema, request)
    ignored = {_find_column(path, names, name) for name in request.ignore}
    target = _find_target(path, layout, names, request)
    return {
        index: Column(
            name=name,
            role="target" if index == target else "ignored" if index in ignored else "input",
        )
        for index, name in enumerate(names)
    }


def _column_names(layout: Layout) -> list[str]:
    """The header with its repeats numbered, or the positions if there is none."""
    seen: Counter[str] = Counter()
    names = []
    for name in layout.header or map(str, range(layout.width)):
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return names


def _positions(names: list[str]) -> dict[str, int]:
    """Each name's position, under its own spelling and under its key."""
    keys = {name_key(name): index for index, name in reversed(list(enumerate(names)))}
    return keys | {name: index for index, name in enumerate(names)}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more


def _find_column(path: Path, names: list[str], wanted: str | int) -> int:
    positions, text = _positions(names), str(wanted)
    if (
        isinstance(wanted, str)
        and (key := text if text in positions else name_key(text)) in positions
    ):
        return positions[key]
    if text.removeprefix("-").isdecimal() and -len(names) <= int(text) < len(names):
        return int(text) % len(names)
    raise DataError(path, f"has no column {wanted!r}; its columns are {_listed(names)}")


def _find_target(path: Path, layout: Layout, names: list[str], request: Request) -> int | None:
    if request.target is not None:
        return _find_column(path, names, request.target)
    found = [
        index for index, name in enumerate(layout.header or ()) if name_key(name) in TARGET_NAMES
    ]
    if len(found) > 1:
        choices = _listed([names[index] for index in found])
        raise DataError(path, f"has several label columns ({choices}); choose one with --target")
    if found:
        return found[0]
    if layout.header is None and layout.width == LABELLED_MNIST_WIDTH:
        # The corner pixel never varies, and the label does.
        return (
            layout.width - 1
            if 0 in layout.constant and layout.width - 1 not in layout.constant
            else 0
        )
    if request.labelled and request.wants_own_labels:
        raise DataError(
            path,
            f"has no column named label, target or class; give --target, one of {_listed(names)}",
        )
    return None


def _match_schema(
    path: Path, layout: Layout, names: list[str], schema: Schema, request: Request
) -> dict[int, Column]:
    saved = schema["columns"]
    if layout.header is None:
        names = _names_by_position(path, layout.width, saved)
    positions = _positions(names)
    plan, absent = {}, []
    for column in saved:
        name = column["name"]
        index = positions.get(name, positions.get(name_key(name)))
        if column["role"] == "target" and request.target is not None:
            index = _find_column(path, names, request.target)
        if column["role"] == "ignored":
            continue
        if index is not None and index not in plan:
            plan[index] = column
        elif column["role"] == "input" or (request.labelled and request.wants_own_labels):
            absent.append(name)
    if absent:
        raise DataError(path, f"lacks {_listed(absent)}; its columns are {_listed(names)}")
    return plan


def _names_by_position(path: Path, width: int, saved: list[Column]) -> list[str]:
    """Names for a table without a header: all the saved ones, or those that prediction needs."""
    for left_out in ((), ("target",), ("target", "ignored")):
        names = [column["name"] for column in saved if column["role"] not in left_out]
        if len(names) == width:
            return names
    needed = _listed([column["name"] for column in saved if column["role"] == "input"])
    raise DataError(path, f"has {width} columns and no header, but the model needs {needed}")
