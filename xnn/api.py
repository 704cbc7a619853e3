"""`xnn.train`: from data to a model, and to the files that describe it."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from xnn.errors import XnnError
from xnn.model import Model, load
from xnn.model.inputs import name_of
from xnn.options import Data, TrainOptions
from xnn.report.blocks import Section
from xnn.report.notebook import in_notebook, progress_bar, summary_html
from xnn.settings import check_options, describe
from xnn.workflows.checkpoints import checkpoints_in, remove_checkpoints, unfinished
from xnn.workflows.folders import MODEL, RUNS, output_folder
from xnn.workflows.plan import Plan, make_plan, resume_plan
from xnn.workflows.sources import load_sets
from xnn.workflows.train import Bars, carry_out
from xnn_backends import get_backend


class Finished(NamedTuple):
    """A model, with its `summary`; and if it has a folder, its write-up and the pages of that."""

    model: Model
    sections: list[Section]
    pages: list[Path]


def train(data: Data, y: Any = None, **options: Unpack[TrainOptions]) -> Model:
    """Train a model as `xnn train` does. The command's options are the keywords.

    `data` is a path, a `Dataset`, a pandas, Polars or Arrow table, or an array. `target` names its
    columns to predict, or else `y` holds the labels. The model's `summary` has its scores and
    notes. Files are written only if `out` names a folder.
    """
    if hasattr(options.get("target"), "shape"):
        y = options.pop("target")
    elif isinstance(y, str):
        y, options["target"] = None, y
    data = data if y is None else (data, y)
    given = check_options(options, TrainOptions)
    if not in_notebook():
        return train_and_report(data, given, with_folder="out" in given).model
    model, sections, _ = train_and_report(data, given, "out" in given, bars=progress_bar)
    return replace(model, html=summary_html(sections)) if sections else model


train.__doc__ = f"{train.__doc__}{describe(TrainOptions.__annotations__)}"


def train_and_report(
    data: Data,
    options: Any,
    with_folder: bool,
    announce: Callable[[Plan], None] = lambda plan: None,
    bars: Bars | None = None,
) -> Finished:
    """Do all that the checked `options` ask. `announce` is told the plan before training."""
    out, device = options.get("out") and Path(options["out"]), options.get("device", "auto")
    backend = get_backend("cpu" if "scheduler" in options else device)
    start = options.get("from_")
    if (
        out
        and isinstance(start, str | PathLike)
        and (out / MODEL).resolve() == Path(start).resolve()
    ):
        raise XnnError(f"{start}: is the model to start from; give another --out")
    if out and not options.get("resume") and checkpoints_in(out):
        raise XnnError(f"{out}: holds an unfinished run; add --resume, or give another --out")
    if out and options.get("resume") and (out / MODEL).exists() and not checkpoints_in(out):
        return _already_finished(out, backend)
    plan, resumed = _plan(data, options, out)
    options = options | {"out": resumed} if resumed else options
    with (
        output_folder("train", data, options) if with_folder or resumed else nullcontext() as folder
    ):
        announce(plan)
        result = carry_out(plan, folder, device, bars)
        result.notes.extend([f"Resumed the run in {resumed}."] if resumed else [])
        summary = {"device": backend.name, **result.summary(), "seed": plan.problem.seed}
        if folder is None and bars is None:  # nobody will look at a write-up
            return Finished(replace(result.model, summary=summary), [], [])

        from xnn.report.pages import write_pages
        from xnn.report.training import training_sections

        sections = training_sections(result)
        if folder is None:
            return Finished(replace(result.model, summary=summary), sections, [])
        summary |= {"model": str(folder / MODEL), "out": str(folder)}
        title = f"A model of {Path(name_of(data)).name or data}"
        pages = write_pages(folder, title, backend.description, sections, summary)
        remove_checkpoints(folder)
        return Finished(replace(result.model, summary=summary), sections, pages)


def _plan(data: Data, options: Any, out: Path | None) -> tuple[Plan, Path | None]:
    """The plan, and the folder of the run that it resumes, if any."""
    sets, errors = load_sets(data, options), []
    for folder in (
        unfinished([out] if out else RUNS.glob("train-*")) if options.get("resume") else ()
    ):
        try:
            return resume_plan(data, sets, options, folder), folder
        except XnnError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    if options.get("resume") and not out:
        raise XnnError("no unfinished run was found: name its folder with --out")
    return make_plan(sets, options), None


def _already_finished(folder: Path, device: Any) -> Finished:
    results = folder / "results.json"
    summary = json.loads(results.read_bytes()) if results.exists() else {"device": device.name}
    note = f"The run in {folder} had finished, so nothing was trained, and its model is kept."
    summary |= {"model": str(folder / MODEL), "out": str(folder), "notes": [note]}
    return Finished(replace(load(folder / MODEL, device), summary=summary), [], [])
