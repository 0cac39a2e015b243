"""The phase of a complex eigenvector or singular vector.

Any phase would do, and the usual rules hold it still. LAPACK instead keeps one entry of each vector real.
`pinned` adds the turn that this takes, so that a derivative is that of the very numbers that NumPy gives.
"""

import numpy as np

from ..arrays import Array, constant
from ..core import Op
from .complex import from_parts


def drift_of(g: Array, vectors: Array) -> Array:
    """The derivative of the loss in the phase of each column, given the gradient of the columns."""
    return (vectors.conj() * g).imag.sum(-2, keepdims=True)


def steady_forward(drift: Array, loose: Array, scale: Array) -> Array:
    if (loose & (abs(drift) > np.finfo(drift.dtype).eps ** 0.5 * scale)).any():
        raise np.linalg.LinAlgError(
            "the result depends on the phase of an eigenvector or singular vector, which is arbitrary here: "
            "use abs(v) or np.outer(v, v.conj()), or fix the phase, as in v / np.sign(v[k])"
        )
    return np.where(loose, 0, drift)


steady = Op(
    "phase", steady_forward, lambda g, out, drift, loose, scale: np.where(loose, 0, g), elementwise=True
)


def pinned(g: Array, vectors: Array, pivot: Array, drift: Array) -> Array:
    """The gradient `g` of some columns, whose entries at `pivot` stay real. A tiny entry pins nothing."""
    entries = np.where(pivot, vectors.real, 0).sum(-2, keepdims=True)
    loose = abs(constant(entries)) < np.finfo(entries.dtype).eps ** (1 / 3)
    scale = abs(constant(g)).sum((-2, -1), keepdims=True)
    turn = steady(drift, loose, scale) / np.where(loose, 1, entries)
    return g - np.where(pivot, from_parts(0, turn), 0)


def row(vectors: Array, index: int) -> Array:
    """A `pivot` that is one row."""
    return (np.arange(vectors.shape[-2]) == index)[:, None]
