"""Activations."""

from typing import Any

from numpy.typing import DTypeLike

from ...core import Tensor
from .. import functional as F
from ..functional.rectifiers import check_bounds
from ..init import constant_, parameter
from ..module import Module
from ..settings import FINITE, INTEGER, checked, number, optional, several


class InPlace(Module):
    """An activation whose only setting is `inplace`."""

    @checked()
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class ReLU(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.relu(input, self.inplace)


class ReLU6(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.relu6(input, self.inplace)


class SiLU(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.silu(input, self.inplace)


class SELU(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.selu(input, self.inplace)


class Mish(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.mish(input, self.inplace)


class Hardswish(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.hardswish(input, self.inplace)


class Hardsigmoid(InPlace):
    def forward(self, input: Any) -> Tensor:
        return F.hardsigmoid(input, self.inplace)


class LeakyReLU(Module):
    @checked()
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Any) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Module):
    @checked()
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Any) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class Hardtanh(Module):
    @checked()
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        check_bounds(min_val, max_val)
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Any) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class PReLU(Module):
    @checked()
    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: DTypeLike | None = None) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = parameter(num_parameters, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: Any) -> Tensor:
        return F.prelu(input, self.weight)


class GLU(Module):
    @checked(axis=INTEGER)
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, input: Any) -> Tensor:
        return F.glu(input, self.axis)


class GELU(Module):
    @checked()
    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Any) -> Tensor:
        return F.gelu(input, self.approximate)


class Softplus(Module):
    @checked(beta=number("a finite number other than 0", lambda beta: FINITE.accepts(beta) and beta != 0))
    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Any) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Sigmoid(Module):
    def forward(self, input: Any) -> Tensor:
        return F.sigmoid(input)


class Tanh(Module):
    def forward(self, input: Any) -> Tensor:
        return F.tanh(input)


class Softmax(Module):
    @checked(axis=optional(several(INTEGER)))
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, input: Any) -> Tensor:
        return F.softmax(input, self.axis)


class LogSoftmax(Module):
    @checked(axis=optional(several(INTEGER)))
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, input: Any) -> Tensor:
        return F.log_softmax(input, self.axis)
