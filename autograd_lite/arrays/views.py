"""Tensors that share their entries: views, `detach()` and `.data`.

The graph holds arrays, so a write gives its tensor a new one and leaves the old one alone. The tensors
that share those entries catch up when they are next read. A write therefore costs the same however many
views there are.

Which results are views is NumPy's answer for an array in C order, whatever order the entries really have.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import RECORDER, Node, Op, Tensor, Value, interpreter, recording, wrap
from .access import constant, within
from .dispatch import Array, implements
from .facts import declare, facts_of, follow
from .indexing import getitem, joined, split

clock = count(1).__next__


class Storage:
    """The present value of some shared entries, and when they were last written."""

    __slots__ = ("addresses", "all_rows", "filling", "lent", "loan", "rows", "value", "version")

    def __init__(self, value: Value) -> None:
        self.value: Any = value
        self.version = self.all_rows = clock()
        self.rows: dict[int, int] = {}  # a write to one row leaves the views of other rows as they are
        self.filling = False  # it has been written by index, and may be again
        self.lent: Any = None  # the array behind `.data`
        self.loan: Callable[[], NDArray[Any] | None] = type(None)  # `.data` itself, while the user holds it
        self.addresses: Any = None

    def written(self, value: Value, row: int | None = None) -> None:
        self.value, self.version = value, clock()
        if row is None:
            self.all_rows = self.version
        else:
            self.rows[row] = self.version

    def collect_loan(self) -> None:
        """Take in what the user has written to `.data`."""
        lent, held = self.lent, self.loan() is not None
        if lent is self.value or not np.array_equal(bits(lent), bits(self.value)):
            value = lent.copy() if held else lent
            self.written(value[()] if isinstance(self.value, np.generic) else value)
        self.lent = lent if held else None

    def end_loan(self) -> None:
        if self.lent is not None:
            if (loan := self.loan()) is not None:
                loan.flags.writeable = False  # it is a snapshot now: a write to it would be lost
            self.lent, self.loan = None, type(None)

    def holders(self) -> int:
        return sys.getrefcount(self.value)

    def is_private(self) -> bool:
        """Whether only this storage and one tensor hold the array, so that it can be written in place."""
        return self.holders() == UNSHARED + 1 and owns_memory(self.value)


UNSHARED = Storage(np.empty(1)).holders()


def owns_memory(value: Value) -> bool:
    return type(value) is np.ndarray and value.base is None and value.flags.carray


def bits(value: Value) -> NDArray[np.uint8]:
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


class Whole:
    """The alias of a tensor that is all of a storage. A detached tensor is another on the same storage."""

    __slots__ = ("storage",)

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def refresh(self, tensor: Tensor) -> None:
        storage = self.storage
        if storage.lent is not None:
            storage.collect_loan()
        if tensor._value is not storage.value:
            edit(tensor, storage.value)


class Step(NamedTuple):
    """A view is `op(x, **params)`, where `x` is the result of the step `before`, or else the base."""

    before: Step | None
    op: Op
    params: dict[str, Any]
    shape: tuple[int, ...]  # of the operand

    def backwards(self) -> Iterator[Step]:
        step: Step | None = self
        while step is not None:
            yield step
            step = step.before


class Part(NamedTuple):
    """The real or the imaginary part: how to take it from complex entries, and `put(entries, part)`."""

    take: Op
    put: Callable[[Tensor, Tensor], Tensor]


class View:
    """The alias of a tensor that is made from `base` by some steps, and may then be one `part` of that."""

    __slots__ = ("base", "part", "row", "source", "step", "version")

    def __init__(self, base: Tensor, step: Step, row: int | None, part: Part | None = None) -> None:
        self.base, self.step, self.row, self.part = base, step, row, part
        self.version = storage_of(base).version
        self.source = base._node  # what the view's own node leads back to

    def is_stale(self) -> bool:
        storage = storage_of(self.base)
        if self.row is None:
            return storage.version > self.version
        return storage.all_rows > self.version or storage.rows.get(self.row, 0) > self.version

    def refresh(self, tensor: Tensor) -> None:
        if not self.is_stale():
            return
        made = within(recording, True, self.make, tensor.size)
        if self.part is not None:
            made = within(recording, True, self.part.take, made)
        if self.source is self.base._node and not (tensor._node and tensor._node.released):
            edit(tensor, made._value)
        else:
            rebind(tensor, made._value, made._node)
        self.version, self.source = storage_of(self.base).version, self.base._node

    def make(self, size: int) -> Tensor:
        if self.step.before is not None and size < self.base.size:  # a large step between would cost too much
            index, arrays = split(self.index_in_base(...))
            return copied_out(getitem(self.base, *arrays, index=index), self.base)
        made = self.base
        for step in [*self.step.backwards()][::-1]:
            made = step.op(made, **step.params)
        return copied_out(made, self.base)

    def whole(self) -> Tensor:
        """The same view, of both parts."""
        made = within(recording, True, self.make, self.base.size)
        made._alias = View(self.base, self.step, self.row)
        return made

    def replay(self, array: NDArray[Any]) -> NDArray[Any]:
        """The same view of another array."""
        for step in [*self.step.backwards()][::-1]:
            array = step.op.forward(array, **step.params)
        return array

    def addresses(self) -> NDArray[Any]:
        """The place of each entry in the flattened base."""
        storage = storage_of(self.base)
        if storage.addresses is None:
            storage.addresses = np.arange(self.base.size).reshape(self.base.shape)
        return self.replay(storage.addresses)

    def index_in_base(self, index: Any) -> tuple[Array, ...]:
        places: Array = self.addresses()
        places = wrap(places)[index] if split(index)[1] else places[index]
        return np.unravel_index(places, self.base.shape)


def storage_of(t: Tensor) -> Storage:
    """The storage of a tensor that is no view, brought up to date."""
    if t._alias is None:
        t._alias = Whole(Storage(t._value))
    alias: Any = t._alias
    if alias.storage.lent is not None or t._value is not alias.storage.value:
        alias.refresh(t)
    storage: Storage = alias.storage
    return storage


def edit(t: Tensor, value: Value) -> None:
    """Change the value behind the back of the tensor's node, which then cannot compute it again."""
    t._value = value
    if t._node is not None:
        t._node.derived = False


def rebind(t: Tensor, value: Value, node: Node | None) -> None:
    """Make `t` the result of another node. `retain_grad()` is a wish of the tensor's, so it moves along."""
    if t._node is not None and node is not None and t._node.keeps_grad and node is not t._node:
        t._node.keeps_grad, node.keeps_grad = False, True
    t._value, t._node = value, node


def copied_out(piece: Tensor, base: Tensor) -> Tensor:
    """A small view of a tensor that is being filled must not hold on to it, or each write would copy it."""
    if storage_of(base).filling and 2 * piece.size <= base.size and interpreter.get() is RECORDER:
        edit(piece, piece._value.copy())
    return piece


def row_of(t: Tensor, index: Any) -> int | None:
    """The one row that `index` touches, if it is that simple."""
    first = index[0] if type(index) is tuple and index else index
    return first % t.shape[0] if type(first) is int and t.shape and t.shape[0] else None


def view_of(t: Tensor, op: Op, params: dict[str, Any]) -> View:
    """The alias for `op(t)`."""
    alias = t._alias
    if type(alias) is View:
        base, before, row, part = alias.base, alias.step, alias.row, alias.part
    else:
        base, before, row, part = t, None, row_of(t, params["index"]) if op is getitem else None, None
    if base._node is not None and not recording.get():
        base = detach(base)
    return View(base, Step(before, op, params, t._value.shape), row, part)


def view(op: Op, t: Array, **params: Any) -> Any:
    """Run an op that NumPy answers with a view."""
    result = op(t, **params)
    if isinstance(t, Tensor):
        if type(result._value) is np.ndarray and type(t._value) is np.ndarray:
            result._alias = alias = view_of(t, op, params)
            copied_out(result, alias.base)
        follow(result, op, t, **params)
    return result


def view_of_part(part: Part, t: Tensor) -> Tensor:
    result: Tensor = part.take(t)
    if type(t._value) is np.ndarray:
        result._alias = alias = view_of(t, getitem, {"index": ...})
        alias.part = part
    return result


def base_of(t: object) -> Tensor | None:
    alias = getattr(t, "_alias", None)
    return alias.base if type(alias) is View else None


def layout_of(t: Array) -> NDArray[Any] | None:
    """For a view, an array with the strides that NumPy would give it. Its entries mean nothing."""
    alias = getattr(t, "_alias", None)
    return alias.replay(np.empty(alias.base.shape, bool)) if type(alias) is View else None


@implements("getitem")
def read(t: Tensor, index: Any) -> Tensor:
    index, arrays = split(index)
    alias = t._alias
    if type(alias) is View and alias.base.size > 1 and alias.is_stale() and alias.part is None:
        # Read the piece straight from the base: bringing all of `t` up to date could cost far more.
        where, places = split(alias.index_in_base(joined(index, arrays)))
        result = copied_out(getitem(alias.base, *places, index=where), alias.base)
        if not arrays and type(np.asarray(t._value)[index]) is np.ndarray:
            result = result if result.ndim else getitem(result, index=...)
            result._alias = view_of(t, getitem, {"index": index})
        return result
    if not arrays:
        return view(getitem, t, index=index)  # type: ignore[no-any-return]
    result = getitem(t, *arrays, index=index)
    return follow(result, lambda t: getitem(t, *arrays, index=index), t)  # type: ignore[no-any-return]


def detach(t: Tensor) -> Tensor:
    result, alias = constant(t), t._alias
    if type(alias) is View:
        result._alias = View(detach(alias.base), alias.step, alias.row, alias.part)
    else:
        result._alias, result._variable = Whole(storage_of(t)), t._variable
    facts = {key: constant(fact()) for key, fact in facts_of(t).items()}  # now, or they would hold the graph
    return declare(result, **{key: fact.copy for key, fact in facts.items()}) if facts else result  # type: ignore[no-any-return]


def lend(t: Tensor) -> NDArray[Any]:
    """The array behind `t.data`. The graph gets a copy of it for as long as the user holds it."""
    if type(t._alias) is View:  # a write here could not reach the base
        loan = np.array(interpreter.get().read(t), order="C")
        loan.flags.writeable = False
        return loan
    alias: Any = t._alias
    if alias is None or alias.storage.lent is None or interpreter.get() is not RECORDER:
        interpreter.get().read(t)
        storage = storage_of(t)
        if storage.lent is None:
            in_place = storage.is_private() and not (t._node and t._node.derived)
            storage.lent = storage.value if in_place else np.array(storage.value, order="C")
    storage = t._alias.storage  # type: ignore[union-attr]
    held: NDArray[Any] | None = storage.loan()
    if held is not None:
        return held
    # Through a memoryview, so that every view that the user takes keeps the loan itself alive.
    loan = np.asarray(memoryview(storage.lent))
    storage.loan = weakref.ref(loan)
    return loan
