"""A small reverse-mode autodiff engine on NumPy."""

from . import ops
from .engine import Tensor, no_grad, primitive
from .randomness import manual_seed
from .transforms import checkpoint, grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "Tensor",
    "checkpoint",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "manual_seed",
    "no_grad",
    "ops",
    "primitive",
    "value_and_grad",
    "vjp",
]


def __getattr__(name: str) -> object:
    import importlib

    homes = {"gradcheck": "check", "GradientError": "check", "explain": "teach", "detect_anomaly": "teach"}
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{homes[name]}"), name)
