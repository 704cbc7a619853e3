"""The settings that a sweep tries: a grid, or random draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from xnn.errors import XnnError
from xnn.settings import checked, kinds_of
from xnn.training import Recipe

# Some fields of `Recipe`, and perhaps "size": the number of training examples.
Settings: TypeAlias = dict[str, Any]

ANNOTATIONS = {**Recipe.__annotations__, "size": int | None}
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Range:
    """Values to draw from: evenly in their logarithm or, if `low` is 0, evenly."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 <= self.low < self.high < math.inf:
            raise XnnError(f"a range must rise from 0 or more, unlike {self.low}:{self.high}")

    def draw(self, random: np.random.Generator) -> float:
        """A value with three significant digits, so that it can be typed again."""
        share = random.random()
        value = self.low * (self.high / self.low) ** share if self.low else self.high * share
        return min(max(float(f"{value:.3g}"), self.low), self.high)


def settings_in(space: Mapping[str, Any], samples: int | None, seed: int) -> list[Settings]:
    """Every combination of the values in `space`, or at most `samples` different random ones."""
    choices = {name: _choices(name, values) for name, values in space.items()}
    has_range = any(isinstance(one, Range) for values in choices.values() for one in values)
    combinations = math.inf if has_range else math.prod(map(len, choices.values()))
    if samples is None and has_range:
        raise XnnError("a range has no end of values: say how many to draw, with --samples")
    if samples is None or samples >= combinations:
        check_count(combinations)
        return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    check_count(samples)
    random, drawn = np.random.default_rng(seed), dict[str, Settings]()
    for _ in range(20 * samples):  # a narrow range may hold fewer values than were asked for
        settings = {name: _draw(name, values, random) for name, values in choices.items()}
        drawn[repr(settings)] = settings
        if len(drawn) == samples:
            break
    return list(drawn.values())


def check_count(runs: float) -> None:
    if runs > MAX_RUNS:
        raise XnnError(f"a sweep takes at most {MAX_RUNS:,} runs, not {runs:,}")


def spelled(value: Any) -> str:
    """A setting's value, as the command line takes it."""
    if isinstance(value, tuple | list) and not hasattr(value, "name"):
        return ",".join(map(spelled, value)) or "none"
    return f"{value:.10g}" if isinstance(value, float) else str(getattr(value, "name", value))


def _choices(name: str, values: Any) -> list[Any]:
    """The distinct alternatives. A tuple of layers' sizes or activations is a single one."""
    if name not in ANNOTATIONS:
        raise XnnError(f"{name!r} is not a setting; those are {', '.join(ANNOTATIONS)}")
    is_layers = name in ("hidden", "activation") and isinstance(values, tuple)
    if is_layers or not isinstance(values, list | tuple | range | np.ndarray):
        values = [values]
    if not len(values):
        raise XnnError(f"{name} has no values to try")
    return list({repr(plain := _plain(name, value)): plain for value in values}.values())


def _plain(name: str, value: Any) -> Any:
    """`value` in the type that `Recipe` and JSON take."""
    if not isinstance(value, Range):
        return checked(name, ANNOTATIONS[name], value)
    if kinds_of(ANNOTATIONS[name])[0] not in (int, float):
        raise XnnError(f"{name} takes a list of values, not a range")
    return value


def _draw(name: str, values: list[Any], random: np.random.Generator) -> Any:
    value = values[random.integers(len(values))]
    if not isinstance(value, Range):
        return value
    drawn = value.draw(random)
    return round(drawn) if kinds_of(ANNOTATIONS[name])[0] is int else drawn
