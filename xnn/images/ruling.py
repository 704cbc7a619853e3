"""Erasing the printed lines of ruled or squared paper from a map of ink."""

import numpy as np
from scipy import ndimage

SLOPES = np.linspace(-0.2, 0.2, 81)
SAMPLE = 3000  # pixels that vote on the slope
GAPS = 0.12  # the share of a line's length that may be missing


def erase_lines(ink: np.ndarray, faintest: float) -> np.ndarray:
    """`ink` without the nearly level or upright lines that cross the whole picture."""
    return _erase_level_lines(_erase_level_lines(ink, faintest).T, faintest).T


def _erase_level_lines(ink: np.ndarray, faintest: float) -> np.ndarray:
    """Shear the picture until its lines are level. What then fills a whole row is a line."""
    height, width = ink.shape
    if np.mean(ink.max(axis=0) > faintest) < 0.5:
        return ink
    drops = np.rint(_slope(ink > faintest) * (np.arange(width) - width / 2)).astype(int)
    rows = (np.arange(height)[:, None] + drops) % height
    level = np.take_along_axis(ink, rows, axis=0)

    wobble = 3 + 2 * (width // 200)
    widened = ndimage.maximum_filter1d(level, wobble, axis=0)
    throughout, usual = np.quantile(widened[:, :: 1 + width // 100], [GAPS, 0.6], axis=1)
    is_line = throughout > min(np.quantile(throughout, 0.3) + faintest / 3, faintest)
    if not is_line.any():
        return ink
    lines = np.where(is_line, usual, 0)[:, None]
    rest = np.where(level > 1.4 * lines, level - lines / 2, 0)

    # A stroke that crosses a line goes on at both sides of it, and is joined up again.
    thickest = np.bincount(ndimage.label(is_line)[0])[1:].max()
    bridged = ndimage.grey_closing(ndimage.maximum_filter1d(rest, 3, axis=1), (thickest + 2, 1))
    erased = np.empty_like(ink)
    np.put_along_axis(erased, rows, np.minimum(level, bridged), axis=0)
    return erased


def _slope(marked: np.ndarray) -> float:
    """The slope along which the marked pixels crowd into the fewest rows."""
    v, u = np.nonzero(marked)
    step = 1 + len(u) // SAMPLE
    v, u = v[::step] + marked.shape[1], u[::step]
    counts = (np.bincount((v - slope * u + 0.5).astype(int)) for slope in SLOPES)
    return float(SLOPES[np.argmax([count @ count for count in counts])])
