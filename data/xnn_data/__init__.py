"""Reading examples from files, frames and arrays, and the bundled MNIST."""

from xnn_data.arrays.shapes import as_images
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError
from xnn_data.exercises import as_digits, load_gestures, load_mnist
from xnn_data.levels import Levels
from xnn_data.locations import input_files, is_input
from xnn_data.notes import Caution
from xnn_data.pictures.arrays import as_pictures
from xnn_data.pictures.decoding import read_picture
from xnn_data.pictures.pgm import write_pgm
from xnn_data.pictures.resizing import dataset_from_pictures, with_size
from xnn_data.schema import InputColumn, Schema
from xnn_data.sources import load_dataset, load_split
from xnn_data.tables.columns.kinds import describe_columns, input_columns
from xnn_data.tables.table import Table

__all__ = [
    "Caution",
    "DataError",
    "Dataset",
    "InputColumn",
    "Levels",
    "Schema",
    "Table",
    "as_digits",
    "as_images",
    "as_pictures",
    "dataset_from_pictures",
    "describe_columns",
    "input_columns",
    "input_files",
    "is_input",
    "load_dataset",
    "load_gestures",
    "load_mnist",
    "load_split",
    "read_picture",
    "with_size",
    "write_pgm",
]
