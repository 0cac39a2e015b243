"""NumPy's functions that read and write by index. arrays/indexing.py has the ops behind them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import Array, implements
from ..arrays.indexing import added_at, split
from ..arrays.writes import add_at
from ..core import Op, Tensor, as_tensor, value_of
from .arguments import at_axis


def written(op: Op, x: Array, index: Any, values: Array) -> Any:
    """A copy of `x` after `op`, which is `setitem` or `added_at`."""
    index, arrays = split(index)
    return op(x, values, *(arrays if isinstance(values, Tensor) else map(value_of, arrays)), index=index)


def as_index(indices: Any) -> Array:
    """Integers, as a tensor if that is what they came as."""
    if isinstance(indices, Tensor):
        return indices
    array = np.asarray(indices)
    return array if array.size or array.dtype == bool else array.astype(np.intp)


@implements((np.subtract, "at"))
def subtract_at(target: Array, index: Any, values: Array) -> None:
    add_at(target, index, -as_tensor(values))


def gather(a: Array, positions: Array, axis: int | None) -> Any:
    """A copy of the entries at `positions` along `axis`, or in the flattened array if that is None."""
    a = as_tensor(a)
    if axis is None:
        return a.ravel()[as_index(positions)]
    return a[at_axis(normalize_axis_index(axis, a.ndim), as_index(positions))]


def positions_along(a: Array, axis: int | None) -> Array:
    """0, 1, 2... along `axis`. What NumPy's function does to these, `gather` then does to the tensor."""
    return np.arange(a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)])


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    indices = as_index(indices)
    if mode != "raise" or indices.dtype == bool:
        indices = np.take(positions_along(a, axis), value_of(indices), mode=mode)  # type: ignore[call-overload]
    return gather(a, indices, axis)


def index_along(arr: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    indices = as_index(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"indices must be integers, not {indices.dtype}")
    if indices.ndim != arr.ndim:
        raise ValueError(f"indices of shape {indices.shape} need as many axes as the array, {arr.shape}")
    index = list(np.indices(arr.shape, sparse=True))
    index[normalize_axis_index(axis, arr.ndim)] = indices
    return tuple(index)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Any:
    if axis is None:
        arr, axis = arr.ravel(), 0
    return as_tensor(arr)[index_along(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        arr[np.unravel_index(positions_along(arr, None)[np.asarray(indices)], arr.shape)] = values
    else:
        arr[index_along(arr, indices, axis)] = values


@implements(np.compress)
def compress(condition: Any, a: Array, axis: int | None = None) -> Any:
    return gather(a, np.compress(value_of(condition), positions_along(as_tensor(a), axis)), axis)


@implements(np.copyto)
def copyto(dst: Array, src: Array, *, where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


@implements(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Any:
    counts = np.bincount(value_of(x), minlength=minlength)
    if weights is None:
        return counts
    if as_tensor(weights).shape != np.shape(x):
        raise ValueError(f"bincount needs one weight for each of its {len(x)} entries")
    return written(added_at, np.zeros(len(counts)), x, as_tensor(weights, np.float64))
