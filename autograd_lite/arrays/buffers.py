"""What `autograd_lite.numpy.zeros` gives: plain entries, until a tensor is written to them.

An ndarray cannot take a tensor in, and a tensor in its place would spread through code that has no gradients.
So a buffer stands in for its array. At the first write of a tensor it becomes one, and so do its views.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core import RECORDER, Tensor, as_tensor, interpreter
from ..core.graph import Slots, holds_tensor
from .access import contents, restore
from .escapes import LIBRARIES, package_of
from .methods import OPERATORS
from .modes import nested

WRITERS = frozenset({np.copyto, np.fill_diagonal, np.put_along_axis, np.put, np.putmask, np.place})
# The buffers from outside a transform that became tensors during it, each with what it was.
borrowed: ContextVar[list[tuple[Any, dict[str, Any]]] | None] = ContextVar("borrowed", default=None)
set_class = vars(object)["__class__"].__set__


class Buffer(Slots):
    """An ndarray that can also hold tensors."""

    array: NDArray[Any]
    views: weakref.WeakValueDictionary[int, Buffer]
    parent: Buffer | None
    make: Callable[[Tensor], Tensor]  # the same view of the parent, once that is a tensor

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, array: NDArray[Any], parent: Buffer | None = None, make: Any = None) -> None:
        vars(self).update(array=array, parent=parent, make=make, views=None, is_local=nested.get())
        if parent is not None:
            if parent.views is None:
                vars(parent)["views"] = weakref.WeakValueDictionary()
            parent.views[id(self)] = self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """An ndarray to `isinstance`. Not in libraries, which must convert it for their C code."""
        asker = package_of(sys._getframe(1))
        return Buffer if asker in LIBRARIES and asker != "autograd_lite" else np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.array, name)
        if not callable(found):
            return found if type(found) is not np.ndarray else call(getattr, self, name)
        if name == "view":  # the way to a true ndarray
            return found
        function = np.dot if name == "dot" else lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)
        return lambda *args, **kwargs: (write if name == "fill" else call)(
            function, self, *args, fillable=name in ("copy", "astype", "flatten"), **kwargs
        )

    def __setattr__(self, name: str, value: object) -> None:
        write(setattr, self, name, value)

    def __getitem__(self, index: Any) -> Any:
        found = self.array[index]
        if type(found) is not np.ndarray:
            return found
        shares = np.may_share_memory(found, self.array)  # a copy is a buffer too, for `b[mask] += t`
        return Buffer(found, self, lambda t: t[index]) if shares else Buffer(found)

    def __setitem__(self, index: Any, values: Any) -> None:
        if holds_tensor([values]):
            become_tensor(self)[index] = values
        else:
            self.array[index] = values

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        function = getattr(ufunc, method)
        if method == "at":
            return write(function, *inputs)
        if "out" in kwargs and holds_tensor(inputs):
            return function(*inputs, **kwargs | {"out": tuple(map(become_tensor, kwargs["out"]))})
        return call(function, *inputs, fillable=transforming(), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in WRITERS and args:
            return write(function, *args, **kwargs)
        if type(out := kwargs.get("out")) is Buffer and holds_tensor(args):
            return function(*args, **kwargs | {"out": become_tensor(out)})
        return call(function, *args, fillable=function is np.copy, **kwargs)


def transforming() -> bool:
    return nested.get() or interpreter.get() is not RECORDER


def buffer_of(result: Any) -> Any:
    """A new array as a buffer, if its dtype can have a gradient."""
    return Buffer(result) if type(result) is np.ndarray and result.dtype.kind in "fc" else result


def plain(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(plain, item))
    return item.array if type(item) is Buffer else item


def ordinary(item: Any) -> Any:
    """A buffer as its array, and `np.array([t, u])` as a tensor, for code that knows only those two."""
    return as_tensor(item) if type(item) is np.ndarray and holds_tensor([item]) else plain(item)


def call(function: Callable[..., Any], *args: Any, fillable: bool = False, **kwargs: Any) -> Any:
    """`function` on the arrays behind buffers. A view of the first argument is a buffer too."""
    result = function(*map(plain, args), **{key: plain(item) for key, item in kwargs.items()})
    if type(result) is not np.ndarray:
        return result
    out = kwargs.get("out")
    for given in (*args[:1], out[0] if type(out) is tuple else out):
        if type(given) is Buffer and result is given.array:
            return given
    if out is not None or not args or result is args[0]:
        return result
    if result.base is None:
        return buffer_of(result) if fillable else result
    parent, *rest = args
    if type(parent) is Buffer and result.dtype.kind in "fc" and np.may_share_memory(result, parent.array):
        return Buffer(result, parent, lambda t: function(t, *rest, **kwargs))
    return result


def write(function: Callable[..., Any], target: Any, *args: Any, **kwargs: Any) -> Any:
    """`call`, for a function that changes its first argument."""
    if holds_tensor([args, *kwargs.values()]):
        become_tensor(target)
    return call(function, target, *args, **kwargs)


def become_tensor(item: Any) -> Any:
    root = item
    while type(root) is Buffer and root.parent is not None:
        root = root.parent
    if type(root) is Buffer:
        root.array.flags.writeable = False  # a write through np.asarray(buffer) would be lost from now on
        take_place(root, Tensor(root.array))
    return item


def take_place(buffer: Any, tensor: Tensor) -> None:
    views = [*(buffer.views or {}).values()]
    if not buffer.is_local and (loans := borrowed.get()) is not None:
        loans.append((buffer, dict(vars(buffer))))
    vars(buffer).clear()
    set_class(buffer, Tensor)
    restore(buffer, contents(tensor))
    for view in views:
        take_place(view, view.make(buffer))


def give_back(loans: list[tuple[Any, dict[str, Any]]]) -> None:
    """Make work arrays plain again, or each later call would be joined to the graph of this one."""
    interpreter.get().wrote(None)
    for t, before in loans:
        if before["parent"] is None:
            before["array"].flags.writeable = True
            before["array"][...] = RECORDER.read(t)
    for t, before in loans:
        t._node = None
        set_class(t, Buffer)
        vars(t).update(before)


def forwarded(name: str, how: Callable[..., Any] = call) -> Callable[..., Any]:
    def run(x: Any, *args: Any) -> Any:
        return getattr(x, name)(*args)

    return lambda self, *args: how(run, self, *args, fillable=transforming())


UNARY = "neg pos abs len bool float int complex contains repr str format reduce_ex copy deepcopy dir"
for _name in [*UNARY.split(), "lt", "le", "gt", "ge", "eq", "ne"]:
    setattr(Buffer, f"__{_name}__", forwarded(f"__{_name}__"))
for _name in OPERATORS.values():
    for _prefix in ("", "r", "i")[: 2 if _name == "divmod" else 3]:
        _method = f"__{_prefix}{_name}__"
        setattr(Buffer, _method, forwarded(_method, write if _prefix == "i" else call))
