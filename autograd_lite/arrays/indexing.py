"""The ops behind `x[index]`, `x[index] = v` and `np.add.at`. Reading and adding are each other's rules.

The arrays in an index are data, so they are operands. The param `index` has `ARRAY` in their places.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from .. import kernels
from ..core import JointOp, Op, SparseGradient, Tensor, as_tensor, interpreter, value_of, wrap
from .access import constant, fresh, node_of
from .dispatch import Array

BASIC = frozenset({int, EllipsisType, NoneType})
BOUNDS = frozenset({int, NoneType})
LONG_SUM = 1024  # terms, beyond which a float32 total would drift
LARGE_TABLE = 1 << 16  # entries, from which it pays to keep a gradient in rows


class Slot:
    def __repr__(self) -> str:
        return "array"


ARRAY = Slot()


def split(index: Any) -> tuple[Any, list[Array]]:
    """`index` with ARRAY for each list, array or tensor in it, and those."""
    if type(index) is int:
        return index, []
    arrays: list[Array] = []
    if isinstance(index, tuple):
        return tuple([simplified(part, arrays) for part in index]), arrays
    return simplified(index, arrays), arrays


def simplified(part: Any, arrays: list[Array]) -> Any:
    if type(part) in BASIC:
        return part
    if type(part) is slice:
        bounds = part.start, part.stop, part.step
        if BOUNDS.issuperset(map(type, bounds)):
            return part
        return slice(*[None if bound is None else operator.index(bound) for bound in bounds])
    if isinstance(part, np.integer):
        return int(part)
    if isinstance(part, (list, tuple)) and any(isinstance(item, Tensor) for item in part):
        part = as_tensor(part)
    if (
        not isinstance(part, Tensor) or part.dtype == bool
    ):  # a mask decides a shape, so it has to be looked at
        part = np.array(value_of(part))
        part = part if part.size or part.dtype == bool else part.astype(np.intp)  # [] comes out as floats
    arrays.append(constant(part) if isinstance(part, Tensor) else wrap(part))
    return ARRAY


def joined(index: Any, arrays: Sequence[Array]) -> Any:
    """The inverse of `split`."""
    if not arrays:
        return index
    if index is ARRAY:
        return arrays[0]
    remaining = iter(arrays)
    return tuple([next(remaining) if part is ARRAY else part for part in index])


def may_repeat(arrays: Sequence[Array]) -> bool:
    return any(array.dtype != bool and array.size > 1 for array in arrays)


def pick(x: Array, *arrays: Array, index: Any) -> Array:
    if not arrays:
        return x[index]
    if index is ARRAY and arrays[0].dtype == np.intp and x.ndim > 1 and x.flags.c_contiguous:
        return rows_of(x, arrays[0])
    return x[joined(index, arrays)]


def rows_of(table: Array, rows: Array) -> Array:
    """Whole rows, as for an embedding. `take` is twice as quick as indexing."""
    work = table.size and rows.size * (table.size // len(table)) // 4
    if kernels.serves(table.dtype, work) and inside(table, rows):
        return kernels.rows.take(table, rows)
    return table.take(rows, axis=0)


def inside(table: Array, rows: Array) -> bool:
    """Kernels check no bounds. If these are broken, NumPy says how."""
    return bool(-len(table) <= rows.item(rows.argmin()) and rows.item(rows.argmax()) < len(table))


def assign_in_place(x: Array, values: Array, *arrays: Array, index: Any) -> Array:
    x[joined(index, arrays)] = values
    return x


def add_in_place(x: Array, values: Array, *arrays: Array, index: Any) -> Array:
    if not arrays or not may_repeat(arrays):
        x[joined(index, arrays)] += values
        return x
    total = x.astype(np.promote_types(x.dtype, np.float64)) if drifts(x, arrays) else x
    if index is ARRAY and x.ndim > 1 and x.flags.c_contiguous and x.size:
        add_rows(total, arrays[0].astype(np.intp, copy=False), values, x.dtype)
    else:
        np.add.at(total, joined(index, arrays), values if total is x else np.asarray(values, total.dtype))
    if total is not x:
        x[...] = total
    return x


def add_rows(total: Array, rows: Array, values: Array, dtype: np.dtype[Any]) -> None:
    """`np.add.at` for whole rows, as of an embedding. NumPy's is quick only on one axis, and in one dtype."""
    shape, width = rows.shape + total.shape[1:], total.size // len(total)
    if type(values) is not np.ndarray or values.shape != shape:
        values = np.broadcast_to(values, shape)
    if values.dtype == dtype and kernels.serves(dtype, 4 * values.size) and inside(total, rows):
        return kernels.rows.add(total, rows, values)  # type: ignore[no-any-return]
    positions = rows[..., None] * width + np.arange(width)
    values = values if total.dtype == dtype else values.astype(total.dtype)
    np.add.at(total.reshape(-1), positions.reshape(-1), values.reshape(-1))


def drifts(x: Array, arrays: Sequence[Array]) -> bool:
    """Whether one entry of `x` may get more terms than its precision can add up one by one."""
    if x.dtype.char not in "efF":
        return False
    longest = 16 if x.dtype == np.float16 else LONG_SUM
    terms = np.broadcast(*[array for array in arrays if array.dtype != bool]).size
    if terms <= longest or len(arrays) > 1:
        return terms > longest
    return bool(np.bincount(abs(arrays[0].ravel().astype(np.intp))).max() > longest)


def on_a_copy(in_place: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *operands, index: in_place(np.array(x, order="C"), *operands, index=index)


class Rows(SparseGradient):
    """A table's gradient: `values` at the sorted, distinct `rows`. A leaf keeps it until `.grad` is read."""

    def __init__(self, shape: tuple[int, ...], rows: Array, values: Array) -> None:
        self.shape, self.rows, self.values = shape, rows, values

    def dense(self) -> Array:
        table = np.zeros(self.shape, self.values.dtype)
        table[self.rows] = self.values
        return table


def row_grad(t: Tensor) -> tuple[Array, Array] | None:
    """The rows and values of a gradient that is not yet written out. The values may be changed in place."""
    interpreter.get().wrote(None)
    grad = getattr(node_of(t), "grad", None)
    return (grad.rows, grad.values) if isinstance(grad, Rows) else None


class Scattered(SparseGradient):
    """A dense total that nothing else refers to, if there is one yet, plus pieces to add at their indices."""

    def __init__(self, like: Array, total: Array = None, pieces: Sequence[tuple[Any, ...]] = ()) -> None:
        self.shape, self.kind = like.shape, like.dtype
        self.total = total
        self.pieces: list[tuple[Any, Sequence[Array], Array]] = list(pieces)
        self.added = 0  # pieces that are in the total

    def __add__(self, other: Array) -> Scattered:
        if isinstance(other, Scattered):
            self.pieces += other.pieces
            self.total = other.total if self.total is None else plus(self.total, other.total)
        else:
            if other.dtype.kind != self.kind.kind:  # one is complex
                other = (other if self.kind.kind == "c" else other.real).astype(self.kind)
            self.total = owned(other) if self.total is None else plus(self.total, other)
        if self.total is not None or len(self.pieces) > 4:  # a few can wait for a total to arrive
            self.add_pieces()
        return self

    __radd__ = __add__

    def add_pieces(self) -> None:
        if self.total is None:
            self.total = np.zeros(self.shape, self.kind)
        self.added += len(self.pieces)
        if self.added > 128 and self.total.dtype.char in "efF":  # many may land on one entry
            self.total = self.total.astype(np.promote_types(self.kind, np.float64))
        for index, arrays, values in self.pieces:
            if isinstance(values, Tensor) or isinstance(self.total, Tensor):
                self.total = self.total if isinstance(self.total, Tensor) else wrap(self.total)
                np.add.at(self.total, joined(index, arrays), values)
            else:
                add_in_place(self.total, values, *arrays, index=index)
        self.pieces = []

    def writable(self) -> Array:
        """The total itself, which the caller may overwrite."""
        self.add_pieces()
        self.added = 0
        if self.total.dtype != self.kind:
            self.total = self.total.astype(self.kind)
        return self.total

    def dense(self) -> Array:
        total = self.writable()
        return fresh(total) if isinstance(total, Tensor) else total

    def as_rows(self) -> Rows | None:
        """The same gradient, if it is for a few whole rows of a large table."""
        if self.total is not None or len(self.shape) < 2 or math.prod(self.shape) < LARGE_TABLE:
            return None
        for index, arrays, values in self.pieces:
            if index is not ARRAY or type(values) is not np.ndarray or arrays[0].dtype != np.intp:
                return None
        indices = np.concatenate([arrays[0].ravel() for _, arrays, _ in self.pieces])
        if not 0 < len(indices) < self.shape[0] // 2:
            return None
        rows, places = np.unique(indices % self.shape[0], return_inverse=True)
        terms = [values.reshape(-1, *self.shape[1:]) for _, _, values in self.pieces]
        sums = np.zeros((len(rows), *self.shape[1:]), self.kind)
        add_in_place(sums, np.concatenate(terms) if terms[1:] else terms[0], places, index=ARRAY)
        return Rows(self.shape, rows, sums)

    def copy(self) -> Scattered:
        return Scattered(np.broadcast_to(self.kind.type(), self.shape), owned(self.total), self.pieces)


def owned(g: Array) -> Array:
    """`g` as an array that may be written to."""
    return None if g is None else g.copy() if isinstance(g, Tensor) else np.array(g, order="C")


def plus(total: Array, other: Array) -> Array:
    if other is None:
        return total
    if isinstance(total, Tensor) or isinstance(other, Tensor):
        return total + other
    total += other
    return total


def dense(g: Array) -> Array:
    return g.dense() if isinstance(g, SparseGradient) else g


def getitem_rule(g: Array, out: None, wanted: Sequence[Any], x: Array, *arrays: Array, index: Any) -> Any:
    """`x` receives zeros, with `g` added at `[index]`, where the entries were read."""
    return Scattered(x, None, [(index, arrays, g)]), *[None] * len(arrays)


def setitem_rule(
    g: Array, out: None, wanted: Sequence[Any], x: Array, values: Array, *arrays: Array, index: Any
) -> Any:
    """A loop of writes hands one array down its whole chain, so that each costs only what it wrote.

    `x` receives `g`, with zeros at `[index]`, which was overwritten.
    `values` receives `g[index]`, for the writes that lasted.
    """
    g = g if isinstance(g, Scattered) else Scattered(x, owned(g))
    total, where = g.writable(), joined(index, arrays)
    taken = total[where].copy()
    if wanted[1] and may_repeat(arrays):
        taken = np.where(last_writes(*arrays, index=index, shape=g.shape), taken, 0)
    total[where] = 0
    return g, taken, *[None] * len(arrays)


def add_at_rule(
    g: Array, out: None, wanted: Sequence[Any], x: Array, values: Array, *arrays: Array, index: Any
) -> Any:
    total = g.writable() if isinstance(g, Scattered) else g
    return g, total[joined(index, arrays)].copy() if wanted[1] else None, *[None] * len(arrays)


def mark_last(*arrays: Array, index: Any, shape: tuple[int, ...]) -> Array:
    """Of several writes to one place, only the last one counts."""
    last, where = np.empty(shape, np.intp), joined(index, arrays)
    turns = np.arange(last[where].size).reshape(last[where].shape)
    last[where] = turns
    return last[where] == turns


MOVES: dict[str, Any] = {"selects": True, "keeps_zeros": True, "reads_out": False, "reads_args": False}
last_writes = JointOp("last_writes", mark_last)
getitem = JointOp("getitem", pick, getitem_rule, **MOVES)
setitem = JointOp("setitem", on_a_copy(assign_in_place), setitem_rule, takes_sparse=True, **MOVES)
added_at = JointOp("add.at", on_a_copy(add_in_place), add_at_rule, takes_sparse=True, **MOVES)
# The same, for an array that nothing else holds.
IN_PLACE: dict[Op, Op] = {
    setitem: JointOp("setitem", assign_in_place, setitem_rule, **MOVES),
    added_at: JointOp("add.at", add_in_place, add_at_rule, **MOVES),
}
