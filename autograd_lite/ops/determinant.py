"""Determinants. `det` is a polynomial, so it has every derivative at singular matrices too."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, implements
from ..arrays.parts import conj
from ..core import Op, value_of
from .batching import broadcasting
from .complex import from_parts
from .plain import on_values
from .reductions import products_of_others

# Beyond this condition number, formulas that invert the matrix lose too many digits.
ILL_CONDITIONED = 1e6


def largest_entry(a: Array) -> Array:
    return abs(a).max((-2, -1), initial=0)


def inverse_where(usable: Array, a: Array) -> Array:
    """The inverses of the `usable` matrices, and NaN for the others."""
    if usable.all():
        return np.linalg.inv(a)
    usable = usable[..., None, None]
    inverse = np.linalg.inv(np.where(usable, a, np.eye(a.shape[-1], dtype=a.dtype)))
    return inverse * np.where(usable, 1, np.nan).astype(a.dtype)


def cofactors_forward(a: Array) -> Array:
    """The signed minors, which are `det(a) * inv(a).T` where there is an inverse."""
    wide = a.astype(np.promote_types(a.dtype, np.float64))
    det = np.linalg.det(wide)
    inverse = inverse_where(np.isfinite(det) & (abs(det) >= np.finfo(det.dtype).tiny), wide)
    out = det[..., None, None] * inverse.mT
    size = largest_entry(wide)
    hard = np.isfinite(size) & ~(size * largest_entry(inverse) < ILL_CONDITIONED)
    if hard.any():
        u, s, vh = np.linalg.svd(wide[hard])
        signs = np.sign(np.linalg.det(u @ vh))[:, None, None]
        out[hard] = signs * conj((u * products_of_others(s)[:, None, :]) @ vh)
    return out.astype(a.dtype)


def cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    """Near a singular matrix, interpolate from regular ones.

    If `shift` has rank k, every minor of `a + t * shift` is a polynomial of degree k in t. So is this
    rule, and its values at more than k points give its value at t = 0 exactly.
    """
    g, a = (x.astype(np.promote_types(x.dtype, np.float64)) for x in (g, a))
    u, s, vh = np.linalg.svd(np.nan_to_num(value_of(a), posinf=0, neginf=0))
    # What cancels depends on the last few singular values. A huge first one only raises the noise.
    noise = 16 * s.shape[-1] * np.finfo(s.dtype).eps * s[..., :1]
    small = s <= np.maximum(s[..., -3:][..., :1] / ILL_CONDITIONED, noise)
    if not small.any():
        return regular_cofactors_rule(g, a)
    count = small.sum(-1).max() // 2 * 2 + 2  # even, so that no point is t = 0
    angles = np.pi * (np.arange(count) + 0.5) / count
    weights = np.tan(angles) * (-1) ** np.arange(count)  # barycentric, for Chebyshev's points
    # As far as the other singular values, and far enough that no point cancels a small one.
    reach = s.min(-1, keepdims=True, where=~small, initial=np.inf)
    reach = np.maximum(np.nan_to_num(reach, posinf=1), 4 * count * (s * small).max(-1, keepdims=True))
    shift = (u * (small * reach)[..., None, :]) @ vh
    points = zip(np.cos(angles), weights / weights.sum())
    return sum(weight * regular_cofactors_rule(g, a + t * shift) for t, weight in points)


def regular_cofactors_rule(g: Array, a: Array) -> Array:
    inverse = np.linalg.inv(a).mT
    out = cofactors(a)
    return (g * inverse).sum((-2, -1), keepdims=True) * out - out @ (g.mT @ inverse)


cofactors: Op = Op("cofactors", cofactors_forward, cofactors_rule, batch=broadcasting)
determinant = Op(
    "det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a), batch=broadcasting
)


def slogdet_rule(g: Array, out: Array, a: Array) -> Array:
    of_log = g[..., 1]
    if a.dtype.kind == "c":  # the sign turns with the imaginary part of the logarithm
        of_log = from_parts(of_log.real, (g[..., 0] * out[..., 0]).imag)
    return of_log[..., None, None] * inverse_where(np.isfinite(out[..., 1]), a).mT


sign_and_log = Op("slogdet", lambda a: np.stack(np.linalg.slogdet(a), -1), slogdet_rule, batch=broadcasting)


as_plain = on_values(np.positive)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.det)
def det(a: Array) -> Any:
    return determinant(a)


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    both = sign_and_log(a)
    if both.dtype.kind == "c":
        return SlogdetResult(both[..., 0][()], both[..., 1][()].real)
    return SlogdetResult(as_plain(both[..., 0]), both[..., 1][()])
