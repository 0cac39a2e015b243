"""The backward pass under `jit` and `vmap`: rules run on tensors, so that their ops are traced too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array, constant
from ..arrays.indexing import dense
from ..arrays.writes import hollow
from ..core import Gradient, JointOp, Node, Op, as_tensor, wrap
from ..core.graph import Params, current
from .discard import Quick
from .fusion import Kernel
from .watch import Client, is_batched


def pull_arrays(
    g: Array, *arrays: Array, op: Op, results: int, wanted: Sequence[bool], params: Params
) -> Any:
    out = arrays[:results] if results else arrays[0]
    with np.errstate(all="ignore"):
        grads = op.vjp(g, out, arrays[max(results, 1) :], wanted, params)
    return tuple(dense(grad) for grad, want in zip(grads, wanted) if want)


whole_vjp = JointOp("vjp", pull_arrays)


class Traced(Quick):
    """A kernel, a user's rule, or a rule that must look at the values becomes one op, which calls it."""

    def pull(self, node: Node, g: Gradient, wanted: Sequence[Node | None]) -> Sequence[Any]:
        op, tracer, pull = node.op, current(), super().pull
        assert op is not None and isinstance(tracer, Client)
        if op.takes_sparse:
            return pull(node, g, wanted)
        g = as_tensor(g)
        may_trace = op.built_in
        if isinstance(op, Kernel):
            may_trace = is_batched() and not op.suits_batch(
                [*map(as_operand, node.args)], node.params, wanted
            )
        if may_trace and (grads := tracer.attempt(lambda: pull(node, g, wanted))) is not None:
            return grads  # type: ignore[no-any-return]
        out, args = (node.out, node.args) if node.recompute is None else node.recompute(node, self.recomputed)
        if isinstance(op, Kernel) and not op.reads_args:  # so that the program can free them
            args = [parent or x for x, parent in zip(args, node.parents)]
        several = type(out) is tuple
        operands = map(as_operand, (*(out if several else [out]), *args))
        flags = tuple(map(bool, wanted))
        found = iter(
            whole_vjp(
                constant(g), *operands, op=op, results=several and len(out), wanted=flags, params=node.params
            )
        )
        return [next(found) if want else None for want in wanted]


def as_operand(residual: Any) -> Any:
    if type(residual) is Node:
        return wrap(hollow(residual.shape, residual.dtype))
    return wrap(residual) if isinstance(residual, (np.ndarray, np.generic)) else residual
