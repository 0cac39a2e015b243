"""Matrix products."""

import math

import numpy as np

from ..engine import FUNCTIONS, Array, Op


def rows(x: Array) -> Array:
    """`x` as a matrix, with every axis but the last merged into the first."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def product(a: Array, b: Array) -> Array:
    shape_a, shape_b = getattr(a, "shape", ()), getattr(b, "shape", ())
    if not shape_a or not shape_b or shape_a[-1] != shape_b[-min(2, len(shape_b))]:
        raise ValueError(
            f"matmul cannot multiply shapes {shape_a} and {shape_b}: the last axis of the first must match "
            "the rows of the second (use * for a scalar)"
        )
    if a.ndim > 2 and b.ndim == 2:  # one large product is quicker than a stack of small ones
        return (rows(a) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


def matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return matmul(b, g) if b.ndim == 2 else matmul(b, g[..., None])[..., 0]
    return matmul(g, b.mT)


def matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return matmul(g.reshape(-1), rows(a))
    return matmul(rows(a).T, rows(g)) if b.ndim == 2 else matmul(a.mT, g)


matmul = Op("matmul", product, matmul_left, matmul_right, broadcasts=True)
FUNCTIONS[np.matmul] = matmul.apply
