"""From many picture files to a `Dataset`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xnn_data.arrays.shapes import dataset_from_array, dataset_from_images
from xnn_data.dataset import Dataset
from xnn_data.errors import StrPath
from xnn_data.levels import scale_picture
from xnn_data.pictures.decoding import read_unscaled, stack_pictures
from xnn_data.pictures.lists import PictureFiles
from xnn_data.pictures.resizing import dataset_from_pictures, resized, with_size
from xnn_data.progress import tracked
from xnn_data.request import Request

SAMPLE = 32  # pictures by which a size is chosen
SAMPLE_SIDE = 512  # A larger picture may be shrunk towards this before it is measured.


def read_picture_files(source: StrPath, found: PictureFiles, request: Request) -> Dataset:
    """The unlabelled pictures. They must have one size, unless the request brings them to one."""
    files, levels = found.files, request.levels or "each"
    unscaled = set()  # the files of 16 or more bits, which do not say what white is

    def read(path: str, colour: bool = False, least: int | None = None) -> np.ndarray:
        picture, is_scaled = read_unscaled(path, colour, least)
        picture = picture.swapaxes(0, 1) if request.transpose else picture
        if request.redraw:
            return request.redraw(picture if is_scaled else scale_picture(picture, levels))
        if not is_scaled:
            unscaled.add(path)
        return picture

    def scaled(least: int) -> Iterator[np.ndarray]:
        for path in tracked(files, "Reading"):
            picture = read(path, request.channels != 1, least)
            yield scale_picture(picture, levels) if path in unscaled else picture

    def is_deep(path: str) -> bool:
        read(path, least=1)
        return path in unscaled

    if request.size is None or request.redraw:
        stack = stack_pictures(files, read)
    else:
        sample = files[:: -(-len(files) // SAMPLE)]
        size = request.size
        if callable(size):
            size = size([read(path, request.channels != 1, SAMPLE_SIDE).shape for path in sample])
        if not all(map(is_deep, sample)):
            return dataset_from_pictures(scaled(max(size)), found.names, size, request.channels)
        stack = stack_pictures(files, lambda path: resized(read(path), size))
    if unscaled.issuperset(files):  # They then share one range, as the images in an array do.
        data = replace(dataset_from_array(source, stack, request.levels), names=found.names)
    else:
        for index in (i for i, path in enumerate(files) if path in unscaled):
            stack[index] = scale_picture(stack[index], levels)
        data = dataset_from_images(stack, found.names)
    return with_size(data, stack.shape[1:], request.channels or 1)
