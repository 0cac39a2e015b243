"""Ufuncs of scipy.special. SciPy is imported on first use."""

import math
from typing import Any

import numpy as np

from ..engine import FUNCTIONS, Array, Op
from ..engine.op import Rule
from ..extras import require


def special(name: str, *rules: Rule | None) -> Op:
    def forward(*args: Array) -> Any:
        return getattr(require("scipy.special", "scipy"), name)(*args)

    op = Op(name, forward, *rules, elementwise=True)
    FUNCTIONS[f"scipy.special.{name}"] = op.apply
    return op


def erf_slope(x: Array) -> Array:
    return np.exp(-(x * x)) * (2 / math.sqrt(math.pi))


erf = special("erf", lambda g, out, x: g * erf_slope(x))
erfc = special("erfc", lambda g, out, x: -g * erf_slope(x))
