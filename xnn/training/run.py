"""The training loop that every command and estimator shares."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from xnn.errors import DivergenceError, XnnError
from xnn.maths import Array
from xnn.maths.network import Layer
from xnn.maths.noise import scramble
from xnn.maths.optimizers import Tick
from xnn.maths.schedules import SCHEDULES
from xnn.maths.step import Examples, Step
from xnn.model import NotFiniteError
from xnn.training import span
from xnn.training.kept import KeptLoop
from xnn.training.progress import Progress
from xnn.training.recipe import Recipe
from xnn_backends import Backend, in_batches
from xnn_backends.tree import leaves, map_leaves

ORDER_ROWS = 2**20  # the most row numbers to prepare for several epochs at once
MANY = 10  # not the true number of runs, on which the bits of one must not depend


class Training:
    """Takes `progress` forward over the examples. Iterate to run it.

    Iterating yields the fraction done several times a second. At each yield the caller may take a
    `snapshot`, or stop. The options:

    - `rows` numbers the examples to train on, in their first order. The data is not copied.
    - `score(layers)` judges each epoch on validation data, higher being better.
    - `inputs(epoch)` gives fresh inputs for each epoch, such as distorted images.
    - `each_epoch` yields after every epoch, however short. `resumable` promises that a run resumed
      from any snapshot ends with the same bits. `open_ended` says that more runs will follow,
      and they may share a `kept` loop. `one_of_many` says that others will share its program.
    - A step divides by its batch's total weight, which cancels the weight of a lone example. So
      with batches of one, the weight scales the rate and the loss, if `weighted_rates` is on.
    """

    def __init__(
        self,
        recipe: Recipe,
        step: Step,
        examples: Examples,
        progress: Progress,
        backend: Backend,
        *,
        rows: np.ndarray | None = None,
        score: Callable[[tuple[Layer, ...]], float] | None = None,
        inputs: Callable[[int], Array] | None = None,
        each_epoch: bool = False,
        resumable: bool = False,
        open_ended: bool = False,
        one_of_many: bool = False,
        kept: KeptLoop | None = None,
        weighted_rates: bool = True,
    ) -> None:
        self.recipe, self.step, self.progress, self.backend = recipe, step, progress, backend
        self._score, self._inputs, self._inputs_epoch = score, inputs, -1
        self._each_epoch = each_epoch or score is not None or inputs is not None
        self._rows = np.arange(examples.x.shape[0]) if rows is None else rows
        self._count = len(self._rows)
        self._batch = min(recipe.batch_size, self._count)
        self._epoch_steps = -(-self._count // self._batch)
        self._dtype = progress.state.layers[0].weights.dtype
        self._pending: list[Array] = []  # step losses that are still on the device
        self._lone_weights = None
        if weighted_rates and self._batch == 1 and examples.weight is not None:
            self._lone_weights = examples.weight[:, 0] / examples.weight[self._rows].mean()

        state, self._span = progress.state, None
        unwatched = not (self._each_epoch or resumable or open_ended or progress.steps)
        if unwatched and span.repays(recipe, examples.x, state):
            self._span = span.Span(examples.x, state)
            state, examples = self._span.state, examples._replace(x=self._span.x)
        self._examples: Examples = map_leaves(backend.put_rows, examples)
        runs = math.inf if open_ended else MANY if one_of_many else 1
        steps = runs * recipe.epochs * self._epoch_steps
        make_loop = backend.loop if kept is None else partial(kept.loop, backend)
        self._loop = make_loop(step, state, self._examples, self._ticks(0), self._batch, steps)

    def __iter__(self) -> Iterator[float]:
        progress, epochs = self.progress, self.recipe.epochs
        while progress.epoch < epochs and not progress.converged:
            if self._epoch_steps > self._loop.pace or self._steps_into_epoch():
                self._run_part_of_an_epoch()
            else:
                self._run_whole_epochs()
            yield (progress.epoch + self._steps_into_epoch() / self._epoch_steps) / epochs

    def snapshot(self) -> Progress:
        """Bring `progress` up to date with the device, and return it."""
        state = map_leaves(self.backend.get, self._loop.read())
        if not all(np.isfinite(array).all() for array in leaves(state.layers)):
            raise self._diverged()
        self._collect_losses()
        self.progress.state = self._span.lift(state) if self._span else state
        return self.progress

    def layers(self) -> tuple[Layer, ...]:
        """The layers to keep: the best on validation data if there is any, else the latest."""
        return self.snapshot().best_layers or self.progress.state.layers

    def _run_whole_epochs(self) -> None:
        """Run, in one call, as many epochs as can pass before any decision may be due."""
        recipe, progress = self.recipe, self.progress
        epochs = min(
            recipe.epochs - progress.epoch,
            self._loop.pace // self._epoch_steps,
            1 if self._each_epoch or recipe.schedule == "invscaling" else ORDER_ROWS // self._count,
            recipe.epochs if recipe.patience is None else recipe.patience + 1 - progress.stale,
        )
        orders = [in_batches(self._next_order(), self._batch) for _ in range(max(epochs, 1))]
        losses = self.backend.get(self._run(np.concatenate(orders)))
        self._finish_epochs(losses.reshape(len(orders), -1))

    def _run_part_of_an_epoch(self) -> None:
        done, progress = self._steps_into_epoch(), self.progress
        order = progress.order if done and progress.order is not None else self._next_order()
        rows = order[done * self._batch : (done + self._loop.pace) * self._batch]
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
            progress.order = self._rows.astype(np.int32)
        if self.recipe.shuffle and self._epoch_steps > 1:
            progress.order = progress.order[progress.random.permutation(self._count)]
        return progress.order

    def _run(self, order: np.ndarray) -> Array:
        """Take the steps in `order`, and return their losses."""
        if self._inputs is not None and self._inputs_epoch != self.progress.epoch:
            self._inputs_epoch = self.progress.epoch
            x = self.backend.put_rows(self._inputs(self._inputs_epoch))
            self._examples = self._examples._replace(x=x)
        ticks = self._ticks(len(order))
        if self._lone_weights is None:
            losses = self._loop.run(self._examples, order, ticks)
        else:
            weights = self._lone_weights[order[:, 0]]
            ticks = ticks._replace(rate=ticks.rate * weights)
            losses = self._loop.run(self._examples, order, ticks) * self.backend.put(weights)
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
        return Tick(rates.astype(self._dtype), numbers.astype(self._dtype), keys)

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
            progress.judge(recipe, -loss if self._score is None else self._validate(self._score))

    def _validate(self, score: Callable[[tuple[Layer, ...]], float]) -> float:
        progress = self.snapshot()
        try:
            progress.scores.append(score(progress.state.layers))
        except NotFiniteError:
            raise self._diverged() from None
        if progress.scores[-1] > progress.best:
            progress.best_layers = progress.state.layers
        return progress.scores[-1]

    def _diverged(self) -> XnnError:
        advice = f"Lower the learning rate (now {self.progress.rate:g}), or scale"
        return divergence(self.backend, self._examples, advice)


def divergence(backend: Backend, examples: Examples, advice: str = "Scale") -> XnnError:
    """The error for a run that is no longer finite. Bad data ends up so too, so look for it now."""
    if not np.all(backend.get(backend.map(_finite_rows, None, examples))):
        return XnnError("the training data contains NaN or infinity")
    return DivergenceError(
        f"training diverged: the loss or the weights are no longer finite. {advice} the inputs "
        "and targets to about ±1"
    )


def _finite_rows(xp: Array, _: None, examples: Examples) -> Array:
    zeros = [xp.astype(part, examples.x.dtype) * 0.0 for part in leaves(examples)]
    return xp.isfinite(sum(xp.sum(part, axis=1, keepdims=True) for part in zeros))
