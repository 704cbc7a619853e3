"""Learning-rate schedules: the share of the full rate when a fraction `done` of the run is over."""

import math

from xnn.maths import Array, Namespace

WARM_UP = 0.25


def cosine(xp: Namespace, done: Array) -> Array:
    """Half a cosine wave, from 1 down to 0."""
    return 0.5 + 0.5 * xp.cos(math.pi * done)


def one_cycle(xp: Namespace, done: Array) -> Array:
    """A rise from 1/25 to 1 over the first quarter, then a fall to 0, both along cosines."""
    rising = 1 - 0.96 * cosine(xp, done / WARM_UP)
    falling = cosine(xp, (done - WARM_UP) / (1 - WARM_UP))
    return xp.where(done < WARM_UP, rising, falling)


def trapezoid(xp: Namespace, done: Array) -> Array:
    """A straight rise from 1/25 to 1 over the first 5%, and a straight fall over the last 40%."""
    return xp.minimum(xp.minimum(0.04 + 0.96 * done / 0.05, (1 - done) / 0.4), 1.0)


SCHEDULES = {"cosine": cosine, "one_cycle": one_cycle, "trapezoid": trapezoid}
