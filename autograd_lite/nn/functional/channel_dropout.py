"""Dropout of whole channels."""

from typing import Any

import numpy as np

from ...core import Tensor
from ..inputs import InputError, floating
from .activations import finish
from .dropout import dropout


def drop_channels(axes: int, input: Any, p: float, training: bool, inplace: bool) -> Tensor:
    x = floating(input)
    if x.ndim not in (axes + 1, axes + 2):
        raise InputError(
            f"dropout{axes}d needs an input of {axes + 1} or {axes + 2} axes, not shape {x.shape}: to drop "
            "single entries, use dropout"
        )
    # PyTorch reads three axes as (batch, channels, length) even in dropout2d.
    leading = 2 if axes == 2 else x.ndim - axes
    factors = dropout(np.ones(x.shape[:leading] + (1,) * (x.ndim - leading), x.dtype), p, training)
    return finish(input, x * factors, inplace) if training and p else x


def dropout1d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return drop_channels(1, input, p, training, inplace)


def dropout2d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return drop_channels(2, input, p, training, inplace)


def dropout3d(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return drop_channels(3, input, p, training, inplace)
