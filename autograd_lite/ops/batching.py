"""Batching rules that families of ops share.

A rule is `batch(op, mapped, *operands, **params)`. The operands that are `mapped` have an extra first axis,
which runs over the examples, and so must the result. A rule may return NotImplemented to ask for a loop.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.writes import hollow, is_hollow
from ..core import Op

Mapped = Sequence[bool]


def size_of(mapped: Mapped, operands: Sequence[Array]) -> int:
    return next(len(x) for x, is_mapped in zip(operands, mapped) if is_mapped)


def with_rank(x: Array, rank: int) -> Array:
    """A batch whose examples have `rank` axes: those they lack come first, as in broadcasting."""
    return x if x.ndim > rank else x.reshape(len(x), *[1] * (rank + 1 - x.ndim), *x.shape[1:])


def all_mapped(mapped: Mapped, operands: Sequence[Array]) -> list[Array]:
    size = size_of(mapped, operands)
    return [
        x if is_mapped else np.broadcast_to(x, (size, *np.shape(x))) for x, is_mapped in zip(operands, mapped)
    ]


def as_samples(mapped: Mapped, operands: Sequence[Array], size: int) -> list[Array]:
    """Each operand with the samples of all the examples along its first axis."""
    found = []
    for x, is_mapped in zip(operands, mapped):
        if not is_mapped and is_hollow(x):
            x = hollow((size * len(x), *x.shape[1:]), x.dtype)
        elif x is not None:
            x = x if is_mapped else np.broadcast_to(x, (size, *x.shape))
            x = x.reshape(size * x.shape[1], *x.shape[2:])
        found.append(x)
    return found


def by_example(x: Array, size: int) -> Array:
    """The inverse of `as_samples`."""
    return x.reshape(size, len(x) // size, *x.shape[1:])


def one_operand(x: Array, *others: Array, **params: Any) -> int:
    """For `fused`: the first operand holds the samples."""
    return min(len(x.shape), 1)


def no_operand(*operands: Array, **params: Any) -> int:
    """For `fused`: none does, but the kernel is worth a call for each large example."""
    return 0


def broadcasting(op: Op, mapped: Mapped, *operands: Array, **params: Any) -> Any:
    """For an op that broadcasts over its leading axes: an elementwise one, or one on stacks of matrices."""
    rank = max(getattr(x, "ndim", 0) - is_mapped for x, is_mapped in zip(operands, mapped))
    return op(*[with_rank(x, rank) if is_mapped else x for x, is_mapped in zip(operands, mapped)], **params)


def on_stacks(op: Op, mapped: Mapped, *operands: Array, **params: Any) -> Any:
    """For an op that takes stacks, if all its operands are stacked alike."""
    return op(*all_mapped(mapped, operands), **params)


def over_axes(op: Op, mapped: Mapped, x: Array, *others: Array, axis: Any, **params: Any) -> Any:
    """For an op that works along `axis` of its first operand: an int, a tuple, or None for all."""
    if any(mapped[1:]):
        return NotImplemented
    if axis is None:
        axis = tuple(range(x.ndim - 1))
    moved = axis + (axis >= 0) if isinstance(axis, int) else tuple(i + (i >= 0) for i in axis)
    return op(x, *others, axis=moved, **params)


def joining(op: Op, mapped: Mapped, *parts: Array, axis: int) -> Any:
    dtype = np.result_type(*[getattr(part, "dtype", part) for part in parts])
    parts = tuple(part if hasattr(part, "dtype") else dtype.type(part) for part in parts)
    return op(*all_mapped(mapped, parts), axis=axis + (axis >= 0))
