"""Calling a step once, on arrays that record, to learn what it computes."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from xnn_backends.base import StepFunction
from xnn_backends.compiler.graph import INDEX, Graph, Node, Untraceable, needed
from xnn_backends.compiler.namespace import Recorder, Traced, as_matrix
from xnn_backends.tree import Tree, leaves, map_leaves

DTYPES = [np.dtype(name) for name in ("float32", "float64", "int32", "uint32", "int64", "bool")]


@dataclass(frozen=True)
class Form:
    """An array without its values."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, array: Any) -> "Form":
        return cls(array.shape, array.dtype)


@dataclass(frozen=True, eq=False)
class Trace:
    """What a step computes. Traces are equal if they differ only in their constants' values."""

    nodes: list[Node]  # in order, ending with the results
    state: list[Node]  # every array of the state, used or not
    constants: list[Any]
    outputs: Tree  # of forms
    batch: int
    data: tuple[Form, ...]  # of a batch
    given: tuple[Form, ...]

    @cached_property
    def signature(self) -> Hashable:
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

    @cached_property
    def _hash(self) -> int:
        return hash(self.signature)


@lru_cache(maxsize=256)
def trace(
    step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int, lanes: int
) -> Trace:
    """Record `step`. The trees hold forms: of the state, a batch, and one step's scalars."""
    for form in leaves((state, data, given)):
        if form.dtype not in DTYPES:
            raise Untraceable(f"an array of {form.dtype}")
    graph = Graph(lanes)
    xp = Recorder(graph)
    order = graph.node("order", (), (1, batch), INDEX)

    def inputs(op: str, forms: Tree) -> Tree:
        nodes = (_input(graph, op, *each, order) for each in enumerate(leaves(forms)))
        return map_leaves(lambda form: Traced(xp, next(nodes), len(form.shape)), forms)

    before = inputs("state", state)
    present = (Traced(xp, order, 1) >= 0 if batch > 1 else xp.asarray(True)).mT
    after, outputs = step(xp, before, inputs("rows", data), present, inputs("given", given))
    if map_leaves(Form.of, after) != state:
        raise ValueError("a step must return a state with the shapes and types that it was given")

    olds, news = ([array.node for array in leaves(tree)] for tree in (before, after))
    return Trace(
        nodes=needed(_emissions(graph, outputs) + _assignments(graph, olds, news)),
        state=[old.args[0] if old.is_transposed else old for old in olds],
        constants=graph.constants,
        outputs=map_leaves(Form.of, outputs),
        batch=batch,
        data=tuple(leaves(data)),
        given=tuple(leaves(given)),
    )


def _input(graph: Graph, op: str, position: int, form: Form, order: Node) -> Node:
    """An input's node. Narrow state is kept transposed, and a data column is read as a row."""
    rows, columns = as_matrix(form.shape)
    if op == "state" and graph.is_narrow(rows, columns):
        return graph.transpose(graph.node(op, (), (columns, rows), form.dtype, position))
    if columns == 1 and rows > 1:
        return graph.transpose(graph.node("cells", [order], (1, rows), form.dtype, position))
    return graph.node(op, (), (rows, columns), form.dtype, position)


def _emissions(graph: Graph, outputs: Tree) -> list[Node]:
    values = [array.node.base for array in leaves(outputs)]
    return [graph.node("emit", [x], x.shape, x.dtype, place) for place, x in enumerate(values)]


def _assignments(graph: Graph, olds: list[Node], news: list[Node]) -> list[Node]:
    """The graph's last nodes, in the order of their values, so that related ones share a kernel."""
    changes = []
    for old, new in zip(olds, news, strict=True):
        if old.is_transposed:
            old, new = graph.transpose(old), graph.transpose(new)
        if new is not old:
            # A copy can be made before any array of the state has been overwritten.
            copied = graph.node("copy", [new], new.shape, new.dtype) if new.op == "state" else new
            changes.append((old, copied))
    changes.sort(key=lambda change: change[1].number)
    return [graph.node("assign", [new], new.shape, new.dtype, old) for old, new in changes]
