"""Writing to a tensor. To the graph a write is a pure op, whose result takes the tensor's place."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import (
    RECORDER,
    Op,
    Tensor,
    Value,
    as_tensor,
    interpreter,
    numeric_array,
    recording,
    value_of,
    wrap,
)
from .access import constant, fresh, node_of, within
from .dispatch import Array, deliver, implements
from .indexing import IN_PLACE, add_in_place, added_at, dense, getitem, setitem, split
from .views import UNSHARED, Storage, View, Whole, edit, owns_memory, rebind, row_of, storage_of

Tensor._variable = False  # type: ignore[attr-defined]  # it is or was a leaf that needs a gradient


@implements("setitem")
def write(t: Tensor, index: Any, values: Array, op: Op = setitem) -> None:
    """`t[index] = values`, or with `added_at`, `t[index] += values`."""
    values = as_tensor(values)
    if t.dtype.kind in "biu":
        if recording.get() and values.requires_grad:
            raise TypeError(f"a tensor of {t.dtype} cannot carry a gradient: create it with a floating dtype")
        values = as_tensor(values, t.dtype)
    elif values.dtype.kind == "c":
        values = as_tensor(values, t.dtype)  # which refuses to drop an imaginary part
    alias = t._alias
    if type(alias) is View:
        if alias.base.size == 1 or alias.part is not None:
            index, arrays = split(index)
            return replace(t, op(t, values, *arrays, index=index))
        check_writable(alias)
        RECORDER.read(values)
        t._value, t._facts = hollow(t.shape, t.dtype), None  # let go of the base's array
        alias.version = 0
        return write(alias.base, alias.index_in_base(index), values, op)

    index, arrays = split(index)
    RECORDER.read(values)  # first, as it may be a view of `t`
    storage, node = storage_of(t), t._node
    check_not_a_leaf(t)
    # A node keeps an operand that it cannot compute again, and then that array is no longer ours.
    kept = bool(recording.get()) and (values._node is not None if node is None else not node.derived)
    unwatched = getattr(interpreter.get(), "traces", True)  # a tracer knows when it must copy after all
    in_place = not kept and storage.lent is None and unwatched and storage.is_private()
    result = (IN_PLACE[op] if in_place else op)(t, values, *arrays, index=index)
    if result._node is not None:
        result._node.op = op
    storage.filling = True
    take_over(t, result, row_of(t, index))


@implements((np.add, "at"))
def add_at(target: Array, index: Any, values: Array) -> None:
    if isinstance(target, Tensor):
        return write(target, index, values, added_at)
    index, arrays = split(index)
    add_in_place(target, np.asarray(values, target.dtype), *map(value_of, arrays), index=index)


def replace(t: Tensor, result: Tensor) -> None:
    """Make `result` the whole new value of `t`, and so of the part of its base that `t` is a view of."""
    alias = t._alias
    if type(alias) is not View:
        RECORDER.read(t)
        check_not_a_leaf(t)
        return take_over(t, fresh(result))
    check_writable(alias)
    step = alias.step
    if alias.part is not None:
        whole = alias.whole()
        replace(whole, alias.part.put(whole, result))
    elif t.size == alias.base.size:  # it only rearranges its base, so the rules of its steps undo it
        for step in alias.step.backwards():
            like = hollow(step.shape, t.dtype)
            result = dense(step.op.vjp(result, None, [like], [True], step.params)[0])
        replace(alias.base, result)
    elif step.before is None and step.op is getitem:
        write(alias.base, step.params["index"], result)
    else:
        write(t, ..., result)


def take_over(t: Tensor, result: Tensor, row: int | None = None, recorded: bool = True) -> None:
    """Finish a write. Under no_grad the value changes, and the gradient still goes where it did."""
    interpreter.get().wrote(t)
    value = result._value
    if isinstance(value, np.generic) != isinstance(t._value, np.generic):
        value = as_scalar(result)._value if isinstance(t._value, np.generic) else as_array(result)._value
    if recorded and recording.get():
        rebind(t, value, result._node)
    else:
        edit(t, value)
    if type(t._alias) is Whole:
        t._alias.storage.end_loan()
        t._alias.storage.written(value, row)


def as_scalar(t: Tensor) -> Tensor:
    return getitem(constant(t), index=())  # type: ignore[no-any-return]


def as_array(t: Tensor) -> Tensor:
    return getitem(constant(t), index=...)  # type: ignore[no-any-return]


def update_with(t: Tensor, result: Tensor) -> Tensor:
    """Finish `t += x`, whose `result` is already computed."""
    if isinstance(t._value, np.generic) and not t._variable:
        return result  # NumPy's scalars are immutable: other names for this one keep the old value
    if isinstance(result, Tensor) and result.shape == t.shape and result.dtype == t.dtype:
        replace(t, result)
    else:
        deliver(result, t)
    return t


def assign(t: Tensor, value: Value | Tensor) -> None:
    """Give `t` a new value outside the graph, as an optimizer does. It keeps `value` itself, with no copy.

    Views and detached tensors follow. The shape must be the same; the dtype of a leaf may change.
    """
    result = value if isinstance(value, Tensor) else wrap(value)
    if type(t._alias) is View:
        within(recording, False, replace, t, result)
    else:
        RECORDER.read(t)
        RECORDER.read(result)
        take_over(t, result, recorded=False)
        drop_unshared_storage(t)
    if t._node is not None:
        t._node.dtype = t.dtype


def drop_unshared_storage(t: Tensor) -> None:
    """If nothing was detached from `t`, ops need not refresh it. Its views will make a new storage."""
    if type(t._alias) is Whole and sys.getrefcount(t._alias.storage) == UNSHARED:
        t._alias = None


def writable(t: Tensor) -> NDArray[Any]:
    """The tensor's own array in C order, to update at once in place. It is copied only if others hold it."""
    if type(t._alias) is View:
        raise ValueError("a view cannot be updated in place: update its base, or a copy() of it")
    door = interpreter.get()
    door.read(t)
    door.wrote(t)
    if t._alias is None:
        if sys.getrefcount(t._value) > UNSHARED or not owns_memory(t._value):
            t._value = np.array(t._value, order="C")
    else:
        storage = storage_of(t)
        storage.end_loan()
        storage.written(storage.value if storage.is_private() else np.array(storage.value, order="C"))
        t._value = storage.value
        del storage
        drop_unshared_storage(t)
    if t._node is not None:
        t._node.derived = False
    return t._value  # type: ignore[return-value]


def set_data(t: Tensor, data: Any) -> None:
    """`t.data = data`. Views follow, but what was detached keeps the old value, as in PyTorch."""
    alias = t._alias
    if type(alias) is Whole and data is not None and data is alias.storage.loan():
        return  # `t.data -= step`, already written
    given = constant(data) if isinstance(data, Tensor) else wrap(numeric_array(data))
    if given.shape != t.shape:
        raise ValueError(f"data of shape {given.shape} does not fit a tensor of shape {t.shape}")
    if not np.can_cast(given.dtype, t.dtype, "same_kind"):
        raise TypeError(f"cannot write {given.dtype} values into {t.dtype} data: convert them first")
    if not isinstance(data, Tensor):
        given = wrap(np.array(given._value, t.dtype, order="C"))
    if type(alias) is Whole:
        storage_of(t).end_loan()
        t._alias = Whole(Storage(t._value))
    assign(t, as_tensor(given, t.dtype))


def check_not_a_leaf(t: Tensor) -> None:
    if (node := node_of(t)) is not None and node.op is None and recording.get():
        raise RuntimeError(
            "cannot write to a leaf that requires a gradient, or to a view of one, while recording: "
            "update it under `with ag.no_grad():` or through .data, or write to a copy()"
        )


def check_writable(alias: View) -> None:
    if not alias.replay(np.empty(alias.base.shape, bool)).flags.writeable:
        raise ValueError("a diagonal or a broadcast is read-only, as in NumPy: write to a copy() of it")
    check_not_a_leaf(alias.base)


NOTHING = np.zeros(2, np.clongdouble)


def hollow(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array with no memory behind it."""
    return np.ndarray(shape, dtype, NOTHING, strides=(0,) * len(shape))


def is_hollow(item: object) -> bool:
    return getattr(item, "base", None) is NOTHING
