"""Symmetric matrices stored in one triangle, which is all that NumPy's eigh and cholesky read."""

from typing import Any

import numpy as np

from ..arrays import Array, implements
from ..core import Op
from .batching import broadcasting


def mirrored(a: Array) -> Array:
    """The symmetric matrices that the lower triangles of `a` stand for."""
    return np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT)


def folded(g: Array) -> Array:
    """The rule of `mirrored`: an entry below the diagonal stands for two."""
    return np.tril(g) + np.tril(g.mT, -1)


def cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    inverse = np.linalg.inv(out)
    return folded(inverse.mT @ mirrored(out.mT @ np.tril(g)) @ inverse) / 2


lower_factor = Op("cholesky", np.linalg.cholesky, cholesky_rule, batch=broadcasting)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Any:
    return lower_factor(a.mT).mT if upper else lower_factor(a)
