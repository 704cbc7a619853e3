"""The digits that an exercise trains and tests on."""

import numpy as np

from xnn.model.predictions import labels_of
from xnn.options import ExerciseOptions
from xnn.workflows.prepare.reading import read_rows
from xnn.workflows.prepare.splits import held_out
from xnn_data import DataError, Dataset, as_digits

TEST_FRACTION = 0.2


def load_digits(source: str, options: ExerciseOptions) -> tuple[Dataset, Dataset]:
    """Images of digits to train on, and others to test on, held out if there is no test set."""
    rows = read_rows(source, options, grey=True)
    train, test = as_digits(rows.train, source), rows.test
    if test is not None:
        return train, as_digits(test, options.get("test", source))
    is_held = held_out(labels_of(train), TEST_FRACTION, options.get("seed", 0))
    if not is_held.any():
        raise DataError(source, "has too few examples to keep some for testing: give --test")
    note = f"There is no test set, so {np.sum(is_held):,} examples serve as one."
    return train.take(~is_held), train.take(is_held).noting(note)
