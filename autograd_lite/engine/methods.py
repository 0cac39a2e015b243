"""Tensor's operators and ndarray-style methods. Each one forwards to the NumPy function it stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .dispatch import FUNCTIONS, call_function
from .writes import update_with

if TYPE_CHECKING:
    from .tensor import Tensor


def method(function: Any) -> Callable[..., Tensor]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    call.__doc__ = f"{getattr(function, '__name__', function)}(self, ...)"
    return call


def unary(function: Any) -> Callable[[Any], Tensor]:
    def call(self: Any) -> Any:
        return FUNCTIONS[function](self)

    return call


def plain_method(function: Any) -> Callable[..., Any]:
    """A method whose result has no gradient, and so is a plain value."""
    return method(function)


def operators(ufunc: Any) -> tuple[Callable[..., Tensor], Callable[..., Tensor], Callable[..., Tensor]]:
    """`a + b`, `b + a` and `a += b`."""

    def forward(self: Any, other: Any) -> Any:
        return FUNCTIONS[ufunc](self, other)

    def reflected(self: Any, other: Any) -> Any:
        return FUNCTIONS[ufunc](other, self)

    def in_place(self: Any, other: Any) -> Any:
        return update_with(self, FUNCTIONS[ufunc](self, other))

    return forward, reflected, in_place


def unpacked(args: tuple[Any, ...]) -> Any:
    """`t.reshape(2, 3)` and `t.reshape((2, 3))` mean the same."""
    return args[0] if len(args) == 1 else args


class ArrayMethods:
    __slots__ = ()

    __add__, __radd__, __iadd__ = operators(np.add)
    __sub__, __rsub__, __isub__ = operators(np.subtract)
    __mul__, __rmul__, __imul__ = operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = operators(np.remainder)
    __pow__, __rpow__, __ipow__ = operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = operators(np.matmul)
    __divmod__, __rdivmod__ = operators(np.divmod)[:2]
    __and__, __rand__, __iand__ = operators(np.bitwise_and)
    __or__, __ror__, __ior__ = operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = operators(np.bitwise_xor)
    __invert__ = plain_method(np.invert)
    __neg__ = unary(np.negative)
    __pos__ = unary(np.positive)
    __abs__ = unary(np.absolute)
    __round__ = method(np.round)

    __lt__ = plain_method(np.less)
    __le__ = plain_method(np.less_equal)
    __gt__ = plain_method(np.greater)
    __ge__ = plain_method(np.greater_equal)
    __eq__ = plain_method(np.equal)
    __ne__ = plain_method(np.not_equal)
    __hash__ = object.__hash__

    abs = unary(np.absolute)
    cos = unary(np.cos)
    exp = unary(np.exp)
    log = unary(np.log)
    relu = unary("relu")
    sigmoid = unary("sigmoid")
    sin = unary(np.sin)
    sqrt = unary(np.sqrt)
    tanh = unary(np.tanh)

    astype = method(np.astype)
    conj = conjugate = method(np.conjugate)
    cumprod = method(np.cumprod)
    cumsum = method(np.cumsum)
    diagonal = method(np.diagonal)
    dot = method(np.dot)
    max = method(np.max)
    mean = method(np.mean)
    min = method(np.min)
    prod = method(np.prod)
    ravel = method(np.ravel)
    repeat = method(np.repeat)
    round = method(np.round)
    squeeze = method(np.squeeze)
    std = method(np.std)
    sum = method(np.sum)
    swapaxes = method(np.swapaxes)
    take = method(np.take)
    trace = method(np.trace)
    var = method(np.var)

    all = plain_method(np.all)
    any = plain_method(np.any)
    argmax = plain_method(np.argmax)
    argmin = plain_method(np.argmin)
    argpartition = plain_method(np.argpartition)
    argsort = plain_method(np.argsort)
    nonzero = plain_method(np.nonzero)
    searchsorted = plain_method(np.searchsorted)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        result: Tensor = FUNCTIONS[np.swapaxes](self, -1, -2)
        return result

    @property
    def real(self) -> Tensor:
        return self.reshape(np.shape(self))  # type: ignore[call-overload]

    @property
    def imag(self) -> Tensor:
        result: Tensor = FUNCTIONS[np.zeros_like](self)
        return result

    @property
    def flat(self) -> Tensor:
        """The entries in a row, read-only: `ravel` may copy, and a write would then be lost."""
        row = self.ravel()
        result: Tensor = FUNCTIONS[np.broadcast_to](row, row.shape)
        return result

    def reshape(self, *shape: Any, order: str = "C") -> Tensor:
        result: Tensor = FUNCTIONS[np.reshape](self, unpacked(shape), order=order)
        return result

    def transpose(self, *axes: Any) -> Tensor:
        result: Tensor = FUNCTIONS[np.transpose](self, unpacked(axes) if axes else None)
        return result

    def flatten(self, order: str = "C") -> Tensor:
        return self.ravel(order).copy()

    def copy(self, order: str = "C") -> Tensor:
        result: Tensor = FUNCTIONS[np.copy](self, order)
        return result

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Tensor:
        result: Tensor = call_function(np.clip, (self, min, max), {"out": out})
        return result

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, **options: Any) -> None:
        self[...] = np.sort(self, axis, **options)
