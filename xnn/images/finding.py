"""Finding the one digit in a photograph, among shadows, specks, lines and the paper's edges."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from xnn.images.ruling import erase_lines

Box = tuple[slice, slice]

# A picture is searched with its longer side at about the first size; failing that, at the second.
SIDES = (256, 768)
LEAST_SIDE = 96
ENOUGH_DETAIL = 56  # a digit that has fewer pixels than this on a side is looked at more closely
LEAST_HEIGHT = 7
LEAST_CONTRAST = 0.03
LEAST_CRISPNESS = 0.006  # the share of the paper's brightness lost in a pixel at a stroke's edge
MOST_ENDS = 6  # the places where a digit may touch the picture's edge; a grid has more
NEIGHBOURS = np.ones((3, 3), bool)


class Find(NamedTuple):
    """Something that may be the digit: its ink from 0 to 1, where it is, and how likely it is."""

    ink: np.ndarray
    box: Box
    score: float


def resized(picture: np.ndarray, scale: float) -> np.ndarray:
    height, width = (max(round(scale * side), 1) for side in picture.shape)
    image = Image.fromarray(np.asarray(picture, np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))


def find_digit(picture: np.ndarray) -> np.ndarray | None:
    """The digit's ink from 0 to 1, cropped, or None if nothing is written."""
    longer = max(picture.shape)
    for side in SIDES:
        scale = max(min(side, longer), LEAST_SIDE) / longer
        find = _best_find(resized(picture, scale))
        if find is not None:
            return _looked_at_closely(picture, find, scale)
        if scale > 0.5:
            break
    return None


def _looked_at_closely(picture: np.ndarray, find: Find, scale: float) -> np.ndarray:
    """The ink of a find in `picture` at `scale`, found again in more detail if it is small."""
    size = max(find.ink.shape)
    if scale > 0.7 or size >= ENOUGH_DETAIL:
        return find.ink
    around = _grown(find.box, size + LEAST_HEIGHT)
    rows, columns = (slice(int(span.start / scale), int(span.stop / scale)) for span in around)
    zoom = min(1.0, scale * 1.3 * ENOUGH_DETAIL / size)
    closer = _best_find(resized(picture[rows, columns], zoom))
    # A much smaller find is a fragment: fine strokes break up in the paper's grain.
    return (
        closer.ink if closer and len(closer.ink) > 0.8 * len(find.ink) * zoom / scale else find.ink
    )


def _best_find(picture: np.ndarray) -> Find | None:
    """Look for fine and for broad strokes, both dark on light and light on dark."""
    picture = ndimage.gaussian_filter(picture, 0.6)
    side, finds = max(picture.shape), []
    for grey, prior in ((picture, 1.0), (1 - picture, 0.4)):
        fine, broad = (_search(grey, broadest | 1) for broadest in (side // 14, side // 3))
        if fine and broad and _is_part_of(fine, broad):
            fine, broad = broad._replace(score=max(fine.score, broad.score)), None
        for find, share in ((fine, prior), (broad, 0.7 * prior)):
            if find is not None:
                finds.append(find._replace(score=find.score * share))
    return max(finds, key=lambda find: find.score, default=None)


def _is_part_of(fine: Find, broad: Find) -> bool:
    """Whether the search for fine strokes found only the thinner parts of a bold digit."""
    within = all(
        outer.start <= inner.start and inner.stop <= outer.stop
        for inner, outer in zip(fine.box, _grown(broad.box, 2), strict=True)
    )
    return within and broad.score > 0.7 * fine.score and broad.ink.sum() > 1.03 * fine.ink.sum()


def _search(grey: np.ndarray, broadest: int) -> Find | None:
    """The likeliest digit among the dark marks that are at most `broadest` pixels thick."""
    paper = ndimage.grey_closing(grey, broadest)
    ink = (paper - grey) / np.maximum(paper, max(0.6 * paper.max(), 0.25))
    low, usual = np.quantile(ink[::3, ::3], [0.1, 0.35])
    ink, faintest = ink - usual, max(float(4 * (usual - low)), LEAST_CONTRAST / 2)
    if ink.max() < max(faintest, LEAST_CONTRAST):
        return None
    unlined = erase_lines(ink, faintest)
    return _choose(grey, np.where(_lone_figure(ink, unlined), ink, unlined), faintest)


def _lone_figure(ink: np.ndarray, unlined: np.ndarray) -> np.ndarray:
    """The mask of the mark that is nearly all the ink, if it stands upright in the middle.

    Such a mark is no ruling, even if it is cropped so tight that its strokes cross the picture.
    Ruled lines that touch a digit differ in that they go on both above it and below it.
    """
    level = 0.4 * ink.max()
    marks, _ = ndimage.label(ink > level, NEIGHBOURS)
    areas = np.bincount(marks.ravel())[1:]
    mark = marks == areas.argmax() + 1
    rows, columns = ndimage.find_objects(marks)[areas.argmax()]
    rim = np.concatenate([mark[0], mark[:, -1], mark[-1, ::-1], mark[::-1, 0]])
    left = (mark & (unlined > level))[rows].any(axis=1)
    is_figure = (
        areas.max() > 0.9 * areas.sum()
        and columns.stop - columns.start < 1.5 * (rows.stop - rows.start)
        and abs((columns.start + columns.stop) / ink.shape[1] - 1) < 0.3
        and np.sum(rim & ~np.roll(rim, 1)) <= MOST_ENDS
        and min(left.argmax(), left[::-1].argmax()) < 0.1 * len(left)
    )
    return ndimage.binary_dilation(mark, NEIGHBOURS) if is_figure else np.zeros_like(mark)


def _choose(grey: np.ndarray, ink: np.ndarray, faintest: float) -> Find | None:
    """Faint writing may lie beside darker things, so try the sharpest mark at several levels."""
    sharpness = _sharpness(ink)
    widened, finds, seen = ndimage.maximum_filter(ink, 3), [], np.zeros(ink.shape, bool)
    for level in sorted({max(float(ink.max()) / part, faintest) for part in (2, 5, 12)})[::-1]:
        seed = _sharpest(widened > level, sharpness)
        if seed.any() and not seen.flat[np.argmax(ink * seed)]:
            digit = _gather(ink, seed, faintest)
            finds.append(_judge(grey, ink, digit))
            seen |= digit
    return max(filter(None, finds), key=lambda find: find.score, default=None)


def _sharpest(marked: np.ndarray, sharpness: np.ndarray) -> np.ndarray:
    """The mask of the mark that has the most edge, allowing for its plausibility."""
    marks, count = ndimage.label(marked, NEIGHBOURS)
    if not count:
        return marked
    weights, boxes = np.bincount(marks[marked], sharpness[marked])[1:], ndimage.find_objects(marks)
    heaviest = np.argsort(-weights)[:20]
    best = max(heaviest, key=lambda k: weights[k] * _plausibility(boxes[k], marked.shape))
    return marks == best + 1


def _plausibility(box: Box, shape: tuple[int, ...]) -> float:
    """How well a mark's outline and place suit a digit, from 0 to 1."""
    height, width = (span.stop - span.start for span in box)
    score = min(1.0, 1.5 * height / width) ** 3
    for span, size in zip(box, shape, strict=True):
        from_edge = min(span.start + span.stop, 2 * size - span.start - span.stop) / (2 * size)
        score *= min(1.0, from_edge / 0.2) ** 2
        score *= 0.3 if (span.start == 0) != (span.stop == size) else 1.0  # it runs off one side
    return score


def _gather(ink: np.ndarray, seed: np.ndarray, faintest: float) -> np.ndarray:
    """The mask of the mark under `seed` and of the strokes near enough to belong with it."""
    level = max(0.35 * float(np.quantile(ink[seed], 0.9)), 0.8 * faintest)
    marks, count = ndimage.label(ink > level, NEIGHBOURS)
    areas, boxes = np.bincount(marks.ravel()), ndimage.find_objects(marks)
    chosen = np.zeros(count + 1, bool)
    if not marks[seed].any():
        return chosen[marks]
    chosen[np.bincount(marks[seed])[1:].argmax() + 1] = True
    while True:
        digit = chosen[marks]
        (box,) = ndimage.find_objects(digit.view(np.uint8))
        size = max(digit[box].shape)
        around = _grown(box, size // 4 + 3)
        distance = ndimage.distance_transform_edt(~digit[around])
        # The larger a piece, the further off it may lie: a 5's bar belongs, and a speck does not.
        reach = 2 + size * np.minimum(0.05 + 1.5 * areas / areas[chosen].sum(), 0.25)
        near = np.unique(marks[around][distance <= reach[marks[around]]])
        new = [k for k in near if k and not chosen[k] and not _is_stray(boxes[k - 1], size, ink)]
        if not new:
            return digit
        chosen[new] = True


def _is_stray(box: Box, digit_size: int, ink: np.ndarray) -> bool:
    """Whether a piece is too long to be part of the digit, or lies at the picture's edge."""
    height, width = (span.stop - span.start for span in box)
    at_edge = any(s.start == 0 or s.stop == size for s, size in zip(box, ink.shape, strict=True))
    is_underline = width > max(1.3 * digit_size, 5 * height)
    return is_underline or (at_edge and digit_size < 0.8 * len(ink))


def _judge(grey: np.ndarray, ink: np.ndarray, digit: np.ndarray) -> Find | None:
    """The mask `digit` as a find, if it is like writing.

    Writing is no speck or blot. It has a crisp edge all round, unlike shadows and grain. And it is
    darker than its surroundings, unlike the inside of a light 0.
    """
    boxes = ndimage.find_objects(digit.view(np.uint8))
    if not boxes or len(digit[boxes[0]]) < LEAST_HEIGHT:
        return None
    (box,), size = boxes, max(digit[boxes[0]].shape)
    around = _grown(box, size // 3 + 4)
    grey, inside = grey[around], digit[around]
    beyond = ~ndimage.binary_dilation(inside)
    if not beyond.any():
        return None
    outline = ~beyond & ~ndimage.binary_erosion(inside, border_value=1)
    paper, slopes = float(np.median(grey[beyond])), np.sqrt(_sharpness(grey))
    crispness, grain = np.quantile(slopes[outline], 0.4), np.median(slopes[beyond])
    contrast, unit = paper - np.quantile(grey[inside], 0.25), max(paper, 0.25)
    thickness = 2 * ndimage.distance_transform_edt(np.pad(digit[box], 1)).max()
    if (
        thickness > 0.55 * size
        or crispness < max(LEAST_CRISPNESS * unit, 2 * grain)
        or contrast < max(LEAST_CONTRAST * unit, crispness)
    ):
        return None
    levels = np.clip(ink[box] * digit[box] / np.quantile(ink[digit], 0.7), 0, 1)
    score = crispness / unit * outline.sum() * _plausibility(box, ink.shape)
    return Find(levels, box, float(score))


def _sharpness(levels: np.ndarray) -> np.ndarray:
    """The squared length of the gradient."""
    down, across = np.gradient(np.pad(levels, 1, "edge"))
    return (down**2 + across**2)[1:-1, 1:-1]


def _grown(box: Box, margin: int) -> Box:
    rows, columns = (slice(max(span.start - margin, 0), span.stop + margin) for span in box)
    return rows, columns
