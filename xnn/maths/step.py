"""One step of training: a batch's loss and gradients, then the optimizer's update."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from xnn.maths import Array, Namespace, cast_like
from xnn.maths.embedding import RowGradient
from xnn.maths.lookup import SparseInputs
from xnn.maths.losses import Loss
from xnn.maths.network import Layer, Network, Parameters
from xnn.maths.optimizers import Averaged, Rule, Tick
from xnn.maths.rows import put_rows, take_rows


class Examples(NamedTuple):
    """Matrices with one row an example.

    `x` may also be `SparseInputs`. `y` holds the wanted outputs, or is one int32 column of class
    numbers. `weight` is one column.
    """

    x: Array
    y: Array
    weight: Array | None = None


class State(NamedTuple):
    """The parameters, and a tree like them for each of the optimizer's slots."""

    parameters: Parameters
    slots: tuple[Parameters, ...]

    @classmethod
    def start(cls, xp: Namespace, optimizer: Rule, parameters: Parameters) -> "State":
        """The state before the first step."""
        shapes = [parameters] * optimizer.slot_count
        if isinstance(optimizer, Averaged):
            shapes[-1] = _with_table(parameters, None)
        return cls(parameters, _zeros_like(xp, tuple(shapes)))

    def trained(self, optimizer: Rule) -> Parameters:
        """The parameters to predict with after some steps: the moving average, if one is kept."""
        if not isinstance(optimizer, Averaged):
            return self.parameters
        embedding = self.parameters.embedding
        return _with_table(self.slots[-1], None if embedding is None else embedding.table)


@dataclass(frozen=True)
class Objective:
    """(Σ weight·loss + ½ α Σ W²) / Σ weight, over the examples of a batch.

    If it `skips_missing`, a target that is NaN adds nothing to its example's loss.
    """

    network: Network
    loss: Loss
    alpha: float = 0.0
    label_smoothing: float = 0.0
    skips_missing: bool = False

    def __call__(
        self,
        xp: Namespace,
        parameters: Parameters,
        batch: Examples,
        mask: Array,
        key: Array | None = None,
    ) -> tuple[Array, Parameters]:
        """Return the value and its gradients. The column `mask` is False on padding rows."""
        weight = xp.astype(mask, parameters.layers[0].weights.dtype)
        if batch.weight is not None:
            weight = weight * batch.weight
        total = xp.sum(weight)
        per_total = xp.where(total > 0, 1 / total, 0.0)
        share = weight * per_total

        x = batch.x
        if isinstance(x, SparseInputs) and x.embedded:  # padding is no visit to a table's rows
            x = x._replace(embedded=x.embedded.only_where(xp, mask))
        signals = self.network.forward(xp, parameters, x, key)
        y = self.targets(xp, batch.y, signals[-1].a)
        if self.skips_missing:  # the output stands in for the target, to keep every term finite
            share = share * xp.astype(~xp.isnan(y), share.dtype)
            y = xp.where(xp.isnan(y), signals[-1].a, y)
        value = xp.sum(share * cast_like(xp, share, self.loss.value(xp, signals[-1].a, y)))
        delta = share * self.network.output_delta(xp, self.loss, signals[-1], y)
        gradients = self.network.backward(xp, parameters, signals, delta)

        if self.alpha:
            penalty, layers = self.alpha * per_total, []
            for (weights, _), gradient in zip(parameters.layers, gradients.layers, strict=True):
                value = value + 0.5 * penalty * xp.sum(weights * weights)
                layers.append(Layer(gradient.weights + penalty * weights, gradient.biases))
            gradients = gradients._replace(layers=tuple(layers))
        return value, gradients

    def targets(self, xp: Namespace, y: Array, outputs: Array) -> Array:
        """The wanted outputs: class numbers become one-hot rows, smoothed if asked."""
        classes = 2
        if y.dtype == xp.int32:
            classes = outputs.shape[1]
            y = xp.astype(y == xp.arange(classes, dtype=y.dtype, device=y.device), outputs.dtype)
        if self.label_smoothing:
            y = y * (1 - self.label_smoothing) + self.label_smoothing / classes
        return y


@dataclass(frozen=True)
class Group:
    """How the arrays whose path in the tree ends in `path`, such as ".weights", are updated.

    `rate` multiplies the learning rate. With `per_fan_in`, so does 1 / √(the array's rows).
    """

    path: str
    rate: float = 1.0
    per_fan_in: bool = False
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Step:
    """A pure function from a state and a batch to the next state and the batch's loss."""

    objective: Objective
    optimizer: Rule
    groups: tuple[Group, ...] = ()
    ignores_padding: ClassVar[bool] = True  # so the plain loop may leave it out

    def __call__(
        self, xp: Namespace, state: State, batch: Examples, mask: Array, tick: Tick
    ) -> tuple[State, Array]:
        loss, gradients = self.objective(xp, state.parameters, batch, mask, tick.key)
        parameters, *slots = self._update(xp, tick, "", gradients, state.parameters, *state.slots)
        return State(parameters, tuple(slots)), loss

    def _update(self, xp: Namespace, tick: Tick, path: str, gradient: Any, *trees: Any) -> Any:
        """The next values of `trees`: one branch of the parameters, then that of each slot."""
        if gradient is None:
            return trees
        if isinstance(gradient, RowGradient):
            return self._update_rows(xp, tick, path, gradient, *trees)
        if isinstance(gradient, tuple):
            paths = [
                f"{path}.{name}" for name in getattr(gradient, "_fields", range(len(gradient)))
            ]
            branches = zip(paths, gradient, *trees, strict=True)
            updated = zip(*(self._update(xp, tick, *branch) for branch in branches), strict=True)
            return map(getattr(gradient, "_make", tuple), updated)
        (w, *slots), rate = trees, 1.0
        for group in self.groups:
            if path.endswith(group.path):
                rate *= group.rate / (w.shape[0] ** 0.5 if group.per_fan_in else 1)
                if group.weight_decay:
                    strength = tick.rate if tick.decay is None else tick.rate * tick.decay
                    w = w * (1 - strength * group.weight_decay)
        tick = tick if rate == 1 else tick._replace(rate=tick.rate * rate)
        w, moved = self.optimizer.update(xp, w, gradient, tuple(slots), tick)
        return w, *moved

    def _update_rows(
        self, xp: Namespace, tick: Tick, path: str, gradient: RowGradient, *tables: Array
    ) -> tuple[Array, ...]:
        """Update the rows of a table, and of its slots, that the batch visited. Others stay.

        A moving average would change every row in every step, so a table has none.
        """
        if isinstance(self.optimizer, Averaged):
            if tables[-1] is not None:
                raise ValueError("an embedding's table has no average: begin from `State.start`")
            unaveraged = replace(self, optimizer=self.optimizer.optimizer)
            return *unaveraged._update_rows(xp, tick, path, gradient, *tables[:-1]), None
        olds = [take_rows(xp, table, xp.maximum(gradient.rows, 0)) for table in tables]
        news = self._update(xp, tick, path, gradient.values, *olds)
        pairs = zip(tables, news, strict=True)
        return tuple(put_rows(xp, table, gradient.rows, new) for table, new in pairs)


def _zeros_like(xp: Namespace, tree: Any) -> Any:
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(_zeros_like(xp, branch) for branch in tree)
    return None if tree is None else xp.zeros_like(tree)


def _with_table(parameters: Parameters, table: Array | None) -> Parameters:
    if parameters.embedding is None:
        return parameters
    return parameters._replace(embedding=parameters.embedding._replace(table=table))
