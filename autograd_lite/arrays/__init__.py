"""The array layer: a tensor behaves as an ndarray does, with NumPy's functions, methods, views and writes."""

from . import methods, tensor  # noqa: F401  (they attach themselves to Tensor)
from .access import attached, constant, fresh, interpreting, node_of, within
from .dispatch import FUNCTIONS, Array, deliver, implements
from .facts import declare, declares, follow, known
from .indexing import row_grad
from .modes import enable_grad, no_grad
from .writes import assign, replace, writable

__all__ = [
    "FUNCTIONS",
    "Array",
    "assign",
    "attached",
    "constant",
    "declare",
    "declares",
    "deliver",
    "enable_grad",
    "follow",
    "fresh",
    "implements",
    "interpreting",
    "known",
    "no_grad",
    "node_of",
    "replace",
    "row_grad",
    "within",
    "writable",
]
