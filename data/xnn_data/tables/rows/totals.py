"""Finding the rows of a table that sum up others."""

import re
from collections.abc import Collection

import numpy as np

from xnn_data.tables.table import MANY_VALUES, Table, Text

# A total's label stands in one of the first columns of text.
LABEL_COLUMNS = 3
FEWEST_SUMMED = 10
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|summe|gesamt|totale?s?|median|std\.? ?dev\.?):?",
    re.I,
)
_HAS_TOTAL = re.compile(r"\b((sub-?)?totals?|sum|(zwischen)?summe)\b", re.IGNORECASE)


def total_rows(table: Table, skipped: np.ndarray, categories: Collection[str]) -> list[int]:
    """The positions of the totals among the rows that are not `skipped`.

    A closing one is known by its label, which is none of the saved `categories`, or by holding
    every column's sum. One further up needs both a label and the sum of the rows before it.
    """
    kept = np.flatnonzero(~skipped)
    texts = [cells for cells in table.columns if isinstance(cells, Text)]
    numbers = [c for c in table.columns if isinstance(c, np.ndarray) and c.dtype.kind == "f"]
    end = len(kept)
    while end > 2 and any(_is_summary(text, kept[end - 1], categories) for text in texts):
        end -= 1
    subtotals = _subtotals(texts[:LABEL_COLUMNS], numbers, kept[:end])
    if end == len(kept) > FEWEST_SUMMED and not subtotals and _holds_sums(numbers, kept):
        end -= 1
    return [*subtotals, *kept[end:].tolist()]


def _is_summary(text: Text, row: int, categories: Collection[str]) -> bool:
    label = text.at(row).strip()
    is_label = _SUMMARY.fullmatch(label) is not None and label not in categories
    return is_label and text.counts[text.codes[row]] == 1


def _is_sum(total: float, parts: np.ndarray) -> bool:
    """Whether `total` is the sum of several `parts`, to the cent or to six digits."""
    if not np.isfinite(total):
        return False
    is_close = abs(total - np.nansum(parts)) <= max(1e-6 * abs(total), 0.005 * (abs(total) > 1))
    return bool(is_close and total != 0 and np.count_nonzero(np.nan_to_num(parts)) > 1)


def _holds_sums(numbers: list[np.ndarray], rows: np.ndarray) -> bool:
    """Whether the last of the `rows` holds the sum of every column that it has a number in."""
    filled = [column for column in numbers if not np.isnan(column[rows[-1]])]
    for column in filled:
        total, first = column[rows[-1]], column[rows[: min(len(rows) - 1, 1000)]]
        if not abs(total) > np.fmax.reduce(abs(first)) or not _is_sum(total, column[rows[:-1]]):
            return False
    return bool(filled)


def _subtotals(texts: list[Text], numbers: list[np.ndarray], rows: np.ndarray) -> list[int]:
    is_labelled = np.zeros(len(rows), bool)
    for text in (text for text in texts if len(text.values) <= MANY_VALUES):
        labels = [code for code, value in enumerate(text.values) if _HAS_TOTAL.search(value)]
        if labels:
            is_labelled |= np.isin(text.codes[rows], labels)
    places = np.flatnonzero(is_labelled).tolist()
    if 3 * len(places) > len(rows):
        return []
    sums = [
        int(rows[place])
        for previous, place in zip([-1, *places], places, strict=False)
        if any(_is_sum(c[rows[place]], c[rows[previous + 1 : place]]) for c in numbers)
    ]
    # Among many rows of a brand called Total, one may be a sum by chance.
    return sums if 2 * len(sums) > len(places) else []
