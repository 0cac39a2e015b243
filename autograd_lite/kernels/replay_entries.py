"""The replay loop's instructions that work entry by entry. A matrix is a pointer and two strides."""

import math
from typing import Any

import numpy as np

from . import maths
from . import opcodes as op
from .compiler import Pointer, inline, subroutine
from .maths import Vec
from .simd import (
    I32,
    Emitter,
    any_lane,
    any_vector,
    astype,
    builtin,
    floor,
    lanes,
    load,
    maximum,
    minimum,
    pointer,
    rint,
    splat,
    sqrt,
    store,
    where,
)

Matrix = tuple[Pointer, int, int]
Size = tuple[int, int]


@builtin(any_vector)
def product(e: Emitter) -> Any:
    """product(a, b): it never fuses with a sum, so that `a * b - a * b` is 0 here as it is in NumPy."""
    return e.builder.fmul(*e.values)


@builtin(lambda vector: vector.dtype)
def first_lane(e: Emitter) -> Any:
    return e.builder.extract_element(e.values[0], I32(0))


@inline
def arithmetic(code: int, a: Vec, b: Vec, c: Vec) -> Vec:
    if code == op.COPY:
        return a
    if code == op.ADD:
        return a + b
    if code == op.SUBTRACT:
        return a - b
    if code == op.MULTIPLY:
        return a * b
    if code == op.DIVIDE:
        return a / b
    if code == op.PRODUCT_PLUS:
        return product(a, b) + c
    if code == op.PRODUCT_MINUS:
        return product(a, b) - c
    if code == op.MINUS_PRODUCT:
        return c - product(a, b)
    if code == op.PRODUCT_TIMES:
        return a * b * c
    if code == op.WHERE:
        return where(a != 0, b, c)
    if code == op.MAXIMUM:
        return maximum(a, b)
    if code == op.LESS:
        return where(a < b, splat(a, 1), 0)
    if code == op.LESS_EQUAL:
        return where(a <= b, splat(a, 1), 0)
    if code == op.EQUAL:
        return where(a == b, splat(a, 1), 0)
    if code == op.NOT_EQUAL:
        return where(a != b, splat(a, 1), 0)
    if code == op.MINIMUM:
        return minimum(a, b)
    if code == op.ABSOLUTE:
        return abs(a)
    return sqrt(a)


@inline
def function(code: int, m: Pointer, a: Vec) -> Vec:
    if code == op.TO_SINGLE:
        return astype(astype(a, np.float32), m.dtype)
    if code == op.SIGN:
        return where(a > 0, 1, where(a < 0, -1, a + 0))
    if code == op.FLOOR:
        return floor(a)
    if code == op.RINT:
        return rint(a)
    if code == op.HALF_POWER:  # unlike the square root, it is positive at -0 and -inf
        return abs(sqrt(where(a == -math.inf, math.inf, a)))
    if code == op.EXP:
        return maths.exp(a)
    if code == op.EXPM1:
        return maths.expm1(a)
    if code == op.LOG:
        return maths.log(a)
    if code == op.LOG1P:
        return maths.log1p(a)
    if code == op.TANH:
        return maths.tanh(a)
    if code == op.SIGMOID:
        return maths.sigmoid(a)
    return astype(maths.sine(astype(a, np.float64), code - op.SIN), m.dtype)


@subroutine
def from_libm(code: int, a: float, b: float) -> float:
    if code == op.SIN:
        return math.sin(a)
    if code == op.COS:
        return math.cos(a)
    if code == op.POWER:
        return math.pow(a, b)
    if code == op.TAN:
        return math.tan(a)
    if code == op.ARCSIN:
        return math.asin(a)
    if code == op.ARCCOS:
        return math.acos(a)
    if code == op.ARCTAN:
        return math.atan(a)
    if code == op.ARCTAN2:
        return math.atan2(a, b)
    if code == op.SINH:
        return math.sinh(a)
    if code == op.COSH:
        return math.cosh(a)
    if code == op.ARCSINH:
        return math.asinh(a)
    if code == op.ARCTANH:
        return math.atanh(a)
    return math.hypot(a, b)


@subroutine
def on_numbers(code: int, m: Pointer, a: float, b: float, c: float) -> Any:
    if code < op.TO_SINGLE:
        return first_lane(arithmetic(code, splat(m, a), splat(m, b), splat(m, c)))
    if code == op.EXP:
        return math.exp(a)
    if code == op.LOG:
        return math.log(a)
    if code < op.SIN:
        return first_lane(function(code, m, splat(m, a)))
    return first_lane(splat(m, from_libm(code, np.float64(a), np.float64(b))))


@inline
def by_entry(code: int, size: Size, out: Matrix, a: Matrix, b: Matrix) -> None:
    """For copies and sums with any strides, and for the functions that have no vector form."""
    for i in range(size[0]):
        to, x, y = pointer(out[0], i * out[1]), pointer(a[0], i * a[1]), pointer(b[0], i * b[1])
        if code == op.COPY:
            for j in range(size[1]):
                to[j * out[2]] = x[j * a[2]]
        elif code == op.ADD:
            for j in range(size[1]):
                to[j * out[2]] = x[j * a[2]] + y[j * b[2]]
        else:
            for j in range(size[1]):
                to[j * out[2]] = from_libm(code, np.float64(x[j * a[2]]), np.float64(y[j * b[2]]))


@inline
def row_of(x: Matrix, i: int, scratch: Pointer) -> Any:
    """An operand that is broadcast along the row becomes a vector in `scratch`, so that one loop will do."""
    row = pointer(x[0], i * x[1])
    if x[2]:
        return row
    store(scratch, 0, splat(row, row[0]))
    return scratch


@inline
def sweep(
    code: int, count: int, m: Pointer, size: Size, out: Matrix, a: Matrix, b: Matrix, c: Matrix
) -> None:
    """Arithmetic on `count` operands."""
    step, length = lanes(m), size[1]
    for i in range(size[0]):
        to, x = pointer(out[0], i * out[1]), row_of(a, i, pointer(m, 0))
        y = row_of(b, i, pointer(m, step)) if count > 1 else x
        z = row_of(c, i, pointer(m, 2 * step)) if count > 2 else x
        left = length
        while left >= step:
            store(to, 0, arithmetic(code, load(x, 0), load(y, 0), load(z, 0)))
            to, x, left = pointer(to, step), pointer(x, step * a[2]), left - step
            y, z = pointer(y, step * b[2]), pointer(z, step * c[2])
        if left:
            store(to, 0, arithmetic(code, load(x, 0, left), load(y, 0, left), load(z, 0, left)), left)


@subroutine
def sweep_function(code: int, m: Pointer, size: Size, out: Matrix, a: Matrix) -> None:
    for i in range(size[0]):
        to, x = pointer(out[0], i * out[1]), row_of(a, i, pointer(m, 0))
        for j in range(0, size[1], lanes(m)):
            values = load(x, j * a[2], size[1] - j)
            if code >= op.SIN and any_lane(abs(values) > maths.LARGEST_ANGLE):
                for k in range(j, min(j + lanes(m), size[1])):
                    to[k] = from_libm(code, np.float64(x[k * a[2]]), 0.0)
            else:
                store(to, j, function(code, m, values), size[1] - j)


@inline
def by_vector(code: int, m: Pointer, size: Size, out: Matrix, a: Matrix, b: Matrix, c: Matrix) -> None:
    """A constant code gets a loop of its own from LLVM. The others share one, with a branch inside."""
    if code == op.COPY:
        sweep(op.COPY, 1, m, size, out, a, b, c)
    elif code == op.ADD:
        sweep(op.ADD, 2, m, size, out, a, b, c)
    elif code == op.SUBTRACT:
        sweep(op.SUBTRACT, 2, m, size, out, a, b, c)
    elif code == op.MULTIPLY:
        sweep(op.MULTIPLY, 2, m, size, out, a, b, c)
    elif code == op.PRODUCT_PLUS:
        sweep(op.PRODUCT_PLUS, 3, m, size, out, a, b, c)
    elif code == op.PRODUCT_MINUS:
        sweep(op.PRODUCT_MINUS, 3, m, size, out, a, b, c)
    elif code == op.MINUS_PRODUCT:
        sweep(op.MINUS_PRODUCT, 3, m, size, out, a, b, c)
    elif code == op.PRODUCT_TIMES:
        sweep(op.PRODUCT_TIMES, 3, m, size, out, a, b, c)
    elif code == op.WHERE:
        sweep(op.WHERE, 3, m, size, out, a, b, c)
    elif code == op.MAXIMUM:
        sweep(op.MAXIMUM, 2, m, size, out, a, b, c)
    elif code < op.TO_SINGLE:
        sweep(code, 2, m, size, out, a, b, b)
    else:
        sweep_function(code, m, size, out, a)
