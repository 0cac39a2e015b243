"""Linear systems with structure. The rule of each solves the transposed system."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from ..arrays import Array
from ..core import JointOp, Op
from ..ops.batching import broadcasting
from ..transforms.lowering import algebra
from ..transforms.lowering.rules import lowers


def check_finite(*arrays: Array) -> None:
    if not all(np.isfinite(x).all() for x in arrays):
        raise ValueError("the array must not contain infs or NaNs, unless you pass check_finite=False")


def triangular_forward(a: Array, b: Array, lower: bool, unit: bool, check: bool = False) -> Array:
    if check:
        check_finite(a, b)
    if a.ndim > 2 or b.ndim > 2:
        one = partial(triangular_forward, lower=lower, unit=unit)
        return np.vectorize(one, [np.result_type(a, b)], signature="(n,n),(n,k)->(n,k)")(a, b)
    if a.shape == (len(b), len(b)) and 0 < b.size < 1024 and a.diagonal().all():
        # SciPy's function takes ten times as long on so small a system, and wakes its threads.
        return scipy.linalg.get_blas_funcs("trsm", (a, b))(1, a.T, b, lower=not lower, trans_a=1, diag=unit)
    return scipy.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit, check_finite=False)


def triangular_rule(
    g: Array, out: Array, wanted: Sequence[Any], a: Array, b: Array, lower: bool, unit: bool, **_: bool
) -> tuple[Array, Array]:
    of_b = triangular_solution(a.mT, g, lower=not lower, unit=unit)
    if not wanted[0]:
        return None, of_b
    of_a = -of_b * out.mT if out.shape[-1] == 1 else -of_b @ out.mT
    return np.tril(of_a, -unit) if lower else np.triu(of_a, int(unit)), of_b


def banded_forward(ab: Array, b: Array, below: int, above: int) -> Array:
    return scipy.linalg.solve_banded((below, above), ab, b, check_finite=False)


def banded_rule(
    g: Array, out: Array, wanted: Sequence[Any], ab: Array, b: Array, below: int, above: int
) -> tuple[Array, Array]:
    """`ab[above + d, j]` is the matrix's entry (j + d, j)."""
    n, offsets = ab.shape[-1], np.arange(-above, below + 1)[:, None]
    rows = np.arange(n) + offsets
    transposed = ab[..., (above + offsets)[::-1], (np.arange(n) - offsets)[::-1] % n]
    of_b = banded_solution(transposed, g, below=above, above=below)
    of_ab = -(of_b[..., rows % n, :] * out[..., None, :, :]).sum(-1)
    return np.where((rows >= 0) & (rows < n), of_ab, 0), of_b


def sylvester_forward(a: Array, b: Array, q: Array) -> Array:
    dtype = np.result_type(a, b, q)  # SciPy's result is wrong for a real `a` beside a complex `q`
    return scipy.linalg.solve_sylvester(*(np.asarray(x, dtype) for x in (a, b, q)))


def sylvester_rule(
    g: Array, out: Array, wanted: Sequence[Any], a: Array, b: Array, q: Array
) -> tuple[Array, Array, Array]:
    of_q = sylvester_solution(a.mT, b.mT, g)
    return -of_q @ out.mT if wanted[0] else None, -out.mT @ of_q if wanted[1] else None, of_q


triangular_solution: Op = JointOp("solve_triangular", triangular_forward, triangular_rule, batch=broadcasting)
lowers(triangular_solution)(algebra.solve_triangular)
banded_solution: Op = JointOp("solve_banded", banded_forward, banded_rule)
sylvester_solution: Op = JointOp("solve_sylvester", sylvester_forward, sylvester_rule)  # a @ x + x @ b = q
