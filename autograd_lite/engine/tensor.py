"""The Tensor: a handle on an array, and on the node that made it."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import writes
from .dispatch import FUNCTIONS, call_function, call_ufunc
from .graph import Array, Node, Tap, leaf
from .methods import ArrayMethods
from .mode import state
from .operands import holds_tensor, real_array

# A constant has no node to carry its name, so the name is filed under the id of its array.
CONSTANT_NAMES: dict[int, str] = {}


class HookHandle(NamedTuple):
    remove: Callable[[], object]


class Tensor(ArrayMethods):
    """An array that records what is computed from it, so that `backward()` can find gradients.

    NumPy's own functions are its ops: `np.sin(t)`, `t.sum(axis=0)`, `array @ t`. It copies `data`.
    """

    __slots__ = ("__weakref__", "_links", "_name", "_node", "_open", "_value")
    __pandas_priority__ = 5000  # so that `series * tensor` comes here

    _value: Array  # never written to while a node may hold it: see writes.py
    _node: Node | None
    _open: Callable[[], Any] | None
    _links: writes.Links | None

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None, name: str | None = None
    ) -> None:
        self._node = self._open = self._links = None
        if isinstance(data, (Tensor, list, tuple)) and holds_tensor([data]):
            source = as_tensor(data, dtype).copy()
            self._value = source._value
            if not (requires_grad and isinstance(data, Tensor) and data.is_leaf):
                self._node = source._node
        else:
            self._value = real_array(data, dtype, copy=True)
        if requires_grad:
            if dtype is None and self._value.dtype.kind != "f":
                self._value = self._value.astype(np.float64)
            self.requires_grad = True
        if name is not None:
            self.name = name

    # The value

    @property
    def data(self) -> NDArray[Any]:
        """The value. Writing to it changes the tensor, but no gradient of what was already computed."""
        return writes.lend(self)

    @data.setter
    def data(self, value: Any) -> None:
        writes.set_data(self, value)

    def numpy(self) -> NDArray[Any]:
        """An independent copy of the value."""
        return np.array(self._value, order="C")

    def item(self, *index: Any) -> Any:
        return self._value.item(*index)

    def tolist(self) -> Any:
        return self._value.tolist()

    def detach(self) -> Tensor:
        """The same value, outside the graph."""
        return writes.detach(self)

    def _frozen(self) -> Array:
        """The value as an array that nobody will write to."""
        if self._open is not None:
            if self._open() is not None:  # the user still holds `data`
                return self._value.copy(order="K")
            self._open = None
        return self._value

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._value.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._value.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape)

    @property
    def size(self) -> int:
        size: int = self._value.size
        return size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def name(self) -> str | None:
        """What `explain` and error reports call this tensor."""
        return getattr(self, "_name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name = None if name is None else str(name)
        if self._node is not None:
            self._tap().name = name
        elif name is not None:
            self._value = np.asarray(self._frozen())
            CONSTANT_NAMES[id(self._value)] = name
            weakref.finalize(self._value, CONSTANT_NAMES.pop, id(self._value), None)

    # The gradient

    @property
    def requires_grad(self) -> bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if bool(required) == self.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("only a leaf can stop requiring a gradient: use detach() on a result")
        if required and self.dtype.kind != "f":
            raise TypeError(f"a tensor of {self.dtype} cannot have a gradient: use a floating dtype")
        writes.unlink(self)
        self._node = leaf(self.dtype) if required else None
        if self._open is None and not self.ndim:
            self._value = self._value[()]  # NumPy's scalars are far quicker than 0-d arrays
        self.name = self.name

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        return self._node is None or self._node.op is None

    @property
    def grad(self) -> Any:
        """None, or an ndarray with the sum of the gradients from every `backward()` so far."""
        node = self._node
        return None if node is None or node.tap is None else node.tap.grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is not None and grad is not self.grad:
            grad = real_array(value_of(grad), self.dtype, copy=True)
            if grad.shape != self.shape:
                raise ValueError(f"a gradient of shape {grad.shape} does not fit a tensor of {self.shape}")
        if grad is not None or self._node is not None:
            self._tap().grad = grad

    def backward(self, grad: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to `.grad` of every leaf, then release the graph."""
        backward.backward(*self._start(grad), retain_graph)

    def _start(self, grad: Any) -> tuple[Node, Array]:
        """Where a backward pass from this tensor begins, and with what gradient."""
        if self._node is None:
            raise RuntimeError(
                "this tensor has no graph: none of its inputs has requires_grad=True, or it was computed "
                "under no_grad() or from detached values"
            )
        if grad is None:
            if self._value.size != 1:
                raise ValueError(
                    f"a gradient needs a scalar, but this tensor has shape {self.shape}: reduce it with "
                    "sum() or mean(), or pass grad= with that shape"
                )
            return self._node, ones_for(self._value)
        seed = real_array(value_of(grad), self.dtype, copy=True)
        if seed.shape != self.shape:
            raise ValueError(f"grad has shape {seed.shape}, but the tensor has shape {self.shape}")
        return self._node, seed[()]

    def retain_grad(self) -> None:
        """Fill `.grad` although this tensor is not a leaf."""
        self._tap().dtype = self.dtype

    def register_hook(self, hook: Callable[[Any], Any]) -> HookHandle:
        """Call `hook(grad)` when the gradient is known. What it returns, if anything, replaces it."""
        hooks, key = self._tap().hooks, object()
        hooks[key] = hook
        return HookHandle(lambda: hooks.pop(key, None))

    def _tap(self) -> Tap:
        if self._node is None:
            raise RuntimeError("this tensor has no gradient: create it with requires_grad=True")
        if self._node.tap is None:
            self._node.tap = Tap()
        return self._node.tap

    # Leaving the graph

    def _plain(self) -> Array:
        if self._node is not None and state.recording and not self._node.released:
            raise TypeError(
                "turning this tensor into a plain number or array would drop its graph. If you mean to, "
                "use .item(), .numpy() or .detach(). To keep the gradient, use NumPy's functions instead "
                "of math's, np.stack instead of np.array([...]), and np.zeros_like(tensor) for an array "
                "to fill"
            )
        return self._value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.array(self._plain(), dtype)
        array.flags.writeable = bool(copy)  # a write to np.asarray(t) could not reach t
        return array

    def __float__(self) -> float:
        return float(self._plain().item())

    def __int__(self) -> int:
        return int(self._value.item())  # a step function: there is no gradient to drop

    def __index__(self) -> int:
        return operator.index(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __format__(self, spec: str) -> str:
        return format(self._value.item() if self.size == 1 else self._value, spec) if spec else str(self)

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(self._value), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool):
            parts.append(f"dtype={self.dtype}")
        if self._node is not None:
            parts.append(f"op={self._node.op.name}" if self._node.op else "requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{prefix}{', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles are new leaves."""
        if not self.is_leaf:
            self._plain()
        trainable = self.requires_grad and self.is_leaf
        arguments = (type(self), self.numpy(), trainable, self.grad if trainable else None, self.name)
        return _rebuild, arguments, getattr(self, "__dict__", None)

    # Behaving as an array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*inputs)
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return call_function(function, args, kwargs)

    def __getitem__(self, index: Any) -> Tensor:
        result: Tensor = FUNCTIONS["getitem"](self, index)
        return result

    def __setitem__(self, index: Any, value: Any) -> None:
        FUNCTIONS["setitem"](self, index, value)

    def __len__(self) -> int:
        if not self._value.shape:
            raise TypeError("a 0-d tensor has no length and no items: use item() for its value")
        return len(self._value)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))


def wrap(value: Array, node: Node | None = None) -> Tensor:
    """A tensor on `value` itself, which nobody may write to afterwards."""
    tensor = _new(Tensor)
    tensor._value = value
    tensor._node = node
    tensor._open = tensor._links = None
    return tensor


_new = object.__new__


def value_of(item: Any) -> Array:
    """The array inside a tensor, for reading only; anything else as it is."""
    if isinstance(item, Tensor):
        return item._value if item._open is None else item._frozen()
    return item


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype, else a tensor made from it and still connected."""
    if not isinstance(data, Tensor):
        if not (isinstance(data, (list, tuple)) and holds_tensor(data)):
            return wrap(real_array(data, dtype, copy=True))
        data = np.stack([item if np.isscalar(item) else as_tensor(item) for item in data])
    tensor: Tensor = data
    return tensor if dtype is None or tensor._value.dtype == dtype else tensor.astype(dtype)


def ones_for(value: Array) -> Array:
    """The gradient of a single number with respect to itself."""
    return np.ones_like(value) if value.ndim else value.dtype.type(1)


def _rebuild(kind: type[Tensor], value: Array, requires_grad: bool, grad: Array, name: str | None) -> Tensor:
    tensor = _new(kind)
    Tensor.__init__(tensor, value, requires_grad, name=name)
    tensor.grad = grad
    return tensor


from . import backward  # noqa: E402  (the pass needs Tensor, and Tensor.backward needs the pass)
