"""Turning what users pass (lists, frames, NumPy scalars, arrays they may reuse) into operands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import tensor
from .graph import Array
from .mode import state

NUMBERS = frozenset({float, int, bool, type(None)})
COMMON = frozenset(map(np.dtype, ("f4", "f8", "i8", "u1", "?")))  # these need no second look


def holds_tensor(items: Iterable[Any]) -> bool:
    """Whether there is a tensor among `items`, at any depth of lists and tuples."""
    for item in items:
        if isinstance(item, tensor.Tensor) or (isinstance(item, (list, tuple)) and holds_tensor(item)):
            return True
    return False


def real_array(data: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    """`data` as an ndarray of real numbers in native byte order."""
    if type(data) is np.ndarray:
        if data.dtype in COMMON and (dtype is None or dtype in COMMON):
            return np.array(data, dtype, copy=copy)
    else:
        if isinstance(data, np.ndarray) and np.ma.is_masked(data):
            raise TypeError("a masked array would lose its mask: pass array.filled(value) instead")
        data = np.asarray(data)
    if data.dtype.kind == "O" and all(isinstance(item, (int, float, np.number)) for item in data.flat):
        data = np.array(data.tolist())  # a frame that mixes bool and number columns
    for given in (data.dtype, data.dtype if dtype is None else np.dtype(dtype)):
        if given.kind not in "fiub":
            what, remedy = UNSUPPORTED.get(given.kind, (f"{given} data", "convert it to numbers first"))
            raise TypeError(f"a tensor holds real numbers, not {what}: {remedy}")
    if dtype is None and not data.dtype.isnative:
        dtype = data.dtype.newbyteorder("=")
    return np.array(data, dtype, copy=copy)


UNSUPPORTED = {
    "c": ("complex ones", "keep the real and imaginary parts in separate tensors"),
    "O": ("Python objects", "remove any text, None or missing values, or convert with astype(float)"),
    **dict.fromkeys("UST", ("text", "parse or encode it as numbers first")),
}


def adopt(operands: Sequence[Any]) -> list[Array]:
    """Each operand as a tensor or a Python number."""
    adopted = [
        tensor.as_tensor(item) if isinstance(item, (list, tuple)) and holds_tensor(item) else item
        for item in operands
    ]
    floating = recorded = False
    for item in adopted:
        if isinstance(item, tensor.Tensor):
            floating = floating or item._value.dtype.kind == "f"
            recorded = recorded or item._node is not None
    # A node must not see the caller's later writes, so it keeps a copy.
    copy = True if recorded and state.recording else None
    for position, item in enumerate(adopted):
        if not isinstance(item, tensor.Tensor) and type(item) not in NUMBERS:
            array = real_array(item, copy=copy)
            # A Python number never widens float32, as np.float64(2) would.
            adopted[position] = array.item() if floating and not array.ndim else tensor.wrap(array)
    return adopted
