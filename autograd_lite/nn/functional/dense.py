"""Linear maps and flattening."""

import math
from typing import Any

from ...arrays import Array
from ...core import Op, Tensor, as_tensor
from ...ops.products import rows
from ..habits import explains_keywords
from ..inputs import InputError, alike


def affine_map(x: Array, weight: Array, bias: Array) -> Array:
    out = rows(x) @ weight.T
    if bias is not None:
        out += bias
    return out.reshape(*x.shape[:-1], len(weight))


affine = Op(
    "linear",
    affine_map,
    lambda g, out, x, weight, bias: (rows(g) @ weight).reshape(x.shape),
    lambda g, out, x, weight, bias: rows(g).T @ rows(x),
    lambda g, out, x, weight, bias: g,
    reads_out=False,
)


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """`input @ weight.T + bias`."""
    weight, x, bias = alike(weight, input, bias)
    shape = weight.shape
    if len(shape) != 2 or x.shape[-1:] != shape[1:]:
        raise InputError(
            f"linear got an input of shape {x.shape} for a weight of shape {shape}: "
            "the last axis of the input must have in_features entries, the weight's second axis"
        )
    if bias is not None and bias.shape != shape[:1]:
        raise InputError(f"linear got a bias of shape {bias.shape} for a weight of shape {shape}")
    result: Tensor = affine(x, weight, bias)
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
    return x.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])
