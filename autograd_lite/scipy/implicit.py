"""The root of a function, differentiated by the implicit function theorem."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..arrays.parts import conj
from ..core import Tensor
from ..transforms import jacobian, vjp
from .closure import Function, SolverOp, apart, with_chosen


class Equation(NamedTuple):
    residual: Function  # of (x, parameters), with the shape of x. It is 0 at the root
    solve: Function  # of (start, *parameters), on arrays
    verify: Function  # raises if there is no derivative to be had

    def __repr__(self) -> str:
        return "<equation>"


def root_rule(g: Array, out: Array, wanted: Sequence[Any], *operands: Array, equation: Equation) -> Any:
    """From `residual(x, p) = 0` follows `dx = -J⁻¹ d_p residual`. Where the search began plays no part.

    `operands` receives `-g` times its effect on the residual, over the root's own effect (implicit
    differentiation).
    """
    start, *parameters = operands
    if out.dtype.kind == "c":
        raise TypeError("a complex root has no derivative here: solve for its real and imaginary parts")

    def residual(*chosen: Array) -> Array:
        return equation.residual(out, with_chosen(parameters, wanted[1:], chosen))

    def gradients() -> Any:
        slopes = jacobian(equation.residual)(out, parameters).reshape(g.size, g.size)
        try:
            multipliers = np.linalg.solve(slopes.T, -g.reshape(-1)).reshape(g.shape)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError(
                "the function's Jacobian is singular at the root, so the root has no derivative"
            ) from None
        return list(map(conj, vjp(residual, *compress(parameters, wanted[1:]))[1](multipliers)))

    apart(equation.verify)
    found = () if not any(wanted[1:]) else gradients() if isinstance(g, Tensor) else apart(gradients)
    return np.zeros(start.shape), *with_chosen([None] * len(parameters), wanted[1:], found)


root_of = SolverOp("root", lambda *operands, equation: equation.solve(*operands), root_rule)
