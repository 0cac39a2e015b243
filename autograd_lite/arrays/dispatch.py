"""NumPy hands `np.sin(t)` and `np.sum(t)` to the tensor, which looks up what to run here."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..core import as_tensor
from .habits import check_keywords
from .labels import is_foreign, is_sparse, with_foreign

# An ndarray, a NumPy scalar or a Tensor: a rule is written once, and runs on all three.
Array: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

# Keyed by NumPy function, by (ufunc, method) as in (np.add, "reduce"), or by a name where there is no
# NumPy function to point to: "relu", "scipy.special.erf".
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*keys: Any) -> Callable[[Function], Function]:
    """Register what runs when one of these NumPy functions is given a tensor."""

    def register(function: Function) -> Function:
        function.__qualname__ = getattr(keys[0], "__name__", function.__qualname__)  # for Python's errors
        FUNCTIONS.update(dict.fromkeys(keys, function))
        return function

    return register


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function not in FUNCTIONS:
        raise no_rule(f"{function.__module__}.{function.__name__}")
    if kwargs:
        check_keywords(function.__name__, kwargs)
    if "out" in kwargs:
        out = kwargs.pop("out")
        return deliver(FUNCTIONS[function](*args, **kwargs), out)
    return FUNCTIONS[function](*args, **kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and any(map(is_foreign, inputs)):
        if any(map(is_sparse, inputs)):
            return FUNCTIONS["sparse"](ufunc, *inputs)
        return with_foreign(lambda *plain: call_ufunc(ufunc, method, plain, kwargs), ufunc, inputs)
    name = ufunc.__name__
    function = FUNCTIONS.get(ufunc if method == "__call__" else (ufunc, method))
    if method == "__call__" and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        function = FUNCTIONS.get(name := f"scipy.special.{name}")
    if function is None and method == "outer" and ufunc in FUNCTIONS:
        a, b = map(as_tensor, inputs)
        return call_ufunc(ufunc, "__call__", (a.reshape(a.shape + (1,) * b.ndim), b), kwargs)
    if function is None:
        raise no_rule(name if method == "__call__" else f"{name}.{method}")
    out, *more_outs = kwargs.pop("out", (None,))
    if method == "__call__":
        dtype = kwargs.pop("dtype", None)
        if dtype is not None:  # the dtype of the result, which for a comparison is not that of the operands
            given = [type(item) if type(item) in (int, float) else as_tensor(item).dtype for item in inputs]
            loop = ufunc.resolve_dtypes(
                (*given, *[None] * ufunc.nout),
                signature=(*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout),
                casting=kwargs.pop("casting", "same_kind"),
            )
            inputs = [as_tensor(item, wanted) for item, wanted in zip(inputs, loop)]
        if more_outs or (kwargs and not (ufunc is np.vecdot and list(kwargs) == ["axis"])):
            keyword = next(iter(kwargs), "out")
            remedy = "select with np.where" if keyword == "where" else "leave it out"
            raise TypeError(f"{name} does not support the keyword {keyword}= on tensors: {remedy}")
    return deliver(function(*inputs, **kwargs), out)


def deliver(result: Any, out: Any) -> Any:
    """Honour `out=`, which is also how `array += tensor` arrives."""
    if out is None:
        return result
    if np.shape(result) != out.shape and np.broadcast_shapes(np.shape(result), out.shape) != out.shape:
        raise ValueError(f"cannot write a result of shape {np.shape(result)} into shape {out.shape}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot write {result.dtype} values into {out.dtype} data: use a = a + b instead")
    out[...] = result
    return out


def no_rule(name: str) -> TypeError:
    return TypeError(
        f"{name} has no derivative rule yet: write it with the supported functions, or give it one with "
        "ag.primitive. Only where no gradient should flow through it, call it on t.numpy()"
    )
