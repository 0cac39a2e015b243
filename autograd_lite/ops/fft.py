"""Fourier transforms. Each is a multiple of one of three plain sums, which are each other's rules."""

import operator
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import kernels
from ..arrays import FUNCTIONS, Array, implements
from ..arrays.parts import conj
from ..core import Op, as_tensor
from .arguments import at_axis, integers
from .batching import over_axes

Axes = tuple[int, ...]
Norm = Literal["backward", "ortho", "forward"]
OPPOSITE: dict[Norm, Norm] = {"backward": "forward", "forward": "backward", "ortho": "ortho"}


def kernel_serves(x: Array, n: int) -> bool:
    """The kernel takes lengths with no prime factor above 13."""
    if x.size < kernels.WORTH_COMPILING and not kernels.forced_on:
        return False
    fits = x.dtype.char in "fdFD" and n > 2 and not pow(30030, 64, n)
    return fits and kernels.serves(np.finfo(x.dtype).dtype, x.size)


def scale(n: int, inverse: bool, norm: Norm) -> float:
    return n**-0.5 if norm == "ortho" else 1 / n if inverse == (norm == "backward") else 1.0


def full_forward(x: Array, axis: Axes, inverse: bool, norm: Norm) -> Array:
    """`x` receives the opposite transform of `g`, scaled as this one was."""
    for each in reversed(axis):
        if kernel_serves(x, n := x.shape[each]):
            x = kernels.fourier.transform(x, each, n, inverse, scale(n, inverse, norm), n, real=False)
        else:
            x = (np.fft.ifft if inverse else np.fft.fft)(x, n, each, norm)
    return x


def half_forward(x: Array, axis: Axes, norm: Norm) -> Array:
    if kernel_serves(x, n := x.shape[axis[-1]]):
        x = kernels.fourier.transform(x, axis[-1], n, False, scale(n, False, norm), n // 2 + 1, real=False)
    else:
        x = np.fft.rfft(x, n, axis[-1], norm)
    return full_forward(x, axis[:-1], False, norm)


def from_half_forward(x: Array, axis: Axes, n: int, norm: Norm) -> Array:
    x = full_forward(x, axis[:-1], True, norm)
    if not kernel_serves(x, n):
        return np.fft.irfft(x, n, axis[-1], norm)
    x = x * counts(n, axis[-1], x)
    return kernels.fourier.transform(x, axis[-1], n, True, scale(n, True, norm), n, real=True)


def counts(n: int, axis: int, like: Array, count: float = 2) -> Array:
    """How many frequencies of a real signal each of its half spectrum stands for: 1 or `count`."""
    weights = np.empty(n // 2 + 1, like.dtype.char.lower())
    weights[:] = count
    weights[0] = weights[0 if n % 2 else -1] = 1
    return weights.reshape(-1, *[1] * (like.ndim - 1 - axis))


def half_rule(g: Array, out: None, x: Array, axis: Axes, norm: Norm) -> Array:
    """`x` receives the real part of the inverse transform of `g`, zero-padded and scaled as this was."""
    n = x.shape[axis[-1]]
    return from_half(conj(g) * counts(n, axis[-1], g, 0.5), axis=axis, n=n, norm=OPPOSITE[norm])


def from_half_rule(g: Array, out: None, x: Array, axis: Axes, n: int, norm: Norm) -> Array:
    """`x` receives `rfft(g)`, scaled as this was, and doubled where an entry stood for two frequencies."""
    return conj(half(g, axis=axis, norm=OPPOSITE[norm])) * counts(n, axis[-1], g)


LINEAR: dict[str, Any] = {"reads_out": False, "reads_args": False, "batch": over_axes}
full: Op = Op("fft", full_forward, lambda g, out, x, **params: full(g, **params), **LINEAR)  # it is symmetric
half: Op = Op("rfft", half_forward, half_rule, **LINEAR)
from_half: Op = Op("irfft", from_half_forward, from_half_rule, **LINEAR)


def resized(x: Array, axis: int, n: int) -> Array:
    """`x`, cut or padded with zeros to the length `n`."""
    if n < x.shape[axis]:
        return x[at_axis(axis, slice(n))]
    zeros = np.zeros((*x.shape[:axis], n - x.shape[axis], *x.shape[axis + 1 :]), x.dtype)
    return np.concatenate([x, zeros], axis)


def transform(kind: str, a: Array, s: Any, axes: Any, norm: Norm | None) -> Any:
    """NumPy's `fftn`, `ifftn`, `rfftn` or `irfftn`, where `kind` is the prefix."""
    a, norm = as_tensor(a), norm or "backward"
    if norm not in OPPOSITE:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    shape = a.shape
    axes = tuple([normalize_axis_index(axis, len(shape)) for axis in axes])
    s = [None] * len(axes) if s is None else list(s)
    if len(s) != len(axes):
        raise ValueError(f"s has {len(s)} lengths, but there are {len(axes)} axes to transform")
    if not axes and "r" not in kind:
        return a
    if len(set(axes)) < len(axes):  # in NumPy's order
        if kind == "ir":
            return transform(kind, transform("i", a, s[-2::-1], axes[-2::-1], norm), s[-1:], axes[-1:], norm)
        s = [a.shape[axis] if n in (None, -1) else n for axis, n in zip(axes, s)]
        return transform(
            kind.strip("r"), transform(kind, a, s[-1:], axes[-1:], norm), s[:-1], axes[:-1], norm
        )
    for axis, given in zip(axes, s):
        halved = kind == "ir" and axis == axes[-1]
        own = 2 * (shape[axis] - 1) if halved and given is None else shape[axis]
        if (n := own if given in (None, -1) else operator.index(given)) < 1:
            raise ValueError(f"a Fourier transform needs at least 1 point, not {n}")
        if (length := n // 2 + 1 if halved else n) != shape[axis]:
            a = resized(a, axis, length)
    if kind == "ir":
        return from_half(a, axis=axes, n=n, norm=norm)
    if kind != "r":
        return full(a, axis=axes, inverse=kind == "i", norm=norm)
    if a.dtype.kind == "c":
        raise TypeError("rfft takes real numbers, and would drop the imaginary part: use fft, or take .real")
    return half(a, axis=axes, norm=norm)


def family(kind: str) -> tuple[Callable[..., Any], ...]:
    def one(a: Array, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Any:
        if n == -1:
            raise ValueError("a Fourier transform needs at least 1 point, not -1")
        return transform(kind, a, [n], [axis], norm)

    def two(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Norm | None = None) -> Any:
        return transform(kind, a, s, axes, norm)

    def many(a: Array, s: Any = None, axes: Any = None, norm: Norm | None = None) -> Any:
        return transform(kind, a, s, axes, norm)

    return one, two, many


for prefix in ("", "i", "r", "ir"):
    for suffix, function in zip(("", "2", "n"), family(prefix)):
        implements(getattr(np.fft, f"{prefix}fft{suffix}"))(function)


def opposite(norm: Norm | None) -> Norm | None:
    return OPPOSITE.get(norm or "backward", norm)


@implements(np.fft.hfft)
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Any:
    return FUNCTIONS[np.fft.irfft](conj(a), n, axis, opposite(norm))


@implements(np.fft.ihfft)
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: Norm | None = None) -> Any:
    return conj(FUNCTIONS[np.fft.rfft](a, n, axis, opposite(norm)))


def shift(sign: int) -> Callable[..., Any]:
    def function(x: Array, axes: Any = None) -> Any:
        axes = tuple(range(x.ndim)) if axes is None else integers(axes)
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.copy()

    return function


implements(np.fft.fftshift)(shift(1))
implements(np.fft.ifftshift)(shift(-1))
