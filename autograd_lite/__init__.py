"""A small reverse-mode autodiff engine on NumPy."""

from . import nn, ops, optim
from .data import batches
from .engine import Tensor, no_grad, primitive
from .randomness import manual_seed
from .storage import load, save
from .transforms import checkpoint, grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "Tensor",
    "batches",
    "checkpoint",
    "grad",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "manual_seed",
    "nn",
    "no_grad",
    "ops",
    "optim",
    "primitive",
    "save",
    "value_and_grad",
    "vjp",
]


def __getattr__(name: str) -> object:
    import importlib

    homes = {"gradcheck": "check", "GradientError": "check", "explain": "teach", "detect_anomaly": "teach"}
    if name not in homes:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{homes[name]}"), name)
