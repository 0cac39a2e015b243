"""Eigenvalues and eigenvectors of matrices that need not be symmetric."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, constant, implements
from ..arrays.parts import adjoint, conj, on_gradients
from ..core import Op, value_of
from .batching import broadcasting
from .diagonals import on_diagonal
from .factors import guarded, pack, unpack
from .linalg import inverse_rule
from .phases import drift_of, pinned
from .spectra import eigh_shapes, resolution
from .ties import final

REPEATED = (
    "an eigenvalue is repeated, so its vectors have no derivative, and the values have only a first one: "
    "use eigh for a symmetric matrix, or perturb the matrix"
)


def eig_forward(a: Array) -> Array:
    """Complex always, so that the dtype does not depend on the values."""
    w, v = np.linalg.eig(a)
    return pack([w, v], a).astype(np.result_type(w, 1j), copy=False)


def differences(w: Array) -> tuple[Array, Array]:
    """`w[j] - w[i]`, and where that is 0 up to rounding."""
    gaps = w[..., None, :] - w[..., :, None]
    return gaps, abs(constant(gaps)) <= resolution(constant(w))[..., None]


def repeated(close: Array) -> Array:
    return (close & ~np.eye(close.shape[-1], dtype=bool)).any(-1)


def dual_forward(v: Array) -> Array:
    if v.size and (np.linalg.cond(v, 1) * np.finfo(v.dtype).eps > 0.1).any():
        raise np.linalg.LinAlgError(
            "this matrix has too few independent eigenvectors, so its eigenvalues have no derivative: "
            "use trace, det or matrix_power for a symmetric function of them, or perturb the matrix"
        )
    return np.linalg.inv(v)


dual_basis = Op("dual_basis", dual_forward, inverse_rule, batch=broadcasting)


@on_gradients
def eig_rule(g: Array, out: Array, a: Array) -> Array:
    """`a` receives `inv(V).T @ (diag(gw) + (V.T @ gV) / gaps) @ V.T`, where `out` holds the eigenvalues and
    the vectors V, `g` holds their gradients gw and gV, and the gaps are between eigenvalues.
    """
    (of_w, of_v), (w, v) = unpack(g, eigh_shapes(a)), unpack(out, eigh_shapes(a))
    # LAPACK gives each vector the length 1, and makes its largest entry real.
    sizes = np.where(constant(v).imag == 0, abs(constant(v)), 0)
    pivot = np.arange(a.shape[-1])[:, None] == sizes.argmax(-2, keepdims=True) if a.size else False
    of_v = pinned(of_v, v, pivot, drift_of(of_v, v))
    of_v = of_v - v * (conj(v) * of_v).real.sum(-2, keepdims=True)
    gaps, close = differences(w)
    inner = on_diagonal(of_w) + (adjoint(v) @ of_v) / np.where(close, np.inf, conj(gaps))
    grad = adjoint(dual_basis(v)) @ inner @ adjoint(v)
    return final(grad, a, reason=REPEATED) if repeated(close).any() else grad


general_eigenpairs = Op("eig", eig_forward, eig_rule, batch=broadcasting)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eig)
def eig(a: Array) -> EigResult:
    w, v = unpack(general_eigenpairs(a), eigh_shapes(a))
    if (tied := repeated(differences(constant(w))[1])).any():
        v = guarded(v, a, value_of(tied)[..., None, :], REPEATED)
    # Some versions of NumPy give real results when they can.
    if a.dtype.kind != "c" and np.linalg.eigvals([[1.0]]).dtype.kind == "f" and not w.imag.any():
        return EigResult(w.real, v.real)
    return EigResult(w, v)


@implements(np.linalg.eigvals)
def eigvals(a: Array) -> Any:
    return eig(a)[0]
