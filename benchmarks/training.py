"""Whole training steps, from plain arrays to updated weights."""

import math
import random
from dataclasses import dataclass, field

import numpy as np

from . import models, peers


@dataclass
class Step:
    name: str
    model: str  # a function in models.py
    options: dict
    shape: tuple  # of one sample
    batch: int = 64
    dtype: str = "float32"
    optimizer: str = "Adam"
    tokens: int = 0  # if not 0, the input is indices below this
    inference: bool = field(default=False, kw_only=True)

    def __str__(self):
        return f"{self.name}; batch {self.batch}, {self.dtype}" + (
            "" if self.inference else f", {self.optimizer}"
        )

    def data(self):
        generator, shape = np.random.default_rng(0), (self.batch, *self.shape)
        x = (
            generator.integers(self.tokens, size=shape)
            if self.tokens
            else generator.normal(size=shape).astype(self.dtype)
        )
        return x, generator.integers(10, size=self.batch)

    def network(self, nn):
        return getattr(models, self.model)(nn, **self.options)

    def build(self, library):
        if library not in ("autograd_lite", "torch", "torch tuned", "torch.compile"):
            return peers.training_step(library, self)
        (x, y), options = self.data(), {"momentum": 0.9} if self.optimizer == "SGD" else {}
        if library == "autograd_lite":
            import autograd_lite as package

            package.manual_seed(0)
            model, tensor = self.network(package.nn).astype(self.dtype), np.asarray
        else:
            import torch as package

            package.manual_seed(0)
            model, tensor = self.network(package.nn).to(getattr(package, self.dtype)), package.from_numpy
            if library != "torch":
                model, options = model.to(memory_format=package.channels_last), options | {"fused": True}
            if library == "torch.compile":
                package.compiler.reset()
                model = package.compile(model)
        optimizer = getattr(package.optim, self.optimizer)(model.parameters(), lr=1e-4, **options)
        model.train(not self.inference)

        def step():
            optimizer.zero_grad()
            package.nn.functional.cross_entropy(model(tensor(x)), tensor(y)).backward()
            optimizer.step()

        return package.no_grad()(lambda: model(tensor(x))) if self.inference else step

    def flops(self):
        """The floating-point operations in the step's matrix products."""
        from autograd_lite import nn
        from autograd_lite.engine.graph import ancestors

        total = 0
        for node in ancestors(self.network(nn)(self.data()[0])._node):
            name, args = node.op and node.op.name, node.args
            if name in ("linear", "conv"):
                products = node.out.size * math.prod(args[1].shape[1:])
            elif name == "matmul":
                products = node.out.size * args[0].shape[-1]
            elif name in ("lstm", "gru"):
                products = math.prod(args[0].shape[:2]) * args[1].size
                total += 6 * math.prod(args[0].shape[:2]) * args[2].size
            else:
                continue
            total += 2 * products * (1 + sum(parent is not None for parent in node.parents[:2]))
        return total


@dataclass
class Loop:
    """`y = tanh(y*x + 0.1)` over and over, and backward."""

    steps: int
    size: int = 0  # 0 for scalars
    dtype = "float64"

    def __str__(self):
        return f"{self.steps:,} × tanh(y*x + 0.1) on " + (
            f"vectors of {self.size}" if self.size else "scalars"
        )

    def build(self, library):
        start = np.full((self.size,) if self.size else (), 0.5)

        def f(x, tanh):
            y = x
            for _ in range(self.steps):
                y = tanh(y * x + 0.1)
            return y.sum()

        if library == "autograd_lite":
            from autograd_lite import Tensor

            return lambda: f(Tensor(start, requires_grad=True), np.tanh).backward()
        if library == "torch":
            import torch

            return lambda: f(torch.tensor(start, requires_grad=True), torch.tanh).backward()
        if library == "autograd":
            import autograd
            import autograd.numpy

            return lambda: autograd.grad(f)(start, autograd.numpy.tanh)
        return None

    def flops(self):
        return 0


def mlp(sizes, activation="ReLU", **how):
    return Step(
        f"MLP {'-'.join(map(str, sizes))}",
        "mlp",
        {"sizes": sizes, "activation": activation},
        (sizes[0],),
        **how,
    )


def cnn(name, channels, size, kernel, padding, dense, batch=64, dtype="float32", optimizer="Adam", **more):
    options = {
        "channels": channels,
        "size": size,
        "kernel": kernel,
        "padding": padding,
        "dense": dense,
        **more,
    }
    shape = (channels[0], *[size] * more.get("axes", 2))
    return Step(
        f"{name} {'-'.join(map(str, channels))} on {size}", "cnn", options, shape, batch, dtype, optimizer
    )


def standard():
    return [
        Loop(1000),
        mlp([2, 16, 16, 10], "Tanh"),
        mlp([784, 256, 128, 10]),
        cnn("LeNet-5", [1, 6, 16], 28, 5, [2, 0], [120, 84, 10]),
        cnn("CNN", [1, 32, 64], 28, 3, [1, 1], [128, 10]),
    ]


def drawn(seed):
    """One of each kind of model, in shapes drawn from `seed`."""
    between = random.Random(seed).randint

    def recurrent(kind, **how):
        features, hidden, length = between(10, 50), between(48, 160), between(16, 48)
        options = {"kind": kind, "features": features, "hidden": hidden}
        return Step(
            f"{kind} {features}-{hidden}, {length} steps", "recurrent", options, (length, features), **how
        )

    def images(name, model, width, size, **how):
        return Step(f"{name} {width} wide on {size}", model, {"width": width}, (3, size, size), **how)

    width, length, columns = 4 * between(12, 24), between(24, 56), between(32, 72)
    return [
        Loop(between(500, 1500)),
        Loop(between(200, 600), between(3, 40)),
        mlp(
            [between(2, 12), between(16, 40), between(16, 40), 10],
            "Tanh",
            batch=25,
            dtype="float64",
            optimizer="SGD",
        ),
        mlp([between(20, 100), between(50, 130), between(50, 130), 10], batch=1),
        mlp([between(300, 900), between(150, 400), between(80, 200), 10]),
        mlp([between(300, 900), between(800, 1024), between(800, 1024), 10], batch=256, optimizer="SGD"),
        cnn("CNN 5×5", [1, between(4, 10), between(12, 20)], between(24, 32), 5, [2, 0], [100, 10], batch=1),
        cnn("CNN 3×3", [1, between(12, 32), between(24, 64)], between(20, 30), 3, [1, 1], [100, 10]),
        cnn(
            "CNN, stride 2",
            [3, between(12, 24), between(24, 48)],
            between(24, 36),
            3,
            [1, 1],
            [10],
            256,
            stride=2,
            pool=None,
        ),
        cnn(
            "CNN, overlapping pools",
            [3, between(8, 20), between(16, 32)],
            between(24, 34),
            3,
            [1, 1],
            [10],
            25,
            "float64",
            "SGD",
            pool=(3, 2),
        ),
        cnn(
            "CNN, batch norm",
            [3, between(12, 32), between(24, 48)],
            between(24, 34),
            3,
            [1, 1],
            [10],
            norm=True,
        ),
        cnn(
            "Conv1d",
            [between(3, 9), between(16, 40), between(24, 64)],
            between(100, 260),
            5,
            [2, 2],
            [10],
            axes=1,
        ),
        images("Depthwise CNN", "depthwise", between(12, 24), between(20, 32), batch=25),
        images("ResNet", "resnet", between(10, 20), between(20, 32), optimizer="SGD"),
        recurrent("LSTM"),
        recurrent("GRU", batch=25),
        Step(
            f"Transformer {width} wide, {length} tokens",
            "transformer",
            {"width": width, "heads": 4},
            (length,),
            25,
            tokens=100,
        ),
        Step(
            f"Embedding 50,000 × {columns}",
            "embedding",
            {"rows": 50_000, "width": columns},
            (20,),
            256,
            tokens=50_000,
        ),
    ]
