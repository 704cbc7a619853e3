"""Made-up photographs of handwritten digits, from MNIST's shapes."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

# The stroke's width as a share of the digit's height, and the share of the light that it absorbs.
PENS = {"ballpoint": (0.03, 0.65), "pencil": (0.025, 0.3), "marker": (0.14, 0.85)}


def stroke(image, height, width):
    """A 28 x 28 digit drawn `height` pixels high along its middle line, `width` pixels thick."""
    side = round(height * 28 / 20)
    smooth = np.asarray(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(smooth > 0.4), height / 60)
    bend = -ndimage.gaussian_laplace(depth, height / 80)
    middle = (bend > 0.35 * np.quantile(bend[smooth > 0.4], 0.95)) & (smooth > 0.4)
    distance = ndimage.distance_transform_edt(~middle)
    return np.clip(max(width / 2 + 0.5 - height / 70, 1) - distance, 0, 1)


def photograph(image, pen, random, size=(480, 640)):
    """Somewhere on unevenly lit paper, with a speck, and perhaps ruled lines or a table."""
    (rows, columns), (thickness, darkness) = size, PENS[pen]
    height = random.uniform(0.15, 0.55) * min(size)
    ink = stroke(image, height, thickness * height)
    top, left = (random.integers(side - len(ink)) for side in size)
    absorbed = np.zeros(size)
    pressure = 1 + 2 * ndimage.gaussian_filter(random.normal(size=ink.shape), 3)
    absorbed[top : top + len(ink), left : left + len(ink)] = (ink * darkness * pressure).clip(0, 1)

    marks = Image.new("F", (columns, rows))
    draw, slope = ImageDraw.Draw(marks), random.normal(0, 0.03) * columns
    ruled = [[], [rows * 0.04], [rows * 0.95], np.arange(top % 40, rows, 1.3 * height)]
    for y in ruled[random.integers(4)]:
        draw.line([(0, y), (columns, y + slope)], random.uniform(0.15, 0.35), width=2)
    x, y = random.integers(columns), random.integers(rows)
    draw.ellipse([(x, y), (x + 3, y + 3)], 0.5)
    if random.random() < 0.2:
        draw.polygon([(0, 0), (left * 0.5, 0), (left * 0.3, rows), (0, rows)], 0.7)

    v, u = np.indices(size) / max(size)
    across = u * random.normal() + v * random.normal()
    shadow = 1 - random.uniform(0, 0.35) / (1 + np.exp(-15 * (across - across.mean())))
    light = random.uniform(0.5, 0.95) * shadow * (1 - 0.4 * ((u - 0.5) ** 2 + (v - 0.4) ** 2))
    scene = ndimage.gaussian_filter(light * (1 - absorbed) * (1 - np.asarray(marks)), 0.9)
    grainy = scene + random.normal(0, random.uniform(0.003, 0.02), size)
    file = io.BytesIO()
    Image.fromarray(np.uint8(grainy.clip(0, 1) * 255)).save(file, "JPEG", quality=80)
    return np.asarray(Image.open(file))
