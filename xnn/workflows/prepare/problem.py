"""What a run is to learn, and from which inputs."""

from dataclasses import dataclass, field

import numpy as np

from xnn.model import Inputs, Outputs


@dataclass(frozen=True, eq=False)
class Problem:
    """All that is decided about a run's data and task. A resumed run reads its data again by it.

    Attributes:
        inputs: how examples are read and prepared.
        size: the number of training examples.
        outputs: the task: its classes or the names of its targets, and any threshold.
        left_out: the rows that no split uses, since they have no weight or a mistyped target.
        repeats: for a frequency table, how often each of its rows stands among the examples.
        sampled: for a table that is read in parts, the numbers of the rows that are in memory.
        target_bounds: for such a table, the two rows of values between which the targets of any
            other row must lie for it to be trained on.
        encodes_all_rows: for such a table, whether its categories' means come from the other rows
            too.
    """

    inputs: Inputs
    size: int
    standardise: bool = False
    seed: int = 0
    outputs: Outputs = field(default_factory=Outputs)
    class_weights: np.ndarray | None = None
    left_out: np.ndarray | None = None
    repeats: np.ndarray | None = None
    sampled: np.ndarray | None = None
    target_bounds: np.ndarray | None = None
    encodes_all_rows: bool = False

    @property
    def is_regression(self) -> bool:
        return self.outputs.classes is None

    @property
    def encodes_table(self) -> bool:
        """Whether each column is encoded by its kind, as tables are unless told otherwise."""
        return self.standardise and self.inputs.image_shape is None

    def columns_of(self, name: str) -> list[int]:
        """The places in the matrix of the columns that are made from the source column `name`."""
        return [place for place, one in enumerate(self.inputs.columns) if one.source == name]
