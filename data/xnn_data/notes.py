"""Sentences that tell the user what a reader left out or changed."""

from collections.abc import Sequence

MOST_RUNS_LISTED = 6


class Caution(str):
    """A note about something that may make the answers wrong, and so deserves a warning."""

    __slots__ = ()


def listed_rows(numbers: Sequence[int]) -> str:
    """Ascending row numbers as "Row 2" or "Rows 1 to 3, 9"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = runs[:MOST_RUNS_LISTED]
    text = ", ".join(f"{first} to {last}" if first < last else str(first) for first, last in shown)
    others = sum(last - first + 1 for first, last in runs[len(shown) :])
    return f"Row{'s' * (len(numbers) > 1)} {text}" + (f" and {others:,} more" if others else "")
