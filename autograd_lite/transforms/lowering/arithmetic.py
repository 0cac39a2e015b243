"""Rules for the ops that work entry by entry, and for reductions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...kernels import opcodes as op
from ...ops import elementwise, lengths, logspace, piecewise, powers, reductions, scans, special
from ...passes.discard import has_nan
from .builder import FEW, Builder, Place, Unsupported, shape_of, size_of
from .layouts import Sizes, memory_order, walk
from .reductions import count_of, expect, expect_below, expect_numbers, largest, negated, reduced, smallest
from .rules import key_of, lowers

Axes = Sizes | None
BY_LIBM = 64  # entries, beyond which NumPy's vector code is quicker than a call for each
SINES = 1 << 14  # and beyond which its sines in float32 are quicker than the loop's, which are in float64

WHOLE = {elementwise.add: op.ADD, elementwise.subtract: op.SUBTRACT, elementwise.multiply: op.MULTIPLY}
EXACT = {
    np.maximum: op.MAXIMUM,
    np.minimum: op.MINIMUM,
    np.absolute: op.ABSOLUTE,
    np.sign: op.SIGN,
    np.floor: op.FLOOR,
    np.rint: op.RINT,
    np.where: op.WHERE,
    piecewise.select: op.WHERE,
    np.less: op.LESS,
    np.less_equal: op.LESS_EQUAL,
    np.equal: op.EQUAL,
    np.not_equal: op.NOT_EQUAL,
}
ROUNDED = {
    elementwise.divide: op.DIVIDE,
    elementwise.sigmoid: op.SIGMOID,
    special.expit: op.SIGMOID,
    **{
        getattr(np, name.lower()): getattr(op, name)
        for name in ["SQRT", "EXP", "EXPM1", "LOG", "LOG1P", "TANH", "SIN", "COS"]
    },
    **{getattr(np, name.lower()): getattr(op, name) for name in ["TAN", "SINH", "COSH", "HYPOT", "ARCTAN2"]},
    **{
        getattr(np, name.lower()): getattr(op, name)
        for name in ["ARCSIN", "ARCCOS", "ARCTAN", "ARCSINH", "ARCTANH"]
    },
}
CODES = {key_of(key): code for key, code in (WHOLE | EXACT | ROUNDED).items()}


def instruction(code: int, b: Builder, *operands: Place) -> Place:
    out = b.each(code, *operands)
    if code >= op.POWER and size_of(out) > BY_LIBM:
        raise Unsupported
    if code >= op.SIN and b.dtype == np.float32 and size_of(out) > SINES:
        raise Unsupported
    return out


for table in (WHOLE, EXACT, ROUNDED):
    for key, code in table.items():
        lowers(key, exact=table is EXACT, whole=table is WHOLE)(partial(instruction, code))


def truth(b: Builder, x: Place) -> Place:
    return b.each(op.NOT_EQUAL, x, b.zero)


def finite(b: Builder, x: Place) -> Place:
    return b.each(op.LESS, b.each(op.ABSOLUTE, x), b.number(math.inf))


def checked_finite(b: Builder, x: Place) -> Place:
    expect_below(b, x, math.inf)
    return x


@lowers(piecewise.rounded, exact=True)
def round_(b: Builder, x: Place, decimals: int) -> Place:
    if decimals:
        raise Unsupported
    return b.each(op.RINT, x)


def clip(b: Builder, x: Place, low: Place | None, high: Place | None) -> Place:
    x = x if low is None else b.each(op.MAXIMUM, x, low)
    return x if high is None else b.each(op.MINIMUM, x, high)


def ceil(b: Builder, x: Place) -> Place:
    return negated(b, b.each(op.FLOOR, negated(b, x)))


def trunc(b: Builder, x: Place) -> Place:
    return b.each(op.WHERE, b.each(op.LESS, x, b.zero), ceil(b, x), b.each(op.FLOOR, x))


lowers(elementwise.negative, whole=True)(negated)
lowers(np.square, whole=True)(lambda b, x: b.each(op.MULTIPLY, x, x))
lowers(np.reciprocal)(lambda b, x: b.each(op.DIVIDE, b.one, x))
lowers(np.exp2)(lambda b, x: instruction(op.POWER, b, b.number(2.0), x))
lowers(np.log2)(lambda b, x: b.each(op.DIVIDE, b.each(op.LOG, x), b.number(elementwise.LN2)))
lowers(np.log10)(lambda b, x: b.each(op.DIVIDE, b.each(op.LOG, x), b.number(elementwise.LN10)))
COMPOSED: dict[object, Callable[..., Place]] = {
    np.greater: lambda b, x, y: b.each(op.LESS, y, x),
    np.greater_equal: lambda b, x, y: b.each(op.LESS_EQUAL, y, x),
    np.isnan: lambda b, x: b.each(op.NOT_EQUAL, x, x),
    np.isinf: lambda b, x: b.each(op.EQUAL, b.each(op.ABSOLUTE, x), b.number(math.inf)),
    np.isfinite: finite,
    np.logical_not: lambda b, x: b.each(op.EQUAL, x, b.zero),
    np.logical_and: lambda b, x, y: b.each(op.MULTIPLY, truth(b, x), truth(b, y)),
    np.logical_or: lambda b, x, y: b.each(op.MAXIMUM, truth(b, x), truth(b, y)),
    np.ceil: ceil,
    np.trunc: trunc,
    piecewise.clipped: clip,
    elementwise.relu: lambda b, x: b.each(op.MAXIMUM, x, b.zero),
}
for function, rule in COMPOSED.items():
    lowers(function, exact=True)(rule)
# What these ops mean when their result is a truth.
ON_TRUTHS: dict[object, Callable[..., Place]] = {
    np.invert: lambda b, x: b.each(op.SUBTRACT, b.one, x),
    **dict.fromkeys([np.bitwise_and, key_of(elementwise.multiply)], partial(instruction, op.MULTIPLY)),
    **dict.fromkeys([np.bitwise_or, key_of(elementwise.add)], partial(instruction, op.MAXIMUM)),
    np.bitwise_xor: partial(instruction, op.NOT_EQUAL),
}


@lowers(piecewise.cast, whole=True)
def cast(b: Builder, x: Place, dtype: Any) -> Place:
    return trunc(b, x) if np.dtype(dtype).kind == "i" else x


ON_TRUTHS[key_of(piecewise.cast)] = lambda b, x, dtype: truth(b, x)


@lowers(powers.powered)
def power(b: Builder, x: Place, y: Place) -> Place:
    """A small whole or half power is a few products."""
    exponent = b.value_at(y)
    if exponent is None or shape_of(y) or not (0 < abs(exponent) <= 16 and exponent * 2 % 1 == 0):
        return instruction(op.POWER, b, x, y)
    if exponent == 0.5 and shape_of(x):  # NumPy takes the square root of an array
        return b.each(op.SQRT, x)
    if exponent % 1:
        x, exponent = b.each(op.HALF_POWER, x), 2 * exponent
    out = x = b.each(op.DIVIDE, b.one, x) if exponent < 0 else x
    for bit in f"{int(abs(exponent)):b}"[1:]:
        out = b.each(op.MULTIPLY, out, out)
        out = b.each(op.MULTIPLY, out, x) if bit == "1" else out
    return out


@lowers(np.logaddexp)
def logaddexp(b: Builder, x: Place, y: Place) -> Place:
    gap = b.each(
        op.WHERE, b.each(op.EQUAL, x, y), b.zero, b.each(op.SUBTRACT, x, y)
    )  # two infinities have none
    return b.each(op.ADD, b.each(op.MAXIMUM, x, y), log1p_of_tail(b, gap))


def log1p_of_tail(b: Builder, x: Place) -> Place:
    return b.each(op.LOG1P, b.each(op.EXP, negated(b, b.each(op.ABSOLUTE, x))))


# Reductions


@lowers(reductions.total, whole=True)
def total(b: Builder, x: Place, axis: Axes = None, keepdims: bool = False) -> Place:
    return reduced(b, op.ADD, x, axis, keepdims)


@lowers(reductions.average)
def mean(b: Builder, x: Place, axis: Axes, keepdims: bool) -> Place:
    return b.each(op.DIVIDE, total(b, x, axis, keepdims), b.number(count_of(x, axis)))


@lowers(reductions.multiplied)
def prod(b: Builder, x: Place, axis: Axes, keepdims: bool) -> Place:
    if size_of(x) > 2 * FEW:
        raise Unsupported
    return reduced(b, op.MULTIPLY, x, axis, keepdims)


def axes_in(x: Place, axis: Any) -> Axes:
    """For NumPy's own functions, whose axes come as the user gave them."""
    rank = len(shape_of(x))
    return None if axis is None or not rank else tuple(int(i) % rank for i in np.ravel(axis))


@lowers(np.count_nonzero, exact=True)
def count_nonzero(b: Builder, x: Place, axis: Any = None, keepdims: bool = False) -> Place:
    return total(b, truth(b, x), axes_in(x, axis), keepdims)


@lowers(np.any, exact=True)
def any_(b: Builder, x: Place, axis: Any = None, keepdims: bool = False) -> Place:
    return truth(b, count_nonzero(b, x, axis, keepdims))


@lowers(np.all, exact=True)
def all_(b: Builder, x: Place, axis: Any = None, keepdims: bool = False) -> Place:
    return b.each(op.EQUAL, total(b, b.each(op.EQUAL, x, b.zero), axes_in(x, axis), keepdims), b.zero)


lowers(reductions.smallest, exact=True)(smallest)
lowers(reductions.largest, exact=True)(largest)


@lowers(has_nan, exact=True)
def no_nan(b: Builder, x: Place) -> Place:
    expect_numbers(b, x)
    return b.zero


@lowers(scans.running_sum)
def cumsum(b: Builder, x: Place, axis: int) -> Place:
    x = b.view(x)
    out, axis = b.empty(x.shape), axis % len(x.shape)
    order = (*[i for i in memory_order(out.shape, out.strides) if i != axis], axis)
    b.emit(op.RUNNING_SUM, walk(x.shape, order, out.strides, x.strides), out.at, x.at)
    return out


def below_peak(b: Builder, x: Place, axis: Axes) -> tuple[Place, Place, Place]:
    """The peak, `x` less that, and the sum of its exponentials."""
    peak = reduced(b, op.MAXIMUM, x, axis, True)
    below = b.each(op.SUBTRACT, x, peak)
    mass = total(b, b.each(op.EXP, below), axis, True)
    expect_numbers(b, mass)  # an infinite peak has conventions of its own
    return peak, below, mass


@lowers(logspace.normalized)
def softmax(b: Builder, x: Place, axis: Axes) -> Place:
    _, below, mass = below_peak(b, x, axis)
    return b.each(op.DIVIDE, b.each(op.EXP, below), mass)


@lowers(logspace.log_normalized)
def log_softmax(b: Builder, x: Place, axis: Axes) -> Place:
    _, below, mass = below_peak(b, x, axis)
    return b.each(op.SUBTRACT, below, b.each(op.LOG, mass))


@lowers(logspace.log_total)
def logsumexp(b: Builder, x: Place, axis: Axes, keepdims: bool) -> Place:
    peak, _, mass = below_peak(b, x, axis)
    return total(b, b.each(op.ADD, peak, b.each(op.LOG, mass)), axis, keepdims)  # which only drops the axes


@lowers(lengths.two_norm)
def norm(b: Builder, x: Place, divisor: Place, axis: Axes, keepdims: bool) -> Place:
    """The op itself takes over where squares overflow or underflow."""
    squares, info = total(b, b.each(op.MULTIPLY, x, x), axis, True), np.finfo(b.dtype)
    is_zero = b.each(op.EQUAL, total(b, b.each(op.ABSOLUTE, x), axis, True), b.zero)
    expect(b, b.each(op.ADD, is_zero, b.each(op.LESS, b.number(float(info.tiny / info.eps)), squares)))
    expect_below(b, squares, math.inf)
    root = b.one if b.value_at(divisor) == 1 else b.each(op.SQRT, divisor)
    return total(b, b.each(op.DIVIDE, b.each(op.SQRT, squares), root), axis, keepdims)
