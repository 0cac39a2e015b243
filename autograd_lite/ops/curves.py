"""Convolution, polynomials and interpolation in one dimension."""

from typing import Any

import numpy as np

from ..arrays import Array, constant, implements
from ..arrays.parts import conj
from ..core import Op, as_tensor
from .arguments import tensors, widened


def convolve_rule(g: Array, own: Array, other: Array, mode: str) -> Array:
    trims = mode == "valid" and len(own) >= len(other)
    return convolved(g, other[::-1], mode="full" if trims else "valid")


convolved: Op = Op(
    "convolve",
    np.convolve,
    lambda g, out, a, v, mode: convolve_rule(g, a, v, mode),
    lambda g, out, a, v, mode: convolve_rule(g, v, a, mode),
    bilinear=True,
)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Any:
    a, v = map(np.atleast_1d, tensors(a, v))
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    if mode != "same":
        return convolved(a, v, mode=mode)
    start = (min(len(a), len(v)) - 1) // 2
    return convolved(a, v, mode="full")[start : start + max(len(a), len(v))]


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Any:
    a, v = tensors(a, v)
    v = conj(v)
    if len(a) < len(v):  # NumPy swaps them, which moves the centre of "same"
        return convolve(v, a[::-1], mode)[::-1]
    return convolve(a, v[::-1], mode)


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Any:
    p, x = tensors(p, x)
    out = np.zeros_like(x)
    for coefficient in p:
        out = out * x + coefficient
    return out


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = as_tensor(x, np.float64), as_tensor(xp, np.float64), widened(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp of one length, at least 1, not {xp.shape} and {fp.shape}")
    if period is not None:
        if period == 0:
            raise ValueError("interp needs a period other than 0")
        period = abs(period)
        x, order = x % period, np.argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    points, knots = constant(x), constant(xp)
    start = np.clip(np.searchsorted(knots, points, side="right") - 1, 0, max(len(knots) - 2, 0))
    end = np.minimum(start + 1, len(knots) - 1)
    below, above = points < knots[0], points > knots[-1]
    on_segment = ~(below | above) & (knots[start] < knots[end])
    if not np.isfinite(fp).all():  # beside an infinite value there is no slope: read the value itself
        steep = ~np.isfinite(fp[start]) | ~np.isfinite(fp[end])
        at_start = (points == knots[start]) | (~np.isfinite(fp[start]) & (points < knots[end]))
        end, on_segment = np.where(steep & at_start, start, end), on_segment & ~steep
    origin, base = xp[start], fp[start]
    run, width = np.where(on_segment, x - origin, 1), np.where(on_segment, xp[end] - origin, 1)
    out = np.where(on_segment, base + run / width * (fp[end] - base), fp[end])
    out = np.where(below, fp[0] if left is None else left, out)
    return out[()] if right is None else np.where(above, right, out)[()]
