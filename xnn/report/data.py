"""How the data was taken: its columns, its task and its division."""

from collections.abc import Sequence

from xnn.model.predictions import labels_of
from xnn.report.blocks import Block, Facts, Paragraph, Section, Table
from xnn.report.held_out import held_out_sentences
from xnn.report.parts import counted, samples
from xnn.workflows.prepare.rows import Sets
from xnn.workflows.prepare.splits import Split, Splitter
from xnn_data import describe_columns

MOST_ROWS, MOST_NAMES = 16, 6


def columns_table(sets: Sets) -> Table | None:
    """Columns that were taken alike share a row; in a long table, so do all of one kind."""
    if sets.inputs.schema is None or sets.inputs.image_shape:
        return None
    described = describe_columns(sets.inputs.schema)
    if sets.inputs.exposure is not None:
        exposure = sets.inputs.columns[sets.inputs.exposure].source
        described = [(name, "exposure" if name == exposure else how) for name, how in described]
    is_brief = len({how for _, how in described}) > MOST_ROWS
    groups: dict[str, list[str]] = {}
    for name, how in described:
        groups.setdefault(how.partition(",")[0] if is_brief else how, []).append(name[:30] or '""')
    rows = [[how, _listed(names)] for how, names in groups.items()]
    caption = (
        "How each column was read. --categorical, --numeric, --text and --ignore overrule this."
    )
    return Table(caption, ["Taken as", "Columns"], rows, "<<")


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def task_sentence(sets: Sets, splitters: list[Splitter | None]) -> str:
    """The task, and how rows are held out if it is not at random."""
    return f"{_task(sets)} {held_out_sentences(splitters)}".strip()


def _task(sets: Sets) -> str:
    """The task that was chosen and, where the labels allow another, how to choose that."""
    labels, outputs = labels_of(sets.train), sets.outputs
    if outputs.multilabel:
        return (
            f"The task is a yes or no for each of {outputs}. To predict numbers, give --regression."
        )
    if sets.inputs.exposure is not None:
        exposure = sets.inputs.columns[sets.inputs.exposure].source[:40]
        return f"The task is regression, predicting the {outputs}, in proportion to {exposure!r}."
    if outputs.classes is not None:
        other = " To predict the labels as numbers, give --regression."
        return f"The task is classification, into {outputs}." + other * (labels.dtype.kind in "iuf")
    other = " To take each number as a class, give --classes."
    is_whole = labels.ndim == 1 and not (labels % 1).any()
    return f"The task is regression, predicting the {outputs}." + other * is_whole


def data_section(
    sets: Sets, splits: Sequence[Split], splitters: list[Splitter | None], notes: list[str]
) -> Section:
    data, sizes = sets.train, {"Training set": sets.count}
    if len(splits) == 1 and len(splits[0].held):
        sizes = {
            "Training set": sets.in_source(len(splits[0].train)),
            "Validation set": len(splits[0].held),
        }
    rows = [(name, counted(size, "example")) for name, size in sizes.items()]
    rows += [("Cross-validation", f"{len(splits)} folds")] * (len(splits) > 1)
    rows += [("Test set", counted(len(sets.test), "example"))] if sets.test else []
    blocks: list[Block] = [Paragraph(task_sentence(sets, splitters))]
    if table := columns_table(sets):
        blocks.append(table)
    blocks += [Facts("How the examples were divided.", rows), *map(Paragraph, notes)]
    if data.image_shape and labels_of(data).ndim == 1:
        blocks.append(samples("samples", data, labels_of(data)))
    classes = sets.outputs.classes
    task = "regression" if classes is None else f"{len(classes):,} classes"
    return Section("Data", blocks, (f"{sets.count:,}", f"examples; {task}"))
