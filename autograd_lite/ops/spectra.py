"""Eigenvalues and singular values, with their vectors.

Where values repeat, their vectors are an arbitrary basis of a space. The rules hold that basis still,
`guarded` refuses a loss that depends on it, and ties.py supplies the second derivatives of the values.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, constant, implements
from ..arrays.parts import adjoint, on_gradients, real
from ..core import Op, Tensor, value_of
from .batching import broadcasting
from .diagonals import on_diagonal
from .factors import Shapes, guarded, pack, seen, unpack
from .phases import drift_of, pinned, row
from .ties import any_ties, displacement, splitting
from .triangles import folded, mirrored


def resolution(values: Array) -> Array:
    """How close two computed values can be, and still differ by more than rounding."""
    relative = max(8 * np.finfo(values.dtype).eps, 16 * values.shape[-1] * np.finfo(np.float64).eps)
    return relative * abs(values).max(-1, keepdims=True, initial=0)


def pairs(groups: Array) -> Array:
    return groups[..., :, None] == groups[..., None, :]


like_next = Op("ties", lambda values: abs(np.diff(values)) <= resolution(values), batch=broadcasting)
like_zero = Op("zeros", lambda values: values <= resolution(values), batch=broadcasting)


def groups_of(values: Array) -> Array:
    """A number for each of the sorted values, which it shares with those that it repeats."""
    starts = np.ones(values.shape, bool)
    starts[..., 1:] = ~seen(like_next(constant(values)))
    return np.cumsum(starts).reshape(values.shape) - 1


def vanishing(values: Array) -> Array:
    return seen(like_zero(constant(values)))


def repeats(values: Array) -> Array:
    groups = groups_of(values)
    return np.bincount(groups.ravel())[groups] > 1


def gaps(values: Array, groups: Array) -> Array:
    """`values[j] - values[i]`, to divide by: infinite within a group."""
    return np.where(pairs(groups), np.inf, values[..., None, :] - values[..., :, None])


def curvature(g: Array, out: Array, groups: Array, alone: Array = False) -> Array:
    """`splitting` for values that come first in `out`, as a row to scale the columns of a matrix by."""
    rate = splitting(g, out, (..., slice(groups.shape[-1])), groups, alone)
    return 0 if rate is None else rate[..., None, :]


def describe(kind: str, values: Array, marked: Array) -> str:
    values = value_of(values)
    value = np.where(abs(values) <= resolution(values), 0, values)[marked][0]
    state = "is repeated" if repeats(values)[marked][0] else "leaves the rank short"
    return (
        f"the {kind} {value:g} {state}, so its vectors have no derivative: use only the values (up to "
        "second derivatives) or the other vectors (first derivatives), or perturb the matrix"
    )


def eigh_shapes(a: Array) -> Shapes:
    return [a.shape[-1:], a.shape[-2:]]


@on_gradients
def eigh_rule(g: Array, out: Array, a: Array, UPLO: str) -> Array:
    """`a` receives `V @ (diag(gw) + (V.T @ gV) / gaps) @ V.T`, folded onto the triangle that was read, where
    `out` holds the eigenvalues and the vectors V, `g` holds their gradients gw and gV, and the gaps are
    between eigenvalues.
    """
    (of_w, of_v), (w, v) = unpack(g, eigh_shapes(a)), unpack(out, eigh_shapes(a))
    of_w, w = real(of_w), real(w)
    if a.dtype.kind == "c":
        of_v = pinned(of_v, v, row(v, 0 if UPLO == "L" else a.shape[-1] - 1), drift_of(of_v, v))
    lower = adjoint if UPLO == "U" else lambda a: a
    groups = groups_of(w)
    inner = on_diagonal(of_w) + (adjoint(v) @ of_v) / gaps(w, groups)
    if isinstance(out, Tensor) and any_ties(groups):
        moved = mirrored(displacement(lower(a), reason=describe("eigenvalue", w, repeats(w))))
        within = pairs(groups) & ~np.eye(a.shape[-1], dtype=bool)
        inner = inner + np.where(within, adjoint(v) @ moved @ v, 0) * curvature(of_w, out, groups)
    return lower(folded(v @ inner @ adjoint(v)))


eigenpairs = Op("eigh", lambda a, UPLO: pack(np.linalg.eigh(a, UPLO), a), eigh_rule, batch=broadcasting)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO names the triangle to read, 'L' or 'U', not {UPLO!r}")
    w, v = unpack(eigenpairs(a, UPLO=UPLO.upper()), eigh_shapes(a))
    w = real(w)
    if (tied := repeats(w)).any():
        v = guarded(v, a, tied[..., None, :], describe("eigenvalue", w, tied))
    return EighResult(w, v)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Any:
    return eigh(a, UPLO)[0]


def svd_shapes(a: Array, full: bool) -> Shapes:
    m, n = a.shape[-2:]
    k = min(m, n)
    return [(k,), (m, m if full else k), (n if full else k, n)]


def svd_forward(a: Array, full: bool, hermitian: bool) -> Array:
    if not np.isfinite(a).all():  # LAPACK never returns from an infinity
        raise np.linalg.LinAlgError("svd needs finite entries, but the matrix has a NaN or an infinity")
    u, s, vh = np.linalg.svd(a, full, True, hermitian)
    return pack([s, u, vh], a)


def vectors_rule(g: Array, u: Array, s: Array, groups: Array, vanishes: Array) -> Array:
    """What the left vectors give to the gradient of `a @ v`. Transposed, it serves the right ones."""
    k = s.shape[-1]
    of_rest, rest, g, u = g[..., k:], u[..., k:], g[..., :k], u[..., :k]
    turns = adjoint(u) @ g
    twist = (turns - adjoint(turns)) / 2
    sums = np.where(vanishes[..., None] & vanishes[..., None, :], np.inf, s[..., None] + s[..., None, :])
    grad = u @ (twist / gaps(s, groups) + twist / sums)  # the two factors of s[j]**2 - s[i]**2
    if u.shape[-2] == k:
        return grad
    return (
        grad + (g - u @ turns - rest @ (adjoint(of_rest) @ u)) / np.where(vanishes, np.inf, s)[..., None, :]
    )


def with_phases(of_u: Array, u: Array, of_v: Array, v: Array) -> Array:
    """The gradient of `v`, the shorter vectors, whose first row is real. Each turns with its partner."""
    k = v.shape[-1]
    drift = drift_of(of_u, u)
    pinned(of_u[..., k:], u[..., k:], False, drift[..., k:])  # nothing pins the extra columns
    return pinned(of_v, v, row(v, 0), drift[..., :k] + drift_of(of_v, v))


@on_gradients
def svd_rule(g: Array, out: Array, a: Array, full: bool, hermitian: bool) -> Array:
    """`a` receives `U @ diag(gs) @ Vh` for the singular values, plus terms for the turning of U and Vh, where
    `out` holds those factors and `g` their gradients.
    """
    (of_s, of_u, of_vh), (s, u, vh) = unpack(g, svd_shapes(a, full)), unpack(out, svd_shapes(a, full))
    of_s, s, of_v, v = real(of_s), real(s), adjoint(of_vh), adjoint(vh)
    if a.dtype.kind == "c" and a.shape[-2] >= a.shape[-1]:
        of_v = with_phases(of_u, u, of_v, v)
    elif a.dtype.kind == "c":
        of_u = with_phases(of_v, v, of_u, u)
    groups, vanishes = groups_of(s), vanishing(s)
    left = vectors_rule(of_u, u, s, groups, vanishes)
    right = adjoint(vectors_rule(of_v, v, s, groups, vanishes))
    u, vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
    left = left + u * of_s[..., None, :]
    if isinstance(out, Tensor) and (marked := repeats(s) | vanishes).any():
        moved = displacement(a, reason=describe("singular value", s, marked))
        rate, null = curvature(of_s, out, groups, vanishes), vanishes[..., None, :]
        inner = adjoint(u) @ moved @ adjoint(vh)
        within = pairs(groups) & ~np.eye(s.shape[-1], dtype=bool)
        # Equal values split as the symmetric part of their block moves. Zeros grow with any part of it.
        block = np.where(within, np.where(null, inner, (inner + adjoint(inner)) / 2), 0)
        if a.dtype.kind == "c":
            block = block + (inner - inner.real) * (null & np.eye(s.shape[-1], dtype=bool))
        left = left + (u @ block + (moved @ adjoint(vh) - u @ inner) * null) * rate
        right = right + ((adjoint(u) @ moved - inner @ vh).mT * null * rate).mT
    return left @ vh + u @ right


singular_triples = Op("svd", svd_forward, svd_rule, batch=broadcasting)


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def guarded_vectors(vectors: Array, a: Array, values: Array) -> Any:
    """The columns of `vectors`, refusing those that `a` does not determine."""
    (length, count), k = vectors.shape[-2:], values.shape[-1]
    vanishes = vanishing(values)
    marked = repeats(values) | vanishes
    entries = np.empty((*values.shape[:-1], 1, count), bool)
    entries[..., 0, :k] = marked if length > k else repeats(values)
    entries[..., 0, k:] = vanishes.any(-1, keepdims=True) | (count - k > 1)
    if (repeats(values) if a.shape[-1] == a.shape[-2] else marked).any():
        return guarded(vectors, a, entries, describe("singular value", values, marked))
    reason = (
        f"the last {count - k} singular vectors all belong to the repeated singular value 0, so they have "
        "no derivative: pass full_matrices=False"
    )
    return guarded(vectors, a, entries, reason, once=False)


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a, full = mirrored(a) if hermitian else a, bool(full_matrices and compute_uv)
    s, u, vh = unpack(singular_triples(a, full=full, hermitian=bool(hermitian)), svd_shapes(a, full))
    s = real(s)
    if not compute_uv:
        return s
    return SVDResult(guarded_vectors(u, a, s), s, guarded_vectors(vh.mT, a, s).mT)


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Any:
    return svd(x, compute_uv=False)
