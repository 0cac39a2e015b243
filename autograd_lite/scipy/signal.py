"""scipy.signal: convolution and correlation in any number of dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal

from ..arrays import Array
from ..core import Op, as_tensor, value_of
from ..core.graph import holds_tensor
from .wrapping import instead_of, names_of

__getattr__, __dir__, __all__ = names_of(scipy.signal)

AxisPairs = Sequence[Sequence[int]]


def convolve_rule(g: Array, own: Array, other: Array, mode: str, method: str) -> Array:
    trims = mode == "valid" and all(a >= b for a, b in zip(own.shape, other.shape))
    return convolved(g, np.flip(other), mode="full" if trims else "valid", method=method)


convolved: Op = Op(
    "signal.convolve",
    scipy.signal.convolve,
    lambda g, out, a, b, mode, method: convolve_rule(g, a, b, mode, method),
    lambda g, out, a, b, mode, method: convolve_rule(g, b, a, mode, method),
)


def convolve(
    in1: Array,
    in2: Array,
    mode: str = "full",
    method: str = "auto",
    *,
    axes: AxisPairs | None = None,
    dot_axes: AxisPairs | None = None,
) -> Any:
    """SciPy's `convolve`. `axes` and `dot_axes` are those of HIPS autograd."""
    tensors = holds_tensor([in1, in2])
    if axes is not None or dot_axes is not None:
        out = convolve_axes(as_tensor(in1), as_tensor(in2), mode, axes, dot_axes or [(), ()])
        return out if tensors else np.array(value_of(out))
    if not tensors:
        return scipy.signal.convolve(in1, in2, mode, method)
    a, b = as_tensor(in1), as_tensor(in2)
    if not a.ndim and not b.ndim:
        return a * b
    if mode != "same":
        return convolved(a, b, mode=mode, method=method)
    full = convolved(a, b, mode="full", method=method)
    return full[tuple(slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in zip(a.shape, b.shape))]


@instead_of(scipy.signal.correlate)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, np.flip(as_tensor(in2)).conj(), mode, method)


def convolve_axes(a: Array, b: Array, mode: str, axes: AxisPairs | None, dot_axes: AxisPairs) -> Array:
    """Convolve along `axes` and sum over `dot_axes`. The result has a's other axes, b's, then `axes`."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    axes = axes or [range(a.ndim)] * 2
    dots, count = len(dot_axes[0]), len(axes[0])
    a, b = (
        np.moveaxis(x, [*dotted, *along], range(-dots - count, 0))
        for x, dotted, along in zip((a, b), dot_axes, axes)
    )
    rest_a, rest_b = a.ndim - dots - count, b.ndim - dots - count
    swapped = mode == "valid" and any(n < k for n, k in zip(a.shape[-count:], b.shape[-count:]))
    long, short = (b, a) if swapped else (a, b)
    window, last = short.shape[-count:], tuple(range(-count, 0))
    if mode != "valid":
        margins = [(k - 1, k - 1) if mode == "full" else (k // 2, (k - 1) // 2) for k in window]
        long = np.pad(long, [(0, 0)] * (long.ndim - count) + margins)
    windows = np.lib.stride_tricks.sliding_window_view(long, window, last)
    summed = [*range(-2 * count - dots, -2 * count), *last], range(-count - dots, 0)
    out = np.tensordot(np.flip(short, last), windows, (list(summed[1]), summed[0]))
    return out if swapped else np.moveaxis(out, range(rest_b), range(rest_a, rest_a + rest_b))
