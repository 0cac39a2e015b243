"""The forward pass: an Op runs on Tensors, and leaves a Node in the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .values import Value, numeric_array

# A rule is plain NumPy, so it runs on arrays and on tensors alike.
Rule: TypeAlias = Callable[..., Any]
Params: TypeAlias = Mapping[str, Any]
NO_PARAMS: Params = {}
NUMBERS = frozenset({float, int, bool, type(None)})


class Op:
    """A pure function `forward(*operands, **params)`, and a `rule(g, out, *operands, **params)` for each.

    Whatever depends on data is an operand. Params are axes, shapes and the like. A rule is a
    vector-Jacobian product (vjp): it maps `g`, the gradient of the result, to the gradient of its operand.
    It is linear in `g`, writes to nothing, and may leave a broadcast for the backward pass to sum.
    If `forward` returns a tuple, the first result has the gradient, and the rules get them all as `out`.

    The keywords are optional. Say `reads_out=False` or `reads_args=False` if the rules use no more than
    the shapes of those, and the graph will not keep them. The others are for clients of the core:

    elementwise   each entry of the result depends on the same entry of each operand, and on no other
    selects       it moves, adds up or picks entries, so where a rule gives 0 the entry was not used
    keeps_zeros   where its operands' zeros force a zero, it gives 0 on masks of 0 and 1, and nowhere else
    bilinear      it is a product of its first two operands, perhaps plus a third
    takes_sparse  its rules want a SparseGradient left as it is
    batch         how `vmap` runs it on a whole batch, in place of a loop
    """

    built_in = True
    definition: Callable[..., Any] | None = None  # the same function on other ops, if this one is a kernel

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        reads_out: bool = True,
        reads_args: bool = True,
        elementwise: bool = False,
        selects: bool = False,
        keeps_zeros: bool = False,
        bilinear: bool = False,
        takes_sparse: bool = False,
        batch: Rule | None = None,
    ) -> None:
        self.name, self.forward = name, forward
        self.rules: Sequence[Any] = rules
        self.reads_out, self.reads_args, self.takes_sparse = reads_out, reads_args, takes_sparse
        self.elementwise, self.selects, self.batch = elementwise, selects, batch
        self.keeps_zeros, self.bilinear = keeps_zeros or bilinear, bilinear

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __call__(self, *operands: object, **params: object) -> Any:
        """On plain arrays it gives a plain array, and on tensors a tensor."""
        return current().apply(self, operands, params)

    def vjp(
        self, g: object, out: object, args: Sequence[object], wanted: Sequence[object], params: Params
    ) -> Sequence[Any]:
        """The gradient of each operand that is `wanted`. The other entries mean nothing."""
        grads: list[object] = [*wanted]
        rules, given = self.rules, (g, out, *args)
        position = 0  # here and below, counting by hand is quicker than enumerate() on so few items
        for want in wanted:
            if want:
                grads[position] = rules[position](*given, **params) if params else rules[position](*given)
            position += 1  # noqa: SIM113
        return grads

    def differentiates(self, position: int) -> bool:
        return position < len(self.rules) and self.rules[position] is not None


class JointOp(Op):
    """An op with a single `rule(g, out, wanted, *operands, **params)`, which returns all the gradients."""

    def vjp(
        self, g: object, out: object, args: Sequence[object], wanted: Sequence[object], params: Params
    ) -> Sequence[Any]:
        grads: Sequence[Any] = self.rules[0](g, out, wanted, *args, **params)
        return grads

    def differentiates(self, position: int) -> bool:
        return True


next_order = count(0, -1).__next__  # counts down, so that a min-heap yields the newest node first


class Node:
    """`out = op.forward(*args, **params)`, where `args[i]` came from `parents[i]` (None: a constant).

    A leaf has no op. `out` and `args` are the residuals: in place of one that no rule reads, a node holds
    None or the parent, which has the same shape and dtype. Nodes never hold tensors, so there are no cycles.
    """

    op: Op | None
    params: Params
    parents: Sequence[Node | None]
    args: Sequence[Any]
    out: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: int
    derived: bool  # its tensor's value can be computed again from the parents
    recompute: Rule | None  # gives the residuals, if a checkpoint dropped them
    released: bool
    keeps_grad: bool
    hooks: dict[object, Rule] | None
    grad: NDArray[Any] | None
    name: str | None
    __slots__ = tuple(__annotations__)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def new_node(
    op: Op | None, params: Params, parents: Sequence[Node | None], args: Sequence[Any], out: Value
) -> Node:
    node = Node()  # Python calls a function much faster than an __init__
    node.op, node.params, node.parents = op, params, parents
    node.args, node.shape, node.dtype = args, out.shape, out.dtype
    node.order, node.derived = next_order(), op is not None
    node.released = node.keeps_grad = False
    node.out = node.recompute = node.hooks = node.grad = node.name = None
    return node


def release(nodes: Iterable[Node]) -> None:
    """Free what the nodes kept for the backward pass."""
    for node in nodes:
        node.parents = node.args = ()
        node.params, node.out, node.released = NO_PARAMS, None, True


class Alias(Protocol):
    """What a tensor has if it shares its entries with others, as a view does."""

    def refresh(self, tensor: Tensor) -> None:
        """Bring `tensor` up to date with the writes made through the others."""


class Slots:
    __slots__ = ("_alias", "_node", "_value")  # apart from Tensor, so that a Buffer can become one


class Tensor(Slots):
    """An array that records what is computed from it, so that `backward()` can find gradients.

    NumPy's own functions are its ops: `np.sin(t)`, `t.sum(axis=0)`, `array @ t`. It copies `data`.
    """

    _value: Value  # never written to while anything else holds it
    _node: Node | None  # what made it, if it needs a gradient
    _alias: Alias | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    if TYPE_CHECKING:  # the array layer attaches these, and the rest of what an ndarray has

        def __init__(
            self,
            data: object,
            requires_grad: bool = ...,
            dtype: DTypeLike | None = ...,
            name: str | None = ...,
        ) -> None: ...
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...
        def __len__(self) -> int: ...
        def _operator(self, *others: object) -> Tensor: ...
        def _plain(self, *others: object, **options: object) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __matmul__ = __rmatmul__ = _operator
        __neg__ = __abs__ = __getitem__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __and__ = __or__ = __invert__ = _plain
        __iter__ = __setitem__ = __array__ = __float__ = __int__ = __index__ = _plain


blank = object.__new__


def wrap(value: Value, node: Node | None = None) -> Tensor:
    """A tensor on `value` itself, which nobody may write to afterwards."""
    tensor = blank(Tensor)
    tensor._value = value
    tensor._node = node
    tensor._alias = None
    return tensor


class Interpreter:
    """Every op goes through the current interpreter. This one computes and records; others wrap it."""

    def apply(self, op: Op, operands: Sequence[Any], params: Params) -> Any:
        args: list[Any] = []
        parents: list[Node | None] = []
        tensors = needs_grad = live = False
        for operand in operands:
            if isinstance(operand, Tensor):
                if operand._alias is not None:
                    operand._alias.refresh(operand)
                args.append(operand._value)
                parents.append(parent := operand._node)
                tensors = True
                if parent is not None:
                    needs_grad, live = True, live or not parent.released
            elif type(operand) in NUMBERS:
                args.append(operand)
                parents.append(None)
            elif holds_tensor(operands):
                return self.apply(op, as_operands(operands), params)
            else:
                return op.forward(*operands, **params)

        out = op.forward(*args, **params) if params else op.forward(*args)
        if not tensors:
            return out
        value = out[0] if type(out) is tuple else out
        node = None
        if needs_grad and recording.get():
            if not op.reads_args:
                position = 0
                for parent in parents:
                    if parent is not None and parent.derived:
                        args[position] = parent
                    position += 1  # noqa: SIM113
            node = new_node(op, params, parents, args, value)
            node.out = out if op.reads_out else None if value is out else (None, *out[1:])
            if not live:  # so that `total += loss` after backward() grows no graph
                release([node])
        return wrap(out, node) if value is out else (wrap(value, node), *map(wrap, out[1:]))

    def read(self, tensor: Tensor) -> Value:
        """The array inside a tensor. What is computed from it is outside the graph."""
        if tensor._alias is not None:
            tensor._alias.refresh(tensor)
        return tensor._value

    def wrote(self, tensor: Tensor | None) -> None:
        """`tensor` is about to change. None stands for anything else that ops do not show, as a `.grad`."""


RECORDER = Interpreter()
interpreter = ContextVar("interpreter", default=RECORDER)
current = interpreter.get
recording: ContextVar[object] = ContextVar("recording", default=True)  # false under no_grad


def value_of(item: object) -> Any:
    """The array inside a tensor, for reading only; anything else as it is."""
    return current().read(item) if isinstance(item, Tensor) else item


def holds_tensor(items: Iterable[object]) -> bool:
    """Whether there is a tensor among `items`, at any depth of lists, tuples and arrays of objects."""
    for item in items:
        if type(item) is np.ndarray:
            if item.dtype.hasobject and holds_tensor(item.flat):
                return True
        elif isinstance(item, Tensor) or (isinstance(item, (list, tuple)) and holds_tensor(item)):
            return True
    return False


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype, else a tensor made from it and still connected."""
    if not isinstance(data, Tensor):
        if not holds_tensor([data]):
            return wrap(numeric_array(data, dtype, copy=True))
        stack: Callable[..., Tensor] = np.stack
        if type(data) is np.ndarray:  # from np.array([t, 1.0]), where a number counts as float64
            data = stack(list(map(as_tensor, data))) if data.ndim else data.item().copy()
        else:
            data = stack([item if np.isscalar(item) else as_tensor(item) for item in data])
    return data if dtype is None or data.dtype == dtype else as_tensor(data.astype(dtype))


def as_operands(items: Sequence[object]) -> list[object]:
    """Each item as a tensor or a Python number. Arrays are copied, lest a node see later writes to them."""
    items = [as_tensor(x) if not isinstance(x, Tensor) and holds_tensor([x]) else x for x in items]
    inexact = [x.dtype for x in items if isinstance(x, Tensor) and x.dtype.kind in "fc"]
    operands: list[object] = []
    for item in items:
        if not isinstance(item, Tensor) and type(item) not in NUMBERS:
            array = numeric_array(item, copy=True)
            # A Python number never widens float32, as np.float64(2) would.
            item = array.item() if inexact and not array.ndim else wrap(array)
            if type(item) is complex:  # but Python's complex would swallow a NumPy scalar
                item = wrap(np.result_type(*inexact, item).type(item))
        operands.append(item)
    return operands
