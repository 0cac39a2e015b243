"""Reading and writing by index. Reading and adding at an index are each other's rules."""

from collections.abc import Callable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import Array, Fused, Op, Tensor, as_tensor, implements, value_of, writes
from ..engine.totals import Patch
from .arguments import at_axis

BASIC = frozenset({int, slice, EllipsisType, NoneType})


def frozen_index(index: Any) -> Any:
    """`index` with its lists, arrays and tensors replaced by arrays that only the graph holds."""
    if type(index) in BASIC:
        return index
    if isinstance(index, tuple):
        return tuple(part if type(part) in BASIC else _frozen_part(part) for part in index)
    return _frozen_part(index)


def _frozen_part(part: Any) -> Any:
    if isinstance(part, np.integer):
        return int(part)
    array = np.array(value_of(part))
    return array if array.size or array.dtype == bool else array.astype(np.intp)  # [] comes out as floats


def may_repeat(index: Any) -> bool:
    if type(index) is tuple:
        return any(map(may_repeat, index))
    return type(index) is np.ndarray and index.dtype != bool and index.size > 1


def is_basic(index: Any) -> bool:
    return BASIC.issuperset(map(type, index)) if type(index) is tuple else type(index) in BASIC


def pick(x: Array, index: Any) -> Array:
    if type(index) is np.ndarray and index.dtype == np.intp and x.ndim > 1 and x.flags.c_contiguous:
        return x.take(index, axis=0)  # whole rows, as for an embedding, at twice the speed
    return x[index]


getitem = Op("getitem", pick, lambda g, out, x, index: Patch(index, g), selects=True)


@implements("getitem")
def read(t: Tensor, index: Any) -> Tensor:
    settings = {"index": frozen_index(index)}
    result = writes.read(getitem, t, settings)
    if type(result._value) is np.ndarray and is_basic(settings["index"]):
        writes.link(result, t, getitem, settings)
    return result


def assign_in_place(array: Array, index: Any, values: Array) -> None:
    array[index] = values


def add_in_place(array: Array, index: Any, values: Array) -> None:
    if not may_repeat(index):
        array[index] += values
    elif type(index) is np.ndarray and array.ndim > 1 and array.flags.c_contiguous and array.size:
        # Whole rows, as for an embedding: np.add.at is quick only on one axis.
        width = array.size // len(array)
        positions = index.astype(np.intp)[..., None] * width + np.arange(width)
        values = np.broadcast_to(values, index.shape + array.shape[1:])
        np.add.at(array.reshape(-1), positions.reshape(-1), values.reshape(-1))
    else:
        np.add.at(array, index, values)


def on_a_copy(in_place: Callable[..., None]) -> Callable[..., tuple[Array, None]]:
    def forward(x: Array, values: Array, index: Any) -> tuple[Array, None]:
        out = np.array(x)
        in_place(out, index, values)
        return out, None

    return forward


def setitem_rule(g: Array, saved: None, wanted: Sequence[Any], x: Array, values: Array, index: Any) -> Any:
    taken = g[index].copy()
    if may_repeat(index):  # of several writes to one place, only the last one counts
        turns = np.arange(taken.size).reshape(taken.shape)
        last = np.empty(g.shape, np.intp)
        last[index] = turns
        taken = np.where(last[index] == turns, taken, 0)
    g[index] = 0
    return g, taken


def add_at_rule(g: Array, saved: None, wanted: Sequence[Any], x: Array, values: Array, index: Any) -> Any:
    return g, g[index].copy()


WRITE: dict[str, Any] = {"selects": True, "consumes": True}
setitem = Fused("setitem", on_a_copy(assign_in_place), setitem_rule, **WRITE)
added_at = Fused("add.at", on_a_copy(add_in_place), add_at_rule, **WRITE)


@implements("setitem")
def assign(t: Tensor, index: Any, values: Array) -> None:
    writes.write(setitem, assign_in_place, t, frozen_index(index), values)


@implements((np.add, "at"))
def add_at(target: Array, index: Any, values: Array) -> None:
    if isinstance(target, Tensor):
        writes.write(added_at, add_in_place, target, frozen_index(index), values)
    elif isinstance(values, Tensor) or isinstance(index, Tensor):
        add_in_place(target, frozen_index(index), np.asarray(values))
    else:
        add_in_place(target, index, values)


@implements((np.subtract, "at"))
def subtract_at(target: Array, index: Any, values: Array) -> None:
    add_at(target, index, -as_tensor(values))


def gather(a: Array, positions: Array, axis: int | None) -> Any:
    """A copy of the entries at `positions` along `axis`, or in the flattened array if that is None."""
    a = as_tensor(a)
    if axis is None:
        return a.ravel()[np.asarray(positions)]
    return a[at_axis(normalize_axis_index(axis, a.ndim), np.asarray(positions))]


def positions_along(a: Array, axis: int | None) -> Array:
    """0, 1, 2... along `axis`. What NumPy's function does to these, `gather` then does to the tensor."""
    return np.arange(a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)])


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    indices = frozen_index(np.asarray(indices))
    if mode != "raise" or indices.dtype == bool:
        indices = np.take(positions_along(a, axis), indices, mode=mode)  # type: ignore[call-overload]
    return gather(a, indices, axis)


def index_along(arr: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    indices = np.asarray(value_of(indices))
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
    return arr[index_along(arr, indices, axis)]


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
    return added_at(np.zeros(len(counts)), as_tensor(weights), index=frozen_index(x))
