"""A fused op: a short definition on other ops, and a kernel that computes the same in one step."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from ..arrays import Array, constant, fresh, node_of
from ..core import RECORDER, Node, Op, Tensor, as_tensor, recording
from ..core.graph import current, next_order
from ..passes import Sweeps
from ..passes.discard import expanded
from ..passes.fusion import Kernel
from ..passes.watch import is_batched
from .batched_kernels import batch_kernel


class Defined(dict[str, Any]):
    """The params of the node that ends a definition. They note the whole call, so `explain` can show it."""

    __slots__ = ("call",)
    call: tuple[Op, dict[str, Any], list[Node | None], list[Any]]  # as in a Node: op, params, parents, args


def note_call(node: Node, op: Op, params: dict[str, Any], operands: Sequence[Any]) -> None:
    parents = list(map(node_of, operands))
    args = [
        parent if parent and parent.derived else RECORDER.read(x) if isinstance(x, Tensor) else x
        for x, parent in zip(operands, parents)
    ]
    node.params = noted = Defined(node.params)
    noted.call = op, params, parents, args


def fused(
    name: str,
    definition: Callable[..., Any],
    forward: Callable[..., tuple[Array, ...]],
    backward: Callable[..., Sequence[Array]],
    when: Callable[..., bool],
    results: int = 1,
    reads_out: bool = True,
    reads_args: bool = True,
    samples: Callable[..., int] | None = None,
    apart: bool = False,
) -> Callable[..., Any]:
    """A function of operands (tensors or None) and params, which runs the kernel `when(*operands, **params)`.

    `definition(*operands, **params)` gives one result, or a tuple of `results`, of which the first has the
    gradient. It serves small jobs, higher derivatives, and a machine without Numba.
    `forward(*arrays, save, **params)` gives a tuple: the same results, then its residuals if it must `save`.
    `backward(g, out, wanted, *arrays, **params)` gets that tuple as `out`, and gives all the gradients.
    The definition's docstring tells `explain` what each operand receives: see teach/rules.py.
    With `reads_out=False` the first of `out` is None; with `reads_args=False` the arrays give only shapes.

    `vmap` uses the definition, unless given `samples(*operands, **params)`: how many of the first operands
    have independent samples along their first axis, as all the results and residuals then do. A batch of
    examples is then one call, if they share the other operands; if not, large examples are a call each.
    With `apart`, `backward` takes `examples=`, and stacks so many gradients for each shared operand.
    """

    def rule(g: Array, out: Any, wanted: Sequence[Any], *args: Array, save: bool, **params: Any) -> Any:
        if not isinstance(g, Tensor):
            return backward(g, out, wanted, *args, **params)
        xs, y = expanded(kernel, args, wanted, params | {"save": save})
        grads = Sweeps([y], [x for x, want in zip(xs, wanted) if want])([g], bool(recording.get()))
        remaining = iter(grads)
        return [next(remaining) if want else None for want in wanted]

    def on_call(function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` of the params that the caller gave, without those that only the kernel takes."""
        return wraps(function, (), ())(lambda *args, save=0, examples=0, **params: function(*args, **params))

    kernel = Kernel(name, forward, rule, reads_out=reads_out, reads_args=reads_args, batch=batch_kernel)
    kernel.definition, kernel.when = on_call(definition), on_call(when)
    kernel.samples, kernel.apart = samples and on_call(samples), apart

    def call(*operands: Any, **params: Any) -> Any:
        door = current()
        batched = door is not RECORDER and is_batched()
        if kernel.suits_batch(operands, params) if batched else when(*operands, **params):
            params["save"] = bool(recording.get()) and any(map(node_of, operands))
            out = door.apply(kernel, operands, params)
            return out[0] if results == 1 else out[:results]
        start = next_order()
        out = definition(*operands, **params)
        node = node_of(out if results == 1 else out[0])
        if node is not None and node.order < start and not node.released and not batched:
            note_call(node, kernel, params, operands)
        # The definition may end in a view, but the kernel's result is none.
        return fresh(as_tensor(out)) if results == 1 else (fresh(out[0]), *map(constant, out[1:]))

    call.__doc__ = definition.__doc__
    return call
