"""Numbers as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(("", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "<na>"))
SPREADSHEET_ERRORS = frozenset(("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"))
BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}
CURRENCIES = "$€£¥₹"
_CURRENCY = f"[{CURRENCIES}]"
_UNIT = rf"%|{_CURRENCY}|[^\W\d_]{{1,5}}(?:/[^\W\d_]{{1,3}})?[23]?|°[cf]?"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+"
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?"
    return re.compile(
        rf"(?P<open>\()?(?P<sign>[+-])?(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner>-)?"
        rf"(?P<digits>{digits})(?P<after>-)?(?: ?(?P<unit>{_UNIT}))?(?(open)\))"
    )


_THOUSANDS = {".": ", '’", ",": ". '’"}  # the marks that go with each decimal mark
_NUMBERS = {decimal: _number_pattern(decimal, marks) for decimal, marks in _THOUSANDS.items()}
_ALIKE = bytes.maketrans(b"23456789", b"11111111")  # cells that differ only so are spelt alike
_MULTIPLIER = re.compile(r"\d( ?(k|mn|mio|bn)|m|b)\)?$", re.IGNORECASE)
_PLAIN = {mark: re.compile(rf" *-?\d+([{mark}]\d*)?([eE][+-]?\d+)? *") for mark in _NUMBERS}


def is_missing(cell: str) -> bool:
    text = cell.strip().casefold()
    return text in MISSING or text in SPREADSHEET_ERRORS


def parse_number(cell: str, decimal: str) -> tuple[float, str] | None:
    """The value and unit of a cell such as `-1,234.5`, `(12)`, `$3` or `4 kg`; else None."""
    text = unicodedata.normalize("NFKC", cell).strip().casefold().replace("−", "-")
    match = _NUMBERS[decimal].fullmatch(text)
    if match is None:
        return None
    bracket, sign, currency, inner, digits, after, suffix = match.groups()
    for mark in _THOUSANDS[decimal]:
        digits = digits.replace(mark, "")
    value = float(digits.replace(",", "."))
    if bracket or "-" in (sign, inner, after):
        value = -value
    unit = currency or suffix or ""
    if currency and suffix and has_multiplier(text):
        unit += suffix
    return (value / 100 if unit == "%" else value), unit


def has_multiplier(cell: str) -> bool:
    """Whether `cell` is like 1.2k or $3M. With a space, 3 m is metres."""
    return _MULTIPLIER.search(cell) is not None


def is_number(cell: str) -> bool:
    return is_plain(cell, ".") or any(parse_number(cell, decimal) for decimal in _NUMBERS)


def is_plain(cell: str, decimal: str) -> bool:
    """Whether `cell` is a number as programs write it."""
    return _PLAIN[decimal].fullmatch(cell) is not None


def is_ambiguous(cell: str, separator: str) -> bool:
    """Whether `cell`, like 1,234, has two values if nothing else tells the decimal mark.

    A file that separates by commas has a decimal point; one with semicolons may have either.
    """
    doubtful = {",": "", ";": ".,"}.get(separator, ",")
    if not any(mark in cell for mark in doubtful):
        return False
    with_point, with_comma = (parse_number(cell, decimal) for decimal in _NUMBERS)
    return with_point is not None and with_comma is not None and with_point != with_comma


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that `cells` prove: 1,5 proves the comma, while 1,500 proves nothing."""
    proven: set[str] = set()
    marked = (cell for cell in cells if "." in cell or "," in cell)
    for cell in {cell.encode(errors="replace").translate(_ALIKE): cell for cell in marked}.values():
        marks = [mark for mark in _NUMBERS if parse_number(cell, mark)]
        proven.update(marks if len(marks) == 1 else ())
    return proven.pop() if len(proven) == 1 else None
