"""Dividing wide rows of data among the workers by their columns.

A few wide rows times a narrow matrix is a small product with a long sum. Were it divided by the
result's strips, all the rows would have to reach each worker's cache. Instead each worker fetches
its own columns, sums over those alone, and updates their rows of the matrix. Only the small
partial sums pass between workers. Their number is fixed, so no bit depends on the workers.
"""

import math

from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import Node
from xnn_backends.compiler.regions import Part
from xnn_backends.compiler.target import Target
from xnn_backends.compiler.tiling import PARTS, part_rows

LEAST_COLUMNS = 256  # of the data; fewer would not repay the barriers


def split_columns(kernels: list[Kernel], target: Target) -> list[Kernel]:
    """Add kernels of partial sums, and mark those that must be divided in the same way.

    It is done where threads share a step that has an inner loop. Such a step's batch is short.
    """
    threads_share = target.strip_major and target.solo_cycles < math.inf
    if not threads_share or all(kernel.region.part != Part.BODY for kernel in kernels):
        return kernels
    result = list(kernels)
    for fetch in (kernel for kernel in kernels if [node.op for node in kernel.nodes] == ["rows"]):
        (x,) = fetch.nodes
        readers = {
            kernel: kernel.anchor
            for kernel in kernels
            if kernel.anchor and kernel.anchor.args[0] is x and kernel.region.part == Part.BEFORE
        }
        sums = [one for one, node in readers.items() if node.op == "product" and not node.detail]
        if not sums or any(one.nonzeros for one in readers):
            continue
        if x.shape[1] < max(LEAST_COLUMNS, *(PARTS * one.shape[1] for one in sums)):
            continue
        fetch.split = True
        for kernel, anchor in readers.items():
            if kernel in sums:
                shape = PARTS * part_rows(kernel, target), kernel.shape[1]
                kernel.partials = node = Node("partial_sums", anchor.args, shape, anchor.dtype)
                partial = Kernel(kernel.shape, [node], [node], node, split=True)
                result.insert(result.index(kernel), partial)
            else:
                kernel.split = anchor.op in ("product", "transpose")
    return result
