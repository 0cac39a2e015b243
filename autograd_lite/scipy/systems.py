"""Linear systems with structure. The rule of each solves the transposed system."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg

from ..arrays import Array
from ..core import JointOp, Op
from ..ops.batching import broadcasting


def adjoint(a: Array) -> Array:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def symmetric(a: Array, lower: bool, hermitian: bool) -> Array:
    """The matrices that one triangle of `a` stands for."""
    read = np.tri(a.shape[-1], dtype=bool)
    return np.where(read if lower else read.T, a, adjoint(a) if hermitian else a.mT)


def triangular_forward(a: Array, b: Array, lower: bool, unit: bool) -> Array:
    return scipy.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=unit, check_finite=False)


def triangular_rule(
    g: Array, out: Array, wanted: Sequence[Any], a: Array, b: Array, lower: bool, unit: bool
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
banded_solution: Op = JointOp("solve_banded", banded_forward, banded_rule)
sylvester_solution: Op = JointOp("solve_sylvester", sylvester_forward, sylvester_rule)  # a @ x + x @ b = q
