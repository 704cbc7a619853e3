"""A network's inputs from the past of a series. Nothing after the period `last` is read."""

from dataclasses import dataclass
from typing import NamedTuple

from xnn.maths import Array, Namespace

LEAST_MEMORY = 128  # periods
SHORT_CYCLE = 24  # periods; a longer cycle is looked back on fewer times, and smoothed
LARGEST_INPUT, LARGEST_TARGET, OFFSET = 8.0, 32.0, 0.2  # in scales
LEAST_RATIO = 0.02


class Past(NamedTuple):
    """Series of one `length`, end to end. Gaps hold the value before them.

    Attributes:
        values: one for each period of each series, and 0 before its `first` period.
        known: a row for each of those, of the columns that are known ahead, standardised.
        sums: the running sums of the values.
        tallies: the running sums of the changes over one period and over a season, of the zeros, of
            the swings within a season, and of three moments of each known column.
        first: each series' first period, which is at least 1.
    """

    values: Array
    known: Array
    sums: Array
    tallies: Array
    first: Array
    length: int

    @classmethod
    def of(cls, xp: Namespace, values: Array, known: Array, first: Array, season: int) -> "Past":
        """The past of a matrix of `values`, which has a row for each series."""
        count, length = values.shape
        age = xp.arange(length, device=first.device) - first[:, None]

        def changes(lag: int) -> Array:
            return xp.where(age >= lag, xp.abs(values - xp.roll(values, lag, axis=1)), 0.0)

        swings = (changes(max(season // 2, 1)) + changes(max(season // 4, 1))) / 2
        terms = [changes(1), changes(season), xp.astype(values == 0, values.dtype), swings]
        for column in xp.unstack(xp.astype(known, values.dtype), axis=2):
            terms += [column, column * column, column * values]
        tallies = xp.cumulative_sum(xp.stack(terms, axis=2), axis=1)
        return cls(
            xp.reshape(values, (-1,)),
            xp.reshape(known, (count * length, known.shape[2])),
            xp.reshape(xp.cumulative_sum(values, axis=1), (-1,)),
            xp.reshape(tallies, (count * length, len(terms))),
            first,
            length,
        )


class View(NamedTuple):
    """What some examples see of their series. Each has a column of every matrix.

    That way round, each operation runs along many examples, which is several times as quick.

    Attributes:
        level: the mean of the last season.
        scale: the usual size of a change.
        anchor: a first guess, less the level: from a season before, or else the last value.
        unit: the usual distance of a value from its anchor.
        deviations: earlier values, and means of them, less the level; 0 where there are none.
        context: the inputs that are not in the target's units.
        rivals: the simple forecasts less the level, in the order of `RIVALS`.
        sizes: logarithms from which the size of an error can be told.
        zeros: their share of the last few seasons.
    """

    level: Array
    scale: Array
    anchor: Array
    unit: Array
    deviations: Array
    context: Array
    rivals: Array
    sizes: Array
    zeros: Array


RIVALS = ("seasonal naive", "last value", "recent mean", "seasonal mean", "seasonal drift")


@dataclass(frozen=True)
class Lags:
    """Which earlier periods are read.

    Attributes:
        cycles: the periods of a season, and of any longer cycle.
        memory: the most periods that are read.
        reach: the most steps ahead that were learnt. Any more count as so many.
        least_scale: stands for the scale of a series that has not changed.
    """

    cycles: tuple[int, ...]
    memory: int
    reach: int
    least_scale: float

    @property
    def season(self) -> int:
        return self.cycles[0]

    def view(
        self, xp: Namespace, past: Past, series: Array, last: Array, steps: Array, known: Array
    ) -> View:
        """The view from the period `last` of a target `steps` later, with its `known` columns."""
        base, last, steps = (series * past.length)[None, :], last[None, :], steps[None, :]
        first = xp.maximum(xp.take(past.first, series)[None, :], last - self.memory + 1)
        season, age, before = self.season, last - first + 1, first - 1

        def each(*numbers: int) -> Array:
            return xp.asarray(numbers, dtype=last.dtype, device=last.device)[:, None]

        def real(array: Array) -> Array:
            return xp.astype(array, xp.float32)

        def at(vector: Array, periods: Array) -> Array:
            return xp.reshape(xp.take(vector, xp.reshape(base + periods, (-1,))), periods.shape)

        def rows_at(matrix: Array, period: Array) -> Array:
            return xp.take(matrix, (base + period)[0, :], axis=0).T

        def means(ends: Array, widths: Array, level: Array) -> Array:
            ends, starts = (xp.minimum(xp.maximum(p, before), last) for p in (ends, ends - widths))
            counts = xp.astype(ends - starts, past.sums.dtype)
            total = at(past.sums, ends) - at(past.sums, starts) - counts * level
            return total / xp.maximum(counts, 1.0)

        def values(periods: Array) -> Array:
            inside = xp.minimum(xp.maximum(periods, first), last)
            return real(at(past.values, inside) - level) * real(inside == periods)

        def tallied(width: int) -> Array:
            count = xp.minimum(age, width)
            total = rows_at(past.tallies, last) - rows_at(past.tallies, last - count)
            return total / xp.astype(count, total.dtype)

        level = means(last, each(season), 0.0)
        lately, overall = real(tallied(max(min(season, SHORT_CYCLE), 8))), tallied(self.memory)
        usual = tallied(max(3 * season, 24))
        scale = (usual[:1, :] + usual[1:2, :] + overall[:1, :]) / 3
        scale = real(xp.where(scale > 0, xp.maximum(scale, 1e-4 * xp.abs(level)), self.least_scale))

        recent = values(last - each(*range(season + 2 if 10 < season <= SHORT_CYCLE else 12)))
        widths = [2**n for n in range(1, max(self.memory.bit_length(), 5))]
        latest = real(means(last, each(*widths), level))
        seasons = real(means(last - season * each(1, 2, 3), each(season), level))
        deviations, flags, places, repeats = [recent, latest, seasons], [], [], []
        for cycle in (one for one in self.cycles if one > 1):
            place = last + steps - cycle * ((steps + cycle - 1) // cycle)
            times = min(6 if cycle <= SHORT_CYCLE else 4, -(-self.memory // cycle))
            periods = place - cycle * each(*range(times))
            are_there, same = real(periods >= first), values(periods)
            count = xp.maximum(xp.sum(are_there, axis=0, keepdims=True), 1.0)
            mean = xp.sum(same, axis=0, keepdims=True) / count
            near = values(place + each(-1, 1, -cycle - 1, 1 - cycle))
            deviations += [same, mean, near, values(last - cycle * each(1, 2))]
            if cycle > SHORT_CYCLE:
                ends = xp.concat([periods + cycle // 25, last - cycle * each(1, 2)])
                deviations.append(real(means(ends, each(2 * (cycle // 25) + 1), level)))
            flags += [are_there[: min(times, 3), :], real(last - cycle >= first)]
            places.append(place)
            repeats.append((xp.where(place >= first, same[:1, :], recent[:1, :]), mean))

        ahead = real(xp.minimum(steps, self.reach))
        if repeats:  # a peak that recurs is uncertain in proportion to its height
            scale = xp.maximum(scale, xp.abs(repeats[-1][1]) / 3)
        changes = xp.log(xp.concat([lately[:2, :], real(overall[:2, :])]) / scale + 0.1)
        sizes = xp.concat([changes, xp.asinh(real(level) / scale)])
        context = [*flags, sizes, lately[2:3, :], real(overall[2:3, :]), xp.log(real(age)) - 3]
        context += [xp.log(ahead), 2 * ahead / self.reach, 1 / ahead]
        if known.shape[1]:
            mean, square, product = (overall[4 + n :: 3, :] for n in range(3))
            covariance = product - mean * means(last, each(self.memory), 0.0)
            earlier = [rows_at(past.known, xp.maximum(p, first)) for p in (last, *places[-1:])]
            context += [one - real(mean) for one in (known.T, *earlier, lately[4::3, :])]
            deviations.append(real(covariance / (square - mean**2 + 0.05)) * (known.T - real(mean)))

        naive, typical = repeats[0] if repeats else (recent[:1, :], latest[1:2, :])
        drifted = naive - seasons[:1, :] * xp.ceil(ahead / season) / 2
        simple = xp.concat([naive, recent[:1, :], latest[3:4, :], typical, drifted])

        # The season is trusted if values differ less from a season before than from within it, and
        # the last value if they differ less from that than from a season before.
        tiny, has_season = 1e-6 * scale, real(age > season + 3)
        of_season = real(overall[1:2, :]) * real(age) / xp.maximum(real(age) - season, 1.0)
        of_swings = of_season / (real(overall[3:4, :]) + tiny)
        trust = xp.clip((1.2 - of_swings) / 0.7, 0.0, 1.0) * has_season * float(season > 1)
        stays = xp.clip((1.1 - real(overall[:1, :]) / (of_season + tiny)) / 0.6, 0.0, 1.0)
        changed = (recent[:4, :] - values(last - season - each(0, 1, 2, 3))) * has_season
        anchor = trust * (naive + xp.mean(changed, axis=0, keepdims=True) / 2)
        stays = stays * has_season * (1 - real(overall[2:3, :]))  # a burst among zeros will pass
        anchor = anchor + (1 - trust) * stays * xp.clip(recent[:1, :] / scale, -3.0, 3.0) * scale
        unit = scale * (1 - trust * (1 - xp.clip(1.5 * of_season / scale, 0.05, 1.0)))
        deviations.append(changed * (scale / unit))
        context += [trust, stays, xp.log(scale / self.least_scale) / 2]
        inputs = xp.concat(deviations), xp.concat(context)
        return View(level, scale, anchor, unit, *inputs, simple, sizes, usual[2:3, :])


@dataclass(frozen=True)
class Differences:
    """A network sees values less the level, in units of the scale. It adds to the anchor."""

    kind: str = "differences"

    def inputs(self, xp: Namespace, view: View) -> Array:
        x = xp.concat([self.encode(xp, view, view.deviations) / view.scale, view.context])
        return xp.clip(x, -LARGEST_INPUT, LARGEST_INPUT).T

    def encode(self, xp: Namespace, view: View, deviations: Array) -> Array:
        return deviations

    def target(self, xp: Namespace, view: View, deviations: Array) -> tuple[Array, Array | float]:
        """The outputs that stand for some `deviations`, and about how many units 1 of them is."""
        change = self.encode(xp, view, deviations) - self.encode(xp, view, view.anchor)
        return xp.clip(change / view.unit, -LARGEST_TARGET, LARGEST_TARGET), 1.0

    def decode(self, xp: Namespace, view: View, outputs: Array) -> Array:
        """The deviations from the level that a network's `outputs` stand for."""
        return outputs * view.unit + view.anchor


@dataclass(frozen=True)
class Logarithms(Differences):
    """A network sees and learns logarithms, so that effects multiply. That suits a quantile."""

    kind: str = "logarithms"

    def encode(self, xp: Namespace, view: View, deviations: Array) -> Array:
        base = _base(xp, view)
        return xp.log(xp.clip(1 + deviations / base, LEAST_RATIO, 1e9)) * base

    def decode(self, xp: Namespace, view: View, outputs: Array) -> Array:
        base, total = _base(xp, view), outputs * view.unit + self.encode(xp, view, view.anchor)
        return xp.expm1(xp.minimum(total / base, 5.0)) * base


@dataclass(frozen=True)
class Ratios(Logarithms):
    """A network sees logarithms, but learns a ratio by Poisson's loss, and so gives the mean.

    The ratio is of heights above 0, or above a floor that lies a few units below the anchor.
    """

    kind: str = "ratios"

    def target(self, xp: Namespace, view: View, deviations: Array) -> tuple[Array, Array | float]:
        height = self._height(xp, view)
        ratio = 1 + (deviations - view.anchor) / height
        return xp.clip(ratio, 0.0, LARGEST_TARGET), height / view.unit

    def decode(self, xp: Namespace, view: View, outputs: Array) -> Array:
        return (xp.minimum(outputs, LARGEST_TARGET) - 1) * self._height(xp, view) + view.anchor

    def _height(self, xp: Namespace, view: View) -> Array:
        height = xp.maximum(_base(xp, view) + view.anchor, OFFSET * view.scale)
        return xp.minimum(height, LARGEST_INPUT * view.unit)


def _base(xp: Namespace, view: View) -> Array:
    """The level, moved so that a value of 0 has a logarithm."""
    return xp.maximum(xp.astype(view.level, view.scale.dtype), 0.0) + OFFSET * view.scale
