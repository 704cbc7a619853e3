import io
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import reportlab
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfReader
from rich.console import Console

from xnn.report import fonts
from xnn.report.blocks import (
    Author,
    Document,
    Facts,
    Figure,
    Finding,
    Paragraph,
    Section,
    Table,
    printable,
)
from xnn.report.charts import confusion_matrix, curve, linear_axis
from xnn.report.html import render_html, render_svg
from xnn.report.pdf import render_figure, render_pdf
from xnn.report.pictures import gallery, picture, signed_grey
from xnn.report.terminal import print_section

AWKWARD = '<i>&amp;"[/b]$x$ (é'


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.texts = []
        self.feed(page)

    def handle_data(self, data):
        self.texts.append(data)


def document(text):
    blocks = [
        Paragraph(text),
        Finding(text),
        Facts(text, [(text, text)]),
        Table(text, [text], [[text]], "<"),
        Figure("figure", gallery(np.zeros((1, 2, 2)), [[text]]), text),
    ]
    return Document("Title", text, [Section(text, blocks, ("1", text))])


def svg_texts(drawing):
    nodes = ElementTree.fromstring(render_svg(drawing)).iter("{http://www.w3.org/2000/svg}text")
    return [node.text for node in nodes]


def test_text_stays_text_in_every_renderer():
    written = document(AWKWARD)
    assert Texts(render_html(written).decode()).texts.count(AWKWARD) == 12
    assert svg_texts(written.figures()[0].drawing) == [AWKWARD]
    [page] = PdfReader(io.BytesIO(render_pdf(written))).pages
    assert page.extract_text().count(AWKWARD) == 13
    console = Console(file=io.StringIO())
    print_section(console, written.sections[0])
    assert console.file.getvalue().count(AWKWARD) == 4


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.text(st.characters(exclude_categories=()), max_size=8))
def test_any_text_can_be_rendered(text):
    written = document(f"a{text}z")
    assert printable(f"a{text}z") in Texts(render_html(written).decode()).texts
    assert svg_texts(written.figures()[0].drawing)[0].endswith("z")
    assert render_pdf(written).startswith(b"%PDF")


def test_authors_stay_text_and_are_in_the_metadata():
    persian = "نیک\u200cنام"
    written = replace(document("a"), authors=[Author(AWKWARD, "<b>all"), Author(persian)])
    assert {AWKWARD, "<b>all", persian} <= set(Texts(render_html(written).decode()).texts)
    pdf = PdfReader(io.BytesIO(render_pdf(written)))
    assert f"{AWKWARD} — <b>all" in pdf.pages[0].extract_text()
    assert pdf.metadata.author == f"{AWKWARD}, {persian}"


def test_other_letters_are_set_in_an_installed_font_or_else_escaped(monkeypatch, tmp_path):
    damaged, vera = tmp_path / "arial.ttf", Path(reportlab.__file__).parent / "fonts" / "Vera.ttf"
    damaged.write_bytes(vera.read_bytes()[:300])
    monkeypatch.setattr(fonts, "_installed", lambda: [damaged, vera])
    written = document("Łc\u030c 猫")
    for pdf in (render_pdf(written), render_figure(written.figures()[0])):
        assert r"Łč \u732b" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    assert svg_texts(written.figures()[0].drawing) == ["Łc\u030c 猫"]
    assert (fonts.can_typeset("Łč é"), fonts.can_typeset("Łč 猫")) == (True, False)


def test_control_characters_are_spelled_out():
    assert printable("a\x1b[2J\n\udcff 猫") == r"a\x1b[2J\n\udcff 猫"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=4))
def test_an_axis_covers_its_values_with_a_few_ticks(values):
    ticks = linear_axis("", values).ticks
    slack = 1e-9 * (ticks[-1] - ticks[0])
    assert ticks[0] - slack <= min(values) <= max(values) <= ticks[-1] + slack
    assert 2 <= len(ticks) <= 10


@pytest.mark.parametrize("losses", [[0.0], [1.0, 1.0], list(np.linspace(3, 0, 10))])
def test_epochs_are_whole_numbers(losses):
    texts = svg_texts(curve("Loss", "Set", losses, "#000000"))
    epochs = texts[len(linear_axis("", losses).ticks) : texts.index("Epoch")]
    assert all(text.isdecimal() for text in epochs)
    assert int(epochs[-1]) >= len(losses)


def test_the_confusion_matrix_has_true_classes_down_the_side():
    drawing = confusion_matrix(np.array([[5, 7], [0, 9]]), ["cat", "dog"])
    at = {shape.text: shape for shape in drawing.contents if hasattr(shape, "text")}
    assert at["7"].y == at["5"].y > at["9"].y
    assert at["7"].x == at["9"].x > at["5"].x


def test_zero_weights_are_mid_grey():
    assert np.asarray(picture(signed_grey(np.array([[-2.0, 0, 1]])), 3)).tolist() == [[0, 128, 191]]
