"""How clients reach a tensor's place in the graph, and change the mode that ops run in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from ..core import RECORDER, Interpreter, Node, Tensor, Value, interpreter, wrap
from ..core.graph import Alias, new_node

Result = TypeVar("Result")


def attached(members: type) -> type:
    """Give Tensor the members of the decorated class."""
    for name, member in vars(members).items():
        if name not in ("__dict__", "__weakref__", "__module__", "__doc__", "__annotations__"):
            setattr(Tensor, name, member)
    return members


def node_of(item: object) -> Node | None:
    """The node that made a tensor, or None if it needs no gradient."""
    if not isinstance(item, Tensor):
        return None
    if item._alias is not None:
        item._alias.refresh(item)
    return item._node


def rejoined(t: Tensor, node: Node | None) -> Tensor:
    """A new tensor with the present value of `t`, made by `node`. Writes to one do not reach the other."""
    return wrap(RECORDER.read(t), node)


def constant(item: Any) -> Any:
    """`item` with no gradient. Unlike `value_of`, it lets `jit` and `vmap` follow the value."""
    return rejoined(item, None) if isinstance(item, Tensor) else item


def fresh(t: Tensor) -> Tensor:
    """`t` as an array of its own, although it may be a view. It costs no copy."""
    return rejoined(t, node_of(t))


def leaf(value: Value) -> Node:
    """A node for an input whose gradient is wanted."""
    node = new_node(None, {}, (), [], value)
    node.keeps_grad = True
    return node


class Contents(NamedTuple):
    value: Value
    node: Node | None
    alias: Alias | None


def contents(t: Tensor) -> Contents:
    return Contents(RECORDER.read(t), t._node, t._alias)


def restore(t: Tensor, before: Contents) -> None:
    """Swap the tensor's contents, with none of the effects of a write."""
    t._value, t._node, t._alias = before


def install(t: Tensor, value: Value, node: Node | None) -> None:
    restore(t, Contents(value, node, None))


def within(variable: ContextVar[Any], value: object, function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` with `variable` set. Nothing has to be set back, so Ctrl-C cannot leave it set."""
    context = copy_context()
    context.run(variable.set, value)
    return context.run(function, *args)


@contextmanager
def interpreting(client: Interpreter) -> Iterator[None]:
    """Send every op through `client`."""
    token = interpreter.set(client)
    try:
        yield
    finally:
        interpreter.reset(token)
