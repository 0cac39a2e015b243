"""Minibatches, of arrays or of a data set that is read item by item."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .arrays import Array
from .core import Tensor
from .randomness import generator


class batches:
    """One epoch of minibatches. Each loop over it shuffles anew.

    Arrays give tuples with the same rows of each. A data set, which has `__len__` and `__getitem__`, is read
    as each batch is due, and its items are stacked field by field, or given as a list to `collate`.
    """

    def __init__(
        self,
        *arrays: Any,
        batch_size: int,
        shuffle: bool = False,
        drop_last: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self.sources = [source_of(item, collate is not None) for item in arrays]
        if len({len(source) for source in self.sources}) != 1:
            shapes = [getattr(source, "shape", (len(source),)) for source in self.sources]
            raise ValueError(f"batches needs one or more arrays of the same length, but got shapes {shapes}")
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self.batch_size, self.shuffle, self.drop_last, self.collate = batch_size, shuffle, drop_last, collate

    def __len__(self) -> int:
        full, rest = divmod(len(self.sources[0]), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def rows(self) -> Iterator[Array]:
        """The row numbers in each batch of a new epoch."""
        count, size = len(self.sources[0]), self.batch_size
        order = generator().permutation(count) if self.shuffle else np.arange(count)
        return (order[i * size : (i + 1) * size] for i in range(len(self)))

    def read(self, rows: Array) -> Any:
        if self.collate is not None:
            columns = [[source[row] for row in rows.tolist()] for source in self.sources]
            return self.collate(columns[0] if len(columns) == 1 else list(zip(*columns)))
        fields = tuple(
            source[rows] if is_array(source) else stacked([source[row] for row in rows.tolist()])
            for source in self.sources
        )
        return fields if len(fields) > 1 or is_array(self.sources[0]) else fields[0]

    def __iter__(self) -> Iterator[Any]:
        return (self.read(rows) for rows in self.rows())


def is_array(source: Any) -> bool:
    return isinstance(source, (np.ndarray, Tensor))


def source_of(given: Any, collated: bool) -> Any:
    """An array, or a data set. A list is an array, unless it holds records or is for `collate`."""
    if hasattr(given, "tocsr"):
        raise ValueError(
            "batches takes no sparse matrix: pass its row numbers, np.arange(x.shape[0]), and use x[rows]"
        )
    if isinstance(given, (list, tuple, range)):
        if collated or (len(given) and isinstance(given[0], (tuple, Mapping))):
            return given
        try:
            return np.asarray(given)
        except ValueError as error:
            raise ValueError(RAGGED) from error
    source = np.asanyarray(given) if hasattr(given, "__array__") and not is_array(given) else given
    indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__") and not isinstance(source, str)
    if (
        not indexed
        or (is_array(source) and not source.ndim)
        or (isinstance(source, dict) and 0 not in source)
    ):
        raise ValueError(
            f"batches takes arrays with rows, or a data set with __len__ and __getitem__(row), not this "
            f"{type(given).__name__}. Give the size as batch_size=, and columns as separate arguments"
        )
    return source


RAGGED = (
    "items that differ in shape or in their fields cannot be stacked: pass collate=, a function from a list "
    "of items to a batch, such as one that calls nn.utils.rnn.pad_sequence"
)


def stacked(items: list[Any]) -> Any:
    """Items as one batch: tuples and dicts field by field, numbers as an array, and text as a list."""
    first = items[0]
    if isinstance(first, Mapping):
        if any(item.keys() != first.keys() for item in items):
            raise ValueError(RAGGED)
        return {key: stacked([item[key] for item in items]) for key in first}
    if isinstance(first, (tuple, list)):
        if any(len(item) != len(first) for item in items):
            raise ValueError(RAGGED)
        if isinstance(first, tuple) or any(hasattr(entry, "shape") and entry.shape for entry in first):
            fields = (stacked(list(column)) for column in zip(*items))
            return getattr(first, "_make", tuple)(fields)
    if isinstance(first, (str, bytes)):
        return items
    try:
        batch = np.stack(items) if any(isinstance(item, Tensor) for item in items) else np.asarray(items)
    except ValueError as error:
        raise ValueError(RAGGED) from error
    return items if batch.dtype == object else batch
