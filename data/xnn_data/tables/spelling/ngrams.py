"""Hashing the words, word pairs and character n-grams of many texts at once.

A word is a run of letters, digits and marks. Any other character but a space is a word by itself,
and so is each character of a script that is written without spaces. The hashes use only integer
arithmetic on code points, so they are the same in every process and on every platform.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

LONGEST_CELL = 10_000  # characters; the rest is not read
NGRAM_SIZES = (3, 4)  # in characters
PART_CHARACTERS = 2**17
SPACE, LETTER, DIGIT, ALONE = range(4)
# Thai and Lao, Burmese, Khmer, kana and the ideographs.
UNSPACED = (
    *((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
    *((0x3040, 0x30FF), (0x3400, 0x9FFF), (0x20000, 0x3FFFF)),
)
_FACTOR, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Occurrences(NamedTuple):
    """The `terms` that occur in `size` texts. `owners` has each term's text, in ascending order."""

    size: int
    owners: np.ndarray
    terms: np.ndarray


def distinct_terms(count: int, owners: np.ndarray, terms: np.ndarray) -> Occurrences:
    """Each text's 32-bit `terms` in ascending order, without repeats."""
    keys = np.sort(owners.astype(np.uint64) << _HALF | terms.astype(np.uint64))
    keys = keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
    return Occurrences(count, (keys >> _HALF).astype(np.int32), keys.astype(np.uint32))


def hashed(texts: Sequence[str], with_characters: bool) -> Iterator[Occurrences]:
    """The hashed terms of the `texts`, in batches of about `PART_CHARACTERS` characters."""
    part, size = [], 0
    for text in texts:
        part.append(text)
        if (size := size + len(text) + 1) >= PART_CHARACTERS:
            yield _hash(part, with_characters)
            part, size = [], 0
    if part:
        yield _hash(part, with_characters)


def words_of(text: str) -> list[str]:
    """The words of one text, as they are hashed."""
    normal = _normal(text)
    _, starts, stops = _words(_code_points(normal))
    return [normal[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _normal(text: str) -> str:
    """`text` in one case and one Unicode form, with a space at each end and between its words."""
    return f" {' '.join(unicodedata.normalize('NFKC', text[:LONGEST_CELL]).casefold().split())} "


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _hash(texts: Sequence[str], with_characters: bool) -> Occurrences:
    normal = list(map(_normal, texts))
    points = _code_points("".join(normal))
    owner = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, normal)))
    classes, starts, stops = _words(points)
    points = points.astype(np.uint64)
    words, of_words = _hash_spans(points, starts, stops), owner[starts]
    is_pair = of_words[1:] == of_words[:-1]
    found = [(of_words, words), (of_words[1:][is_pair], _joined(words[:-1], words[1:])[is_pair])]
    # A number may never recur, so its shape is a term too, which 07712 shares with 08800.
    if (is_digit := classes == DIGIT).any():
        shapes = _hash_spans(np.where(is_digit, np.uint64(1), points), starts, stops)
        found.append((of_words[shapes != words], shapes[shapes != words]))
    grams = points
    for size in range(2, max(NGRAM_SIZES) + 1) if with_characters else ():
        grams = _joined(grams[:-1], points[size - 1 :])
        if size in NGRAM_SIZES:
            is_whole = owner[: len(grams)] == owner[size - 1 :]
            found.append((owner[size - 1 :][is_whole], grams[is_whole]))
    owners, hashes = map(np.concatenate, zip(*found, strict=True))
    return distinct_terms(len(texts), owners, hashes >> _HALF)


def _words(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each character's class, and where each word starts and stops. The ends must be spaces."""
    present = np.flatnonzero(np.bincount(points))
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = list(map(_class_of, present.tolist()))
    classes = table[points]
    joins = (classes == LETTER) | (classes == DIGIT)
    is_break, is_word = ~(joins[1:] & joins[:-1]), classes != SPACE
    starts, stops = (np.flatnonzero(is_break & side) + 1 for side in (is_word[1:], is_word[:-1]))
    return classes, starts, stops


@cache
def _class_of(point: int) -> int:
    if point == ord(" "):
        return SPACE
    if any(low <= point <= high for low, high in UNSPACED):
        return ALONE
    return {"L": LETTER, "M": LETTER, "N": DIGIT}.get(unicodedata.category(chr(point))[0], ALONE)


def _hash_spans(points: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """For each span, the sum of a hash of each character with its place in the span."""
    first = np.zeros(len(points), np.uint64)
    first[starts] = starts
    places = np.arange(len(points), dtype=np.uint64) - np.maximum.accumulate(first)
    sums = np.cumsum(_mixed(places << _HALF | points))
    return _mixed(sums[stops - 1] - sums[starts - 1])


def _joined(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _mixed(left * _FACTOR + right)


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * _FACTOR
    return (values ^ values >> _HALF) * _FACTOR
