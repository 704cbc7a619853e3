"""Finding a run's plan: a new one, or the one that an unfinished run left in its folder."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from xnn.errors import XnnError
from xnn.model import Model, load
from xnn.options import Data, DataOptions, TrainOptions
from xnn.settings import RecipeOptions, pick
from xnn.upgrade.runs import plan_of_old_run
from xnn.upgrade.sweeps import old_sweep
from xnn.workflows.large.sample import read_sample, read_test_part, request_of, sample_rows
from xnn.workflows.plan.fine_tuning import plan_fine_tuning
from xnn.workflows.plan.new_model import make_plan
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.record import (
    NOT_GIVEN,
    OtherRunError,
    as_text,
    checksum,
    checksums,
    refuse_change,
)
from xnn.workflows.plan.sweep import Search, Sweep, plan_search
from xnn.workflows.prepare.counts import repeated, repeats_of
from xnn.workflows.prepare.leaks import without_twins
from xnn.workflows.prepare.pictures import embed
from xnn.workflows.prepare.reading import read_rows, read_rows_as, with_other_sets
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.run.devices import local_backend
from xnn.workflows.run.folders import MODEL
from xnn.workflows.run.store import Store
from xnn_backends import Backend
from xnn_data import DataError
from xnn_data.table_files import open_table


def new_plan(source: Data, options: TrainOptions, backend: Backend) -> tuple[Rows, Plan]:
    if (start := _starting_model(options)) is not None:
        sample_rows(source, options)  # refuses a table that is too large to read whole
        return plan_fine_tuning(start, source, options)
    rows = without_twins(lambda own: sample_rows(source, own) or read_rows(source, own), options)
    return make_plan(rows, options, backend)


def resumed_plan(
    source: Data, options: TrainOptions, backend: Backend
) -> tuple[Rows, Plan, Path | None] | None:
    """The unfinished run in the folder `out`, or else the latest that fits, with its folder."""
    errors = []
    for store in (one for one in Store.to_resume("train", options) if one.is_unfinished):
        try:
            return *_stored_plan(store, source, options, backend), store.folder
        except OtherRunError as error:
            errors.append(XnnError(f"{store.folder}: holds another run: {error}"))
    if errors:
        raise errors[0]
    if "out" not in options:
        raise XnnError("no unfinished run was found: name its folder with --out")
    return None


def plan_sweep(search: Search, stores: Sequence[Store]) -> tuple[Sweep, Path | None]:
    """The runs of a search, and the folder of the first of the `stores` that has some of them."""
    backend = local_backend(search.options)
    for store in (one for one in stores if one.has_plan):
        with suppress(XnnError, DataError):  # it is another sweep's
            if (plan := store.load_plan(search.choices)).record.asked == search.asked:
                rows = _read_again(plan, search.source, search.options, backend)
                sweep = Sweep(rows, plan, search)
                if len(stores) == 1 or store.finished(sweep.runs):
                    return sweep, store.folder
    for store in stores:
        if found := old_sweep(store, search, backend):
            return found, store.folder
    rows = without_twins(partial(read_rows, search.source), search.reading)
    sweep = Sweep(*plan_search(rows, search, backend), search)
    return sweep, next((store.folder for store in stores if store.finished(sweep.runs)), None)


def _stored_plan(
    store: Store, source: Data, options: TrainOptions, backend: Backend
) -> tuple[Rows, Plan]:
    start, settings = _starting_model(options), [pick(options, RecipeOptions)]
    if start:
        settings += [{"activation": member.network.activations} for member in start.all_members]
        settings.append({"loss": start.outputs.head and start.outputs.head.loss})
    if not store.has_plan:
        return plan_of_old_run(store, source, options, start, settings, backend)
    plan = store.load_plan(settings)
    if start:
        refuse_change("starting model", _checksum_of(plan.start), _checksum_of(start))
    return _read_again(plan, source, options, backend), plan


def _read_again(plan: Plan, source: Data, options: DataOptions, backend: Backend) -> Rows:
    """The rows as they were when the `plan` was made, or an error that says what has changed."""
    problem, inputs, record = plan.problem, plan.problem.inputs, plan.record
    record.refuse_changes(as_text(options))
    if problem.sampled is None:
        rows = read_rows_as(inputs, problem.standardise, source, options)
    else:
        table = open_table(source, request := request_of(options, inputs.schema))
        record.refuse_changes({"data": table.checksum if table else "no such table"})
        assert table is not None
        train = read_sample(table, problem.sampled, request)
        test = read_test_part(source, options, inputs.schema, len(train))
        rows = replace(with_other_sets(inputs, True, train, test, options), table=table)
    rows = repeated(rows, problem.repeats).with_outputs(problem.outputs)
    record.refuse_changes(checksums(rows))
    rows = replace(rows, problem=problem, train=replace(rows.train, notes=record.notes))
    embed(rows, backend)
    return rows


def _starting_model(options: TrainOptions) -> Model | None:
    start = options.get("from_")
    return start if start is None or isinstance(start, Model) else load(start)


def _checksum_of(model: Model | None) -> str:
    return f"the one with checksum {zlib.crc32(model.to_bytes()):08x}" if model else NOT_GIVEN


def finished_model(folder: Path, source: Data, options: TrainOptions, backend: Backend) -> Model:
    """The model of the finished run in `folder`, with its summary, if the `source` is its data."""
    model, results = load(folder / MODEL, backend), folder / "results.json"
    summary = json.loads(results.read_bytes()) if results.exists() else {"device": backend.name}
    before, request = summary.get("data"), request_of(options, model.inputs.schema)
    if summary.get("read_in_parts") and (table := open_table(source, request)):
        now = table.checksum
    else:
        rows = read_rows_as(model.inputs, True, source, options).with_outputs(model.outputs)
        if (now := checksum(rows.train)) != before:  # it may have been a frequency table
            now = checksum(repeated(rows, repeats_of(rows, options)).train)
    if before not in (None, now):
        raise XnnError(
            f"{folder}: holds a finished run on other data: {before}, where this has {now}. To "
            "train anew, leave out --resume"
        )
    note = f"The run in {folder} had finished, so nothing was trained, and its model is kept."
    summary |= {"model": str(folder / MODEL), "out": str(folder), "notes": [note]}
    return replace(model, summary=summary)
