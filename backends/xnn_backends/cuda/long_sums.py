"""Dividing a long sum among the warps of a block.

A thin product or a column sum has fewer tiles than a card has warps, and a warp that sums alone
spends its time waiting for memory. So several take every nth term, and meet in shared memory.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add

from xnn_backends.compiler.builder import Index, Pointer, Value
from xnn_backends.compiler.entries import AddressSpace, Place
from xnn_backends.compiler.fusion import Kernel
from xnn_backends.compiler.graph import Node
from xnn_backends.compiler.products import Listed
from xnn_backends.compiler.share import Share
from xnn_backends.compiler.target import ceil_div
from xnn_backends.cuda.builder import CudaBuilder
from xnn_backends.limits import WARP

TILE_ROWS = 4


@dataclass(frozen=True)
class LongSum:
    """A kernel whose `anchor` adds up `depth` terms, in `parts` that take a warp each."""

    kernel: Kernel
    anchor: Node
    depth: int
    parts: int

    @classmethod
    def of(cls, kernel: Kernel, warps: int, blocks: int, least_terms: int) -> "LongSum | None":
        """The division that keeps `blocks` of `warps` busy, if there is a sum worth dividing."""
        anchor = kernel.anchor
        if anchor is None or not (anchor.op == "product" or _is_column_sum(anchor)):
            return None
        whole = cls(kernel, anchor, anchor.args[-1].shape[0], 1)
        most = min(whole.depth // least_terms, warps * blocks // whole.tiles)
        parts = max((n for n in range(1, most + 1) if n <= warps and warps % n == 0), default=1)
        return cls(kernel, anchor, whole.depth, parts) if parts > 1 else None

    @property
    def height(self) -> int:
        return min(TILE_ROWS, self.kernel.shape[0])

    @property
    def strips(self) -> int:
        return ceil_div(self.kernel.shape[1], WARP)

    @property
    def tiles(self) -> int:
        return ceil_div(self.kernel.shape[0], self.height) * self.strips

    def shared_bytes(self, warps: int) -> int:
        return warps * self.height * WARP * self.anchor.dtype.itemsize

    def lower(self, b: CudaBuilder, memory: AddressSpace, share: Share) -> None:
        """All warps of a block go round the outer loop together, since it holds barriers."""
        blocks = Share(share.worker // b.warps, share.workers // b.warps)
        warp, at_once = share.worker % b.warps, b.warps // self.parts
        part, partials = warp % self.parts, b.pointer("on_chip", self.anchor.dtype)
        with b.loop(*blocks.of(ceil_div(self.tiles, at_once))) as turn:
            tile = turn * at_once + warp // self.parts
            top, strip = tile // self.strips * self.height, tile % self.strips
            corner = Place(memory, self.kernel, top, strip)
            with b.when(tile < self.tiles):
                for row, total in enumerate(self._sum_part(corner, part)):
                    b.store(partials, (warp * self.height + row) * WARP, total)
            b.barrier(everyone=False)
            with b.when(tile < self.tiles):
                self._finish(corner, part, partials, first_warp=warp - part)
            b.barrier(everyone=False)

    def _sum_part(self, corner: Place, part: Index) -> list[Value]:
        b, dtype = corner.memory.b, self.anchor.dtype
        listed = Listed.of(corner.memory, self.kernel, 0, self.depth)
        sums = b.private(dtype, wide=True, count=self.height)
        for row in range(self.height):
            sums[row] = b.literal(0, dtype, wide=True)
        with b.loop(part, listed.count, self.parts) as position:
            k = listed[position]
            if _is_column_sum(self.anchor):
                sums[0] += corner.in_row(k).value(self.anchor.args[0])
            else:
                (left, a), (right, w) = map(corner.memory.buffer, self.anchor.args)
                vector = b.load(right, w.vector_at(k, corner.strip))
                for row in range(self.height):
                    at = (k, corner.row + row) if self.anchor.detail else (corner.row + row, k)
                    factor = b.splat(b.load_entry(left, a.entry_at(*at)))
                    sums[row] = b.apply("multiply_add", factor, vector, sums[row])
        return [sums[row] for row in range(self.height)]

    def _finish(self, corner: Place, part: Index, partials: Pointer, first_warp: Index) -> None:
        """The same warps share out the tile's rows, add the parts, and finish the kernel."""
        b = corner.memory.b
        height = b.least(self.height, self.kernel.shape[0] - corner.row)
        with b.loop(part, height, self.parts) as row:
            offsets = [((first_warp + n) * self.height + row) * WARP for n in range(self.parts)]
            here = corner.in_row(corner.row + row)
            here.known[self.anchor] = reduce(add, (b.load(partials, at) for at in offsets))
            here.finish()


def _is_column_sum(node: Node) -> bool:
    return (node.op, node.detail) == ("column_reduce", "add")
