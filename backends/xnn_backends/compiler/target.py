"""What the compiler needs to know about a device."""

import math
from dataclasses import dataclass

from xnn_backends.compiler.graph import Node


@dataclass(frozen=True)
class Target:
    """A worker computes on vectors: it is a CPU thread, or a warp of GPU threads."""

    lanes: int  # entries in a vector
    tile_rows: int  # a product keeps tile_rows x tile_strips vectors of sums in registers
    tile_strips: int
    solo_cycles: float  # a kernel cheaper than this is not worth a barrier across all workers
    strip_major: bool  # whether a matrix is stored strip by strip, or else row by row
    library_terms: float = math.inf  # a product of more terms is left to the namespace's matmul

    def leaves_to_library(self, node: Node) -> bool:
        if node.op != "product":
            return False
        return math.prod(node.shape) * node.args[1].shape[0] > self.library_terms


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple
