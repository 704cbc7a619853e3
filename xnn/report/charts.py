"""Charts, as vector drawings that go unchanged into both HTML and PDF."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from reportlab.graphics.shapes import Circle, Drawing, Group, Line, Polygon, PolyLine, Rect, String
from reportlab.lib.colors import HexColor, linearlyInterpolatedColor, white
from reportlab.pdfbase.pdfmetrics import stringWidth

from xnn.report.blocks import BLUE, INK, MUTED, RED, RULE, printable

WIDTH = 470  # points: the text's width on a page
FONT, FONT_SIZE = "Helvetica", 8.5


class Series(NamedTuple):
    label: str
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    style: Literal["line", "dashed", "dots", "band"] = "line"


class Axis(NamedTuple):
    """The ticks span the axis. `scale` is applied to values before they are placed."""

    title: str
    ticks: Sequence[float]
    scale: Callable[[Any], Any] = np.asarray
    label: Callable[[float], str] = "{:,.10g}".format

    def place(self, values: ArrayLike, start: float, end: float) -> np.ndarray:
        low, high = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        shares = (
            (self.scale(values) - low) / (high - low) if high > low else np.ones_like(values) / 2
        )
        return start + np.clip(shares, 0, 1) * (end - start)


def linear_axis(title: str, values: ArrayLike, least_step: float = 0) -> Axis:
    """An axis with round ticks that covers `values`."""
    low, high = float(np.min(values)), float(np.max(values))
    margin = 0 if high - low > 1e-6 * abs(high) else abs(high) / 100 or 1
    least = max((high - low + 2 * margin) / 7, least_step)
    candidates = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = candidates[candidates >= least][0]
    steps = np.arange(np.floor((low - margin) / step), np.ceil((high + margin) / step) + 1)
    return Axis(title, (steps * step + 0.0).tolist())


def label(
    x: float, y: float, text: str, anchor: str = "middle", colour: str = MUTED, room: float = WIDTH
) -> String:
    """Text that is cut short, at its start, to fit `room` points."""
    text = printable(text)[-200:]
    while len(text) > 2 and stringWidth(text, FONT, FONT_SIZE) > room:
        text = "…" + text[2:]
    style = {"fontName": FONT, "fontSize": FONT_SIZE, "fillColor": HexColor(colour)}
    return String(x, round(y), text, textAnchor=anchor, **style)


def upright(x: float, y: float, text: str, anchor: str = "middle", room: float = WIDTH) -> Group:
    """A label that reads upwards."""
    return Group(label(0, 0, text, anchor, room=room), transform=(0, 1, -1, 0, x, y))


def chart(across: Axis, up: Axis, series: Sequence[Series], height: int = 185) -> Drawing:
    """Lines and dots over a light grid, with a legend above."""
    drawing = Drawing(WIDTH, height)
    tick_width = max(stringWidth(up.label(tick), FONT, FONT_SIZE) for tick in up.ticks)
    left, right, bottom, top = tick_width + 24, WIDTH - 8, 34, height - 26
    inner = left + 14, right - 14
    for tick, y in zip(up.ticks, up.place(up.ticks, bottom, top), strict=True):
        drawing.add(Line(left, y, right, y, strokeColor=HexColor(RULE), strokeWidth=0.5))
        drawing.add(label(left - 5, y - 3, up.label(tick), "end"))
    for tick, x in zip(across.ticks, across.place(across.ticks, *inner), strict=True):
        drawing.add(Line(x, bottom, x, bottom - 3, strokeColor=HexColor(MUTED), strokeWidth=0.5))
        drawing.add(label(x, bottom - 14, across.label(tick)))
    drawing.add(label((left + right) / 2, 4, across.title))
    drawing.add(upright(9, (bottom + top) / 2, up.title))
    for one in sorted(series, key=lambda one: one.style != "band"):
        drawing.add(marks(one, across.place(one.x, *inner), up.place(one.y, bottom, top)))
        if one.style == "band":
            continue
        key = [left + 8] if one.style == "dots" else [left, left + 16]
        drawing.add(marks(one, key, [height - 9] * len(key)))
        drawing.add(label(left + 21, height - 12, one.label, "start", INK))
        left += 38 + stringWidth(one.label, FONT, FONT_SIZE)
    return drawing


def marks(series: Series, x: ArrayLike, y: ArrayLike) -> Group:
    colour, points = HexColor(series.colour), np.column_stack([x, y]).round(2)
    if series.style == "band":  # its points go round its edge
        pale = linearlyInterpolatedColor(white, colour, 0, 1, 0.2)
        return Group(Polygon(points.ravel().tolist(), fillColor=pale, strokeColor=None))
    if series.style == "dots" or len(points) == 1:
        style = {"fillColor": colour, "fillOpacity": 0.45, "strokeColor": None}
        return Group(*(Circle(*point, 2.4, **style) for point in points.tolist()))
    dashes = [4, 3] if series.style == "dashed" else None
    style = {"strokeColor": colour, "strokeWidth": 1.4, "strokeLineJoin": 1}
    return Group(PolyLine(points.ravel().tolist(), strokeDashArray=dashes, **style))


def curve(
    title: str, name: str, values: Sequence[float], colour: str, epochs: int | None = None
) -> Drawing:
    """A value that was recorded after each epoch, or at even intervals over so many `epochs`."""
    epochs = epochs or len(values)
    series = Series(name, np.linspace(0, epochs, len(values) + 1)[1:], values, colour)
    across = linear_axis("Epoch", [0, epochs], least_step=1)
    return chart(across, linear_axis(title, values), [series], 145)


def bar_chart(title: str, values: Mapping[str, float]) -> Drawing:
    """A named horizontal bar for each value."""
    axis = linear_axis(title, [0, *values.values()])
    longest = max(stringWidth(printable(name), FONT, FONT_SIZE) for name in values)
    left, right, bottom, top = min(longest, 180) + 14, WIDTH - 14, 30, 30 + 14 * len(values)
    drawing = Drawing(WIDTH, top + 4)
    vertical_grid(drawing, axis, (left, right), (bottom, top))
    zero, *ends = axis.place([0, *values.values()], left, right)
    for place, (name, end) in enumerate(zip(values, ends, strict=True)):
        y = top - 14 * place - 7
        drawing.add(label(left - 8, y - 3, name, "end", INK, left - 8))
        style = {"fillColor": HexColor(BLUE), "strokeColor": None}
        drawing.add(Rect(min(zero, end), y - 4.5, abs(end - zero), 9, **style))
    return drawing


def vertical_grid(
    drawing: Drawing, axis: Axis, across: tuple[float, float], up: tuple[float, float]
) -> None:
    """A line and a number at each tick of a horizontal axis, and its title."""
    for tick, x in zip(axis.ticks, axis.place(axis.ticks, *across), strict=True):
        drawing.add(Line(x, up[0], x, up[1], strokeColor=HexColor(RULE), strokeWidth=0.5))
        drawing.add(label(x, up[0] - 11, f"{tick:.6g}"))
    drawing.add(label(sum(across) / 2, 4, axis.title))


def confusion_matrix(counts: np.ndarray, names: Sequence[str]) -> Drawing:
    """Counts by true class (rows) and predicted class (columns): right in blue, wrong in red."""
    cell = max(min(24, 400 / len(names)), 18) if len(names) > 4 else 44
    longest = min(max(stringWidth(name, FONT, FONT_SIZE) for name in names), 80)
    side, turned = cell * len(names), longest > cell - 3
    left, bottom = max((WIDTH - side) / 2, longest + 22), (longest if turned else 9) + 22
    drawing = Drawing(WIDTH, bottom + side + 2)
    most_wrong = max((counts - np.diag(np.diag(counts))).max(), 1)
    for (row, column), count in np.ndenumerate(counts):
        x, y = left + column * cell, bottom + side - (row + 1) * cell
        hue, depth = (BLUE, min(count, 1)) if row == column else (RED, 0.55 * count / most_wrong)
        fill = linearlyInterpolatedColor(white, HexColor(hue), 0, 1, float(depth))
        edge = {"strokeColor": HexColor(RULE), "strokeWidth": 0.5}
        drawing.add(Rect(x, y, cell, cell, fillColor=fill, **edge))
        if count:
            ink = "#ffffff" if row == column else INK
            drawing.add(label(x + cell / 2, y + cell / 2 - 3, str(count), colour=ink))
    for index, name in enumerate(names):
        middle = (index + 0.5) * cell
        drawing.add(label(left - 5, bottom + side - middle - 3, name, "end", INK, 80))
        if turned:
            drawing.add(upright(left + middle + 3, bottom - 4, name, "end", 80))
        else:
            drawing.add(label(left + middle, bottom - 12, name, colour=INK))
    drawing.add(label(left + side / 2, 4, "Predicted"))
    drawing.add(upright(left - longest - 13, bottom + side / 2, "True class"))
    return drawing
