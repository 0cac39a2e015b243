"""Functions whose results have no gradient. They take tensors and return plain values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import FUNCTIONS
from ..arrays.writes import hollow
from ..core import Tensor, value_of

UFUNCS = """equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit logical_and
    logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
    gcd lcm bitwise_count"""
OTHERS = """all any allclose isclose array_equal array_equiv argmax argmin nanargmax nanargmin argsort
    argpartition lexsort argwhere nonzero flatnonzero count_nonzero searchsorted digitize isin isposinf
    isneginf isreal iscomplex shares_memory may_share_memory unravel_index ravel_multi_index array2string array_str"""
OF_SHAPES = """isrealobj iscomplexobj shape ndim size result_type can_cast tril_indices_from triu_indices_from
    diag_indices_from"""


def unwrapped(item: Any) -> Any:
    if isinstance(item, Tensor):
        return value_of(item)
    return type(item)(map(unwrapped, item)) if type(item) in (list, tuple) else item


def on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        for key in kwargs:
            kwargs[key] = unwrapped(kwargs[key])
        return function(*map(unwrapped, args), **kwargs)

    return call


def on_shapes(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*[hollow(x.shape, x.dtype) if isinstance(x, Tensor) else x for x in args], **kwargs)

    return call


PLAIN = [getattr(np, name) for name in f"{UFUNCS} {OTHERS}".split()] + [np.linalg.matrix_rank]
FUNCTIONS.update({function: on_values(function) for function in PLAIN})
for name in OF_SHAPES.split():
    PLAIN.append(function := getattr(np, name))
    FUNCTIONS[function] = on_shapes(function)
for ufunc in (np.logical_and, np.logical_or, np.logical_xor):
    FUNCTIONS[ufunc, "reduce"] = on_values(ufunc.reduce)
# Python's operator answers `t == None` and `t == "text"`, where the ufunc has no loop.
FUNCTIONS[np.equal] = on_values(lambda a, b: a == b)
FUNCTIONS[np.not_equal] = on_values(lambda a, b: a != b)
