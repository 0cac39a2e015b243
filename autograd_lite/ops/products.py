"""Products of vectors, matrices and tensors."""

import math
import operator
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import kernels
from ..arrays import FUNCTIONS, Array, deliver, implements
from ..arrays.parts import conj
from ..core import Op, as_tensor
from .arguments import implements_if_present, integers, tensors
from .batching import Mapped, broadcasting
from .blas import multiplied
from .einsum import contracted, einsum

SMALL = 1 << 18  # multiply-adds, which BLAS does on one thread


def rows(x: Array) -> Array:
    """`x` as a matrix, with every axis but the last merged into the first."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


@cache
def blas_has_matrix_units() -> bool:
    """Apple's has, and so outruns any code on vector registers. Its threads also sleep when idle."""
    return bool(np.show_config("dicts")["Build Dependencies"].get("blas", {}).get("name") == "accelerate")


def kernel_multiplies(a: Array, b: Array) -> bool:
    """BLAS is about as quick, but its threads would go on spinning, and take the cores from the kernels."""
    work = a.size and (a.shape[-2] + 4) * b.size * kernels.WORTH_COMPILING / SMALL
    work = min(work, kernels.WORTH_A_HINT - 1)  # alone, a product is no reason to install Numba
    return a.dtype == b.dtype and not blas_has_matrix_units() and kernels.serves(a.dtype, work)


def by_blas(a: Array, b: Array) -> Array:
    # dot has less overhead, and quick outer products.
    return a.dot(b) if len(b) == 1 or a.size < 4096 else multiplied(a, b)


def times(a: Array, b: Array, bias: Array = None) -> Array:
    """`a @ b + bias`, for two matrices of a layer."""
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        out = a @ b
    elif (len(a) + 4) * b.size < SMALL and kernels.forced_on is None:  # the overhead is most of the cost
        out = a.dot(b)
    elif kernel_multiplies(a, b):
        return kernels.product.matmul(a, b, bias)
    else:
        out = by_blas(a, b)
    if bias is not None:
        out += bias[None] if type(bias) is np.ndarray else bias  # a lone row then needs no broadcast
    return out


def product(a: Array, b: Array) -> Array:
    # Products in float64 stay with BLAS: their usual neighbours are not kernels but LAPACK's routines.
    if type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2 and a.shape[1] == len(b):
        return times(a, b) if a.dtype == np.float32 else by_blas(a, b)
    shape_a, shape_b = getattr(a, "shape", ()), getattr(b, "shape", ())
    if not shape_a or not shape_b or shape_a[-1] != shape_b[-min(2, len(shape_b))]:
        raise ValueError(
            f"matmul cannot multiply shapes {shape_a} and {shape_b}: the last axis of the first must match "
            "the rows of the second (use * for a scalar)"
        )
    if a.ndim > 2 and b.ndim == 2:  # one large product is quicker than a stack of small ones
        return product(rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    if (
        a.ndim > 2
        and shape_a[:-2] == shape_b[:-2]
        and a.dtype == np.float32
        and shape_b[-1] >= 8
        and not 1 < shape_b[-2] < 8
        and kernel_multiplies(a, b)
    ):
        return kernels.product.matmul(a, b)
    if a.ndim > 2 and b.ndim > 2 and shape_a[-1] == 1 and a.dtype.kind == "f":
        return a * b  # NumPy has no quick loop for a stack of outer products
    return multiplied(a, b)


def matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return matmul(b, g) if b.ndim == 2 else matmul(b, g[..., None])[..., 0]
    return matmul(g, b.mT)


def matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return matmul(g.reshape(-1), rows(a))
    return matmul(rows(a).T, rows(g)) if b.ndim == 2 else matmul(a.mT, g)


def batch_matmul(op: Op, mapped: Mapped, a: Array, b: Array) -> Any:
    vectors = a.ndim - mapped[0] == 1, b.ndim - mapped[1] == 1
    if vectors[1] and not mapped[0] and a.ndim <= 2:  # one large product, not a stack of small ones
        return op(b, a.T)
    if vectors[0] and not mapped[1] and b.ndim <= 2:
        return op(a, b)
    out = broadcasting(op, mapped, a[..., None, :] if vectors[0] else a, b[..., None] if vectors[1] else b)
    return out[..., 0 if vectors[0] else slice(None), 0 if vectors[1] else slice(None)]


matmul = Op("matmul", product, matmul_left, matmul_right, reads_out=False, bilinear=True, batch=batch_matmul)
FUNCTIONS[np.matmul] = FUNCTIONS[np.linalg.matmul] = matmul


@implements(np.dot)
def dot(a: Array, b: Array, out: Any = None) -> Any:
    a, b = tensors(a, b)
    if not a.ndim or not b.ndim:
        return deliver(a * b, out)
    return deliver(matmul(a, b) if b.ndim < 3 else tensordot(a, b, (-1, -2)), out)


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Any:
    a, b = map(np.ravel, tensors(a, b))
    return matmul(conj(a), b)


@implements(np.inner)
def inner(a: Array, b: Array) -> Any:
    a, b = tensors(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array) -> Any:
    a, b = tensors(a, b)
    return matmul(a.reshape(a.size, 1), b.reshape(1, b.size))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Any:
    a, b = tensors(a, b)
    of_a, of_b = (
        (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else map(integers, axes)
    )
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[i] for i in of_a] != [b.shape[i] for i in of_b]:
        raise ValueError(f"cannot sum axes {of_a} of shape {a.shape} against axes {of_b} of shape {b.shape}")
    left = tuple(range(a.ndim))
    right = tuple(of_a[of_b.index(i)] if i in of_b else a.ndim + i for i in range(b.ndim))
    return contracted(a, b, left, right, tuple(i for i in left + right if i not in of_a))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Any:
    x1, x2 = (np.moveaxis(x, axis, -1) for x in tensors(x1, x2))
    return matmul(conj(x1)[..., None, :], x2[..., None])[..., 0, 0][()]


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    arrays = tensors(*arrays)
    last = len(arrays)
    if last == 2:
        return dot(*arrays)
    labels = [[i, i + 1] for i in range(last)]
    labels[0], labels[-1] = labels[0][-arrays[0].ndim :], labels[-1][: arrays[-1].ndim]
    if last < 2 or any(a.shape[-1:] != b.shape[:1] for a, b in pairwise(arrays)):
        raise ValueError(f"multi_dot cannot multiply a chain of shapes {[a.shape for a in arrays]}")
    return einsum(*chain(*zip(arrays, labels)), labels[0][:-1] + labels[-1][1:])


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, not shape {a.shape}")
    if operator.index(n) == 0:
        return as_tensor(np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))
    result = a = np.linalg.inv(a) if n < 0 else a
    for bit in f"{abs(int(n)):b}"[1:]:
        result = result @ result @ a if bit == "1" else result @ result
    return result


@implements(np.kron)
def kron(a: Array, b: Array) -> Any:
    a, b = tensors(a, b)
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (a, b))))
    a, b = a.reshape([k for m, _ in pairs for k in (m, 1)]), b.reshape([k for _, n in pairs for k in (1, n)])
    return (a * b).reshape([m * n for m, n in pairs])


@implements(np.cross, np.linalg.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = tensors(a, b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(f"cross needs vectors of length 2 or 3, not {a.shape[-1]} and {b.shape[-1]}")
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (x if x.shape[-1] == 3 else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]) for x in (a, b))
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axisc)


implements_if_present("matvec", lambda a, x: matmul(a, as_tensor(x)[..., None])[..., 0])
implements_if_present("vecmat", lambda x, a: matmul(conj(as_tensor(x))[..., None, :], a)[..., 0, :])
