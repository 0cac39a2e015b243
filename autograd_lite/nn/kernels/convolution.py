"""Convolution and its two adjoints. Each is linear in both operands, so the three are each other's rules."""

import numpy as np

from ...engine import Array, Op
from ...speed.sums import row_sums
from .filtering import convolve, correlate
from .spreading import spread_back
from .windows import stored


def channel_sums(g: Array) -> Array:
    if type(g) is np.ndarray:
        return row_sums(stored(g).reshape(g.shape[1], -1))[:, 0]
    return g.sum(axis=(0, *range(2, g.ndim)))


conv: Op = Op(
    "conv",
    convolve,
    lambda g, out, x, weight, bias, **how: conv_transpose(g, weight, **how),
    lambda g, out, x, weight, bias, **how: conv_weight(x, g, **how),
    lambda g, out, x, weight, bias, **how: channel_sums(g),
    unread="out",
)
conv_transpose: Op = Op(
    "conv_transpose",
    spread_back,
    lambda g, out, y, weight, **how: conv(g, weight, None, **how),
    lambda g, out, y, weight, **how: conv_weight(g, y, **how),
    unread="out",
)
conv_weight: Op = Op(
    "conv_weight",
    correlate,
    lambda g, out, x, y, **how: conv_transpose(y, g, **how),
    lambda g, out, x, y, **how: conv(x, g, None, **how),
)
