"""Rules for small products, systems and factorizations."""

import math
from functools import partial, reduce

import numpy as np

from ...kernels import opcodes as op
from ...ops import curves, determinant, einsum, linalg, products, triangles
from .arithmetic import total
from .builder import Builder, Place, Unsupported, shape_of, size_of
from .layouts import SHORT, Layout, Sizes, View, broadcast_shapes, stretched
from .moves import concatenate, getitem, pad
from .reductions import expect, expect_below, largest, reduced
from .rules import lowers

BY_ENTRY, MOST_WORK = 8, 1 << 19  # multiply-adds. Beyond the most, BLAS and the thread pool are quicker
DEEPEST = 4096  # terms, beyond which a sum in float32 would drift
LARGEST_SYSTEM = 16


def swapped(x: View) -> View:
    return View(
        x.at, (*x.shape[:-2], x.shape[-1], x.shape[-2]), (*x.strides[:-2], x.strides[-1], x.strides[-2])
    )


@lowers(products.matmul)
def matmul(b: Builder, x: Place, y: Place, bias: Place | None = None) -> Place:
    left, right = shape_of(x), shape_of(y)
    rows, columns, depth = left[-2:-1], right[1:][-1:], left[-1]
    batch = broadcast_shapes(left[:-2], right[:-2])
    shape = (*batch, *rows, *columns)
    work = math.prod(shape) * depth
    if work + 2 * (size_of(x) + size_of(y)) > MOST_WORK or (depth > DEEPEST and b.dtype == np.float32):
        raise Unsupported
    out: Place
    if work <= BY_ENTRY and not batch:
        pairs = b.cells(x).reshape(-1, depth).tolist(), b.cells(y).reshape(depth, -1).T.tolist()
        add, multiply = partial(b.scalar, op.ADD), partial(b.scalar, op.MULTIPLY)
        out = np.array([reduce(add, map(multiply, u, v)) for u in pairs[0] for v in pairs[1]]).reshape(shape)
    else:
        x, y = b.view(x), b.view(y)
        x = x if rows else View(x.at, (1, depth), (0, *x.strides))
        y = y if columns else View(y.at, (depth, 1), (*y.strides, 0))
        if depth == 1:
            out = b.view(b.each(op.MULTIPLY, x, y))
        else:
            start, bias = None if bias is None else b.view(bias), None
            if (key := (op.MATMUL, x, y, start)) not in b.known:
                b.known[key] = product(b, x, y, start, batch)
            out = b.view(b.known[key])
        strides = (*out.strides[:-2], *out.strides[-2:-1] * len(rows), *out.strides[-1:] * len(columns))
        out = View(out.at, shape, strides)
    return b.plain(out) if bias is None else b.each(op.ADD, out, bias)


def product(b: Builder, x: View, y: View, bias: View | None, batch: Sizes) -> View:
    """Vectors run along the rows of `y`, the columns of `x`, or the sums: whichever is least work."""
    (rows, depth), columns = x.shape[-2:], y.shape[-1]

    def copying(z: View) -> float:
        """A matrix that is used again and again, as in a loop, is soon worth transposing."""
        if z.strides[-1] == 1 or z.shape[-1] == 1:
            return 0
        uses: int = b.known.get(("uses", z), 0) + 1
        b.known["uses", z] = uses
        return 2 * z.shape[-1] * depth / uses**2

    def vectors(length: int) -> int:
        return -(-length // (64 // b.dtype.itemsize))

    def work(count: int, length: int) -> int:
        return depth * (max(vectors(length), 4) if count == 1 else max(count, 4) * vectors(length))

    direct = work(rows, columns) + copying(y)
    flipped = work(columns, rows) + copying(swapped(x)) + (bias is not None) * rows * columns
    dots = rows * columns * (vectors(depth) + 5) if x.strides[-1] == y.strides[-2] == 1 else math.inf
    code = op.DOTS if dots < min(direct, flipped) else op.MATMUL
    if flip := code == op.MATMUL and flipped + 16 < direct:
        x, y = swapped(y), swapped(x)
    if code == op.MATMUL and y.strides[-1] != 1 and y.shape[-1] > 1:
        y = b.copy(y)
    out = b.empty((*batch, x.shape[-2], y.shape[-1]))
    fuses = bias is not None and code == op.MATMUL and not flip and bias.strides == (1,)
    start = bias if bias is not None and fuses else View(0, (), ())
    strides = [stretched(z.shape, z.strides, out.shape) for z in (out, x, y, start)]
    b.emit(code, Layout(out.shape, tuple(strides), depth), out.at, x.at, y.at, start.at)
    out = swapped(out) if flip else out
    return out if bias is None or fuses else b.view(b.each(op.ADD, out, bias))


@lowers(einsum.contract)
def contract(b: Builder, x: Place, y: Place, left: Sizes, right: Sizes, result: Sizes) -> Place:
    sizes = dict(zip(left + right, shape_of(x) + shape_of(y)))
    batch = [i for i in result if i in left and i in right]
    rows, columns = [i for i in left if i not in right], [i for i in right if i not in left]
    summed = [i for i in left if i not in result]

    def matrices(z: Place, labels: Sizes, *groups: list[int]) -> Place:
        z = b.transpose(z, [labels.index(i) for group in groups for i in group])
        return b.reshape(z, tuple([math.prod(sizes[i] for i in group) for group in groups]))

    out = matmul(b, matrices(x, left, batch, rows, summed), matrices(y, right, batch, summed, columns))
    order = batch + rows + columns
    return b.transpose(b.reshape(out, tuple([sizes[i] for i in order])), [order.index(i) for i in result])


@lowers(curves.convolved)
def convolve(b: Builder, x: Place, taps: Place, mode: str) -> Place:
    """The windows of `x` are a matrix whose rows overlap."""
    x, taps = (x, taps) if size_of(x) >= size_of(taps) else (taps, x)
    width = size_of(taps)
    if mode == "full":
        expect_below(b, taps, math.inf)  # or the padding would make NaN of it
        x = pad(b, x, [(width - 1, width - 1)], 0.0)
    shape = size_of(x) - width + 1, width
    windows = View(b.contiguous(x).at, shape, stretched(shape, (1, 1), shape))
    return matmul(b, windows, getitem(b, taps, index=slice(None, None, -1)))


def factored(b: Builder, code: int, matrices: Place) -> View:
    """Run ELIMINATE or CHOLESKY on a copy. NumPy does these in float64, whatever it is given."""
    if b.dtype != np.float64 or shape_of(matrices)[-2] > LARGEST_SYSTEM:
        raise Unsupported
    x = b.writable(matrices)
    size = x.shape[-2] * x.shape[-1]
    b.emit(code, Layout((math.prod(x.shape[:-2]), *x.shape[-2:]), ((size, 0, 0), *[(0, 0, 0)] * 3)), x.at)
    return x


def eliminated(b: Builder, a: Place, rhs: Place | None = None) -> tuple[Place, Place]:
    """Numbers whose product is the determinant, and the solution, which by default is the inverse."""
    n = shape_of(a)[-1]
    rhs = b.constant(np.eye(n)) if rhs is None else rhs
    if len(shape_of(rhs)) < 2:
        raise Unsupported
    batch = broadcast_shapes(shape_of(a)[:-2], shape_of(rhs)[:-2])
    parts = [b.broadcast(x, (*batch, *shape_of(x)[-2:])) for x in (a, rhs)]
    key = op.ELIMINATE, *[x.tobytes() if isinstance(x, np.ndarray) else x for x in parts], shape_of(parts[1])
    if (both := b.known.get(key)) is None:
        both = b.known[key] = factored(b, op.ELIMINATE, concatenate(b, *parts, axis=-1))
    return b.moved(both, lambda x: x.diagonal(0, -2, -1)), getitem(b, both, index=(..., slice(n, None)))


def transposed(b: Builder, x: Place) -> View:
    return swapped(b.view(x))


lowers(linalg.solved, linalg.inverse)(lambda b, *operands: eliminated(b, *operands)[1])
lowers(triangles.lower_inverse)(lambda b, a: transposed(b, eliminated(b, transposed(b, a))[1]))


def solve_triangular(b: Builder, a: Place, rhs: Place, lower: bool, unit: bool, check: bool = False) -> Place:
    """The rule for SciPy's op, which is loaded only with SciPy."""
    n = shape_of(a)[-1]
    if n > LARGEST_SYSTEM:
        raise Unsupported
    for x in (a, rhs) * check:
        expect_below(b, x, math.inf)
    read = np.tri(n, k=-unit)
    a = b.each(op.WHERE, b.constant(read if lower else read.T), a, b.constant(unit * np.eye(n)))
    return eliminated(b, a, rhs)[1]


@lowers(triangles.lower_factor)
def cholesky(b: Builder, a: Place) -> Place:
    return factored(b, op.CHOLESKY, a)


@lowers(determinant.determinant)
def det(b: Builder, a: Place) -> Place:
    pivots = eliminated(b, a)[0]
    if math.prod(shape_of(pivots)) > LARGEST_SYSTEM * SHORT:
        raise Unsupported
    out = reduced(b, op.MULTIPLY, pivots, (len(shape_of(pivots)) - 1,))
    expect_below(b, b.each(op.LOG, b.each(op.ABSOLUTE, out)), 700)  # or the product left the range on its way
    return out


@lowers(determinant.cofactors)
def cofactors(b: Builder, a: Place) -> Place:
    inverse, rank = eliminated(b, a)[1], len(shape_of(a))
    sizes = [largest(b, b.each(op.ABSOLUTE, x), (rank - 2, rank - 1)) for x in (a, inverse)]
    expect(b, b.each(op.LESS, b.each(op.MULTIPLY, *sizes), b.number(determinant.ILL_CONDITIONED)))
    return b.each(op.MULTIPLY, b.reshape(det(b, a), (*shape_of(a)[:-2], 1, 1)), transposed(b, inverse))


@lowers(determinant.sign_and_log)
def slogdet(b: Builder, a: Place) -> Place:
    pivots = eliminated(b, a)[0]
    last = (len(shape_of(pivots)) - 1,)
    if math.prod(shape_of(pivots)) > LARGEST_SYSTEM * SHORT:
        raise Unsupported
    sign = reduced(b, op.MULTIPLY, b.each(op.SIGN, pivots), last, True)
    return concatenate(b, sign, total(b, b.each(op.LOG, b.each(op.ABSOLUTE, pivots)), last, True), axis=-1)
