"""Batches of sequences of unequal length: padded, or packed so that a recurrent layer skips the padding."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...core import Tensor, as_tensor, value_of
from ..inputs import InputError, check_choice, indices

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class Fields(NamedTuple):
    data: Tensor
    batch_sizes: Array
    sorted_indices: Array
    unsorted_indices: Array


class PackedSequence(Fields):
    """The first step of every sequence, then the second step of each that has one, and so on.

    `batch_sizes` counts the sequences at each step. They run from longest to shortest: `sorted_indices` says
    where each stood in the batch and `unsorted_indices` undoes that, or both are None.
    """

    __slots__ = ()

    def __new__(
        cls, data: Any, batch_sizes: Any, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> "PackedSequence":
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = np.argsort(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)


def counts(given: Any, what: str) -> Array:
    """Whole numbers as a plain array. They decide shapes, so `jit` traces again when they change."""
    return value_of(indices(given, what))


def checked_sizes(sequence: PackedSequence) -> Array:
    """`batch_sizes`, once it is known to fit the other fields."""
    sizes, rows = counts(sequence.batch_sizes, "batch_sizes"), len(sequence.data)
    if (
        sizes.ndim != 1
        or not sizes.size
        or sizes[-1] < 1
        or (np.diff(sizes) > 0).any()
        or sizes.sum() != rows
    ):
        raise InputError(
            f"batch_sizes must be positive, never grow, and add up to the {rows} rows of data, but is "
            f"{sizes}: make the PackedSequence with pack_padded_sequence"
        )
    for order in (sequence.sorted_indices, sequence.unsorted_indices):
        if order is not None and not np.array_equal(np.sort(value_of(order)), np.arange(sizes[0])):
            raise InputError(
                f"the indices of a PackedSequence must list each of its {sizes[0]} sequences once"
            )
    return sizes


def checked_lengths(given: Any, batch: int, least: int, most: int) -> Array:
    lengths = counts(given, "lengths")
    if lengths.shape != (batch,):
        raise InputError(
            f"lengths needs an entry for each of the {batch} sequences, but has shape {lengths.shape}: "
            "is batch_first right?"
        )
    if batch and not least <= lengths.min() <= lengths.max() <= most:
        raise InputError(
            f"lengths must lie from {least} to the padded length {most}, "
            f"but run from {lengths.min()} to {lengths.max()}"
        )
    return lengths


def with_batch_axis(padded: Any) -> Tensor:
    x = as_tensor(padded)
    if x.ndim < 2:
        raise InputError(f"padded sequences need a time axis and a batch axis, not shape {x.shape}")
    return x


def spread(data: Any, rows: Array, present: Array, padding_value: float, batch_first: bool) -> Tensor:
    """`data[rows]` where a step is present, and padding elsewhere. Both tables are (time, batch)."""
    padding = np.full((1, *data.shape[1:]), padding_value, data.dtype)
    rows = np.where(present, rows, len(data))
    return as_tensor(np.concatenate([data, padding]))[rows.T if batch_first else rows]


def pad_sequence(
    sequences: Iterable[Any],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Sequences of shapes (length, ...) as one tensor (longest, batch, ...)."""
    check_choice("padding_side", padding_side, "right", "left")
    parts = [item if isinstance(item, Tensor) else np.asarray(item) for item in sequences]
    # An empty list has no shape or dtype of its own: NumPy would call it float64.
    filled = [part for part in parts if part.shape != (0,)] or parts
    if len({part.shape[1:] for part in filled}) != 1 or not all(part.ndim for part in parts):
        raise InputError(
            "pad_sequence needs at least one sequence, and they may differ only in their first axis, "
            f"but the shapes are {sorted({part.shape for part in parts})}"
        )
    lengths = np.array([len(part) for part in parts])
    steps = np.arange(lengths.max())[:, None] - (lengths.max() - lengths if padding_side == "left" else 0)
    rows, present = lengths.cumsum() - lengths + steps, (steps >= 0) & (steps < lengths)
    return spread(np.concatenate(filled), rows, present, padding_value, batch_first)


def unpad_sequence(padded_sequences: Any, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    x = with_batch_axis(padded_sequences)
    x = x if batch_first else x.swapaxes(0, 1)
    return [
        x[i, :length] for i, length in enumerate(checked_lengths(lengths, len(x), 0, x.shape[1]).tolist())
    ]


def pack_padded_sequence(
    input: Any, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """The first `lengths[i]` steps of each sequence in `input`, which is (time, batch, ...)."""
    x = with_batch_axis(input)
    rows = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2])
    rows = rows.T if batch_first else rows
    if not rows.size:
        raise InputError(f"an input of shape {x.shape} has no steps to pack")
    lengths = checked_lengths(lengths, rows.shape[1], 1, len(rows))
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise InputError("lengths must run from longest to shortest, or pass enforce_sorted=False")
    order = np.argsort(-lengths, kind="stable")
    present = np.arange(lengths.max())[:, None] < lengths[order]
    data = x.reshape(rows.size, *x.shape[2:])[rows[: len(present), order][present]]
    return PackedSequence(data, present.sum(axis=1), None if enforce_sorted else order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Array]:
    """The padded sequences and their lengths, in the order that they had before packing."""
    if not isinstance(sequence, PackedSequence):
        raise InputError(f"pad_packed_sequence needs a PackedSequence, not a {type(sequence).__name__}")
    sizes = checked_sizes(sequence)
    if total_length is not None:
        if total_length < len(sizes):
            raise InputError(f"total_length={total_length} is less than the longest length, {len(sizes)}")
        sizes = np.pad(sizes, (0, total_length - len(sizes)))
    order = sequence.unsorted_indices
    ranks = np.arange(sizes[0]) if order is None else counts(order, "unsorted_indices")
    rows, present = (sizes.cumsum() - sizes)[:, None] + ranks, ranks < sizes[:, None]
    return spread(sequence.data, rows, present, padding_value, batch_first), present.sum(axis=0)


def pack_sequence(sequences: Iterable[Any], enforce_sorted: bool = True) -> PackedSequence:
    parts = list(sequences)
    return pack_padded_sequence(pad_sequence(parts), list(map(len, parts)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
