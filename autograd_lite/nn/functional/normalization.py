"""Batch, layer and group norm. Each arranges its input so that what is normalised together is a row."""

import math
from typing import Any

import numpy as np

from ...engine import Array, Tensor, as_tensor, value_of
from ...ops.arguments import integers
from ..inputs import InputError, alike, check_shape
from ..kernels import normalization as kernels


def operands(input: Any, weight: Any, bias: Any) -> list[Any]:
    if weight is None:
        x, bias = alike(input, bias)
    else:
        weight, x, bias = alike(weight, input, bias)
    return [x, weight, bias]


def check_channels(name: str, x: Tensor, **per_channel: Any) -> None:
    for key, item in per_channel.items():
        if x.ndim < 2 or (item is not None and np.shape(item) != x.shape[1:2]):
            raise InputError(
                f"{name} got an input of shape {x.shape} and a {key} of shape {np.shape(item)}: "
                "the input must be (batch, channels, ...), with one entry of it for each channel"
            )


def along_channels(item: Any, ndim: int) -> Any:
    return None if item is None else item.reshape(-1, *[1] * (ndim - 2))


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel: in training by the batch's statistics, which update the running ones."""
    if weight is None and isinstance(running_mean, Tensor) and not isinstance(input, Tensor):
        input = alike(running_mean, input)[1]
    x, weight, bias = operands(input, weight, bias)
    check_channels(
        "batch_norm", x, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    if not training:
        if running_mean is None or running_var is None:
            raise InputError("batch_norm needs running_mean and running_var unless training=True")
        mean, deviation = as_tensor(running_mean, x.dtype), (as_tensor(running_var, x.dtype) + eps).sqrt()
        scale = (1 if weight is None else weight) / deviation
        return as_tensor(kernels.rescale(x, *[along_channels(item, x.ndim) for item in (mean, scale, bias)]))
    count = len(x) * math.prod(x.shape[2:])
    if count < 2:
        raise InputError(
            f"batch_norm needs more than one value for each channel in training, but the input has shape "
            f"{x.shape}: use a larger batch, drop_last=True, or eval()"
        )
    out, (mean, rest, variance, _) = kernels.batch_norm.with_saved(x, weight, bias, eps=float(eps))
    update(running_mean, mean + rest, momentum)
    update(running_var, variance * (count / (count - 1)), momentum)
    return out


def update(running: Any, seen: Array, momentum: float) -> None:
    if running is not None:
        value = (1 - momentum) * value_of(running) + momentum * seen[:, 0]
        if isinstance(running, Tensor):
            running.data = value
        else:
            running[...] = value


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise over the last axes, which must have `normalized_shape`."""
    x, weight, bias = operands(input, weight, bias)
    shape = integers(normalized_shape)
    if x.shape[-len(shape) :] != shape or not all(shape):
        raise InputError(f"layer_norm over {shape} needs an input that ends in that shape, not {x.shape}")
    check_shape("the weight of layer_norm", weight, shape)
    check_shape("the bias of layer_norm", bias, shape)
    if len(shape) > 1:
        weight, bias = (None if item is None else item.reshape(-1) for item in (weight, bias))
    out: Tensor = kernels.normalize(x.reshape(-1, math.prod(shape)), weight, bias, eps=float(eps))
    return out.reshape(x.shape)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise each sample over each group of channels."""
    x, weight, bias = operands(input, weight, bias)
    check_channels("group_norm", x, weight=weight, bias=bias)
    if num_groups < 1 or x.shape[1] % num_groups:
        raise InputError(f"group_norm cannot split the channels of shape {x.shape} into {num_groups} groups")
    rows = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups).swapaxes(0, 1)
    out: Tensor = kernels.normalize(rows, None, None, eps=float(eps)).swapaxes(0, 1).reshape(x.shape)
    out = out if weight is None else out * along_channels(weight, x.ndim)
    return out if bias is None else out + along_channels(bias, x.ndim)
