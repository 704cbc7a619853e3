"""Drawing made-up handwritten digits as frames, to teach forms that a training set lacks.

The usual forms of all ten digits are drawn too, so that a drawn look gives no digit away.
"""

from typing import NamedTuple

import numpy as np

from xnn.images.frames import holds_frames
from xnn.images.geometry import BOX, SIDE
from xnn.maths import Array
from xnn_data import Dataset

SPACING = 7  # between the dabs of the pen, in the units of a form
TREMOR = 5  # the deviation of each point of a form, in the same units
WIDTH, SLANT, TURN = 0.28, 0.16, 0.12  # the deviations of the log of the width, and in radians
LEAN = 0.1  # the mean slant, to the right
PENS = (1.7, 3.2)  # the finest and the boldest stroke, in pixels
BLUR = 0.9  # the deviation of a dab, in pixels
SAMPLE = 500  # frames by which to recognise a set of digits


class Form(NamedTuple):
    """A way to write a digit, as the `path` of a pen.

    A path is made of points "u,v", to the right and downwards, with the digit about 100 high.
    The pen curves through the points of a stroke. It turns a corner at "|" and is lifted at ";".
    """

    digit: int
    share: int  # how often it is drawn, relative to the others
    path: str


FORMS = (
    # A 1 with an upstroke: short, long, from the foot, sagging, and on a base.
    Form(1, 3, "25,35 40,18 55,0 | 54,50 53,100"),
    Form(1, 4, "12,55 35,28 55,0 | 55,50 55,100"),
    Form(1, 3, "12,80 32,40 48,0 | 54,50 62,100"),
    Form(1, 2, "5,52 33,35 55,0 | 53,50 53,100"),
    Form(1, 1, "22,32 38,17 52,0 | 52,50 52,100 ; 24,100 80,100"),
    # A 7 with a bar: plain, with a serif, with a wavy top, and starting with a curl.
    Form(7, 2, "10,2 42,1 72,0 | 55,50 38,100 ; 22,52 85,50"),
    Form(7, 1, "10,22 11,2 | 42,1 72,0 | 58,50 45,100 ; 28,54 85,52"),
    Form(7, 1, "8,10 22,0 48,7 72,0 | 52,50 35,100 ; 15,56 50,51 90,48"),
    Form(7, 1, "12,14 14,0 28,2 24,16 | 48,14 72,0 | 55,50 42,100 ; 24,60 80,56"),
    # A 9 whose tail curls to the left: round, flat, and hooked.
    Form(9, 2, "68,12 45,0 17,14 17,38 42,45 69,18 | 71,55 62,88 38,100 12,86"),
    Form(9, 1, "68,8 42,0 15,16 20,42 48,44 70,22 | 70,60 58,90 32,100 5,98"),
    Form(9, 1, "62,8 42,0 20,14 22,34 45,36 64,12 | 68,55 62,88 38,100 14,90 10,72"),
    # The usual forms, so that the look of a drawn stroke says nothing about its digit.
    Form(0, 2, "48,0 20,15 10,55 22,92 48,99 70,75 74,35 60,5 38,5"),
    Form(1, 1, "52,0 51,50 50,100"),
    Form(2, 1, "14,22 36,1 62,8 64,38 40,70 10,98 | 45,97 80,98"),
    Form(2, 1, "16,22 40,0 64,14 58,55 32,94 10,92 16,74 45,84 66,99 84,88"),
    Form(3, 2, "14,12 42,0 65,14 58,37 34,47 | 62,54 72,78 46,100 10,88"),
    Form(4, 1, "55,0 32,34 6,66 | 45,66 84,65 ; 57,2 57,50 57,100"),
    Form(4, 2, "52,0 34,21 16,42 | 38,42 62,42 ; 53,2 53,50 53,100"),
    Form(4, 1, "30,0 19,30 8,60 | 45,60 80,58 ; 60,25 58,62 56,100"),
    Form(5, 2, "74,0 48,1 22,2 | 17,44 | 45,38 70,56 66,86 40,100 10,90"),
    Form(6, 2, "62,2 34,14 14,52 18,88 44,100 70,82 62,54 36,54 16,72"),
    Form(7, 1, "8,2 42,1 74,0 | 55,50 38,100"),
    Form(8, 2, "64,14 42,0 18,16 36,44 66,70 56,97 24,97 14,72 42,44 66,16"),
    Form(9, 1, "68,12 45,0 15,16 15,42 42,46 69,14 | 66,55 62,100"),
)


def draw_digits(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` frames, one a row, of forms picked at random, and their digits."""
    random, shares = np.random.default_rng(seed), np.array([form.share for form in FORMS])
    picks = random.choice(len(FORMS), count, p=shares / shares.sum())
    frames = np.empty((count, SIDE * SIDE), np.float32)
    for number in np.unique(picks):
        rows = np.flatnonzero(picks == number)
        frames[rows] = _inked(*_written(FORMS[number].path, len(rows), random), random)
    return frames, np.array([form.digit for form in FORMS])[picks]


def holds_digits(data: Dataset) -> bool:
    """Whether these are frames labelled 0 to 9, and most classes' mean is most like that digit."""
    labels = data.y
    if labels is None or np.unique(labels).tolist() != [*range(10)] or not holds_frames(data):
        return False

    def means(x: Array, y: np.ndarray) -> np.ndarray:
        each = np.stack([x[np.flatnonzero(y == digit)[:SAMPLE]].mean(0) for digit in range(10)])
        return each - each.mean(axis=0)

    likeness = means(data.rows, labels) @ means(*draw_digits(SAMPLE, 0)).T
    return bool(np.sum(likeness.argmax(axis=1) == np.arange(10)) >= 6)


def _written(path: str, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of each short step of the pen, as u + iv, in `count` different hands."""
    steps = []
    for stroke in path.split(";"):
        corner = np.empty((count, 0))
        for curve in stroke.split("|"):
            points = np.array([complex(*map(int, point.split(","))) for point in curve.split()])
            tremor = random.normal(0, TREMOR, (count, len(points), 2)) @ [1, 1j]
            knots = np.hstack([corner, points + tremor])
            dabs, corner = knots @ _spline(knots.mean(axis=0)), knots[:, -1:]
            steps.append(np.stack([dabs[:, :-1], dabs[:, 1:]]))
    ends = np.concatenate(steps, axis=2)
    width, slant, turn = random.normal([0, LEAN, 0], [WIDTH, SLANT, TURN], (count, 3)).T[..., None]
    ends = (np.exp(width) * ends.real + (1j - slant) * ends.imag) * np.exp(1j * turn)
    return ends[0], ends[1]


def _spline(knots: np.ndarray) -> np.ndarray:
    """The matrix that takes points like `knots` to dabs along their Catmull-Rom spline."""
    along = np.cumulative_sum(abs(np.diff(knots)), include_initial=True)
    places = np.linspace(0, along[-1], int(along[-1] / SPACING) + 2)
    places = np.interp(places, along, np.arange(len(knots)))
    d = abs(places - np.arange(-1, len(knots) + 1)[:, None])
    weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * (d - 2) ** 2 * (d < 2))
    # A knot beyond each end goes on in a straight line.
    return np.pad(np.eye(len(knots)), ((0, 0), (1, 1)), "reflect", reflect_type="odd") @ weights


def _inked(starts: np.ndarray, stops: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Frames of those steps: a Gaussian dab for each, summed and cut off at the pen's width."""
    pen = random.uniform(*PENS, (len(starts), 1))
    dabs, lengths = (starts + stops) / 2, abs(stops - starts)
    dabs -= np.average(dabs, axis=1, weights=lengths, keepdims=True)
    scale = (BOX - 0.5 - pen) / np.maximum(np.ptp(dabs.real, 1), np.ptp(dabs.imag, 1))[:, None]
    pixels = np.arange(SIDE, dtype=np.float32) - SIDE / 2
    down, across = (
        np.exp(np.maximum(-0.5 / BLUR**2 * (part.astype(np.float32)[..., None] - pixels) ** 2, -20))
        for part in (dabs.imag * scale, dabs.real * scale)
    )
    down *= (lengths * scale / (BLUR * np.sqrt(2 * np.pi))).astype(np.float32)[..., None]
    density = (down.mT @ across).reshape(len(dabs), -1)  # 1 in the middle of a long stroke
    distance = BLUR * np.sqrt(-2 * np.log(density.clip(max=1)))
    return np.clip((pen / 2 + 0.5).astype(np.float32) - distance, 0, 1)
