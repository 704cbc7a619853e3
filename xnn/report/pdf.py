"""A document as PDF pages, and a figure as a PDF of its own."""

import io
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any
from xml.sax.saxutils import escape

from reportlab import platypus
from reportlab.graphics import renderPDF
from reportlab.graphics.shapes import Drawing, Group, String
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, KeepTogether, Spacer

from xnn.report.blocks import (
    BLUE,
    INK,
    MUTED,
    RED,
    RULE,
    WASH,
    Author,
    Block,
    Document,
    Facts,
    Figure,
    Finding,
    Formula,
    Heading,
    Paragraph,
    Table,
    printable,
)
from xnn.report.charts import WIDTH
from xnn.report.fonts import typeset


def _style(font: str, size: float, colour: str = INK, **more: Any) -> ParagraphStyle:
    sizes = {"fontSize": size, "leading": 1.32 * size}
    return ParagraphStyle("", fontName=font, textColor=colour, **sizes, **more)


TITLE = _style("Helvetica-Bold", 23, spaceAfter=4)
AUTHOR = _style("Helvetica", 11, spaceBefore=2)
SECTION = _style("Helvetica-Bold", 15, spaceBefore=18)
HEADING = _style("Helvetica-Bold", 10.5, BLUE, spaceBefore=10, spaceAfter=3, keepWithNext=True)
BODY = _style("Times-Roman", 11, spaceAfter=6)
FORMULA = _style("Times-Italic", 11, leftIndent=150, spaceAfter=2)
SMALL = _style("Helvetica", 8.5, MUTED, spaceBefore=4, spaceAfter=5)
NUMBER = _style("Helvetica-Bold", 21, BLUE)
ALIGNMENTS = {"<": 0, ">": 2}
FIGURE_MARGIN = 6


def render_pdf(document: Document) -> bytes:
    story = [_text(document.title, TITLE), *map(_author, document.authors)]
    story += [_text(document.subtitle, SMALL), Spacer(0, 8), _headlines(document.headlines())]
    numbers = {"Figure": count(1), "Table": count(1)}
    for section in document.sections:
        story += [platypus.CondPageBreak(110), _text(section.title, SECTION)]
        story.append(platypus.HRFlowable("100%", 1.2, color=INK, spaceBefore=2, spaceAfter=8))
        for block in section.blocks:
            story += _flowables(block, numbers)

    def footer(canvas: Any, page: Any) -> None:
        canvas.setFont("Helvetica", 8)
        canvas.setFillColor(MUTED)
        canvas.drawCentredString(A4[0] / 2, 30, str(page.page))

    file, side = io.BytesIO(), (A4[0] - WIDTH) / 2 - 6  # a frame pads itself by 6 points
    margins = {"leftMargin": side, "rightMargin": side, "topMargin": 42, "bottomMargin": 48}
    about = {"title": document.title, "author": printable(document.byline()), "creator": "xnn"}
    pages = platypus.SimpleDocTemplate(file, pagesize=A4, subject="", **about, **margins)
    pages.build(story, onFirstPage=footer, onLaterPages=footer)
    return file.getvalue()


def render_figure(figure: Figure) -> bytes:
    """One page that is just large enough, to include in another document."""
    drawing, file = _with_fonts(figure.drawing), io.BytesIO()
    page = Canvas(file, (drawing.width + 2 * FIGURE_MARGIN, drawing.height + 2 * FIGURE_MARGIN))
    page.setTitle(figure.name)
    renderPDF.draw(drawing, page, FIGURE_MARGIN, FIGURE_MARGIN)
    page.save()
    return file.getvalue()


def _with_fonts(shape: Any) -> Drawing:
    """A copy of a drawing or a part of one, with each label in a font that has its letters."""
    shape = copy(shape)
    if isinstance(shape, Group):
        shape.contents = [_with_fonts(part) for part in shape.contents]
    elif isinstance(shape, String):
        shape.text, font, _ = typeset(shape.text)
        shape.fontName = font or shape.fontName
    return shape


def _author(author: Author) -> Flowable:
    markup = _markup(author.name)
    if author.contribution:
        markup += f'<font color="{MUTED}" size="9.5"> — {_markup(author.contribution)}</font>'
    return platypus.Paragraph(markup, AUTHOR)


def _flowables(block: Block, numbers: Mapping[str, Iterator[int]]) -> list[Flowable]:
    def caption(kind: str, text: str) -> Flowable:
        return _text(
            text, SMALL, f'<b><font color="{INK}">{kind} {next(numbers[kind])}.</font></b> '
        )

    match block:
        case Heading(text):
            return [_text(text, HEADING)]
        case Paragraph(text):
            return [_text(text, BODY)]
        case Formula(lines):
            return [KeepTogether([_text(line, FORMULA) for line in lines]), Spacer(0, 6)]
        case Finding(text):
            bar = ("LINEBEFORE", (0, 0), (0, 0), 2, BLUE)
            return [_shaded([_text(text, BODY)], bar), Spacer(0, 8)]
        case Figure(_, drawing, text):
            parts = [Spacer(0, 6), _with_fonts(drawing), caption("Figure", text)]
            return [KeepTogether(parts), Spacer(0, 4)]
        case Facts(text, rows):
            cells = [[_cell(name, bold=True), _cell(value)] for name, value in rows]
            return [KeepTogether([caption("Table", text), _ruled(cells, [1, 4])]), Spacer(0, 10)]
        case Table():
            parts = [caption("Table", block.caption), _table(block), Spacer(0, 10)]
            return [KeepTogether(parts)] if len(block.rows) < 20 else parts


def _table(table: Table) -> Flowable:
    def cells(row: Sequence[str], bold: bool, colour: str) -> list[Flowable]:
        return [
            _cell(text, bold, colour, side) for text, side in zip(row, table.align, strict=True)
        ]

    rows = [cells(table.header, True, INK)]
    for index, row in enumerate(table.rows):
        rows.append(cells(row, True, RED) if index in table.marked else cells(row, False, INK))
    columns = zip(table.header, *table.rows, strict=True)
    shares = [min(max(map(len, column)), 50) + 4 for column in columns]
    return _ruled(rows, shares, ("BACKGROUND", (0, 0), (-1, 0), WASH), repeatRows=1)


def _ruled(rows: list[list[Flowable]], shares: list[int], *style: Any, **more: Any) -> Flowable:
    every = (0, 0), (-1, -1)
    style += (("LINEBELOW", *every, 0.5, RULE), ("VALIGN", *every, "TOP"))
    style += (("TOPPADDING", *every, 1.5), ("BOTTOMPADDING", *every, 1.5))
    widths = [WIDTH * share / sum(shares) for share in shares]
    return platypus.Table(rows, widths, style=style, **more)


def _headlines(headlines: list[tuple[str, str]]) -> Flowable:
    cards = [[_text(number, NUMBER), _text(meaning, SMALL)] for number, meaning in headlines]
    return _shaded(cards, ("INNERGRID", (0, 0), (-1, -1), 6, "white"))


def _shaded(cells: list[Any], edge: tuple[Any, ...]) -> Flowable:
    every = (0, 0), (-1, -1)
    style: list[Any] = [("BACKGROUND", *every, WASH), ("VALIGN", *every, "TOP"), edge]
    style += [(f"{side}PADDING", *every, 11) for side in ("LEFT", "RIGHT")]
    style += [(f"{side}PADDING", *every, 7) for side in ("TOP", "BOTTOM")]
    return platypus.Table([cells], WIDTH / len(cells), style=style)


def _cell(text: str, bold: bool = False, colour: str = INK, side: str = "<") -> Flowable:
    font = "Helvetica-Bold" if bold else "Helvetica"
    return _text(text, _style(font, 8.5, colour, alignment=ALIGNMENTS[side]))


def _text(text: str, style: ParagraphStyle, markup_before: str = "") -> Flowable:
    return platypus.Paragraph(markup_before + _markup(text), style)


def _markup(text: str) -> str:
    if text.isascii():
        return escape(printable(text))
    return " ".join(
        f'<font face="{font}">{escape(word)}</font>' if font else escape(word)
        for word, font, _ in map(typeset, text.split(" "))
    )
