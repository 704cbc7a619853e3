"""Numbers as people and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset(("", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "null", "none", "<na>"))
SPREADSHEET_ERRORS = frozenset(("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"))
BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}
YES_OR_NO = BOOLEAN_VALUES | {"no": 0.0, "yes": 1.0, "n": 0.0, "y": 1.0}
BOUNDS = ("<", ">", "≤", "≥")
# Any three letters would also take in product codes, such as SKU 123.
_CURRENCY_CODES = (
    "aed|ars|aud|bdt|bgn|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|isk|jpy|"
    "kes|krw|lkr|mxn|myr|ngn|nok|nzd|pen|php|pkr|pln|rmb|ron|rub|sar|sek|sgd|thb|try|twd|uah|usd|"
    "vnd|zar"
)
_SYMBOL = r"(?:[a-z]{1,3}(?=\$))?[$€£¥₹₩₽₺₪₫₱₦₴฿]"
_CURRENCY = rf"{_SYMBOL}|{_CURRENCY_CODES}|(?:rs|rp|rm|kr|fr)(?:\.|(?= ))"
_UNIT = rf"%|{_SYMBOL}|[^\W\d_]{{1,5}}(?:/[^\W\d_]{{1,3}})?[23]?|(?<= )[^\W\d_]{{6,12}}|°[cf]?"
_SAME_UNIT = {"eur": "€", "gbp": "£", "usd": "$", "us$": "$", "inr": "₹"}
# The units in which a letter's case tells milli from mega, or bits from bytes.
_CASE_MATTERS = re.compile(r"(?P<m>m)(?:[mgswvajnl]|wh|pa|hz|ah|ev)?|[kmgt](?P<b>b)(?:/s)?", re.I)
_MULTIPLIERS = re.compile(rf"(?:{_CURRENCY})?(?:k|mn|mio|bn|thousand|million|billion)", re.I)
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "mio": 6, "million": 6}
_POWERS |= {"b": 9, "bn": 9, "billion": 9, "t": 12}
_WITH_MULTIPLIER = re.compile(rf"((?:{_CURRENCY})?)({'|'.join(_POWERS)})", re.IGNORECASE)
_SHORT_MULTIPLIERS = re.compile(rf"(?:{_CURRENCY})(?i:[mb])|[MB]")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" if decimal == "." else ""  # India's 12,34,567
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|{lakhs}\d+"
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?(?!\w)"
    return re.compile(
        rf"(?:(?:[<>]=?|[≤≥]) ?)?(?P<open>\()?(?:(?P<sign>[+-]) ?)?"
        rf"(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner>-)?"
        rf"(?P<digits>{digits})(?P<after>-)?(?: ?(?P<unit>{_UNIT}))?(?(open)\))",
        re.IGNORECASE,
    )


_THOUSANDS = {".": ", '’", ",": ". '’"}  # the marks that go with each decimal mark
_NUMBERS = {decimal: _number_pattern(decimal, marks) for decimal, marks in _THOUSANDS.items()}
ALIKE = bytes.maketrans(b"23456789", b"11111111")  # turns a cell into its pattern of digits
_PLAIN = {mark: re.compile(rf" *-?\d+([{mark}]\d*)?([eE][+-]?\d+)? *") for mark in _NUMBERS}
_MULTIPLIER = re.compile(
    r"\d( ?(k|mn|mio|bn|thousand|million|billion)|m|b|(?-i:T))\)?$", re.IGNORECASE
)


def is_missing(cell: str) -> bool:
    text = cell.strip().casefold()
    return text in MISSING or text in SPREADSHEET_ERRORS


def is_placeholder(cell: str) -> bool:
    """Whether `cell`, among numbers or dates, stands for a missing value, as `***` does."""
    return not cell[-1:].isdigit() and (is_missing(cell) or not any(map(str.isalnum, cell)))


def parse_number(cell: str, decimal: str) -> tuple[float, str] | None:
    """The value and unit of a cell such as `-1,234.5`, `(12)`, `$3`, `>100` or `4 kg`, or None."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    match = _NUMBERS[decimal].fullmatch(text)
    if match is None:
        return None
    bracket, sign, currency, inner, digits, after, suffix = match.groups()
    for mark in _THOUSANDS[decimal]:
        digits = digits.replace(mark, "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:  # Turkish İ and ı match the i of "inf".
        return None
    if bracket or "-" in (sign, inner, after):
        value = -value
    unit = currency or suffix or ""
    if currency and suffix and has_multiplier(text):
        unit += suffix
    return (value / 100 if unit == "%" else value), unit


def unit_key(unit: str) -> str:
    """A key that is equal for kg and KG, or for month and months, but not for mW and MW."""
    key = unit.casefold().removesuffix(".")
    if match := _CASE_MATTERS.fullmatch(unit):
        return f"{key} {match['m'] or match['b']}"
    return _SAME_UNIT.get(key, key.removesuffix("s") if len(key) > 2 else key)


def is_scale(unit: str) -> bool:
    """Whether a number means something else without this `unit`, as with 15% and 5k."""
    return unit == "%" or bool(_MULTIPLIERS.fullmatch(unit) or _SHORT_MULTIPLIERS.fullmatch(unit))


def split_multiplier(unit: str) -> tuple[str, str]:
    """The currency and the multiplier in a unit such as $M. Without one, the unit and ""."""
    match = _WITH_MULTIPLIER.fullmatch(unit)
    return (match[1], match[2]) if match else (unit, "")


def in_full(number: float, unit: str) -> tuple[float, str]:
    """A number and its unit, such as 1.2 and $k, without the multiplier."""
    unit, multiplier = split_multiplier(unit)
    return float(f"{number * 10 ** _POWERS.get(multiplier.casefold(), 0):.15g}"), unit


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit, re.IGNORECASE) is not None


def has_multiplier(cell: str) -> bool:
    """Whether `cell` is like 1.2k or $3M. With a space, 3 m is metres."""
    return _MULTIPLIER.search(cell) is not None


def is_number(cell: str) -> bool:
    return is_plain(cell, ".") or any(parse_number(cell, decimal) for decimal in _NUMBERS)


def is_plain(cell: str, decimal: str) -> bool:
    """Whether `cell` is a number as programs write it."""
    return _PLAIN[decimal].fullmatch(cell) is not None


def has_two_values(cell: str) -> bool:
    """Whether `cell`, like 1,234, is another number under each decimal mark."""
    with_point, with_comma = (parse_number(cell, decimal) for decimal in _NUMBERS)
    return with_point is not None and with_comma is not None and with_point != with_comma


def is_ambiguous(cell: str, separator: str) -> bool:
    """Whether `cell` has two values, and the `separator` between the cells does not tell which.

    A file that separates by commas has a decimal point; one with semicolons may have either.
    """
    doubtful = {",": "", ";": ".,"}.get(separator, ",")
    return any(mark in cell for mark in doubtful) and has_two_values(cell)


def marked_spellings(cells: Iterable[str]) -> list[str]:
    """One example from the `cells` of each pattern of digits with points or commas."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    return list({cell.encode(errors="replace").translate(ALIKE): cell for cell in marked}.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark that `cells` prove: 1,5 proves the comma, while 1,500 proves nothing."""
    proven: set[str] = set()
    for cell in marked_spellings(cells):
        marks = [mark for mark in _NUMBERS if parse_number(cell, mark)]
        proven.update(marks if len(marks) == 1 else ())
    return proven.pop() if len(proven) == 1 else None
