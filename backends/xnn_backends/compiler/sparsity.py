"""Skipping the zeros of sparse data, where that leaves every result as it is."""

from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import INDEX, Node
from xnn_backends.compiler.regions import Part
from xnn_backends.compiler.target import Target, ceil_div
from xnn_backends.compiler.tiling import list_stride, tile_of


def skip_zeros(kernels: list[Kernel], sparse: frozenset[int], target: Target) -> list[Kernel]:
    """Add kernels that list where the data matrices numbered in `sparse` are not zero.

    A product then sums only over the places where some row of its tile has an entry. An update by
    a single example visits only the rows that it can change.
    """
    lists: dict[tuple[Node, bool, int], Node] = {}
    result = []
    for kernel in kernels:
        for x in (operand.base for operand in kernel.operands()):
            if x.op != "rows" or x.detail not in sparse or kernel.region.part == Part.BODY:
                continue
            if kernel.anchor and kernel.op == "product" and kernel.anchor.args[0] is x:
                key = x, kernel.anchor.detail, tile_of(kernel, target).rows
            elif _is_idle_at_zeros(kernel, x):
                key = x, False, 1
            else:
                continue
            if key not in lists:
                lists[key] = node = _nonzeros(*key, target)
                result.append(Kernel(x.shape, [node], [node], anchor=node))
            kernel.nonzeros = lists[key]
        result.append(kernel)
    return result


def skip_masked(kernels: list[Kernel], target: Target) -> list[Kernel]:
    """Skip the zeros where an inner loop multiplies by a row of a masked (triangular) matrix.

    The places are listed for all rows, once the matrix has been copied into the loop's memory.
    """
    result = list(kernels)
    makers = {node: kernel for kernel in kernels for node in kernel.stored}
    for kernel in kernels:
        if kernel.anchor and kernel.op == "product" and kernel.anchor.args[0].op == "row":
            x = kernel.anchor.args[0].args[0]
            is_masked = x.op == "carried" and x.detail[1] is None and x.args[0].op == "where"
            if is_masked and not kernel.anchor.detail:
                kernel.nonzeros = node = _nonzeros(x, False, 1, target)
                listing = Kernel(x.shape, [node], [node], anchor=node, region=makers[x].region)
                result.insert(result.index(makers[x]) + 1, listing)
    return result


def _nonzeros(x: Node, transposed: bool, height: int, target: Target) -> Node:
    """For each `height` rows of x or xᵀ: a count, then the columns in which any is not zero."""
    rows, depth = x.shape[::-1] if transposed else x.shape
    size = ceil_div(rows, height) * list_stride(depth, target)
    return Node("nonzeros", (x,), (1, size), INDEX, (transposed, height))


def _is_idle_at_zeros(kernel: Kernel, x: Node) -> bool:
    """Whether the kernel leaves row i of all that it writes unchanged wherever x[0, i] is 0."""

    def vanishes(node: Node) -> bool:
        if node.op == "column":
            return node.base is x
        return node.op in ("multiply", "negative") and any(map(vanishes, node.args))

    def keeps(new: Node, old: Node) -> bool:
        return new.op == "multiply_add" and new.args[2] is old and any(map(vanishes, new.args[:2]))

    assignments = [node for node in kernel.nodes if node.op == "assign"]
    only_assigns = bool(assignments) and not (kernel.stored or kernel.anchor or kernel.by_rows)
    return only_assigns and all(keeps(node.args[0], node.detail) for node in assignments)
