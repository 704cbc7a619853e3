"""Telling steps made only of this project's code from those that hold someone else's."""

from dataclasses import fields, is_dataclass
from types import FunctionType, NoneType

import numpy as np

PURE_PACKAGES = ("xnn", "xnn_backends")  # their steps read no variable that can change
IMMUTABLE = (NoneType, bool, int, float, str, np.number, np.bool_, np.dtype)


def is_pure(code: object) -> bool:
    """Whether `code` is sure to compute, now and later, what anything equal to it computes.

    That holds for the plain functions of `PURE_PACKAGES`, and for their frozen dataclasses and for
    tuples if all their parts are pure. Anything else may read a variable, and is not looked into.
    """
    if isinstance(code, FunctionType):
        # Unlike `__module__`, a function's globals are not copied to a wrapper around it.
        return not code.__closure__ and _is_ours(code.__globals__.get("__name__", ""))
    kind = type(code)
    if kind is not tuple and not _is_ours(kind.__module__):
        return isinstance(code, IMMUTABLE)
    if isinstance(code, tuple):
        return all(map(is_pure, code))
    if is_dataclass(code) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return all(is_pure(getattr(code, field.name)) for field in fields(code))
    return False


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in PURE_PACKAGES
