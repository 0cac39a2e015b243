"""Functions of each entry: the activations and their gradients. One loop serves them all, in any layout."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import maths, shares
from .compiler import Pointer, inline
from .layout import channels_first, channels_last, to_first, to_last
from .maths import Vec
from .pool import kernel, part
from .simd import lanes, load, maximum, store, where

Array = NDArray[Any]
ROOT, CUBIC = math.sqrt(8 / math.pi), 0.044715  # of gelu's approximation by tanh


def laid_out_as(like: Array, x: Array) -> Array:
    """`x` with the shape, dtype and layout of the dense array `like`, copied only if it must be."""
    if x.shape == like.shape and x.dtype == like.dtype:
        if x.strides == like.strides or all(
            a == b or n == 1 for a, b, n in zip(x.strides, like.strides, x.shape)
        ):
            return x
        if x.ndim > 1 and like.flags.c_contiguous:
            return channels_first(x)
        if x.ndim > 1 and to_last(like).flags.c_contiguous:
            return to_first(channels_last(x))
    copy = np.empty_like(like)
    copy[...] = x
    return copy


@cache
def loop(function: Callable[..., Vec]) -> Callable[..., None]:
    formula = inline(function)

    @kernel
    def each_entry(
        share: int, shares: int, size: int, x: Pointer, g: Pointer, out: Pointer, a: float, b: float
    ) -> None:
        start, stop = part(size, share, shares, 64)
        for at in range(start, stop, lanes(x)):
            store(out, at, formula(load(x, at, stop - at), load(g, at, stop - at), a, b), stop - at)

    return each_entry


def sweep(
    function: Callable[..., Vec], x: Array, g: Array | None = None, a: float = 0.0, b: float = 0.0
) -> Array:
    """`function(x, g, a, b)` at each entry, laid out as `x` is."""
    out = np.empty_like(x)
    x = laid_out_as(out, x)
    loop(function)(shares(2 * x.size), x.size, x, x if g is None else laid_out_as(out, g), out, a, b)
    return out


# Each function, and its vjp at the gradient `g`. Those of relu, sigmoid and tanh read the result, not `x`.


def relu(x: Vec, *_: Any) -> Vec:
    return maximum(x, 0)


def relu_vjp(out: Vec, g: Vec, *_: Any) -> Vec:
    return where(out != 0, g, 0 * g)


def sigmoid(x: Vec, *_: Any) -> Vec:
    return maths.sigmoid(x)


def sigmoid_vjp(out: Vec, g: Vec, *_: Any) -> Vec:
    return g * (out * (1 - out))


def tanh(x: Vec, *_: Any) -> Vec:
    return maths.tanh(x)


def tanh_vjp(out: Vec, g: Vec, *_: Any) -> Vec:
    return g * (1 - out * out)


def leaky_relu(x: Vec, g: Vec, slope: float, _: float) -> Vec:
    return where(x > 0, x, x * slope)


def leaky_relu_vjp(x: Vec, g: Vec, slope: float, _: float) -> Vec:
    return where(x > 0, g, g * slope)


def elu(x: Vec, g: Vec, alpha: float, _: float) -> Vec:
    return where(x > 0, x, alpha * maths.expm1(x))


def elu_vjp(x: Vec, g: Vec, alpha: float, _: float) -> Vec:
    return where(x > 0, g, g * alpha * maths.exp(x))


def softplus(x: Vec, g: Vec, beta: float, threshold: float) -> Vec:
    z = x * beta
    return where(z > threshold, x, (maximum(z, 0) + maths.log1p(maths.exp(-abs(z)))) / beta)


def softplus_vjp(x: Vec, g: Vec, beta: float, threshold: float) -> Vec:
    return where(x * beta > threshold, g, g * maths.sigmoid(x * beta))


def silu(x: Vec, *_: Any) -> Vec:
    return x * maths.sigmoid(x)


def silu_vjp(x: Vec, g: Vec, *_: Any) -> Vec:
    gate = maths.sigmoid(x)
    return g * (gate + x * (gate * (1 - gate)))


@inline
def normal(x: Vec) -> tuple[Vec, Vec]:
    """The cumulative distribution and the density."""
    bell = maths.gaussian(x, 0.5)
    tail = 0.5 * bell * maths.erfcx(abs(x) * math.sqrt(0.5))
    return where(x > 0, 1 - tail, tail), bell * (1 / math.sqrt(2 * math.pi))


def gelu(x: Vec, *_: Any) -> Vec:
    return x * normal(x)[0]


def gelu_vjp(x: Vec, g: Vec, *_: Any) -> Vec:
    cdf, density = normal(x)
    return g * (cdf + x * density)


def gelu_tanh(x: Vec, *_: Any) -> Vec:
    return x * maths.sigmoid(x * (ROOT + ROOT * CUBIC * x * x))


def gelu_tanh_vjp(x: Vec, g: Vec, *_: Any) -> Vec:
    near = maths.clip(x, -100.0, 100.0)
    gate = maths.sigmoid(x * (ROOT + ROOT * CUBIC * near * near))
    return g * (gate + x * (gate * (1 - gate)) * (ROOT + 3 * ROOT * CUBIC * near * near))
