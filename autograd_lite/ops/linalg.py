"""Linear systems and inverses, for one matrix or a stack of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import Array, constant, implements
from ..arrays.parts import adjoint, conj, squared_size
from ..core import JointOp, Op, Tensor, as_tensor, wrap
from .arguments import floating, widened
from .batching import broadcasting, no_operand
from .fused import fused
from .products import times
from .triangles import mirrored


def solve_rule(g: Array, x: Array, wanted: Sequence[Any], a: Array, b: Array) -> tuple[Array, Array]:
    of_b = np.linalg.solve(a.mT, g)
    return -of_b @ x.mT if wanted[0] else None, of_b


def inverse_rule(g: Array, out: Array, a: Array) -> Array:
    return -(out.mT @ g) @ out.mT


solved = JointOp("solve", np.linalg.solve, solve_rule, batch=broadcasting)
inverse = Op("inv", np.linalg.inv, inverse_rule, batch=broadcasting)


def factored_solve(a: Array, b: Array, save: bool) -> tuple[Array, ...]:
    factors = kernels.lu.factor(a)
    return kernels.lu.solve(a, *factors, b, False), *factors


def factored_rule(g: Array, out: Any, wanted: Sequence[Any], a: Array, b: Array) -> tuple[Array, Array]:
    of_b = kernels.lu.solve(a, *out[1:], g, True)
    return times(-of_b, out[0].T) if wanted[0] else None, of_b


def mostly_factoring(a: Array, b: Array) -> bool:
    """Whether this is one large system with few right-hand sides, whose factors are then worth keeping."""
    fits = isinstance(a, Tensor) and a.shape == b.shape[:1] * 2 and b.ndim == 2 and 0 < b.shape[1] <= 8
    return fits and a.dtype == b.dtype and kernels.serves(a.dtype, len(a) ** 3 / 8192)


quick_solve = fused("solve", solved, factored_solve, factored_rule, mostly_factoring, samples=no_operand)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Any:
    b = as_tensor(b)
    columns = b[:, None] if b.ndim == 1 else b
    x = (quick_solve if mostly_factoring(a, columns) else solved)(a, columns)
    return x[..., 0] if b.ndim == 1 else x


@implements(np.linalg.inv)
def inv(a: Array) -> Any:
    return inverse(a)


def pinv_rule(g: Array, out: Array, a: Array, rcond: Array) -> Array:
    """The derivative among matrices of the same rank, which is the only one there is.

    `a` receives `-out.T @ g @ out.T`, as for an inverse, plus terms for the parts of `g` outside its row and
    column spaces.
    """
    if a.shape[-2] < a.shape[-1]:  # so that every square product below is of the shorter side
        return pinv_rule(g.mT, out.mT, a.mT, rcond).mT
    scale = abs(constant(out)).max((-2, -1), keepdims=True, initial=np.finfo(out.dtype).tiny)
    overlap = out @ g.mT
    outside = ((g.mT - a @ overlap) * scale) @ ((out / scale) @ adjoint(out))  # unscaled, it could overflow
    return conj(outside + adjoint(out) @ (overlap - overlap @ (out @ a) - adjoint(overlap)))


pseudoinverse = Op("pinv", np.linalg.pinv, pinv_rule, batch=broadcasting)
DEFAULT_RTOL: Any = object()


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = DEFAULT_RTOL) -> Any:
    a = floating(mirrored(a) if hermitian else a)
    rounding = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    if rtol is not DEFAULT_RTOL:
        if rcond is not None:
            raise ValueError("rcond and rtol mean the same: pass only one of them")
        rcond = rounding if rtol is None else rtol
    rcond = np.array(1e-15 if rcond is None else rcond)
    if a.size and (rcond > max(rounding, 1e-15)).any():
        values = np.linalg.svdvals(constant(a))
        kept = values > rcond[..., None] * values[..., :1]
        if (~kept & (values > rounding * values[..., :1])).any():  # the cut is no matter of rounding
            rank = int(kept.sum(-1).max())
            u, s, vh = np.linalg.svd(a, full_matrices=False)
            s = np.where(kept, s, np.inf)[..., None, :rank]
            return (adjoint(vh[..., :rank, :]) / s) @ adjoint(u[..., :rank])
    return pseudoinverse(a, rcond=rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    a, b = floating(a), floating(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq needs shapes (m, n) and (m,) or (m, k), not {a.shape} and {b.shape}"
        )
    dtype = np.result_type(a, b)
    eps = np.finfo(np.float64).eps  # NumPy solves in float64, whatever it is given
    rcond = eps * max(a.shape) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    a, b = widened(a), widened(b)
    x, values = pinv(a, rcond) @ b, np.linalg.svdvals(a)
    rank = np.int32(int(np.count_nonzero(values > rcond * constant(values)[:1])))
    if rank == a.shape[1] < a.shape[0]:
        residuals = squared_size(b - a @ x).sum(0).reshape(-1)
    else:
        residuals = wrap(np.zeros(0))
    real = np.finfo(dtype).dtype
    return as_tensor(x, dtype), as_tensor(residuals, real), rank, as_tensor(values, real)


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Any:
    if p in (None, 2, -2):
        values = np.linalg.svdvals(x)
        largest, smallest = values.max(-1), values.min(-1)
        return smallest / largest if p == -2 else largest / smallest
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(inv(x), p, (-2, -1))
