"""Reading examples from files, and the bundled MNIST."""

from xnn_data.arrays import as_images
from xnn_data.dataset import Dataset, Schema
from xnn_data.errors import DataError
from xnn_data.exercises import as_digits, load_gestures, load_mnist
from xnn_data.in_memory import as_pictures
from xnn_data.pgm import write_pgm
from xnn_data.pictures import read_picture
from xnn_data.sources import load_dataset, load_split

__all__ = [
    "DataError",
    "Dataset",
    "Schema",
    "as_digits",
    "as_images",
    "as_pictures",
    "load_dataset",
    "load_gestures",
    "load_mnist",
    "load_split",
    "read_picture",
    "write_pgm",
]
