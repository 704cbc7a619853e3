"""Training by batches, with SGD or Adam."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from xnn.errors import NotFiniteError, XnnError
from xnn.maths import Array
from xnn.maths.noise import scramble
from xnn.maths.optimizers import Tick
from xnn.maths.schedules import SCHEDULES
from xnn.maths.step import Examples, State
from xnn.training import blocks, eight_bit, span
from xnn.training.progress import EarlierEpoch, Progress
from xnn.training.run import Run
from xnn_backends import Loop, in_batches
from xnn_backends.tree import leaves, map_leaves

ORDER_ROWS = 2**20  # the most row numbers to prepare for several epochs at once
UNMEASURED_LOSS = 0.25  # the relative loss that is assumed until it is measured
PARTS = 5  # of a run; between them the weight decay adapts, and the parameters may be kept
# How many runs are taken to share a compiled program. It is fixed, so that whether a run is
# compiled, and hence its bits, never depend on how many other runs there are.
ASSUMED_RUNS = 10


class Training(Run):
    """A run that yields several times a second."""

    def __post_init__(self) -> None:
        super().__post_init__()
        recipe, progress, options, feed = self.recipe, self.progress, self.options, self.feed
        self._count, validation = feed.count, options.validation
        self._batch = min(recipe.batch_size, self._count)
        self._epoch_steps = -(-self._count // self._batch)
        self._each_epoch = bool(options.each_epoch or validation or feed.varies)
        self._interval = validation.every if validation else 1
        self._pauses = []  # the epochs that end each of the `PARTS` but the last
        if recipe.adaptive_decay or options.keeps_epochs:
            self._pauses = sorted({recipe.epochs * n // PARTS for n in range(1, PARTS)} - {0})
        self._pending: list[Array] = []  # step losses that are still on the device
        if validation and progress.best_parameters and math.isnan(progress.best):
            progress.best = self._measure(validation, progress.best_parameters).metric or 0

        examples, state, self.span = self._fetch_epoch(), progress.state, None
        is_observed = self._each_epoch or self._pauses or options.resumable or options.kept
        if not (is_observed or progress.steps) and span.is_worthwhile(recipe, examples.x, state):
            self.span = span.Span(examples.x, state)
            state, examples = self.span.state, examples._replace(x=self.span.x)
        self._examples: Examples = map_leaves(self.backend.put_rows, examples)
        self.loop = self._make_loop(state)

    def _fetch_epoch(self) -> Examples:
        """The feed's examples for this epoch. Their weights are noted, if they scale the rates."""
        self._fetched_epoch, self._lone_weights = self.progress.epoch, None
        examples, rows = self.feed.epoch(self._fetched_epoch), self.feed.rows
        if self.options.weighted_rates and self._batch == 1 and examples.weight is not None:
            weights = examples.weight[:, 0]
            self._lone_weights = weights / (weights if rows is None else weights[rows]).mean()
        return examples

    def _make_loop(self, state: State) -> Loop:
        recipe, backend, examples = self.recipe, self.backend, self._examples
        in_bytes = isinstance(examples.x, np.ndarray) and examples.x.dtype == np.uint8
        step: Any = eight_bit.FromBytes(self.step) if in_bytes else self.step
        job = step, state, examples, self._ticks(0)
        if kept := self.options.kept:
            return kept.loop(backend, *job, self._batch, math.inf)
        runs = ASSUMED_RUNS if self.options.one_of_many else 1
        steps = runs * recipe.epochs * self._epoch_steps
        if self._batch == 1:
            size = blocks.block_size(recipe, self.step, state, examples, backend, steps)
            if size > 1:
                return blocks.BlockLoop(backend, *job, size, self._count)
        return backend.loop(*job, self._batch, steps)

    def __iter__(self) -> Iterator[float]:
        progress, epochs = self.progress, self.recipe.epochs
        while progress.epoch < epochs and not progress.converged:
            if self.feed.streams or self._epoch_steps > self.loop.pace or self._steps_into_epoch():
                self._run_part_of_an_epoch()
            else:
                self._run_whole_epochs()
            done = (progress.epoch + self._steps_into_epoch() / self._epoch_steps) / epochs
            self._report(done)
            yield done

    def snapshot(self) -> Progress:
        state = self.loop.snapshot()
        if not all(np.isfinite(array).all() for array in leaves(state.parameters)):
            raise self._diverged()
        self._collect_losses()
        self.progress.state = self.span.lift(state) if self.span else state
        return self.progress

    def _run_whole_epochs(self) -> None:
        """Run, in one call, as many epochs as can pass before any decision may be due."""
        recipe, progress = self.recipe, self.progress
        epochs = min(
            recipe.epochs - progress.epoch,
            self.loop.pace // self._epoch_steps,
            1 if recipe.schedule == "invscaling" else ORDER_ROWS // self._count,
            self._interval - progress.epoch % self._interval if self._each_epoch else recipe.epochs,
            recipe.epochs if recipe.patience is None else recipe.patience + 1 - progress.stale,
            *(end - progress.epoch for end in self._pauses if end > progress.epoch),
        )
        orders = [in_batches(self._next_order(), self._batch) for _ in range(max(epochs, 1))]
        losses = self.backend.get(self._run(np.concatenate(orders)))
        self._finish_epochs(losses.reshape(len(orders), -1))

    def _run_part_of_an_epoch(self) -> None:
        done, progress = self._steps_into_epoch(), self.progress
        start, end = done * self._batch, (done + self.loop.pace) * self._batch
        if self.feed.streams:
            rows = np.arange(start, min(end, self._count))
        else:
            order = progress.order if done and progress.order is not None else self._next_order()
            rows = order[start:end]
        self._pending.append(self._run(in_batches(rows, self._batch)))
        if self._steps_into_epoch() == self._epoch_steps:
            self._collect_losses()
            losses, progress.step_losses = progress.step_losses, np.empty(0)
            self._finish_epochs(losses[None, :])

    def _steps_into_epoch(self) -> int:
        return len(self.progress.step_losses) + sum(part.shape[0] for part in self._pending)

    def _collect_losses(self) -> None:
        parts = [self.progress.step_losses, *map(self.backend.get, self._pending)]
        self.progress.step_losses, self._pending = np.concatenate(parts), []

    def _next_order(self) -> np.ndarray:
        progress = self.progress
        if progress.order is None:
            progress.order = np.arange(self._count, dtype=np.int32)
        if self.recipe.shuffle and self._epoch_steps > 1:
            progress.order = progress.order[progress.random.permutation(self._count)]
        return progress.order

    def _run(self, order: np.ndarray) -> Array:
        """Take the steps in `order`, and return their losses."""
        if self.feed.varies and self._fetched_epoch != self.progress.epoch:
            self._examples = map_leaves(self.backend.put_rows, self._fetch_epoch())
        if (rows := self.feed.rows) is not None:
            order = np.where(order < 0, order, rows[order].astype(np.int32))
        ticks = self._ticks(len(order))
        if self._lone_weights is None:
            losses = self.loop.run(self._examples, order, ticks)
        else:
            weights = self._lone_weights[order[:, 0]]
            ticks = ticks._replace(rate=ticks.rate * weights)
            with self.backend.working():
                losses = self.loop.run(self._examples, order, ticks) * self.backend.put(weights)
        self.progress.steps += len(order)
        return losses

    def _ticks(self, count: int) -> Tick:
        """The rate, number and noise key of each of the next `count` steps."""
        recipe, progress = self.recipe, self.progress
        numbers = np.arange(progress.steps + 1, progress.steps + count + 1)
        rates = np.full(count, float(progress.rate))
        if recipe.schedule in SCHEDULES:
            first = progress.epoch * self._epoch_steps + self._steps_into_epoch()
            done = np.arange(first, first + count) / (recipe.epochs * self._epoch_steps)
            rates *= SCHEDULES[recipe.schedule](np, done)
        keys = numbers.astype(np.uint32)
        if recipe.dropout:
            keys = scramble(scramble(keys) + progress.key)
        dtype = self.untrained.dtype
        decay = None
        if recipe.adaptive_decay:  # what cannot be explained is noise, which calls for decay
            loss = UNMEASURED_LOSS if progress.relative_loss == math.inf else progress.relative_loss
            decay = np.full(count, math.sqrt(min(loss, 1)), dtype)
        return Tick(rates.astype(dtype), numbers.astype(dtype), keys, decay)

    def _finish_epochs(self, step_losses: np.ndarray) -> None:
        """Record some epochs, given a row of step losses for each, and act on how they went."""
        recipe, progress = self.recipe, self.progress
        sizes = np.full(self._epoch_steps, float(self._batch))
        sizes[-1] = self._count - self._batch * (self._epoch_steps - 1)
        if not np.isfinite(step_losses).all():
            raise self._diverged()
        for loss in ((step_losses * sizes).sum(axis=1) / self._count).tolist():
            progress.epoch += 1
            progress.seen += self._count
            progress.losses.append(loss)
            if recipe.schedule == "invscaling":
                progress.rate = recipe.rate / (progress.seen + 1) ** recipe.power_t
            if progress.epoch % self._interval == 0 or progress.epoch == recipe.epochs:
                progress.monitor(recipe, self._epoch_metric(loss))
            if progress.epoch in self._pauses:
                self._pause(loss)

    def _pause(self, loss: float) -> None:
        """End one of the `PARTS`. Without validation, the decay follows the training `loss`."""
        progress, options = self.progress, self.options
        if options.constant_loss and not options.validation:
            progress.relative_loss = abs(loss / options.constant_loss)
        if options.keeps_epochs:
            progress.earlier += (EarlierEpoch(progress.epoch, self.snapshot().latest(self.recipe)),)

    def _epoch_metric(self, loss: float) -> float:
        """What decides when to stop: the validation's metric if it has one, else the loss."""
        validation = self.options.validation
        try:
            metric = self._validate(validation) if validation else None
        except NotFiniteError:
            raise self._diverged() from None
        return -loss if metric is None else metric

    def _diverged(self) -> XnnError:
        advice = f"Lower the learning rate (now {self.progress.rate:g}), or scale"
        return self._divergence(None if self.feed.streams else self._examples, advice)
