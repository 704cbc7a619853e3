"""What a caller asks of a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from xnn_data.errors import StrPath
from xnn_data.levels import Levels
from xnn_data.schema import Schema, TextBackbone

Part = Literal["train", "test"]
# Brings a picture to a fixed size.
Redraw = Callable[[np.ndarray], np.ndarray]
# (height, width), or a function that chooses it from the shapes of a sample of the pictures.
Sizing = tuple[int, int] | Callable[[list[tuple[int, ...]]], tuple[int, int]]
# Columns by name or by position from 0.
Columns = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Request:
    """Every option, with its default. `load_dataset` describes them.

    `paired` says that the source is the `x` of a pair, so that none of its columns is a target.
    `paired_labels` is then its `y`, as the caller gave it.
    """

    labels: StrPath | None = None
    label_field: int | None = None
    label_word: str | None = None
    target: Columns = None
    ignore: Columns = None
    weight: str | int | None = None
    categorical: Columns = None
    numeric: Columns = None
    text: Columns | Literal[False] = None  # False reads no column as text, and no matrix as sparse
    backbone: Callable[[], TextBackbone] | None = None
    min_category_rows: int = 5
    schema: Schema | None = None
    labelled: bool | None = None
    encoding: str | None = None
    levels: Levels | None = None
    transpose: bool = False
    redraw: Redraw | None = None
    size: Sizing | None = None
    channels: int | None = 1
    paired: bool = False
    paired_labels: Any = None

    @property
    def wants_own_labels(self) -> bool:
        """Whether the labels are to come from the source itself."""
        given = (self.labels, self.label_field, self.label_word)
        return self.labelled is not False and all(option is None for option in given)

    @property
    def wants_every_row(self) -> bool:
        """Whether the rows are read for prediction, whose answers must line up with them."""
        return self.schema is not None and not self.labelled

    @property
    def saved_categories(self) -> set[str]:
        """Every class and common category that the schema knows, in any column."""
        saved = self.schema["columns"] if self.schema else []
        return {value for column in saved for value in column.get("categories", ())}


def as_list(columns: Columns) -> list[str | int]:
    if columns is None or columns is False:
        return []
    return [columns] if isinstance(columns, str | int | np.integer) else list(columns)
