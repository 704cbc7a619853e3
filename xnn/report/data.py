"""How the data was taken: its columns, its task and its division."""

import shlex
from collections.abc import Sequence

from xnn.model.predictions import labels_of
from xnn.report.blocks import Block, Facts, Paragraph, Section, Table
from xnn.report.parts import counted, samples
from xnn.workflows.plan.plan import Plan
from xnn.workflows.prepare.problem import Problem
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import ByColumn
from xnn_data import describe_columns

MOST_ROWS, MOST_NAMES = 16, 300


def columns_table(problem: Problem) -> Table | None:
    """Columns that were taken alike share a row; in a long table, so do all of one kind."""
    if problem.inputs.schema is None or problem.inputs.image_shape:
        return None
    described = [
        (name, "exposure" if name == problem.inputs.exposure_name else how)
        for name, how in describe_columns(problem.inputs.schema)
    ]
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
    shown, more = ", ".join(names[:MOST_NAMES]), len(names) - MOST_NAMES
    return f"{shown} and {more:,} more" if more > 0 else shown


def task_sentence(rows: Rows, plan: Plan) -> str:
    """The task, and how rows are held out if it is not at random."""
    quoted = plan.scenarios[plan.quoted].splitter
    sentences = [_task(rows)]
    if quoted.sentence:
        sentences.append(f"{quoted.sentence}; for random folds, give --split random.")
    if plan.series:
        sentences.append(plan.series.sentence)
    for one in (scenario.splitter for scenario in plan.scenarios):
        if isinstance(one, ByColumn) and not one.is_sure:
            command = " ".join(f"--{one.option} {shlex.quote(name)}" for name in one.columns)
            sentences.append(
                f"It is also scored {one.scored_on}; if that is its job, give {command}."
            )
    return " ".join(sentences)


def _task(rows: Rows) -> str:
    """The task that was chosen and, where the labels allow another, how to choose that."""
    labels, outputs = labels_of(rows.train), rows.problem.outputs
    if outputs.multilabel:
        return (
            f"The task is a yes or no for each of {outputs}. To predict numbers, give --regression."
        )
    if outputs.classes is not None:
        task = f"The task is classification, into {outputs}."
        other = "To predict the labels as numbers, give --regression."
        return f"{task} {other}" if labels.dtype.kind in "iuf" else task
    task = f"The task is regression, predicting the {outputs}"
    if (exposure := rows.problem.inputs.exposure_name) is not None:
        return f"{task}, in proportion to {exposure[:40]!r}."
    is_whole = labels.ndim == 1 and not (labels % 1).any()
    return f"{task}. To take each number as a class, give --classes." if is_whole else f"{task}."


def data_section(rows: Rows, plan: Plan, splits: Sequence[Split], notes: list[str]) -> Section:
    """The task, the columns, and how the `splits` whose score is quoted divide the examples."""
    data, problem = rows.train, plan.problem
    facts = {"Training set": counted(problem.size, "example")}
    if len(splits) > 1:
        facts["Cross-validation"] = f"{len(splits)} folds"
    elif len(splits[0].held):
        facts["Training set"] = counted(rows.stands_for(splits[0]), "example")
        facts["Validation set"] = counted(len(splits[0].held), "example")
    if rows.test:
        facts["Test set"] = counted(len(rows.test), "example")
    blocks: list[Block] = [Paragraph(task_sentence(rows, plan))]
    if table := columns_table(problem):
        blocks.append(table)
    blocks += [Facts("How the examples were divided.", [*facts.items()]), *map(Paragraph, notes)]
    if data.image_shape and labels_of(data).ndim == 1:
        blocks.append(samples("samples", data, labels_of(data)))
    classes = problem.outputs.classes
    task = "regression" if classes is None else f"{len(classes):,} classes"
    return Section("Data", blocks, (f"{problem.size:,}", f"examples; {task}"))
