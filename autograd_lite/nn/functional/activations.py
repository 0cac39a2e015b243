"""Activations. `inplace` is accepted as in PyTorch, and writes the result to the input."""

import math
from typing import Any

import numpy as np

from ...arrays import Array, replace
from ...core import Op, Tensor, as_tensor
from ...kernels.fits import ERFCX
from ...ops import elementwise, logspace
from ...ops.elementwise import with_kernel
from ..habits import explains_keywords
from ..inputs import check_choice, floating, widened


def normal_cdf_forward(x: Array) -> Array:
    """From a fit of erfc, which NumPy lacks. The lower tail keeps its digits."""
    size = np.minimum(np.abs(x), 100)
    inverse = 1 / (size * math.sqrt(0.5) + 3)
    tail, where = 0, 1 - 6 * inverse
    for coefficient in reversed(ERFCX[x.dtype.itemsize > 4]):
        tail = tail * where + coefficient
    tail *= 0.5 * inverse * np.exp(-0.5 * size * size)
    return abs((x > 0) - tail)


normal_cdf = Op(
    "normal_cdf",
    normal_cdf_forward,
    lambda g, out, x: g * (np.exp(-0.5 * np.square(np.clip(x, -100, 100))) / math.sqrt(math.tau)),
    elementwise=True,
    reads_out=False,
)
log1p_exp = Op(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),  # which cannot overflow
    lambda g, out, x: g * elementwise.sigmoid(x),
    elementwise=True,
)


def tanh_gate(x: Tensor) -> Any:
    """(1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits near 0. The clip is where it is flat."""
    return (x * (1 + 0.044715 * np.square(np.clip(x, -100, 100))) * math.sqrt(8 / math.pi)).sigmoid()


def soft_ramp(x: Tensor, beta: float, threshold: float) -> Any:
    """`x` receives `g * sigmoid(beta * x)`, or just `g` past the threshold."""
    return np.where(x * beta > threshold, x, log1p_exp(x * beta) / beta)


def leaky_ramp(x: Tensor, slope: float) -> Any:
    """`x` receives `g` where `x > 0`, and `g * slope` elsewhere."""
    positive = x > 0
    return x * (positive + ~positive * x.dtype.type(slope))  # np.where is slow on a random mask


def exponential_ramp(x: Tensor, alpha: float) -> Any:
    """`x` receives `g` where `x > 0`, and `g * alpha * exp(x)` elsewhere."""
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x)))


def times_sigmoid(x: Tensor) -> Any:
    """`x` receives `g * sigmoid(x) * (1 + x * (1 - sigmoid(x)))`."""
    return x * x.sigmoid()


def times_normal_cdf(x: Tensor) -> Any:
    """`x` receives `g * (cdf(x) + x * pdf(x))`, for the standard normal distribution."""
    return x * normal_cdf(x)


def times_tanh_gate(x: Tensor) -> Any:
    """`x` receives `g * (gate(x) + x * gate'(x))`, where the gate is a tanh close to the normal cdf."""
    return x * tanh_gate(x)


leaky = with_kernel("leaky_relu", leaky_ramp, 8)
exponential = with_kernel("elu", exponential_ramp, 8)
smooth = with_kernel("softplus", soft_ramp, 8)
self_gated = with_kernel("silu", times_sigmoid, 8)
GELUS = {
    "none": with_kernel("gelu", times_normal_cdf, 16),
    "tanh": with_kernel("gelu_tanh", times_tanh_gate, 16),
}


def finish(input: Any, result: Tensor, inplace: bool) -> Tensor:
    if inplace and isinstance(input, Tensor):
        replace(input, result)
        return input
    return result


def relu(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, floating(input).relu(), inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return finish(input, leaky(floating(input), slope=float(negative_slope)), inplace)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return finish(input, exponential(floating(input), alpha=float(alpha)), inplace)


def silu(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, self_gated(floating(input)), inplace)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    check_choice("approximate", approximate, *GELUS)
    x = floating(input)
    return as_tensor(GELUS[approximate](widened(x)), x.dtype)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    return as_tensor(smooth(floating(input), beta=float(beta), threshold=float(threshold)))


def logsigmoid(input: Any) -> Tensor:
    return as_tensor(smooth(floating(input), beta=-1.0, threshold=math.inf))


def sigmoid(input: Any) -> Tensor:
    return as_tensor(floating(input).sigmoid())


def tanh(input: Any) -> Tensor:
    return as_tensor(floating(input).tanh())


@explains_keywords
def softmax(input: Any, axis: Any = -1) -> Tensor:
    result: Tensor = logspace.softmax(floating(input), axis)
    return result


@explains_keywords
def log_softmax(input: Any, axis: Any = -1) -> Tensor:
    result: Tensor = logspace.log_softmax(floating(input), axis)
    return result


@explains_keywords
def logsumexp(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    result: Tensor = logspace.logsumexp(floating(input), axis, keepdims)
    return result
