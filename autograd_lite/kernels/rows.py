"""Reading rows of a table and adding to them, as an embedding and its gradient do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import shares
from .compiler import Pointer
from .pool import kernel, part
from .simd import lanes, load, load_as, pointer, store


@kernel
def take_rows(
    share: int, shares: int, height: int, width: int, table: Pointer, count: int, rows: Pointer, out: Pointer
) -> None:
    start, stop = part(count, share, shares)
    for term in range(start, stop):
        source = pointer(table, (rows[term] + height * (rows[term] < 0)) * width)
        for at in range(0, width, lanes(table)):
            store(out, term * width + at, load(source, at, width - at), width - at)


def take(table: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """`table[rows]`, for a table in C order and rows that lie inside it."""
    out, width = np.empty(rows.shape + table.shape[1:], table.dtype), table.size // len(table)
    take_rows(shares(out.size), len(table), width, table, rows.size, np.ascontiguousarray(rows), out)
    return out


@kernel
def add_rows(
    share: int,
    shares: int,
    height: int,
    width: int,
    table: Pointer,
    count: int,
    rows: Pointer,
    values: Pointer,
) -> None:
    """Each share owns a part of the table, so a row gets its terms in order with any number of threads."""
    low, high = part(height, share, shares)
    for term in range(count):
        row = rows[term] + height * (rows[term] < 0)
        if low <= row < high:
            target = pointer(table, row * width)
            for at in range(0, width, lanes(table)):
                old = load(target, at, width - at)
                store(target, at, old + load_as(old, values, term * width + at, width - at), width - at)


def add(table: NDArray[Any], rows: NDArray[np.intp], values: NDArray[Any]) -> None:
    """`np.add.at(table, rows, values)`, for a table in C order and rows that lie inside it."""
    rows, values, width = np.ascontiguousarray(rows), np.ascontiguousarray(values), table.size // len(table)
    add_rows(shares(values.size), len(table), width, table, rows.size, rows, values)
