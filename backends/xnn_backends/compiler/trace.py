"""Calling a step once, on arrays that record, to learn what it computes."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from xnn_backends.base import StepFunction
from xnn_backends.compiler.graph import INDEX, Graph, Node, Untraceable, needed
from xnn_backends.compiler.namespace import Recorder, Traced, as_matrix
from xnn_backends.locks import COMPILING
from xnn_backends.purity import is_pure
from xnn_backends.tree import Tree, leaves, map_leaves


@dataclass(frozen=True)
class ArraySpec:
    """An array's shape and type."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, array: Any) -> "ArraySpec":
        return cls(array.shape, array.dtype)


@dataclass(eq=False)
class Trace:
    """What a step computes. Traces are equal if they differ only in their constants' values."""

    nodes: list[Node]  # in order, ending with the results
    state: list[Node]  # every array of the state, used or not
    constants: list[Any]
    outputs: Tree  # of specs
    batch: int
    data: tuple[ArraySpec, ...]  # of a batch
    given: tuple[ArraySpec, ...]
    signature: Hashable = field(init=False)
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        self.signature = self._structure()
        self._hash = hash(self.signature)

    def _structure(self) -> Hashable:
        place = {node: number for number, node in enumerate(self.state + self.nodes)}
        return (
            self.batch,
            self.data,
            self.given,
            *(
                (
                    n.op,
                    n.shape,
                    n.dtype.char,
                    place.get(n.detail, n.detail),
                    *map(place.get, n.args),
                )
                for n in self.state + self.nodes
            ),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace) and self.signature == other.signature

    def __hash__(self) -> int:
        return self._hash


def trace(
    step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, lanes: int
) -> Trace:
    """Record `step`. The trees hold specs: of the state, a batch, and one step's scalars.

    Only a pure step's trace is kept. Any other may read a variable, so it is recorded afresh.
    """
    arguments = step, state, data, given, batch, lanes
    if is_pure(step):
        with COMPILING:
            return _record_once(*arguments)
    first, second = _record(*arguments), _record(*arguments)
    constants = [[value.tobytes() for value in one.constants] for one in (first, second)]
    if first != second or constants[0] != constants[1]:
        raise Untraceable("it computes something else at each call")
    return first


def _record(
    step: StepFunction,
    state: Tree,
    data: Tree,
    given: Tree,
    batch: int,
    lanes: int,
    tables: frozenset[int] = frozenset(),
) -> Trace:
    """The arrays of the state that are numbered in `tables` are not kept transposed."""
    graph = Graph(lanes)
    xp = Recorder(graph)
    order = graph.node("order", (), (1, batch), INDEX)

    def inputs(op: str, specs: Tree) -> Tree:
        nodes = (_input(graph, op, *each, order, tables) for each in enumerate(leaves(specs)))
        return map_leaves(lambda spec: Traced(xp, next(nodes), len(spec.shape)), specs)

    before = inputs("state", state)
    mask = (Traced(xp, order, 1) >= 0 if batch > 1 else xp.asarray(True)).mT
    try:
        results = step(xp, before, inputs("rows", data), mask, inputs("given", given))
    except TypeError as error:
        if re.search(rf"\b{Traced.__name__}\b", str(error)):  # a library that needs real arrays
            raise Untraceable(str(error)) from error
        raise
    after, outputs = map_leaves(xp.asarray, results)
    if map_leaves(ArraySpec.of, after) != state:
        raise ValueError("a step must return a state with the shapes and types that it was given")

    olds, news = ([array.node for array in leaves(tree)] for tree in (before, after))
    if any(olds[position].op == "transpose" for position in graph.tables - tables):
        return _record(step, state, data, given, batch, lanes, tables | graph.tables)
    nodes = needed(_emissions(graph, outputs) + graph.assignments(olds, news) + graph.kept)
    if any(node.op == "put_rows" for node in nodes):
        raise Untraceable("rows put into anything but the next value of the same array")
    return Trace(
        nodes=nodes,
        state=[old.args[0] if old.is_transposed else old for old in olds],
        constants=graph.constants,
        outputs=map_leaves(ArraySpec.of, outputs),
        batch=batch,
        data=tuple(leaves(data)),
        given=tuple(leaves(given)),
    )


_record_once = lru_cache(maxsize=256)(_record)


def _input(
    graph: Graph, op: str, position: int, spec: ArraySpec, order: Node, tables: frozenset[int]
) -> Node:
    """An input's node. Narrow state is kept transposed, and a data column is read as a row."""
    rows, columns = as_matrix(spec.shape)
    if (
        op == "state"
        and graph.is_narrow(rows, columns)
        and (columns == 1 or position not in tables)
    ):
        return graph.transpose(graph.node(op, (), (columns, rows), spec.dtype, position))
    if columns == 1 and rows > 1:
        return graph.transpose(graph.node("cells", [order], (1, rows), spec.dtype, position))
    return graph.node(op, (), (rows, columns), spec.dtype, position)


def _emissions(graph: Graph, outputs: Tree) -> list[Node]:
    values = [array.node.base for array in leaves(outputs)]
    return [graph.node("emit", [x], x.shape, x.dtype, place) for place, x in enumerate(values)]
