"""Checking an estimator's data as scikit-learn does, but quickly where nothing can be amiss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from xnn.arrays import as_matrix, on_gpu, on_its_card
from xnn.errors import NotFiniteError, XnnError
from xnn.maths import Array
from xnn.model.inputs import from_gpu

FLOATS = (np.float64, np.float32)
SPARSE = ("csr", "csc")


class Labelled(NamedTuple):
    """Inputs, their labels or targets, and any weights. Once checked, only `x` may be on a GPU."""

    x: Array
    y: np.ndarray
    weight: np.ndarray | None

    def rows(self, numbers: np.ndarray) -> "Labelled":
        weight = None if self.weight is None else self.weight[numbers]
        with on_its_card(self.x):
            return Labelled(self.x[numbers], self.y[numbers], weight)


def check_inputs(estimator: Any, x: Any, reset: bool = False) -> Array:
    """`x` as a float matrix. `reset` records its columns; otherwise they must be those recorded."""
    if on_gpu(x):  # its values are checked where they are used, without leaving the GPU
        return validate_data(estimator, as_matrix(x), reset=reset, skip_check_array=True)
    if not reset and _is_familiar(estimator, x) and np.isfinite(x).all():
        return x
    return validate_data(estimator, x, reset=reset, accept_sparse=SPARSE, dtype=FLOATS)


def ask(estimator: Any, method: Callable[[Array], Array], x: Any) -> Array:
    """Call a model's `method` on `x`. The model finds NaN itself, which saves a pass over `x`."""
    try:
        return method(x if _is_familiar(estimator, x) else check_inputs(estimator, x))
    except NotFiniteError:
        check_inputs(estimator, x)  # for scikit-learn's own message
        raise


def check_targets(estimator: Any, y: Any, x: Array) -> np.ndarray:
    """`y` as a dense vector, or as a matrix if it has several columns, with a row for each of x."""
    y, numeric = from_gpu(y), is_regressor(estimator)
    has_rows_of_x = getattr(y, "shape", None) == getattr(x, "shape", ())[:1]
    is_plain = _is_plain(y, 1, "iubf" if numeric else "iubU") and has_rows_of_x
    if is_plain and (y.dtype.kind != "f" or np.isfinite(y).all()):
        return y
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )
    dtype = "numeric" if numeric else None
    y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=dtype, input_name="y")
    check_consistent_length(x, y)
    y = y.toarray() if hasattr(y, "toarray") else y
    return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y


def check_weights(weight: Any, y: np.ndarray) -> np.ndarray | None:
    """`weight`, which may be one number for all, as float64 with an entry for each of y."""
    if weight is None:
        return None
    weight = np.full(len(y), weight) if np.isscalar(weight) else from_gpu(weight)
    weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (len(y),):
        raise XnnError(f"sample_weight has shape {weight.shape}, expected {(len(y),)}")
    if not weight.any():
        raise XnnError("sample_weight must hold a weight that is not zero")
    return weight


def _is_plain(array: Any, dimensions: int, kinds: str) -> bool:
    return bool(
        type(array) is np.ndarray
        and array.ndim == dimensions
        and array.size
        and array.dtype.kind in kinds
    )


def _is_familiar(estimator: Any, x: Any) -> bool:
    """Whether `x` is a plain matrix of floats with the columns that the estimator knows."""
    known = vars(estimator)
    return (
        _is_plain(x, 2, "f")
        and x.shape[1] == known.get("n_features_in_")
        and "feature_names_in_" not in known
    )
