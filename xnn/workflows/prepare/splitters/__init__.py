"""One class for each way to hold rows out, and the choice among them."""

from xnn.errors import XnnError
from xnn.options import TaskOptions
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splitters.base import ByColumn, Given, Splitter
from xnn.workflows.prepare.splitters.copies import Copies, find_copies
from xnn.workflows.prepare.splitters.groups import Groups
from xnn.workflows.prepare.splitters.time import Time

__all__ = ["BY_COLUMN", "ByColumn", "Given", "Groups", "Splitter", "Time", "find_splitters"]

# Each has an option of its name, which gives its column. The most cautious comes first.
BY_COLUMN: dict[str, type[ByColumn]] = {"time": Time, "group": Groups}
LEAST_ROWS = 40  # below which no column is looked for


def find_splitters(rows: Rows, options: TaskOptions) -> tuple[Splitter, list[ByColumn]]:
    """The splitter for rows like the training rows, and one for each kind of unfamiliar row.

    The first is random, but holds any copies together.
    """
    problem, wanted = rows.problem, options.get("split", "auto")
    are_classes = not (problem.is_regression or problem.outputs.multilabel)
    common = rows.filled_y, are_classes, problem.seed
    if wanted == "random" or rows.validation:
        return Splitter(*common), []
    unfamiliar = []
    for kind, splitter in BY_COLUMN.items():
        if wanted not in ("auto", kind):
            continue
        found = None
        if (given := options.get(kind)) is not None:
            found = splitter.read_keys(rows, given)
        elif wanted == kind or len(rows.train) >= LEAST_ROWS:
            found = splitter.find_keys(rows)
        if found:
            unfamiliar.append(splitter(*common, column=found.column, keys=found.values))
        elif wanted == kind:
            raise XnnError(
                f"--split {kind} needs a {kind} column, and none was found: give --{kind}"
            )
    copies = find_copies(rows)
    return Splitter(*common) if copies is None else Copies(*common, keys=copies), unfamiliar
