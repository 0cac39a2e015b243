"""A compressed sparse matrix times a dense one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer
from .pool import kernel, part
from .simd import lanes, load, store

Array = NDArray[Any]


@kernel
def add_products(
    share: int,
    shares: int,
    starts: Pointer,
    indices: Pointer,
    values: Pointer,
    lines: int,
    by_rows: bool,
    x: Pointer,
    width: int,
    out: Pointer,
    size: int,
) -> None:
    """A share owns its rows of `out`. Columns reach every row, so then it has an `out` of its own."""
    first, stop = part(lines, share, shares)
    for line in range(first, stop):
        if by_rows and width == 1:
            total = out[line]
            for entry in range(starts[line], starts[line + 1]):
                total += values[entry] * x[indices[entry]]
            out[line] = total
            continue
        for entry in range(starts[line], starts[line + 1]):
            here, there = line * width, indices[entry] * width
            source, target = (there, here) if by_rows else (here, share * size + there)
            if width == 1:
                out[target] += values[entry] * x[source]
                continue
            for at in range(0, width, lanes(x)):
                term = load(x, source + at, width - at) * values[entry]
                store(out, target + at, load(out, target + at, width - at) + term, width - at)


def times(matrix: Any, x: Array) -> Array:
    """For SciPy's CSR or CSC in the dtype of `x`, whose arrays are contiguous."""
    by_rows, rows, width = matrix.format == "csr", matrix.shape[0], x.size // len(x)
    count = shares(matrix.data.size * width // 4, len(matrix.indptr) if by_rows else matrix.data.size // rows)
    out = np.zeros((1 if by_rows else count, rows, *x.shape[1:]), x.dtype)
    sparse = matrix.indptr, matrix.indices, matrix.data, len(matrix.indptr) - 1, by_rows
    add_products(count, *sparse, np.ascontiguousarray(x), width, out, rows * width)
    for other in out[1:]:
        out[0] += other
    return out[0]  # type: ignore[no-any-return]
