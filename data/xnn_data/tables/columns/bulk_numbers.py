"""Many numbers such as `$1,234.50` at once.

However many they are, they have few patterns, such as `$1,111.10`. Each pattern is parsed once,
for its sign, unit and decimal places, and Arrow reads the bare digits.
"""

import re
from math import copysign, log10
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from xnn_data.labels import has_leading_zero
from xnn_data.tables.buffers import fixed_width_values
from xnn_data.tables.spelling.numbers import (
    ALIKE,
    BOUNDS,
    decimal_mark,
    is_ambiguous,
    is_missing,
    parse_number,
)

MOST_PATTERNS = 20_000
EXACT_DIGITS = 15
_NOT_DIGITS = bytes(range(256)).translate(None, b"0123456789")
_DIGIT = re.compile("[0-9]")
_DIGIT_AFTER_LETTER = re.compile(r"[^\W\d][-+]?\d")  # an exponent, or a unit such as m2


class BulkNumbers(NamedTuple):
    """The number in each string, NaN if it is missing, and the spelling that they all share."""

    numbers: np.ndarray
    unit: str
    decimal: str | None


def read_in_bulk(
    chunks: list[pa.Array], decimal: str | None, separator: str, used: np.ndarray | None = None
) -> BulkNumbers | None:
    """Arrow's strings as numbers, or None if they must be judged one by one.

    They must if they have words, several units, bounds, exponents, leading zeros or a doubtful
    decimal mark. Without a `decimal` mark, it is inferred from the strings. Strings outside the
    mask `used` are ignored.
    """
    if any(chunk.null_count for chunk in chunks):
        return None
    parts = [_bytes_of(chunk) for chunk in chunks if len(chunk)]
    alike = [_strings(offsets, data.translate(ALIKE)) for offsets, data in parts]
    coded = pa.chunked_array(alike).dictionary_encode().chunks
    if len(coded[-1].dictionary) > MOST_PATTERNS:
        return None
    patterns = coded[-1].dictionary.to_pylist()
    codes = fixed_width_values([part.indices for part in coded], "i4", np.intp, 0)
    lengths = np.array([len(_DIGIT.findall(pattern)) for pattern in patterns])
    if used is not None:
        counts = np.bincount(codes[used], minlength=len(patterns))
        patterns = [p if count else "" for p, count in zip(patterns, counts, strict=True)]
    decimal = decimal or decimal_mark(patterns)
    if lengths.max() > EXACT_DIGITS or not (found := _divisors(patterns, decimal, separator)):
        return None
    divisors, unit = found
    digits = b"".join(data.translate(None, _NOT_DIGITS) for _, data in parts)
    whole = _whole_numbers(digits, lengths[codes])
    whole /= divisors[codes]
    return BulkNumbers(whole / 100 if unit == "%" else whole, unit, decimal)


def _divisors(
    patterns: list[str], decimal: str | None, separator: str
) -> tuple[np.ndarray, str] | None:
    """For each pattern, the signed power of ten that divides its digits; and their one unit."""
    divisors, units = np.full(len(patterns), np.nan), set()
    for index, pattern in enumerate(patterns):
        if is_missing(pattern):
            continue
        ones = _DIGIT.sub("1", pattern)
        parsed = parse_number(pattern, decimal or ".") and parse_number(ones, decimal or ".")
        if (
            not parsed
            or not (digits := "".join(_DIGIT.findall(ones)))
            or _DIGIT_AFTER_LETTER.search(pattern)
            or pattern.lstrip().startswith(BOUNDS)
            or has_leading_zero(pattern)
            or (decimal is None and is_ambiguous(pattern, separator))
        ):
            return None
        value, unit = parsed
        places = round(log10(int(digits) / abs(value))) - 2 * (unit == "%")
        divisors[index] = copysign(10**places, value)
        units.add(unit)
    return (divisors, units.pop()) if len(units) == 1 else None


def _bytes_of(chunk: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each string of `chunk` starts and the last one ends, and their bytes."""
    chunk = chunk.cast(pa.large_string())
    _, offsets, data = chunk.buffers()
    ends = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
    return ends - ends[0], bytes(memoryview(data or b"")[ends[0] : ends[-1]])


def _strings(offsets: np.ndarray, data: bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def _whole_numbers(digits: bytes, lengths: np.ndarray) -> np.ndarray:
    """`digits` cut into pieces of these `lengths`, as float64. An empty piece gives NaN."""
    filled = lengths > 0
    offsets = np.concatenate([[0], np.cumsum(lengths[filled], dtype=np.int64)])
    parsed = _strings(offsets, digits).cast(pa.int64())
    numbers = np.full(len(lengths), np.nan)
    numbers[filled] = fixed_width_values([parsed], "i8", np.int64, 0)
    return numbers
