"""The loop nest of a matrix times a vector, for a worker that has all the rows to itself."""

from xnn_backends.compiler.builder import Index, Value
from xnn_backends.compiler.entries import Place
from xnn_backends.compiler.fusion import Kernel


def is_matrix_by_vector(kernel: Kernel) -> bool:
    """Whether the kernel only takes the dot product of each of several rows with one row."""
    if [node.op for node in kernel.nodes] != ["multiply", "row_reduce"]:
        return False
    terms, total = kernel.nodes
    heights = sorted(arg.shape[0] for arg in terms.args if arg.shape[1] == kernel.shape[1])
    is_sum = total.detail == "add" and total.dtype.kind == "f" and kernel.stored == [total]
    return is_sum and heights == [1, kernel.shape[0]] and kernel.shape[0] > 1


def matrix_by_vector(place: Place) -> None:
    """Sum as many rows at once as a vector has lanes, and store their sums as one vector."""
    b, (terms, total) = place.memory.b, place.kernel.nodes
    (rows, columns), (pointer, buffer) = terms.shape, place.memory.buffer(total)
    vector, matrix = sorted(terms.args, key=lambda arg: arg.shape[0])
    whole, rest = divmod(columns, b.lanes)
    sums = b.private(total.dtype, wide=True, count=b.lanes)

    def add_strip(top: Index, height: int, strip: Index, within: Value | None = None) -> None:
        above = place.in_strip(strip)
        factor = above.value(vector)
        for i in range(height):
            old = sums[i]
            new = b.apply("multiply_add", above.in_row(top + i).value(matrix), factor, old)
            sums[i] = new if within is None else b.apply("where", within, new, old)

    def sum_rows(group: Index, height: int) -> None:
        for i in range(height):
            sums[i] = b.literal(0, total.dtype, wide=True)
        if whole:
            with b.loop(0, b.size(whole)) as strip:
                add_strip(group * b.lanes, height, strip)
        if rest:
            within = b.lane_numbers() < b.in_lanes(b.size(rest))
            add_strip(group * b.lanes, height, b.size(whole), within)
        b.store(pointer, buffer.vector_at(0, group), b.sum_each([sums[i] for i in range(height)]))

    groups, others = divmod(rows, b.lanes)
    if groups:
        with b.loop(0, b.size(groups)) as group:
            sum_rows(group, b.lanes)
    if others:
        sum_rows(b.size(groups), others)
