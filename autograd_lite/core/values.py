"""What a tensor can hold."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Value: TypeAlias = NDArray[Any] | np.generic
COMMON = frozenset(map(np.dtype, ("f4", "f8", "i8", "u1", "?")))
UNSUPPORTED = {
    "O": ("Python objects", "remove any text, None or missing values, or convert with astype(float)"),
    **dict.fromkeys("UST", ("text", "parse or encode it as numbers first")),
}


def numeric_array(data: object, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    """`data` as an ndarray of numbers in native byte order."""
    if type(data) is np.ndarray and data.dtype in COMMON and (dtype is None or dtype in COMMON):
        return np.array(data, dtype, copy=copy)
    if isinstance(data, np.ndarray) and type(data) is not np.ndarray and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: pass array.filled(value) instead")
    array = np.asarray(data)
    if array.dtype.kind == "O" and all(
        isinstance(item, (int, float, complex, np.number)) for item in array.flat
    ):
        array = np.array(array.tolist())  # a frame that mixes bool and number columns
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        array = array.astype(np.float32)  # bfloat16 and its kind
    wanted = np.dtype(array.dtype if dtype is None else dtype)
    for given in (array.dtype, wanted):
        if given.kind not in "fiubc":
            what, remedy = UNSUPPORTED.get(given.kind, (f"{given} data", "convert it to numbers first"))
            raise TypeError(f"a tensor holds numbers, not {what}: {remedy}")
    if array.dtype.kind == "c" and wanted.kind in "fiu":
        raise TypeError(f"{wanted} would drop the imaginary part: take .real or abs(), or stay complex")
    return np.array(array, wanted if wanted.isnative else wanted.newbyteorder("="), copy=copy)
