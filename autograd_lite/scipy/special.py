"""scipy.special. Its ufuncs take tensors as they are; these are the functions that are not ufuncs."""

import math
from typing import Any

import numpy as np
import scipy.special

from ..arrays import Array, constant
from ..ops import logspace
from ..ops import special as ufuncs
from ..ops.arguments import floating
from .wrapping import instead_of, names_of

__getattr__, __dir__, __all__ = names_of(scipy.special)


@instead_of(scipy.special.softmax)
def softmax(x: Array, axis: Any = None) -> Any:
    return logspace.softmax(floating(x), axis)


@instead_of(scipy.special.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Any:
    return logspace.log_softmax(floating(x), axis)


@instead_of(scipy.special.logsumexp)
def logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is None and not return_sign and (a := floating(a)).dtype.kind == "f":
        return logspace.logsumexp(a if a.ndim else a[None], axis, keepdims)
    a, b = np.broadcast_arrays(*map(np.atleast_1d, ufuncs.promoted(a, 1 if b is None else b)))
    peak = np.max(np.where(b == 0, -np.inf, a.real), axis, keepdims=True, initial=-np.inf)
    peak = constant(np.where(np.isfinite(peak), peak, 0))
    # A term of weight 0 may be far above the peak. It still has a derivative in b, unless that overflows.
    lost = (b == 0) & ~((a - peak).real < math.log(np.finfo(a.dtype).max))
    total = np.sum(b * np.exp(np.where(lost, -np.inf, a - peak)), axis, keepdims=keepdims)
    with np.errstate(divide="ignore", invalid="ignore"):
        out = np.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (out, np.sign(total)) if return_sign else out


@instead_of(scipy.special.polygamma)
def polygamma(n: Array, x: Array) -> Any:
    return ufuncs.polygamma(*ufuncs.promoted(n, x))


@instead_of(scipy.special.multigammaln)
def multigammaln(a: Array, d: int) -> Any:
    if not np.isscalar(d) or d != int(d):  # type: ignore[arg-type]
        raise ValueError(f"multigammaln needs a whole number of dimensions d, not {d!r}")
    a = floating(a)
    a = np.where(a > (d - 1) / 2, a, np.nan)
    terms = ufuncs.gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return terms.sum(-1) + d * (d - 1) / 4 * math.log(math.pi)
