"""A program as an op, so that a gradient can pass through a function under `jit`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..arrays import Array, fresh
from ..core import Tensor, as_tensor, value_of
from ..core.graph import current
from ..ops.fused import fused
from ..passes import Sweeps
from ..passes.discard import variable_on
from .compiled import worth_repeating
from .program import Instruction, Program, guard
from .trace import inside_transform


def through_the_door(instruction: Instruction, operands: list[Any]) -> Any:
    if instruction.op is guard:
        return guard.forward(*map(value_of, operands)) or ()
    return current().apply(instruction.op, operands, instruction.params)


def differentiable(
    program: Program, on_arrays: Callable[..., Any], jit: Callable[..., Any]
) -> Callable[[Sequence[Any]], list[Tensor]]:
    """The program as one fused op. Its backward pass is traced in turn, and repeats the forward pass."""
    linked = [position for position, ref in enumerate(program.outputs) if ref.link is not None]
    others = [position for position, ref in enumerate(program.outputs) if ref.link is None]
    shapes, dtypes = zip(*[program.types[program.outputs[position].slot] for position in linked])

    def op_by_op(inputs: Sequence[Any]) -> list[Tensor]:
        return program.replay(inputs, through_the_door)

    is_complex = any(dtype.kind == "c" for _, dtype in program.types)
    if len(set(dtypes)) > 1 or is_complex or program.nodes or not worth_repeating(program):
        return op_by_op

    def packed(results: Sequence[Array]) -> Any:
        """An op has one result with a gradient, so several are joined."""
        first = (
            results[linked[0]]
            if len(linked) == 1
            else np.concatenate([results[i].reshape(-1) for i in linked])
        )
        return first, *[results[position] for position in others]

    def definition(*inputs: Tensor) -> Any:
        results = packed(op_by_op(inputs))
        return results if others else results[0]

    def pull(g: Tensor, wanted: tuple[bool, ...], *inputs: Tensor) -> list[Array]:
        def forward() -> tuple[list[Tensor], Tensor]:
            xs = [variable_on(as_tensor(x)) if want else x for x, want in zip(inputs, wanted)]
            return [x for x, want in zip(xs, wanted) if want], packed(op_by_op(xs))[0]

        xs, y = inside_transform(forward)
        return [
            value if isinstance(g, Tensor) else value_of(value)
            for value in Sweeps([y], xs)([g], record=False)
        ]

    quick_pull = jit(pull, watches=False)

    def backward(g: Array, out: Any, wanted: Sequence[Any], *inputs: Array) -> list[Array]:
        grads = map(value_of, quick_pull(g, tuple(map(bool, wanted)), *inputs))
        return [next(grads) if want else None for want in wanted]

    op = fused(
        "jit",
        definition,
        lambda *inputs, save: packed(on_arrays(inputs)),
        backward,
        lambda *_: True,
        1 + len(others),
        reads_out=False,
    )
    spans = list(pairwise(accumulate(map(math.prod, shapes), initial=0)))

    def at_once(inputs: Sequence[Any]) -> list[Tensor]:
        out = op(*map(as_tensor, inputs))
        first, *rest = out if others else [out]
        parts = (
            [first]
            if len(linked) == 1
            else [fresh(first[a:b].reshape(shape)) for (a, b), shape in zip(spans, shapes)]
        )
        found = dict(zip(linked + others, parts + rest))
        return [found[position] for position in range(len(found))]

    return at_once
