"""Graphs that several test files explain."""

import numpy as np

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F

AWKWARD_NAMES = [
    "<b>bold</b>",
    "</script><img src=x onerror=alert(1)>",
    "\"double\" and 'single'",
    "{a|b} {{svg}} {0}",
    "back\\slash \\N \\n\\",
    "가중치",
    "&amp; &#65; --> ]]>",
]


def variable(value, name=None):
    return ag.Tensor(value, requires_grad=True, name=name)


def scalar_expression():
    a, b = variable(3.0, "a"), variable(7.0, "b")
    return a * b + np.sin(a) ** 2, {"a": a, "b": b}


def mlp():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    x = np.random.default_rng(0).normal(size=(4, 2))
    return F.cross_entropy(model(x), np.array([0, 1, 1, 0])), model


def awkwardly_named():
    return sum(variable(2.0, name) * (i + 1) for i, name in enumerate(AWKWARD_NAMES))


def nan_in_a_loop():
    """The slope of the root of 0 is infinite. The square's rule then multiplies that by 0."""
    y = variable(0.5, "x")
    for turn in range(60):
        y = np.tanh(y * 1.1)
        if turn == 30:
            root = np.sqrt((y - y.item()) ** 2)
            root.name = "root"
            y = y + root
    return y


def chain(length):
    """Every other op uses the one leaf, which is the hardest shape to lay out."""
    x = y = variable(1.0, "x")
    for _ in range(length // 2):
        y = np.sin(y) * x
    return y
