"""The QR decomposition."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, constant, implements
from ..arrays.parts import adjoint, on_gradients
from ..core import Op
from .batching import broadcasting
from .factors import Shapes, guarded, pack, seen, unpack
from .triangles import mirrored


def qr_shapes(a: Array, mode: str) -> Shapes:
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    return [(m, k), (k, n)]


def dependent_forward(r: Array) -> Array:
    """The columns of Q that are not determined: those from the first that the earlier ones span."""
    k = min(r.shape[-2:])
    rounding = 4 * np.finfo(r.dtype).eps * abs(r[..., :k]).sum(-2)
    return np.logical_or.accumulate(abs(r.diagonal(0, -2, -1)) <= rounding, -1)


dependent = Op("dependent", dependent_forward, batch=broadcasting)


@on_gradients
def qr_rule(g: Array, out: Array, a: Array, mode: str) -> Array:
    """`a` receives `(gQ + Q @ M) @ inv(R).T`, where `out` holds Q and R, `g` holds their gradients gQ and gR,
    and M is the lower triangle of `R @ gR.T - gQ.T @ Q`, mirrored.
    """
    (of_q, of_r), (q, r) = unpack(g, qr_shapes(a, mode)), unpack(out, qr_shapes(a, mode))
    k = min(a.shape[-2:])
    of_q, q, of_r, r = of_q[..., :k], q[..., :k], np.triu(of_r[..., :k, :]), r[..., :k, :]
    of_rest, of_r = of_r[..., k:], of_r[..., :k]
    of_q = of_q + a[..., k:] @ adjoint(of_rest)  # the columns past the k-th are only expressed in Q
    r = np.where(dependent(constant(r))[..., None], np.eye(k, dtype=a.dtype), r[..., :k])
    turned = of_q + q @ mirrored(r @ adjoint(of_r) - adjoint(of_q) @ q)
    return np.concatenate([adjoint(np.linalg.solve(r, adjoint(turned))), q @ of_rest], -1)


factored = Op("qr", lambda a, mode: pack(np.linalg.qr(a, mode), a), qr_rule, batch=broadcasting)


class QRResult(NamedTuple):
    Q: Array
    R: Array


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr has no mode {mode!r} for tensors: use 'reduced', 'complete' or 'r'")
    form = "reduced" if mode == "r" else mode
    q, r = unpack(factored(a, mode=form), qr_shapes(a, form))
    loose = np.ones(r.shape[:-1], bool)
    loose[..., : min(a.shape[-2:])] = short = seen(dependent(constant(r)))
    if short.any():
        reason = "qr has no derivative from the first column that depends on earlier ones: use svd or pinv"
        r = guarded(r, a, loose[..., None], reason, once=False)
    else:
        reason = "the columns that mode='complete' adds to Q are arbitrary, with no derivative: use 'reduced'"
    return r if mode == "r" else QRResult(guarded(q, a, loose[..., None, :], reason, once=False), r)
