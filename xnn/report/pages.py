"""Writing a document, its figures and its results into a folder."""

import json
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any

from xnn.errors import XnnError
from xnn.files import write_atomically
from xnn.report.blocks import Author, Document, Section
from xnn.report.html import render_html, render_svg

PAGE, PDF, RESULTS = "report.html", "report.pdf", "results.json"


def write_pages(
    folder: Path,
    title: str,
    device: str,
    sections: list[Section],
    results: dict[str, Any],
    pdf: bool = False,
) -> list[Path]:
    """Write every file, and return their paths.

    The document names the seed and any authors in `results`.
    """
    made = f"Made with xnn on {date.today()} · {device} · seed {results['seed']}"
    authors = [Author(**author) for author in results.get("authors", ())]
    return _write_each(folder, _files(Document(title, made, sections, authors), results, pdf))


def _files(document: Document, results: dict[str, Any], pdf: bool) -> Iterator[tuple[str, bytes]]:
    yield RESULTS, (json.dumps(results, indent=2) + "\n").encode()
    for section in document.sections:
        yield from section.files.items()
    for figure in document.figures():
        yield f"figures/{figure.name}.svg", render_svg(figure.drawing)
    yield PAGE, render_html(document)
    if pdf:
        from xnn.report.pdf import render_figure, render_pdf

        yield PDF, render_pdf(document)
        for figure in document.figures():
            yield f"figures/{figure.name}.pdf", render_figure(figure)


def _write_each(folder: Path, files: Iterable[tuple[str, bytes]]) -> list[Path]:
    """Write every file that can be written, even if one fails, as a PDF open in a viewer may."""
    written, failures = [], []
    for name, content in files:
        try:
            write_atomically(folder / name, content)
            written.append(folder / name)
        except XnnError as error:
            failures.append(error)
    if failures:
        more = f"; nor can {len(failures) - 1} more of the files" if len(failures) > 1 else ""
        raise XnnError(f"{failures[0]}{more}") from failures[0]
    return written
