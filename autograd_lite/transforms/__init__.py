"""Derivatives of functions, with JAX's signatures."""

from .derivatives import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .recompute import checkpoint
from .replaying import jit
from .vectorizing import vmap

__all__ = [
    "checkpoint",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]
