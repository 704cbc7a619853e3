"""Dividing a step's nodes among its inner loops and the stretches between them.

Only what changes from turn to turn is in a loop's body. The rest is computed once, ahead of it.
"""

from enum import IntEnum
from typing import NamedTuple

from xnn_backends.compiler.graph import Node


class Part(IntEnum):
    BEFORE = 0
    ENTRY = 1  # copies into the loop's own memory
    BODY = 2
    EXIT = 3  # copies out of it


class Region(NamedTuple):
    """A `part` of the inner loop numbered `loop`. A step ends `BEFORE` a loop after its last."""

    loop: int = 0
    part: Part = Part.BEFORE
    turns: int = 0  # of a body


def regions(nodes: list[Node]) -> dict[Node, Region]:
    """Each node's region, in the order in which to compute them."""
    found: dict[Node, Region] = {}
    varying: set[Node] = set()
    loop, turns = 0, 0
    for node in nodes:
        if node.op == "turn":
            varying, turns = {node}, node.detail[1]
        elif node.op == "end":
            varying, loop = set(), loop + 1
        elif node.op == "carried":
            varying.add(node)
            found[node] = Region(loop, Part.ENTRY)
        elif node.op == "final":
            found[node] = Region(loop - 1, Part.EXIT)
        elif varying.intersection(node.args) or (node.op == "assign" and node.detail in varying):
            varying.add(node)
            found[node] = Region(loop, Part.BODY, turns)
        else:
            found[node] = Region(loop)
    return dict(sorted(found.items(), key=lambda item: item[1]))
