"""Batch, instance, group, layer and RMS norm. They differ in the axes that they normalise over."""

import math
from typing import Any

import numpy as np

from ... import kernels
from ...arrays import Array, assign, constant, fresh
from ...core import Op, Tensor, as_tensor
from ...ops.arguments import integers
from ...ops.batching import over_axes
from ...ops.fused import fused
from ...ops.reductions import sum_over
from ..inputs import InputError, alike, check_shape, widened

Axes = tuple[int, ...]


@np.errstate(over="ignore")
def root_mean_square_forward(x: Array, axis: Axes, eps: float) -> Array:
    count = max(math.prod(x.shape[i] for i in axis), 1)
    root = np.sqrt(sum_over(x * x, axis, True) / count + eps)
    if np.isinf(root).any():  # the squares overflowed, which hypot avoids
        safe = np.hypot.reduce(x / math.sqrt(count), axis, np.float64, keepdims=True)
        root = np.where(np.isinf(root), safe, root)
    return root.astype(x.dtype, copy=False)


root_mean_square = Op(
    "root_mean_square",
    root_mean_square_forward,
    lambda g, out, x, axis, eps: x / out * (g * (out.size / max(x.size, 1))),
    batch=over_axes,
)


def centred(x: Tensor, axis: Axes) -> tuple[Any, Any]:
    """`x` less its mean, and the mean. The second pass removes the first one's rounding error."""
    rough = constant(x).mean(axis, keepdims=True)
    x = x - rough
    rest = x.mean(axis, keepdims=True)
    return x - rest, rough + rest


def affine(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def along_channels(item: Any, ndim: int) -> Any:
    return None if item is None else item.reshape(-1, *[1] * (ndim - 2))


def normalized_rows(x: Tensor, weight: Any, bias: Any, axes: int, eps: float, centre: bool) -> Any:
    """Over the last `axes` axes.

    `x` receives `g` times any weight, less its part along the normalized row and, if centred, its mean, over
    the row's deviation. `weight` receives `g` times the normalized values, summed over the rows. `bias`
    receives `g`, summed over the rows.
    """
    axis = tuple(range(x.ndim - axes, x.ndim))
    x = centred(x, axis)[0] if centre and x.size else x
    return affine(x / root_mean_square(x, axis=axis, eps=eps), weight, bias)


def normalized_channels(x: Tensor, weight: Any, bias: Any, groups: int | None, eps: float) -> Any:
    """Over each sample's groups of channels; or if `groups` is None, over each channel of the whole batch.

    It also gives the means and the variances.

    `x` receives `g` times any weight, less its mean and its part along the normalized values, over the
    deviation. `weight` receives `g` times the normalized values, summed for each channel. `bias` receives
    `g`, summed for each channel.
    """
    parts = x if groups is None else x.reshape(len(x), groups, -1, *x.shape[2:])
    axis = (0, *range(2, x.ndim)) if groups is None else tuple(range(2, parts.ndim))
    parts, mean = centred(parts, axis)
    out = (parts / root_mean_square(parts, axis=axis, eps=eps)).reshape(x.shape)
    deviation = root_mean_square(constant(parts), axis=axis, eps=0.0)
    out = affine(out, along_channels(weight, x.ndim), along_channels(bias, x.ndim))
    return out, constant(mean).squeeze(axis), np.square(deviation.squeeze(axis))


def rescaled(x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    """By given statistics. Each channel's `mean` goes first, while a large one still cancels exactly.

    `x` receives `g` times any weight, over the deviation. `mean` receives minus that, summed for each
    channel. `variance` receives half as much, times the normalized values, over the deviation. `weight`
    receives `g` times the normalized values, summed for each channel. `bias` receives `g`, summed likewise.
    """
    scale = (1 if weight is None else weight) / np.sqrt(variance + eps)
    mean, scale, bias = (along_channels(item, x.ndim) for item in (mean, scale, bias))
    return affine(x - mean, scale, bias)


def is_large(x: Tensor, *_: Any, **params: Any) -> bool:
    return kernels.serves(x.dtype, 16 * x.size)


row_norm = fused(
    "row_norm",
    normalized_rows,
    lambda *arrays, save, **params: kernels.row_norm.forward(*arrays, **params),
    lambda *arrays, **params: kernels.row_norm.backward(*arrays, **params),
    is_large,
    reads_out=False,
    samples=lambda x, *_, axes, **params: x.ndim > axes,
)
channel_norm = fused(
    "channel_norm",
    normalized_channels,
    lambda *arrays, save, **params: kernels.channel_norm.forward(*arrays, **params),
    lambda *arrays, **params: kernels.channel_norm.backward(*arrays, **params),
    is_large,
    results=3,
    reads_out=False,
    samples=lambda *_, groups, eps: groups is not None,
    apart=True,
)
rescale = fused(
    "rescale",
    rescaled,
    lambda *arrays, save, eps: kernels.channel_norm.rescale(*arrays, eps),
    lambda g, out, *rest, eps: kernels.channel_norm.rescale_vjp(g, *rest[:-1], eps),
    is_large,
    reads_out=False,
)


# One op for the whole update, since on a few channels the overhead is the cost.
blend = Op(
    "blend", lambda old, new, share, factor: (1 - share) * old + share * factor * new, elementwise=True
)


def update(running: Any, seen: Tensor, momentum: Any, unbias: float) -> None:
    value = blend(constant(running), seen, constant(momentum), unbias)
    if isinstance(running, Tensor):
        assign(running, as_tensor(value, running.dtype))
    else:
        running[...] = value


def operands(name: str, input: Any, weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    """The result's dtype, then the three tensors in a dtype to work in."""
    if not eps >= 0:
        raise InputError(f"the eps of {name} must not be negative, but is {eps}")
    if isinstance(input, Tensor) and (dtype := input.dtype) in kernels.DTYPES:
        for item in (weight, bias):
            if not (item is None or (isinstance(item, Tensor) and item.dtype is dtype)):
                break
        else:
            return dtype, input, weight, bias
    if weight is None:
        x, bias = alike(input, bias)
    else:
        weight, x, bias = alike(weight, input, bias)
    return x.dtype, *[None if item is None else widened(item) for item in (x, weight, bias)]


def of_nothing(x: Tensor, weight: Any, bias: Any, dtype: Any) -> Tensor:
    """An empty input has no statistics, but its parameters still get gradients of 0."""
    return fresh(as_tensor(affine(x, along_channels(weight, x.ndim), along_channels(bias, x.ndim)), dtype))


def check_channels(name: str, x: Tensor, **per_channel: Any) -> None:
    channels = x.shape[1:2]
    for key, item in per_channel.items():
        if not channels or (item is not None and getattr(item, "shape", None) != channels != np.shape(item)):
            raise InputError(
                f"{name} got an input of shape {x.shape} and a {key} of shape {np.shape(item)}: "
                "the input must be (batch, channels, ...), with one entry of it for each channel"
            )


def tracking_norm(
    name: str,
    input: Any,
    means: Any,
    variances: Any,
    weight: Any,
    bias: Any,
    own: bool,
    momentum: Any,
    eps: float,
) -> Tensor:
    """Batch or instance norm: by the input's `own` statistics, which update the running ones, or by those."""
    if weight is None and isinstance(means, Tensor) and not isinstance(input, Tensor):
        input = alike(means, input)[1]
    dtype, x, weight, bias = operands(name, input, weight, bias, eps)
    check_channels(name, x, running_mean=means, running_var=variances, weight=weight, bias=bias)
    if not own:
        if means is None or variances is None:
            raise InputError(
                f"{name} needs running_mean and running_var, unless it uses the input's statistics"
            )
        means, variances = as_tensor(means, x.dtype), as_tensor(variances, x.dtype)
        return as_tensor(rescale(x, means, variances, weight, bias, eps=float(eps)), dtype)
    batch = name == "batch_norm"
    count = math.prod(x.shape[2:]) * (len(x) if batch else 1)
    if count == 1:
        remedy = "use a larger batch, drop_last=True, or eval()" if batch else "use layer_norm for vectors"
        raise InputError(
            f"{name} needs more than one value for each channel in training, but the input has shape "
            f"{x.shape}: {remedy}"
        )
    if not x.size:
        return of_nothing(x, weight, bias, dtype)
    out, mean, variance = channel_norm(x, weight, bias, groups=None if batch else x.shape[1], eps=float(eps))
    for running, seen, unbias in (means, mean, 1), (variances, variance, count / (count - 1)):
        if running is not None:
            update(running, seen if batch else seen.mean(0), momentum, unbias)
    return as_tensor(out, dtype)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel: in training by the batch's statistics, which update the running ones."""
    return tracking_norm(
        "batch_norm", input, running_mean, running_var, weight, bias, training, momentum, eps
    )


def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample. The running statistics follow the means over the batch."""
    statistics = running_mean, running_var
    return tracking_norm("instance_norm", input, *statistics, weight, bias, use_input_stats, momentum, eps)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise each sample over each group of channels."""
    dtype, x, weight, bias = operands("group_norm", input, weight, bias, eps)
    check_channels("group_norm", x, weight=weight, bias=bias)
    if num_groups < 1 or x.shape[1] % num_groups:
        raise InputError(f"group_norm cannot split the channels of shape {x.shape} into {num_groups} groups")
    if not x.size:
        return of_nothing(x, weight, bias, dtype)
    return as_tensor(channel_norm(x, weight, bias, groups=num_groups, eps=float(eps))[0], dtype)


def trailing_norm(name: str, input: Any, shape: Any, weight: Any, bias: Any, eps: float | None) -> Tensor:
    dtype, x, weight, bias = operands(name, input, weight, bias, eps or 0)
    shape = integers(shape)
    if x.shape[-len(shape) :] != shape or not all(shape):
        raise InputError(f"{name} over {shape} needs an input that ends in that shape, not {x.shape}")
    check_shape(f"the weight of {name}", weight, shape)
    check_shape(f"the bias of {name}", bias, shape)
    eps = float(np.finfo(x.dtype).eps if eps is None else eps)
    out = row_norm(x, weight, bias, axes=len(shape), eps=eps, centre=name == "layer_norm")
    return as_tensor(out, dtype)


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Normalise over the last axes, which must have `normalized_shape`."""
    return trailing_norm("layer_norm", input, normalized_shape, weight, bias, eps)


def rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    """Divide by the root mean square over the last axes. By default `eps` is the dtype's precision."""
    return trailing_norm("rms_norm", input, normalized_shape, weight, None, eps)
