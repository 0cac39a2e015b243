"""Checking the input and the settings of a convolution or a pool, and working out its window."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ...engine import Tensor, wrap
from ...engine.operands import real_array
from ..inputs import InputError
from ..kernels.windows import Sizes, Window, shown, stored


def images(input: Any, dtype: Any) -> Any:
    """A plain batch as a tensor. It must be copied anyway, so it is copied into the order kernels like."""
    if type(input) is not np.ndarray or input.ndim < 3:
        return input
    return wrap(shown(stored(real_array(input), dtype)))


def with_batch(name: str, x: Tensor, axes: int, run: Callable[[Tensor], Tensor]) -> Tensor:
    """`run(x)`, where `x` may lack the batch axis."""
    if x.ndim not in (axes + 1, axes + 2):
        space = "length" if axes == 1 else "height, width"
        raise InputError(f"{name} needs an input of shape ([batch,] channels, {space}), not {x.shape}")
    return run(x) if x.ndim == axes + 2 else run(x[None]).squeeze(0)


@lru_cache(maxsize=1024)
def sliding(
    name: str,
    shape: Sizes,
    kernel: Sizes,
    stride: Sizes,
    dilation: Sizes,
    before: Sizes,
    after: Sizes,
    ceil: bool = False,
) -> Window:
    """The window over a batch of this shape."""
    size, out = shape[2:], []
    spans = tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))
    for length, span, step, front, back in zip(size, spans, stride, before, after):
        count = (length + front + back - span + (step - 1) * ceil) // step + 1
        # With ceil_mode a last window may overhang the input, but it must not start beyond it.
        out.append(count - (ceil and (count - 1) * step >= length + front))
    if min(out) < 1 or min(size) < 1:
        raise InputError(
            f"{name} has a window of {spans}, larger than the {size} of its input of shape {shape} with "
            f"padding {before}: use a smaller window, more padding or a larger input"
        )
    return Window(kernel, stride, dilation, before, size, tuple(out))
