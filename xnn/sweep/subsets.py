"""Training sets of several sizes."""

from collections.abc import Sequence

import numpy as np

from xnn.errors import XnnError


def check_sizes(sizes: Sequence[int], available: int) -> list[int]:
    """The distinct training-set sizes, smallest first."""
    if not sizes or min(sizes) < 1 or max(sizes) > available:
        raise XnnError(f"--sizes must lie between 1 and the {available:,} training examples")
    return sorted(set(sizes))


def random_subset(available: int, size: int, *seeds: int) -> np.ndarray:
    """`size` different row numbers in a random order, which only the arguments decide."""
    return np.random.default_rng([size, *seeds]).choice(available, size, replace=False)
