"""Rules for the ops that move entries. NumPy works out where they go, by running the op on addresses."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arrays import indexing
from ...kernels import opcodes as op
from ...ops import copies, diagonals, joining, plain, reductions
from ...ops import shape as shapes
from ...passes.discard import identity
from .builder import FEW, OFFSET, SHIFT, Builder, Place, Unsupported, shape_of, size_of
from .layouts import Layout, Sizes, View
from .reductions import expect
from .rules import key_of, lowers

BY_INDEX = 1 << 14  # entries, beyond which NumPy's indexing, which moves whole rows, is quicker

lowers(identity, plain.as_array, shapes.copied, np.positive, exact=True)(lambda b, x, order=None: x)
lowers(shapes.reshaped, exact=True)(Builder.reshape)
lowers(shapes.transposed, exact=True)(Builder.transpose)
lowers(shapes.broadcast, reductions.spread, exact=True)(Builder.broadcast)
lowers(diagonals.last_diagonal, exact=True)(
    lambda b, x, offset: b.moved(x, partial(diagonals.last_diagonal.forward, offset=offset))
)
# Their rules take indices that are constant as arrays, and those that vary as places.
INDEXED = {key_of(indexing.getitem): 1} | {
    key_of(write): 2 for write in (*indexing.IN_PLACE, *indexing.IN_PLACE.values())
}


@lowers(joining.concatenated, exact=True)
def concatenate(b: Builder, *parts: Place, axis: int) -> Place:
    if sum(map(size_of, parts)) <= FEW:
        return np.concatenate([*map(b.cells, parts)], axis)
    shape = list(shape_of(parts[0]))
    shape[axis] = sum(shape_of(part)[axis] for part in parts)
    out, start = b.empty(tuple(shape)), 0
    for part in parts:
        put(b, op.COPY, View(out.at + start * out.strides[axis], shape_of(part), out.strides), part)
        start += shape_of(part)[axis]
    return out


@lowers(joining.stacked, exact=True)
def stack(b: Builder, *parts: Place, axis: int) -> Place:
    shape = shape_of(parts[0])
    if not shape:
        return np.array(parts) if len(parts) <= FEW else b.view(np.array(parts))
    axis %= len(shape) + 1
    if len(parts) * math.prod(shape) <= FEW:
        return np.stack([*map(b.cells, parts)], axis)
    out = b.empty((*shape[:axis], len(parts), *shape[axis:]))
    strides = out.strides[:axis] + out.strides[axis + 1 :]
    for i, part in enumerate(parts):
        put(b, op.COPY, View(out.at + i * out.strides[axis], shape, strides), part)
    return out


def put(b: Builder, code: int, out: View, values: Place) -> None:
    """Copy or add into part of a buffer."""
    if isinstance(values, np.ndarray) and values.shape == out.shape:
        for to, cell in zip(b.listed(out, out.shape), values.ravel().tolist()):
            b.rows.append((code, to, cell, to if code == op.ADD else 0, 0, None))
    else:
        b.write(code, out, *[values, out][: 1 + (code == op.ADD)])


@lowers(copies.rolled, exact=True)
def roll(b: Builder, x: Place, shift: Sizes, axis: Sizes | None) -> Place:
    if size_of(x) <= FEW:
        return b.plain(np.roll(b.cells(x), shift, axis))
    if axis is None:
        return b.reshape(roll(b, b.reshape(x, (size_of(x),)), shift, (0,)), shape_of(x))
    for step, along in np.broadcast(shift, axis):
        before, length = (slice(None),) * (along % len(shape_of(x))), shape_of(x)[along]
        if cut := int(-step % length):
            parts = [getitem(b, x, index=(*before, part)) for part in (slice(cut, None), slice(cut))]
            x = concatenate(b, *parts, axis=int(along))
    return x


@lowers(copies.padded)
def pad(b: Builder, x: Place, widths: Sequence[Sizes], constants: Any) -> Place:
    if len(values := np.unique(constants)) != 1:
        raise Unsupported
    shape = tuple([before + n + after for n, (before, after) in zip(shape_of(x), widths)])
    index = tuple([slice(before, before + n) for n, (before, _) in zip(shape_of(x), widths)])
    return written(op.COPY, b, b.broadcast(b.constant(values[0]), shape), x, index=index)


def varies(arrays: Sequence[Any]) -> bool:
    return not all(isinstance(array, Fixed) for array in arrays)


class Fixed:
    """An index that is the same in every run."""

    def __init__(self, array: Any) -> None:
        self.array = array


@lowers(indexing.getitem, exact=True)
def getitem(b: Builder, x: Place, *arrays: Any, index: Any) -> Place:
    if varies(arrays):
        x = b.view(x)
        return b.gather(x, positions(b, x, arrays, index))
    where = indexing.joined(index, [fixed.array for fixed in arrays])
    out = b.moved(x, lambda entries: entries[where])
    if arrays and size_of(out) > BY_INDEX:
        raise Unsupported
    return out


def positions(b: Builder, x: View, arrays: Sequence[Any], index: Any) -> Place:
    """The offsets in `x` that an index from data picks. The loop checks no bounds, so this does."""
    parts = index if isinstance(index, tuple) else (index,)
    places = [i for i, part in enumerate(parts) if part is indexing.ARRAY]
    if places[-1] - places[0] >= len(places) or any(part is None or type(part) is int for part in parts):
        raise Unsupported
    if any(isinstance(array, Fixed) and array.array.dtype == bool for array in arrays):
        raise Unsupported
    whole = b.offsets(x)[tuple([slice(None) if part is indexing.ARRAY else part for part in parts])]
    first = places[0] + (whole.ndim - len(parts)) * (Ellipsis in parts[: places[0]])
    picked: Place = b.zero
    for axis, array in enumerate(arrays, first):
        i, length = (
            b.constant(array.array) if isinstance(array, Fixed) else array,
            b.number(whole.shape[axis]),
        )
        i = b.each(op.ADD, i, b.each(op.MULTIPLY, b.each(op.LESS, i, b.zero), length))
        expect(b, b.each(op.MULTIPLY, b.each(op.LESS_EQUAL, b.zero, i), b.each(op.LESS, i, length)))
        picked = b.each(
            op.ADD, picked, b.each(op.MULTIPLY, i, b.number(whole.strides[axis] // whole.itemsize))
        )
    rest = whole[(*[slice(None)] * first, *[0] * len(arrays), *[None] * len(shape_of(picked)))]
    if rest.size * size_of(picked) > BY_INDEX:
        raise Unsupported
    picked = b.reshape(picked, shape_of(picked) + (1,) * (whole.ndim - first - len(arrays)))
    return b.each(op.ADD, picked, b.constant(rest - (x.at & OFFSET)))


def written(code: int, b: Builder, x: Place, values: Place, *arrays: Any, index: Any) -> Place:
    """`x` with `values` copied or added at the index."""
    where = None if varies(arrays) else (indexing.joined(index, [fixed.array for fixed in arrays]),)
    if code == op.ADD and not arrays and b.value_at(x) == 0:
        code = op.COPY
    if where and size_of(x) <= FEW:
        cells = b.cells(x).copy()
        targets = np.arange(cells.size).reshape(cells.shape)[where[0]]
        if targets.size <= FEW:
            flat = cells.reshape(-1)
            for i, cell in zip(
                targets.ravel().tolist(), b.listed(fitted(b, values, targets.shape), targets.shape)
            ):
                flat[i] = cell if code == op.COPY or flat[i] == b.zero else b.scalar(code, flat.item(i), cell)
            return b.plain(cells)
    out = b.writable(x)
    b.overwritten.add(out.at >> SHIFT)
    found = where and b.offsets(out)[where[0]]
    if found is not None and not found.size:
        return x
    if found is not None and (part := b.located(out, found)) is not None:
        put(b, code, part, fitted(b, values, part.shape))
        return out
    offsets = positions(b, out, arrays, index) if found is None else b.constant(found)
    if size_of(offsets) > (indexing.LONG_SUM if b.dtype == np.float32 and code == op.ADD else BY_INDEX):
        raise Unsupported
    values = b.contiguous(b.broadcast(fitted(b, values, shape_of(offsets)), shape_of(offsets)))
    layout = Layout((size_of(offsets),), ((1,),) * 4)
    b.emit(
        op.SCATTER if code == op.COPY else op.SCATTER_ADD, layout, out.at, values.at, b.contiguous(offsets).at
    )
    return b.plain(out)


def fitted(b: Builder, values: Place, shape: Sizes) -> Place:
    """NumPy lets values have more axes than their target, if those have length 1."""
    own = shape_of(values)
    return b.reshape(values, own[max(len(own) - len(shape), 0) :])


lowers(indexing.setitem, indexing.IN_PLACE[indexing.setitem], exact=True)(partial(written, op.COPY))
lowers(indexing.added_at, indexing.IN_PLACE[indexing.added_at])(partial(written, op.ADD))
