"""Rules for the ops behind small networks and their losses."""

import math

import numpy as np

from ...kernels import opcodes as op
from ...nn import inputs
from ...nn.functional import activations, dense, losses, normalization
from .algebra import matmul
from .arithmetic import clip, log1p_of_tail, total
from .builder import Builder, Place, shape_of, size_of
from .reductions import count_of, expect, expect_below, negated
from .rules import lowers


@lowers(dense.affine)
def linear(b: Builder, x: Place, weight: Place, bias: Place | None) -> Place:
    *leading, width = shape_of(x)
    out = matmul(b, b.reshape(x, (size_of(x) // width, width)), b.transpose(weight, (1, 0)), bias)
    return b.reshape(out, (*leading, shape_of(weight)[0]))


@lowers(activations.log1p_exp)
def softplus(b: Builder, x: Place) -> Place:
    return b.each(op.ADD, b.each(op.MAXIMUM, x, b.zero), log1p_of_tail(b, x))


@lowers(losses.weighted)
def weighted(b: Builder, weight: Place, x: Place) -> Place:
    return b.each(op.WHERE, weight, b.each(op.MULTIPLY, weight, x), b.zero)


@lowers(losses.huber)
def huber(b: Builder, error: Place, delta: float) -> Place:
    near = clip(b, error, b.number(-delta), b.number(delta))
    return b.each(op.MULTIPLY, near, b.each(op.SUBTRACT, error, b.each(op.MULTIPLY, b.number(0.5), near)))


@lowers(losses.probability_loss)
def binary_cross_entropy(b: Builder, p: Place, y: Place) -> Place:
    logs = b.each(op.LOG, p), b.each(op.LOG1P, negated(b, p))
    shares = y, b.each(op.SUBTRACT, b.one, y)
    terms = [b.each(op.MULTIPLY, w, clip(b, log, b.number(-100.0), None)) for w, log in zip(shares, logs)]
    return negated(b, b.each(op.ADD, *terms))


@lowers(normalization.root_mean_square)
def root_mean_square(b: Builder, x: Place, axis: tuple[int, ...], eps: float) -> Place:
    squares = total(b, b.each(op.MULTIPLY, x, x), axis, True)
    expect_below(b, squares, math.inf)
    return b.each(
        op.SQRT, b.each(op.ADD, b.each(op.DIVIDE, squares, b.number(count_of(x, axis))), b.number(eps))
    )


def between(b: Builder, x: Place, low: float, high: float) -> Place:
    return b.each(op.EQUAL, x, clip(b, x, b.number(low), b.number(high)))


@lowers(inputs.within, exact=True)
def within(b: Builder, x: Place, low: float, high: float, what: str, remedy: str = "") -> Place:
    expect(b, between(b, x, low, high))
    return x


@lowers(inputs.whole, whole=True)
def whole_numbers(b: Builder, x: Place, what: str) -> Place:
    expect(b, b.each(op.EQUAL, x, b.each(op.RINT, x)))
    return x


@lowers(losses.nll)
def nll(b: Builder, log_p: Place, labels: Place, ignore_index: int, mean: bool) -> Place:
    (rows, classes), kept = shape_of(log_p), b.each(op.NOT_EQUAL, labels, b.number(ignore_index))
    labels, log_p = b.each(op.MULTIPLY, labels, kept), b.view(log_p)
    expect(b, between(b, labels, 0, classes - 1))
    starts = b.constant(np.arange(rows) * log_p.strides[0])
    picked = b.gather(log_p, b.each(op.ADD, starts, b.each(op.MULTIPLY, labels, b.number(log_p.strides[1]))))
    out = b.each(op.WHERE, kept, b.each(op.SUBTRACT, b.zero, picked), b.zero)
    return b.each(op.DIVIDE, total(b, out), b.each(op.MAXIMUM, total(b, kept), b.one)) if mean else out
