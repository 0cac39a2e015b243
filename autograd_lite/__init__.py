"""A small reverse-mode autodiff engine on NumPy."""

from . import nn, optim
from . import ops as ops  # importing it registers the NumPy functions
from .check import GradientError, gradcheck
from .data import batches
from .engine import Tensor, no_grad, primitive
from .randomness import manual_seed
from .storage import load, save
from .teach import detect_anomaly, explain
from .transforms import checkpoint, grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "GradientError",
    "Tensor",
    "batches",
    "checkpoint",
    "detect_anomaly",
    "explain",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "manual_seed",
    "nn",
    "no_grad",
    "optim",
    "primitive",
    "save",
    "value_and_grad",
    "vjp",
]
