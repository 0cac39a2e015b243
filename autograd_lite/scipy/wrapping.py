"""Standing in for a module of SciPy."""

import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ..arrays import Array, constant
from ..core import Op, Tensor, as_tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def names_of(module: ModuleType) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for a module that leaves its other names to `module`."""

    def lookup(name: str) -> Any:
        if name.startswith("__"):  # with SciPy's __path__, its files would be imported a second time
            raise AttributeError(name)
        return getattr(module, name)

    return lookup, module.__dir__, list(module.__all__)  # type: ignore[return-value]


def has_tensor(items: Iterable[Any]) -> bool:
    """Whether there is a tensor among `items`, or inside their lists, tuples and arrays of objects."""
    for item in items:
        if isinstance(item, np.ndarray):
            item = item.ravel().tolist() if item.dtype == object else None
        if isinstance(item, Tensor) or (isinstance(item, (list, tuple)) and has_tensor(item)):
            return True
    return False


def instead_of(original: Callable[..., Any]) -> Callable[[Function], Function]:
    """Run the decorated function when there is a tensor among the arguments, and `original` otherwise."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def choose(*args: Any, **kwargs: Any) -> Any:
            return (function if has_tensor((*args, *kwargs.values())) else original)(*args, **kwargs)

        choose.__doc__ = function.__doc__ or original.__doc__
        return cast(Function, choose)

    return decorate


def inexact(item: Any) -> Array:
    """`item` as a tensor, in float64 if it holds integers."""
    tensor = as_tensor(item)
    return tensor if tensor.dtype.kind in "fc" else tensor.astype(np.float64)


def magnitude_forward(x: Array, axis: Any) -> Array:
    largest = np.max(abs(x), axis, keepdims=axis is not None, initial=0)
    return np.ldexp(largest.dtype.type(0.5), np.frexp(largest)[1])


power_of_two = Op("magnitude", magnitude_forward)


def magnitude(x: Array, axis: Any = None) -> Array:
    """A power of 2 near the largest entry of `x`, and never 0. It has no gradient."""
    return power_of_two(constant(x), axis=axis)
