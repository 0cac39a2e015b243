"""Ops that rearrange entries. Each rule moves the gradient back the way the entries came."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import Array, Fused, Op, as_tensor, implements, value_of, wrap
from ..engine.writes import view

reshaped = Op(
    "reshape", lambda x, shape: x.reshape(shape), lambda g, out, x, shape: g.reshape(x.shape), selects=True
)
transposed = Op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(sorted(range(x.ndim), key=axes.__getitem__)),
    selects=True,
)
broadcast = Op("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g, broadcasts=True, selects=True)
copied = Op("copy", lambda x, order: x.copy(order), lambda g, out, x, order: g, selects=True)


def integers(items: Any) -> tuple[int, ...]:
    """A shape or a list of axes, as a tuple that its owner cannot change."""
    many = isinstance(items, (tuple, list)) or np.ndim(items)
    return tuple(map(operator.index, items if many else [items]))


@implements(np.reshape)
def reshape(a: Array, shape: Any, order: str = "C") -> Any:
    if order == "F":
        return reshape(a.T, integers(shape)[::-1]).T
    if order != "C":
        raise ValueError(f"order={order!r} depends on the memory layout: use 'C' or 'F' with tensors")
    return view(reshaped, a, shape=integers(shape))


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Any:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Any:
    ndim = a.ndim
    axes = range(ndim)[::-1] if axes is None else [normalize_axis_index(i, ndim) for i in integers(axes)]
    return view(transposed, a, axes=tuple(axes))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return view(transposed, a, axes=tuple(axes))


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Any:
    return reshape(a, np.squeeze(value_of(a), axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Any:
    return reshape(a, np.expand_dims(value_of(a), axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Any:
    return view(broadcast, array, shape=integers(shape))


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Any:
    return copied(a, order=order)


def concatenate_rule(g: Array, saved: None, wanted: Sequence[Any], *parts: Array, axis: int) -> list[Array]:
    before = (slice(None),) * (axis % g.ndim)
    ends = accumulate(part.shape[axis] for part in parts)
    return [
        g[(*before, slice(end - part.shape[axis], end))] if want else None
        for want, part, end in zip(wanted, parts, ends)
    ]


def stack_rule(g: Array, saved: None, wanted: Sequence[Any], *parts: Array, axis: int) -> list[Array]:
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, i)] if want else None for i, want in enumerate(wanted)]


def stack_forward(*parts: Array, axis: int) -> tuple[Array, None]:
    if all(getattr(part, "shape", ()) == () for part in parts) and axis in (0, -1):
        # np.stack would let a Python number widen float32, and is slow on scalars.
        return np.array(parts, np.result_type(*parts)), None
    return np.stack(parts, axis), None


concatenated = Fused(
    "concatenate", lambda *parts, axis: (np.concatenate(parts, axis), None), concatenate_rule, selects=True
)
stacked = Fused("stack", stack_forward, stack_rule, selects=True)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = [as_tensor(part, dtype) for part in arrays]
    if axis is None:
        return concatenated(*map(ravel, parts), axis=0)
    return concatenated(*parts, axis=axis)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    return as_tensor(stacked(*arrays, axis=axis), dtype)


@implements(np.zeros_like)
def zeros_like(a: Array, *args: Any, **kwargs: Any) -> Any:
    return wrap(np.zeros_like(value_of(a), *args, **kwargs))
