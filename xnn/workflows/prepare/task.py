"""Choosing what is to be learnt: classes or values, and the scale on which values are learnt."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.encoders.categorical import as_columns
from xnn.errors import XnnError
from xnn.maths.losses import HEADS, Loss
from xnn.model import Outputs
from xnn.model.outputs import TargetScale
from xnn.model.predictions import in_common, labels_of
from xnn.options import TaskOptions, TrainOptions
from xnn.preprocessing import has_missing
from xnn.settings import LOSS_PARAMETERS
from xnn.training.recipe import head_for
from xnn.training.weights import class_weights
from xnn.workflows.prepare.counts import repeated, repeats_of
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.targets import looks_like_regression, wild_rows
from xnn_data import Caution, Dataset
from xnn_data.tables.spelling.numbers import YES_OR_NO

MAX_CLASSES = 10_000
LEAST_SKEW = 0.75
MOST_NAMED = 3  # of the rows that are left out
ANSWERS = YES_OR_NO | {
    **dict.fromkeys(("positive", "pos", "+", "present", "detected"), 1),
    **dict.fromkeys(("negative", "neg", "-", "absent", "undetected"), 0),
}


def choose_task(rows: Rows, options: TaskOptions, losses: Collection[str | Loss | None]) -> Rows:
    """The `rows` with their problem settled. `losses` are those that will be tried."""
    inputs, train = rows.problem.inputs, rows.train
    regression, labels = options.get("regression"), labels_of(train)
    are_yes_or_no = labels.ndim > 1 and bool((np.isin(labels, (0, 1)) | np.isnan(labels)).all())
    if has_missing(labels) and (is_empty := np.isnan(labels).all(axis=0)).any():
        name = (train.targets or range(labels.shape[1]))[int(is_empty.argmax())]
        raise XnnError(f"the target {name!r} is empty in every row")
    if regression is None:
        regression = implies_regression(losses)
        regression = regression or (not are_yes_or_no and looks_like_regression(train))
    if inputs.exposure is not None and not all(head_for("values", one).power for one in losses):
        raise XnnError("--exposure goes with the loss poisson or tweedie")
    outputs = Outputs(names=train.targets)
    if regression:
        rows = rows.with_problem(inputs=replace(inputs, digits=False))
    elif are_yes_or_no:
        classes = np.array(outputs.names or range(labels.shape[1]))
        outputs = replace(outputs, classes=classes, multilabel=True)
    else:
        classes = _classes(labels)
        outputs = replace(outputs, classes=classes, positive=_usual_positive(classes, train))
    return with_task(rows, outputs, options)


def with_task(rows: Rows, outputs: Outputs, options: TaskOptions) -> Rows:
    """The `rows` for these `outputs`, with what the `options` say of classes and of outliers."""
    rows = repeated(rows, repeats_of(rows, options)).with_outputs(outputs)
    if "positive" in options:
        outputs = _with_positive(outputs, options["positive"])
    if "threshold" in options:
        outputs = outputs.with_threshold(options["threshold"])
    left_out = np.empty(0, int)
    if outputs.classes is None and not options.get("keep_outliers"):
        left_out = wild_rows(labels_of(rows.train))
        rows = rows.noting(_wild_note(rows.train, left_out)) if len(left_out) else rows
    if rows.train.weight is not None:
        left_out = np.union1d(np.flatnonzero(rows.train.weight == 0), left_out)
    return rows.with_problem(
        outputs=outputs,
        class_weights=_class_weights(rows, options.get("class_weight")),
        left_out=left_out if len(left_out) else None,
    )


def _wild_note(data: Dataset, numbers: np.ndarray) -> Caution:
    labels = labels_of(data)
    named = ", ".join(f"{data.names[row]} ({labels[row]})" for row in numbers[:MOST_NAMED].tolist())
    more = f" and {len(numbers) - MOST_NAMED:,} more" if len(numbers) > MOST_NAMED else ""
    return Caution(
        f"Left out, since the target lies far beyond all others: {named}{more}. To keep it, give "
        "--keep-outliers."
    )


def _class_weights(rows: Rows, wanted: Any) -> np.ndarray | None:
    outputs = rows.problem.outputs
    if wanted is None:
        return None
    if outputs.classes is None:
        raise XnnError("--class-weight applies to classes, not to regression")
    if outputs.multilabel:
        raise XnnError("--class-weight applies to one target; for several, try --metric f1")
    return class_weights(wanted, outputs.classes, rows.y, rows.train.weight)


def with_loss(options: TrainOptions) -> TrainOptions:
    """The `options`, with a `loss` that says what `quantile`, `power` and `exposure` imply."""
    given: Any = dict(options)
    for family, (name, _) in LOSS_PARAMETERS.items():
        if name in given:
            if (loss := given.get("loss", family)) != family:
                raise XnnError(f"--{name} goes with the {family} loss, not with {loss}")
            given["loss"] = f"{family}:{given.pop(name)}"
    if "exposure" in given and "from_" not in given:
        given.setdefault("loss", "poisson")
    return given


def implies_regression(losses: Collection[str | Loss | None]) -> bool:
    families = {loss.partition(":")[0] for loss in losses if isinstance(loss, str)}
    return bool((HEADS["values"].keys() - HEADS["classes"].keys()) & families)


def fit_outputs(
    outputs: Outputs, y: np.ndarray, loss: str | Loss | None, weight: np.ndarray | None = None
) -> Outputs:
    """The `outputs` with the head of this `loss`, and the scale that standardises targets `y`.

    A target that is never negative is never predicted so.
    """
    head = head_for(outputs.task, loss)
    if outputs.classes is not None or not head.takes_any_value:
        return replace(outputs, head=head)
    y, logged = y.reshape(len(y), -1), outputs.scale and outputs.scale.logged
    return replace(outputs, head=head, scale=TargetScale.fit(y, logged, floor_of(y), weight))


def target_columns(rows: Rows, numbers: np.ndarray, outputs: Outputs | None = None) -> np.ndarray:
    """The standardised targets of some rows, with a column for each common class."""
    y = rows.y[numbers]
    encoded = fit_outputs(outputs or rows.problem.outputs, y, None).encode(y, np.float32)
    return as_columns(encoded, rows.weights(numbers))


def floor_of(y: np.ndarray) -> np.ndarray:
    return np.where((y.reshape(len(y), -1) < 0).any(axis=0), -np.inf, 0)


def with_logarithms(outputs: Outputs, y: np.ndarray, trained: np.ndarray) -> Outputs:
    """The `outputs`, with each positive target learnt as its logarithm if that removes its skew.

    The skew is measured on the rows `trained`.
    """

    def skew(values: np.ndarray) -> float:
        return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))

    def gains(target: np.ndarray) -> bool:
        known = target[trained][~np.isnan(target[trained])]
        is_skewed = len(known) and np.nanmin(target) > 0 and skew(known) > LEAST_SKEW
        return bool(is_skewed and abs(skew(np.log(known))) < skew(known) / 2)

    y = y.reshape(len(y), -1)
    logged = np.array([gains(target) for target in y.T])
    return replace(outputs, scale=TargetScale.fit(y[trained], logged)) if logged.any() else outputs


def _classes(labels: np.ndarray) -> np.ndarray:
    if labels.ndim > 1:
        raise XnnError("several targets are learnt as a regression, unless each is a yes or a no")
    classes = np.unique(labels)
    if len(classes) == 1:
        raise XnnError(
            f"every example has the label {classes.item()!r}: training needs more than one class"
        )
    if len(classes) > MAX_CLASSES:
        raise XnnError(f"there are {len(classes):,} different labels; the limit is {MAX_CLASSES:,}")
    return classes


def _usual_positive(classes: np.ndarray, data: Dataset) -> int:
    """The place of the one of two classes that is looked for: the yes, or else the rarer."""
    if len(classes) != 2:
        return 1
    if classes.tolist() in ([0, 1], [-1, 1]):
        return 1
    first, second = (str(name).casefold() for name in classes.tolist())
    if _denies(first, second) != _denies(second, first):
        return int(_denies(first, second))
    return int(np.average(labels_of(data) == classes[1], weights=data.weight) <= 0.5)


def _denies(name: str, other: str) -> bool:
    """Whether a class is the no to the `other`'s yes, as "negative" and "not fraud" may be."""
    is_negation = re.fullmatch(rf"(no|not|non)[\s_-]*{re.escape(other)}", name) is not None
    return is_negation or (ANSWERS.get(name), ANSWERS.get(other)) == (0, 1)


def _with_positive(outputs: Outputs, wanted: Any) -> Outputs:
    """The `outputs` in which the class `wanted` is looked for. Their decisions stay the same."""
    if outputs.classes is None or not outputs.is_binary:
        raise XnnError(f"--positive is for two classes, not for {outputs}")
    names, [name] = in_common(outputs.classes, np.array([wanted]))
    is_named = names == name
    if not is_named.any():
        is_named = np.char.lower(names.astype(str)) == str(name).lower()
    if is_named.sum() != 1:
        raise XnnError(f"--positive {wanted!r} is not one of the {outputs}")
    place, threshold = int(is_named.argmax()), outputs.threshold
    if threshold is not None and place != outputs.positive:
        threshold = 1 - threshold
    return replace(outputs, positive=place, threshold=threshold)
