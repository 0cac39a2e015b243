"""A small reverse-mode autodiff engine on NumPy."""

import importlib
from typing import TYPE_CHECKING

from . import ops as ops  # importing it registers the NumPy functions
from .arrays import enable_grad, no_grad
from .core import Tensor
from .data import batches
from .ops.primitive import primitive
from .randomness import generator as rng
from .randomness import manual_seed

if TYPE_CHECKING:
    from . import nn, optim
    from .check import GradientError, gradcheck
    from .storage import load, save
    from .teach import detect_anomaly, explain
    from .transforms import (
        checkpoint,
        grad,
        gradients,
        hessian,
        hvp,
        jacobian,
        jit,
        jvp,
        value_and_grad,
        vjp,
        vmap,
    )

# Imported on first use, so that `import autograd_lite` stays quick.
_HOMES = {
    "check": ("GradientError", "gradcheck"),
    "nn": ("nn",),
    "optim": ("optim",),
    "storage": ("load", "save"),
    "teach": ("detect_anomaly", "explain"),
    "transforms": (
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
    ),
}

__all__ = [
    "GradientError",
    "Tensor",
    "batches",
    "checkpoint",
    "detect_anomaly",
    "enable_grad",
    "explain",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "manual_seed",
    "nn",
    "no_grad",
    "optim",
    "primitive",
    "rng",
    "save",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            module = importlib.import_module(f".{home}", __name__)
            found = globals()[name] = module if name == home else getattr(module, name)
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
