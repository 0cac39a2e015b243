"""Functions that make new tensors."""

from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, Array, implements
from ..core import as_tensor, wrap
from .arguments import floating, tensors


def like(function: Any) -> Any:
    def create(a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
        return wrap(function(a.shape if shape is None else shape, a.dtype if dtype is None else dtype))

    return create


FUNCTIONS.update({np.zeros_like: like(np.zeros), np.ones_like: like(np.ones), np.empty_like: like(np.zeros)})


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, *args: Any, **options: Any) -> Any:
    out = np.zeros_like(a, *args, **options)
    out[...] = fill_value
    return out


@implements(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = map(floating, tensors(start, stop))
    span = stop - start
    fractions, step = np.linspace(0, 1, int(num), endpoint, retstep=True)
    fractions = fractions.astype(span.dtype).reshape(-1, *[1] * span.ndim)
    points = np.moveaxis(np.where(fractions == 1, stop, start + fractions * span), 0, axis)
    if dtype is not None:
        points = as_tensor(points if np.dtype(dtype).kind in "fc" else np.floor(points), dtype)
    return (points, span * step) if retstep else points


@implements(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    vectors = [as_tensor(x) for x in xi]
    shapes = np.meshgrid(
        *[np.empty(v.size, bool) for v in vectors], copy=False, sparse=True, indexing=indexing
    )  # type: ignore[call-overload]
    grids = [vector.reshape(like.shape) for vector, like in zip(vectors, shapes)]
    return tuple(grid.copy() if copy else grid for grid in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not shape {x.shape}")
    exponents = np.arange(len(x) if N is None else N)
    return x[:, None] ** (exponents if increasing else exponents[::-1])
