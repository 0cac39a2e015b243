"""The fully connected layer, and the two products of attention."""

import numpy as np

from ...engine import Array, Op
from ...ops.products import rows
from ...parallel import MULTIPLY_RATE, in_parallel, on_blas_threads
from .rows import ones


def batch_innermost(x: Array) -> bool:
    return type(x) is np.ndarray and x.ndim == 2 and x.flags.fnc


def shared_product(a: Array, b: Array) -> Array:
    """`a @ b` on our own threads, for a layer whose input is batch-innermost.

    Such an input comes from a convolution, and BLAS's threads would go on spinning through the next ones.
    """
    if not type(a) is type(b) is np.ndarray:
        return a @ b
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    by_columns = len(a) < b.shape[1]

    def work(start: int, stop: int) -> None:
        if by_columns:
            np.matmul(a, b[:, start:stop], out=out[:, start:stop])
        else:
            np.matmul(a[start:stop], b, out=out[start:stop])

    # Counted double: a share is one long call, so it loses nothing to the GIL.
    in_parallel(work, max(out.shape), 2 * out.size * (len(b) + 16) / MULTIPLY_RATE)
    return out


def affine(x: Array, weight: Array, bias: Array) -> Array:
    out = shared_product(weight, x.T).T if batch_innermost(x) else on_blas_threads(rows(x), weight.T)
    if bias is not None:
        out += bias
    return out if x.ndim == 2 else out.reshape(*x.shape[:-1], len(weight))


def linear_input(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if batch_innermost(x):
        return shared_product(weight.T, g.T).T
    return g @ weight if g.ndim == 2 else (rows(g) @ weight).reshape(x.shape)


def linear_weight(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if batch_innermost(x):
        return shared_product(g.T, x)
    return np.dot(g.T, x) if g.ndim == 2 else np.dot(rows(g).T, rows(x))


def linear_bias(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    g = rows(g)
    return g.T.dot(ones(len(g), g.dtype))  # the sum over the batch, several times quicker than by `sum`


linear = Op("linear", affine, linear_input, linear_weight, linear_bias, unread="out")


def all_pairs(queries: Array, keys: Array, mask: Array) -> Array:
    """`queries @ keys.mT + mask`, stored with the keys outermost: NumPy reduces short rows slowly."""
    batch = np.broadcast_shapes(queries.shape[:-2], keys.shape[:-2])
    out = np.empty((keys.shape[-2], *batch, queries.shape[-2]), np.result_type(queries, keys))
    scores = out.transpose(*range(1, out.ndim), 0)
    np.matmul(keys, np.ascontiguousarray(queries.mT), out=scores.mT)
    if mask is not None:
        scores += mask
    return scores


scores: Op = Op(
    "attention_scores",
    all_pairs,
    lambda g, out, queries, keys, mask: attend(g, keys),
    lambda g, out, queries, keys, mask: g.mT @ queries,
    lambda g, out, queries, keys, mask: g,
    unread="out",
)
attend: Op = Op(
    "attend",
    np.matmul,
    lambda g, out, weights, values: scores(g, values, None),
    lambda g, out, weights, values: weights.mT @ g,
    unread="out",
)
