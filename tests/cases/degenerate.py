"""Ops that run only at ties and singular matrices, or inside the transforms."""

import numpy as np

import autograd_lite as ag

from . import Example, case
from .expressions import generator


def add(name, f, reference, make):
    case(name)(lambda draw: Example(f, (make(generator(draw)),), reference))


def tied(rng):
    return np.repeat(rng.integers(1, 4) + np.array([0.5, -2.0]), 2)[:3]


def outer(rng):
    return np.outer(*rng.integers(1, 4, (2, 3))) / 4


def vector(rng):
    return rng.normal(size=3)


def constant_gradient(x):
    x = x if isinstance(x, ag.Tensor) and x.requires_grad else ag.Tensor(x, requires_grad=True)
    return ag.gradients(x.sum(), [x])[0]


add("det at rank 2", np.linalg.det, None, lambda rng: rng.normal(size=(3, 2)) @ rng.normal(size=(2, 3)))
add("sum of sort at a tie", lambda x: np.sort(x).sum() ** 2, None, tied)
add("eigenvalues at a tie", lambda x: np.exp(np.linalg.eigvalsh(np.diag(x))).sum(), None, tied)
add("singular values at rank 1", lambda a: np.cos(np.linalg.svdvals(a)).sum(), None, outer)
add("eigh's values at a tie", lambda x: (np.linalg.eigh(np.diag(x))[0] ** 2).sum(), None, tied)
add("checkpoint", ag.checkpoint(lambda x: np.sin(x) * x), lambda x: np.sin(x) * x, vector)
add("gradients of a sum", lambda x: x * constant_gradient(x), lambda x: x, vector)
