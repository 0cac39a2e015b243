"""The core: graph.py records ops, and backward.py walks them. docs/how-it-works.md is the guide."""

from .backward import Gradient, Pass, SparseGradient
from .graph import (
    RECORDER,
    Interpreter,
    JointOp,
    Node,
    Op,
    Tensor,
    as_tensor,
    interpreter,
    recording,
    value_of,
    wrap,
)
from .values import Value, numeric_array

__all__ = [
    "RECORDER",
    "Gradient",
    "Interpreter",
    "JointOp",
    "Node",
    "Op",
    "Pass",
    "SparseGradient",
    "Tensor",
    "Value",
    "as_tensor",
    "interpreter",
    "numeric_array",
    "recording",
    "value_of",
    "wrap",
]
