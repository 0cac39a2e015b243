"""scipy.linalg: linear systems, functions of matrices and special matrices. All take stacks of matrices."""

from typing import Any

import numpy as np
import scipy.linalg

from ..arrays import Array
from ..arrays.parts import adjoint, on_gradients
from ..core import Op, as_tensor
from ..ops.arguments import floating
from ..ops.batching import broadcasting
from ..ops.shape import reshaped
from ..ops.special import promoted
from ..ops.triangles import mirrored
from ..transforms.lowering import arithmetic
from ..transforms.lowering.rules import lowers
from . import systems
from .systems import banded_solution, sylvester_solution, triangular_solution
from .wrapping import instead_of, magnitude, names_of

__getattr__, __dir__, __all__ = names_of(scipy.linalg)


def finite_forward(x: Array) -> Array:
    systems.check_finite(x)
    return x


finite = Op("check_finite", finite_forward, lambda g, out, x: g, elementwise=True)
lowers(finite, exact=True)(arithmetic.checked_finite)


def operands(*items: Any, check_finite: bool) -> list[Array]:
    return [finite(item) if check_finite else item for item in promoted(*items)]


def on_columns(solver: Any, a: Array, b: Array, **settings: Any) -> Array:
    """`solver(a, b)`, where `b` may also be a single vector."""
    if b.ndim != 1:
        return solver(a, b, **settings)
    out = solver(a, reshaped(b, shape=(len(b), 1)), **settings)
    return reshaped(out, shape=out.shape[:-1])


# Linear systems. The `overwrite` arguments only give permission, which is never used.


@instead_of(scipy.linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    a, b = operands(a, b, check_finite=check_finite)
    a, b = np.atleast_2d(a), np.atleast_1d(b)
    match assume_a:
        case "pos" | "positive definite":
            factor = cholesky(a, lower, check_finite=False)
            return cho_solve((factor.conj() if transposed else factor, lower), b, check_finite=False)
        case "upper triangular" | "lower triangular":
            return solve_triangular(a, b, int(transposed), assume_a[0] == "l", check_finite=False)
        case "sym" | "symmetric":
            a = np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
        case "her" | "hermitian":
            a = mirrored(a if lower else adjoint(a))
        case "diagonal" | "tridiagonal":
            width = int(assume_a == "tridiagonal")
            a = np.tril(np.triu(a, -width), width)
        case other if other not in (None, "gen", "general", "banded"):
            raise ValueError(f"assume_a={assume_a!r} is not one of the structures that SciPy's solve knows")
    return np.linalg.solve(a.mT if transposed else a, b)


@instead_of(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = promoted(a, b)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    return on_columns(
        triangular_solution, a, b, lower=bool(lower), unit=bool(unit_diagonal), check=bool(check_finite)
    )


@instead_of(scipy.linalg.cholesky)
def cholesky(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.cholesky(np.atleast_2d(*operands(a, check_finite=check_finite)), upper=not lower)


@instead_of(scipy.linalg.cho_factor)
def cho_factor(a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factor = cholesky(a, lower, check_finite=check_finite)
    written = np.tri(factor.shape[-1], dtype=bool)  # SciPy leaves the other triangle as it was
    return np.where(written if lower else written.T, factor, a), lower


@instead_of(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    factor, b = promoted(factor, b)

    def both_ways(factor: Array, b: Array) -> Array:
        halfway = triangular_solution(factor, b, lower=True, unit=False, check=bool(check_finite))
        return triangular_solution(adjoint(factor), halfway, lower=False, unit=False)

    return on_columns(both_ways, factor if np.all(lower) else adjoint(factor), b)


@instead_of(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    below, above = map(int, l_and_u)
    return on_columns(banded_solution, *operands(ab, b, check_finite=check_finite), below=below, above=above)


@instead_of(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Any:
    return sylvester_solution(*promoted(a, b, q))


@instead_of(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Any:
    a, q = promoted(a, q)
    return sylvester_solution(a, adjoint(a), q)


# What NumPy has too


@instead_of(scipy.linalg.inv)
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.inv(*operands(a, check_finite=check_finite))


@instead_of(scipy.linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(*operands(a, check_finite=check_finite))


@instead_of(scipy.linalg.norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.norm(operands(a, check_finite=check_finite)[0], ord, axis, keepdims)


# Functions of matrices. No rule uses eigenvectors, so all are smooth where eigenvalues repeat.


def expm_rule(g: Array, out: Array, a: Array) -> Array:
    """`a` receives the top right block of `expm([[a.T, g], [0, a.T]])`."""
    n, scale = a.shape[-1], magnitude(g, (-2, -1))  # a large g would cost `a` its digits
    top, bottom = np.concatenate([a.mT, g / scale], -1), np.concatenate([np.zeros_like(a), a.mT], -1)
    return exponential(np.concatenate([top, bottom], -2))[..., :n, n:] * scale


@on_gradients
def polar_rule(g: Array, out: Array, a: Array) -> Array:
    """For a tall `a = out @ p`: `out` turns within its own range, and tilts out of it."""
    p, along = adjoint(out) @ a, adjoint(out) @ g
    turn = out @ sylvester_solution(p, p, along - adjoint(along))
    return turn if a.shape[-2] == a.shape[-1] else turn + (g - out @ along) @ np.linalg.inv(p)


exponential: Op = Op("expm", scipy.linalg.expm, expm_rule, batch=broadcasting)
square_root = Op("sqrtm", scipy.linalg.sqrtm, lambda g, out, a: sylvester_solution(out.mT, out.mT, g))
unitary_factor = Op("polar", lambda a: scipy.linalg.polar(a)[0], polar_rule)


@instead_of(scipy.linalg.expm)
def expm(A: Array) -> Any:
    return exponential(np.atleast_2d(*promoted(A)))


@instead_of(scipy.linalg.sqrtm)
def sqrtm(A: Array) -> Any:
    return square_root(np.atleast_2d(*promoted(A)))


@instead_of(scipy.linalg.polar)
def polar(a: Array, side: str = "right") -> Any:
    if side not in ("right", "left"):
        raise ValueError(f"side must be 'right' or 'left', not {side!r}")
    a = floating(a)
    u = unitary_factor(a) if a.shape[-2] >= a.shape[-1] else unitary_factor(a.mT).mT
    p = adjoint(u) @ a if side == "right" else a @ adjoint(u)
    return u, (p + adjoint(p)) / 2


# Special matrices


@instead_of(scipy.linalg.block_diag)
def block_diag(*arrs: Array) -> Any:
    blocks = [np.atleast_2d(as_tensor(item)) for item in arrs]
    batch = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
    rows, before, width = [], 0, sum(block.shape[-1] for block in blocks)
    for block in blocks:
        margins = [(0, 0)] * (block.ndim - 1) + [(before, width - before - block.shape[-1])]
        rows.append(np.broadcast_to(np.pad(block, margins), (*batch, block.shape[-2], width)))
        before += block.shape[-1]
    return np.concatenate(rows, -2)


@instead_of(scipy.linalg.toeplitz)
def toeplitz(c: Array, r: Array = None) -> Any:
    c = np.atleast_1d(as_tensor(c))
    r = c.conj() if r is None else np.atleast_1d(as_tensor(r))
    batch = np.broadcast_shapes(c.shape[:-1], r.shape[:-1])
    diagonals = np.concatenate([np.broadcast_to(x, batch + x.shape[-1:]) for x in (r[..., :0:-1], c)], -1)
    return diagonals[..., np.arange(c.shape[-1])[:, None] + np.arange(r.shape[-1])[::-1]]
