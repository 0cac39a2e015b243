"""SciPy's names and signatures, on tensors and on arrays. A name with no derivative here is SciPy's own."""

import importlib
from typing import TYPE_CHECKING, Any

from ..extras import require

if TYPE_CHECKING:
    from . import integrate, linalg, optimize, signal, special, stats

__all__ = ["integrate", "linalg", "optimize", "signal", "special", "stats"]
_scipy = require("scipy", "scipy")


def __getattr__(name: str) -> Any:
    """Modules are imported on first use, as SciPy's are: some take a second."""
    return importlib.import_module(f".{name}", __name__) if name in __all__ else getattr(_scipy, name)
