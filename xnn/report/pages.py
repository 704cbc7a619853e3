"""Writing a document, its figures and its results into a folder."""

import json
from datetime import date
from pathlib import Path
from typing import Any

from xnn.files import write_atomically
from xnn.report.blocks import Document, Section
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
    """Write every file, and return those that a person would open."""
    made = f"Made with xnn on {date.today()} · {device} · seed {results['seed']}"
    document = Document(title, made, sections)
    write_atomically(folder / RESULTS, json.dumps(results, indent=2) + "\n")
    for figure in document.figures():
        write_atomically(folder / "figures" / f"{figure.name}.svg", render_svg(figure.drawing))
    write_atomically(folder / PAGE, render_html(document))
    if not pdf:
        return [folder / PAGE]
    from xnn.report.pdf import render_pdf

    write_atomically(folder / PDF, render_pdf(document))
    return [folder / PAGE, folder / PDF]
