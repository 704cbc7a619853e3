"""Writing a kernel sequence as code: the loop over steps, and each kernel's loop nest."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from typing import Literal

from xnn_backends.compiler import row_loops
from xnn_backends.compiler.builder import OFFSET, Builder, Index
from xnn_backends.compiler.entries import AddressSpace, Place
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import INDEX, Node
from xnn_backends.compiler.matrix_vector import is_matrix_by_vector, matrix_by_vector
from xnn_backends.compiler.products import Listed, multiply_tile
from xnn_backends.compiler.sequence import KernelSequence
from xnn_backends.compiler.share import Share
from xnn_backends.compiler.target import ceil_div
from xnn_backends.compiler.tiling import PARTS, Tile, cycles, list_stride, tile_of

IDENTITY = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}
LARGE_BATCH = 128
LINE_BYTES = 64  # of a cache
TRANSCENDENTAL = {"exp", "expm1", "log", "log1p", "tanh"}
SHORT_KERNEL = 3  # operations
CALL_CYCLES = 200  # the least work that repays a call

Task = tuple[Literal["solo", "shared", "barrier"], Kernel | None]
KernelWriter = Callable[[AddressSpace, Kernel, Share], None]


def lower(sequence: KernelSequence, b: Builder, write: KernelWriter) -> None:
    """The loop over steps. `write` is `lower_kernel`, or a device's own code around that."""
    with b.loop(0, b.steps) as step:
        lower_tasks(AddressSpace(b, sequence, step), tasks_of(sequence), write)


def tasks_of(sequence: KernelSequence) -> list[Task]:
    """All that a worker does in one step, in order."""
    tasks: list[Task] = []
    for phase in sequence.phases:
        tasks += [("solo", kernel) for kernel in phase.solo]
        tasks += [("shared", kernel) for kernel in phase.shared]
        tasks.append(("barrier", None))
    return tasks


def lower_tasks(memory: AddressSpace, tasks: list[Task], write: KernelWriter) -> None:
    b = memory.b

    def write_solo(kernel: Kernel, share: Share) -> None:
        with b.loop(0, kernel.region.turns or 1) as turn:
            inner = replace(memory, turn=turn) if kernel.body else memory
            for together in kernel.body or [[kernel]]:
                for one in together:
                    write(inner, one, share)
                b.barrier(everyone=False)

    for role, group in groupby(tasks, key=lambda task: task[0]):
        kernels = [kernel for _, kernel in group if kernel]
        if role == "solo":
            with b.when(b.worker < b.team):
                share = Share(0, 1) if b.team == 1 else Share(b.worker, b.team)
                for kernel in kernels:
                    write_solo(kernel, share)
        elif role == "shared":
            for kernel in kernels:
                write(memory, kernel, Share(b.worker, b.workers))
        else:
            b.barrier(everyone=True)


def call_kernel(memory: AddressSpace, kernel: Kernel, share: Share) -> None:
    """Small functions compile faster than one large one, and like layers share theirs."""

    def write(b: Builder, step: Index, turn: Index) -> None:
        own = share if isinstance(share.workers, int) else Share(b.worker, b.workers)
        lower_kernel(replace(memory, b=b, step=step, turn=turn), kernel, own)

    if cycles(kernel, memory.sequence.target) >= CALL_CYCLES:
        memory.b.call(write, memory.step, memory.turn)
    else:
        write(memory.b, memory.step, memory.turn)


def lower_kernel(memory: AddressSpace, kernel: Kernel, share: Share) -> None:
    place = Place(memory, kernel)
    if is_matrix_by_vector(kernel) and share == Share(0, 1):
        matrix_by_vector(place)
    elif kernel.by_rows and kernel.split:
        _fetch_own_columns(place, share)
    elif kernel.by_rows:
        _by_rows(place, share)
    elif kernel.anchor is None or kernel.partials:
        _by_strips(place, share)
    else:
        nests = {
            "product": _product,
            "partial_sums": _partial_sums,
            "column_reduce": _column_reduce,
            "transpose": _transpose,
            "nonzeros": _nonzeros,
            "gather_rows": row_loops.gather_rows,
            "scatter_rows": row_loops.scatter_rows,
            "running_sum": row_loops.running_sum,
            "distinct": row_loops.distinct,
        }
        nests[kernel.anchor.op](place, kernel.anchor, share)


def _keeps_own_rows(place: Place) -> bool:
    """Whether workers divide a kernel by rows, which is more even, and not by strips.

    With small batches the state outweighs the batch, so each worker keeps its own strips of it.
    """
    sequence, rows = place.memory.sequence, place.kernel.shape[0]
    return sequence.trace.batch >= LARGE_BATCH and rows >= 16 and sequence.target.strip_major


def _divide(place: Place, share: Share) -> tuple[tuple[Index, Index], Share]:
    """This worker's strips, and its share of their rows."""
    b, strips = place.memory.b, place.memory.strips(place.kernel.shape[1])
    group, within = share.across(b, 1 if place.kernel.split or _keeps_own_rows(place) else strips)
    return group.of(strips), within


def _by_strips(place: Place, share: Share) -> None:
    b, kernel = place.memory.b, place.kernel
    strips, within = _divide(place, share)
    listed = Listed.of(place.memory, kernel, 0, kernel.shape[0])
    first, last = within.of(listed.count)
    # A worker without rows must not even load: another may be updating the same state.
    with b.when(b.index(first) < last):
        if kernel.shape[0] == 1 and kernel.shape[1] > b.lanes:
            place.load_repeated(axis=1)
        with b.loop(*strips) as strip:
            top = place.in_strip(strip)
            top.load_repeated(axis=0)
            rest = first
            if _goes_in_pairs(place):
                rest = last - (last - first) % 2
                with b.loop(first, rest, 2) as position:
                    top.in_row(listed[position]).finish()
                    top.in_row(listed[position + 1]).finish()
            with b.loop(rest, last) as position:
                top.in_row(listed[position]).finish()


def _goes_in_pairs(place: Place) -> bool:
    """Whether to unroll by two: in one example's short update, looping costs half the time."""
    sequence, kernel = place.memory.sequence, place.kernel
    is_short = len(kernel.nodes) <= SHORT_KERNEL and kernel.shape[0] >= 16
    return is_short and sequence.trace.batch == 1 and sequence.target.strip_major


def _by_rows(place: Place, share: Share) -> None:
    b, (rows, columns), reduction = place.memory.b, place.kernel.shape, place.kernel.anchor
    whole, rest = divmod(columns, b.lanes)

    # A lone row's sum of cheap terms would wait on itself, so several partial sums take turns.
    cheap = not any(node.op in TRANSCENDENTAL for node in place.kernel.nodes)
    sets = 4 if reduction and rows == 1 and whole >= 8 and cheap else 1

    def visit(here: Place, turn: int = 0) -> None:
        if reduction:
            term = here.value(reduction.args[0])
            if not here.whole:
                in_matrix = b.lane_numbers() < b.in_lanes(b.size(rest))
                term = b.apply("where", in_matrix, term, IDENTITY[reduction.detail])
            totals[turn] = b.apply(reduction.detail, totals[turn], term)
        here.finish()

    with b.loop(*share.of(b.size(rows))) as row:
        left = place.in_row(row)
        left.load_repeated(axis=1)
        if reduction:
            totals = b.private(reduction.dtype, wide=True, count=sets)
            for turn in range(sets):
                totals[turn] = b.literal(IDENTITY[reduction.detail], reduction.dtype, wide=True)
        if in_turns := whole - whole % sets:
            with b.loop(0, b.size(in_turns), sets) as strip:
                for turn in range(sets):
                    visit(left.in_strip(strip + turn, whole=True), turn)
        for strip in range(in_turns, whole):
            visit(left.in_strip(b.size(strip), whole=True), strip % sets)
        if rest:
            visit(left.in_strip(b.size(whole)))
        if reduction:
            total = reduce(partial(b.apply, reduction.detail), (totals[n] for n in range(sets)))
            b.store(place.memory.buffer(reduction)[0], row, b.reduce(reduction.detail, total))


def _fetch_own_columns(place: Place, share: Share) -> None:
    b, (rows, columns) = place.memory.b, place.kernel.shape
    first, last = share.of(ceil_div(columns, b.lanes))
    whole = b.least(last, columns // b.lanes)
    with b.loop(0, rows) as row:
        left = place.in_row(row)
        left.load_repeated(axis=1)
        with b.loop(first, whole) as strip:
            left.in_strip(strip, whole=True).finish()
        if columns % b.lanes:
            with b.loop(whole, last) as strip:
                left.in_strip(strip).finish()


def _column_reduce(place: Place, node: Node, share: Share) -> None:
    b, (terms,) = place.memory.b, node.args
    rows, columns = terms.shape
    total = b.private(node.dtype, wide=True)
    with b.loop(*share.of(place.memory.strips(columns))) as strip:
        top = place.in_strip(strip)
        top.load_repeated(axis=0)
        total[0] = b.literal(IDENTITY[node.detail], node.dtype, wide=True)
        with b.loop(0, b.size(rows)) as row:
            total[0] = b.apply(node.detail, total[0], top.in_row(row).value(terms))
        top.known[node] = total[0]
        top.finish()


def _product(place: Place, node: Node, share: Share) -> None:
    """Sum a tile in registers, then do the rest of the kernel on it while it is at hand."""
    memory, kernel = place.memory, place.kernel
    b, rows, target = memory.b, kernel.shape[0], memory.sequence.target
    tile = tile_of(kernel, target)
    sums = b.private(node.dtype, wide=True, count=tile.rows * tile.strips)
    (begin, end), within = _divide(place, share)
    panels = (end - begin + tile.strips - 1) // tile.strips
    has_all = isinstance(begin, int)
    widths = _widths(ceil_div(kernel.shape[1], b.lanes) if has_all else end - begin, tile)

    with b.loop(0, panels) as panel:
        first, last = (begin + edge for edge in Share(panel, panels).of(end - begin))
        with b.loop(*within.of(b.size(ceil_div(rows, tile.rows)))) as number:
            top = number * tile.rows
            if kernel.split:
                with b.when(b.index(panel) < 1):
                    _prefetch_next_batch(memory, node.args[0], number, tile.rows)
            if _keeps_own_rows(place) and cycles(kernel, target) >= target.solo_cycles:
                _claim_state(place, top, tile.rows, first, last)
            for width in widths:
                with b.when(b.apply("equal", b.index(last - first), width)):
                    multiply_tile(memory, kernel, tile._replace(strips=width), number, first, sums)
            height = b.least(tile.rows, b.size(rows) - top) if rows % tile.rows else tile.rows
            with b.loop(first, last) as strip:
                above = place.in_strip(strip)
                above.load_repeated(axis=0)
                with b.loop(0, height) as row:
                    here = above.in_row(top + row)
                    here.known[node] = sums[(strip - first) * tile.rows + row]
                    here.finish()


def _widths(strips: Index, tile: Tile) -> list[int]:
    """The widths that panels may have, when `strips` are cut evenly into the fewest tiles."""
    if not isinstance(strips, int):
        return list(range(1, tile.strips + 1))
    panels = ceil_div(strips, tile.strips)
    return sorted({strips // panels, ceil_div(strips, panels)})


def _partial_sums(place: Place, node: Node, share: Share) -> None:
    """Store the product of each part of the terms, one below another."""
    memory, kernel = place.memory, place.kernel
    b, (rows, columns), depth = memory.b, kernel.shape, node.args[1].shape[0]
    tile, (pointer, buffer) = tile_of(kernel, memory.sequence.target), memory.buffer(node)
    sums = b.private(node.dtype, wide=True, count=tile.rows * tile.strips)
    strips, down = ceil_div(columns, b.lanes), ceil_div(rows, tile.rows)
    panels = ceil_div(strips, tile.strips)
    with b.loop(*share.of(PARTS * panels * down)) as task:
        part, panel, number = task // (panels * down), task // down % panels, task % down
        first, last = Share(panel, panels).of(strips)
        start, stop = (
            b.least(n * b.lanes, depth) for n in Share(part, PARTS).of(ceil_div(depth, b.lanes))
        )
        for width in _widths(strips, tile):
            with b.when(b.apply("equal", b.index(last - first), width)):
                multiply_tile(
                    memory, kernel, tile._replace(strips=width), number, first, sums, (start, stop)
                )
        top = part * (node.shape[0] // PARTS) + number * tile.rows
        with b.loop(first, last) as strip, b.loop(0, tile.rows) as row:
            b.store(
                pointer, buffer.vector_at(top + row, strip), sums[(strip - first) * tile.rows + row]
            )


def _prefetch_next_batch(memory: AddressSpace, x: Node, number: Index, height: int) -> None:
    """Ask for the next step's `x`, a little with each tile of `height` rows of a product by xᵀ.

    The tiles whose columns share a cache line divide the rows of `x` among them.
    """
    b, (rows, width) = memory.b, x.shape
    in_a_line = ceil_div(LINE_BYTES, height * x.dtype.itemsize)
    with b.loop(number % in_a_line, rows, in_a_line) as row:
        b.prefetch(memory.outside(x), memory.row_number(row + rows) * width + number * height)


def _claim_state(place: Place, top: Index, height: int, first: Index, last: Index) -> None:
    """Take a tile of the state from the other workers' caches while its product is summed."""
    b, assigned = place.memory.b, sorted(place.kernel.assigned(), key=lambda node: node.number)
    if assigned:
        in_a_line = ceil_div(LINE_BYTES, b.lanes * assigned[0].dtype.itemsize)
        with b.loop(first, last) as strip, b.loop(in_a_line - 1, height, in_a_line) as row:
            for pointer, buffer in map(place.memory.buffer, assigned):
                b.prefetch(pointer, buffer.vector_at(top + row, strip), to_store=True)


def _transpose(place: Place, node: Node, share: Share) -> None:
    b, memory = place.memory.b, place.memory
    (source, old), (target, new) = memory.buffer(node.args[0]), memory.buffer(node)
    down, across = map(memory.strips, node.shape)
    with b.loop(*share.of(down * across)) as block:
        if place.kernel.split:
            i, j = block // across, block % across
        else:
            i, j = block % down, block // down
        rows, columns = old.vector_at(j * b.lanes, i), new.vector_at(i * b.lanes, j)
        b.transpose(
            source,
            [rows + lane * old.row_stride for lane in range(b.lanes)],
            target,
            [columns + lane * new.row_stride for lane in range(b.lanes)],
        )


def _nonzeros(place: Place, node: Node, share: Share) -> None:
    """Write each tile's list: its length, then the places where the tile is not all zero."""
    b, memory, (x,), (transposed, height) = place.memory.b, place.memory, node.args, node.detail
    (source, buffer), (lists, _) = memory.buffer(x), memory.buffer(node)
    rows, depth = x.shape[::-1] if transposed else x.shape
    count = b.private(OFFSET, wide=False)

    def nonzero(row: Index, strip: Index) -> Index:
        return b.apply("not_equal", b.load(source, buffer.vector_at(row, strip)), 0)

    with b.loop(*share.of(b.size(ceil_div(rows, height)))) as number:
        start, top = number * b.size(list_stride(depth, memory.sequence.target)), number * height
        count[0] = b.index(0)
        if transposed:
            lane = b.lane_numbers() - b.splat(b.cast(b.index(top % b.lanes), INDEX))
            in_tile = (lane >= 0) & (lane < height)
            with b.loop(0, b.size(depth)) as row:
                found = nonzero(row, top // b.lanes)
                for more in range(1, height // b.lanes):
                    found |= nonzero(row, top // b.lanes + more)
                b.store(lists, start + 1 + count[0], b.cast(b.index(row), INDEX))
                count[0] += b.cast(b.any(found & in_tile), OFFSET)
        else:
            with b.loop(0, memory.strips(depth)) as strip:
                found = nonzero(top, strip)
                for more in range(1, height):
                    found |= nonzero(top + more, strip)
                first = b.splat(b.cast(b.index(strip * b.lanes), INDEX))
                found &= b.lane_numbers() + first < b.in_lanes(b.size(depth))
                count[0] += b.store_chosen(lists, start + 1 + count[0], first, found)
        b.store(lists, start, b.cast(count[0], INDEX))
