"""Random programs of ops, views and writes, which run on NumPy's arrays as they do on tensors."""

import numpy as np
from hypothesis import strategies as st

import autograd_lite as ag

OPS = [
    "a = np.tanh(a) * b",
    "b = np.sin(b) + a[::-1]",
    "a = a + np.cos(b @ b.T / b.size) @ a / 3",
    "b = np.where(a > 0.4, b, 0.5 * a)",
    "a = a - a.mean(0)",
    "b = np.concatenate([b[1:], a[:1]])",
    "a = np.maximum(a, b[0])",
    "s = s + (a[1] * b[2]).mean()",
    "s *= 0.5",
    "a, b = b, a",
    "a = b.copy()",
]
VIEWS = [
    "v = a[2]",
    "v = b[-2, 1:]",
    "v = a.T[0]",
    "v = a.T",
    "v = b.reshape(-1)[::2]",
    "v = a[:, ::2].ravel()",
    "v = b.T.reshape(-1)",
    "v = v[::-1]",
    "v = v[None][0]",
    "v = a[[0, 2]]",
]
WRITES = [
    "a[1] = b[0] * b[2]",
    "a[0][1] = b[1, 1] * s",
    "a[:, 2] += np.sin(b[:, 0])",
    "a[[0, 0, 2]] = b * 0.5",
    "a[a > 0.5] -= 0.25 * b[0, 0]",
    "a.T[1] = b[:, 1]",
    "b.reshape(-1)[4] = a.mean()",
    "a[1:] = a[:-1]",
    "a *= np.cos(b)",
    "v += b[0, 0]",
    "v *= np.cos(v)",
    "v[0] = s",
    "v[[0, 0]] = v[-1] * 0.5",
    "a[0, 0] = v.mean()",
    "np.add.at(a, [1, 1], b[:2])",
    "np.multiply(a, b, out=a)",
]
# These change values or gradients behind the graph's back, so finite differences cannot follow them.
EDITS = [
    "data(a)[1] = 0.3",
    "held = data(b); a = a * b; held[0, 1] = -0.2; del held",
    "detached(a)[0] *= 0.5",
    "d = detached(b); data(b)[2] = 0.1; d[1, 1] = 0.7",
    "v = detached(a[1])",
    "b = b * detached(a)",
    "hook(a)",
    "hook(v)",
    "with no_grad(): a[2] += 0.125",
    "with no_grad(): v *= 0.5",
]


def hook(t):
    if getattr(t, "requires_grad", False):
        t.register_hook(lambda g: np.clip(g, -0.2, 0.2))


NAMES = {
    "np": np,
    "no_grad": ag.no_grad,
    "hook": hook,
    "data": lambda t: t.data if isinstance(t, ag.Tensor) else t,
    "detached": lambda t: t.detach() if isinstance(t, ag.Tensor) else t,
}


def programs(edits=True):
    lines = [st.sampled_from(kind) for kind in (OPS, VIEWS, WRITES, WRITES, *[EDITS] * edits)]
    return st.lists(st.one_of(lines), min_size=3, max_size=12)


def function(lines):
    """The program as a function of an array of three rows. It returns every variable."""
    body = ["a, b, s = np.zeros_like(x) + 0.3 * x[0], x * 1, x[0, 0] * 1", "v = a[0]", *lines]
    names = dict(NAMES)
    exec("\n    ".join(["def f(x):", *body, "return a, b, v, s"]), names)
    return names["f"]


def loss(results):
    a, b, v, s = results
    return (np.sin(a) * np.cos(np.arange(a.size)).reshape(a.shape) + b).sum() + (v * v).sum() + s


def point(width, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 1, (3, width))
