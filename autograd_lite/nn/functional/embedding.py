"""Lookups by index."""

from typing import Any

import numpy as np

from ...arrays import constant
from ...arrays.indexing import ARRAY, getitem
from ...core import Tensor, as_tensor
from ..inputs import floating, indices, within


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at `input`. The row at `padding_idx` gets no gradient."""
    table, what = floating(weight), "the indices into an embedding"
    rows = within(indices(input, what), low=0, high=len(table) - 1, what=what)
    found: Tensor = getitem(table, rows, index=ARRAY)  # which is `table[rows]`, with less overhead
    if padding_idx is None:
        return found
    return as_tensor(np.where((rows == range(len(table))[padding_idx])[..., None], constant(found), found))


def one_hot(input: Any, num_classes: int = -1) -> Tensor:
    labels = indices(input, "labels")
    if num_classes < 0:
        num_classes = max(int(labels.max()) + 1, 1) if labels.size else 0
    labels = within(labels, low=0, high=num_classes - 1, what="labels")
    return as_tensor(labels[..., None] == np.arange(num_classes), np.int64)
