"""How a kernel's work is cut up, and what it costs."""

from typing import NamedTuple

from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.regions import Part
from xnn_backends.compiler.row_operations import parts_of, walked_indices
from xnn_backends.compiler.target import Target, ceil_div, round_up

# Rough cycles a vector, where an operation takes more than the usual half.
CYCLES = {"divide": 3, "sqrt": 5, "exp": 7, "expm1": 8, "log": 12, "log1p": 16, "tanh": 12}
CYCLES |= {"take": 30, "cells": 30, "rows": 4, "transpose": 3, "assign": 1, "nonzeros": 2}
CYCLES |= {"running_sum": 3}
ROW_REDUCE_CYCLES = 5
LOOKUP_CYCLES = 2  # a vector of a row that is looked up
DISTINCT_CYCLES = 10  # an index
LATENCY = 20  # cycles that a kernel in an inner loop waits for the one before it
SPARSE_SHARE = 0.4
PARTS = 4  # of a sum that is split among the workers


class Tile(NamedTuple):
    """The sums that a product holds in registers: `sets` of `rows` x `strips` vectors.

    Sets take turns along the inner dimension, so that a small tile need not wait on its own sums.
    Their number never depends on the workers, so neither does the order of any sum.
    """

    rows: int
    strips: int
    sets: int


def tile_of(kernel: Kernel, target: Target) -> Tile:
    rows, columns = kernel.shape
    strips = ceil_div(columns, target.lanes)
    if rows == 1 and kernel.region.part == Part.BODY and strips > 4 and target.strip_major:
        return Tile(1, min(strips, 8), 1)  # one worker has all the strips, so sets are not needed
    if rows == 1:
        return Tile(1, min(strips, 4), 4 if strips == 1 else 2)
    height = target.tile_rows
    while height > 2 and round_up(rows, height) > 1.2 * round_up(rows, height // 2):
        height //= 2
    widest = target.tile_strips + (height < target.tile_rows)
    return Tile(height, min(strips, widest), 1)


def part_rows(kernel: Kernel, target: Target) -> int:
    """The rows that each part of a split product takes among the partial sums: whole tiles."""
    return round_up(kernel.shape[0], target.tile_rows)


def list_stride(depth: int, target: Target) -> int:
    """Room for a count and `depth` places, the last of which may be written as a whole vector."""
    return round_up(depth + 1, target.lanes) + target.lanes


def cycles(kernel: Kernel, target: Target) -> float:
    """A guess at the kernel's time on one worker."""

    def vectors(shape: tuple[int, int]) -> int:
        return shape[0] * ceil_div(shape[1], target.lanes)

    if kernel.body:
        return kernel.region.turns * sum(cycles(one, target) + LATENCY for one in kernel.passes())
    total = float(vectors(kernel.shape) * len(kernel.stored))
    for node in kernel.nodes:
        if node.op == "product" and kernel.partials:
            total += PARTS * vectors(node.shape)
        elif node.op in ("product", "partial_sums"):
            per_term = 0.5 if kernel.shape[0] >= 4 else 1.5
            terms = vectors(kernel.shape) * node.args[1].shape[0]
            total += per_term * terms * (SPARSE_SHARE if kernel.nonzeros else 1)
        elif node.op in ("column_reduce", "row_reduce", "nonzeros"):
            total += vectors(node.args[0].shape) * CYCLES.get(node.op, 1)
            total += ROW_REDUCE_CYCLES * kernel.shape[0]
        elif node.op == "gather_rows":
            total += LOOKUP_CYCLES * vectors(node.shape) * node.args[1].shape[1]
        elif node.op == "scatter_rows":
            for indices, _, values in parts_of(node):
                total += LOOKUP_CYCLES * vectors(values.shape) * indices.shape[1]
        elif node.op == "distinct":
            total += DISTINCT_CYCLES * walked_indices(node)
        else:
            total += vectors(node.shape) * CYCLES.get(node.op, 0.5)
    return total * (SPARSE_SHARE if kernel.nonzeros and not kernel.anchor else 1)
