"""What a caller asks of a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np

from xnn_data.dataset import Schema
from xnn_data.errors import StrPath

Part = Literal["train", "test"]
Redraw = Callable[[np.ndarray], np.ndarray]


class Options(TypedDict, total=False):
    """The keyword options of `load_dataset` and `load_split`."""

    label_word: str | None
    target: str | int | None
    ignore: Sequence[str]
    schema: Schema | None
    labelled: bool | None
    transpose: bool
    redraw: Redraw | None


@dataclass(frozen=True)
class Request:
    """Every option, with its default. `load_dataset` describes them."""

    labels: StrPath | None = None
    label_field: int | None = None
    label_word: str | None = None
    target: str | int | None = None
    ignore: Sequence[str] = ()
    schema: Schema | None = None
    labelled: bool | None = None
    transpose: bool = False
    redraw: Redraw | None = None

    @property
    def wants_own_labels(self) -> bool:
        """Whether the labels are to come from the source itself."""
        given = (self.labels, self.label_field, self.label_word)
        return self.labelled is not False and all(option is None for option in given)
