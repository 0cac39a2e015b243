"""Minibatches."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from .engine import Tensor
from .randomness import generator


class batches:
    """One epoch of minibatches: tuples with the same rows of each array. Each loop over it shuffles anew."""

    def __init__(self, *arrays: Any, batch_size: int, shuffle: bool = False, drop_last: bool = False) -> None:
        self.arrays: list[Any] = [
            item if isinstance(item, Tensor) else np.asanyarray(item) for item in arrays
        ]
        if len({array.shape[:1] for array in self.arrays}) != 1 or not self.arrays[0].ndim:
            shapes = [array.shape for array in self.arrays]
            raise ValueError(f"batches needs one or more arrays of the same length, but got shapes {shapes}")
        if operator.index(batch_size) < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last

    def __len__(self) -> int:
        full, rest = divmod(len(self.arrays[0]), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def rows(self) -> list[Any]:
        """The row numbers in each batch of a new epoch."""
        count, size = len(self.arrays[0]), self.batch_size
        order = generator().permutation(count) if self.shuffle else np.arange(count)
        return [order[i * size : (i + 1) * size] for i in range(len(self))]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return (tuple(array[rows] for array in self.arrays) for rows in self.rows())
