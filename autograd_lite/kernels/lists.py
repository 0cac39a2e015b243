"""Many arrays for one launch. A kernel gets a table of their `id`s, and the caller keeps them alive."""

from typing import Any

from numba import types

from .compiler import data_of
from .simd import Emitter, builtin


@builtin(lambda like, identity: types.CPointer(like.dtype))
def entries(e: Emitter) -> Any:
    """entries(like, identity): those of the array with this `id`, which has the dtype of `like`."""
    return data_of(e.builder, e.number(1), e.context.get_value_type(e.result))
