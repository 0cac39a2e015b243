"""The replay loop's products and factorizations, for matrices so small that calling BLAS would cost more."""

import math

from .compiler import Pointer, inline, subroutine
from .replay_entries import Matrix, Size
from .simd import lanes, load, pointer, splat, store, total

SMALL_PIVOT = 1e-11  # beside the largest entry. LAPACK decides whether such a matrix is singular


@inline
def four_rows(
    wide: bool, rows: int, width: int, depth: int, out: Matrix, a: Matrix, b: Matrix, c: Matrix
) -> None:
    """Up to four rows of one vector, or of two if `wide`. Past the last row, it does that one again."""
    step, i1, i2, i3 = lanes(b[0]), min(1, rows - 1), min(2, rows - 1), min(3, rows - 1)
    near, far = width * c[2], (width - step) * c[2]
    s0, s1 = load(c[0], 0, near), load(c[0], i1 * c[1], near)
    s2, s3 = load(c[0], i2 * c[1], near), load(c[0], i3 * c[1], near)
    t0, t1 = load(c[0], step, far), load(c[0], i1 * c[1] + step, far)
    t2, t3 = load(c[0], i2 * c[1] + step, far), load(c[0], i3 * c[1] + step, far)
    x, y = a[0], b[0]
    for _ in range(depth):
        u, v = load(y, 0, step if wide else width), load(y, step, width - step)
        x0, x1, x2, x3 = x[0], x[i1 * a[1]], x[i2 * a[1]], x[i3 * a[1]]
        s0, s1, s2, s3 = s0 + x0 * u, s1 + x1 * u, s2 + x2 * u, s3 + x3 * u
        t0, t1, t2, t3 = t0 + x0 * v, t1 + x1 * v, t2 + x2 * v, t3 + x3 * v
        x, y = pointer(x, a[2]), pointer(y, b[1])
    store(out[0], 0, s0, width)
    store(out[0], i1 * out[1], s1, width)
    store(out[0], i2 * out[1], s2, width)
    store(out[0], i3 * out[1], s3, width)
    if wide:
        store(out[0], step, t0, width - step)
        store(out[0], i1 * out[1] + step, t1, width - step)
        store(out[0], i2 * out[1] + step, t2, width - step)
        store(out[0], i3 * out[1] + step, t3, width - step)


@inline
def one_row(width: int, depth: int, out: Pointer, a: Matrix, b: Matrix, c: Matrix) -> None:
    """Up to four vectors of one row."""
    step = lanes(out)
    w1, w2, w3 = max(width - step, 0), max(width - 2 * step, 0), max(width - 3 * step, 0)
    s0, s1 = load(c[0], 0, width * c[2]), load(c[0], step, w1 * c[2])
    s2, s3 = load(c[0], 2 * step, w2 * c[2]), load(c[0], 3 * step, w3 * c[2])
    t0 = t1 = t2 = t3 = splat(out, 0)
    for k in range(depth):  # two sets of sums take turns, as each has to wait for its last addition
        x, y = a[0][k * a[2]], pointer(b[0], k * b[1])
        s0, t0 = t0, s0 + x * load(y, 0, width)
        s1, t1 = t1, s1 + x * load(y, step, w1)
        s2, t2 = t2, s2 + x * load(y, 2 * step, w2)
        s3, t3 = t3, s3 + x * load(y, 3 * step, w3)
    store(out, 0, s0 + t0, width)
    store(out, step, s1 + t1, w1)
    store(out, 2 * step, s2 + t2, w2)
    store(out, 3 * step, s3 + t3, w3)


@inline
def moved(x: Matrix, i: int, j: int) -> Matrix:
    return pointer(x[0], i * x[1] + j * x[2]), x[1], x[2]


@subroutine
def matmul(size: Size, depth: int, out: Matrix, a: Matrix, b: Matrix, c: Matrix) -> None:
    """`a @ b + c`, where a row's entries lie together in all but `a`. If `c`'s do not, it is left out."""
    (rows, columns), step = size, lanes(b[0])
    if rows == 1:
        for j in range(0, columns, 4 * step):
            one_row(columns - j, depth, pointer(out[0], j), a, moved(b, 0, j), moved(c, 0, j))
        return
    for j in range(0, columns, 2 * step):
        for i in range(0, rows, 4):
            to, x, y, z = moved(out, i, j), moved(a, i, 0), moved(b, 0, j), moved(c, i, j)
            if columns - j > step:
                four_rows(True, rows - i, columns - j, depth, to, x, y, z)
            else:
                four_rows(False, rows - i, columns - j, depth, to, x, y, z)


@subroutine
def dots(size: Size, depth: int, out: Matrix, a: Matrix, b: Matrix) -> None:
    """`a @ b`, where the entries that are summed lie together in both."""
    for i in range(0, size[0], 4):
        i1, i2, i3 = min(i + 1, size[0] - 1), min(i + 2, size[0] - 1), min(i + 3, size[0] - 1)
        for j in range(size[1]):
            s0 = s1 = s2 = s3 = splat(b[0], 0)
            for k in range(0, depth, lanes(b[0])):
                x, y, left = pointer(a[0], k), load(b[0], j * b[2] + k, depth - k), depth - k
                s0, s1 = s0 + y * load(x, i * a[1], left), s1 + y * load(x, i1 * a[1], left)
                s2, s3 = s2 + y * load(x, i2 * a[1], left), s3 + y * load(x, i3 * a[1], left)
            to = pointer(out[0], j * out[2])
            to[i * out[1]], to[i1 * out[1]] = total(s0), total(s1)
            to[i2 * out[1]], to[i3 * out[1]] = total(s2), total(s3)


@subroutine
def eliminate(size: Size, x: Pointer) -> bool:
    """Gaussian elimination with partial pivoting on `[a | b]`, in place. False if `a` may be singular.

    It leaves the solution in place of `b`, and on the diagonal, numbers whose product is the determinant.
    """
    (n, width), scale = size, 0.0
    for i in range(n):
        for j in range(n):
            scale = max(scale, abs(x[i * width + j]))
    for k in range(n):
        top, best = pointer(x, k * width), k
        for i in range(k + 1, n):
            if abs(x[i * width + k]) > abs(x[best * width + k]):
                best = i
        if best != k:
            for j in range(k, width):
                top[j], x[best * width + j] = x[best * width + j], -top[j]  # which keeps the determinant
        if not abs(top[k]) > SMALL_PIVOT * scale:
            return False
        for i in range(k + 1, n):
            factor = x[i * width + k] / top[k]
            for j in range(k + 1, width):
                x[i * width + j] -= factor * top[j]
    for k in range(n - 1, -1, -1):
        for j in range(n, width):
            rest = x[k * width + j]
            for i in range(k + 1, n):
                rest -= x[k * width + i] * x[i * width + j]
            x[k * width + j] = rest / x[k * width + k]
    return True


@subroutine
def cholesky(n: int, x: Pointer) -> bool:
    """The lower factor, in place. False if the matrix may not be positive definite."""
    for i in range(n):
        for j in range(i + 1):
            rest = x[i * n + j]
            for k in range(j):
                rest -= x[i * n + k] * x[j * n + k]
            if j < i:
                x[i * n + j], x[j * n + i] = rest / x[j * n + j], 0
            elif rest > SMALL_PIVOT * abs(x[i * n + i]):
                x[i * n + i] = math.sqrt(rest)
            else:
                return False
    return True
