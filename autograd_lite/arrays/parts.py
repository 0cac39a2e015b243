"""Complex numbers in the backward pass.

Users see the gradient dL/dRe(z) + i dL/dIm(z). A pass carries its conjugate, the cotangent `g` for which
dL = Re(g dz). So the rule of a holomorphic op reads as it does for real numbers, a real operand takes the
real part of what its rule gives, and only the borders of a pass conjugate: seeds, hooks, results, and the
rules that users write.

These helpers cost a real array nothing.
"""

import functools

from ..core.graph import Rule
from .dispatch import Array


def conj(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


def real(x: Array) -> Array:
    return x.real if x.dtype.kind == "c" else x


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conj(a.mT)


def on_gradients(rule: Rule) -> Rule:
    """The rule that the pass needs, from one that maps gradient to gradient, as textbooks write them."""
    return functools.wraps(rule)(lambda g, *args, **params: conj(rule(conj(g), *args, **params)))


def squared_size(x: Array) -> Array:
    """`abs(x)**2`, as a polynomial."""
    return (x * x.conj()).real if x.dtype.kind == "c" else x * x
