"""Finding the plan of `xnn train`: a new one, or that of the unfinished run which is resumed."""

import json
from dataclasses import replace
from pathlib import Path

from xnn.errors import XnnError
from xnn.model import Model, load
from xnn.options import Data, TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.upgrade.runs import plan_of_released_run
from xnn.workflows.large.sample import request_of, sample_sets
from xnn.workflows.plan.fine_tuning import plan_fine_tuning
from xnn.workflows.plan.plan import Plan, make_plan
from xnn.workflows.prepare.features import embed
from xnn.workflows.prepare.problem import (
    OtherRunError,
    checksum,
    model_checksum,
    own_maths,
    refuse_change,
)
from xnn.workflows.prepare.rows import Sets, load_sets, load_sets_as
from xnn.workflows.prepare.task import with_outputs
from xnn.workflows.run.folders import MODEL
from xnn.workflows.run.store import Store
from xnn_backends import Backend
from xnn_data.table_files import open_table


def new_plan(source: Data, options: TrainOptions, backend: Backend) -> tuple[Sets, Plan]:
    start, sampled = _starting_model(options), sample_sets(source, options)
    if start is not None:
        return plan_fine_tuning(start, source, options)
    return make_plan(sampled or load_sets(source, options), options, backend)


def resumed_plan(
    source: Data, options: TrainOptions, backend: Backend
) -> tuple[Sets, Plan, Store] | None:
    """The unfinished run in the folder `out`, or else the latest that fits under runs/."""
    stores = (
        [Store("train", Path(options["out"]))] if "out" in options else Store.latest_first("train")
    )
    errors = []
    for store in (one for one in stores if one.is_unfinished):
        try:
            return *_stored_plan(store, source, options, backend), store
        except OtherRunError as error:
            errors.append(XnnError(f"{store.folder}: holds another run: {error}"))
    if errors:
        raise errors[0]
    if "out" not in options:
        raise XnnError("no unfinished run was found: name its folder with --out")
    return None


def _stored_plan(
    store: Store, source: Data, options: TrainOptions, backend: Backend
) -> tuple[Sets, Plan]:
    start = _starting_model(options)
    if not store.has_plan:
        return plan_of_released_run(store, source, options, start, backend)
    activations = [member.network.activations for member in start.all_members] if start else []
    custom = [*pick(options, RecipeOptions).values(), *activations]
    own_loss = start and start.outputs.head and start.outputs.head.loss
    plan = store.load_plan(Plan, own_maths([*custom, own_loss]))
    if start:
        before = model_checksum(plan.start) if plan.start else "not given"
        refuse_change("starting model", before, model_checksum(start))
    sets = plan.setup.read(source, options)
    embed(sets, backend)
    return sets, plan


def _starting_model(options: TrainOptions) -> Model | None:
    start = options.get("from_")
    return start if start is None or isinstance(start, Model) else load(start)


def finished_model(folder: Path, source: Data, options: TrainOptions, backend: Backend) -> Model:
    """The model of the finished run in `folder`, with its summary, if the `source` is its data."""
    model, results = load(folder / MODEL, backend), folder / "results.json"
    summary = json.loads(results.read_bytes()) if results.exists() else {"device": backend.name}
    before, request = summary.get("data"), replace(request_of(options), schema=model.inputs.schema)
    if summary.get("read_in_parts") and (table := open_table(source, request)):
        now = table.checksum
    else:
        sets = with_outputs(load_sets_as(model.inputs, True, source, options), model.outputs)
        now = checksum(sets.train)
    if before not in (None, now):
        raise XnnError(
            f"{folder}: holds a finished run on other data: {before}, where this has {now}. To "
            "train anew, leave out --resume"
        )
    note = f"The run in {folder} had finished, so nothing was trained, and its model is kept."
    summary |= {"model": str(folder / MODEL), "out": str(folder), "notes": [note]}
    return replace(model, summary=summary)
