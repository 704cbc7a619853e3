"""Calling a step once, on arrays that record, to learn what it computes."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count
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
def trace(step: StepFunction, state: Tree, data: Tree, given: Tree, batch: int) -> Trace:
    """Record `step`. The trees hold forms: of the state, a batch, and one step's scalars."""
    for form in leaves((state, data, given)):
        if form.dtype not in DTYPES:
            raise Untraceable(f"an array of {form.dtype}")
    graph = Graph()
    xp = Recorder(graph)
    order = graph.node("order", (), (1, batch), INDEX)

    def inputs(op: str, forms: Tree) -> Tree:
        positions = count()

        def traced(form: Form) -> Traced:
            rows, columns = as_matrix(form.shape)
            if columns > 1 or rows == 1:
                node = graph.node(op, (), (rows, columns), form.dtype, next(positions))
            else:
                name, args = ("cells", [order]) if op == "rows" else (op, [])
                node = graph.transpose(
                    graph.node(name, args, (1, rows), form.dtype, next(positions))
                )
            return Traced(xp, node, len(form.shape))

        return map_leaves(traced, forms)

    before = inputs("state", state)
    present = (Traced(xp, order, 1) >= 0 if batch > 1 else xp.asarray(True)).mT
    after, outputs = step(xp, before, inputs("rows", data), present, inputs("given", given))
    if map_leaves(Form.of, after) != state:
        raise ValueError("a step must return a state with the shapes and types that it was given")

    olds = [array.node.base for array in leaves(before)]
    results = _results(graph, olds, [array.node.base for array in leaves(after)], outputs)
    forms = tuple(leaves(data)), tuple(leaves(given))
    return Trace(
        needed(results), olds, graph.constants, map_leaves(Form.of, outputs), batch, *forms
    )


def _results(graph: Graph, olds: list[Node], news: list[Node], outputs: Tree) -> list[Node]:
    """The `emit` and `assign` nodes. Assignments come last, in the order of their values."""
    results = []
    for position, array in enumerate(leaves(outputs)):
        value = array.node.base
        results.append(graph.node("emit", [value], value.shape, value.dtype, position))
    # Copying makes sure that one array of the state is read before another step overwrites it.
    changes = [
        (old, graph.node("copy", [new], new.shape, new.dtype) if new.op == "state" else new)
        for old, new in zip(olds, news, strict=True)
        if new is not old
    ]
    for old, new in sorted(changes, key=lambda change: change[1].number):
        results.append(graph.node("assign", [new], new.shape, new.dtype, old))
    return results
