"""Any source to a `Dataset`: tell its format, call the reader, attach the labels."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from xnn_data.arrays.idx import read_idx
from xnn_data.arrays.matlab import read_mat
from xnn_data.arrays.npy import read_npy, read_npz
from xnn_data.arrays.shapes import dataset_from_array, transposed
from xnn_data.dataset import Dataset
from xnn_data.errors import DataError, StrPath, lacks_memory
from xnn_data.exercises import GESTURE_WORD, gesture_lists, load_mnist
from xnn_data.files import read_bytes, refuse_impostor, unpacked_name
from xnn_data.folders import labels_beside, parquet_parts
from xnn_data.in_memory import conform, dataset_from_memory, source_name
from xnn_data.label_files import read_labels
from xnn_data.labels import labels_from_field, labels_from_texts, labels_from_word
from xnn_data.levels import Levels, as_levels
from xnn_data.locations import START_BYTES, file_format, is_mnist, is_pair, locate
from xnn_data.pairs import with_labels
from xnn_data.pictures.files import read_picture_files
from xnn_data.pictures.java import read_java_images
from xnn_data.pictures.lists import PictureFiles, read_list
from xnn_data.pictures.resizing import with_size
from xnn_data.request import Columns, Part, Redraw, Request, Sizing
from xnn_data.schema import Schema, TextBackbone
from xnn_data.table_files import read_table
from xnn_data.upgrade import upgrade

NO_PAIR = "has no labels; give a pair (x, y)"
NO_LABELS = (
    "has no labels; put the images in one folder a class, or give --labels FILE, "
    "--label-field N or --label-word WORD"
)


class Options(TypedDict, total=False):
    """The keywords of `load_dataset` and `load_split`. Every reader gets them as a `Request`."""

    label_word: str | None
    target: Columns
    ignore: Columns
    weight: str | int | None
    categorical: Columns
    numeric: Columns
    text: Columns | Literal[False]
    backbone: Callable[[], TextBackbone] | None
    min_category_rows: int
    schema: Schema | None
    labelled: bool | None
    encoding: str | None
    levels: Levels | None
    transpose: bool
    redraw: Redraw | None
    size: Sizing | None
    channels: int | None


def load_dataset(
    source: Any,
    labels: StrPath | None = None,
    label_field: int | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Read `source`: a file, a folder, the word "mnist", or examples in memory.

    Examples in memory are a pandas, Polars or Arrow table, an array, a `Dataset` or a pair
    `(x, y)`. If the source has a training and a test part, the training part is read.

    Args:
        labels: a file of labels, in place of the source's own.
        label_field: take each label from this underscore-separated field of the base name.
        label_word: label 1 the files whose base name contains this word, and the others 0.
        target: a table's label column or columns, by name or by position from 0.
        ignore: columns of a table to leave out.
        weight: the column of a table that says how much each row counts.
        categorical: columns to take as categories, whatever they look like.
        numeric: columns to take as numbers, whatever they look like.
        text: columns to take as free text, whatever they look like. False reads no column as
            text, and reads a sparse matrix as a dense one.
        backbone: finds the model by which a new schema's text is embedded too, if it has any.
        min_category_rows: a category in fewer rows than this (5) stays out of the schema, and
            reads as an unknown one. In a small table, a tenth of the rows is enough.
        schema: read a table as an earlier one was read, matching columns by name.
        labelled: True insists on labels, False reads none, None takes them if they are there.
        encoding: of text files, if it is not UTF-8.
        levels: the (black, white) of images in arrays, or "each" to judge every image by itself.
        transpose: swap the rows and columns of each image.
        redraw: brings each picture file to one size as it is read, so their sizes may differ.
        size: the (height, width) to which picture files are stretched as they are read, or a
            function that chooses it from the shapes of a sample of them.
        channels: 1 makes images grey, and None keeps colour if there is any. Picture files keep
            colour only if a `size` is given, and then 3 gives even grey pictures three planes.

    Raises:
        DataError: naming the file and the cause.
    """
    data = _load(source, _request(labels, label_field, options), "train")
    assert data is not None
    return data


def load_split(
    source: Any,
    labels: StrPath | None = None,
    label_field: int | None = None,
    **options: Unpack[Options],
) -> tuple[Dataset, Dataset | None]:
    """As `load_dataset`, with the test part too if `source` has a labelled one."""
    train = load_dataset(source, labels, label_field, **options)
    if not isinstance(source, str | PathLike):
        return train, None
    request = _request(None, label_field, options)
    like_training = replace(
        request,
        labelled=None,
        schema=train.schema or request.schema,
        levels=request.levels or train.levels,
        size=request.size and train.image_shape,
        channels=train.channels,
    )
    test = _load(source, like_training, "test")
    if test is None or test.y is None:
        return train, None
    if train.y is not None and train.y.dtype.kind == "U":
        test = replace(test, y=test.y.astype(str))
    if train.image_shape and test.image_shape == train.image_shape:
        test = with_size(test, train.image_shape, train.channels)
    if (test.image_shape, test.rows.shape[1]) != (train.image_shape, train.rows.shape[1]):
        raise DataError(source, "has training and test examples of different sizes")
    return train, test


def _request(labels: StrPath | None, label_field: int | None, options: Options) -> Request:
    """The caller's options as the readers take them, with any old schema brought up to date."""
    request = Request(labels, label_field, **options)
    schema = request.schema and upgrade(request.schema)
    return replace(request, schema=schema, levels=as_levels(request.levels))


def _load(source: Any, request: Request, part: Part) -> Dataset | None:
    if is_pair(source):
        x, y = source
        data = _load(x, replace(request, labelled=False, paired=True, paired_labels=y), part)
        if y is None and request.labelled:
            raise DataError(source_name(x), NO_PAIR)
        if data is None or y is None or request.labelled is False:
            return data
        return with_labels(data, y, saved=request.schema is not None)
    is_path = isinstance(source, str | PathLike)
    name = source if is_path else source_name(source)
    try:
        found = _find(source, request, part) if is_path else dataset_from_memory(source, request)
        if found is None:
            return None
        if isinstance(found, PictureFiles):
            data = _dataset_from_files(source, found, request)
        else:
            data = conform(found, name, request) if is_path else found
            data = transposed(data, name) if request.transpose else data
    except DataError:
        raise
    except Exception as error:
        if lacks_memory(error):
            raise DataError(name, "does not fit in this computer's memory") from error
        if type(error).__module__.startswith("pyarrow"):
            raise DataError(name, f"cannot be read ({error})") from error
        raise
    if isinstance(source, Dataset) and request.labelled is False and not request.paired:
        return data
    return _labelled(data, name, request)


def _labelled(data: Dataset, source: StrPath, request: Request) -> Dataset:
    if request.labelled is False:
        return replace(data, y=None)
    if request.labels is not None:
        return replace(data, y=read_labels(request.labels, data.names, request.encoding))
    if not request.wants_own_labels and not isinstance(data.names, list):
        raise DataError(source, "has no file names to take labels from")
    if request.label_field is not None:
        return replace(data, y=labels_from_field(data.names, request.label_field))
    if request.label_word is not None:
        return replace(data, y=labels_from_word(data.names, request.label_word))
    if request.labelled and data.y is None:
        raise DataError(source, NO_LABELS if Path(source).exists() else NO_PAIR)
    return data


def _dataset_from_files(source: StrPath, found: PictureFiles, request: Request) -> Dataset:
    has_classes = request.wants_own_labels and any(found.classes)
    if has_classes and not all(found.classes):
        stray = found.files[found.classes.index("")]
        raise DataError(stray, "has no class, unlike the others; move it, or give it one")
    data = read_picture_files(source, found, request)
    return replace(data, y=labels_from_texts(found.classes)) if has_classes else data


def _find(source: StrPath, request: Request, part: Part) -> Dataset | PictureFiles | None:
    """The examples of `part`, or the pictures that hold them. Only a test part can be None."""
    if is_mnist(source):
        return load_mnist(part)
    path = Path(source)
    if not path.is_dir():
        return _read_file(path, request, part)
    found = locate(path, part, request.labels)
    if isinstance(found, Path) and found.is_dir():
        return read_table(found, "parquet" if parquet_parts(found) else "text", request)
    if isinstance(found, Path):
        return _read_file(found, request, "train")
    return read_java_images(path, found, request.levels) if isinstance(found, list) else found


def _read_file(path: Path, request: Request, part: Part) -> Dataset | PictureFiles | None:
    start, name = read_bytes(path, START_BYTES), unpacked_name(path)
    form = file_format(name, start, request.encoding)
    if form == "npz":
        return read_npz(path, request, part)
    if form != "workbook":
        refuse_impostor(path, start)
    if form == "mat":
        return read_mat(path, request, part)
    if part == "test":
        return None
    if form in ("idx", "npy"):
        array = read_idx(path) if form == "idx" else read_npy(path)
        data = dataset_from_array(path, array, request.levels, request.channels)
        if request.wants_own_labels and (labels := labels_beside(path)):
            data = replace(data, y=read_labels(labels, data.names, request.encoding))
        is_emnist = form == "idx" and name.startswith("emnist") and data.image_shape
        return transposed(data, path) if is_emnist else data
    if form == "picture":
        return PictureFiles([str(path)], [str(path)], [""])
    if form == "list":
        found = read_list(path, request.encoding)
        if gesture_lists(path.parent, [name]):
            classes = labels_from_word(found.names, GESTURE_WORD).astype(str).tolist()
            return found._replace(classes=classes)
        return found
    if form == "java":
        return read_java_images(path, [str(path)], request.levels)
    return read_table(path, form, request)
