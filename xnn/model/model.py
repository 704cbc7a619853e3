"""The one model that commands, sweeps, exercises and estimators all make."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from xnn.arrays import is_sparse, located, on_gpu, on_host, on_its_card
from xnn.errors import XnnError
from xnn.files import StrPath, write_atomically
from xnn.maths import Array, Namespace
from xnn.maths.activations import Activation
from xnn.model import drift
from xnn.model.checks import check_parts_fit
from xnn.model.container import VERSION, pack, reading_tensors
from xnn.model.ensemble import Ensemble, weighted_mean
from xnn.model.forecaster import Forecaster
from xnn.model.gradients import input_gradients
from xnn.model.inputs import warn_of
from xnn.model.intervals import margins
from xnn.model.member import refuse_faults, rows_in_a_part
from xnn.model.metrics import score
from xnn.model.outputs import abridged, or_blank
from xnn.model.predictions import Predictions, labels_only
from xnn.model.ranges import warn_if_far_outside
from xnn.model.serialization import UNSAVED, deserialize, serialize
from xnn.model.shares import forecast_shares, shares
from xnn.model.stack import FEW_ROWS, Stacked
from xnn.options import Data
from xnn.upgrade import pickles
from xnn.upgrade.files import migrate
from xnn_backends import Backend
from xnn_backends.base import concatenate
from xnn_backends.devices import Auto
from xnn_data import Dataset, input_columns

ANSWERS = "predicted", "low", "high"

P = ParamSpec("P")
T = TypeVar("T")


def _on_the_card_of_the_data(
    method: Callable[Concatenate["Model", Any, P], T],
) -> Callable[Concatenate["Model", Any, P], T]:
    """Run a method with the data's GPU as the current one, on which CuPy computes."""

    @wraps(method)
    def on_card(model: "Model", data: Data, *arguments: P.args, **keywords: P.kwargs) -> T:
        with on_its_card(data):
            return method(model, data, *arguments, **keywords)

    return on_card


@dataclass(frozen=True, eq=False, repr=False)
class Model(Ensemble):
    """Data goes through the `inputs`, each of the `members`, their mean, and the `outputs`.

    `data` is a path, a `Dataset`, a pandas, Polars or Arrow table, a record such as
    `{"rooms": 3}`, a list of records, or an array. Arrays on a GPU
    give results on that GPU, unless the `device` is the CPU.
    `metadata` is saved with the model, and may be anything JSON holds.
    `summary` describes the `xnn.train` call that made the model. A file keeps its scores, its
    split, its number of rows and its release.
    """

    device: str | Backend = field(default="auto", metadata=UNSAVED)
    summary: dict[str, Any] = field(default_factory=dict, metadata=UNSAVED)
    html: str | None = field(default=None, metadata=UNSAVED)  # that summary, for a notebook
    # Called with each column whose drift is warned of.
    on_drift: Callable[[drift.Moved], None] | None = field(default=None, metadata=UNSAVED)

    def to_plain(self) -> dict[str, Any]:
        """The content of the model's file, which a pickle holds in place of xnn's classes."""
        content, tensors = serialize(self, for_pickle=True)
        return {"version": VERSION, "content": content, "tensors": tensors}

    def __reduce__(self) -> tuple[Any, ...]:
        # A back end holds locks and machine code, so only its name is pickled.
        device = self.device
        name = "auto" if isinstance(device, Auto) else getattr(device, "name", device)
        summary = dict(self.summary)
        if "notes" in summary:  # the readers' notes have classes of their own
            summary["notes"] = list(map(str, summary["notes"]))
        return from_plain, (self.to_plain(), name, summary, self.html)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle from an earlier release has a state."""
        plain = pickles.plain_model(vars(self) | state)
        model = from_plain(plain, state["device"], state.get("summary"), state.get("html"))
        object.__setattr__(self, "__dict__", vars(model))

    def __copy__(self) -> "Model":
        return replace(self)

    def _repr_html_(self) -> str | None:
        return self.html

    def __repr__(self) -> str:
        inputs, structures = str(self.inputs), [member.structure for member in self.all_members]
        if self.inputs.schema and not self.inputs.image_shape:
            names = list({column.source: 0 for column in input_columns(self.inputs.schema)})
            shown = abridged([name[:20] for name in names], 6)
            inputs = f"a table of {len(names):,} columns ({shown})"
        members = ", ".join(f"{structures.count(one)} x {one}" for one in dict.fromkeys(structures))
        return f"Model(\n  inputs: {inputs}\n  members: {members}\n  outputs: {self.outputs}\n)"

    @_on_the_card_of_the_data
    def predict(self, data: Data, history: Data | None = None) -> Array:
        """Each example's class, its row of 0s and 1s if multilabel, or its values.

        A digit model gives a blank picture -1, or "blank" among text classes. A model of series
        reads any newer `history` too, as `with_history` describes.
        """
        if (model := self.with_history(history)).forecaster:
            return model.forecasts(data)[:, 0]
        x, classes = self._matrix(data), self.classes
        xp, parts = self._namespace(x), self.decoded(x)
        if classes is None:
            return _squeezed(concatenate(xp, parts, x.shape[0]))
        choices = concatenate(xp, (self.outputs.choose(xp, part) for part in parts), x.shape[0])
        if self.outputs.multilabel:
            return choices
        if on_gpu(choices) and classes.dtype.kind in "biuf":  # a GPU holds no text
            return xp.asarray(classes)[choices]
        predicted = classes[on_host(choices)]
        return or_blank(predicted, x.any(axis=1)) if self.inputs.digits else predicted

    @_on_the_card_of_the_data
    def predict_proba(self, data: Data) -> Array:
        """Each example's probabilities, one column a class. Rows sum to 1 unless multilabel."""
        if self.classes is None:
            raise XnnError("a regression model predicts values, not probabilities")
        x = self._matrix(data)
        return concatenate(self._namespace(x), self.decoded(x), x.shape[0])

    @_on_the_card_of_the_data
    def predict_interval(
        self, data: Data, coverage: float = 0.9, history: Data | None = None
    ) -> tuple[Array, Array]:
        """Lower and upper bounds between which that share of a regression's true values should lie.

        They come from the errors on held-out rows of the same kind: familiar ones, later dates or
        new groups. They are wider for rows like those that had large errors, and where an input
        lies outside its training range.
        """
        margins(self.outputs.residuals, coverage)  # refuses what it must before any data is read
        if (model := self.with_history(history)).forecaster:
            _, low, high = model.forecasts(data, coverage).T
            return low, high
        x = self._matrix(data)
        xp = self._namespace(x)
        parts = (self.bounds(xp, *part, coverage) for part in self._parts(x))
        low, high = concatenate(xp, parts, x.shape[0])
        return _squeezed(low), _squeezed(high)

    def forecast(
        self, horizon: int | None = None, history: Data | None = None, coverage: float = 0.9
    ) -> dict[str, np.ndarray]:
        """The next periods of each series, as columns: the keys, the time, predicted, low, high."""
        model = self.with_history(history)
        forecaster = model._forecaster()
        horizon = forecaster.horizon if horizon is None else horizon
        if not isinstance(horizon, int | np.integer) or horizon < 1:
            raise XnnError(f"the horizon must be a whole number of at least 1, not {horizon!r}")
        columns, rows = forecaster.future(self.inputs, horizon)
        answers = dict(zip(ANSWERS, model.forecasts(rows, coverage).T, strict=True))
        return {f"{n} (kept)" if n in ANSWERS else n: x for n, x in columns.items()} | answers

    def with_history(self, history: Data | None) -> "Model":
        """The model that knows these further rows of its series, with their targets.

        Nothing is trained. A row is answered only from the values before its own time.
        """
        if history is None:
            return self
        forecaster = self._forecaster()
        warn_of((data := self.inputs.read(history, labelled=True)).notes)
        return replace(self, forecaster=forecaster.including(data, self.inputs))

    def forecasts(self, data: Data, coverage: float | None = None) -> np.ndarray:
        """A model of series' answers as a column; with a `coverage`, then the interval's ends."""
        parts = []
        for rows, mean, series in self._series_parts(data):
            ends = self.bounds(np, rows, mean, coverage) if coverage is not None else ()
            others = np.hstack([self.answers(np, rows, mean), *ends])
            parts.append(self._forecaster().revised(series, rows, others, coverage or 0.9))
        return np.concatenate(parts)

    def _series_parts(self, data: Data) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The `_parts` of `data` on the host, each with the number of each row's series."""
        keys = self._forecaster().history.keys
        if not keys.columns:
            x = self.inputs.rows(data)
            series, start = np.zeros(x.shape[0], np.int64), 0
        else:
            if not (isinstance(data, Dataset) and data.schema == self.inputs.schema):
                warn_of((data := self.inputs.read(data)).notes)
            x, series, start = data.rows, keys.including(data)[1], 0
        for rows, mean in self._parts(on_host(x) if on_gpu(x) else x):
            yield rows, mean, series[start : (start := start + len(rows))]

    def _forecaster(self) -> Forecaster:
        if self.forecaster is None:
            raise XnnError(
                "this model does not read the past of any series, so it takes no history and "
                "needs the rows to predict: train with --horizon for one that does"
            )
        return self.forecaster

    @_on_the_card_of_the_data
    def input_gradients(self, data: Data) -> np.ndarray:
        """Each value's or probability's derivative by each numeric input, in the data's own units.

        The shape is (rows, outputs, numeric columns), and `inputs.amounts` names those columns.
        A column that had only two values gives the slope from one to the other.
        """
        for rows, _, series in self._series_parts(data) if self.forecaster else ():
            if len(self._forecaster().locate(series, rows)[0]):
                raise XnnError(
                    "a forecast has no gradients: use explain, or train with --horizon 0"
                )
        return input_gradients(self, self.inputs.rows(data), self.device)

    @_on_the_card_of_the_data
    def explain(self, data: Data) -> np.ndarray:
        """Each source column's share of each value or probability, as estimated Shapley values.

        The shape is (rows, outputs, source columns), and `inputs.sources` names those columns. A
        row's shares add up to its answer less that for a typical row, which is a constant.
        """
        if self.inputs.image_shape:
            raise XnnError("a model of pictures has no columns to explain its answers by")
        if self.forecaster:
            each = self._series_parts(data)
            return np.concatenate([forecast_shares(self, x, n, self.device) for x, _, n in each])
        x = self.inputs.rows(data)
        parts = (rows for rows, _ in self._parts(on_host(x) if on_gpu(x) else x))
        return concatenate(np, (shares(self, rows, self.device) for rows in parts), x.shape[0])

    @_on_the_card_of_the_data
    def score(self, data: Data, y: Any = None, weight: Any = None) -> float:
        """The accuracy, or R² for regression. Without `y`, the labels are those in `data`."""
        if y is None:
            warn_of((labelled := self.inputs.read(data, labelled=True)).notes)
            return score(self.predictions(labelled, weight))
        x, y = self.forecasts(data) if self.forecaster else self._matrix(data), on_host(y)
        if len(y) != x.shape[0]:
            raise XnnError(f"there are {len(y):,} labels for {x.shape[0]:,} examples")
        parts = [x] if self.forecaster else map(on_host, self.decoded(x))
        return score(Predictions.gather(labels_only(y), self.outputs, parts, weight))

    def predictions(self, data: Dataset, weight: Any = None) -> Predictions:
        """The predictions for examples that `inputs.read` gave, beside any labels."""
        parts = [self.forecasts(data)] if self.forecaster else self.decoded(data.rows)
        return Predictions.gather(data, self.outputs, parts, weight)

    def predictions_from(self, data: Dataset, logits: Sequence[np.ndarray]) -> Predictions:
        """The predictions for `data`, given each member's logits for it."""
        with np.errstate(over="ignore"):
            each = ((z if self.averages_logits else self.link.forward(np, z),) for z in logits)
            decoded = self.decode(np, self.activate(np, *weighted_mean(self.members, each)))
        if (exposure := self.inputs.exposure_of(data)) is not None:
            decoded = decoded * exposure[:, None]
        if self.inputs.digits and data.image_shape:
            decoded = decoded * data.rows[:].any(axis=1, keepdims=True)
        return Predictions.gather(data, self.outputs, [decoded])

    def frames(self, pictures: Any) -> np.ndarray:
        """What a digit model's networks see: 28 x 28 grey levels for each picture, in a row."""
        if not self.inputs.digits:
            raise XnnError("only a model of digits redraws its pictures as frames")
        return self.inputs.matrix(pictures)

    def save(self, path: StrPath) -> None:
        """Write a safetensors file that `xnn.load` reads."""
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of that file."""
        return pack("model", *serialize(self))

    def forward(self, x: Array) -> Iterator[Array]:
        """The output layer's values for a matrix from `inputs`, some rows at a time."""
        return (self.activate(self._namespace(x), mean) for _, mean in self._parts(x))

    def _parts(self, x: Array) -> Iterator[tuple[Array, Array]]:
        """Some prepared rows of `x` at a time, and the members' mean outputs or logits for them."""
        if (few := self._few_rows(x)) is not None:
            yield few
            return
        x, backend = located(x, self.device)
        backend = backend.for_job(lambda: self.job(x.shape))
        xp, count = self._namespace(x), x.shape[0]
        length = rows_in_a_part(self.members[0], x)
        calls = -(-count // length) * len(self.members)
        compared, sample = drift.compared_rows(count if self.distributions else 0), []
        for start, rows in self.inputs.parts(xp, x, length, self.dtype, backend):
            warn_if_far_outside(self.inputs, rows)
            if len(compared) and not is_sparse(rows):
                first, last = np.searchsorted(compared, [start, start + rows.shape[0]])
                sample.append(on_host(rows[compared[first:last] - start]))
            outputs, faults = self.run(xp, backend, rows, calls)
            refuse_faults(faults, start)
            if sample and start + length >= count:
                for moved in self.moved_columns(np.concatenate(sample)):
                    warn_of([moved.caution(self.inputs.columns[moved.place])])
                    if self.on_drift:
                        self.on_drift(moved)
            yield rows, outputs

    def _few_rows(self, x: Array) -> tuple[np.ndarray, np.ndarray] | None:
        """The one part of `_parts`, if `x` is a few rows of a table that stacked members answer.

        It is None too if a row is not finite, so that the usual way can name that row.
        """
        if not 0 < x.shape[0] <= FEW_ROWS or on_gpu(x) or is_sparse(x) or not self._stacked:
            return None
        with np.errstate(all="ignore"):
            [(_, rows)] = self.inputs.parts(np, x, FEW_ROWS, self.dtype)
            mean = self._stacked.logits(rows)
        if np.count_nonzero(np.isinf(rows)) or not math.isfinite(mean.sum()):
            return None
        warn_if_far_outside(self.inputs, rows)
        return rows, mean

    @cached_property
    def _stacked(self) -> Stacked | None:
        is_stackable = self.averages_logits and not self.inputs.image_shape
        is_dense = all(member.parameters.embedding is None for member in self.all_members)
        return Stacked(self) if is_stackable and is_dense else None

    def decoded(self, x: Array) -> Iterator[Array]:
        """The `answers` for `x`, a part at a time. A blank picture's probabilities are all 0."""
        start = 0
        for rows, mean in self._parts(x):
            part = self.answers(self._namespace(x), rows, mean)
            if self.inputs.digits:
                part = part * x[start : start + len(part)].any(axis=1, keepdims=True)
            start += part.shape[0]
            yield part

    def _namespace(self, x: Array) -> Namespace:
        return located(x, self.device)[1].xp if on_gpu(x) else np

    def _matrix(self, data: Data) -> Array:
        if (row := self.inputs.single_row(data)) is not None:
            return row
        x = self.inputs.rows(data)
        return located(x, self.device)[0] if on_gpu(x) else x


def _squeezed(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


def load(
    path: StrPath, device: str | Backend = "auto", *, activations: Collection[Activation] = ()
) -> Model:
    """Read a saved model. If it uses activations of your own, pass them in `activations`."""
    with reading_tensors(path, "model") as (description, tensors):
        model = deserialize(Model, description, tensors, activations)
        check_parts_fit(model)
    return replace(model, device=device, summary=dict(model.training))


def from_plain(
    plain: dict[str, Any],
    device: str | Backend = "auto",
    summary: dict[str, Any] | None = None,
    html: str | None = None,
) -> Model:
    """The inverse of `Model.to_plain`. Pickles call it, so its name and arguments are fixed."""
    if plain["version"] > VERSION:
        raise XnnError("this model was pickled by a later xnn; update xnn")
    tensors = plain["tensors"]
    content = migrate("model", plain["content"], tensors, range(plain["version"], VERSION))
    model = deserialize(Model, content, tensors, plain.get("custom", ()))
    return replace(model, device=device, summary=summary or {}, html=html)


from_plain.__module__ = "xnn.model"  # the public name, by which pickles know it
