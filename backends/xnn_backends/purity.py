"""Telling steps made only of this project's code from those that hold someone else's."""

from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import FunctionType, NoneType
from typing import Any

import numpy as np

PURE_PACKAGES = ("xnn", "xnn_backends")  # their steps read no variable that can change
IMMUTABLE = (NoneType, bool, int, float, str, np.number, np.bool_, np.dtype)


def is_pure(code: object) -> bool:
    """Whether `code` is sure to compute, now and later, what anything equal to it computes.

    That holds for the plain functions of `PURE_PACKAGES`, and for their frozen dataclasses and for
    tuples if all their parts are pure. Anything else may read a variable, and is not looked into.
    """
    parts = [code]
    for part in parts:
        if isinstance(part, FunctionType):
            # Unlike `__module__`, a function's globals are not copied to a wrapper around it.
            if part.__closure__ or not _is_ours(part.__globals__.get("__name__", "")):
                return False
        elif (parts_of := _reader(type(part))) is None:  # type: ignore[arg-type]
            return False
        else:
            parts += parts_of(part)
    return True


@lru_cache(maxsize=256)
def _reader(kind: type) -> Callable[[Any], Iterable[object]] | None:
    """What gives the parts of an instance of `kind`; None if it may change or read a variable."""
    if kind is not tuple and not _is_ours(kind.__module__):
        return (lambda _: ()) if issubclass(kind, IMMUTABLE) else None
    if issubclass(kind, tuple):
        return iter
    if is_dataclass(kind) and kind.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        names = [field.name for field in fields(kind)]
        return lambda code: [getattr(code, name) for name in names]
    return None


@lru_cache(maxsize=256)
def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in PURE_PACKAGES
