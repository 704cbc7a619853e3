"""Grouping operations into kernels: loop nests whose inner values stay in registers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from xnn_backends.compiler.graph import INPUTS, Node, Shape
from xnn_backends.compiler.regions import Region, regions
from xnn_backends.compiler.row_operations import ROW_OPERATIONS

# Each of these dictates its kernel's loop nest, so a kernel has at most one. Reading the batch's
# rows suits a row reduction or no anchor at all.
ANCHORS = ("product", "column_reduce", "row_reduce", "transpose", "nonzeros", *ROW_OPERATIONS)
# These write their results straight to memory, so nothing that reads one can share its kernel.
UNFUSED = ("row_reduce", "transpose", "scatter_rows", "distinct")
LONGEST_CHAIN = 100  # of operations in a kernel, since the lowering recurses along it


@dataclass(eq=False)
class Kernel:
    """A pass over a matrix of `shape` that computes `nodes` and writes out the `stored` ones.

    Or an inner loop. Each turn runs the lists of kernels in its `body`, with a barrier after each.
    """

    shape: Shape
    nodes: list[Node] = field(default_factory=list)
    stored: list[Node] = field(default_factory=list)
    anchor: Node | None = None
    nonzeros: Node | None = None  # lists the only places of a sparse operand worth visiting
    region: Region = field(default_factory=Region)
    body: list[list["Kernel"]] = field(default_factory=list)
    split: bool = False  # whether workers divide it by the data's columns: see `splitting.py`
    partials: Node | None = None  # the partial sums that its product need only add up

    def passes(self) -> list["Kernel"]:
        """The kernels of an inner loop's body, or else this kernel alone."""
        return [kernel for together in self.body for kernel in together] or [self]

    @property
    def op(self) -> str | None:
        return self.anchor.op if self.anchor else None

    @property
    def by_rows(self) -> bool:
        """Whether the kernel must finish one row before the next."""
        return any(node.op in ("row_reduce", "rows") for node in self.nodes)

    def assigned(self) -> set[Node]:
        return {node.detail for node in self.nodes if node.op == "assign"}

    def operands(self) -> list[Node]:
        """The nodes that the kernel reads and does not compute."""
        args = dict.fromkeys(arg for node in self.nodes for arg in node.args)
        return [arg for arg in args if arg not in self.nodes]

    def reads(self) -> set[Node]:
        """The nodes whose memory the kernel reads."""
        extras = {node for one in self.passes() for node in (one.nonzeros, one.partials) if node}
        return {operand.base for operand in self.operands()} | extras


def uses(node: Node) -> Iterator[tuple[Node, bool]]:
    """Each operand of `node`, and whether each of its entries is needed just where it is made."""
    for position, arg in enumerate(node.args):
        if node.op in ("column_reduce", "row_reduce"):
            local = True
        elif node.op in ("running_sum", "assign"):
            local = position == 0 and arg.op != "column"
        elif node.op in ANCHORS or (node.op in ("take", "window", "row") and position == 0):
            local = False
        else:
            local = arg.shape == node.shape
        yield arg.base, local


def fuse(nodes: list[Node], apart: Callable[[Node], bool]) -> list[Kernel]:
    """Kernels in an order that can run. Each node that is `apart` gets a kernel to itself.

    Going backwards, a node joins the first kernel that needs it if it can, and else starts a kernel
    ahead of all others. Either way it precedes its readers, so no cycle can arise.
    """
    kernels: dict[Kernel, int] = {}  # numbered from the last to run
    writers: dict[Node, Kernel] = {}  # of each array of the state
    readers: dict[Node, dict[Kernel, bool]] = defaultdict(dict)
    chains: dict[tuple[Node, Kernel], int] = defaultdict(int)  # from a node to a kernel's results
    for node, region in reversed(regions(nodes).items()):
        if node.op in INPUTS or node.op == "column":
            continue
        kernel = max(readers[node], key=kernels.__getitem__, default=None)
        if node.op == "assign" and kernels:
            kernel = next(reversed(kernels))
        if (
            kernel is None
            or kernel.region != region
            or apart(node)
            or chains[node, kernel] >= LONGEST_CHAIN
            or not _can_join(node, kernel, readers[node])
            or _reads_too_late(node, kernel, writers, kernels)
        ):
            kernel = Kernel(node.args[0].shape if node.op == "row_reduce" else node.shape)
            kernel.region = region
            kernels[kernel] = len(kernels)
        kernel.nodes.insert(0, node)
        if node.op == "assign":
            writers[node.detail] = kernel
        if node.op in ANCHORS:
            kernel.anchor = node
        if readers[node].keys() - {kernel} or node.op == "carried":
            kernel.stored.append(node)
        for arg, local in uses(node):
            readers[arg][kernel] = readers[arg].get(kernel, True) and local
            chains[arg, kernel] = max(chains[arg, kernel], chains[node, kernel] + 1)
    return list(reversed(kernels))


def _can_join(node: Node, kernel: Kernel, readers: dict[Kernel, bool]) -> bool:
    if not readers.get(kernel, True) or node.op in UNFUSED:
        return False
    if node.op in ANCHORS and (kernel.anchor or kernel.by_rows):
        return False
    if node.op == "rows" and kernel.op not in (None, "row_reduce"):
        return False
    # Terms of a column reduction are computed in its inner loop, which stores nothing.
    term = kernel.op == "column_reduce" and list(readers) == [kernel]
    return node.shape == kernel.shape or term


def _reads_too_late(
    node: Node, kernel: Kernel, writers: dict[Node, Kernel], numbers: dict[Kernel, int]
) -> bool:
    """Whether, in `kernel`, the node might read state that has already been updated in place."""
    moves_rows = any(one.op == "assign" and len(one.args) > 1 for one in kernel.nodes)
    return any(
        numbers[writers[arg]] > numbers[kernel]
        or (writers[arg] is kernel and (moves_rows or not local))
        for arg, local in uses(node)
        if arg in writers
    )
