"""Joining tensors, and splitting them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import kernels
from ..arrays import FUNCTIONS, Array, follow, implements
from ..arrays.indexing import MOVES
from ..core import JointOp, as_tensor
from .arguments import at_axis, implements_if_present, integers, tensors
from .batching import joining


def concatenate_rule(g: Array, out: None, wanted: Sequence[Any], *parts: Array, axis: int) -> list[Array]:
    ends = accumulate(part.shape[axis] for part in parts)
    return [
        g[at_axis(axis, slice(end - part.shape[axis], end))] if want else None
        for want, part, end in zip(wanted, parts, ends)
    ]


def stack_rule(g: Array, out: None, wanted: Sequence[Any], *parts: Array, axis: int) -> list[Array]:
    return [g[at_axis(axis % g.ndim, i)] if want else None for i, want in enumerate(wanted)]


def stack_forward(*parts: Array, axis: int) -> Array:
    if all(getattr(part, "shape", ()) == () for part in parts) and axis in (0, -1):
        # np.stack would let a Python number widen float32, and is slow on scalars.
        return np.array(parts, np.result_type(*parts))
    return np.stack(parts, axis)


def concatenate_forward(*parts: Array, axis: int) -> Array:
    x = parts[0]
    if np.ndim(x) > 2 and axis == 1 and x.strides[1] == x.itemsize and kernels.serves(x.dtype, x.size):
        # Results of convolutions: NumPy is slow on the short runs of their channels.
        others = {(np.shape(part)[:1], np.shape(part)[2:], getattr(part, "dtype", None)) for part in parts}
        if len(others) == 1:
            return kernels.layout.join_channels(parts)
    return np.concatenate(parts, axis)


concatenated = JointOp("concatenate", concatenate_forward, concatenate_rule, batch=joining, **MOVES)
stacked = JointOp("stack", stack_forward, stack_rule, batch=joining, **MOVES)


def converted(arrays: Any, dtype: Any, casting: Any) -> list[Array]:
    parts = [as_tensor(part) for part in arrays]
    for part in parts:
        if not np.can_cast(part.dtype, dtype, casting):
            raise TypeError(
                f"casting={casting!r} does not turn {part.dtype} into {np.dtype(dtype)}: use astype"
            )
    return [as_tensor(part, dtype) for part in parts]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = tensors(*arrays) if dtype is None else converted(arrays, dtype, casting)
    if axis is None:
        return concatenated(*map(np.ravel, parts), axis=0)
    return follow(concatenated(*parts, axis=axis), concatenated, *parts, axis=axis)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = list(arrays) if dtype is None else converted(arrays, dtype, casting)
    return follow(stacked(*parts, axis=axis), stacked, *parts, axis=axis)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [np.atleast_1d(part) for part in tensors(*tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return concatenate(map(np.atleast_2d, tensors(*tup)), 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return concatenate(map(np.atleast_3d, tensors(*tup)), 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return concatenate([part if part.ndim > 1 else part.reshape(-1, 1) for part in tensors(*tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    def leaves(item: Any, depth: int = 0) -> list[tuple[Any, int]]:
        if isinstance(item, tuple):
            raise TypeError("block arranges its pieces by lists: replace the tuple with a list")
        return (
            [leaf for part in item for leaf in leaves(part, depth + 1)]
            if type(item) is list
            else [(item, depth)]
        )

    items, depths = zip(*leaves(arrays))
    if len(set(depths)) > 1:
        raise ValueError("block needs every piece at the same depth of lists")
    pieces = tensors(*items)
    ndim, remaining = max(depths[0], *(piece.ndim for piece in pieces)), iter(pieces)

    def join(item: Any, axis: int) -> Any:
        if axis:
            return concatenate([join(part, axis + 1) for part in item], axis)
        piece = next(remaining)
        return piece.reshape((1,) * (ndim - piece.ndim) + piece.shape)

    return join(arrays, -depths[0]) if depths[0] else arrays.copy()


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis = normalize_axis_index(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        cuts = [0, *integers(indices_or_sections), ary.shape[axis]]
    else:
        pieces = np.array_split(np.empty((ary.shape[axis], 0)), int(indices_or_sections))
        cuts = [0, *accumulate(map(len, pieces))]
    return [ary[at_axis(axis, slice(start, stop))] for start, stop in pairwise(cuts)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(f"length {ary.shape[axis]} has no {len(pieces)} equal parts: use array_split")
    return pieces


FUNCTIONS[np.vsplit] = lambda ary, indices_or_sections: split(ary, indices_or_sections, 0)
FUNCTIONS[np.hsplit] = lambda ary, indices_or_sections: split(ary, indices_or_sections, min(ary.ndim - 1, 1))
FUNCTIONS[np.dsplit] = lambda ary, indices_or_sections: split(ary, indices_or_sections, 2)
implements_if_present("unstack", lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    results: Array = as_tensor(
        [func1d(rows[index], *args, **kwargs) for index in np.ndindex(rows.shape[:-1])]
    )
    new_axes = range(results.ndim - 1)
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, [arr.ndim - 1 + i for i in new_axes], [axis + i for i in new_axes])
