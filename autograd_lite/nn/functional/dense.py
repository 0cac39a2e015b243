"""Linear maps and flattening."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array
from ...core import RECORDER, Op, Tensor, as_tensor, interpreter, recording, wrap
from ...core.graph import NO_PARAMS
from ...ops.batching import Mapped
from ...ops.products import kernel_multiplies, rows, times
from ..habits import explains_keywords
from ..inputs import InputError, alike

ones = lru_cache(maxsize=16)(np.ones)


def times_rows(x: Array, matrix: Array, bias: Array = None) -> Array:
    if x.ndim == 2:
        return times(x, matrix, bias)
    return times(rows(x), matrix, bias).reshape(*x.shape[:-1], matrix.shape[1])


def bias_gradient(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    """`bias` receives the sum of the rows of `g`.

    A product is several times as quick as a sum, but only the kernel's is safe from drift.
    """
    g = rows(g)
    if type(g) is np.ndarray and (len(g) <= 1024 or kernel_multiplies(g.T[:1], g)):
        return times(ones((1, len(g)), g.dtype), g)[0]
    return g.sum(0) if isinstance(g, Tensor) and g.dtype != np.float16 else g


def batch_affine(op: Op, mapped: Mapped, x: Array, weight: Array, bias: Array) -> Array:
    if not any(mapped[1:]):
        return op(x, weight, bias)
    example = x.shape[mapped[0] : -1]
    out = x.reshape(*x.shape[: mapped[0]], math.prod(example), x.shape[-1]) @ weight.mT
    out = out if bias is None else out + bias[..., None, :]
    return out.reshape(len(out), *example, out.shape[-1])


affine = Op(
    "linear",
    lambda x, weight, bias: times_rows(x, weight.T, bias),
    lambda g, out, x, weight, bias: times_rows(g, weight),
    lambda g, out, x, weight, bias: times(rows(g).T, rows(x)),
    bias_gradient,
    reads_out=False,
    bilinear=True,
    batch=batch_affine,
)


def layer_operands(input: Any, weight: Any, bias: Any) -> tuple[Tensor, Tensor, Any]:
    """As `alike`, for a layer whose result is no view of its input."""
    if isinstance(weight, Tensor) and (dtype := weight.dtype).kind == "f":
        if (
            type(input) is np.ndarray
            and input.dtype is dtype
            and input.flags.c_contiguous
            and input.flags.aligned
        ):
            if not recording.get() and interpreter.get() is RECORDER:
                input = wrap(input)  # nothing will keep it, so it needs no copy
            else:
                input = wrap(
                    kernels.layout.copy(input) if kernels.serves(dtype, input.size // 8) else input.copy()
                )
        if (
            isinstance(input, Tensor)
            and input.dtype is dtype
            and (bias is None or (isinstance(bias, Tensor) and bias.dtype is dtype))
        ):
            return input, weight, bias
    weight, input, bias = alike(weight, input, bias)
    return input, weight, bias


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`."""
    x, weight, bias = layer_operands(input, weight, bias)
    shape = weight.shape
    if len(shape) != 2 or x.shape[-1:] != shape[1:]:
        raise InputError(
            f"linear got an input of shape {x.shape} for a weight of shape {shape}: "
            "the last axis of the input must have in_features entries, the weight's second axis"
        )
    if bias is not None and bias.shape != shape[:1]:
        raise InputError(f"linear got a bias of shape {bias.shape} for a weight of shape {shape}")
    result: Tensor = interpreter.get().apply(affine, (x, weight, bias), NO_PARAMS)
    return result


@explains_keywords
def flatten(input: Any, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """Merge the axes from `start_axis` to `end_axis`, both included."""
    x = as_tensor(input)
    shape = x.shape or (1,)
    if not -len(shape) <= min(start_axis, end_axis) <= max(start_axis, end_axis) < len(shape):
        raise InputError(f"cannot flatten axes {start_axis} to {end_axis} of an input of shape {x.shape}")
    start, stop = start_axis % len(shape), end_axis % len(shape) + 1
    if start >= stop:
        raise InputError(f"start_axis={start_axis} comes after end_axis={end_axis} in shape {x.shape}")
    return as_tensor(x.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))
