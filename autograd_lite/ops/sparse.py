"""Products with SciPy's sparse matrices, which are constants and are never made dense."""

import math
import sys
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import Array, implements
from ..core import Op, as_tensor
from .batching import Mapped


class Matrix:
    """A snapshot of a sparse matrix, so that a later change to it reaches no gradient."""

    def __init__(self, entries: Any) -> None:
        self.entries = entries

    def __repr__(self) -> str:
        return f"<sparse {self.entries.shape}>"

    @property
    def T(self) -> "Matrix":
        """The rows of one compressed format are the columns of the other."""
        scipy, entries = sys.modules["scipy.sparse"], self.entries
        kind = scipy.csc_array if entries.format == "csr" else scipy.csr_array
        return rebuilt(entries, kind, _shape=entries.shape[::-1])


def rebuilt(sparse: Any, kind: type, **changes: object) -> Matrix:
    """SciPy's constructors would check the matrix again, which takes longer than a small product."""
    made: Any = object.__new__(kind)
    made.__dict__ = vars(sparse) | changes
    return Matrix(made)


def snapshot(sparse: Any) -> Matrix:
    if sparse.ndim != 2:
        raise ValueError(f"a sparse factor needs two axes, not shape {sparse.shape}: reshape it")
    if sparse.format not in ("csr", "csc"):
        return Matrix(sparse.tocsr(copy=True))
    data, indices, indptr = sparse.data.copy(), sparse.indices.copy(), sparse.indptr.copy()
    return rebuilt(sparse, type(sparse), data=data, indices=indices, indptr=indptr)


def times_forward(x: Array, matrix: Matrix) -> Array:
    """The matrix times the first axis of `x`. `x` receives the transposed sparse matrix times `g`."""
    sparse = matrix.entries
    work = min(sparse.data.size * x.size // (16 * len(x) + 1), kernels.WORTH_A_HINT - 1)
    if sparse.data.dtype == x.dtype and kernels.serves(x.dtype, work):
        return kernels.sparse.times(sparse, x)
    if x.ndim < 3:
        return sparse @ x
    return (sparse @ x.reshape(len(x), math.prod(x.shape[1:]))).reshape(sparse.shape[0], *x.shape[1:])


def batch_times(op: Op, mapped: Mapped, x: Array, matrix: Matrix) -> Any:
    return np.moveaxis(op(np.moveaxis(x, 0, -1), matrix=matrix), -1, 0)


times: Op = Op(
    "sparse product",
    times_forward,
    lambda g, out, x, matrix: times(g, matrix=matrix.T),
    reads_out=False,
    reads_args=False,
    batch=batch_times,
)


@implements("sparse")
def with_sparse(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """`ufunc(a, b)`, of which one is sparse."""
    on_left = hasattr(a, "tocsr")
    x: Array
    sparse, x = (a, as_tensor(b)) if on_left else (b, as_tensor(a))
    # To the older matrix classes, * is the matrix product too.
    if not x.ndim or not (ufunc is np.matmul or (ufunc is np.multiply and hasattr(sparse, "getrow"))):
        raise TypeError(
            f"{ufunc.__name__} of a sparse matrix and a tensor of shape {x.shape} has no derivative, as only "
            "A @ t and t @ A do: multiply first, as in c * (A @ x) + d * x, or make it dense with A.toarray()"
        )
    if sparse.ndim == 1:
        row = sparse.reshape(1, -1)
        return (row @ x)[..., 0, :] if on_left and x.ndim > 1 else (x @ row.T)[..., 0][()]
    matrix = snapshot(sparse) if on_left else snapshot(sparse).T
    axis = max(x.ndim - 2, 0) if on_left else x.ndim - 1
    if x.shape[axis] != matrix.entries.shape[1]:
        raise ValueError(f"matmul cannot multiply shapes {a.shape} and {b.shape}: the inner lengths differ")
    return (
        np.moveaxis(times(np.moveaxis(x, axis, 0), matrix=matrix), 0, axis)
        if axis
        else times(x, matrix=matrix)
    )
