"""Choosing what is to be learnt: classes or values, and the scale on which values are learnt."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from xnn.errors import XnnError
from xnn.maths.losses import HEADS, Loss
from xnn.model import Outputs
from xnn.model.outputs import TargetScale
from xnn.model.predictions import find_classes, in_common, labels_of, numbers_of
from xnn.options import TaskOptions, TrainOptions
from xnn.settings import LOSS_PARAMETERS
from xnn.training.recipe import head_for
from xnn.training.weights import class_weights
from xnn.workflows.prepare.rows import Sets, noting_unknown
from xnn.workflows.prepare.targets import looks_like_regression, wild_rows
from xnn_data import Caution, Dataset
from xnn_data.tables.spelling.numbers import YES_OR_NO

MAX_CLASSES = 10_000
LEAST_SKEW = 0.75


def choose_task(sets: Sets, options: TaskOptions, losses: Collection[str | Loss | None]) -> Sets:
    """The `sets` with their outputs. `losses` are those that will be tried."""
    regression, labels = options.get("regression"), labels_of(sets.train)
    are_yes_or_no = labels.ndim > 1 and bool(np.isin(labels, (0, 1)).all())
    if regression is None:
        regression = implies_regression(losses)
        regression = regression or (not are_yes_or_no and looks_like_regression(sets.train))
    check_exposure(sets, losses)
    if regression:
        sets = replace(sets, inputs=replace(sets.inputs, digits=False))
    outputs = Outputs(names=sets.train.targets)
    if are_yes_or_no and not regression:
        classes = np.array(outputs.names or range(labels.shape[1]))
        outputs = replace(outputs, classes=classes, multilabel=True)
    elif not regression:
        classes = _classes(labels)
        outputs = replace(outputs, classes=classes, positive=_positive(classes, sets.train))
    return with_options(with_outputs(sets, outputs), options)


def with_options(sets: Sets, options: TaskOptions) -> Sets:
    """The `sets` with any threshold and class weights, and with the rows that are left out."""
    if "threshold" in options:
        sets = replace(sets, outputs=sets.outputs.with_threshold(options["threshold"]))
    sets = sets if options.get("keep_outliers") else without_wild_targets(sets)
    if (weight := sets.train.weight) is not None and not weight.all():
        wild = () if sets.left_out is None else sets.left_out
        sets = replace(sets, left_out=np.union1d(np.flatnonzero(weight == 0), wild).astype(int))
    return with_class_weights(sets, options)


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


def check_exposure(sets: Sets, losses: Collection[str | Loss | None]) -> None:
    """Refuse an exposure for any of these `losses` that learns no rate."""
    if sets.inputs.exposure is not None and not all(head_for("values", x).power for x in losses):
        raise XnnError("--exposure goes with the loss poisson or tweedie")


def without_wild_targets(sets: Sets) -> Sets:
    """The `sets`, in which no split has the rows whose targets look mistyped, as a note says."""
    labels = labels_of(sets.train)
    if not sets.is_regression or not len(rows := wild_rows(labels)):
        return sets
    named = ", ".join(f"{sets.train.names[row]} ({labels[row]})" for row in rows[:3].tolist())
    note = f"Left out, since the target lies far beyond all others: {named}"
    note += f" and {len(rows) - 3:,} more" * (len(rows) > 3) + ". To keep it, give --keep-outliers."
    return replace(sets, train=sets.train.noting(Caution(note)), left_out=rows)


def implies_regression(losses: Collection[str | Loss | None]) -> bool:
    families = {loss.partition(":")[0] for loss in losses if isinstance(loss, str)}
    return bool((HEADS["values"].keys() - HEADS["classes"].keys()) & families)


def with_outputs(sets: Sets, outputs: Outputs) -> Sets:
    """The `sets` with their labels as these `outputs` take them."""
    train, others = sets.train, (sets.validation, sets.test)
    if outputs.classes is None:
        train = replace(train, y=numbers_of(train))
        validation, test = (one and replace(one, y=numbers_of(one)) for one in others)
    else:
        if outputs.multilabel:
            outputs.encode(labels_of(train), np.float32)  # refuses all but 0s and 1s
        else:
            train = _in_classes(outputs, outputs.classes, train)
        validation, test = (one and noting_unknown(outputs.classes, one) for one in others)
    return replace(sets, train=train, validation=validation, test=test, outputs=outputs)


def with_class_weights(sets: Sets, options: TaskOptions) -> Sets:
    if (wanted := options.get("class_weight")) is None:
        return sets
    if sets.outputs.classes is None:
        raise XnnError("--class-weight applies to classes, not to regression")
    if sets.outputs.multilabel:
        raise XnnError("--class-weight applies to one target; for several, try --metric f1")
    weights = class_weights(wanted, sets.outputs.classes, sets.y, sets.train.weight)
    return replace(sets, class_weights=weights)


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


def floor_of(y: np.ndarray) -> np.ndarray:
    return np.where(y.reshape(len(y), -1).min(axis=0) >= 0, 0, -np.inf)


def with_logarithms(sets: Sets, rows: np.ndarray) -> Sets:
    """The `sets`, with each positive target learnt as its logarithm if that removes its skew."""

    def skew(values: np.ndarray) -> float:
        return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))

    def gains(y: np.ndarray) -> bool:
        own = skew(y[rows])
        return bool(y.min() > 0 and own > LEAST_SKEW and abs(skew(np.log(y[rows]))) < own / 2)

    y = sets.y.reshape(len(sets.y), -1)
    if not (logged := np.array([gains(column) for column in y.T])).any():
        return sets
    return replace(sets, outputs=replace(sets.outputs, scale=TargetScale.fit(y[rows], logged)))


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


def _positive(classes: np.ndarray, data: Dataset) -> int:
    """The place of the one of two classes that is looked for: 1, true or yes, or else the rarer."""
    if len(classes) != 2:
        return 1
    answers = [YES_OR_NO.get(str(name).casefold()) for name in classes.tolist()]
    if classes.tolist() in ([0, 1], [-1, 1]) or set(answers) == {0, 1}:
        return int(answers[0] != 1)
    return int(np.average(labels_of(data) == classes[1], weights=data.weight) <= 0.5)


def _in_classes(outputs: Outputs, classes: np.ndarray, data: Dataset) -> Dataset:
    """`data` with each label as one of the `classes`."""
    names, labels = in_common(classes, labels_of(data))
    places, is_known = find_classes(names, labels)
    if not is_known.all():
        row = int(is_known.argmin())
        raise XnnError(
            f"{data.names[row]}: the label {labels[row].item()!r} is new, but the model keeps its "
            f"{outputs}"
        )
    return replace(data, y=classes[places])
