"""Convolution and its two adjoints. Each is linear in both operands, so the three are each other's rules."""

from ...engine import Op
from ...speed.sums import row_sums
from .filtering import convolve, correlate
from .spreading import spread_back
from .windows import channel_rows

conv: Op = Op(
    "conv",
    convolve,
    lambda g, out, x, weight, bias, **how: conv_transpose(g, weight, **how),
    lambda g, out, x, weight, bias, **how: conv_weight(x, g, **how),
    lambda g, out, x, weight, bias, **how: row_sums(channel_rows(g))[:, 0],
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
