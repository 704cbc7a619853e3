"""Pictures in memory, as a model's inputs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from xnn.arrays import on_gpu, on_host
from xnn.images.frames import frames_of
from xnn_data import DataError, Dataset, as_pictures, dataset_from_pictures
from xnn_data.dataset import NumberedNames

if TYPE_CHECKING:
    from xnn.model.inputs import Inputs


def read_pictures(inputs: "Inputs", source: Any, source_name: str) -> Dataset:
    """Arrays or Pillow images as these `inputs` take them, or an error that says why not."""
    source, levels = on_host(source) if on_gpu(source) else source, inputs.levels or "each"
    if not inputs.digits and _shape_of(source)[1:] == (inputs.width,):
        # These may be rows as `load_dataset` gives them, which run from 0 to 1.
        levels = (0, 1) if not isinstance(levels, str) and levels[0] < 0 else levels
        planes = np.reshape(source, (-1, inputs.channels, *(inputs.image_shape or ())))
        source = np.moveaxis(planes, 1, 3)
    size = inputs.image_shape if inputs.resize else None
    pictures = as_pictures(source, source_name, levels, inputs.channels > 1, size and max(size))
    names = NumberedNames("picture ", range(len(pictures)))
    if inputs.digits:
        return Dataset(frames_of(pictures), None, names, inputs.image_shape)
    if size and not (inputs.channels == 1 and getattr(pictures, "shape", ())[1:] == size):
        return dataset_from_pictures(pictures, names, size, inputs.channels)
    for name, picture in zip(names, pictures, strict=True):
        if picture.shape != inputs.image_shape:
            found = type(inputs)(picture.size, image_shape=(len(picture), picture.shape[1]))
            raise DataError(name, f"is one of {found}, but the model takes {inputs}")
    return Dataset(np.reshape(pictures, (len(names), -1)), None, names, inputs.image_shape)


def _shape_of(source: Any) -> tuple[int, ...]:
    try:
        return np.shape(source)
    except ValueError:  # pictures of several sizes
        return ()
