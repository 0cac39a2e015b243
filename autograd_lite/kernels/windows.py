"""Where the windows of a convolution or a pool lie. Plain geometry, which the definitions share."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Sizes = tuple[int, ...]
Span = tuple[NDArray[np.int64], NDArray[np.int64], int]


class Window(NamedTuple):
    """Along each axis, tap `t` of output `i` lies over input `i * stride + t * dilation - padding`."""

    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    padding: Sizes
    size: Sizes
    out: Sizes

    def spans(self) -> list[Span]:
        """For each axis: every window's first entry inside the input, how many follow, and their step."""
        found = []
        for kernel, stride, dilation, padding, size, out in zip(*self):
            starts = np.arange(out) * stride - padding
            first, last = np.maximum(-(starts // dilation), 0), (size - 1 - starts) // dilation
            found.append((starts + first * dilation, np.minimum(last + 1, kernel) - first, dilation))
        return found


class Bins(NamedTuple):
    """The windows of an adaptive pool, which may differ in length by one and overlap."""

    size: Sizes
    out: Sizes

    def spans(self) -> list[Span]:
        edges = [(np.arange(out + 1) * size, out) for size, out in zip(*self)]
        return [(edge[:-1] // out, -(-edge[1:] // out) - edge[:-1] // out, 1) for edge, out in edges]


@lru_cache(maxsize=64)
def areas(window: Window | Bins, count_include_pad: bool) -> NDArray[np.int64]:
    """How many entries each window averages. An overhang from ceil_mode never counts."""
    if count_include_pad and isinstance(window, Window):
        size = tuple(length + 2 * pad for length, pad in zip(window.size, window.padding))
        window = window._replace(size=size, padding=(0,) * len(size))
    return reduce(np.multiply.outer, [counts for _, counts, _ in window.spans()])
