"""What a model takes, and the way from any data to its matrix."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np

from xnn.arrays import as_matrix, is_sparse, on_gpu, on_host
from xnn.encoders.categorical import as_codes
from xnn.encoders.pictures import Photographs
from xnn.encoders.sentences import embed
from xnn.errors import DataWarning, XnnError
from xnn.images.backbone import Backbone
from xnn.images.features import Layout
from xnn.images.frames import frame_of, in_frames
from xnn.maths import Array, Namespace
from xnn.model.pictures import read_pictures
from xnn.options import Data, File, ReadingOptions
from xnn.preprocessing import Stage, sources_after
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_data import (
    DataError,
    Dataset,
    InputColumn,
    Levels,
    Schema,
    as_images,
    input_columns,
    load_dataset,
    load_split,
    with_size,
)
from xnn_data.dataset import NumberedNames
from xnn_data.in_memory import holds_table_columns
from xnn_data.notes import Note
from xnn_data.progress import tracked
from xnn_data.schema import with_codes
from xnn_data.tables.columns.matrix import TableRows
from xnn_data.tables.columns.text import TextColumn
from xnn_data.tables.formats.records import RowReader, as_records, from_series
from xnn_data.tables.formats.sparse import is_of_sparse_matrix

IN_MEMORY = "the input"  # what messages call data that has no path
PART_ENTRIES = 2**21
TextColumn.embed = embed  # The readers know no networks.


@dataclass(frozen=True, eq=False)
class SingleRow:
    """A one-row matrix of this `shape`. `coded` is its row, in the form that the stages take."""

    coded: np.ndarray
    shape: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that was decided about the inputs in training, so that no row depends on another.

    Data becomes a matrix of `width` columns, as `load_dataset` gives it: a table by its `schema`,
    pictures by their `levels` of black and white, and `digits` by being redrawn. Pictures get
    `image_shape` and `channels`, if there is a way to `resize` them.

    Then `prepare` turns each categorical column into one column of codes, if `as_codes` says so,
    and applies the `stages` that all members share, which read no target.

    The prepared column at the place `exposure` reaches no network, but multiplies the answers.
    """

    width: int
    schema: Schema | None = None
    image_shape: tuple[int, int] | None = None
    levels: Levels | None = None
    digits: bool = False
    channels: Literal[1, 3] = 1
    resize: Literal["stretch"] | None = None
    as_codes: bool = False
    stages: tuple[Stage, ...] = ()
    ranges: np.ndarray | None = None  # of a table: each prepared column's lowest and highest
    typical: np.ndarray | None = None  # of a table: the prepared row that `explain` starts from
    exposure: int | None = None
    precision: str = field(default="float32", metadata={"saved": False})  # a `Model` sets it

    @classmethod
    def of(cls, data: Dataset) -> "Inputs":
        """The inputs that read later data in the same way as this training `data`."""
        levels = None if data.image_shape is None else data.levels or "each"
        channels: Any = data.channels
        return cls(data.rows.shape[1], data.schema, data.image_shape, levels, channels=channels)

    @classmethod
    def named(cls, names: list[str]) -> "Inputs":
        """Numeric columns, matched by name."""
        columns: Any = [{"name": name, "role": "input"} for name in names]
        return cls(len(names), Schema(columns=columns))

    def __str__(self) -> str:
        if self.digits:
            return "pictures of digits"
        if self.image_shape is None:
            return f"rows of {self.width:,} numbers"
        kind = "images" if self.channels == 1 else "colour images"
        return f"{kind} {self.image_shape[1]} wide and {self.image_shape[0]} high"

    @property
    def photographs(self) -> Photographs | None:
        """The stage that shrinks and embeds photographs, if these inputs take such."""
        first = self.stages[0].transform if self.stages else None
        return first if isinstance(first, Photographs) else None

    @property
    def backbone(self) -> Backbone | None:
        return self.photographs.backbone if self.photographs else None

    @property
    def layout(self) -> Layout | None:
        """The layout of the images that `prepare` gives."""
        if self.photographs:
            return self.photographs.layout(self.channels)
        return None if self.image_shape is None else Layout(self.image_shape, self.channels)

    @cached_property
    def columns(self) -> list[InputColumn]:
        """The prepared columns. Without a schema, each is numeric and named by its position."""
        if self.schema is not None:
            return input_columns(with_codes(self.schema) if self.as_codes else self.schema)
        return [InputColumn(str(n), f"input {n}", "amount") for n in range(self.width)]

    @cached_property
    def sources(self) -> dict[str, list[int]]:
        """The name of each source column, and the places of what it becomes in prepared rows."""
        names = sources_after(self.stages, np.array([one.source for one in self.columns], object))
        places: dict[str, list[int]] = {}
        for place, name in enumerate(names.tolist()):
            places.setdefault(name, []).append(place)
        return places

    @property
    def amounts(self) -> dict[str, int]:
        """The name of each numeric column, and its place among the prepared columns."""
        if self.schema is None:
            return {str(place): place for place in range(self.width)}
        columns = enumerate(self.columns)
        return {one.name: place for place, one in columns if one.name == one.source}

    def read(
        self,
        source: Data,
        labels: File | None = None,
        *,
        labelled: bool = False,
        weight: str | int | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> Dataset:
        """The examples in `source`, as these inputs take them, or an error that says why not."""
        source = from_series(from_gpu(source), self.schema)
        is_pair = labelled and isinstance(source, tuple)
        if self.image_shape and not (is_pair or _is_loadable(source)):
            return read_pictures(self, source, IN_MEMORY)
        options = self._options(source, reading)
        data = load_dataset(source, labels, **options, labelled=labelled, weight=weight)
        return self.conform(data, name_of(source))

    def read_split(
        self,
        source: Data,
        labels: File | None = None,
        weight: str | int | None = None,
        **reading: Unpack[ReadingOptions],
    ) -> tuple[Dataset, Dataset | None]:
        """The labelled examples in `source`, and its test part if it has one."""
        source = from_gpu(source)
        options = self._options(source, reading)
        train, test = load_split(source, labels, **options, labelled=True, weight=weight)
        return self.conform(train, name_of(source)), test and self.conform(test, name_of(source))

    def _options(self, source: Data, reading: ReadingOptions) -> Any:
        levels = self.levels or (None if isinstance(source, Dataset) else "each")
        redraw = frame_of if self.digits else None
        pictures = {"size": self.resize and self.image_shape, "channels": self.channels}
        as_learnt = {"schema": self.schema, "text": False, "levels": levels, "redraw": redraw}
        return {**reading, **pictures, **as_learnt}

    def conform(self, data: Dataset, name: str) -> Dataset:
        """`data` as images or frames if these inputs take them. It must have the right size."""
        if self.digits:
            return in_frames(data, name)
        if self.image_shape and not data.image_shape and data.rows.shape[1] == self.width:
            images = replace(data, image_shape=self.image_shape, levels=self.levels or "each")
            if self.channels == 1:
                images = as_images(data, name, self.levels or "each")
            data = replace(images, image_shape=self.image_shape)
        if self.resize and self.image_shape and data.image_shape:
            data = with_size(data, self.image_shape, self.channels)
        found = Inputs.of(data)
        if self.image_shape is None:  # an estimator does not know that it takes images
            fits = found.width == self.width and not (self.schema and found.image_shape)
        else:
            fits = found.image_shape == self.image_shape
        if not fits:
            raise DataError(name, f"holds {found}, but the model takes {self}")
        if (exposure := self.exposure_of(data)) is not None:
            _check_exposure(exposure, data.names)
        return data

    @property
    def exposure_name(self) -> str | None:
        """The name of the column to which the answers are proportional, if there is one."""
        return None if self.exposure is None else self.columns[self.exposure].source

    def exposure_of(self, data: Dataset) -> np.ndarray | None:
        """Each example's exposure; None if the model has none, or `data` holds only labels."""
        if self.exposure is None or not data.rows.shape[1]:
            return None
        return self._exposure_in(data.rows)

    def _exposure_in(self, x: Array) -> np.ndarray:
        parts = self.parts(np, x, max(PART_ENTRIES // self.width, 1), np.float64)
        return np.concatenate([self.times_exposure(1.0, rows)[:, 0] for _, rows in parts])

    def times_exposure(self, values: Array, rows: Array) -> Array:
        """`values` per unit of exposure, multiplied by the exposure of each prepared row."""
        if self.exposure is None:
            return values
        exposure = rows[:, self.exposure : self.exposure + 1]
        return values * (exposure.toarray() if is_sparse(exposure) else exposure)

    def matrix(self, data: Any) -> Array:
        """The matrix of `data` in the model's precision: the input `x` of an exported model."""
        x = self.rows(data)
        return x if on_gpu(x) or is_sparse(x) else np.ascontiguousarray(x[:], self.precision)

    def rows(self, data: Any) -> Array:
        """The matrix of `data`, which may make its rows only as they are sliced from it."""

        def read(source: Any) -> Array:
            found = self.read(source)
            warn_of(found.notes)
            return found.rows

        data = from_series(data, self.schema)
        is_read = self.digits or is_of_sparse_matrix(self.schema)
        if is_read or _is_loadable(data, by_name=bool(self.schema)):
            return read(data)
        if on_gpu(data) or is_sparse(data):
            x = data.tocsr() if is_sparse(data) else data
        elif self.levels or (x := np.asarray(data)).dtype.kind not in "biuf":
            return read(data if self.levels else np.asarray(data, object))
        elif x.ndim > 2 or (x.ndim == 2 and self._holds_own_columns(x)):
            return read(x if x.ndim > 2 else x.astype(object))
        if x.ndim != 2 or x.shape[1] != self.width:
            width = as_matrix(x).shape[1]
            raise XnnError(f"the model takes {self.width} inputs an example, not {width}")
        if self.exposure is not None and x.shape[0] and not on_gpu(x):
            _check_exposure(self._exposure_in(x), NumberedNames("row ", range(x.shape[0])))
        return x

    def single_row(self, data: Any) -> SingleRow | None:
        """The matrix of one plain record, which only `parts` can take; None for other `data`."""
        data = from_series(data, self.schema)
        if self._row_reader is None or (row := self._row_reader(data)) is None:
            return None
        if self.exposure is not None:
            _check_exposure(row[:, self.exposure], ["row 0"])
        return SingleRow(row, (1, self.width))

    @cached_property
    def _row_reader(self) -> RowReader | None:
        if self.schema is None or self.image_shape:
            return None
        return RowReader(with_codes(self.schema) if self.as_codes else self.schema)

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what is cached."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def _holds_own_columns(self, x: np.ndarray) -> bool:
        """Whether a matrix of numbers has a table's own columns, and is not encoded yet."""
        if self.schema is None:
            return False
        return x.shape[1] != self.width or holds_table_columns(IN_MEMORY, x, self.schema)

    def prepare(self, xp: Namespace, x: Array, dtype: Any, backend: Backend | None = None) -> Array:
        """Some rows `x` of the matrix, as the members take them, in `dtype`."""
        if self.as_codes and self.schema:
            x = x.toarray() if is_sparse(x) else x
            x = xp.astype(x, xp.result_type(x.dtype, xp.float32))
            x = as_codes(xp, x, input_columns(self.schema), self.columns)
        return self._through_stages(xp, x, dtype, backend)

    def parts(
        self, xp: Namespace, x: Array, length: int, dtype: Any, backend: Backend | None = None
    ) -> Iterator[tuple[int, Array]]:
        """All the matrix `x` prepared, `length` rows at a time, each part with its first row."""
        prepare, count = self.prepare, x.shape[0]
        if isinstance(x, SingleRow):
            yield 0, self._through_stages(xp, x.coded, dtype)
            return
        if self.as_codes and isinstance(x, TableRows):  # It can give codes without indicators.
            x, prepare = x.with_codes(), self._through_stages
        starts = range(0, max(count, 1), length)
        for start in tracked(starts, "Features") if self.backbone else starts:
            rows = x if count <= length and hasattr(x, "ndim") else x[start : start + length]
            yield start, prepare(xp, rows, dtype, backend)

    def _through_stages(
        self, xp: Namespace, x: Array, dtype: Any, backend: Backend | None = None
    ) -> Array:
        if is_sparse(x):
            if not self.stages:
                return x.astype(dtype, copy=False)
            x = x.toarray()
        for transform, arrays in self.stages:
            if isinstance(transform, Photographs):
                x = transform(xp, arrays, x, backend)
            else:
                x = transform(xp, arrays, x)
        return x if x.dtype == dtype else xp.astype(x, dtype)

    def prepare_all(self, data: Dataset, backend: Backend | None = None) -> np.ndarray:
        """Every row of `data`, prepared for float32 networks a part at a time."""
        with np.errstate(over="ignore"):
            if not (self.stages or self.as_codes):
                return data.x
            length = max(PART_ENTRIES // (len(self.columns) if self.as_codes else self.width), 1)
            parts = (rows for _, rows in self.parts(np, data.rows, length, np.float32, backend))
            return np.ascontiguousarray(concatenate(np, parts, len(data)))


def from_gpu(source: Any) -> Any:
    """An array, or a pair of them, copied to the host if it is on a GPU. The readers work there."""
    if isinstance(source, tuple):
        return tuple(map(from_gpu, source))
    return on_host(source) if on_gpu(source) else source


def warn_of(notes: Iterable[str]) -> None:
    """Raise a warning for each of the `notes` that tells of dropped or changed data."""
    for note in notes:
        if isinstance(note, Note):
            warnings.warn(note, DataWarning, stacklevel=2)


def _check_exposure(exposure: np.ndarray, names: Sequence[str]) -> None:
    if (faulty := ~(exposure >= 0)).any():
        value = exposure[row := int(faulty.argmax())]
        found = "missing" if np.isnan(value) else f"{value:g}"
        raise XnnError(f"{names[row]}: the exposure is {found}, but must be 0 or more")


def _is_loadable(source: Any, by_name: bool = True) -> bool:
    """Whether `source` is a path, a `Dataset`, or a table that is to be read `by_name`."""
    is_frame = hasattr(source, "__arrow_c_stream__") or bool(as_records(source))
    return isinstance(source, str | os.PathLike | Dataset) or (is_frame and by_name)


def name_of(source: Data) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY
