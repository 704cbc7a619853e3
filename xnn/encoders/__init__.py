"""Encoders turn a dataset's matrix into a network's inputs.

Each module is for one kind of column, and holds the fitting beside the Array API transform that it
fits. `table.py` chooses among them for the columns of a table.
"""

from dataclasses import dataclass

import numpy as np

from xnn.encoders.bags import Bags
from xnn.encoders.categorical import Indicators, TargetEncoding
from xnn.encoders.components import Components
from xnn.encoders.grids import GridEncoding
from xnn.encoders.inputs import TableInputs
from xnn.encoders.keys import FractionalYear, KnownValues
from xnn.encoders.numeric import Centre, Ramps
from xnn.encoders.pictures import Photographs
from xnn.encoders.whitening import Whitening
from xnn.maths.edges import Edges
from xnn.maths.planes import Columns, Grey, Joined
from xnn.maths.warping import Straighten
from xnn.preprocessing import Stage, Standardise

# The name of each transform in a model file.
TRANSFORMS: dict[str, type] = {
    "standardise": Standardise,
    "centre": Centre,
    "fractional_year": FractionalYear,
    "known_values": KnownValues,
    "ramps": Ramps,
    "target_encoding": TargetEncoding,
    "grid_encoding": GridEncoding,
    "table_inputs": TableInputs,
    "bags": Bags,
    "components": Components,
    "whitening": Whitening,  # in plans only
    "photographs": Photographs,
    "straighten": Straighten,
    "edges": Edges,
    "columns": Columns,
    "grey": Grey,
    "joined": Joined,
}


@dataclass(frozen=True, eq=False)
class Encoder:
    """The fitted `stages` that come before one network.

    Attributes:
        rows: the rows on which any target encodings among the stages were fitted.
        cross_fitted: the encodings with which those rows are trained, which leave out each row's
            own target.
        complete: the categorical columns in which every training row has a value.
        bags: the stage that gives the lookups of the network's embedding.
        bins_start_at_zero: whether a fitted start gives random weights to the other inputs only.
    """

    stages: tuple[Stage, ...] = ()
    rows: np.ndarray | None = None
    cross_fitted: np.ndarray | None = None
    complete: tuple[Indicators, ...] = ()
    bags: Stage | None = None
    bins_start_at_zero: bool = False
