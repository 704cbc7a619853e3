"""Weka's ARFF, through the liac-arff parser that scikit-learn ships.

That parser knows no dates, weights of rows, comments within a line, or separators but commas, so
those are read here.
"""

import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from xnn_data.errors import DataError
from xnn_data.files import read_text
from xnn_data.limits import check_values
from xnn_data.tables.cells import column_from_objects
from xnn_data.tables.table import Declared, Table, TypedColumn, make_table

WEIGHT_COLUMN = "instance weight"
_ATTRIBUTE = re.compile(r"""@attribute\s+("[^"]*"|'[^']*'|[^\s{]+)\s*(.*)""", re.IGNORECASE)
_QUOTED = r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_COMMENT = re.compile(rf"{_QUOTED}|(?!(?<=\d)%(?:[,}}]|$))%.*")  # but 50% may be a value
_BARE_SPACE = re.compile(rf"{_QUOTED}|(?<=[^\s,{{])\s+(?=[^\s,}}])")
_WEIGHT = re.compile(r",\s*\{\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*\}$")
_JAVA_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
}


def read_arff(path: Path, encoding: str | None) -> Table:
    from sklearn.externals import _arff

    lines = [_without_comment(line) for line in re.split("\r\n?|\n", read_text(path, encoding))]
    start = next((i + 1 for i, line in enumerate(lines) if line[:5].lower() == "@data"), len(lines))
    patterns = _rewrite_header(lines, start)
    weights = _cut_weights(lines, start)
    check_values(path, (len(weights), len(patterns)))
    try:
        content = _arff.loads("\n".join(lines))
    except (_arff.ArffException, ValueError, IndexError) as error:
        raise DataError(path, f"cannot be read as ARFF ({error})") from error
    if not content["data"]:
        raise DataError(path, "has a header but no rows")
    names, columns = [], []
    parts = zip(content["attributes"], patterns, zip(*content["data"], strict=True), strict=True)
    for (name, kind), pattern, cells in parts:
        column = column_from_objects(_dates(path, name, cells, pattern) if pattern else cells)
        names.append(name)
        columns.append(column.of_kind("category") if isinstance(kind, list) else column)
    if (weights == 1).all():
        return make_table(path, names, columns)
    columns.append(TypedColumn(weights, Declared("weight")))
    table = make_table(path, [*names, WEIGHT_COLUMN], columns)
    return replace(table, header=replace(table.header, added=1))


def _without_comment(line: str) -> str:
    return (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _with_commas(values: str) -> str:
    """The `values` with a comma wherever only white space parts two of them."""
    has_space = " " in values or "\t" in values
    return _BARE_SPACE.sub(lambda match: match[1] or ",", values) if has_space else values


def _rewrite_header(lines: list[str], end: int) -> list[str | None]:
    """Declare dates as strings. Gives each attribute's `strptime` pattern, if it needs one."""
    patterns = []
    for index, line in enumerate(lines[:end]):
        if line[:9].lower() == "@relation":
            lines[index] = "@relation table"
        elif attribute := _ATTRIBUTE.fullmatch(line):
            name, kind = attribute.groups()
            is_date = kind[:4].lower() == "date"
            patterns.append(_strptime_pattern(kind[4:].strip(" \t\"'")) if is_date else None)
            # Weka takes "integer" for "numeric", while this parser would round.
            word = _with_commas(kind) if kind.startswith("{") else kind.partition("[")[0].strip()
            kind = "string" if is_date else "numeric" if word.lower() == "integer" else word
            lines[index] = f"@attribute {name} {kind}"
    return patterns


def _strptime_pattern(java: str) -> str | None:
    """A Java date pattern in strptime's form; None if it has names or zones in it."""
    parts = [part[0] for part in re.finditer(r"'[^']*'|([a-zA-Z])\1*|[^a-zA-Z'%]+", java)]
    if any(part.isalpha() and part not in _JAVA_FIELDS for part in parts) or "yy" not in java:
        return None
    return "".join(_JAVA_FIELDS.get(part, part.strip("'")) for part in parts)


def _cut_weights(lines: list[str], start: int) -> np.ndarray:
    """Each row's weight, which is cut off its line. The values are left between commas."""
    weights = []
    for index, line in enumerate(lines[start:], start):
        if line:
            line = line.replace("\t", " ") if line.startswith("{") else _with_commas(line)
            weight = _WEIGHT.search(line) if line.endswith("}") else None
            weights.append(float(weight[1]) if weight else 1.0)
            lines[index] = line[: weight.start()] if weight else line
    return np.array(weights)


def _dates(path: Path, name: str, cells: tuple[Any, ...], pattern: str) -> list[datetime | None]:
    try:
        dates = {cell: datetime.strptime(cell, pattern) for cell in set(cells) - {None}}
    except ValueError as error:
        raise DataError(path, f"column {name!r}: {error}") from error
    return [dates.get(cell) for cell in cells]
