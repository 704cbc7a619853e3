"""Taking up the unfinished runs of 0.1.0 and 0.2.0, whose folders hold no plan.

A plan is worked out once, as those releases did, and checked against their checksums. It is then
saved, and the run resumes like any other.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, cast

import numpy as np

from xnn.encoders import Encoder
from xnn.encoders.categorical import as_columns, fit_target_encoding
from xnn.encoders.numeric import ramps_stage
from xnn.encoders.table import TableStatistics
from xnn.errors import XnnError
from xnn.model import Model
from xnn.model.serialization import deserialize
from xnn.options import Data, TrainOptions
from xnn.preprocessing import standardiser
from xnn.settings import RecipeOptions, pick
from xnn.training import Recipe, load_checkpoint
from xnn.workflows.plan.fine_tuning import plan_fine_tuning
from xnn.workflows.plan.new_model import make_plan
from xnn.workflows.plan.plan import Plan
from xnn.workflows.plan.record import as_text, checksum, refuse_change
from xnn.workflows.plan.trials import Candidate, Trial, ValidationRows
from xnn.workflows.prepare.reading import centred, read_rows
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn.workflows.prepare.splitters import Splitter
from xnn.workflows.run.store import Store, setting_values
from xnn_backends import Backend
from xnn_data import DataError, Dataset, Schema, Table, load_dataset
from xnn_data.labels import PLAIN_NUMBER, labels_from_numbers, labels_from_texts
from xnn_data.request import as_list
from xnn_data.schema import HARDLY_REPEATS, inputs_of
from xnn_data.tables.cells import as_text as as_cell_text
from xnn_data.tables.columns.useless import hardly_repeats
from xnn_data.tables.names import is_identifier_name
from xnn_data.upgrade import upgrade

FEW_VALUES = 12
PERIOD = re.compile(r"\d-?[QMW]\d|^Q\d|-\d\d/\d{4}-")  # as in 2000Q1, or a week of pandas
PRIOR_ROWS = 10  # by which 0.2.0 shrank a target encoding
CHECKS, MOST_MONITORED = 10, 3000  # how often, and on how many rows, a member was monitored
AS_RELEASED: Any = {"split": "random", "keep_outliers": True, "min_category_rows": 1, "text": False}


def plan_of_old_run(
    store: Store,
    source: Data,
    options: TrainOptions,
    start: Model | None,
    settings: Iterable[Mapping[str, Any]],
    backend: Backend,
) -> tuple[Rows, Plan]:
    """The plan of the run whose checkpoints are in the `store`. `settings` hold any own maths."""
    record = load_checkpoint(first := store.checkpoint_paths()[0])[1]
    if not isinstance(record, dict) or "fingerprint" not in record:
        raise XnnError(f"{first}: has no plan beside it, or was not written by xnn train")
    for name, value in record["options"].items():
        refuse_change(name, value, options.get(name, value))
    before, custom = record["fingerprint"], setting_values(settings)
    as_then = AS_RELEASED | {"regression": before["task"] == "regression"}
    if (folds := int(before.get("number of folds", 0))) > 1:
        as_then["folds"] = options.get("folds", folds)
    options = cast(TrainOptions, record["options"] | options | as_then)
    if start is None:
        options = _without_new_dates(source, options)
        rows = _in_utc(_read_with_indicators(source, options))
        rows = rows if "number of folds" in before else _rows_of_version_1(source, options, rows)
        rows, plan = make_plan(rows, options, backend)
    else:
        rows, plan = plan_fine_tuning(replace(start, learnt=None), source, options)
    [scenario] = plan.scenarios
    now = fingerprint(rows, scenario.splits) | {"refit": str(bool(plan.candidates[0].refits))}
    for name in (name for name in before if name != "starting model"):
        refuse_change(name, before[name], now[name])

    def fitted_as_then(trial: Trial, split: Split) -> Trial:
        return trial if start else _as_released(rows, plan, trial, split, record["scaling"])

    def as_it_was(trial: Trial, split: Split) -> Trial:
        checkpoint = store.checkpoint(trial)
        if not (checkpoint and checkpoint.path.exists()):
            return trial
        try:
            recipe = deserialize(Recipe, load_checkpoint(checkpoint.path)[1]["recipe"], {}, custom)
        except (TypeError, LookupError) as error:
            raise XnnError(f"{checkpoint.path}: is a damaged xnn checkpoint ({error!r})") from error
        for name in pick(options, RecipeOptions) if trial.monitor or trial.keeps_epochs else ():
            refuse_change(name, getattr(recipe, name), getattr(trial.recipe, name))
        trial = fitted_as_then(replace(trial, recipe=recipe), split)
        # Its best score so far is in the metric that was given, whatever a threshold may serve.
        return replace(trial, monitor=trial.monitor and trial.monitor._replace(metric=plan.metric))

    def candidate(today: Candidate) -> Candidate:
        trials = tuple(map(as_it_was, today.trials, scenario.splits))
        recipe = replace(trials[0].recipe, patience=None)
        refits = (fitted_as_then(replace(one, recipe=recipe), one.split) for one in today.refits)
        return Candidate(trials, tuple(refits))

    candidates = tuple(map(candidate, _released_candidates(plan)))
    values = plan.record.values | as_text(vars(candidates[0].trials[0].recipe))
    return rows, replace(
        plan,
        scenarios=(replace(scenario, candidates=candidates),),
        outputs=replace(plan.outputs, smoothing=0.0),
        record=replace(plan.record, values=values),
    )


def _without_new_dates(source: Data, options: TrainOptions) -> TrainOptions:
    """The options under which an index, periods and Unix times are no dates, as they were not."""
    data = read_rows(source, options).train
    if data.schema is None or not isinstance(table := data.values, Table):
        return options
    given: Any = {name: as_list(options.get(name)) for name in ("ignore", "numeric", "categorical")}  # type: ignore[arg-type]
    for column in inputs_of(data.schema):
        name, notation = column["name"], column.get("notation")
        if "level" in column:
            given["ignore"].append(name)
        elif notation not in (None, "month and short year"):
            given["numeric"].append(name)
        elif column.get("kind") == "date":
            text = as_cell_text(table.columns[table.header.find(name)])
            if notation or any(map(PERIOD.search, text.values)):
                is_varied = hardly_repeats(len(text.values), len(text))
                given["ignore" if is_varied else "categorical"].append(name)
    return cast(TrainOptions, options | {name: names for name, names in given.items() if names})


def _read_with_indicators(source: Data, options: TrainOptions) -> Rows:
    """The rows, with a table's categories prepared as indicators and not as codes."""
    rows = read_rows(source, options)
    if not (inputs := rows.problem.inputs).as_codes:
        return rows
    return rows.with_problem(inputs=centred(replace(inputs, as_codes=False), rows.train))


def _released_candidates(plan: Plan) -> list[Candidate]:
    """The first networks, and the linear models after them. The releases had no others."""
    kinds = groupby(plan.candidates, lambda one: bool(one.trials[0].recipe.hidden))
    return [one for _, alike in islice(kinds, 2) for one in alike]


def _in_utc(rows: Rows) -> Rows:
    """The rows with their times in UTC, to which those releases converted any zone."""
    columns: Any = rows.problem.inputs.schema["columns"] if rows.problem.inputs.schema else []
    if not any("zones" in column for column in columns):
        return rows
    columns = [{key: value for key, value in one.items() if key != "zones"} for one in columns]
    return _read_by(upgrade(Schema(columns=columns)), rows)


def _read_by(schema: Schema, rows: Rows) -> Rows:
    parts = rows.train, rows.validation, rows.test
    train, validation, test = (one and load_dataset(one, schema=schema) for one in parts)
    assert train is not None
    inputs, width = rows.problem.inputs, train.rows.shape[1]
    stages = inputs.stages if width == inputs.width else ()
    inputs = replace(inputs, schema=schema, width=width, stages=stages)
    return Rows(replace(rows.problem, inputs=inputs), train, validation, test)


def _as_released(rows: Rows, plan: Plan, trial: Trial, split: Split, scaling: str) -> Trial:
    """The trial with the inputs and targets that its checkpoint has been learning.

    The members of an ensemble shared both, and each was monitored on its own fold.
    """
    fitted_on = rows.whole.train if plan.is_ensemble else split.train
    if plan.is_ensemble:
        held = split.held[:: -(-len(split.held) // MOST_MONITORED)]
        every = max(trial.recipe.epochs // CHECKS, 1) if trial.recipe.patience is None else 1
        monitor = ValidationRows.of(rows, held, plan.metric, every) if trial.keeps_epochs else None
        trial = replace(trial, monitor=monitor, outputs=plan.outputs, keeps_epochs=False)
    if scaling == "standard":
        stage = standardiser(rows.x[fitted_on], impute=True)
        return replace(trial, encoder=Encoder((stage.astype(np.float32),)))
    if scaling != "table":
        return trial
    statistics = TableStatistics(rows.x, fitted_on, rows.problem.inputs.columns)
    described = as_columns(trial.outputs.encode(rows.y[fitted_on], np.float32))
    targets = described[np.searchsorted(fitted_on, split.train)]
    bins, linear = trial.recipe.bins, not trial.recipe.hidden
    if not (places := statistics.to_target_encode(fitted_on, described)):
        return replace(trial, encoder=Encoder((ramps_stage(statistics.ramps(bins, linear, 0)),)))
    folds = Splitter(rows.y, False, rows.problem.seed).cross_fits(split.train)
    columns = {place: rows.x[split.train, place] for place in places}
    means, cross_fitted = fit_target_encoding(columns, targets, folds, PRIOR_ROWS)
    ramps = ramps_stage(statistics.ramps(bins, linear, cross_fitted.shape[1]))
    return replace(trial, encoder=Encoder((means, ramps), split.train, cross_fitted))


def fingerprint(rows: Rows, splits: Sequence[Split]) -> dict[str, str]:
    """The text by which those releases knew a run's data and task."""
    folds = sum(bool(len(split.held)) for split in splits)
    held = rows.validation and checksum(rows.validation)
    if folds == 1 and not rows.validation:
        held = checksum(rows.train, splits[0].held)
    parts = {
        "task": "regression" if rows.problem.is_regression else "classes",
        "seed": rows.problem.seed,
        "data": checksum(rows.train, splits[0].train if folds == 1 else None),
        "validation set": held,
        "class weights": None
        if rows.problem.class_weights is None
        else rows.problem.class_weights.tolist(),
        "standardise": rows.problem.standardise,
        "number of folds": folds,
        "starting model": None,
    }
    return {name: str(value) for name, value in parts.items()}


def _rows_of_version_1(source: Data, options: TrainOptions, today: Rows) -> Rows:
    """The rows as 0.1.0 read them: labels such as 007 were numbers, and the inputs differed too."""
    rows = _with_old_inputs(source, options, today)
    validation, test = (one and _with_old_labels(one) for one in (rows.validation, rows.test))
    return replace(rows, train=_with_old_labels(rows.train), validation=validation, test=test)


def _with_old_labels(data: Dataset) -> Dataset:
    if data.y is None or data.y.dtype.kind != "U":
        return data
    y = labels_from_texts(data.y.tolist())
    are_codes = y.dtype.kind == "U" and all(map(PLAIN_NUMBER.fullmatch, np.unique(y)))
    return replace(data, y=labels_from_numbers(y.astype(float)) if are_codes else y)


def _with_old_inputs(source: Data, options: TrainOptions, today: Rows) -> Rows:
    """The rows with 0.1.0's inputs: codes and most row numbers were numbers, and dates text.

    Text gave only its commonest values, and was left out if it hardly repeated.
    """
    if today.train.image_shape and today.train.schema is None:
        return read_rows(source, options, grey=True)
    if today.train.schema is None:
        return today
    columns = [one for one in today.train.schema["columns"] if one["role"] != "target"]
    numeric = [one["name"] for one in columns if _was_amount(one, source, options)]
    numeric += map(str, as_list(options.get("numeric")))
    dates = [one["name"] for one in columns if one.get("kind") == "date"]
    dates += map(str, as_list(options.get("categorical")))
    rows = _read_with_indicators(source, options | {"numeric": numeric, "categorical": dates})
    schema: Any = rows.train.schema
    schema = Schema(columns=[_as_text(one, len(rows.train)) for one in schema["columns"]])
    return _read_by(schema, rows.with_problem(inputs=replace(rows.problem.inputs, stages=())))


def _was_amount(column: Any, source: Data, options: TrainOptions) -> bool:
    if column.get("reason") == "row numbers":
        return not is_identifier_name(column["name"])
    if column.get("reason") != HARDLY_REPEATS:
        return column.get("kind") == "code"
    try:
        read_rows(source, options | {"numeric": [column["name"]]})
    except DataError:  # it is text, and not a code
        return False
    return True


def _as_text(column: Any, count: int) -> Any:
    distinct = len(column.get("values", column.get("categories", ())))
    if column["role"] == "input" and (
        distinct == count > 2 or distinct > max(FEW_VALUES, count / 2)
    ):
        return {"name": column["name"], "role": "ignored"}
    return {key: value for key, value in column.items() if key != "values"}
