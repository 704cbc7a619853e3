"""Examples on a device, from which any number of runs can start."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np

from xnn.arrays import as_matrix, located, on_gpu, on_host, on_its_card
from xnn.encoders import Encoder
from xnn.encoders.inputs import is_narrow, without_bins
from xnn.errors import XnnError
from xnn.maths import Array
from xnn.maths.step import Examples
from xnn.model import Inputs, Member, Model, Outputs
from xnn.model.ensemble import ON_THE_CPU
from xnn.model.member import run_network
from xnn.preprocessing import has_missing, known_mean
from xnn.training import eight_bit
from xnn.training.derivatives import check_derivatives
from xnn.training.encoded import Encoded, width_after
from xnn.training.feeds import DistortedFeed, Feed, FixedFeed
from xnn.training.initial import (
    SAMPLE_ROWS,
    fitted_parameters,
    uniform_parameters,
    with_embedding,
    with_zero_rows,
)
from xnn.training.jobs import Planned, training_job
from xnn.training.lbfgs import Lbfgs
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe, head_for
from xnn.training.run import LoopOptions, Run
from xnn.training.stochastic import Training
from xnn.training.validation import constant_loss
from xnn.training.weights import weight_column
from xnn_backends import Backend, Plain, get_backend
from xnn_backends.costs import Job
from xnn_backends.tree import leaves, map_leaves

LEAST_GPU_WORK = 2**28  # multiply-adds; the CPU does fewer in the time of a few copies and waits
SAMPLE_TARGETS = 4000
MOST_KEPT = 4  # encoded matrices, and as many matrices of targets


class Recent:
    """The last few results that threads asked for. Each is computed once."""

    def __init__(self) -> None:
        self._results: dict[Hashable, list[Any]] = {}  # a lock, then the result
        self._lock = Lock()

    def get(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            entry = self._results[key] = self._results.pop(key, [Lock()])
            if len(self._results) > MOST_KEPT:
                del self._results[next(iter(self._results))]
        with entry[0]:
            if len(entry) == 1:
                entry.append(compute())
        return entry[1]

    def peek(self, key: Hashable) -> Any:
        """The result, or None if it is not at hand."""
        entry = self._results.get(key, ())
        return entry[1] if len(entry) > 1 else None


@dataclass(eq=False)
class TrainingSet:
    """A matrix `x` as `inputs.prepare` gives it, with its labels. Threads may share one.

    Runs with the same encoder share the encoded matrix, and with the same outputs the targets.
    """

    inputs: Inputs
    x: Array
    y: np.ndarray
    backend: Backend
    weight: Any = None
    _encodings: Recent = field(init=False, default_factory=Recent)
    _targets: Recent = field(init=False, default_factory=Recent)

    def __post_init__(self) -> None:
        self.x, self.backend = located(self.x, self.backend)
        count = self.x.shape[0]
        if len(self.y) != count or not count:
            raise XnnError(f"training needs a label an example, but got {len(self.y)} for {count}")
        if self.weight is not None:
            self.weight = weight_column(self.weight, count, self.x.dtype)

    def on_device_for(
        self, runs: Callable[[], Mapping[Encoder, list[Planned]]], units: int
    ) -> "TrainingSet":
        """This set on the device for some `runs`: its own, unless that is `auto`."""

        def job() -> Job:
            planned = runs()
            if any(encoder.bags for encoder in planned):
                return ON_THE_CPU
            return training_job(planned, self.x, units)

        backend = self.backend.for_job(job)
        return self if backend is self.backend else self._on(backend)

    def _on(self, backend: Backend) -> "TrainingSet":
        placed = copy(self)
        placed.backend = backend
        return placed

    def relabelled(self, y: np.ndarray) -> "TrainingSet":
        """The same rows and encodings, with other labels."""
        other = copy(self)
        other.y, other._targets = y, Recent()
        return other

    def start(
        self,
        recipe: Recipe,
        outputs: Outputs,
        encoder: Encoder,
        origin: int | np.random.RandomState | Progress,
        options: LoopOptions,
    ) -> Run:
        """A run from a seed or from earlier progress. Validation inputs are prepared as `x` is."""
        rows = np.arange(len(self.y)) if options.rows is None else options.rows
        units, planned = outputs.units(self.y), Planned(recipe, len(rows), bool(options.validation))
        placed = self.on_device_for(lambda: {encoder: [planned]}, units)
        if placed is not self:
            return placed.start(recipe, outputs, encoder, origin, options)
        head, distortion = head_for(outputs.task, recipe.loss), recipe.distortion()
        check_derivatives(recipe, outputs.task, units)
        if head.link == "exp" and (outputs.scale is not None or (self.y < 0).any()):
            raise XnnError(f"the {head.name} loss needs targets that are unscaled and not negative")
        if encoder.bags and recipe.solver == "lbfgs":
            raise XnnError("text and sparse matrices need the solver adam or sgd, not lbfgs")

        # L-BFGS and one example a step have their own ways through a dense matrix.
        wants_dense = recipe.solver == "lbfgs" or recipe.batch_size == 1
        first_units, layout = 0 if wants_dense else (*recipe.hidden, units)[0], None
        if distortion:  # its feed encodes the images, once they are distorted
            x = self._raw()
        elif encoder.stages:
            encoded = self._encoded(encoder, first_units)
            x, layout = self._rows_of(encoded), encoded.layout
        elif eight_bit.is_worthwhile(recipe, options, x := self._raw(), units, self.backend):
            x = self._encodings.get("bytes", lambda: eight_bit.as_bytes(self.x, self.backend))
        targets, on_device = self._targets.get(
            (outputs, self.backend.xp is np), lambda: self._encode_targets(outputs)
        )
        progress = origin
        if not isinstance(progress, Progress):
            progress = self._first_progress(recipe, outputs, encoder, targets, rows, progress)

        examples = Examples(x, on_device, self.weight)
        fixed = FixedFeed(examples, options.rows, self.backend, first_units)
        feed: Feed = options.feed(fixed) if options.feed else fixed
        if distortion:
            shape: Any = self.inputs.layout and self.inputs.layout.shape
            feed = DistortedFeed(fixed, distortion, shape, encoder, progress.key, recipe.epochs)

        steps = recipe.epochs * math.ceil(feed.count / recipe.batch_size)
        step = recipe.step(outputs.task, steps, outputs.scale)
        network = step.objective.network
        if layout is not None:
            objective = replace(step.objective, network=replace(network, layout=layout))
            step = replace(step, objective=objective)
        if has_missing(targets):
            step = replace(step, objective=replace(step.objective, skips_missing=True))
        if recipe.adaptive_decay:
            sample = targets[rows[:: -(-len(rows) // SAMPLE_TARGETS)]]
            options = replace(options, constant_loss=constant_loss(step.objective, sample, units))
        if held := options.validation:
            x = located(as_matrix(held.x, self.x.dtype), self.backend)[0]
            if encoder.stages:
                x = self._rows_of(Encoded(encoder, x, self.backend, first_units))
            options = replace(options, validation=replace(held, x=x))
        member = Member(network, progress.state.parameters, encoder.stages, bags=encoder.bags)
        untrained = Model(self.inputs, (member,), replace(outputs, head=head), device=self.backend)
        if recipe.solver == "lbfgs":  # which needs the same examples in every iteration
            return Lbfgs(recipe, step, untrained, progress, options, fixed)
        return Training(recipe, step, untrained, progress, options, feed)

    def logits(
        self, encoder: Encoder, members: Sequence[Member], rows: np.ndarray
    ) -> list[np.ndarray]:
        """Each member's logits for some `rows`, from their encoded matrix if that is still kept."""
        network, units = members[0].network, len(members[0].layers[0].biases)
        work = len(rows) * sum(array.size for array in leaves(members[0].parameters))
        if self.backend.xp is not np and not on_gpu(self.x) and work < LEAST_GPU_WORK:
            return self._on(get_backend("cpu")).logits(encoder, members, rows)
        kept = self._encodings.peek(self._key(encoder, units))
        if kept is not None and kept.is_whole:
            x = map_leaves(lambda matrix: self.backend.take_rows(matrix, rows), kept.whole())
            network = replace(network, layout=kept.layout)
        elif encoder.stages:
            encoded = Encoded(encoder, self.x[rows], self.backend, units)
            x, network = self._rows_of(encoded), replace(network, layout=encoded.layout)
        else:
            x = self.x[rows]
        each = (run_network(self.backend, network, m.parameters, x, logits=True) for m in members)
        pairs = zip(members, (np.concatenate(list(parts)) for parts in each), strict=True)
        return [m.with_trend(np, z, self.x[rows]) if m.trend else z for m, z in pairs]

    def _first_progress(
        self,
        recipe: Recipe,
        outputs: Outputs,
        encoder: Encoder,
        targets: np.ndarray,
        rows: np.ndarray,
        seed: int | np.random.RandomState,
    ) -> Progress:
        """The start of a run on some `rows`, with new random parameters."""
        random = seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)
        units, bags = outputs.units(self.y), encoder.bags
        if recipe.fitted_start:
            weight = None if self.weight is None else self.weight[rows, 0].astype(float)
            weight = weight if weight is not None and weight.any() else np.ones(len(rows))
            mean = known_mean(targets[rows], weight)
            if outputs.task == "classes":
                mean = np.bincount(targets[rows, 0], weight, units) / weight.sum()
            sampled = random.permutation(rows)[: SAMPLE_ROWS if recipe.hidden else 1]
            with on_its_card(self.x):
                sample = on_host(self.x[sampled])
            stages, is_random = encoder.stages, None
            if encoder.bins_start_at_zero:
                stages, is_random = without_bins(stages)
            sample = Encoded(Encoder(stages), sample, Plain(), units=0).whole()
            head = head_for(outputs.task, recipe.loss)
            parameters = fitted_parameters(recipe, sample, mean, head, random, bags is not None)
            if is_random is not None:
                parameters = with_zero_rows(parameters, is_random)
        else:
            inputs = width_after(encoder.stages, self.x)
            parameters = uniform_parameters(recipe, inputs, units, self.x.dtype, random)
        if bags:
            parameters = with_embedding(parameters, sum(map(len, bags.arrays)), random)
        return Progress.start(recipe, parameters, random)

    def _encode_targets(self, outputs: Outputs) -> tuple[np.ndarray, Array]:
        targets = outputs.encode(self.y, self.x.dtype)
        return targets, _shared(targets, self.backend)

    def _raw(self) -> Array:
        if self.backend.xp is np:
            return self.x
        return self._encodings.get("raw", lambda: _shared(self.x, self.backend))

    def _encoded(self, encoder: Encoder, units: int) -> Encoded:
        """All of `x` as a first layer of so many `units` trains on it; 0 asks for a matrix."""

        def compute() -> Encoded:
            encoded = Encoded(encoder, self.x, self.backend, units, for_training=True)
            self._rows_of(encoded)
            return encoded

        return self._encodings.get(self._key(encoder, units), compute)

    def _key(self, encoder: Encoder, units: int) -> Hashable:
        """All that an encoded matrix depends on: its encoder, its device and its sparse form."""
        form = None if self.inputs.image_shape or not units else is_narrow(units)
        return encoder, self.backend.xp is np, form

    def _rows_of(self, encoded: Encoded) -> Any:
        """The encoded rows. Image features are slow, so they are always computed whole, once."""
        return encoded.whole() if self.inputs.image_shape else encoded.whole_or_streamed()


def _shared(x: np.ndarray, backend: Backend) -> Array:
    """The matrix `x` where many runs can all read it: on the GPU, if there is one with room."""
    placed = backend.put_rows(x)
    return placed if on_gpu(placed) else x
