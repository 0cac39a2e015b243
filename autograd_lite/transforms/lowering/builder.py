"""Writing instructions for the replay loop, on values that are only addresses.

An address is a buffer's number, shifted, plus an offset. Buffers get their real places later, and each is
written by one op, so work that was done before can be looked up. A value is one address if it is a number,
an array of addresses if it has few entries, and otherwise a `View`. So moving entries about emits nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core import Value
from ...kernels import opcodes as op
from .layouts import (
    Layout,
    Sizes,
    View,
    broadcast_shapes,
    dense,
    entrywise_plan,
    memory_order,
    merged,
    remembered,
    stretched,
    walk,
)

SHIFT = 24
OFFSET = (1 << SHIFT) - 1
# Sizes in entries, up to which it is quicker to...
TINY, FEW = 4, 8  # take them one by one: always, or if they already lie apart
SMALL = 1024  # copy an array into the arena than to read it where it is
TAKE_OVER = 255  # a COPY of a whole buffer, which is left out if nothing reads the original afterwards

Cells: TypeAlias = NDArray[np.int64]
Place: TypeAlias = int | Cells | View
Row: TypeAlias = tuple[int, int, int, int, int, Layout | None]


class Unsupported(Exception):
    """The loop cannot do this, or NumPy does it better."""


def shape_of(x: Place) -> Sizes:
    return () if isinstance(x, int) else x.shape


def size_of(x: Place) -> int:
    return math.prod(shape_of(x))


@cache
def counting(bits: int) -> NDArray[np.int32]:
    return np.arange(1 << bits, dtype=np.int32)


@remembered
def offsets(start: int, shape: Sizes, strides: Sizes, size: int) -> NDArray[np.int32]:
    """A view's offsets in a buffer of this size, as an array on which NumPy can work out a move."""
    return np.ndarray(shape, np.int32, counting(size.bit_length()), 4 * start, [4 * s for s in strides])


class Builder:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype  # of the arena, which holds integers and truths as floats too
        self.exact = 2.0 ** (np.finfo(dtype).nmant + 1)  # smaller integers are exact in it
        self.sizes = [op.SCRATCH]  # of each buffer. Address 0 stands for "no operand"
        self.rows: list[Row] = []
        self.known: dict[Hashable, Any] = {}
        self.constants: dict[int, Any] = {}  # what buffers hold before any run
        self.outside: dict[int, Any] = {}  # the buffers that are arrays of their own
        self.overwritten: set[int] = set()  # buffers that are likely to be taken over
        self.blocks: set[int] = set()  # buffers that hold one block of a chain at a time
        self.outers: dict[View, tuple[View, View]] = {}  # outer products, and their factors
        self.zero, self.one = self.number(0.0), self.number(1.0)

    # Making values

    def buffer(self, size: int) -> int:
        self.sizes.append(size)
        return len(self.sizes) - 1 << SHIFT

    def empty(self, shape: Sizes, order: Sizes | None = None) -> View:
        size = math.prod(shape if order is None else [shape[axis] for axis in order])
        return View(self.buffer(size), shape, dense(shape, order))

    def number(self, x: float) -> int:
        key = x or repr(float(x))  # 0 and -0 are equal, but not the same
        at: int | None = self.known.get(key)
        if at is None:
            at = self.known[key] = self.buffer(1)
            self.constants[at >> SHIFT] = x
        return at

    def constant(self, value: Value) -> Place:
        if not value.ndim:
            return self.number(float(value))
        array = np.ascontiguousarray(value, self.dtype)
        data = array.tobytes()
        if (found := self.known.get(key := (array.shape, data))) is None:
            if data.startswith(data[array.itemsize :]):  # every entry is the same
                found = self.broadcast(self.number(array.item(0)), array.shape)
            elif array.size <= FEW:
                found = np.array([*map(self.number, array.ravel().tolist())]).reshape(array.shape)
            else:
                found = self.empty(array.shape)
                self.constants[found.at >> SHIFT] = array.ravel()
            self.known[key] = found
        return found

    def value_at(self, x: Place) -> float | None:
        """The number that all of `x` is, if that is known now."""
        if isinstance(x, View) and not any(x.strides):
            x = x.at
        found = self.constants.get(x >> SHIFT) if isinstance(x, int) else None
        return None if isinstance(found, np.ndarray) else found

    def is_inside(self, x: Place) -> bool:
        return not isinstance(x, View) or x.at >> SHIFT not in self.outside

    # From one form to another

    def offsets(self, x: View) -> NDArray[np.int32]:
        return offsets(x.at & OFFSET, x.shape, x.strides, self.sizes[x.at >> SHIFT])

    def cells(self, x: Place) -> Cells:
        if not isinstance(x, View):
            return np.asarray(x)
        if x.at >> SHIFT in self.outside:  # instructions on numbers reach only the arena
            x = self.copy(x)
        return self.offsets(x) + np.int64(x.at & ~OFFSET)

    def view(self, x: Place) -> View:
        if isinstance(x, View):
            return x
        if isinstance(x, int):
            return View(x, (), ())
        cells = x.ravel().tolist()
        found: View | None = self.known.get(key := (x.shape, *cells))
        if found is None:
            if cells.count(cells[0]) == len(cells):
                found = View(cells[0], x.shape, (0,) * x.ndim)
            elif cells == [*range(cells[0], cells[0] + len(cells))]:
                found = View(cells[0], x.shape, dense(x.shape))
            else:
                found, values = self.empty(x.shape), [*map(self.value_at, cells)]
                if None in values:
                    self.rows += [(op.COPY, found.at + i, cell, 0, 0, None) for i, cell in enumerate(cells)]
                else:
                    self.constants[found.at >> SHIFT] = np.array(values)
            self.known[key] = found
        return found

    def plain(self, x: Place) -> Place:
        """A value with no axes is one address."""
        if isinstance(x, int) or x.shape:
            return x
        if isinstance(x, View):
            return self.copy(x).at if x.at >> SHIFT in self.outside else x.at
        return int(x)

    def broadcast(self, x: Place, shape: Sizes) -> Place:
        if shape_of(x) == shape:
            return x
        if isinstance(x, np.ndarray) and math.prod(shape) <= FEW:
            return np.zeros(shape, np.int64) + x
        x = self.view(x)
        return View(x.at, shape, stretched(x.shape, x.strides, shape))

    def copy(self, x: View, order: Sizes | None = None) -> View:
        """In a buffer of its own, with the axes in this order. Those that are left out must be broadcast."""
        found: View | None = self.known.get(key := (x, order))
        if found is None:
            found = self.known[key] = self.empty(x.shape, order)
            self.write(op.COPY, found, x)
        return found

    def contiguous(self, x: Place) -> View:
        x = self.view(x)
        return x if stretched(x.shape, x.strides, x.shape) == dense(x.shape) else self.copy(x)

    def writable(self, x: Place) -> View:
        """A copy to write to. It costs nothing if this is the last use of a whole buffer."""
        x = self.view(x)
        size, order = self.sizes[x.at >> SHIFT], memory_order(x.shape, x.strides)
        out = self.empty(x.shape)
        if 1 < size == size_of(x) and x.strides == out.strides:
            self.rows.append((TAKE_OVER, out.at, x.at, 0, 0, walk(x.shape, order, x.strides, x.strides)))
        else:
            self.write(op.COPY, out, x)
        return out

    def located(self, x: View, found: Any) -> View | None:
        """The view that NumPy made of the offsets of `x`, or None if it had to copy them."""
        if found.ndim and found.base is not counting(self.sizes[x.at >> SHIFT].bit_length()):
            return None
        strides = tuple([stride >> 2 if n > 1 else 0 for n, stride in zip(found.shape, found.strides)])
        return View((x.at & ~OFFSET) + found.item(0), found.shape, strides)

    def moved(self, x: Place, move: Callable[[Any], Any]) -> Place:
        """What a function that only picks entries makes of `x`."""
        if not isinstance(x, View):
            cells = np.asarray(move(np.asarray(x)))
            if cells.size <= FEW:
                return self.plain(cells)
            x = self.view(x)
        found = move(self.offsets(x))
        if (view := self.located(x, found)) is None:
            if found.size > FEW or x.at >> SHIFT in self.outside:
                return self.gather(x, self.constant(found - (x.at & OFFSET)))
            return found + np.int64(x.at & ~OFFSET)  # type: ignore[no-any-return]
        if x.at >> SHIFT in self.overwritten and found.size < self.sizes[x.at >> SHIFT]:
            view = self.copy(view)  # or it would keep the whole buffer from being taken over
        return self.plain(view)

    def reshape(self, x: Place, shape: Sizes) -> Place:
        if shape_of(x) == shape:
            return x
        if not isinstance(x, View):
            return self.plain(np.reshape(x, shape))
        found = self.offsets(x).reshape(shape)
        view = self.located(x, found)
        return self.plain(view or View(self.copy(x).at, found.shape, dense(found.shape)))

    def transpose(self, x: Place, axes: Sequence[int]) -> Place:
        if isinstance(x, View):
            return View(x.at, tuple([x.shape[i] for i in axes]), tuple([x.strides[i] for i in axes]))
        return x if isinstance(x, int) else x.transpose(axes)

    # Instructions

    def emit(self, code: int, layout: Layout, out: int, a: int = 0, b: int = 0, c: int = 0) -> None:
        """The loop walks three axes, so any others become separate instructions."""
        if len(layout.shape) > 3 and code < op.SUM_ROWS:
            layout = merged(layout)
        if len(layout.shape) <= 3:
            self.rows.append((code, out, a, b, c, layout))
            return
        axis = min(range(len(layout.shape) - 2), key=layout.shape.__getitem__)
        shape, *strides = [own[:axis] + own[axis + 1 :] for own in (layout.shape, *layout.strides)]
        for i in range(layout.shape[axis]):
            addresses = [at + i * own[axis] for at, own in zip((out, a, b, c), layout.strides)]
            self.emit(code, Layout(shape, tuple(strides), layout.depth), *addresses)

    def write(self, code: int, out: View, *operands: Place) -> None:
        """COPY or ADD into a buffer that is being built, with any strides."""
        views = [*map(self.view, operands)]
        order = memory_order(out.shape, out.strides)
        if order or any(x.at >> SHIFT in self.outside for x in (out, *views)):
            strides = [stretched(x.shape, x.strides, out.shape) for x in views]
            self.emit(code, walk(out.shape, order, out.strides, *strides), out.at, *[x.at for x in views])
        else:
            self.rows.append((code, out.at, views[0].at, views[-1].at if code == op.ADD else 0, 0, None))

    def scalar(self, code: int, a: int, b: int = 0, c: int = 0) -> int:
        if code == op.MULTIPLY or code == op.ADD:
            if a < b:
                a, b = b, a
            if b == self.one and code == op.MULTIPLY:
                return a
        elif (code == op.DIVIDE and b == self.one) or (code == op.SUBTRACT and b == self.zero):
            return a
        elif code == op.WHERE and a <= self.one:
            return b if a == self.one else c
        out: int | None = self.known.get(key := (code, a, b, c))
        if out is None:
            out = self.known[key] = len(self.sizes) << SHIFT
            self.sizes.append(1)
            self.rows.append((code, out, a, b, c, None))
        return out

    def each(self, code: int, *operands: Any) -> Place:
        """An instruction that works entry by entry, with broadcasting."""
        kinds = set(map(type, operands))
        if kinds == {int}:
            return self.scalar(code, *operands)
        shape = broadcast_shapes(*[() if type(x) is int else x.shape for x in operands])
        size = math.prod(shape)
        if size <= TINY or (size <= FEW and View not in kinds):
            columns = [[x] * size if type(x) is int else self.listed(x, shape) for x in operands]
            return self.plain(np.array([*map(self.scalar, [code] * size, *columns)]).reshape(shape))
        views = [*map(self.view, operands)]
        if code == op.MULTIPLY or code == op.ADD:
            views.sort(reverse=True)
        if code in (op.MULTIPLY, op.DIVIDE) and views[1].at == self.one:
            return self.broadcast(views[0], shape)
        found: View | None = self.known.get(key := (code, *views))
        if found is None:
            plan = entrywise_plan(*[x[1:] for x in views])
            if plan.scattered:
                for i in plan.scattered:
                    x = View(views[i].at, shape, stretched(*views[i][1:], shape))
                    views[i] = self.copy(x, tuple([axis for axis in plan.order if x.strides[axis]]))
                layout = walk(shape, plan.order, plan.strides, *[stretched(*x[1:], shape) for x in views])
            else:
                layout = plan.layout
            if plan.order or any(x.at >> SHIFT in self.outside for x in views):
                self.emit(code, layout, at := self.buffer(plan.size), *[x.at for x in views])
            else:
                at = self.scalar(code, *[x.at for x in views])
            found = self.known[key] = View(at, shape, plan.strides)
            if code == op.MULTIPLY and len(shape) == len(plan.order) == 2:
                self.note_outer(found, *views)
        return found

    def note_outer(self, out: View, x: View, y: View) -> None:
        for u, v in ((x, y), (y, x)):
            down, across = stretched(*u[1:], out.shape), stretched(*v[1:], out.shape)
            if down[1] == across[0] == 0:
                self.outers[out] = View(u.at, out.shape[:1], down[:1]), View(v.at, out.shape[1:], across[1:])

    def listed(self, x: Place, shape: Sizes) -> list[int]:
        cells: list[int] = self.cells(self.broadcast(x, shape)).ravel().tolist()
        return cells

    def gather(self, x: View, positions: Place) -> Place:
        """The entries at these offsets from the start of `x`."""
        out, at = self.empty(shape_of(positions)), self.contiguous(positions).at
        self.emit(op.GATHER, Layout((size_of(out),), ((1,),) * 4), out.at, x.at, at)
        return self.plain(out)

    def control(self, code: int, a: int = 0, b: int = 0) -> None:
        if code == op.GUARD and a == b:
            return
        if (key := (code, a, b)) not in self.known or code == op.STOP:
            self.known[key] = None
            self.rows.append((code, 0, a, b, 0, None))
