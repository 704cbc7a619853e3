"""exp, log and their relatives on whole vectors, to a few units in the last place.

LLVM would call the C library once a lane. These reduce the argument and sum a short series.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from xnn_backends.compiler.builder import Builder, Value

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
LN2_HIGH = 0.693359375
LN2_LOW = -2.1219444005469058277e-4

# tanh x = x P(x²) / Q(x²) to 2.4e-8 of its value, up to where it is 1 in float32: a minimax fit.
TANH_P = [1.0, 0.13377501, 0.00349129194, 2.05341199e-05, 1.32429032e-08]
TANH_Q = [1.0, 0.467108212, 0.0258609199, 0.000327842357, 7.73248066e-07]
TANH_END = 10.0


class BitBuilder(Builder):
    """A builder that can take a number apart."""

    @abstractmethod
    def reinterpret(self, value: Value, dtype: np.dtype) -> Value:
        """The same bits, as another type of the same size."""


def _series(b: BitBuilder, x: Value, coefficients: list[float]) -> Value:
    total = b.literal(coefficients[-1], x.dtype, x.wide)
    for coefficient in reversed(coefficients[:-1]):
        total = b.apply("multiply_add", total, x, coefficient)
    return total


def _integers(x: Value) -> np.dtype:
    return np.dtype(f"int{8 * x.dtype.itemsize}")


def _split_power(b: BitBuilder, x: Value) -> tuple[Value, Value]:
    """h and p such that exp(x) = 2 h (1 + p), h being a power of two, zero or infinity."""
    info = np.finfo(x.dtype)
    x = b.apply("maximum", x, (info.minexp + 0.1) * math.log(2))
    x = b.apply("minimum", x, (info.maxexp + 0.9) * math.log(2))
    # Adding this rounds to a whole number n, and leaves the exponent field of 2ⁿ⁻¹ in the low bits.
    magic = 1.5 * 2.0**info.nmant + info.maxexp - 2
    shifted = b.apply("multiply_add", x, 1 / math.log(2), magic)
    n = shifted - magic
    r = b.apply("multiply_add", n, -LN2_LOW, b.apply("multiply_add", n, -LN2_HIGH, x))
    terms = 7 if x.dtype == np.float32 else 13
    p = r * _series(b, r, [1 / math.factorial(k + 1) for k in range(terms)])
    return b.reinterpret(b.reinterpret(shifted, _integers(x)) << info.nmant, x.dtype), p


def exp(b: BitBuilder, x: Value) -> Value:
    half, p = _split_power(b, x)
    return half * b.apply("multiply_add", p, 2.0, 2.0)


def expm1(b: BitBuilder, x: Value) -> Value:
    half, p = _split_power(b, x)
    near = 2.0 * b.apply("multiply_add", half, p, half - 0.5)
    return b.apply("where", half < math.inf, near, half + p)


def _within(b: BitBuilder, x: Value, bound: float) -> Value:
    return b.apply("maximum", b.apply("minimum", x, bound), -bound)


def tanh(b: BitBuilder, x: Value) -> Value:
    if x.dtype == np.float32:  # two short series side by side wait less than one long one
        x = _within(b, x, TANH_END)
        square = x * x
        return _within(b, x * _series(b, square, TANH_P) / _series(b, square, TANH_Q), 1.0)
    half, p = _split_power(b, b.apply("minimum", x + x, 40.0))
    rise = b.apply("multiply_add", half, p, half - 0.5)  # (exp(2x) - 1) / 2
    return rise / (rise + 1.0)


def log(b: BitBuilder, x: Value) -> Value:
    """x = 2ⁿ m with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    info, integers = np.finfo(x.dtype), _integers(x)
    bits = b.reinterpret(x, integers)
    exponent = (bits - int(x.dtype.type(math.sqrt(0.5)).view(integers))) >> info.nmant
    m, n = b.reinterpret(bits - (exponent << info.nmant), x.dtype), b.cast(exponent, x.dtype)
    s = (m - 1.0) / (m + 1.0)
    terms = 5 if x.dtype == np.float32 else 11
    log_m = s * _series(b, s * s, [2 / (2 * k + 1) for k in range(terms)])
    result = b.apply("multiply_add", n, math.log(2), log_m)
    result = b.apply("where", x < math.inf, result, x)
    result = b.apply("where", b.apply("equal", x, 0.0), -math.inf, result)
    return b.apply("where", x < 0.0, math.nan, result)


def log1p(b: BitBuilder, x: Value) -> Value:
    """log(1 + x), less the first-order effect of rounding 1 + x."""
    rounded = x + 1.0
    correction = ((rounded - 1.0) - x) / rounded
    usable = (rounded > 0.0) & (rounded < math.inf)
    return log(b, rounded) - b.apply("where", usable, correction, 0.0)


FUNCTIONS: dict[str, Callable[[BitBuilder, Value], Value]] = {
    function.__name__: function for function in (exp, expm1, tanh, log, log1p)
}
