"""A contact sheet of images as a network saw them, each above its prediction."""

from collections.abc import Sequence
from itertools import islice
from pathlib import PurePath

from PIL import Image, ImageDraw

from xnn.errors import XnnError
from xnn.model.predictions import Predictions
from xnn.report.blocks import INK, MUTED, printable
from xnn.report.pictures import encoded, picture

MOST, COLUMNS = 200, 10
SIDE, MARGIN, LINE = 112, 8, 15
LONGEST_TEXT = 19


def draw_seen(parts: Sequence[Predictions]) -> bytes:
    """A PNG of the first examples."""
    if parts[0].data.image_shape is None:
        raise XnnError("--show needs a model that takes images")
    pairs = (
        pair
        for part in parts
        for pair in zip(part.data.pictures(slice(MOST)), part.records(), strict=False)
    )
    examples = list(islice(pairs, MOST))
    width, height = SIDE + MARGIN, SIDE + 2 * LINE + MARGIN
    size = min(len(examples), COLUMNS) * width, -(-len(examples) // COLUMNS) * height
    sheet = Image.new("RGB", (size[0] + MARGIN, size[1] + MARGIN), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (image, record) in enumerate(examples):
        x, y = MARGIN + number % COLUMNS * width, MARGIN + number // COLUMNS * height
        sheet.paste(picture(image, SIDE), (x, y))
        sure = f"  {record['confidence']:.0%}" if record["confidence"] else ""
        lines = (f"{record['predicted']}{sure}", INK), (PurePath(record["name"]).name, MUTED)
        for line, (text, colour) in enumerate(lines):
            pen.text((x, y + SIDE + 2 + line * LINE), printable(text)[:LONGEST_TEXT], colour)
    return encoded(sheet, "PNG")
