"""Symmetric matrices stored in one triangle, which is all that NumPy's eigh and cholesky read."""

from typing import Any

import numpy as np

from ..arrays import Array, implements
from ..arrays.parts import adjoint, on_gradients
from ..core import Op
from .batching import broadcasting


def mirrored(a: Array) -> Array:
    """The symmetric or Hermitian matrices that the lower triangles of `a` stand for."""
    return with_real_diagonal(np.where(np.tri(a.shape[-1], dtype=bool), a, adjoint(a)))


def with_real_diagonal(a: Array) -> Array:
    return np.where(np.eye(a.shape[-1], dtype=bool), a.real, a) if a.dtype.kind == "c" else a


def folded(g: Array) -> Array:
    """The rule of `mirrored`: an entry below the diagonal stands for two."""
    return with_real_diagonal(np.tril(g) + np.tril(adjoint(g), -1))


def lower_inverse_forward(a: Array) -> Array:
    """By halves, so that nearly all the work is in products: three times as quick as `inv`."""
    half = a.shape[-1] // 2
    if half < 16:
        return np.linalg.inv(a.mT).mT  # an upper triangle needs no pivots, so its zeros stay exact
    out = np.zeros(a.shape, a.dtype)
    out[..., :half, :half] = first = lower_inverse_forward(a[..., :half, :half])
    out[..., half:, half:] = second = lower_inverse_forward(a[..., half:, half:])
    out[..., half:, :half] = second @ (a[..., half:, :half] @ -first)
    return out


@on_gradients
def cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    """`a` receives `inv(L).T @ S @ inv(L)`, halved onto its lower triangle, where L is `out` and S is the
    lower triangle of `L.T @ g`, mirrored.
    """
    inverse = lower_inverse(out)
    return halved(adjoint(inverse) @ mirrored(adjoint(out) @ np.tril(g)) @ inverse)


def halved(g: Array) -> Array:
    """`folded(g) / 2`, for a symmetric `g`."""
    return np.where(np.eye(g.shape[-1], dtype=bool), g / 2, np.tril(g))


lower_inverse = Op(
    "lower_inverse",
    lower_inverse_forward,
    lambda g, out, a: np.tril(-(out.mT @ np.tril(g)) @ out.mT),
    batch=broadcasting,
)
lower_factor = Op("cholesky", np.linalg.cholesky, cholesky_rule, batch=broadcasting)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Any:
    return lower_factor(a.mT).mT if upper else lower_factor(a)
