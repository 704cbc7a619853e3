"""Drawing made-up handwritten digits as frames, to teach forms that a training set lacks."""

import numpy as np

from xnn.images.forms import FORMS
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
