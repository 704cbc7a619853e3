"""Recording the operations that look up, add to, sum or replace whole rows of a matrix.

Their vectors run along the rows however narrow those are, so they are never computed transposed.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from xnn_backends.compiler.graph import INDEX, Graph, Node, Untraceable

ROW_OPERATIONS = ("gather_rows", "scatter_rows", "running_sum", "distinct")


def gather_rows(graph: Graph, table: Node, indices: Node, weights: Node) -> Node:
    _check_lookups(indices, weights)
    _note_table(graph, table)
    args = (_in_memory(graph, x) for x in (table, indices, weights))
    return graph.node("gather_rows", args, (indices.shape[0], table.shape[1]), table.dtype)


def scatter_rows(graph: Graph, count: int, parts: Sequence[Sequence[Node]]) -> Node:
    """The node's operands are the indices, weights and values of each part in turn.

    A lone column is summed as a row, in which case the node's `detail` is True.
    """
    width, dtype = parts[0][2].shape[1], parts[0][2].dtype
    for indices, weights, values in parts:
        _check_lookups(indices, weights)
        if (values.shape, values.dtype) != ((indices.shape[0], width), dtype):
            raise ValueError("the values to scatter must be alike, with a row for each of indices")
    args = [_in_memory(graph, x) for part in parts for x in part]
    if width == 1:
        return graph.transpose(graph.node("scatter_rows", args, (1, count), dtype, True))
    return graph.node("scatter_rows", args, (count, width), dtype, False)


def parts_of(scatter: Node) -> Iterator[tuple[Node, ...]]:
    """The indices, weights and values of each part of a `scatter_rows` node."""
    return (scatter.args[start : start + 3] for start in range(0, len(scatter.args), 3))


def running_sums(graph: Graph, x: Node, runs: Sequence[tuple[int, int]]) -> Node:
    """The runs become data: the order in which to visit the rows, and which visits add to a sum."""
    order, continues = np.arange(x.shape[0], dtype=INDEX), np.zeros(x.shape[0], bool)
    for first, last in runs:
        low, high = sorted((first, last))
        if low < 0 or high >= len(order):
            raise IndexError(f"a run from row {first} to {last} is outside {len(order)} rows")
        order[low : high + 1] = np.arange(low, high + 1)[:: 1 if first < last else -1]
        continues[low + 1 : high + 1] = True
    columns = (graph.transpose(graph.constant(each)) for each in (order, continues))
    return graph.node("running_sum", [x, *columns], x.shape, x.dtype)


def distinct_rows(graph: Graph, indices: Node, count: int) -> tuple[Node, Node]:
    """The node is one row: the list, and then the place in it of each index from -1 up."""
    if indices.dtype != INDEX:
        raise Untraceable(f"indices of {indices.dtype}")
    length = min(indices.shape[0] * indices.shape[1], count + 1)
    shape = 1, length + count + 1
    both = graph.node("distinct", [_in_memory(graph, indices)], shape, INDEX, (length, count))
    columns = graph.elementwise("add", [indices, graph.scalar(length + 1, INDEX)], INDEX)
    places = graph.take(both, graph.scalar(0, INDEX), columns)
    return graph.transpose(graph.window(both, 0, length)), places


def put_rows(graph: Graph, table: Node, rows: Node, values: Node) -> Node:
    """No kernel computes this node: `Graph.assignments` makes it an update in place."""
    if rows.dtype != INDEX:
        raise Untraceable(f"indices of {rows.dtype}")
    if rows.shape[1] != 1 or values.shape != (rows.shape[0], table.shape[1]):
        raise ValueError(f"cannot put {values.shape} in the {rows.shape} rows of {table.shape}")
    _note_table(graph, table)
    args = table, values, _in_memory(graph, rows)
    return graph.node("put_rows", args, table.shape, table.dtype)


def walked_indices(node: Node) -> int:
    """How many indices a worker goes through in order, however many workers there are."""
    walked = node.args[::3] if node.op in ("scatter_rows", "distinct") else ()
    return sum(math.prod(indices.shape) for indices in walked)


def index_limits(nodes: list[Node]) -> dict[int, int]:
    """The number of rows that each data matrix of indices may name, by the matrix's position."""
    found: list[tuple[Node, int]] = []
    for node in nodes:
        if node.op == "gather_rows":
            found.append((node.args[1].base, node.args[0].shape[0]))
        elif node.op == "scatter_rows":
            found += [(indices.base, node.shape[node.detail]) for indices, *_ in parts_of(node)]
    found.sort(key=lambda pair: -pair[1])  # so that the least limit is kept
    return {indices.detail: count for indices, count in found if indices.op in ("rows", "cells")}


def _check_lookups(indices: Node, weights: Node) -> None:
    if indices.shape != weights.shape:
        raise ValueError(f"indices of shape {indices.shape} have weights of shape {weights.shape}")
    if indices.dtype != INDEX or weights.dtype.kind != "f":
        raise Untraceable(f"indices of {indices.dtype} with weights of {weights.dtype}")


def _note_table(graph: Graph, table: Node) -> None:
    stored = table.args[0] if table.op == "transpose" else table
    if stored.op == "state":
        graph.tables.add(stored.detail)


def _in_memory(graph: Graph, x: Node) -> Node:
    """These operations read their operands from buffers, which some scalars do not have."""
    return graph.node("copy", [x], x.shape, x.dtype) if x.op in ("literal", "given", "turn") else x
