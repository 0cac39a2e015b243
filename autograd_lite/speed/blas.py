"""Matrix products, in the shapes that BLAS does best."""

from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from .blocks import piece
from .threads import Crew, crew, in_parallel

MULTIPLY_RATE = 60_000  # multiplications in a microsecond, on one core
THREADED_PRODUCT = 1 << 19  # multiplications, from which OpenBLAS uses its threads
SPIN = 0.05  # seconds that they then stay awake
# OpenBLAS's small kernels skip the packing, and so run near the peak rate. They take products of up to so
# many multiplications and, where rows meet rows, up to so many results.
SMALL_PRODUCT, SMALL_RESULT = 1_000_000, 1200


@cache
def has_small_kernels() -> bool:
    with_avx_512 = ("SkylakeX", "Cooperlake", "SapphireRapids")
    return any(getattr(library, "architecture", None) in with_avx_512 for library in crew().blas)


def on_blas_threads(a: Any, b: Any) -> Any:
    """`a @ b` for two matrices."""
    if a.size * b.shape[1] <= THREADED_PRODUCT or len(b) == 1:
        return a.dot(b)  # less overhead than `@`, and ten times as quick at outer products
    Crew.spinning_until = perf_counter() + SPIN
    return a @ b


def on_our_threads(a: Any, b: Any) -> Any:
    """`a @ b` for two matrices, where BLAS's threads would go on spinning through the work that follows."""
    if not type(a) is type(b) is np.ndarray or a.size * b.shape[1] <= THREADED_PRODUCT // 2:
        return a @ b
    out = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    by_columns = len(a) < b.shape[1]

    def work(start: int, stop: int) -> None:
        if by_columns:
            np.matmul(a, b[:, start:stop], out=out[:, start:stop])
        else:
            np.matmul(a[start:stop], b, out=out[start:stop])

    # Counted double: a share is one long call, so it loses nothing to the GIL.
    in_parallel(work, max(out.shape), 2 * out.size * (len(b) + 16) / MULTIPLY_RATE)
    return out


def in_small_pieces(matrix: Any, columns: int) -> Any:
    """`matrix` as a stack of some rows each, whose products with `columns` columns suit the small kernels.

    That beats BLAS's threads if the pieces are few and the columns fill whole registers. Else it stays whole.
    """
    height, pieces = len(matrix), matrix.size * columns / SMALL_PRODUCT
    if 1 < pieces <= 8 and not columns % 16 and has_small_kernels():
        height = piece(height, int(height / pieces))
    return matrix.reshape(-1, height, matrix.shape[1])
