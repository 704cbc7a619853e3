"""Copying between NumPy's arrays and Arrow's.

Arrow's `to_numpy` and `array` import pandas where it is installed, which takes longer than a
whole prediction, so the buffers are read and written directly.
"""

import numpy as np
import pyarrow as pa


def arrow_buffer(data: bytes) -> pa.Buffer:
    """A copy of `data`. Python aborts if Arrow's threads free its memory while it exits."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def fixed_width_values(chunks: list[pa.Array], stored: str, dtype: type, null: float) -> np.ndarray:
    """Chunks of values of the type `stored` as one array of `dtype`, with `null` for a null."""
    result: np.ndarray = np.empty(sum(map(len, chunks)), dtype)
    start = 0
    for chunk in filter(len, chunks):
        validity, data = chunk.buffers()
        end = chunk.offset + len(chunk)
        part = result[start : start + len(chunk)]
        part[:] = np.frombuffer(data, stored, end)[chunk.offset :]
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little")
            part[valid[chunk.offset :] == 0] = null
        start += len(chunk)
    return result
