"""Trees of arrays: tuples, named or not, nested to any depth, with None for a missing branch."""

from collections.abc import Callable, Iterable
from functools import partial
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
    if not isinstance(tree, tuple):
        return None if tree is None else function(tree)
    branches = []
    for branch in tree:  # a call for each leaf would take as long as a small array's arithmetic
        if isinstance(branch, tuple):
            branches.append(map_leaves(function, branch))
        else:
            branches.append(None if branch is None else function(branch))
    return tuple.__new__(type(tree), branches)


def rebuild(structure: Tree, arrays: Iterable[Any]) -> Tree:
    """A tree like `structure` whose leaves are `arrays`."""
    return map_leaves(partial(next, iter(arrays)), structure)
