"""Trees of arrays: tuples, named or not, nested to any depth, with None for a missing branch."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Tree: TypeAlias = Any


def leaves(tree: Tree) -> list[Any]:
    """The arrays of `tree`, depth first."""
    if not isinstance(tree, tuple):
        return [] if tree is None else [tree]
    found = []
    for branch in tree:
        if isinstance(branch, tuple):
            found += leaves(branch)
        elif branch is not None:
            found.append(branch)
    return found


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    """A tree of the same structure, holding `function` of each array."""
    if isinstance(tree, tuple):
        branches = [map_leaves(function, branch) for branch in tree]
        return getattr(tree, "_make", tuple)(branches)
    return None if tree is None else function(tree)


def rebuild(structure: Tree, arrays: Iterable[Any]) -> Tree:
    """A tree like `structure` whose leaves are `arrays`."""
    remaining = iter(arrays)
    return map_leaves(lambda _: next(remaining), structure)
