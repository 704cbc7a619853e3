"""Recognising the rows that a model has learnt from, without keeping them."""

from dataclasses import dataclass

import numpy as np

BITS_A_ROW, PROBES = 4, 2  # so about one new row in six is taken for a learnt one
PART_ENTRIES = 2**18


def row_hashes(x: np.ndarray) -> np.ndarray:
    """A uint64 for each row of a matrix, which equal rows share on any machine."""
    factors = _mixed(np.arange(1, x.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes, length = np.empty(len(x), np.uint64), max(PART_ENTRIES // max(x.shape[1], 1), 1)
    for start in range(0, len(x), length):
        # Adding zero makes −0 into 0, and fmin gives every NaN the same bits.
        part = np.fmin(x[start : start + length] + np.float32(0), np.inf, dtype=np.float32)
        hashes[start : start + length] = np.einsum("ij,j->i", part.view(np.uint32), factors)
    return _mixed(hashes)


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, after which every bit depends on every other."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


@dataclass(frozen=True, eq=False)
class LearntRows:
    """A Bloom filter of `row_hashes` for each time that a model was trained. No target enters."""

    filters: tuple[np.ndarray, ...] = ()

    def adding(self, hashes: np.ndarray) -> "LearntRows":
        bits = np.zeros(8 * max(len(hashes) * BITS_A_ROW // 8, 1), bool)
        bits[_places(hashes, len(bits))] = True
        return LearntRows((*self.filters, np.packbits(bits)))

    def may_hold(self, hashes: np.ndarray) -> np.ndarray:
        """True for every row that was learnt, and by chance for some others."""
        found = np.zeros(len(hashes), bool)
        for bits in map(np.unpackbits, self.filters):
            found |= bits[_places(hashes, len(bits))].all(axis=0)
        return found


def _places(hashes: np.ndarray, size: int) -> np.ndarray:
    return np.stack(
        [_mixed(hashes + np.uint64(probe)) % np.uint64(size) for probe in range(PROBES)]
    )
