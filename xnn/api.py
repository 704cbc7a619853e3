"""`xnn.train`: from data to a model, and to the files that describe it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from xnn.errors import DivergenceError, OutOfMemoryError, XnnError
from xnn.model import Model
from xnn.model.inputs import name_of, warn_of
from xnn.options import Data, TrainOptions
from xnn.report.blocks import Section
from xnn.report.notebook import in_notebook, progress_bar, summary_html
from xnn.settings import check_options, describe
from xnn.workflows.combine.importance import LazySummary
from xnn.workflows.combine.leaks import with_any_leak
from xnn.workflows.combine.result import TrainingResult, scored
from xnn.workflows.combine.train import Bars, carry_out
from xnn.workflows.large.disk import DiskRows
from xnn.workflows.large.sample import request_of
from xnn.workflows.plan.plan import Plan
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.task import with_loss
from xnn.workflows.run.devices import local_backend, open_runner
from xnn.workflows.run.folders import MODEL, output_folder, save_model
from xnn.workflows.run.resume import finished_model, new_plan, resumed_plan
from xnn.workflows.run.store import CHECKPOINT_SECONDS, Store
from xnn_backends import Backend, DeviceError
from xnn_data import DataError
from xnn_data.errors import lacks_memory


class Finished(NamedTuple):
    """The model, the sections of its report, and the pages that were written."""

    model: Model
    sections: list[Section]
    pages: list[Path]


def train(data: Data, y: Any = None, **options: Unpack[TrainOptions]) -> Model:
    """Train a model as `xnn train` does. The command's options are the keywords.

    `data` is a path, a `Dataset`, a pandas, Polars or Arrow table, or an array. `target` names its
    columns to predict, or else `y` holds the labels. The model's `summary` has its scores and
    notes. Files are written only if `out` names a folder.
    """
    if isinstance(y, str):
        raise XnnError(f"y holds the labels; to name a column, write target={y!r}")
    data = data if y is None else (data, y)
    given = check_options(options, TrainOptions)
    bars = progress_bar if in_notebook() else None
    model, sections, _ = train_and_report(data, given, "out" in given, _warn, bars)
    return replace(model, html=summary_html(sections)) if bars and sections else model


def _warn(rows: Rows, plan: Plan) -> None:
    warn_of(rows.notes)


train.__doc__ = f"{train.__doc__}{describe(TrainOptions.__annotations__)}"


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (XnnError, DataError, DeviceError):
        raise
    except Exception as error:
        if not lacks_memory(error):
            raise
        raise OutOfMemoryError(str(error)) from error


@_explaining_memory()
def train_and_report(
    data: Data,
    options: TrainOptions,
    with_folder: bool,
    announce: Callable[[Rows, Plan], None],
    bars: Bars | None = None,
) -> Finished:
    """Do all that the checked `options` ask. `announce` is told the plan before training."""
    options = with_loss(options)
    backend, out = local_backend(options), Path(options["out"]) if "out" in options else None
    stamps = {store.folder: store.stamp for store in Store.to_resume("train", options)}
    if out and _is_finished(out, options):
        return Finished(finished_model(out, data, options, backend), [], [])
    resumed = resumed_plan(data, options, backend) if options.get("resume") else None
    rows, plan, earlier = resumed or (
        *with_any_leak(*new_plan(data, options, backend), backend),
        None,
    )
    if earlier:
        options, with_folder = options | {"out": earlier}, True
    with output_folder("train", data, options) if with_folder else nullcontext() as folder:
        store = Store("train", folder, options.get("checkpoint_seconds", CHECKPOINT_SECONDS))
        if store.stamp != stamps.get(folder):  # It was not locked while the data was read.
            raise XnnError(f"{folder}: another run has used it meanwhile; give another --out")
        announce(rows, plan)
        result = _train(rows, plan, options, backend, store, bars)
        if resumed:
            result.notes.append(f"Resumed the run in {folder}.")
        summary = {"device": backend.name, **result.summary()}
        if folder is None and bars is None:  # nobody will look at a write-up
            lazy = LazySummary(summary, "importance", result.importance)
            return Finished(replace(result.model, summary=lazy), [], [])
        summary["importance"] = result.importance()

        from xnn.report.pages import write_pages
        from xnn.report.training import training_sections

        sections = training_sections(result)
        if folder is None:
            return Finished(replace(result.model, summary=summary), sections, [])
        summary |= {"model": str(folder / MODEL), "out": str(folder)}
        title = f"A model of {Path(name_of(data)).name or data}"
        pages = write_pages(folder, title, backend.description, sections, summary)
        store.clear()
        return Finished(replace(result.model, summary=summary), sections, pages)


def _is_finished(out: Path, options: TrainOptions) -> bool:
    """Whether a finished run is to be resumed. A folder that must not be used is refused."""
    start, is_unfinished = options.get("from_"), Store("train", out).is_unfinished
    if isinstance(start, str | PathLike) and (out / MODEL).resolve() == Path(start).resolve():
        raise XnnError(f"{start}: is the model to start from; give another --out")
    if is_unfinished and not options.get("resume"):
        raise XnnError(f"{out}: holds an unfinished run; add --resume, or give another --out")
    return bool(options.get("resume")) and (out / MODEL).exists() and not is_unfinished


def _train(
    rows: Rows, plan: Plan, options: TrainOptions, backend: Backend, store: Store, bars: Bars | None
) -> TrainingResult:
    """Train, from any checkpoints in the `store`. The model is saved even if scoring fails."""
    with ExitStack() as stack:
        rest = None
        if rows.table:
            rest = DiskRows(rows, plan.scenarios, request_of(options, rows.problem.inputs.schema))
            plan = stack.enter_context(closing(rest)).refitted(rows, plan)
        runner = stack.enter_context(
            open_runner(rows, plan, plan.trials, options, backend, store, rest)
        )
        if store.folder and not store.has_plan:
            plan = replace(plan, record=plan.record.with_checksums(rows))
            store.save_plan(plan)
        try:
            result = carry_out(rows, plan, runner, bars)
        except XnnError as error:
            if isinstance(error, DivergenceError) or not store.checkpoint_paths():
                store.clear()  # it leads nowhere, and would stand in the way of a new attempt
            raise
    try:
        result = scored(result, backend)
    finally:
        result.notes.extend(save_model(result.model, store.folder / MODEL) if store.folder else [])
    return result
