"""Tensor's operators and ndarray-style methods. Each one forwards to the NumPy function it stands for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Op, Tensor
from ..core.graph import NO_PARAMS, NUMBERS, current
from ..kernels.large import LARGE
from .access import attached
from .dispatch import FUNCTIONS, call_function, call_ufunc
from .labels import is_foreign
from .writes import update_with

FOR_LARGE: dict[object, Op] = {}  # ops that have a twin on the thread pool
OPERATORS = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.floor_divide: "floordiv",
    np.remainder: "mod",
    np.power: "pow",
    np.matmul: "matmul",
    np.divmod: "divmod",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
}
# On an array of objects, such as np.array([t, u]), these ufuncs call each entry's method of the same name.
BY_NAME = """exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh arcsin arccos arctan
    arcsinh arccosh arctanh arctan2 hypot deg2rad rad2deg radians degrees fabs fmod rint"""


def attach_operators() -> None:
    """Give Tensor `a * b`, `b * a`, `a *= b` and their kind, once every function is registered."""
    for ufunc, name in OPERATORS.items():
        for prefix, function in zip(("", "r", "i"), operators(ufunc, FUNCTIONS[ufunc])):
            setattr(Tensor, f"__{prefix}{name}__", function)
    for name in BY_NAME.split():
        ufunc = getattr(np, name)
        setattr(Tensor, name, (unary if ufunc.nin == 1 else method)(ufunc))


def operators(ufunc: np.ufunc, op: Any) -> tuple[Callable[[Tensor, Any], Any], ...]:
    ready = NUMBERS | {Tensor} if isinstance(op, Op) else frozenset()  # operands that need no second look

    def forward(self: Tensor, other: Any) -> Any:
        if type(other) in ready and self._value.size < LARGE:
            return current().apply(op, (self, other), NO_PARAMS)
        return mixed(self, other)

    def reflected(self: Tensor, other: Any) -> Any:
        if type(other) in ready and self._value.size < LARGE:
            return current().apply(op, (other, self), NO_PARAMS)
        return mixed(other, self)

    def in_place(self: Tensor, other: Any) -> Any:
        result = forward(self, other)
        return result if result is NotImplemented else update_with(self, result)

    def mixed(a: Any, b: Any) -> Any:
        if getattr(b, "__array_ufunc__", True) is None:  # NumPy's way of asking to handle the operator
            return NotImplemented
        if is_foreign(a) or is_foreign(b):
            return call_ufunc(ufunc, "__call__", (a, b), {})
        pooled = is_large(a) or is_large(b)
        return (FOR_LARGE.get(op, op) if pooled else op)(a, b)

    return forward, reflected, in_place


def is_large(x: object) -> bool:
    return isinstance(x, Tensor) and x._value.size >= LARGE and x.dtype == np.float32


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


def part(function: Any) -> property:
    def put(self: Tensor, values: Any) -> None:
        if function is np.imag and self.dtype.kind != "c":
            raise TypeError(f"a tensor of {self.dtype} has no imaginary part to set: use a complex dtype")
        FUNCTIONS[function](self)[...] = values

    return property(unary(function), put)


def unpacked(args: tuple[Any, ...]) -> Any:
    """`t.reshape(2, 3)` and `t.reshape((2, 3))` mean the same."""
    return args[0] if len(args) == 1 else args


@attached
class Methods:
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
    relu = unary("relu")
    sigmoid = unary("sigmoid")
    tanh = unary("tanh")

    astype = method(np.astype)
    conj = conjugate = method(np.conjugate)
    cumprod = method(np.cumprod)
    cumsum = method(np.cumsum)
    diagonal = method(np.diagonal)
    dot = method(np.dot)
    max = method(np.max)
    mean = method(np.mean)
    min = method(np.min)
    ptp = method(np.ptp)
    prod = method(np.prod)
    ravel = method(np.ravel)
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
    def T(self: Any) -> Tensor:
        result: Tensor = self.transpose()
        return result

    @property
    def mT(self) -> Tensor:
        result: Tensor = FUNCTIONS[np.swapaxes](self, -1, -2)
        return result

    real, imag = part(np.real), part(np.imag)

    @property
    def flat(self) -> Tensor:
        """The entries in a row, read-only: `ravel` may copy, and a write would then be lost."""
        row = self.ravel()
        result: Tensor = FUNCTIONS[np.broadcast_to](row, row.shape)
        return result

    def reshape(self, *shape: Any, order: str = "C") -> Tensor:
        result: Tensor = FUNCTIONS[np.reshape](self, unpacked(shape), order=order)
        return result

    def transpose(self: Any, *axes: Any) -> Tensor:
        if len(axes) == 2 != self.ndim:
            raise ValueError(f"transpose() takes the new order of all axes: type t.swapaxes{axes}")
        result: Tensor = FUNCTIONS[np.transpose](self, unpacked(axes) if axes else None)
        return result

    def flatten(self, order: str = "C", *others: Any, **options: Any) -> Tensor:
        if not isinstance(order, str) or others or options:
            raise TypeError(
                "flatten() on a tensor is NumPy's, and takes no axes: write F.flatten(t, start_axis)"
            )
        return self.ravel(order).copy()  # type: ignore[no-any-return]

    def repeat(self: Any, repeats: Any, axis: int | None = None, *others: Any) -> Tensor:
        if others or (axis is not None and axis >= max(self.ndim, 1)):
            raise TypeError(
                "repeat() on a tensor takes one count and an axis: for several, type np.tile(t, counts)"
            )
        result: Tensor = FUNCTIONS[np.repeat](self, repeats, axis)
        return result

    def compress(self, condition: Any, axis: int | None = None) -> Tensor:
        result: Tensor = FUNCTIONS[np.compress](condition, self, axis)
        return result

    def copy(self, order: str = "C") -> Tensor:
        result: Tensor = FUNCTIONS[np.copy](self, order)
        return result

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Tensor:
        result: Tensor = call_function(np.clip, (self, min, max), {"out": out})
        return result

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def sort(self: Any, axis: int = -1, **options: Any) -> None:
        self[...] = call_function(np.sort, (self, axis), options)
