"""Dropout. Its mask is a hash of one random seed and each entry's place in C order, whatever the layout."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array
from ...core import Op, Tensor, as_tensor
from ...ops.batching import no_operand
from ...ops.fused import fused
from ...randomness import generator
from ..inputs import check_fraction, floating
from .activations import finish

# The one impure op. It has no operands, which tells `jit` and `vmap` to run it again each time.
draw = Op("draw", lambda: np.int64(generator().bit_generator.random_raw() >> 1))


def draw_seed() -> Tensor:
    return as_tensor(draw())


def threshold(p: float) -> int:
    """An entry survives if its 31-bit hash reaches this."""
    return round(p * 2**31)


def survivors_forward(seed: Array, shape: tuple[int, ...], p: float) -> Array:
    """Two rounds of xorshift and multiply, each keyed by half of the seed."""
    high, low = divmod(int(seed), 2**32)
    h: Array = np.arange(math.prod(shape), dtype=np.uint32) + low
    h = (h ^ (h >> 16)) * 0x21F0AAAD ^ high
    return ((h ^ (h >> 15)) * 0x735A2D97 >> 1 >= threshold(p)).reshape(shape)


survivors = Op("survivors", survivors_forward)


def scale(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


def survivors_scaled(x: Array, seed: Array, p: float) -> Array:
    """`x` receives `g / (1 - p)` at the entries that were kept, and 0 at those that were dropped."""
    return x * survivors(seed, shape=x.shape, p=p) * scale(p)


def thinned(x: Array, seed: Array, p: float) -> Array:
    return kernels.dropout.dropout(x, int(seed), threshold(p), scale(p))


dropped = fused(
    "dropout",
    survivors_scaled,
    lambda x, seed, save, p: (thinned(x, seed, p),),
    lambda g, out, wanted, x, seed, p: (thinned(g, seed, p), None),
    lambda x, seed, p: kernels.serves(x.dtype, 8 * x.size),
    reads_out=False,
    reads_args=False,
    samples=no_operand,
)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean."""
    check_fraction("the dropout probability p", p)
    x = floating(input)
    if not training or p == 0:
        return x
    return finish(input, dropped(x, draw_seed(), p=float(p)), inplace)
