"""All of NumPy, for what NumPy cannot hand over to a tensor: `import autograd_lite.numpy as np`.

Functions take lists of tensors, `array` and `asarray` keep tensors, and `zeros` can be filled with them.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as _np

from ..arrays.buffers import Buffer, buffer_of, plain, transforming
from ..core import Tensor, as_tensor
from ..core.graph import holds_tensor
from . import fft, linalg, random  # noqa: F401
from .wrapping import stacked, stand_in, taking_lists


def _converter(original: Callable[..., Any], copies: bool = False, least: int = 0) -> Callable[..., Any]:
    @functools.wraps(original)
    def convert(*args: Any, **options: Any) -> Any:
        data = args[0] if args else options.get("object", options.get("a"))
        if not holds_tensor([data]):
            made = original(*args, **options)
            if type(data) is Buffer and made is data.array:
                return data
            # Only where tensors are likely: elsewhere, data should stay in true ndarrays.
            return (
                buffer_of(made)
                if copies and made is not data and made.base is None and transforming()
                else made
            )
        dtype = args[1] if len(args) > 1 else options.get("dtype")
        t = as_tensor(stacked(data), None if dtype is not None and _np.dtype(dtype) == object else dtype)
        if t is data and options.get("copy", copies):
            t = t.copy()
        missing = options.get("ndmin", least) - t.ndim
        return t.reshape((1,) * missing + t.shape) if missing > 0 else t

    return convert


def _creator(original: Any) -> Callable[..., Any]:
    function = taking_lists(original)
    return functools.wraps(original)(lambda *args, **options: buffer_of(function(*args, **options)))


array = _converter(_np.array, copies=True)
asarray, asanyarray = _converter(_np.asarray), _converter(_np.asanyarray)
ascontiguousarray, asfortranarray = (
    _converter(f, least=1) for f in (_np.ascontiguousarray, _np.asfortranarray)
)
zeros, ones, empty, eye, identity = (
    _creator(f) for f in (_np.zeros, _np.ones, _np.empty, _np.eye, _np.identity)
)
zeros_like, ones_like, empty_like = map(_creator, (_np.zeros_like, _np.ones_like, _np.empty_like))


@functools.wraps(_np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    if not holds_tensor([fill_value]):
        return buffer_of(_np.full(shape, fill_value, dtype, *args, **options))
    return _np.broadcast_to(as_tensor(stacked(fill_value), dtype), shape).copy()


@functools.wraps(_np.full_like)
def full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> Any:
    like = as_tensor(a) if holds_tensor([a, fill_value]) else a
    return buffer_of(_np.full_like(like, stacked(fill_value), *args, **options))


@functools.wraps(_np.copy)
def copy(a: Any, *args: Any, **options: Any) -> Any:
    made = _np.copy(stacked(a), *args, **options)
    return buffer_of(made) if transforming() else made


@functools.wraps(_np.isscalar)
def isscalar(element: Any) -> bool:
    """An entry of a tensor is a scalar, as an entry of an array is."""
    return _np.isscalar(element) or (isinstance(element, Tensor) and not element.ndim)


class _Joiner:
    """`r_` or `c_`. NumPy lays out the places of the entries, so its every directive keeps its meaning."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __getitem__(self, key: Any) -> Any:
        if not holds_tensor([key]):
            return self.original[plain(key)]
        places, parts, count = [], [], 0
        for item in key if isinstance(key, tuple) else (key,):
            if not isinstance(item, str):
                item = _np.r_[item] if isinstance(item, slice) else stacked(item)
                parts.append(item if type(item) in (int, float, complex) else as_tensor(item).ravel())
                shape, size = _np.shape(item), _np.size(item)
                item, count = _np.arange(count, count + size).reshape(shape)[()], count + size
            places.append(item)
        dtype = _np.result_type(*parts)
        entries = _np.concatenate([as_tensor(part, dtype).ravel() for part in parts])
        return entries[_np.asarray(self.original[tuple(places)])]


r_, c_ = _Joiner(_np.r_), _Joiner(_np.c_)


__getattr__, __dir__, __all__ = stand_in(globals(), _np)
