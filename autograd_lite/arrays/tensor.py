"""A tensor's constructor, its gradient's settings, and the ways out of the graph."""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core import RECORDER, Node, Op, Tensor, as_tensor, numeric_array, value_of
from ..core.graph import NO_PARAMS, current, holds_tensor
from . import views, writes
from .access import attached, leaf, node_of
from .dispatch import FUNCTIONS, call_function, call_ufunc
from .escapes import dropped_graph, holder_of, is_recorded, stays_a_tensor
from .habits import is_calling
from .indexing import Rows
from .labels import greet_pandas, is_foreign

# A constant has no node to carry its name, so the name is filed under the id of its array.
CONSTANT_NAMES: dict[int, str] = {}
ORDINARY = frozenset({Tensor, np.ndarray, np.float32, np.float64, float, int})


class HookHandle(NamedTuple):
    remove: Callable[[], None]


@attached
class Members:
    __pandas_priority__ = 5000  # so that `series * tensor` comes here
    _name: str | None = None
    _frozen: Node | None = None  # the node of a leaf that has stopped requiring a gradient

    def __init__(
        self: Any,
        data: Any,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        if holds_tensor([data]):
            source = as_tensor(data, dtype).copy()
            new_leaf = requires_grad and isinstance(data, Tensor) and data.is_leaf
            self._value, self._node = source._value, None if new_leaf else source._node
        else:
            self._value, self._node = numeric_array(data, dtype, copy=True), None
        self._alias = None
        if requires_grad:
            if dtype is None and self._value.dtype.kind in "biu":
                self._value = self.astype(np.float64)._value
            self.requires_grad = True
        if name is not None:
            self.name = name

    # The value

    data = property(
        views.lend,
        writes.set_data,
        doc="The value. Writing to it changes the tensor, but no gradient of what was already computed.",
    )

    def numpy(self: Any) -> NDArray[Any]:
        """An independent copy of the value."""
        return np.array(value_of(self), order="C")

    def item(self: Any, *index: Any) -> Any:
        return value_of(self).item(*index)

    def tolist(self: Any) -> Any:
        return value_of(self).tolist()

    def detach(self: Any) -> Tensor:
        """The same entries, outside the graph."""
        return views.detach(self)

    @property
    def ndim(self: Any) -> int:
        return self._value.ndim  # type: ignore[no-any-return]

    @property
    def size(self: Any) -> int:
        if is_calling(sys._getframe(1)):
            raise TypeError("size is the number of entries, as in NumPy: type t.shape[0] or t.shape")
        return self._value.size  # type: ignore[no-any-return]

    @property
    def itemsize(self: Any) -> int:
        return self._value.itemsize  # type: ignore[no-any-return]

    @property
    def nbytes(self: Any) -> int:
        return self._value.nbytes  # type: ignore[no-any-return]

    @property
    def name(self: Any) -> str | None:
        """What `explain` and error reports call this tensor."""
        return self._name  # type: ignore[no-any-return]

    @name.setter
    def name(self: Any, name: str | None) -> None:
        self._name = name = None if name is None else str(name)
        if (node := node_of(self)) is not None:
            node.name = name
        elif name is not None:
            if isinstance(self._value, np.generic):  # a scalar has no weak references
                self._value, self._alias = np.asarray(value_of(self)), None
            CONSTANT_NAMES[id(self._value)] = name
            weakref.finalize(self._value, CONSTANT_NAMES.pop, id(self._value), None)

    # The gradient

    @property
    def requires_grad(self: Any) -> bool:
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self: Any, required: bool) -> None:
        if bool(required) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("only a leaf can stop requiring a gradient: use detach() on a result")
        if required and self.dtype.kind in "biu":
            raise TypeError(f"a tensor of {self.dtype} cannot have a gradient: use a floating dtype")
        if required:
            greet_pandas()
            if type(self._alias) is views.View:  # a leaf has entries of its own
                self._alias = None
            if self._alias is None and not self.ndim:
                self._value = writes.as_scalar(self)._value  # NumPy's scalars are far quicker than 0-d arrays
            # The same node as before, if any: a graph may still lead to it, and it has the hooks.
            self._node, self._frozen, self._variable = self._frozen or leaf(self._value), None, True
            self._node.keeps_grad, self._node.dtype = True, self.dtype
        else:
            self._node.keeps_grad = False
            self._node, self._frozen = None, self._node
        if self._name is not None:
            self.name = self._name

    def requires_grad_(self: Any, requires_grad: bool = True) -> Any:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self: Any) -> bool:
        return (node := node_of(self)) is None or node.op is None

    @property
    def grad(self: Any) -> Any:
        """None, or an ndarray with the sum of the gradients from every `backward()` so far."""
        current().wrote(None)
        if (node := self._node) is not None and type(node.grad) is Rows:
            node.grad = node.grad.dense()
        return None if node is None else node.grad

    @grad.setter
    def grad(self: Any, grad: Any) -> None:
        current().wrote(None)
        if grad is None:
            if (node := self._node or self._frozen) is not None:
                node.grad = None
        elif grad is not self.grad:
            grad = numeric_array(value_of(grad), self.dtype, copy=True)
            if grad.shape != self.shape:
                raise ValueError(f"a gradient of shape {grad.shape} does not fit a tensor of {self.shape}")
            needed_node(self).grad = grad

    def retain_grad(self: Any) -> None:
        """Fill `.grad` although this tensor is not a leaf."""
        needed_node(self).keeps_grad = True

    def register_hook(self: Any, hook: Callable[[Any], Any]) -> HookHandle:
        """Call `hook(grad)` when the gradient is known. What it returns, if anything, replaces it."""
        node, key = needed_node(self), object()
        hooks = node.hooks = node.hooks or {}
        hooks[key] = hook

        def remove() -> None:
            hooks.pop(key, None)

        return HookHandle(remove)

    # Leaving the graph

    def __array__(self: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if (dtype is None or dtype == np.object_) and stays_a_tensor(self, sys._getframe(1)):
            return holder_of(self)
        if self.dtype.kind == "c" and dtype is not None and np.dtype(dtype).kind in "fiu":
            numeric_array(np.zeros(0, self.dtype), dtype)  # which refuses to drop the imaginary part
        is_step = dtype is not None and np.dtype(dtype).kind in "biu"  # with no gradient to drop
        array = np.array(value_of(self) if is_step else plain(self), dtype, order="C")
        array.flags.writeable = bool(copy)  # a write to np.asarray(t) could not reach t
        return array

    def __float__(self: Any) -> float:
        return float(plain(self).item())

    def __complex__(self: Any) -> complex:
        return complex(plain(self).item())

    def __int__(self: Any) -> int:
        return int(value_of(self).item())  # a step function: there is no gradient to drop

    def __index__(self: Any) -> int:
        return operator.index(value_of(self))

    def __bool__(self: Any) -> bool:
        return bool(value_of(self))

    def __format__(self: Any, spec: str) -> str:
        if not spec:
            return str(self)
        return format(self.item() if self.size == 1 else value_of(self), spec)

    def __repr__(self: Any) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(RECORDER.read(self)), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.complex128, np.int64, np.bool):
            parts.append(f"dtype={self.dtype}")
        if self._node is not None:
            parts.append(f"op={self._node.op.name}" if self._node.op else "requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{prefix}{', '.join(parts)})"

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """Copies and pickles are new leaves."""
        if not self.is_leaf:
            plain(self)
        trainable = self.requires_grad and self.is_leaf
        arguments = (type(self), self.numpy(), trainable, self.grad if trainable else None, self.name)
        return rebuild, arguments, {key: item for key, item in vars(self).items() if key not in OWN} or None

    # Behaving as an array

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        op = FUNCTIONS.get(ufunc)
        if (
            type(op) is Op
            and method == "__call__"
            and not kwargs
            and type(inputs[0]) in ORDINARY
            and type(inputs[-1]) in ORDINARY
        ):
            return current().apply(op, inputs, NO_PARAMS)
        if op is not None and method == "__call__" and not kwargs and not any(map(is_foreign, inputs)):
            return op(*inputs)
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return call_function(function, args, kwargs)

    __getitem__ = views.read

    def __setitem__(self: Any, index: Any, values: Any) -> None:
        writes.write(self, index, values)

    def __len__(self: Any) -> int:
        if not self._value.shape:
            raise TypeError("a 0-d tensor has no length and no items: use item() for its value")
        return len(self._value)

    def __iter__(self: Any) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool(np.any(self == value))


OWN = frozenset({"_value", "_node", "_alias", "_name", "_frozen", "_variable", "_facts"})


def needed_node(t: Tensor) -> Node:
    if (node := node_of(t)) is None:
        raise RuntimeError("this tensor has no gradient: create it with requires_grad=True")
    return node


def last_used_node(t: Tensor) -> Node | None:
    """The node that earlier ops saw. A view gets another when it is read after a write to its base."""
    return t._node or node_of(t)


def plain(t: Tensor) -> Any:
    """The value, unless taking it would silently drop a gradient."""
    if is_recorded(t):
        raise dropped_graph()
    return value_of(t)


def rebuild(kind: type[Tensor], value: Any, requires_grad: bool, grad: Any, name: str | None) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, value, requires_grad, name=name)
    tensor.grad = grad
    return tensor
