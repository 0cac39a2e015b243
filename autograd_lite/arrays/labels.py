"""Operands that mean more than their entries: pandas's labelled columns and frames, and matrices.

pandas pairs rows by label, and a tensor pairs them by position. So a result remembers the labels of its
operands, and refuses to meet other labels.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..core import Tensor
from .access import fresh


class Labelled(Tensor):
    """The result of arithmetic with a Series or a DataFrame."""

    axes: Sequence[Any]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or any(map(is_sparse, inputs)):
            return Tensor.__array_ufunc__(self, ufunc, method, *inputs, **kwargs)  # type: ignore[attr-defined]
        return with_foreign(lambda *plain: ufunc(*plain, **kwargs), ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = Tensor.__array_function__(self, function, types, args, kwargs)  # type: ignore[attr-defined]
        if function.__name__ in REDUCTIONS:
            return labelled(result, self.axes_after(*args[1:], **kwargs))
        return labelled(result, self.axes) if function.__name__ in KEEP_LABELS else result

    def __getitem__(self, index: Any) -> Any:  # type: ignore[override]
        if isinstance(index, Tensor) or getattr(index, "ndim", 0) != 1 or index.dtype != bool:
            return Tensor.__getitem__(self, index)
        check_pairs(zip(self.axes, getattr(index, "axes", ())))
        mask = np.asarray(index)
        return labelled(fresh(self)[mask], [self.axes[0][mask], *self.axes[1:]])

    def axes_after(self, axis: Any = None, *others: Any, **options: Any) -> Sequence[Any]:
        """The labels that a reduction along one axis leaves."""
        return [self.axes[1 - axis % 2]] if type(axis) is int and len(self.axes) == 2 else []


METHODS = """__neg__ __pos__ __abs__ abs astype clip copy cos cumprod cumsum exp log relu round sigmoid sin
    sqrt tanh"""
KEEP_LABELS = METHODS.split()
REDUCTIONS = ["max", "mean", "min", "prod", "std", "sum", "var"]


def labelled(result: Any, axes: Sequence[Any]) -> Any:
    if isinstance(result, Tensor) and axes and result.shape == tuple(map(len, axes)):
        result = fresh(result)
        result.__class__, result.axes = Labelled, axes
    return result


def labelled_method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: labelled(getattr(fresh(self), name)(*args, **kwargs), self.axes)


def labelled_reduction(name: str) -> Callable[..., Any]:
    def reduce(self: Labelled, *args: Any, **kwargs: Any) -> Any:
        if name in ("std", "var") and "ddof" not in kwargs:
            raise TypeError(
                f"pandas's {name}() divides by n - 1 and a tensor's by n, and this tensor came from pandas: "
                "pass ddof=1 or ddof=0"
            )
        return labelled(getattr(fresh(self), name)(*args, **kwargs), self.axes_after(*args, **kwargs))

    return reduce


def labelled_operator(ufunc: np.ufunc, reflected: bool) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.__array_ufunc__(
        ufunc, "__call__", *(self, other)[:: -1 if reflected else 1]
    )


for _name in KEEP_LABELS:
    setattr(Labelled, _name, labelled_method(_name))
for _name in REDUCTIONS:
    setattr(Labelled, _name, labelled_reduction(_name))
for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": np.power,
}.items():
    setattr(Labelled, f"__{_name}__", labelled_operator(_ufunc, False))
    setattr(Labelled, f"__r{_name}__", labelled_operator(_ufunc, True))


def is_foreign(item: object) -> bool:
    if isinstance(item, (Tensor, np.ndarray)):
        return isinstance(item, (Labelled, np.matrix))
    return is_sparse(item) or (hasattr(item, "__pandas_priority__") and hasattr(item, "axes"))


def is_sparse(item: object) -> bool:
    return hasattr(item, "tocsr")


def with_foreign(function: Callable[..., Any], ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    """`function` on the entries of `inputs`, if that is what NumPy or pandas would compute."""
    if ufunc is not np.matmul and any(isinstance(item, np.matrix) for item in inputs):
        raise TypeError(
            "an np.matrix gives * and ** other meanings than a tensor does: convert it with np.asarray(m), "
            "or use toarray() in place of todense(), and write @ for the matrix product"
        )
    axes = [list(item.axes) if is_foreign(item) and hasattr(item, "axes") else [] for item in inputs]
    if ufunc is np.matmul:
        pairs, kept = list(zip(axes[0][-1:], axes[1][:1])), axes[0][:-1]
    else:
        kept = max(axes, key=len)
        pairs = [pair for own in axes for pair in zip(own[::-1], kept[::-1])]
    check_pairs(pairs)
    return labelled(function(*map(entries, inputs)), kept)


def check_pairs(pairs: Iterable[tuple[Any, Any]]) -> None:
    if not all(ours.equals(theirs) for ours, theirs in pairs):
        raise ValueError(
            "these pandas operands have different labels. pandas would pair them by label, but a tensor "
            "pairs them by position: align them first, as in y.reindex(x.index), or pass y.to_numpy()"
        )


def entries(item: Any) -> Any:
    return fresh(item) if isinstance(item, Labelled) else np.asarray(item) if is_foreign(item) else item


def greet_pandas() -> None:
    """Call it when a gradient is first wanted, by when pandas is imported if it is going to be used."""
    if "pandas" in sys.modules:
        defer_products(sys.modules["pandas"])


@cache
def defer_products(pandas: Any) -> None:
    """`frame @ tensor` is the one operator for which pandas ignores `__pandas_priority__`."""

    def deferring(matmul: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda self, other: NotImplemented if isinstance(other, Tensor) else matmul(self, other)

    for kind in (pandas.DataFrame, pandas.Series):
        kind.__matmul__ = deferring(kind.__matmul__)
