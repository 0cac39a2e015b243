"""Everything but training steps: each op family, the transforms, and checkpoints."""

import importlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import models

# Expressions of a square matrix `x`, in words that NumPy and PyTorch share.
FAMILIES = {
    "arithmetic": lambda xp, F, x: (x * x + x) / (x + 2),
    "exp, log, tanh": lambda xp, F, x: xp.tanh(xp.log(xp.exp(x) + 1)),
    "where, maximum": lambda xp, F, x: xp.where(x > 0.5, x, xp.maximum(x, 1 - x)),
    "sum, mean": lambda xp, F, x: x.sum(0) * x.mean(1),
    "max, var": lambda xp, F, x: xp.amax(x, 0) * x.var(1),
    "cumsum": lambda xp, F, x: xp.cumsum(x, 1),
    "reshape, concatenate": lambda xp, F, x: xp.concatenate([x.reshape(-1), x.T.reshape(-1)]),
    "indexing": lambda xp, F, x: x[np.arange(len(x)) // 2][1:, ::2],
    "matmul": lambda xp, F, x: x @ x,
    "einsum": lambda xp, F, x: xp.einsum("ij,kj->ik", x, x),
    "solve": lambda xp, F, x: xp.linalg.solve(x, x[0]),
    "softmax": lambda xp, F, x: F.softmax(x, -1) * x,
    "gelu, dropout": lambda xp, F, x: F.dropout(F.gelu(x), 0.1),
}


def toolkit(library):
    """The package, its array functions, and a way to make a leaf."""
    package = importlib.import_module(library)
    make = package.tensor if library == "torch" else package.Tensor
    return package, package if library == "torch" else np, lambda data: make(data, requires_grad=True)


@dataclass
class Family:
    name: str
    side: int

    def __str__(self):
        return f"{self.name}, {self.side**2:,} entries"

    def build(self, library):
        if library not in ("autograd_lite", "torch"):
            return None
        package, xp, leaf = toolkit(library)
        x = leaf(np.random.default_rng(0).random((self.side, self.side), np.float32))

        def job():
            x.grad = None
            FAMILIES[self.name](xp, package.nn.functional, x).sum().backward()

        return job


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def transforms(library):
    """grad, hessian and jacobian as functions of a function, the array functions, and an array maker."""
    if library == "torch":
        import torch

        def grad(f):
            def gradient(x, *args):
                nested = not isinstance(x, list) and args == ("nested",)
                x = x if isinstance(x, list) or x.requires_grad else x.detach().requires_grad_()
                found = torch.autograd.grad(f(x), x, create_graph=nested)
                return found if isinstance(x, list) else found[0]

            return gradient

        functional = torch.autograd.functional
        hessian, jacobian = (
            lambda f, g=g: lambda x: g(f, x) for g in (functional.hessian, functional.jacobian)
        )
        return grad, hessian, jacobian, torch, lambda data: torch.tensor(data, requires_grad=True)
    package = importlib.import_module(library)
    xp = importlib.import_module("autograd.numpy") if library == "autograd" else np
    return lambda f: lambda x, *_: package.grad(f)(x), package.hessian, package.jacobian, xp, np.asarray


@dataclass
class Derivative:
    name: str

    def __str__(self):
        return self.name

    def build(self, library):
        if library not in ("autograd_lite", "torch", "autograd"):
            return None
        grad, hessian, jacobian, xp, array = transforms(library)
        random = np.random.default_rng(0)
        long, short, points = (array(random.random(shape)) for shape in (1000, 100, (64, 1)))
        weights = [array(random.normal(size=shape) / 4) for shape in [(1, 32), 32, (32, 32), 32, (32, 1)]]

        def residual(w):  # of u'' + u = 0
            def u(x):
                return (xp.tanh(xp.tanh(x @ w[0] + w[1]) @ w[2] + w[3]) @ w[4]).sum()

            second = grad(lambda x: grad(u)(x, "nested").sum())(points, "nested")
            return ((second + xp.sin(points)) ** 2).mean()

        return {
            DERIVATIVES[0]: lambda: grad(rosenbrock)(long),
            DERIVATIVES[1]: lambda: hessian(rosenbrock)(short),
            DERIVATIVES[2]: lambda: [w - 1e-3 * g for w, g in zip(weights, grad(residual)(weights))],
            DERIVATIVES[3]: lambda: jacobian(lambda x: xp.tanh(x[1:] * x[:-1]))(short),
        }[self.name]


DERIVATIVES = [
    "grad of Rosenbrock, 1,000 variables",
    "Hessian of Rosenbrock, 100×100",
    "physics-informed step",
    "Jacobian, 99×100",
]


@dataclass
class RoundTrip:
    width: int

    def __str__(self):
        return f"save and load an MLP {self.width} wide"

    def build(self, library):
        if library not in ("autograd_lite", "torch"):
            return None
        package, folder = importlib.import_module(library), tempfile.TemporaryDirectory()
        model = models.mlp(package.nn, [self.width] * 4)

        def job():
            path = Path(folder.name, "model")
            if library == "torch":
                package.save(model.state_dict(), path)
                model.load_state_dict(package.load(path))
            else:
                package.save(path, model=model)
                package.load(path, model=model)

        return job
