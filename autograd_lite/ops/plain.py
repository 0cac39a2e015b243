"""Functions whose results have no gradient. They take tensors and return plain values.

Under `jit` and `vmap` a plain value could not be followed, so there most of them are ops and return tensors.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..arrays import FUNCTIONS, constant
from ..arrays.writes import hollow
from ..core import Op, Tensor, value_of
from ..core.graph import NUMBERS, holds_tensor
from ..passes.watch import is_traced
from .batching import Mapped, broadcasting, over_axes

UFUNCS = """equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit logical_and
    logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    gcd lcm bitwise_count"""
OTHERS = """all any allclose isclose array_equal argmax argmin argsort argpartition count_nonzero searchsorted
    digitize isin isposinf isneginf"""
# The shapes of these results depend on the values, or they are no arrays.
UNTRACED = """array_equiv nanargmax nanargmin lexsort argwhere nonzero flatnonzero isreal iscomplex
    shares_memory may_share_memory unravel_index ravel_multi_index array2string array_str"""
OF_SHAPES = """isrealobj iscomplexobj shape ndim size result_type can_cast tril_indices_from triu_indices_from
    diag_indices_from"""


def unwrapped(item: Any) -> Any:
    if isinstance(item, Tensor):
        return value_of(item)
    return type(item)(map(unwrapped, item)) if type(item) in (list, tuple) else item


class Plain(Op):
    """An op that stands for a function whose result is a plain value when nothing is traced."""

    def __init__(self, name: str, function: Callable[..., Any], **flags: Any) -> None:
        super().__init__(name, as_numpy(function), **flags)
        self.function = function


def as_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    def forward(*args: Any, **kwargs: Any) -> Any:
        out = function(*args, **kwargs)
        return out if isinstance(out, (np.ndarray, np.generic)) else np.asarray(out)[()]

    return forward


def batch_order(op: Op, mapped: Mapped, x: Tensor, *others: Any, axis: Any = -1, **params: Any) -> Any:
    axis = others[0] if others else axis
    return (
        NotImplemented
        if any(mapped[1:]) or others[1:] or axis is None
        else over_axes(op, mapped[:1], x, axis=int(axis), **params)
    )


def looks_up(position: int) -> Callable[..., Any]:
    """For a function that looks up each entry of one operand in another, which the examples must share."""

    def batch(op: Op, mapped: Mapped, *operands: Any, **params: Any) -> Any:
        return op(*operands, **params) if mapped[position] and sum(mapped) == 1 else NotImplemented

    return batch


BATCH: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([np.where, np.nan_to_num, np.isclose, np.isposinf, np.isneginf], broadcasting),
    np.argsort: batch_order,
    np.searchsorted: looks_up(1),
    np.digitize: looks_up(0),
    np.isin: looks_up(0),
}


def on_values(function: Callable[..., Any], traced: Callable[..., Any] | None = None) -> Callable[..., Any]:
    op = Plain(
        function.__name__, function, elementwise=isinstance(function, np.ufunc), batch=BATCH.get(function)
    )
    run = traced or (lambda *args, **kwargs: op(*map(constant, args), **kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        if is_traced() and holds_tensor(args) and all(map(is_operand, args)):
            return run(*args, **{key: unwrapped(item) for key, item in kwargs.items()})
        return untraced(function, *args, **kwargs)

    return call


def is_operand(item: object) -> bool:
    return type(item) in NUMBERS or (
        isinstance(item, (Tensor, np.ndarray, np.generic)) and item.dtype.kind in "biufc"
    )


def untraced(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    for key in kwargs:
        kwargs[key] = unwrapped(kwargs[key])
    result = function(*map(unwrapped, args), **kwargs)
    # NumPy copies its operand's layout, which may be a kernel's.
    return np.asarray(result, order="C") if type(result) is np.ndarray and "out" not in kwargs else result


def reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """`any` or one of its kind, as an op that `vmap` can batch."""
    op = Plain(
        function.__name__,
        function,
        batch=over_axes if function not in (np.argmax, np.argmin) else batch_search,
    )

    def traced(a: Tensor, axis: Any = None, **options: Any) -> Any:
        return (
            op(constant(a), axis=axis, **options)
            if options.keys() <= {"keepdims"}
            else untraced(function, a, axis, **options)
        )

    return on_values(function, traced)


def batch_search(op: Op, mapped: Mapped, x: Tensor, axis: int | None, **params: Any) -> Any:
    if axis is not None:
        return over_axes(op, mapped, x, axis=int(axis), **params)
    return NotImplemented if params else op(x.reshape(len(x), -1), axis=1)


def on_shapes(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*[hollow(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in args], **kwargs)

    return call


PLAIN = [getattr(np, name) for name in f"{UFUNCS} {OTHERS}".split()] + [np.linalg.matrix_rank]
FUNCTIONS.update({function: on_values(function) for function in PLAIN})
FUNCTIONS.update(
    {function: reduction(function) for function in (np.all, np.any, np.count_nonzero, np.argmax, np.argmin)}
)
for name in UNTRACED.split():
    PLAIN.append(function := getattr(np, name))
    FUNCTIONS[function] = partial(untraced, function)
for name in OF_SHAPES.split():
    PLAIN.append(function := getattr(np, name))
    FUNCTIONS[function] = on_shapes(function)
for ufunc in (np.logical_and, np.logical_or, np.logical_xor):
    FUNCTIONS[ufunc, "reduce"] = on_values(ufunc.reduce)
# Python's operator answers `t == None` and `t == "text"`, where the ufunc has no loop.
FUNCTIONS[np.equal] = on_values(operator.eq, FUNCTIONS[np.equal])
FUNCTIONS[np.not_equal] = on_values(operator.ne, FUNCTIONS[np.not_equal])

# Marks a result that a transform would hand back as an array.
as_array = Plain("identity", lambda x: x, elementwise=True)
