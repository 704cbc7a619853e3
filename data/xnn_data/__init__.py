"""Reading examples from files, and the bundled MNIST."""

from xnn_data.dataset import Dataset
from xnn_data.errors import DataError
from xnn_data.exercises import load_gestures, load_mnist
from xnn_data.pgm import write_pgm
from xnn_data.pictures import read_picture

__all__ = ["DataError", "Dataset", "load_gestures", "load_mnist", "read_picture", "write_pgm"]
