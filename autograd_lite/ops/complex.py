"""The ops on complex numbers that are not holomorphic. arrays/parts.py says what `g` is to their rules."""

from typing import Any

import numpy as np

from ..arrays import Array, constant, implements
from ..arrays.parts import conj
from ..arrays.views import Part, view_of_part
from ..core import Op, as_tensor
from .arguments import floating
from .batching import over_axes
from .elementwise import as_divisor, elementwise

LINEAR: dict[str, Any] = {"reads_out": False, "reads_args": False}


def from_parts_forward(re: Array, im: Array) -> Array:
    """Not `re + 1j * im`, in which an infinite part would make the other one NaN."""
    out = np.empty(np.broadcast(re, im).shape, np.result_type(re, im, 1j))
    out.real, out.imag = re, im
    return out[()]


conjugate = elementwise(np.conjugate, lambda g, out, x: conj(g), keeps_zeros=True, **LINEAR)
real_part = Op("real", np.real, lambda g, out, z: g, elementwise=True, keeps_zeros=True, **LINEAR)
imag_part: Op = Op("imag", np.imag, lambda g, out, z: from_parts(0, -g), elementwise=True, **LINEAR)
from_parts: Op = Op(
    "complex",
    from_parts_forward,
    lambda g, out, re, im: real_part(g),
    lambda g, out, re, im: -imag_part(g),
    elementwise=True,
    keeps_zeros=True,
    **LINEAR,
)
REAL = Part(real_part, lambda z, re: from_parts(re, imag_part(z)))
IMAG = Part(imag_part, lambda z, im: from_parts(real_part(z), im))


@implements(np.real)
def real(val: Array) -> Any:
    return view_of_part(REAL, val) if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Array) -> Any:
    return view_of_part(IMAG, val) if val.dtype.kind == "c" else np.zeros_like(val)


def angle_rule(g: Array, out: Array, z: Array) -> Array:
    return from_parts(0, -g) / as_divisor(z) if z.dtype.kind == "c" else np.zeros_like(g)


phase = Op("angle", np.angle, angle_rule, elementwise=True, reads_out=False)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Any:
    return np.rad2deg(phase(z)) if deg else phase(z)


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Any:
    if a.dtype.kind != "c":
        return a
    return a.real if (abs(constant(a).imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all() else a


@implements(np.sort_complex)
def sort_complex(a: Array) -> Any:
    return as_tensor(np.sort(a), np.sort_complex(np.zeros(0, a.dtype)).dtype)


@implements(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    p = floating(p)
    return unwrapped(p, discont=discont, axis=axis, period=float(period))


# It adds whole periods, which are constant between their jumps.
unwrapped = Op("unwrap", np.unwrap, lambda g, out, p, **params: g, selects=True, batch=over_axes, **LINEAR)
