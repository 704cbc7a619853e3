"""The loop nests of the operations on whole rows. No sum's order depends on the workers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from xnn_backends.compiler.builder import OFFSET, Index, Value
from xnn_backends.compiler.entries import AddressSpace, Place
from xnn_backends.compiler.graph import INDEX, Node
from xnn_backends.compiler.row_operations import parts_of
from xnn_backends.compiler.share import Share
from xnn_backends.compiler.target import ceil_div

PANEL_STRIPS = 8  # of a row, that a CPU keeps in registers while it goes through the lookups
UNSIGNED = np.dtype(np.uint32)


def gather_rows(place: Place, node: Node, share: Share) -> None:
    """Sum some strips of a row in registers, then do the rest of the kernel on them."""
    memory, b, (table, indices, weights) = place.memory, place.memory.b, node.args
    rows, strips = b.size(node.shape[0]), ceil_div(node.shape[1], b.lanes)
    panels = ceil_div(strips, PANEL_STRIPS if memory.sequence.target.strip_major else 1)
    width, wide = ceil_div(strips, panels), node.shape[1] > 1
    sums = b.private(node.dtype, wide, count=width)  # indexed by a variable, so kept in memory
    group, within = share.across(b, 1 if memory.sequence.target.strip_major else panels)
    with b.loop(*group.of(panels)) as panel, b.loop(*within.of(rows)) as row:
        first = b.least(panel * width, strips - width)  # the last panel may overlap its neighbour
        registers = b.private(node.dtype, wide, count=width)
        for slot in range(width):
            registers[slot] = b.literal(0, node.dtype, wide)
        with _each_lookup(memory, indices, weights, row, table.shape[0]) as (index, weight):
            factor = b.splat(weight) if wide else weight
            for slot in range(width):
                term = _load(memory, table, index, first + slot)
                registers[slot] = b.apply("multiply_add", factor, term, registers[slot])
        for slot in range(width):
            sums[slot] = registers[slot]
        with b.loop(panel * width, first + width) as strip:
            here = place.in_row(row).in_strip(strip)
            here.known[node] = sums[strip - first] if wide else b.splat(sums[0])
            here.finish()


def scatter_rows(place: Place, node: Node, share: Share) -> None:
    """Each worker has strips of its own, and walks the whole batch in order. So none needs atomics.

    A GPU has far more workers than strips, so there each also keeps to some of the result's rows.
    """
    memory, b, wide = place.memory, place.memory.b, not node.detail
    pointer, buffer = memory.buffer(node)
    count, strips = node.shape[node.detail], ceil_div(node.shape[1], b.lanes) if wide else 1
    by_rows = not memory.sequence.target.strip_major
    group, within = share.across(b, strips) if by_rows else (share, Share(0, 1))
    top, bottom = within.of(b.size(count))

    def at(row: Index, strip: Index) -> Index:
        return buffer.vector_at(row, strip) if wide else row

    def add_row(index: Index, weight: Value, first: Index, terms: list[Value]) -> None:
        factor = b.splat(weight) if wide else weight
        for slot, term in enumerate(terms):
            offset = at(index, first + slot)
            total = b.load(pointer, offset) if wide else b.load_entry(pointer, offset)
            b.store(pointer, offset, b.apply("multiply_add", factor, term, total))

    def fill(first: Index, width: int) -> None:
        with b.loop(first, first + width) as strip, b.loop(top, bottom) as row:
            b.store(pointer, at(row, strip), b.literal(0, node.dtype, wide))
        for indices, weights, values in parts_of(node):
            with b.loop(0, b.size(values.shape[0])) as row:
                terms = [_load(memory, values, row, first + slot) for slot in range(width)]
                with _each_lookup(memory, indices, weights, row, count) as (index, weight):
                    if by_rows:
                        with b.when((index >= top) & (index < bottom)):
                            add_row(index, weight, first, terms)
                    else:
                        add_row(index, weight, first, terms)

    # Panels as wide as fit, and then narrower ones for what is left.
    (begin, end), width = group.of(strips), min(strips, 1 if by_rows else PANEL_STRIPS)
    while width:
        stop = end - (end - begin) % width
        if not isinstance(stop - begin, int) or stop > begin:
            with b.loop(begin, stop, width) as first:
                fill(first, width)
        begin, width = stop, width // 2


def running_sum(place: Place, node: Node, share: Share) -> None:
    """Go through each strip's rows, and do the rest of the kernel on each sum as it is reached."""
    memory, b, (terms, order, continues) = place.memory, place.memory.b, node.args
    total = b.private(node.dtype, wide=True)
    with b.loop(*share.of(memory.strips(node.shape[1]))) as strip:
        top = place.in_strip(strip)
        top.load_repeated(axis=0)
        total[0] = b.literal(0, node.dtype, wide=True)
        with b.loop(0, b.size(node.shape[0])) as visit:
            here = top.in_row(b.cast(memory.entry(order, visit), OFFSET))
            term, adds = here.value(terms), b.splat(memory.entry(continues, visit))
            here.known[node] = total[0] = b.apply("where", adds, total[0] + term, term)
            here.finish()


def distinct(place: Place, node: Node, share: Share) -> None:
    """List each index where it is first met, and note its place in the list.

    The places need no clearing between steps: one is believed only if the list agrees with it.
    """
    memory, b, (indices,), (length, count) = place.memory, place.memory.b, node.args, node.detail
    (pointer, _), found = memory.buffer(node), b.private(OFFSET, wide=False)
    rows, columns = map(b.size, indices.shape)
    with b.loop(*share.of(1)):
        found[0] = b.index(0)
        with b.loop(0, rows) as row, b.loop(0, columns) as column:
            index = _clamped(memory.entry(indices, row, column) + 1, count + 1) - 1
            note = b.size(length + 1) + index
            noted = _clamped(b.load_entry(pointer, note), length)
            listed = b.cast(b.load_entry(pointer, noted), OFFSET)
            is_old = (noted < found[0]) & b.apply("equal", listed, index)
            position = b.apply("where", is_old, noted, found[0])
            b.store(pointer, position, b.cast(index, INDEX))
            b.store(pointer, note, b.cast(position, INDEX))
            found[0] += 1 - b.cast(is_old, OFFSET)
        with b.loop(found[0], b.size(length)) as position:
            b.store(pointer, position, b.literal(-1, INDEX))


@contextmanager
def _each_lookup(
    memory: AddressSpace, indices: Node, weights: Node, row: Index, count: int
) -> Iterator[tuple[Value, Value]]:
    """A loop over one row's indices, each kept below `count`, and their weights."""
    b, length = memory.b, indices.shape[1]
    (numbers, layout), (factors, _) = map(memory.buffer, (indices.base, weights.base))
    if length == 1:
        yield _clamped(memory.entry(indices, row), count), memory.entry(weights, row)
        return
    with b.loop(0, memory.strips(length)) as strip:
        start = layout.vector_at(row, strip)
        with b.loop(start, start + b.least(b.lanes, b.size(length) - strip * b.lanes)) as offset:
            yield _clamped(b.load_entry(numbers, offset), count), b.load_entry(factors, offset)


def _clamped(index: Value, count: int) -> Value:
    """An int32 as an offset in range(count). Without a sign, one comparison bounds both ends."""
    b = index.builder
    return b.least(b.cast(b.cast(index, UNSIGNED), OFFSET), b.size(count - 1))


def _load(memory: AddressSpace, matrix: Node, row: Index, strip: Index) -> Value:
    """A vector of a stored matrix; or a scalar, if that is a lone column."""
    if matrix.shape[1] == 1:
        return memory.entry(matrix, row)
    pointer, buffer = memory.buffer(matrix)
    return memory.b.load(pointer, buffer.vector_at(row, strip))
