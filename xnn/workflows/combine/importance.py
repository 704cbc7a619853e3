"""Which columns matter: how much worse held-out predictions get when one is shuffled.

This is slow, so a `LazySummary` computes it only if it is read.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xnn.model import Model, Outputs
from xnn.model.metrics import METRICS, own_metric
from xnn.model.predictions import Predictions, labels_only
from xnn.workflows.prepare.rows import Rows
from xnn.workflows.prepare.splits import Split
from xnn_backends import Backend

MOST_COLUMNS = 300
MOST_ROWS, MOST_PREDICTIONS = 2000, 30_000


class HeldOut(NamedTuple):
    """A model, and some prepared inputs that it did not train on, with labels and weights."""

    model: Model
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


def importance_metric(outputs: Outputs) -> str:
    return own_metric(outputs.head) or ("r2" if outputs.classes is None else "log_loss")


def held_out_samples(rows: Rows, models: Sequence[Model], splits: Sequence[Split]) -> list[HeldOut]:
    """Each split's model with a sample of its held-out rows; none for pictures or many columns."""
    inputs = rows.problem.inputs
    if inputs.image_shape or (columns := len(inputs.sources)) > MOST_COLUMNS:
        return []
    random, parts = np.random.default_rng(rows.problem.seed), []
    most = max(min(MOST_ROWS, MOST_PREDICTIONS // columns) // len(splits), 2)
    for model, split in zip(models, splits, strict=True):
        held = split.held[random.permutation(len(split.held))[:most]]
        parts.append(
            HeldOut(model, rows.x[held], rows.given_labels(held), rows.given_weights[held])
        )
    return parts


def permutation_importance(parts: Sequence[HeldOut], backend: Backend) -> dict[str, float]:
    """How much the metric worsens for each source column, the most first."""
    if not parts:
        return {}
    sources, outputs = parts[0].model.inputs.sources, parts[0].model.outputs
    results = []
    for model, x, _, _ in parts:
        copies = np.repeat(x[None], 1 + len(sources), axis=0)  # the first stays as it is
        for copy, places in zip(copies[1:], sources.values(), strict=True):
            copy[:, places] = np.roll(copy[:, places], 1, axis=0)
        rows = copies.reshape(-1, x.shape[1]).astype(model.dtype)
        answers = model.answers_on(backend, rows)
        results.append(answers.reshape(len(copies), len(x), answers.shape[1]))
    data = labels_only(
        np.concatenate([part.y for part in parts]), np.concatenate([part.weight for part in parts])
    )
    function, _, sign, _ = METRICS[importance_metric(outputs)]
    usual, *others = (
        sign * function(Predictions.gather(data, outputs, [one])) for one in np.hstack(results)
    )
    losses = {name: usual - value for name, value in zip(sources, others, strict=True)}
    return dict(sorted(losses.items(), key=lambda item: -item[1]))


def _completing(method: Callable[..., Any]) -> Any:
    """A `method` of dict that sees every value, and so needs the missing one first."""

    def completed(self: "LazySummary", *arguments: Any) -> Any:
        for summary in (self, *arguments):
            if isinstance(summary, LazySummary):
                summary.complete()
        return method(self, *arguments)

    return completed


class LazySummary(dict[str, Any]):
    """A dict whose entry `key` comes from `compute` on first use.

    It is a real dict, since `json` takes no other mapping. Copies and pickles are plain ones.
    """

    def __init__(self, entries: dict[str, Any], key: str, compute: Callable[[], Any]) -> None:
        super().__init__(entries)
        self._key, self._placeholder = key, entries[key]
        self._compute: Callable[[], Any] | None = compute

    def complete(self) -> None:
        """Compute the entry, unless that has been done or a caller has replaced it."""
        if (compute := self._compute) and super().get(self._key, self) is self._placeholder:
            self[self._key] = compute()
        self._compute = None

    def __getitem__(self, key: str) -> Any:
        if key == self._key:
            self.complete()
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With its own iterator, `dict(summary)` and `**summary` read through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    items, values = _completing(dict.items), _completing(dict.values)
    pop, popitem = _completing(dict.pop), _completing(dict.popitem)
    setdefault, __repr__ = _completing(dict.setdefault), _completing(dict.__repr__)
    __eq__, __ne__ = _completing(dict.__eq__), _completing(dict.__ne__)
