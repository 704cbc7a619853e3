"""Random numbers from a hash of a counter, so that every back end draws the same ones."""

from xnn.maths import Array, Namespace


def scramble(bits: Array) -> Array:
    """Mix uint32 values so that each input bit reaches every output bit (MurmurHash3's finish)."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def uniform_like(xp: Namespace, like: Array, key: Array) -> Array:
    """A matrix of numbers in [0, 1), each fixed by its position and the uint32 `key`."""
    rows, columns = like.shape
    row = xp.arange(rows, dtype=xp.uint32, device=like.device)[:, None]
    column = xp.arange(columns, dtype=xp.uint32, device=like.device)
    bits = scramble((row * columns + column) * 0x9E3779B9 + key)
    return xp.astype(bits >> 8, like.dtype) * 2.0**-24
