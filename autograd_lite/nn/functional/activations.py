"""Activations and dropout. `inplace` is accepted as in PyTorch, and writes the result to the input."""

from typing import Any

import numpy as np

from ...engine import Array, Tensor, wrap, writes
from ...ops import logspace
from ...randomness import generator
from ..inputs import check_choice, check_fraction, floating
from ..kernels import activations as kernels


def finish(input: Any, result: Tensor, inplace: bool) -> Tensor:
    if inplace and isinstance(input, Tensor):
        writes.replace(input, result)
        return input
    return result


def relu(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, floating(input).relu(), inplace)


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return finish(input, kernels.leaky_relu(floating(input), slope=float(negative_slope)), inplace)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return finish(input, kernels.elu(floating(input), alpha=float(alpha)), inplace)


def silu(input: Any, inplace: bool = False) -> Tensor:
    return finish(input, kernels.silu(floating(input)), inplace)


def gelu(input: Any, approximate: str = "none") -> Tensor:
    check_choice("approximate", approximate, "none", "tanh")
    result: Tensor = (kernels.gelu if approximate == "none" else kernels.gelu_tanh)(floating(input))
    return result


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold`."""
    x = floating(input)
    scaled = x if beta == 1 else x * beta
    smooth = kernels.softplus(scaled) if beta == 1 else kernels.softplus(scaled) / beta
    result: Tensor = np.where(linear, x, smooth) if (linear := scaled > threshold).any() else smooth  # type: ignore[assignment]
    return result


def logsigmoid(input: Any) -> Tensor:
    result: Tensor = -kernels.softplus(-floating(input))
    return result


def sigmoid(input: Any) -> Tensor:
    return floating(input).sigmoid()


def tanh(input: Any) -> Tensor:
    return floating(input).tanh()


def softmax(input: Any, axis: Any = -1) -> Tensor:
    result: Tensor = logspace.softmax(floating(input), axis)
    return result


def log_softmax(input: Any, axis: Any = -1) -> Tensor:
    result: Tensor = logspace.log_softmax(floating(input), axis)
    return result


def logsumexp(input: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    result: Tensor = logspace.logsumexp(floating(input), axis, keepdims)
    return result


def survivors(count: int, p: float) -> Array:
    """Each is False with probability `p`. One random byte decides, but for the rare one that lands on `p`."""
    draws = generator().bit_generator.random_raw((count + 7) // 8).view(np.uint8)[:count]
    level = min(int(256 * p), 255)
    keep, ties = draws > level, (draws == level).nonzero()[0]
    keep[ties] = generator().random(len(ties)) >= 256 * p - level
    return keep


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each entry with probability `p`, and scale the others to keep the mean."""
    check_fraction("the dropout probability p", p)
    x = floating(input)
    if not training or p == 0:
        return x
    keep = np.empty_like(x._value, bool)  # stored as x is, but drawn in an order that ignores the storage
    keep[...] = survivors(x.size, float(p)).reshape(x.shape)
    return finish(input, kernels.dropout(x, wrap(keep), scale=1 / (1 - float(p)) if p < 1 else 0.0), inplace)
