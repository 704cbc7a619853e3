"""The inner loop of a matrix product."""

from dataclasses import dataclass
from typing import Any

from xnn_backends.compiler.builder import OFFSET, Builder, Index, Pointer, Variables
from xnn_backends.compiler.entries import AddressSpace
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.layout import Buffer
from xnn_backends.compiler.regions import Part
from xnn_backends.compiler.tiling import Tile, list_stride

CALL_TERMS = 32  # the fewest, in vectors, that repay a call
STREAMS = 8  # that a processor's own prefetching can follow
FAR_BYTES = 2**17  # a larger operand has left the nearer caches when it is next read


@dataclass(frozen=True)
class Listed:
    """The places that a tile visits along one axis: all of them, or those of a `nonzeros` list."""

    b: Builder
    count: Index
    lists: Pointer | None = None
    start: Index = 0

    @classmethod
    def of(cls, memory: AddressSpace, kernel: Kernel, tile_number: Index, depth: int) -> "Listed":
        b = memory.b
        if kernel.nonzeros is None:
            return cls(b, b.size(depth))
        lists, _ = memory.buffer(kernel.nonzeros)
        if kernel.region.part == Part.BODY:  # the lists are of all the turns' rows
            tile_number = memory.turn
        start = tile_number * b.size(list_stride(depth, memory.sequence.target))
        return cls(b, b.cast(b.load_entry(lists, start), OFFSET), lists, start + 1)

    def __getitem__(self, position: Index) -> Index:
        if self.lists is None:
            return position
        return self.b.cast(self.b.load_entry(self.lists, self.start + position), OFFSET)


@dataclass(frozen=True)
class TileProduct:
    """Writes the sums of one tile of A W, or of Aᵀ W. Equal ones write the same code.

    `a` and `w` give only the form of the operands' buffers: their strides come as arguments.
    """

    tile: Tile
    a: Buffer
    w: Buffer
    transposed: bool
    prefetches: bool

    def __call__(
        self, b: Builder, result: Variables, left: Pointer, corner: Index, a_stride: Index,
        right: Pointer, first: Index, w_stride: Index, *places: Any,
    ) -> None:  # fmt: skip
        tile, a, listed = self.tile, self.a.with_stride(a_stride), Listed(b, *places)
        size = tile.rows * tile.strips
        sums = b.private(a.dtype, wide=True, count=tile.sets * size)
        for slot in range(tile.sets * size):
            sums[slot] = b.literal(0, a.dtype, wide=True)

        def in_a(i: Index, k: Index) -> Index:
            return a.entry_at(k, i) if self.transposed else a.entry_at(i, k)

        def add_term(position: Index, turn: int) -> None:
            k = listed[position]
            a_k, w_k = corner + in_a(0, k), first + k * self.w.row_stride
            if self.prefetches:  # a strip's terms walk through the next tile's part of that strip
                b.prefetch(left, a_k + tile.rows * b.lanes + k % b.lanes * (tile.rows - 1))
            vectors = [b.load(right, w_k + j * w_stride) for j in range(tile.strips)]
            for i in range(tile.rows):
                factor = b.splat(b.load_entry(left, a_k + in_a(i, 0)))
                for j, vector in enumerate(vectors):
                    slot = turn * size + j * tile.rows + i
                    sums[slot] = b.apply("multiply_add", factor, vector, sums[slot])

        in_turns = listed.count // tile.sets * tile.sets
        with b.loop(0, in_turns, tile.sets) as position:
            for turn in range(tile.sets):
                add_term(position + turn, turn)
        if tile.sets > 1:
            with b.loop(in_turns, listed.count) as position:
                add_term(position, 0)
        for slot in range(size):
            total = sums[slot]
            for turn in range(1, tile.sets):
                total += sums[turn * size + slot]
            result[slot] = total


def multiply_tile(
    memory: AddressSpace,
    kernel: Kernel,
    tile: Tile,
    number: Index,
    strip: Index,
    result: Variables,
    terms: tuple[Index, Index] | None = None,
) -> None:
    """Put the product's `number`th tile of rows, from `strip` on, in `result` strip by strip.

    Only a range of `terms` is summed if one is given. It starts at a multiple of the lanes.
    """
    b, product = memory.b, kernel.anchor
    assert product is not None
    (left, a), (right, w) = map(memory.buffer, product.args)
    transposed, top = product.detail, number * tile.rows

    # A tile reads a little of each strip of a left operand: a pattern that hardware cannot foresee.
    scattered = a.strip_major and not transposed and a.padded[1] > STREAMS
    write = TileProduct(tile, a.form, w.form, transposed, scattered and a.end - a.start > FAR_BYTES)
    start, stop = terms or (0, w.shape[0])
    listed = Listed.of(memory, kernel, number, stop - start)
    corner = a.entry_at(start, top) if transposed else a.entry_at(top, start)
    operands = left, corner, a.strip_stride, right, w.vector_at(start, strip), w.strip_stride
    args = result, *operands, listed.count, listed.lists, listed.start
    # In a function of its own the loop has every register, and products of any size share it.
    if tile.rows * tile.strips * w.shape[0] >= CALL_TERMS:
        b.call(write, *args)
    else:
        write(b, *args)
