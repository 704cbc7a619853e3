"""Images and weights as drawings."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image as Pillow
from reportlab.graphics.shapes import Drawing, Image
from reportlab.lib.colors import HexColor

from xnn.report.blocks import BLUE, INK, RED
from xnn.report.charts import WIDTH, label

LINE_HEIGHT = 10


def picture(levels: np.ndarray, pixels: int) -> Pillow.Image:
    """Grey or RGB levels from 0 to 1, about `pixels` wide or high. Enlarged pixels stay square."""
    image = Pillow.fromarray(np.rint(levels.clip(0, 1) * 255).astype(np.uint8))
    image.thumbnail((pixels, pixels))
    zoom = pixels // max(image.size)
    return image.resize((image.width * zoom, image.height * zoom), Pillow.Resampling.NEAREST)


def encoded(image: Pillow.Image, kind: str) -> bytes:
    """The `image` as a file of a `kind` that Pillow knows."""
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def gallery(images: np.ndarray, captions: Sequence[Sequence[str]]) -> Drawing:
    """Grey or colour images in rows, above their captions. Dim ones are brightened."""
    longest = max(len(line) for caption in captions for line in caption)
    columns = 10 if longest <= 9 else 7 if longest <= 14 else 5
    step, lines = WIDTH / columns, max(map(len, captions))
    scale = (step - 5) / max(images.shape[1:3])
    height, width = images.shape[1] * scale, images.shape[2] * scale
    row_height = height + lines * LINE_HEIGHT + 8
    drawing = Drawing(WIDTH, row_height * -(-len(images) // columns))
    indent = max(columns - len(images), 0) / 2
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, columns)
        x, y = (indent + column + 0.5) * step, drawing.height - row * row_height - height
        drawing.add(
            Image(x - width / 2, y, width, height, picture(image / (image.max() or 1), 128))
        )
        for line, text in enumerate(caption, start=1):
            drawing.add(label(x, y - line * LINE_HEIGHT, text, colour=INK, room=step - 1))
    return drawing


def signed_grey(weights: np.ndarray) -> np.ndarray:
    """Weights as grey levels: zero is mid-grey, and the largest in size is white or black."""
    return 0.5 + 0.5 * weights / (np.abs(weights).max() or 1)


def signed_colour(weights: np.ndarray) -> np.ndarray:
    """Weights as RGB levels: zero is white, positive blue and negative red."""
    strength = 2 * signed_grey(weights)[..., None] - 1
    hue = np.where(strength > 0, HexColor(BLUE).rgb(), HexColor(RED).rgb())
    return 1 - np.abs(strength) * (1 - hue)


def panels(images: dict[str, np.ndarray]) -> Drawing:
    """A few large pictures side by side, each above its title."""
    step = WIDTH / len(images)
    rows, columns = next(iter(images.values())).shape[:2]
    width, height = (side * (step - 14) / max(rows, columns) for side in (columns, rows))
    drawing = Drawing(WIDTH, height + 18)
    for index, (title, levels) in enumerate(images.items()):
        x = (index + 0.5) * step
        drawing.add(Image(x - width / 2, 17, width, height, picture(levels, 336)))
        drawing.add(label(x, 4, title, colour=INK, room=step))
    return drawing
