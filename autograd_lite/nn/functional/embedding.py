"""Lookups by index."""

from typing import Any

import numpy as np

from ...engine import Tensor, as_tensor, wrap
from ..inputs import InputError, floating, in_range, indices


def checked_indices(given: Any, count: int, what: str) -> Any:
    rows = indices(given, what)
    if not in_range(rows, count):
        raise InputError(f"{what} must lie from 0 to {count - 1}, but run from {rows.min()} to {rows.max()}")
    return rows


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` at `input`. The row at `padding_idx` gets no gradient."""
    table = floating(weight)
    rows = checked_indices(input, len(table), f"the indices into an embedding of shape {table.shape}")
    if padding_idx is None:
        return table[rows]
    padding = (rows == range(len(table))[padding_idx])[..., None]
    return as_tensor(np.where(padding, table._value[padding_idx], table[rows]))


def one_hot(input: Any, num_classes: int = -1) -> Tensor:
    if num_classes < 0:
        num_classes = int(indices(input, "labels").max(initial=-1)) + 1
    labels = checked_indices(input, num_classes, "labels")
    return wrap((labels[..., None] == np.arange(num_classes)).astype(np.int64))
