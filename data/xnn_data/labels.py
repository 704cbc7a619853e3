"""Labels in one form: folder "3", CSV 3 and MATLAB's 3.0 are all the integer 3."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.files import PICTURE_SUFFIX, base_name
from xnn_data.limits import MAX_CATEGORIES, show_shape

SLIP_RATIO = 10
LONGEST_LABEL = 200
SHORTENED_LENGTH = 40
PLAIN_NUMBER = re.compile(r"[+-]?\d{1,15}(\.\d*)?([eE][+-]\d\d)?")
_WHOLE = re.compile(r"(-?\d+)\.0+")
_FRACTION = re.compile(r"\d+\.\d*[1-9]0*")
_SUFFIX = re.compile(rf"({PICTURE_SUFFIX}|\.[a-z]\w*)$", re.IGNORECASE)
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\0\u200b\ufeff]")


def tidy(text: str) -> str:
    """`text` without the differences that nobody can see: padding, and how accents are stored."""
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def has_leading_zero(cell: str) -> bool:
    digits = cell.strip()
    return len(digits) > 1 and digits[0] == "0" and digits.isdecimal()


def stem(name: str) -> str:
    return _SUFFIX.sub("", base_name(name))


def labels_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """The `numbers` as int64 if all are whole, else as float64."""
    whole = np.all(numbers == np.rint(numbers)) and np.abs(numbers).max() < 2.0**63
    return numbers.astype(np.int64 if whole else np.float64)


def is_slip(count: int, usual: int) -> bool:
    """Whether a spelling in `count` rows is so rare that it is a slip for one in `usual` rows."""
    return SLIP_RATIO * count <= usual


def is_padded(counts: Mapping[str, int]) -> bool:
    """Whether whole numbers are padded with zeros. `counts` has the rows of each spelling.

    A quarter of the rows must have a leading zero; or several must, and nearly all the rows have
    the same width as those. A single 00 among prices is not padding.
    """
    padded = {text: count for text, count in counts.items() if has_leading_zero(text)}
    total = sum(counts.values())
    if not padded or 4 * sum(padded.values()) >= total:
        return bool(padded)
    width = len(max(padded, key=padded.__getitem__))
    alike = sum(count for text, count in counts.items() if len(text) == width)
    count = sum(count for text, count in padded.items() if text.strip("0"))
    return count >= min(2, total / 20) and 10 * alike >= 9 * total


def are_codes(counts: Mapping[str, int]) -> bool:
    """Whether labels are numbers whose spelling matters. `counts` has the rows of each spelling.

    It matters if they are padded with zeros, or if both 1.1 and 1.10 are common among few labels.
    """
    if is_padded(counts):
        return True
    if len(counts) > min(MAX_CATEGORIES, max(5, sum(counts.values()) / 5)):
        return False
    spellings: dict[float, list[int]] = {}
    for text in filter(_FRACTION.fullmatch, counts):
        spellings.setdefault(float(text), []).append(counts[text])
    return any(len(each) > 1 and not is_slip(min(each), max(each)) for each in spellings.values())


def shortened(label: str) -> str:
    """The start of a long label, and a checksum that tells it from others with that start."""
    return f"{label[:SHORTENED_LENGTH]}… {zlib.crc32(label.encode(errors='replace')):08x}"


def without_outsized(labels: Sequence[str], counts: Sequence[int] | np.ndarray) -> list[str]:
    """The distinct `labels`, of which any that is far longer than the average is shortened.

    One long label would otherwise waste memory, since NumPy pads every row to the longest.
    """
    average = np.average([len(label) for label in labels], weights=counts)
    longest = max(LONGEST_LABEL, 10 * average)
    return [shortened(label) if len(label) > longest else label for label in labels]


def text_array(texts: Sequence[str]) -> np.ndarray:
    """Labels as an array of strings, with any outsized ones shortened."""
    counts = Counter(texts)
    labels = dict(zip(counts, without_outsized([*counts], [*counts.values()]), strict=True))
    return np.array([labels[text] for text in texts])


def without_spare_decimals(spellings: Sequence[str]) -> list[str]:
    """`spellings` with 3 for 3.0, where both occur."""
    known = set(spellings)
    return [
        whole[1] if (whole := _WHOLE.fullmatch(text)) and whole[1] in known else text
        for text in spellings
    ]


def labels_from_texts(texts: Sequence[str]) -> np.ndarray:
    """Numbers if every text spells one and the spelling does not matter, else tidy text."""
    distinct = list(set(texts))
    tidied = without_spare_decimals([tidy(text) for text in distinct])
    spellings = dict(zip(distinct, tidied, strict=True))
    are_numbers = all(map(PLAIN_NUMBER.fullmatch, tidied))
    if are_numbers and not are_codes(Counter(map(spellings.__getitem__, texts))):
        return labels_from_numbers(np.array([float(spellings[text]) for text in texts]))
    return text_array([spellings[text] for text in texts])


def labels_from_array(path: StrPath, array: np.ndarray, count: int) -> np.ndarray:
    """`count` labels from a row, a column, a one-hot matrix or a matrix of several targets."""
    if (array.ndim == 2 and min(array.shape) > 1) or array.size > count == 1 == len(array):
        return _labels_from_matrix(path, array if len(array) == count else array.T, count)
    array = array.ravel()
    if len(array) != count:
        raise DataError(path, f"holds {len(array):,} labels for {count:,} examples")
    if array.dtype.kind in "SU":
        return labels_from_texts(array.astype(str).tolist())
    if array.dtype.kind not in "biuf":
        raise DataError(path, f"holds labels of type {array.dtype}, neither numbers nor text")
    _check_finite(path, array)
    return labels_from_numbers(array)


def _labels_from_matrix(path: StrPath, array: np.ndarray, count: int) -> np.ndarray:
    if array.ndim != 2 or len(array) != count:
        raise DataError(path, f"holds {show_shape(array.shape)} labels for {count:,} examples")
    if array.dtype.kind not in "biuf":
        raise DataError(path, "has several targets, which must all be numbers")
    if np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        return array.argmax(axis=1)
    # An example may lack some of its targets, but not all.
    _check_finite(path, np.where(np.isnan(array), np.fmax.reduce(array, axis=1)[:, None], array))
    return np.ascontiguousarray(array, np.float64)


def _check_finite(path: StrPath, labels: np.ndarray) -> None:
    if not (finite := np.isfinite(labels).reshape(len(labels), -1).all(axis=1)).all():
        raise DataError(path, f"the label of example {finite.argmin()} is missing or infinite")


def labels_from_field(names: Sequence[str], field: int) -> np.ndarray:
    """The `field`th underscore-separated part of each base name, counted from 0."""
    texts = []
    for name in names:
        fields = stem(name).split("_")
        if not -len(fields) <= field < len(fields) or not fields[field].strip():
            raise DataError(name, f"has no field {field}; fields lie between _ and count from 0")
        texts.append(fields[field])
    return labels_from_texts(texts)


def labels_from_word(names: Sequence[str], word: str) -> np.ndarray:
    """1 where the base name contains `word` in any letter case. Folders do not count."""
    word = tidy(word).casefold()
    return np.array([word in tidy(stem(name)).casefold() for name in names], np.int64)
