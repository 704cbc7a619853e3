"""What the exercises share: ways to train, training-set sizes and random subsets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from xnn.errors import XnnError
from xnn.model import Model
from xnn.training import Progress, Recipe, fit
from xnn_data import Dataset

# Told the fraction of some work that is done.
Report: TypeAlias = Callable[[float], None]

# Back-propagation as the textbook has it: sigmoids, half the squared error, one example a step.
CLASSIC = Recipe(
    activation="logistic", loss="squared_error", solver="sgd", momentum=0, rate=0.1, batch_size=1
)


def fit_rows(recipe: Recipe, data: Dataset, **options: Any) -> tuple[Model, Progress]:
    """Train on the rows of `data` as they stand. `options` go to `fit`."""
    return fit(recipe, data.x, data.y, image_shape=data.image_shape, **options)


@dataclass(frozen=True)
class Method:
    """One choice of `--recipe`: its settings, the reasons for them, and how to carry it out."""

    recipe: Recipe
    reasons: str
    train: Callable[..., tuple[Model, Progress]] = fit_rows


def choose(methods: Mapping[str, Method], name: str, changes: Mapping[str, Any]) -> Method:
    """The method called `name`, with `changes` made to its recipe."""
    if name not in methods:
        raise XnnError(f"--recipe must be one of {', '.join(methods)}, not {name!r}")
    method = methods[name]
    recipe = replace(method.recipe, **changes)
    if recipe == method.recipe:
        return method
    reasons = f"This is the {name} recipe with some settings changed, as the table shows."
    return replace(method, recipe=recipe, reasons=reasons)


def check_sizes(sizes: Sequence[int], available: int) -> list[int]:
    """The distinct training-set sizes, smallest first."""
    if not sizes or min(sizes) < 1 or max(sizes) > available:
        raise XnnError(f"--sizes must lie between 1 and the {available:,} training examples")
    return sorted(set(sizes))


def random_subset(available: int, size: int, *seeds: int) -> np.ndarray:
    """`size` different row numbers in a random order, which only the arguments decide."""
    return np.random.default_rng([size, *seeds]).choice(available, size, replace=False)


def shares(report: Report | None, costs: Sequence[float]) -> list[Report]:
    """A `Report` for each of several jobs done in turn, which together tell `report` their sum."""
    ends = np.cumsum(costs) / sum(costs)

    def share(start: float, end: float) -> Report:
        return lambda done: report(start + done * (end - start)) if report else None

    return [share(start, end) for start, end in zip([0, *ends], ends, strict=False)]
