"""Standing in for a module of NumPy, whose functions then also take lists of tensors."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..arrays.habits import check_keywords
from ..core import Tensor, as_tensor
from ..core.graph import holds_tensor

# To these, an outer list is several arrays. `block` reads every level itself.
OF_SEQUENCES = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack),
    *(np.select, np.choose, np.lexsort, np.linalg.multi_dot),
}
DISPATCHER = type(np.sum)  # the type of the functions that NumPy hands over to a tensor


def stacked(item: Any, dtype: Any = None) -> Any:
    """A nest with tensors in it as one tensor, in the dtype that `np.array` gives. Else `item` itself."""
    if isinstance(item, Tensor) or not holds_tensor([item]):
        return item
    if isinstance(item, np.ndarray):
        return as_tensor(item, dtype)
    return as_tensor(np.stack([as_tensor(stacked(part)) for part in item]), dtype)


def each_stacked(items: Any) -> Any:
    return [*map(stacked, items)] if isinstance(items, (list, tuple)) else stacked(items)


def taking_lists(function: Any) -> Callable[..., Any]:
    convert = each_stacked if function in OF_SEQUENCES else stacked

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and holds_tensor([args, *kwargs.values()]):
            check_keywords(function.__name__, kwargs)
            kwargs = {key: item if key == "out" else convert(item) for key, item in kwargs.items()}
        return function(*map(convert, args), **kwargs)

    return call


class Ufunc:
    """A ufunc that takes lists of tensors, as do its methods."""

    __class__ = np.ufunc  # type: ignore[assignment]  # for `isinstance`

    def __init__(self, ufunc: np.ufunc) -> None:
        self.ufunc, self.__doc__ = ufunc, ufunc.__doc__
        self.reduce, self.accumulate, self.outer = map(
            taking_lists, (ufunc.reduce, ufunc.accumulate, ufunc.outer)
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.ufunc(*map(stacked, args), **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ufunc, name)

    def __repr__(self) -> str:
        return repr(self.ufunc)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ufunc, (self.ufunc,)


def stand_in(names: dict[str, Any], module: ModuleType) -> tuple[Callable[[str], Any], Any, list[str]]:
    """`__getattr__`, `__dir__` and `__all__` for a module with these globals, in place of `module`."""

    def lookup(name: str) -> Any:
        if (
            name.startswith("__") and name != "__version__"
        ):  # with NumPy's __path__, its files would load twice
            raise AttributeError(name)
        found = getattr(module, name)
        if isinstance(found, np.ufunc):
            found = Ufunc(found)
        elif isinstance(found, DISPATCHER) and found is not np.block:
            found = taking_lists(found)
            found.__module__, found.__qualname__ = names["__name__"], name  # where pickle looks for it
        names[name] = found
        return found

    for name in names.keys() & module.__all__:
        if isinstance(names[name], FunctionType):
            names[name].__module__, names[name].__qualname__ = names["__name__"], name
    return lookup, module.__dir__, list(module.__all__)
