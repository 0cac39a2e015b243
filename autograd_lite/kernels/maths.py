"""Functions of vectors, in float32 and float64. Each is within a few roundings, in its tails too."""

import math
from typing import Any

from numba import types

from .compiler import inline
from .fits import ERFCX
from .simd import (
    Emitter,
    Vector,
    builtin,
    copysign,
    floor,
    fma,
    from_bits,
    rint,
    splat,
    to_bits,
    vector_of,
    where,
)

Vec = Any  # a `simd.Vector`, which exists only in compiled code

# log(2) in two parts. The first is so short that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
# pi / 2 in three parts, of which two have exact products with the quarter turns in the largest angle.
HALF_PI, LARGEST_ANGLE = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21), 1e6


def series(term: Any, single: int, double: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return tuple(map(term, range(single))), tuple(map(term, range(double)))


EXPM1 = series(lambda k: 1 / math.factorial(k + 2), 6, 12)
ATANH = series(lambda k: 2 / (2 * k + 3), 4, 10)
SIN = series(lambda k: (-1) ** k / math.factorial(2 * k + 1), 5, 9)
COS = series(lambda k: (-1) ** k / math.factorial(2 * k), 6, 9)
ERF = series(lambda k: (-1) ** k * 2 / math.sqrt(math.pi) / math.factorial(k) / (2 * k + 1), 6, 12)


@builtin(lambda like, single, double: types.unliteral(double))
def either(e: Emitter) -> Any:
    """either(like, single, double): the number that suits the precision of `like`."""
    return e.number(1 + (e.kinds[0].dtype.bitwidth == 64), e.result)


@builtin(lambda n: Vector(getattr(types, f"float{n.dtype.bitwidth}"), n.lanes))
def to_float(e: Emitter) -> Any:
    """to_float(n): integers as floats of the same width."""
    return e.convert(e.values[0], e.kinds[0].dtype, e.result.dtype)


@builtin(lambda x, coefficients: vector_of(x))
def polynomial(e: Emitter) -> Any:
    """polynomial(x, (single, double)): Horner's rule, on coefficients that start with the constant."""
    which, x, value = int(e.result.dtype.bitwidth == 64), e.values[0], None
    kind = e.kinds[1][which]
    for index in reversed(range(len(kind))):
        number = e.builder.extract_value(e.values[1], [which, index])
        term = e.spread(e.context.cast(e.builder, number, kind.dtype, e.result.dtype), e.result.lanes)
        value = term if value is None else e.llvm("fmuladd.{}", x.type, x.type, value, x, term)
    return value


@inline
def clip(x: Vec, low: float, high: float) -> Vec:
    """NaN stays NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inline
def power_of_two(n: Vec) -> Vec:
    """2**n, for a vector of integers."""
    return from_bits((n + either(n, 127, 1023)) << either(n, 23, 52))


@inline
def reduced(x: Vec) -> tuple[Vec, Vec]:
    """`n` and `p`, such that exp(x) is 2**n * (1 + p)."""
    rounder = splat(x, either(x, 1.5 * 2.0**23, 1.5 * 2.0**52))  # a sum with it is rounded to an integer
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = x - n * LN2_HIGH - n * LN2_LOW
    return to_bits(shifted) - to_bits(rounder), r + r * r * polynomial(r, EXPM1)


@inline
def exp(x: Vec) -> Vec:
    low = either(x, -104.0, -746.0)
    n, p = reduced(clip(x, low, either(x, 89.0, 710.0)))
    # Two factors reach the subnormals and infinity. Zero is set first, as some CPUs are slow to underflow.
    return where(x < low, 0, 1 + p) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))


@inline
def expm1(x: Vec) -> Vec:
    n, p = reduced(clip(x, -40.0, either(x, 89.0, 710.0)))
    half = power_of_two(n - 1)  # 2**n itself may overflow where the result does not
    return where(n == 0, p, 2 * (half * p + (half - 0.5)))


@inline
def log(x: Vec) -> Vec:
    subnormal = x < either(x, 2.0**-126, 2.0**-1022)
    bits = to_bits(where(subnormal, x * 2.0**60, x))
    digits = either(x, 23, 52)
    n = (bits - to_bits(splat(x, math.sqrt(0.5)))) >> digits
    f = from_bits(bits - (n << digits)) - 1  # x is 2**n * (1 + f)
    s = f / (2 + f)  # and log(1 + f) is 2 atanh(s)
    power = to_float(n) - where(subnormal, splat(x, 60), 0)
    out = power * LN2_HIGH + (f - (s * (f - s * s * polynomial(s * s, ATANH)) - power * LN2_LOW))
    return where(x > 0, where(x < math.inf, out, x), where(x == 0, splat(x, -math.inf), math.nan))


@inline
def log1p(x: Vec) -> Vec:
    u = 1 + x
    return log(u) + where((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)  # what rounding took from u


@inline
def tanh(x: Vec) -> Vec:
    n, p = reduced(2 * where(abs(x) > 20, 20, abs(x)))
    scale = power_of_two(n)
    grown = scale * p + (scale - 1)  # expm1(2 |x|)
    return copysign(grown / (grown + 2), x)


@inline
def sigmoid(x: Vec) -> Vec:
    small = exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@inline
def sine(x: Vec, quarters: int) -> Vec:
    """sin(x + quarters * pi / 2), in float64 and up to LARGEST_ANGLE."""
    n = rint(x * (2 / math.pi))
    r = where(n == 0, x, x - n * HALF_PI[0] - n * HALF_PI[1] - n * HALF_PI[2])
    halves = 0.5 * (n + quarters)
    out = where(halves == floor(halves), r * polynomial(r * r, SIN), polynomial(r * r, COS))
    return where(halves - 2 * floor(0.5 * halves) < 1, out, -out)


@inline
def erfcx(x: Vec) -> Vec:
    """exp(x²) erfc(x), from 0 to where erfc underflows. Beyond that it only stays finite."""
    inverse = 1 / (x + 3)
    return polynomial(1 - 6 * inverse, ERFCX) * inverse


@inline
def gaussian(x: Vec, rate: float) -> Vec:
    """exp(-rate * x²), where the rate is a power of two. It makes up for the square's rounding."""
    x = clip(x, -100.0, 100.0)
    square, high = x * x, from_bits(to_bits(x) >> either(x, 12, 27) << either(x, 12, 27))
    lost = fma(high, high, -square) + (x - high) * (x + high)  # `high` is short, so its square is exact
    return exp(-rate * square) * (1 - rate * lost)


@inline
def erfc(x: Vec) -> Vec:
    tail = gaussian(x, 1.0) * erfcx(abs(x))
    return where(x < 0, 2 - tail, tail)


@inline
def erf(x: Vec) -> Vec:
    return where(abs(x) < 0.5, x * polynomial(x * x, ERF), copysign(1 - erfc(abs(x)), x))
