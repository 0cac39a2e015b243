"""Ways to fill a tensor, in place. Each returns the tensor."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import no_grad
from ..arrays.writes import drop_unshared_storage
from ..core import Tensor
from ..randomness import generator
from .inputs import check_choice
from .module import Parameter


def fill(tensor: Tensor, values: Any) -> Tensor:
    """`tensor` may also be a view, or an array such as `weight.data`."""
    if not np.can_cast(np.asarray(values).dtype, tensor.dtype, "same_kind"):
        raise TypeError(f"a tensor of {tensor.dtype} cannot hold these values: give it a floating dtype")
    with no_grad():
        tensor[...] = values
    if isinstance(tensor, Tensor):
        drop_unshared_storage(tensor)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    return fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return fill(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    rows, columns = tensor.shape
    return fill(tensor, np.eye(rows, columns))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    return fill(tensor, generator().normal(mean, std, tensor.shape))


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    from statistics import NormalDist

    normal = NormalDist(mean, std)
    quantiles = generator().uniform(normal.cdf(a), normal.cdf(b), tensor.shape)
    return fill(tensor, np.clip(np.vectorize(normal.inv_cdf, [float])(quantiles), a, b))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    slope = 0.01 if param is None else param
    gains = {f"{kind}{axes}d": 1.0 for kind in ("conv", "conv_transpose") for axes in (1, 2, 3)}
    gains |= {"linear": 1.0, "sigmoid": 1.0}
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2)), "selu": 0.75}
    check_choice("nonlinearity", nonlinearity, *gains)
    return gains[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(
            f"this initialisation needs a weight with two or more axes, not shape {tensor.shape}"
        )
    window = math.prod(tensor.shape[2:])
    return {"fan_in": max(tensor.shape[1] * window, 1), "fan_out": max(tensor.shape[0] * window, 1)}


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return normal_(tensor, 0, gain * math.sqrt(2 / sum(_fans(tensor).values())))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    bound = gain * math.sqrt(6 / sum(_fans(tensor).values()))
    return uniform_(tensor, -bound, bound)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    check_choice("mode", mode, "fan_in", "fan_out")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode])


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    rows, columns = tensor.shape[0], _fans(tensor)["fan_in"]
    q, r = np.linalg.qr(generator().standard_normal((max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diagonal(r))  # makes the draw uniform
    return fill(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))


def parameter(shape: int | tuple[int, ...], dtype: DTypeLike | None) -> Parameter:
    """A layer's parameter, for its `reset_parameters` to fill: float32 unless told otherwise."""
    return Parameter(np.zeros(shape, np.float32 if dtype is None else dtype))


def reset_uniform(fan_in: int, *tensors: Tensor | None) -> None:
    """The default for weights and biases: uniform within 1 / sqrt(fan_in)."""
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)
