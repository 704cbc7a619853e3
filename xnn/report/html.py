"""A document as one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from reportlab.graphics import renderSVG
from reportlab.graphics.shapes import Drawing

from xnn.report import blocks


@cache
def render_svg(drawing: Drawing) -> bytes:
    return renderSVG.drawToString(drawing).encode()


def render_html(document: blocks.Document) -> bytes:
    page = _environment().get_template("page.html")
    return page.render(document=document, colours=blocks).encode()


def render_blocks(parts: Sequence[blocks.Block]) -> str:
    """A fragment, in the style of the page that it is put into. Figures need a light ground."""
    fragment = _environment().get_template("blocks.html").render(blocks=parts)
    style = f"max-width:46rem;padding:1em;background:white;color:{blocks.INK}"
    return f'<div style="{style}">{fragment}</div>'


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("xnn.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: blocks.printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda drawing: base64.b64encode(render_svg(drawing)).decode()
    return environment
