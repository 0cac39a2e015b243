"""The engine. Read graph.py, op.py and backward.py, in that order; the rest serves them."""

from .tensor import Tensor, as_tensor, value_of, wrap  # isort: skip  (first: the others build on it)
from .backward import Step, backpropagate
from .dispatch import FUNCTIONS, implements
from .graph import Array, Node
from .mode import Watcher, no_grad, recording, state, watching
from .op import OPS, Fused, Op
from .primitive import primitive

__all__ = [
    "FUNCTIONS",
    "OPS",
    "Array",
    "Fused",
    "Node",
    "Op",
    "Step",
    "Tensor",
    "Watcher",
    "as_tensor",
    "backpropagate",
    "implements",
    "no_grad",
    "primitive",
    "recording",
    "state",
    "value_of",
    "watching",
    "wrap",
]
