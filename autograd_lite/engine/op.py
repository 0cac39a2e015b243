"""An op is a forward function and its derivative rules. Calling one on tensors records a node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from ..speed.blocks import blockwise
from .forgetting import LARGE, forget
from .graph import NO_SETTINGS, RELEASED, Array, Node, new_node
from .mode import state
from .operands import NUMBERS, adopt, holds_tensor
from .tensor import Tensor, value_of, wrap

Rule = Callable[..., Array]

OPS: dict[str, Op] = {}  # every built-in op, by name
UNARY = object()


class Op:
    """`forward(*operands, **settings)`, with one `rule(g, out, *operands, **settings)` for each operand.

    Operands are arrays or numbers; settings (an axis, a shape) must be values that nobody will change.
    A rule maps `g`, the gradient of the result, to the gradient of its operand. It is linear in `g`,
    and is ordinary NumPy: run on tensors it is recorded too, which gives derivatives of every order.
    It may return the shape that its operand was broadcast to, which the pass sums back.

    elementwise: each entry of the result depends only on the same entry of each operand.
    selects:     the op moves, adds up or picks entries, so where a rule gives 0 the entry was not used.
    consumes:    the rule overwrites `g` and hands it on to the first operand.
    unread:      "out", "args" or both, if the rules need only their shapes: large ones are not kept.
    passes:      roughly how many sweeps over the data it costs. If given, large arrays are done in blocks,
                 on all cores: the op must be elementwise, or work only along its setting `axis`.
    """

    fused = False
    built_in = True

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        elementwise: bool = False,
        selects: bool = False,
        consumes: bool = False,
        unread: str = "",
        passes: float = 0,
    ) -> None:
        self.name = name
        self.forward = forward
        self.rules: Sequence[Any] = rules
        self.elementwise = elementwise
        self.selects = selects
        self.consumes = consumes
        self.unread = unread
        self.passes = passes
        self.simple = self.built_in and not self.fused  # the pass may call its rules directly
        if self.built_in:
            OPS[name] = self

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __call__(self, *operands: Array, **settings: Any) -> Any:
        """Run the op: on plain arrays it gives a plain array, and on tensors a tensor."""
        args, parents = [], []
        for operand in operands:
            if isinstance(operand, Tensor):
                args.append(operand._value if operand._open is None else operand._frozen())
                parents.append(operand._node)
            elif type(operand) in NUMBERS and (args or holds_tensor(operands)):
                args.append(operand)
                parents.append(None)
            elif args or holds_tensor(operands):
                return Op.__call__(self, *adopt(operands), **settings)
            else:
                return self.evaluate(operands, settings)[0]
        out, saved = self.evaluate(args, settings)
        return self.record(tuple(args), settings, tuple(parents), out, saved)

    def evaluate(self, args: Sequence[Array], settings: dict[str, Any]) -> tuple[Array, Any]:
        """The result on plain values, and what the op saves for its rule."""
        if self.passes and type(args[0]) is ndarray and args[0].size > LARGE:
            result = blockwise(self.forward, args, self.passes, settings=settings)
        else:
            result = self.forward(*args, **settings)
        return result if self.fused else (result, None)

    def apply(self, a: Array, b: Array = UNARY) -> Any:
        """`self(a)` or `self(a, b)`, written out flat: on small values the overhead is the whole cost."""
        args: tuple[Array, ...]
        parents: tuple[Node | None, ...]
        if not isinstance(a, Tensor) or a._open:
            if type(a) not in NUMBERS or not isinstance(b, Tensor) or b._open:
                return self(a) if b is UNARY else self(a, b)
            args, parents, parent = (a, b._value), (None, b._node), b._node
        elif b is UNARY:
            if type(a._value) is ndarray and a._value.size > LARGE:
                return self(a)
            args, parents, parent = (a._value,), (a._node,), a._node
        elif type(b) in NUMBERS:
            args, parents, parent = (a._value, b), (a._node, None), a._node
        elif isinstance(b, Tensor) and not b._open:
            args, parents, parent = (a._value, b._value), (a._node, b._node), a._node or b._node
        else:
            return self(a, b)
        out = self.forward(*args)
        large = type(out) is ndarray and out.size > LARGE
        if large or parent is None or parent.parents is RELEASED or not state.ordinary:
            return self.record(args, NO_SETTINGS, parents, out)
        return wrap(out, new_node(self, args, NO_SETTINGS, parents, out))

    def record(
        self,
        args: Sequence[Array],
        settings: dict[str, Any],
        parents: Sequence[Node | None],
        out: Array,
        saved: Any = None,
    ) -> Tensor:
        """Wrap `out` in a tensor, with a node if it depends on anything that needs a gradient."""
        node = None
        if state.recording:
            for parent in parents:
                if parent is not None:
                    if parent.parents is not RELEASED:
                        node = new_node(self, args, settings, parents, out, saved)
                        if self.unread and out.size > LARGE and not state.watchers:
                            forget(node, self.unread)
                        break
                    # Released from the start, so that `total += loss` after backward() grows no graph.
                    node = new_node(self, (), NO_SETTINGS, RELEASED, None)
        for watcher in state.watchers:
            joined = node if node is not None and not node.released else None
            watcher.ran(joined or new_node(self, args, settings, parents, out, saved))
        return wrap(out, node)

    def pullback(
        self, g: Array, out: Array, saved: Any, wanted: Sequence[Any], args: Sequence[Array], settings: Any
    ) -> Sequence[Array]:
        """The gradient of each operand that is `wanted`, and None for the others."""
        grads, values = [], (g, out, *args)
        for rule, want in zip(self.rules, wanted):
            if want and self.passes:
                grads.append(blockwise(rule, values, self.passes, settings=settings))
            else:
                grads.append(rule(*values, **settings) if want else None)
        return grads

    def differentiates(self, position: int) -> bool:
        return self.fused or (position < len(self.rules) and self.rules[position] is not None)


class Fused(Op):
    """An op whose operands share one rule, or whose rule reuses work from the forward pass.

    `forward` returns `(out, saved)`, and `rule(g, saved, wanted, *operands, **settings)` returns one
    gradient for each operand. Unless `saved` is None, a higher-order pass runs `forward` again on
    tensors to make `saved` differentiable, so `forward` must then be ordinary NumPy too.
    """

    fused = True

    def with_saved(self, *operands: Tensor | None, **settings: Any) -> tuple[Tensor, Any]:
        """Run the op on tensors, and also give what it saved."""
        args = [value_of(operand) for operand in operands]
        parents = [None if operand is None else operand._node for operand in operands]
        out, saved = self.evaluate(args, settings)
        return self.record(args, settings, parents, out, saved), saved

    def pullback(
        self, g: Array, out: Array, saved: Any, wanted: Sequence[Any], args: Sequence[Array], settings: Any
    ) -> Sequence[Array]:
        if saved is not None and isinstance(out, Tensor):
            args = [wrap(arg) if type(arg) is ndarray else arg for arg in args]
            saved = self.forward(*args, **settings)[1]
        grads: Sequence[Array] = self.rules[0](g, saved, wanted, *args, **settings)
        return grads
