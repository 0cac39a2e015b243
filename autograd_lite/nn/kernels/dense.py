"""The fully connected layer."""

import numpy as np

from ...engine import Array, Op
from ...ops.products import rows
from ...speed.blas import on_blas_threads, on_our_threads
from ...speed.sums import ones


def batch_innermost(x: Array) -> bool:
    """Such an input comes from a convolution, and more of those will follow."""
    return type(x) is np.ndarray and x.ndim == 2 and x.flags.fnc


def affine(x: Array, weight: Array, bias: Array) -> Array:
    out = on_our_threads(weight, x.T).T if batch_innermost(x) else on_blas_threads(rows(x), weight.T)
    if bias is not None:
        out += bias
    return out if x.ndim == 2 else out.reshape(*x.shape[:-1], len(weight))


def linear_input(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if batch_innermost(x):
        return on_our_threads(weight.T, g.T).T
    return g @ weight if g.ndim == 2 else (rows(g) @ weight).reshape(x.shape)


def linear_weight(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if batch_innermost(x):
        return on_our_threads(g.T, x)
    return np.dot(g.T, x) if g.ndim == 2 else np.dot(rows(g).T, rows(x))


def linear_bias(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    g = rows(g)
    return g.T.dot(ones(len(g), g.dtype))  # the sum over the batch, several times quicker than by `sum`


linear = Op("linear", affine, linear_input, linear_weight, linear_bias, unread="out")
