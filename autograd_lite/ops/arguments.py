"""Reading the arguments of NumPy's functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import FUNCTIONS, Array
from ..core import Tensor, as_tensor
from ..passes.watch import is_traced


def implements_if_present(name: str, function: Callable[..., Any]) -> None:
    """Register a function that NumPy added after 2.0."""
    if hasattr(np, name):
        FUNCTIONS[getattr(np, name)] = function


def integers(items: Any) -> tuple[int, ...]:
    """A shape or a list of axes, as a tuple that its owner cannot change."""
    many = isinstance(items, (tuple, list)) or (type(items) is not int and np.ndim(items))
    return (*map(operator.index, items if many else [items]),)


def tensors(*items: Any) -> list[Array]:
    """Each item as a tensor. A plain scalar takes the floating dtype of the rest, so it widens nothing."""
    converted = [as_tensor(item) for item in items]
    scalars = [not t.ndim and t is not item for t, item in zip(converted, items)]
    if any(scalars) and not all(scalars):
        dtype = np.result_type(*{t.dtype for t, scalar in zip(converted, scalars) if not scalar})
        if dtype.kind in "fc":
            return [
                as_tensor(t, np.result_type(dtype, 1j) if t.dtype.kind == "c" else dtype) if scalar else t
                for t, scalar in zip(converted, scalars)
            ]
    return converted


def floating(item: Any) -> Array:
    """`item` as a tensor, in float64 unless it is floating or complex already."""
    t: Tensor = as_tensor(item)
    return t if t.dtype.kind in "fc" else t.astype(np.float64)


def widened(item: Any) -> Array:
    """`item` as a tensor in double precision."""
    t: Tensor = as_tensor(item)
    return as_tensor(t, np.complex128 if t.dtype.kind == "c" else np.float64)


def at_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to `axis`, which may be negative."""
    if axis < 0:
        return (..., index, *[slice(None)] * (-1 - axis))
    return (*[slice(None)] * axis, index)


def worth_a_kernel(x: Array, passes: int) -> bool:
    """Under `jit`, the replay loop runs a small job's definition quicker than Python calls a kernel."""
    return kernels.serves(x.dtype, passes * x.size) and (x.size > 1 << 13 or not is_traced())
