"""Standing in for a module of SciPy."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ..arrays import Array, constant
from ..core import Op
from ..core.graph import holds_tensor
from ..ops.batching import Mapped, over_axes

Function = TypeVar("Function", bound=Callable[..., Any])


def names_of(module: ModuleType) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for a module that leaves its other names to `module`."""

    def lookup(name: str) -> Any:
        if name.startswith("__"):  # with SciPy's __path__, its files would be imported a second time
            raise AttributeError(name)
        return getattr(module, name)

    return lookup, module.__dir__, list(module.__all__)  # type: ignore[return-value]


def instead_of(original: Callable[..., Any]) -> Callable[[Function], Function]:
    """Run the decorated function when there is a tensor among the arguments, and `original` otherwise."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def choose(*args: Any, **kwargs: Any) -> Any:
            return (function if holds_tensor((*args, *kwargs.values())) else original)(*args, **kwargs)

        choose.__doc__ = function.__doc__ or original.__doc__
        return cast(Function, choose)

    return decorate


def magnitude_forward(x: Array, axis: Any) -> Array:
    largest = np.max(abs(x), axis, keepdims=axis is not None, initial=0)
    return np.ldexp(largest.dtype.type(0.5), np.frexp(largest)[1])


def batch_magnitude(op: Op, mapped: Mapped, x: Array, axis: Any) -> Any:
    out = over_axes(op, mapped, x, axis=axis)
    return out.reshape(len(x)) if axis is None else out


power_of_two = Op("magnitude", magnitude_forward, batch=batch_magnitude)


def magnitude(x: Array, axis: Any = None) -> Array:
    """A power of 2 near the largest entry of `x`, and never 0. It has no gradient."""
    return power_of_two(constant(x), axis=axis)
