"""How `vmap` runs the ops that read and write by index."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..arrays.indexing import ARRAY, IN_PLACE, added_at, getitem, joined, last_writes, setitem, split
from ..arrays.writes import hollow
from ..core import Op, Tensor, value_of
from .batching import Mapped, all_mapped, size_of, with_rank


def batch_index(index: Any, arrays: Sequence[Array], mapped: Mapped, size: int, ndim: int) -> Any:
    """An index into a batch, and the axes to move from and to, to get each example's own order.

    NumPy puts the axes of the index arrays first, unless those are next to each other in the index.
    """
    parts = list(index) if type(index) is tuple else [index]
    if not arrays:
        return (slice(None), *parts), [], []
    flags, pieces = iter(mapped), iter(arrays)
    rank = max(1 if a.dtype == bool else a.ndim - is_mapped for a, is_mapped in zip(arrays, mapped))
    taken = sum(a.ndim if a.dtype == bool else 1 for a in arrays) + sum(
        type(p) in (int, slice) for p in parts
    )
    advanced = [position for position, part in enumerate(parts) if part is ARRAY or type(part) is int]
    before = sum(ndim - taken if part is ... else 1 for part in parts[: advanced[0]])
    before *= advanced[-1] - advanced[0] + 1 == len(advanced)
    parts = [
        (with_rank(next(pieces), rank) if next(flags) else next(pieces)) if p is ARRAY else p for p in parts
    ]
    block = range(1, rank + 1)
    return (np.arange(size).reshape(-1, *[1] * rank), *parts), list(block), [axis + before for axis in block]


def batch_read(op: Op, mapped: Mapped, x: Array, *arrays: Array, index: Any) -> Any:
    if index is ARRAY and not mapped[0]:
        return op(x, *arrays, index=index)
    size, x = size_of(mapped, (x, *arrays)), all_mapped(mapped, (x, *arrays))[0]
    where, source, destination = batch_index(index, arrays, mapped[1:], size, x.ndim - 1)
    return x[where] if source == destination else np.moveaxis(x[where], source, destination)


def batch_write(op: Op, mapped: Mapped, x: Array, values: Array, *arrays: Array, index: Any) -> Any:
    operands = (x, values, *arrays)
    size, (x, values) = size_of(mapped, operands), all_mapped(mapped, operands)[:2]
    where, source, destination = batch_index(index, arrays, mapped[2:], size, x.ndim - 1)
    stand_ins = [np.zeros(a.shape[1:], a.dtype) if m else value_of(a) for a, m in zip(arrays, mapped[2:])]
    rank = hollow(x.shape[1:], np.dtype(bool))[joined(index, stand_ins)].ndim
    if values.ndim != rank + 1:
        values = with_rank(values, rank)
        values = values.reshape(size, *values.shape[values.ndim - rank :])  # NumPy drops leading axes of 1
    if not arrays:
        return op(x, values, index=where)
    where, places = split(where)
    places = places if isinstance(x, Tensor) else list(map(value_of, places))
    return op(x, np.moveaxis(values, destination, source) if source else values, *places, index=where)


def batch_last_writes(op: Op, mapped: Mapped, *arrays: Array, index: Any, shape: tuple[int, ...]) -> Any:
    size = size_of(mapped, arrays)
    where, source, destination = batch_index(index, arrays, mapped, size, len(shape))
    where, places = split(where)
    return np.moveaxis(op(*places, index=where, shape=(size, *shape)), source, destination)


getitem.batch, last_writes.batch = batch_read, batch_last_writes
for write in (setitem, added_at, *IN_PLACE.values()):
    write.batch = batch_write
