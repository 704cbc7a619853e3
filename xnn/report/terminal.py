"""The main results as text."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from xnn.report.blocks import Finding, Section, Table, printable


def print_section(console: Console, section: Section) -> None:
    """The section's title, its main tables and, last so that they stay in view, its findings."""
    console.print(Text(f"\n{printable(section.title)}\n", "bold"))
    for block in section.blocks:
        if isinstance(block, Table) and block.in_terminal:
            print_table(console, block)
            console.print()
    for block in section.blocks:
        if isinstance(block, Finding):
            console.print(Text(printable(block.text)), width=min(console.width, 100))


def print_table(console: Console, table: Table) -> None:
    """One line a row, never wrapped or cut, so that names can be copied and searched for."""
    header, *rows = _lines([table.header, *table.rows], table.align)
    console.out(header, style="bold cyan")
    if not table.marked:
        console.out("\n".join(rows))
        return
    for index, row in enumerate(rows):
        console.out(row, style="red" if index in table.marked else None)


def _lines(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            f"{cell:{side}{width - cell_len(cell) + len(cell)}}"
            for cell, side, width in zip(row, align, widths, strict=True)
        )
        yield "  ".join(cells).rstrip()
