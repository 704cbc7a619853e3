"""Taking up the unfinished runs of 0.1.0 and 0.2.0, whose folders hold no plan.

A plan is worked out once, as those releases did, and checked against their checksums. It is then
saved, and the run resumes like any other.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import takewhile
from typing import Any, cast

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.categorical import as_columns, fit_target_encoding
from xnn.encoders.components import Components
from xnn.encoders.numeric import ramps_stage
from xnn.encoders.table import TableStatistics
from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.serialization import deserialize
from xnn.options import Data, TrainOptions
from xnn.preprocessing import standardiser
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe, load_checkpoint
from xnn.workflows.plan.candidates import Candidate
from xnn.workflows.plan.fine_tuning import plan_fine_tuning
from xnn.workflows.plan.plan import Plan, make_plan, monitor_of
from xnn.workflows.plan.recipes import BATCHES
from xnn.workflows.plan.trials import Trial
from xnn.workflows.prepare.problem import as_text, checksum, own_maths, refuse_change
from xnn.workflows.prepare.rows import Sets, load_sets
from xnn.workflows.prepare.splits import Split, Splitter
from xnn.workflows.run.store import Store
from xnn_backends import Backend
from xnn_data import DataError, Dataset, Schema, load_dataset
from xnn_data.labels import PLAIN_NUMBER, labels_from_numbers, labels_from_texts
from xnn_data.schema import HARDLY_REPEATS
from xnn_data.tables.names import is_identifier_name
from xnn_data.upgrade import upgrade

FEW_VALUES = 12
PRIOR_ROWS = 10  # by which 0.2.0 shrank a target encoding
CHECKS, MOST_MONITORED = 10, 3000  # how often, and on how many rows, a member was monitored
AS_RELEASED: Any = {"split": "random", "keep_outliers": True, "min_category_rows": 1, "text": False}
RECIPE_FIELDS = 32  # that 0.2.0 had


def plan_of_released_run(
    store: Store, source: Data, options: TrainOptions, start: Model | None, backend: Backend
) -> tuple[Sets, Plan]:
    """The plan of the run whose checkpoints are in the `store`."""
    record = load_checkpoint(first := store.checkpoint_paths()[0])[1]
    if not isinstance(record, dict) or "fingerprint" not in record:
        raise XnnError(f"{first}: has no plan beside it, or was not written by xnn train")
    for name, value in record["options"].items():
        refuse_change(name, value, options.get(name, value))
    as_then = AS_RELEASED | {"regression": record["fingerprint"]["task"] == "regression"}
    options = cast(TrainOptions, record["options"] | options | as_then)
    if start is None:
        is_version_1 = "number of folds" not in record["fingerprint"]
        sets = _in_utc(load_sets(source, options, as_codes=False))
        sets = _sets_of_version_1(source, options, sets) if is_version_1 else sets
        sets, plan = make_plan(sets, options, backend)
    else:
        sets, plan = plan_fine_tuning(replace(start, learnt=None), source, options)
    now = _fingerprint(sets, plan.scenarios[0].splits, plan.setup.seed)
    now["refit"] = str(bool(plan.candidates[0].refits))
    for name in (name for name in record["fingerprint"] if name != "starting model"):
        refuse_change(name, record["fingerprint"][name], now[name])

    given = pick(options, RecipeOptions)
    members = start.members if start else ()
    custom = own_maths([*given.values(), *(one.network.activations for one in members)])

    def as_it_was(trial: Trial, split: Split) -> Trial:
        checkpoint = store.checkpoint(trial)
        if not (checkpoint and checkpoint.path.exists()):
            return trial
        try:
            recipe = deserialize(Recipe, load_checkpoint(checkpoint.path)[1]["recipe"], {}, custom)
        except (TypeError, LookupError) as error:
            raise XnnError(f"{checkpoint.path}: is a damaged xnn checkpoint ({error!r})") from error
        for name in given if trial.monitor or trial.keeps_epochs else ():
            refuse_change(name, getattr(recipe, name), getattr(trial.recipe, name))
        trial = replace(trial, recipe=recipe)
        trial = trial if start else _as_released(sets, plan, trial, split, record["scaling"])
        # Its best score so far is in the metric that was given, whatever a threshold may serve.
        monitor = trial.monitor and trial.monitor._replace(metric=plan.setup.metric)
        return replace(trial, monitor=monitor)

    def candidate(old: Candidate) -> Candidate:
        trials = tuple(map(as_it_was, old.trials, plan.scenarios[0].splits))
        recipe = replace(trials[0].recipe, patience=None)
        refits = [replace(one, recipe=recipe) for one in old.refits]
        if not start:
            refits = [_as_released(sets, plan, one, one.split, record["scaling"]) for one in refits]
        return Candidate(trials, tuple(refits))

    released = takewhile(lambda one: not _has_components(one), plan.candidates)
    scenario = replace(plan.scenarios[0], candidates=tuple(map(candidate, released)))
    plan = replace(plan, scenarios=(scenario,))
    plan = replace(
        plan, setup=replace(plan.setup, outputs=replace(plan.setup.outputs, smoothing=0.0))
    )
    recorded = plan.setup.record | as_text(vars(plan.recipe))
    return sets, replace(plan, setup=replace(plan.setup, record=recorded))


def _has_components(candidate: Candidate) -> bool:
    """The first such candidate begins those for few rows, which the releases did not have."""
    return any(isinstance(one.transform, Components) for one in candidate.trials[0].encoder.stages)


def _in_utc(sets: Sets) -> Sets:
    """The sets with their times in UTC, to which those releases converted any zone."""
    columns: Any = sets.inputs.schema["columns"] if sets.inputs.schema else []
    if not any("zones" in column for column in columns):
        return sets
    columns = [{key: value for key, value in one.items() if key != "zones"} for one in columns]
    return _read_by(upgrade(Schema(columns=columns)), sets)


def _read_by(schema: Schema, sets: Sets) -> Sets:
    parts = sets.train, sets.validation, sets.test
    train, validation, test = (one and load_dataset(one, schema=schema) for one in parts)
    assert train is not None
    stages = sets.inputs.stages if train.rows.shape[1] == sets.inputs.width else ()
    inputs = replace(sets.inputs, schema=schema, width=train.rows.shape[1], stages=stages)
    return Sets(inputs, train, validation, test, sets.standardise)


def _as_released(sets: Sets, plan: Plan, trial: Trial, split: Split, scaling: str) -> Trial:
    """The trial with the inputs and targets that its checkpoint has been learning.

    The members of an ensemble shared both, and each was monitored on its own fold.
    """
    fitted_on = sets.every_row.train if plan.is_ensemble else split.train
    if plan.is_ensemble:
        held = split.held[:: -(-len(split.held) // MOST_MONITORED)]
        every = max(trial.recipe.epochs // CHECKS, 1) if trial.recipe.patience is None else 1
        monitor = monitor_of(sets, held, plan.setup.metric, every) if trial.keeps_epochs else None
        trial = replace(trial, monitor=monitor, outputs=plan.setup.outputs, keeps_epochs=False)
    if scaling == "standard":
        stage = standardiser(sets.x[fitted_on], impute=True)
        return replace(trial, encoder=Encoder((stage.astype(np.float32),)))
    if scaling != "table":
        return trial
    statistics = TableStatistics(sets.x, fitted_on, sets.inputs.columns)
    described = as_columns(trial.outputs.encode(sets.y[fitted_on], np.float32))
    targets = described[np.searchsorted(fitted_on, split.train)]
    bins, linear = trial.recipe.bins, not trial.recipe.hidden
    if not (places := statistics.to_target_encode(fitted_on, described)):
        return replace(trial, encoder=Encoder((ramps_stage(statistics.ramps(bins, linear, 0)),)))
    folds = Splitter(sets.y, False, plan.setup.seed).cross_fits(split.train)
    columns = {place: sets.x[split.train, place] for place in places}
    means, cross_fitted = fit_target_encoding(columns, targets, folds, PRIOR_ROWS)
    ramps = ramps_stage(statistics.ramps(bins, linear, cross_fitted.shape[1]))
    return replace(trial, encoder=Encoder((means, ramps), split.train, cross_fitted))


def _fingerprint(sets: Sets, splits: Sequence[Split], seed: int) -> dict[str, str]:
    """The text by which those releases knew a run's data and task."""
    folds = sum(bool(len(split.held)) for split in splits)
    held = sets.validation and checksum(sets.validation)
    if folds == 1 and not sets.validation:
        held = checksum(sets.train, splits[0].held)
    parts = {
        "task": "regression" if sets.is_regression else "classes",
        "seed": seed,
        "data": checksum(sets.train, splits[0].train if folds == 1 else None),
        "validation set": held,
        "class weights": None if sets.class_weights is None else sets.class_weights.tolist(),
        "standardise": sets.standardise,
        "number of folds": folds,
        "starting model": None,
    }
    return {name: str(value) for name, value in parts.items()}


def released_defaults(sets: Sets, rows: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in which 0.2.0's table recipe differed from today's, for this many `rows`."""
    if not sets.encodes_table or given.get("solver", "adam") != "adam":
        return {}
    count, classes = len(sets.train), sets.outputs.classes
    is_large, numeric = count > 7000, sum(one.kind == "amount" for one in sets.inputs.columns) or 1
    width = 96 if not is_large else 256 if classes is not None and len(classes) >= 6 else 128
    batch = given.get("batch_size", next(size for most, size in BATCHES.items() if count <= most))
    epochs = max(8, math.ceil((600 if is_large else 1500) / math.ceil(rows / batch)))
    bins = min(max(min(512 // numeric, count // 8, 64), 4), 4096 // numeric)
    return {
        "hidden": (width, width),
        "bins": 0 if given.get("hidden") == () else bins,
        "rate": 0.01,
        "dropout": 0.0,
        "averaging": 0.04,
        "weight_decay": round(1.12 * min(math.sqrt(30_000 / count), 1), 3),
        "adaptive_decay": "weight_decay" not in given,
        "epochs": max(min(epochs, 100, 4_000_000 // rows), 2),
    }


def released_journal_keys(
    sets: Sets, splits: Sequence[Split], seed: int, runs: Sequence[tuple[Trial, Any, int]]
) -> list[str]:
    """The keys that 0.2.0 gave a sweep's `runs`, each a trial with its size and its fold."""
    fold_of = np.full(len(sets.train), -1, np.int32)
    for fold, split in enumerate(() if sets.validation else splits):
        fold_of[split.held] = fold
    common = repr(_fingerprint(sets, splits, seed)) + hashlib.sha256(fold_of.data).hexdigest()

    def key(trial: Trial, size: Any, fold: int) -> str:
        names = [one.name for one in fields(Recipe)][:RECIPE_FIELDS]
        recipe = ", ".join(f"{name}={getattr(trial.recipe, name)!r}" for name in names)
        text = f"({common!r}, Recipe({recipe}), {size}, {trial.seed}, {fold})"
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    return [key(*run) for run in runs]


def _sets_of_version_1(source: Data, options: TrainOptions, today: Sets) -> Sets:
    """The sets as 0.1.0 read them: labels such as 007 were numbers, and the inputs differed too."""
    sets = _with_old_inputs(source, options, today)
    validation, test = (one and _with_old_labels(one) for one in (sets.validation, sets.test))
    return replace(sets, train=_with_old_labels(sets.train), validation=validation, test=test)


def _with_old_labels(data: Dataset) -> Dataset:
    if data.y is None or data.y.dtype.kind != "U":
        return data
    y = labels_from_texts(data.y.tolist())
    are_codes = y.dtype.kind == "U" and all(map(PLAIN_NUMBER.fullmatch, np.unique(y)))
    return replace(data, y=labels_from_numbers(y.astype(float)) if are_codes else y)


def _with_old_inputs(source: Data, options: TrainOptions, today: Sets) -> Sets:
    """The sets with 0.1.0's inputs: codes and most row numbers were numbers, and dates text.

    Text gave only its commonest values, and was left out if it hardly repeated.
    """
    if today.train.image_shape and today.train.schema is None:
        return load_sets(source, options, grey=True)
    if today.train.schema is None:
        return today
    columns = [one for one in today.train.schema["columns"] if one["role"] != "target"]
    numeric = [one["name"] for one in columns if _was_amount(one, source, options)]
    dates = [one["name"] for one in columns if one.get("kind") == "date"]
    sets = load_sets(source, options | {"numeric": numeric, "categorical": dates}, as_codes=False)
    schema: Any = sets.train.schema
    schema = Schema(columns=[_as_text(one, len(sets.train)) for one in schema["columns"]])
    return _read_by(schema, replace(sets, inputs=replace(sets.inputs, stages=())))


def _was_amount(column: Any, source: Data, options: TrainOptions) -> bool:
    if column.get("reason") == "row numbers":
        return not is_identifier_name(column["name"])
    if column.get("reason") != HARDLY_REPEATS:
        return column.get("kind") == "code"
    try:
        load_sets(source, options | {"numeric": [column["name"]]})
    except DataError:  # it is text, and not a code
        return False
    return True


def _as_text(column: Any, rows: int) -> Any:
    distinct = len(column.get("values", column.get("categories", ())))
    if column["role"] == "input" and (distinct == rows > 2 or distinct > max(FEW_VALUES, rows / 2)):
        return {"name": column["name"], "role": "ignored"}
    return {key: value for key, value in column.items() if key != "values"}
