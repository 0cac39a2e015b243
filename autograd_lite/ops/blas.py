"""BLAS's product, kept accurate along a long axis."""

import numpy as np

from ..arrays import Array

LONG, PART = 1 << 15, 1 << 12


def multiplied(a: Array, b: Array) -> Array:
    """`a @ b`. In float32, BLAS's running sums drift, so a long one is cut up and finished in float64."""
    if (length := a.shape[-1]) <= LONG or a.dtype != np.float32 or b.dtype != np.float32:
        return a @ b
    parts = (slice(at, at + PART) for at in range(0, length, PART))
    terms = (a[..., part] @ (b[part] if b.ndim == 1 else b[..., part, :]) for part in parts)
    return sum(terms, np.float64(0)).astype(np.float32)
