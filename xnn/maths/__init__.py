"""What is computed: pure functions of an Array API namespace `xp` and its arrays.

Nothing here knows which library or device runs it. Matrices hold one example a row.
"""

from typing import Any, TypeAlias

Array: TypeAlias = Any
Namespace: TypeAlias = Any
