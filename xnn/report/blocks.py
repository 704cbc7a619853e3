"""What a document is made of. All text is plain: each renderer escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from reportlab.graphics.shapes import Drawing

INK, MUTED, RULE, WASH = "#1c2430", "#5b6675", "#d9dee5", "#f2f5f9"
BLUE, RED, GREEN = "#1f5fa8", "#c0392b", "#2e8567"
JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of Persian and Indian names


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Finding:
    """A section's main result. The terminal shows it too."""

    text: str


@dataclass(frozen=True)
class Formula:
    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """A table of names and values."""

    caption: str
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """`align` has "<" or ">" for each column. The rows numbered in `marked` stand out."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str
    marked: frozenset[int] = frozenset()
    in_terminal: bool = True


@dataclass(frozen=True)
class Figure:
    name: str  # of its file, without the suffix
    drawing: "Drawing"
    caption: str


Block: TypeAlias = Heading | Paragraph | Finding | Formula | Facts | Table | Figure


@dataclass(frozen=True)
class Section:
    """One topic. Its `headline`, a number and what it measures, also opens the document."""

    title: str
    blocks: Sequence[Block]
    headline: tuple[str, str] | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # to write beside the document


@dataclass(frozen=True)
class Author:
    name: str
    contribution: str | None = None


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: Sequence[Section]
    authors: Sequence[Author] = ()

    def byline(self) -> str:
        return ", ".join(author.name for author in self.authors)

    def headlines(self) -> list[tuple[str, str]]:
        return [section.headline for section in self.sections if section.headline]

    def figures(self) -> list[Figure]:
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Figure)]


def printable(text: str) -> str:
    """`text` with control characters and undecodable bytes spelled out, so that none can act."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in JOINERS or (c.isspace() and c >= "\xa0") else ascii(c)[1:-1]
        for c in text
    )
