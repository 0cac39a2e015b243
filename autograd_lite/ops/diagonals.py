"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, Array, implements
from ..arrays.indexing import MOVES, setitem
from ..arrays.views import view
from ..core import Op, as_tensor
from .batching import broadcasting
from .indexing import written


def diagonal_index(length: int, offset: int) -> tuple[Any, ...]:
    steps = np.arange(length)
    return ..., steps + max(-offset, 0), steps + max(offset, 0)


def diagonal_rule(g: Array, out: None, x: Array, offset: int) -> Array:
    """`x` receives `g` on that diagonal, and 0 elsewhere."""
    return written(setitem, np.zeros(x.shape, g.dtype), diagonal_index(g.shape[-1], offset), g)


last_diagonal = Op(
    "diagonal", lambda x, offset: x.diagonal(offset, -2, -1), diagonal_rule, batch=broadcasting, **MOVES
)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    if a.ndim != 2 or (axis1, axis2) != (0, 1):
        a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return view(last_diagonal, a, offset=int(offset))


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


FUNCTIONS[np.linalg.diagonal] = lambda x, *, offset=0: diagonal(x, offset, -2, -1)
FUNCTIONS[np.linalg.trace] = lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype)


def on_diagonal(v: Array, offset: int = 0) -> Any:
    """Matrices with the last axis of `v` on a diagonal, and zeros elsewhere."""
    size = v.shape[-1] + abs(offset)
    zeros = np.zeros((*v.shape[:-1], size, size), v.dtype)
    return written(setitem, zeros, diagonal_index(v.shape[-1], offset), v)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {v.shape}: see diagonal and diagflat")
    return on_diagonal(v, int(k)) if v.ndim == 1 else diagonal(v, k)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Any:
    return diag(v.ravel(), k)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    a[marks] = np.resize(as_tensor(val), np.count_nonzero(marks))


def below_diagonal(m: Array, k: int) -> Array:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Any:
    return np.where(below_diagonal(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Any:
    return np.where(below_diagonal(m, k - 1), m.dtype.type(0), m)
