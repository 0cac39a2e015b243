"""Sums and maxima over axes, and the checks that are made of them."""

import math
from functools import partial, reduce

import numpy as np

from ...kernels import opcodes as op
from ...kernels.large import runs
from .builder import FEW, TINY, Builder, Place, shape_of, size_of
from .layouts import Layout, Sizes, View, dense, memory_order, remembered

CODES = {op.ADD: (op.SUM_ROWS, op.SUM_COLUMNS), op.MAXIMUM: (op.MAX_ROWS, op.MAX_COLUMNS)}


def reduced(b: Builder, code: int, x: Place, axis: Sizes | None = None, keepdims: bool = False) -> Place:
    """`x` folded with ADD, MAXIMUM or, if it is small, any other instruction. A maximum may miss NaN."""
    if isinstance(x, int):
        return x
    axes = tuple(range(len(x.shape))) if axis is None else axis
    kept = tuple([1 if i in axes else n for i, n in enumerate(x.shape)])
    shape = kept if keepdims else tuple([n for i, n in enumerate(x.shape) if i not in axes])
    if size_of(x) <= (TINY if isinstance(x, View) else FEW) or code not in CODES:
        rows = b.cells(x).transpose(sorted(range(len(kept)), key=axes.__contains__))
        totals = [reduce(partial(b.scalar, code), row) for row in rows.reshape(math.prod(kept), -1).tolist()]
        return b.plain(np.array(totals).reshape(shape))
    view = b.view(x)
    if (found := b.known.get(key := (code, axes, view))) is None:
        found = view
        while found.shape != kept:
            found = innermost_reduced(b, code, found, axes)
        b.known[key] = found
    strides = found.strides if keepdims else tuple([s for i, s in enumerate(found.strides) if i not in axes])
    return b.plain(View(found.at, shape, strides))


def innermost_reduced(b: Builder, code: int, x: View, axes: Sizes) -> View:
    """Reduce the innermost of `axes`, with those that continue it in memory."""
    order = memory_order(x.shape, x.strides)
    for axis in axes:
        if x.shape[axis] > 1 and axis not in order:  # it was broadcast
            once = View(x.at, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.strides)
            return b.view(b.each(op.MULTIPLY, once, b.number(x.shape[axis]))) if code == op.ADD else once
    if x.strides[order[-1]] != 1:
        x = b.copy(x, order)
    shape, left, count, stride, layout = reduction_plan(x.shape, x.strides, axes)
    if count <= 4 and stride != 1:  # as sums entry by entry, they can join a chain
        strides = tuple([s if n > 1 else 0 for n, s in zip(shape, x.strides)])
        parts: list[Place] = [View(x.at + i * stride, shape, strides) for i in range(count)]
        return b.view(reduce(partial(b.each, code), parts))
    out = b.empty(shape, left)
    b.emit(CODES[code][stride != 1], layout, out.at, x.at)
    return out


@remembered
def reduction_plan(shape: Sizes, strides: Sizes, axes: Sizes) -> tuple[Sizes, Sizes, int, int, Layout]:
    """The result's shape and order, the count and stride of its terms, and the layout."""
    order = memory_order(shape, strides)
    count, stride, taken = 1, next(strides[axis] for axis in reversed(order) if axis in axes), []
    for axis in reversed(order):
        if axis in axes and strides[axis] == count * stride:
            count *= shape[axis]
            taken.append(axis)
    new = tuple([1 if axis in taken else n for axis, n in enumerate(shape)])
    left = tuple([axis for axis in order if axis not in taken])
    out = dense(new, left)
    walked = runs(*[tuple([own[i] for i in left]) for own in (shape, out, strides)])
    walked.insert(len(walked) - (stride != 1), (count, 0, stride))
    lengths, *steps = zip(*walked)
    return new, left, count, stride, Layout(lengths, (*steps, *[(0,) * len(walked)] * 2))


def negated(b: Builder, x: Place) -> Place:
    """As a product, it can fuse with a sum."""
    return b.each(op.MULTIPLY, x, b.number(-1.0))


def largest(b: Builder, x: Place, axis: Sizes | None = None, keepdims: bool = False) -> Place:
    if size_of(x) > TINY:
        expect_numbers(b, x)
    return reduced(b, op.MAXIMUM, x, axis, keepdims)


def smallest(b: Builder, x: Place, axis: Sizes | None = None, keepdims: bool = False) -> Place:
    if size_of(x) <= TINY:
        return reduced(b, op.MINIMUM, x, axis, keepdims)
    return negated(b, largest(b, negated(b, x), axis, keepdims))


def expect(b: Builder, truths: Place) -> None:
    """Unless they all hold, the loop gives up, and the ops themselves give the answer or the error."""
    if not isinstance(truths, int):
        truths = b.each(op.EQUAL, reduced(b, op.ADD, truths), b.number(size_of(truths)))
    b.control(op.EXPECT, b.view(truths).at)


def expect_below(b: Builder, x: Place, limit: float) -> None:
    expect(b, b.each(op.LESS, b.each(op.ABSOLUTE, x), b.number(limit)))


def expect_numbers(b: Builder, x: Place) -> None:
    """That there is no NaN. A sum finds out quickest, though it also gives up on opposite infinities."""
    expect(b, b.each(op.EQUAL, total := reduced(b, op.ADD, x), total))


def count_of(x: Place, axis: Sizes | None) -> int:
    return size_of(x) if axis is None else math.prod(shape_of(x)[i] for i in axis)
