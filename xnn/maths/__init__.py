"""What is computed: pure functions of an Array API namespace `xp` and its arrays.

Nothing here knows which library or device runs it. Matrices hold one example a row.
"""

from typing import Any, TypeAlias

Array: TypeAlias = Any
Namespace: TypeAlias = Any


def cast_like(xp: Namespace, array: Array, result: Array) -> Array:
    """`result` in the dtype of `array`, since a user's function may promote it."""
    is_alike = getattr(result, "dtype", array.dtype) == array.dtype
    return result if is_alike else xp.astype(result, array.dtype)
