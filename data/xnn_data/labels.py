"""Labels in one form: folder "3", CSV 3 and MATLAB's 3.0 are all the integer 3."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from xnn_data.errors import DataError, StrPath
from xnn_data.files import base_name
from xnn_data.limits import show_shape
from xnn_data.pictures import PICTURE_SUFFIX

_PLAIN_NUMBER = re.compile(r"[+-]?\d{1,15}(\.\d*)?([eE][+-]\d\d)?")
_SUFFIX = re.compile(rf"({PICTURE_SUFFIX}|\.[a-z]\w*)$", re.IGNORECASE)
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\0\u200b\ufeff]")


def tidy(text: str) -> str:
    """`text` without the differences that nobody can see: padding, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def stem(name: str) -> str:
    return _SUFFIX.sub("", base_name(name))


def labels_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """int64 if all are whole, else float64."""
    whole = np.all(numbers == np.rint(numbers)) and np.abs(numbers).max() < 2.0**63
    return numbers.astype(np.int64 if whole else np.float64)


def labels_from_texts(texts: Sequence[str]) -> np.ndarray:
    """Numbers if every text spells one, else tidy text."""
    spellings = {text: tidy(text) for text in set(texts)}
    if all(_PLAIN_NUMBER.fullmatch(text) for text in spellings.values()):
        return labels_from_numbers(np.array([float(spellings[text]) for text in texts]))
    return np.array([spellings[text] for text in texts])


def labels_from_array(path: StrPath, array: np.ndarray, count: int) -> np.ndarray:
    """`count` labels from a row, a column or a one-hot matrix."""
    if (array.ndim == 2 and min(array.shape) > 1) or array.size > count == 1 == len(array):
        array = _decode_one_hot(path, array if len(array) == count else array.T)
    array = array.ravel()
    if len(array) != count:
        raise DataError(path, f"holds {len(array):,} labels for {count:,} examples")
    if array.dtype.kind in "SU":
        return labels_from_texts(array.astype(str).tolist())
    if array.dtype.kind not in "biuf":
        raise DataError(path, f"holds labels of type {array.dtype}, neither numbers nor text")
    if not (finite := np.isfinite(array)).all():
        raise DataError(path, f"the label of example {finite.argmin()} is missing or infinite")
    return labels_from_numbers(array)


def _decode_one_hot(path: StrPath, array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or not (np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()):
        raise DataError(
            path,
            f"holds {show_shape(array.shape)} labels; each example needs one, or a one-hot row",
        )
    return array.argmax(axis=1)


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
