"""Ops that give the same entries another shape, as views where NumPy's are. Rules move the gradient back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays import FUNCTIONS, Array, follow, implements
from ..arrays.indexing import MOVES
from ..arrays.views import layout_of, view
from ..arrays.writes import hollow
from ..core import Op, as_tensor
from ..kernels import large
from .arguments import integers
from .batching import Mapped, broadcasting
from .reductions import batch_to_shape


def batch_reshape(op: Op, mapped: Mapped, x: Array, shape: tuple[int, ...]) -> Any:
    known = -math.prod(shape)
    return op(x, shape=(len(x), *[math.prod(x.shape[1:]) // known if n == -1 else n for n in shape]))


reshaped = Op(
    "reshape",
    large.reshaped,
    lambda g, out, x, shape: large.reshaped(g, x.shape),
    batch=batch_reshape,
    **MOVES,
)
transposed = Op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    batch=lambda op, mapped, x, axes: op(x, axes=(0, *[axis + 1 for axis in axes])),
    **MOVES,
)
broadcast = Op("broadcast_to", np.broadcast_to, lambda g, out, x, shape: g, batch=batch_to_shape, **MOVES)
copied = Op("copy", lambda x, order: x.copy(order), lambda g, out, x, order: g, batch=broadcasting, **MOVES)


@implements(np.reshape)
def reshape(
    a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> Any:
    shape = newshape if shape is None else shape  # its name in NumPy 2.0
    if order == "F":
        return reshape(a.T, integers(shape)[::-1], copy=copy).T
    if order != "C":
        raise ValueError(f"order={order!r} depends on the memory layout: use 'C' or 'F' with tensors")
    shape, layout = integers(shape), layout_of(a)
    if not copy and (layout is None or large.can_view(layout.shape, layout.strides, shape)):
        return view(reshaped, a, shape=shape)
    if copy is False:
        raise ValueError(f"this view cannot take the shape {shape} without a copy: leave out copy=False")
    return follow(reshaped(a, shape=shape), reshaped, a, shape=shape)


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Any:
    layout = layout_of(a)
    return reshape(
        a, -1, order, copy=(layout is not None and not layout.flags["F" if order == "F" else "C"]) or None
    )


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Any:
    ndim = a.ndim
    axes = range(ndim)[::-1] if axes is None else [normalize_axis_index(i, ndim) for i in integers(axes)]
    return view(transposed, a, axes=tuple(axes))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, len(axes)), normalize_axis_index(axis2, len(axes))
    axes[i], axes[j] = j, i
    return view(transposed, a, axes=tuple(axes))


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Any:
    return reshape(a, np.squeeze(hollow(a.shape, a.dtype), axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Any:
    return reshape(a, np.expand_dims(hollow(a.shape, a.dtype), axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Any:
    return view(broadcast, array, shape=integers(shape))


@implements(np.copy)
def copy(a: Array, order: str = "K") -> Any:
    return follow(copied(a, order=order), copied, a, order=order)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Any:
    source, destination = normalize_axis_tuple(source, a.ndim), normalize_axis_tuple(destination, a.ndim)
    if len(source) != len(destination):
        raise ValueError(f"moveaxis needs a destination for each source, not {destination} for {source}")
    moved, others = dict(zip(destination, source)), (i for i in range(a.ndim) if i not in source)
    return transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Any:
    return transpose(a, np.rollaxis(np.empty((*range(a.ndim),)), axis, start).shape)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Any:
    return swapaxes(x, -1, -2)


def at_least(numpy_function: Any) -> Callable[..., Any]:
    def function(*arys: Array) -> Any:
        results = []
        for a in map(as_tensor, arys):
            shape = numpy_function(hollow(a.shape, a.dtype)).shape
            results.append(a if shape == a.shape else reshape(a, shape))
        return results[0] if len(results) == 1 else tuple(results)

    return function


FUNCTIONS.update({function: at_least(function) for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    arrays = [as_tensor(a) for a in args]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


FUNCTIONS[np.flipud] = lambda m: flip(m, 0)
FUNCTIONS[np.fliplr] = lambda m: flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    m = flip(m, [(), second, (first, second), first][k % 4])
    return swapaxes(m, first, second) if k % 2 else m
