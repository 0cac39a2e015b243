"""Activations that are short compositions of the others."""

from typing import Any

import numpy as np

from ...core import Tensor, as_tensor
from ..habits import explains_keywords
from ..inputs import InputError, alike, floating
from .activations import elu, finish, sigmoid, softplus, tanh

# With these, a SELU keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017).
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def check_bounds(min_val: float, max_val: float) -> None:
    if not min_val <= max_val:
        raise InputError(f"min_val={min_val} must be at most max_val={max_val}")


def hardtanh(input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Unlike `clip`, it has no gradient at a bound, as `relu` has none at 0."""
    check_bounds(min_val, max_val)
    x, low, high = floating(input), float(min_val), float(max_val)
    return finish(input, as_tensor(np.where(x <= low, low, np.where(x >= high, high, x))), inplace)


def relu6(input: Any, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, (hardtanh(input, -3, 3) + 3) / 6, inplace)


def hardswish(input: Any, inplace: bool = False) -> Tensor:
    x = floating(input)
    return finish(input, x * hardsigmoid(x), inplace)


def mish(input: Any, inplace: bool = False) -> Tensor:
    x = floating(input)
    return finish(input, x * tanh(softplus(x)), inplace)


def selu(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, SELU_SCALE * elu(input, SELU_ALPHA), inplace)


def prelu(input: Any, weight: Any) -> Tensor:
    """A leaky ReLU whose slope is `weight`: one number, or one for each channel along axis 1."""
    slope, x = alike(weight, input)
    if slope.ndim > 1 or (slope.size != 1 and slope.shape != x.shape[1:2]):
        raise InputError(
            f"prelu got a weight of shape {slope.shape} for an input of shape {x.shape}: it needs one slope, "
            "or one for each channel along axis 1"
        )
    slope = slope.reshape(() if slope.size == 1 else (slope.size, *[1] * (x.ndim - 2)))
    return as_tensor(np.where(x > 0, x, slope * x))


@explains_keywords
def glu(input: Any, axis: int = -1) -> Tensor:
    """The first half along `axis`, gated by the sigmoid of the second."""
    x: Any = floating(input)
    if not -x.ndim <= axis < x.ndim or x.shape[axis] % 2:
        raise InputError(
            f"glu halves axis {axis}, which needs an even length, but the input has shape {x.shape}"
        )
    values, gates = np.split(x, 2, axis)
    return as_tensor(values * sigmoid(gates))
