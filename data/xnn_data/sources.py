"""Any source to a `Dataset`: tell its format, call the reader, attach the labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from xnn_data.arrays import dataset_from_array, dataset_from_images, transposed
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath, fitting_in_memory
from xnn_data.exercises import GESTURE_WORD, gesture_lists, load_mnist
from xnn_data.files import read_bytes, refuse_impostor
from xnn_data.folders import entries_in, find_parts, find_pictures, labels_beside, wrapped_folder
from xnn_data.idx import is_idx, read_idx
from xnn_data.java import looks_like_java, read_java_images
from xnn_data.label_files import read_labels
from xnn_data.labels import labels_from_field, labels_from_texts, labels_from_word
from xnn_data.lists import PictureFiles, looks_like_list, read_list
from xnn_data.matlab import MATLAB_MAGIC, read_mat
from xnn_data.npy import NPY_MAGIC, read_npy, read_npz
from xnn_data.pictures import is_picture_name, read_picture, stack_pictures
from xnn_data.request import Options, Part, Request

_PICTURE_START = re.compile(rb"P[1-6]\s+[#\d]|\x89PNG|\xff\xd8\xff")
_TEXT_NAME = re.compile(r"\.(txt|csv|tsv|md|list)$|^readme$|label", re.IGNORECASE)
NO_LABELS = (
    "has no labels; put the images in one folder a class, or give --labels FILE, "
    "--label-field N or --label-word WORD"
)


def load_dataset(
    source: StrPath,
    labels: StrPath | None = None,
    label_field: int | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Read `source`: a file, a folder or the word "mnist". Of a split source, the training part.

    Args:
        labels: a file of labels, in place of the source's own.
        label_field: take each label from this underscore-separated field of the base name.
        label_word: label 1 the files whose base name contains this word, and the others 0.
        target: a table's label column, by name or by position from 0.
        ignore: columns of a table to leave out.
        schema: read a table as an earlier one was read, matching columns by name.
        labelled: True insists on labels, False reads none, None takes them if they are there.
        transpose: swap the rows and columns of each image.
        redraw: brings each picture file to one size as it is read, so that their own may differ.

    Raises:
        DataError: naming the file and the cause.
    """
    data = _load(source, Request(labels, label_field, **options), "train")
    assert data is not None
    return data


def load_split(
    source: StrPath,
    labels: StrPath | None = None,
    label_field: int | None = None,
    **options: Unpack[Options],
) -> tuple[Dataset, Dataset | None]:
    """As `load_dataset`, with the test part too if `source` has a labelled one."""
    train = load_dataset(source, labels, label_field, **options)
    request = Request(None, label_field, **options)
    test = _load(source, replace(request, labelled=None), "test")
    if test is None or test.y is None:
        return train, None
    if (test.image_shape, test.x.shape[1]) != (train.image_shape, train.x.shape[1]):
        raise DataError(source, "has training and test examples of different sizes")
    if train.y is not None and train.y.dtype.kind == "U":
        test = replace(test, y=test.y.astype(str))
    return train, test


def _load(source: StrPath, request: Request, part: Part) -> Dataset | None:
    with fitting_in_memory(source):
        found = _find(source, request, part)
        if found is None:
            return None
        if isinstance(found, PictureFiles):
            data = _dataset_from_files(found, request)
        else:
            data = transposed(found) if request.transpose else found
    if request.labelled is False:
        return replace(data, y=None)
    if request.labels is not None:
        return replace(data, y=read_labels(request.labels, data.names))
    if not request.wants_own_labels and not isinstance(data.names, list):
        raise DataError(source, "has no file names to take labels from")
    if request.label_field is not None:
        return replace(data, y=labels_from_field(data.names, request.label_field))
    if request.label_word is not None:
        return replace(data, y=labels_from_word(data.names, request.label_word))
    if request.labelled and data.y is None:
        raise DataError(source, NO_LABELS)
    return data


def _dataset_from_files(found: PictureFiles, request: Request) -> Dataset:
    has_classes = request.wants_own_labels and any(found.classes)
    if has_classes and not all(found.classes):
        stray = found.files[found.classes.index("")]
        raise DataError(stray, "has no class, unlike the others; move it, or give it one")

    def read(path: str) -> np.ndarray:
        picture = read_picture(path).T if request.transpose else read_picture(path)
        return request.redraw(picture) if request.redraw else picture

    data = dataset_from_images(stack_pictures(found.files, read), found.names)
    return replace(data, y=labels_from_texts(found.classes)) if has_classes else data


def _find(source: StrPath, request: Request, part: Part) -> Dataset | PictureFiles | None:
    """The examples of `part`, or the pictures that hold them. Only a test part can be None."""
    path = Path(source)
    if source == "mnist" or (path == Path("mnist") and not path.exists()):
        return load_mnist(part)
    if path.is_dir():
        return _find_in_folder(path, request, part)
    start, name = read_bytes(path, 4096), path.name.lower().removesuffix(".gz")
    if start.startswith(b"PK") and name.endswith(".npz"):
        return read_npz(path, request, part)
    refuse_impostor(path, start)
    if name.endswith(".mat") or (start.startswith(MATLAB_MAGIC) and b"\0" in start):
        return read_mat(path, request, part)
    return _find_in_file(path, name, start, request) if part == "train" else None


def _find_in_file(path: Path, name: str, start: bytes, request: Request) -> Dataset | PictureFiles:
    if is_idx(start) or name.endswith("ubyte"):
        data = _with_labels_beside(path, read_idx(path), request)
        return transposed(data) if name.startswith("emnist") else data
    if start.startswith(NPY_MAGIC) or name.endswith((".npy", ".npz")):
        return _with_labels_beside(path, read_npy(path), request)
    if is_picture_name(name) or _PICTURE_START.match(start):
        return PictureFiles([str(path)], [str(path)], [""])
    if name.endswith((".list", ".list.txt")) or looks_like_list(start):
        found = read_list(path)
        if gesture_lists(path.parent, [name]):
            classes = labels_from_word(found.names, GESTURE_WORD).astype(str).tolist()
            return found._replace(classes=classes)
        return found
    if looks_like_java(start):
        return read_java_images(path, [str(path)])
    from xnn_data.tables.reader import read_table

    return read_table(path, request)


def _with_labels_beside(path: Path, array: np.ndarray, request: Request) -> Dataset:
    data = dataset_from_array(path, array)
    labels = labels_beside(path) if request.wants_own_labels else None
    return replace(data, y=read_labels(labels, data.names)) if labels else data


def _find_in_folder(folder: Path, request: Request, part: Part) -> Dataset | PictureFiles | None:
    entries = entries_in(folder)
    names = [entry.name for entry in entries]
    if parts := [*(gesture_lists(folder, names) or find_parts(folder, names)).values()]:
        index = part == "test"
        return _find(parts[index], request, "train") if index < len(parts) else None
    if inner := wrapped_folder(entries):
        return _find_in_folder(inner, request, part)
    if part == "test":
        return None
    if (pictures := find_pictures(folder, entries)).files:
        return pictures
    labels = Path(request.labels).name if request.labels else None
    files = [
        entry.path
        for entry in entries
        if entry.is_file() and entry.name != labels and not _TEXT_NAME.search(entry.name)
    ]
    if not files:
        raise DataError(folder, "holds no images; to read a table or a list, name the file itself")
    return read_java_images(folder, files)
