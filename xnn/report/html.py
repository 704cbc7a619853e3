"""A document as one HTML page that needs no other file."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from reportlab.graphics import renderSVG
from reportlab.graphics.shapes import Drawing

from xnn.report import blocks


@cache
def render_svg(drawing: Drawing) -> bytes:
    return renderSVG.drawToString(drawing).encode()


def render_html(document: blocks.Document) -> bytes:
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
    return environment.get_template("page.html").render(document=document, colours=blocks).encode()
