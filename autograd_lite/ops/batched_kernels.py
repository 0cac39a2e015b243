"""How `vmap` runs a kernel, and a rule that was traced as one op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.writes import hollow
from ..core import Op
from ..core.graph import Params
from ..passes.fusion import Kernel
from ..passes.traced import whole_vjp
from .batching import Mapped, all_mapped, as_samples, broadcasting, by_example, on_stacks, size_of


def examples_of(mapped: Mapped, operands: Sequence[Array]) -> list[Array]:
    """What has the shapes and dtypes of one example."""
    return [hollow(x.shape[1:], x.dtype) if is_mapped else x for x, is_mapped in zip(operands, mapped)]


def batch_kernel(op: Kernel, mapped: Mapped, *operands: Array, **params: Any) -> Any:
    if not (count := op.folds(mapped, (), examples_of(mapped, operands), params)):
        return NotImplemented
    size = size_of(mapped, operands)
    results = op(*as_samples(mapped, operands[:count], size), *operands[count:], **params)
    return tuple([by_example(result, size) for result in results])


def batch_vjp(
    vjp: Op, mapped: Mapped, *operands: Array, op: Op, results: int, wanted: Sequence[bool], params: Params
) -> Any:
    start, size = 1 + max(results, 1), size_of(mapped, operands)
    examples = examples_of(mapped[start:], operands[start:])
    broadcasts = (op.batch is broadcasting or op.elementwise) and len(set(map(np.ndim, examples))) == 1
    if op.built_in and (broadcasts or op.batch is on_stacks):
        stacks = [x if x is None else stack for x, stack in zip(operands, all_mapped(mapped, operands))]
        return vjp(*stacks, op=op, results=results, wanted=wanted, params=params)
    if not isinstance(op, Kernel) or not (count := op.folds(mapped[start:], wanted, examples, params)):
        return NotImplemented
    inner = [params["examples"]] if "examples" in params else []  # of a vmap inside this one
    if any(wanted[count:]):
        params = {**params, "examples": size * params.get("examples", 1)}
    operands = (*as_samples(mapped, operands[: start + count], size), *operands[start + count :])
    grads = vjp(*operands, op=op, results=results, wanted=wanted, params=params)
    own = sum(wanted[:count])
    return (
        *[by_example(grad, size) for grad in grads[:own]],
        *[by_example(grad, size) if inner else grad for grad in grads[own:]],
    )


whole_vjp.batch = batch_vjp
