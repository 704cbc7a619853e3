"""Showing a run in a Jupyter notebook."""

import sys
import time
from html import escape

from xnn.report.blocks import Figure, Finding, Section, Table
from xnn.training.run import ProgressCallback

UPDATE_SECONDS = 0.2


def in_notebook() -> bool:
    """Whether this process is a kernel, which shows HTML."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def progress_bar(title: str) -> ProgressCallback:
    """Display a bar, which needs no widgets, and return its progress callback."""
    from IPython.display import HTML, display

    def bar(done: float) -> HTML:
        return HTML(f'{escape(title)} <progress value="{done:.3f}"></progress> {done:.0%}')

    handle, due = display(bar(0), display_id=True), 0.0

    def move(done: float) -> None:
        nonlocal due
        if done >= 1 or time.monotonic() >= due:
            handle.update(bar(done))
            due = time.monotonic() + UPDATE_SECONDS

    return move


def summary_html(sections: list[Section]) -> str:
    """The finding and the metrics of a training report, then its learning curves."""
    from xnn.report.html import render_blocks

    results, *_, training = (section.blocks for section in sections)
    first = [
        next(block for block in results if isinstance(block, kind)) for kind in (Finding, Table)
    ]
    return render_blocks([*first, *(block for block in training if isinstance(block, Figure))])
