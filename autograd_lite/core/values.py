"""What a tensor can hold."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Value: TypeAlias = NDArray[Any] | np.generic
COMMON = frozenset(map(np.dtype, ("f4", "f8", "i8", "u1", "?")))
UNSUPPORTED = {
    "c": ("complex ones", "keep the real and imaginary parts in separate tensors"),
    "O": ("Python objects", "remove any text, None or missing values, or convert with astype(float)"),
    **dict.fromkeys("UST", ("text", "parse or encode it as numbers first")),
}


def real_array(data: object, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    """`data` as an ndarray of real numbers in native byte order."""
    if type(data) is np.ndarray and data.dtype in COMMON and (dtype is None or dtype in COMMON):
        return np.array(data, dtype, copy=copy)
    if isinstance(data, np.ndarray) and type(data) is not np.ndarray and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask: pass array.filled(value) instead")
    array = np.asarray(data)
    if array.dtype.kind == "O" and all(isinstance(item, (int, float, np.number)) for item in array.flat):
        array = np.array(array.tolist())  # a frame that mixes bool and number columns
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        array = array.astype(np.float32)  # bfloat16 and its kind
    wanted = np.dtype(array.dtype if dtype is None else dtype)
    for given in (array.dtype, wanted):
        if given.kind not in "fiub":
            what, remedy = UNSUPPORTED.get(given.kind, (f"{given} data", "convert it to numbers first"))
            raise TypeError(f"a tensor holds real numbers, not {what}: {remedy}")
    return np.array(array, wanted if wanted.isnative else wanted.newbyteorder("="), copy=copy)
