"""Sentences that tell the user what a reader left out or changed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

MOST_RUNS_LISTED = 6
MOST_NOTES = 30  # are kept about a table that is read in parts, besides those that count rows


class Note(str):
    """A note that rows or cells were dropped or changed, which deserves a warning.

    It also says how it combines with the notes about the other parts of a large table.

    Attributes:
        about_rows: whether the note tells what became of some rows, rather than of a column.
        needs_all_parts: whether the note holds for the table only if it holds for every part.
        counted: for a note that counts rows, its subject, that count, and the rest of its text.
    """

    about_rows = needs_all_parts = False
    counted: tuple[str, int, str] | None = None

    def __new__(cls, text: str, about_rows: bool = False, needs_all_parts: bool = False) -> Self:
        note = super().__new__(cls, text)
        note.about_rows, note.needs_all_parts = about_rows, needs_all_parts
        return note

    @classmethod
    def counting(cls, before: str, rows: int, after: str, about_rows: bool = False) -> Self:
        """A note that counts `rows`. The text `before` the count is its subject."""
        note = cls(f"{before}{rows:,}{after}", about_rows)
        note.counted = before, rows, after
        return note


class Caution(Note):
    """A note about something that may make the answers wrong."""


def is_about_rows(note: str) -> bool:
    return isinstance(note, Note) and note.about_rows


class PartNotes:
    """The notes about a table's parts, put together as if it had been read whole.

    The counts of notes with the same subject are added up. Any other note is given once.
    """

    def __init__(self) -> None:
        self._notes: dict[str, tuple[str, int]] = {}  # by subject: the first note, and the total
        self._parts = 0

    def add(self, notes: Iterable[str]) -> None:
        self._parts += 1
        for note in notes:
            counted = note.counted if isinstance(note, Note) else None
            subject, count = counted[:2] if counted else (note, 1)
            if counted or subject in self._notes or len(self._notes) < MOST_NOTES:
                first, total = self._notes.get(subject, (note, 0))
                self._notes[subject] = first, total + count

    def __iter__(self) -> Iterator[str]:
        for note, total in self._notes.values():
            if not isinstance(note, Note):
                yield note
            elif note.counted:
                before, _, after = note.counted
                yield note.counting(before, total, after, note.about_rows)
            elif total == self._parts or not note.needs_all_parts:
                yield note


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
    noun = "Rows" if len(numbers) > 1 else "Row"
    others = sum(last - first + 1 for first, last in runs[len(shown) :])
    return f"{noun} {text} and {others:,} more" if others else f"{noun} {text}"
